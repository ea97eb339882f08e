"""Bridged workers of both sides look after the rollouts that no command drives."""

import logging
import os
import threading

from shim.bridge.ops.rollout import state
from shim.bridge.ops.rollout.drive import take_turn
from shim.core.errors import BrokerError
from shim.core.interface.queue import transfer
from shim.interop.protocols import CeleryApp

_TURN_EVERY, _LOOK_EVERY = 1.0, 5.0

log = logging.getLogger("shim.bridge")


class Unattended:
    """It has a thread of its own, since returning a long backlog must delay nothing else."""

    def __init__(self, app: CeleryApp) -> None:
        self._app = app
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """A second call does nothing."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="shim-rollouts", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        pause = _LOOK_EVERY
        while not self._stopped.wait(pause):
            pause = _look_after(self._app)


def _look_after(app: CeleryApp) -> float:
    """Return the seconds until the next call. It raises nothing."""
    try:
        run = app.native.store.run
        if not (patterns := run(state.running())):
            return _LOOK_EVERY
        # Any number of workers could safely take the turn. This only spares Redis.
        if run(transfer.claim_mark("rollouts", os.urandom(8).hex(), _TURN_EVERY)):
            for pattern in patterns:
                for event in take_turn(app, pattern).events:
                    log.warning("Rollout: %s", event)
    except BrokerError:  # The worker reports its Redis's outage.
        return _LOOK_EVERY
    except Exception:
        log.exception("A rollout could not be judged, and will be tried again")
        return _LOOK_EVERY
    return _TURN_EVERY
