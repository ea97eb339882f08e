"""One beat's turn at an entry. It is taken before any of the application's code runs.

The claim keeps the other beats' overrides and signals from running. It does not decide whether the run is
sent twice: the compare-and-set on the entry's last run does, so a claim may safely lapse.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from shim.core.errors import BrokerError
from shim.core.interface.queue import Steps, Swap, tables, transitions
from shim.interop.beat_runs import CLAIMS, BeatRuns

LAPSE = 5.0
"""A beat takes over a claim that it has watched go unrenewed for this long."""
_HOLD_AT_MOST = 30.0  # A beat that is stuck in the application's code must not stop the others.
_LOOK_EVERY = 0.05


class Claim:
    def __init__(self, runs: BeatRuns, field: str) -> None:
        self._runs, self._field = runs, field
        self.holder = os.urandom(8).hex()
        self.taken_from = ""
        """The holder whose claim had lapsed, if there was one."""
        self._released = threading.Event()

    def take(self) -> None:
        """Wait for another beat's claim to end. Looks are counted, so an outage makes no claim lapse."""
        watched, looks = "", 0
        while self._holder_of(found := self._runs.ask(self._read)) != self.holder:
            watched, looks = found, looks + 1 if found == watched else 0
            if found and looks * _LOOK_EVERY < LAPSE:
                time.sleep(_LOOK_EVERY)
                continue
            self.taken_from = self._holder_of(found)
            if self._runs.ask(self._swapping(found, self.holder)):
                break
        threading.Thread(target=self._keep, name="beat-claim", daemon=True).start()

    def release(self) -> None:
        if not self._released.is_set():
            self._released.set()
            self._replace("")

    def _keep(self) -> None:
        interval = LAPSE / 5
        for renewal in range(int(_HOLD_AT_MOST / interval)):
            if self._released.wait(interval):
                return
            self._replace(f"{self.holder} {renewal}")

    def _replace(self, new: str) -> None:
        """Change the claim if it is still this one. In an outage it is left to lapse."""
        run = self._runs.app.native.store.run
        with suppress(BrokerError):
            while self._holder_of(found := run(self._read())) == self.holder:
                if run(self._swapping(found, new)()):
                    return

    def _read(self) -> Steps[str]:
        return (yield from tables.get(CLAIMS, self._field)) or ""

    def _swapping(self, expected: str, new: str) -> Callable[[], Steps[bool]]:
        return lambda: transitions.enqueue([Swap(CLAIMS, self._field, expected, new)])

    @staticmethod
    def _holder_of(claim: str) -> str:
        return claim.partition(" ")[0]
