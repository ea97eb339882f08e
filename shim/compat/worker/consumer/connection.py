"""The `Connection` bootstep."""

import logging
from typing import Any

from kombu.exceptions import OperationalError

from shim.compat import bootsteps

_POLL = 0.05
_RECONNECT_AFTER = 2.0

logger = logging.getLogger("celery.worker.consumer.consumer")


class Connection(bootsteps.StartStopStep):
    """Feeds the application's own kombu consumers from `consumer.connection`. No job uses it."""

    _broken = False

    def start(self, c: Any) -> None:
        c.controller.every(lambda: self._drain(c))

    def _drain(self, c: Any) -> float:
        steps = [step for step in c.steps if isinstance(step, bootsteps.ConsumerStep)]
        if c.controller.stopping or not steps:
            return float("inf")
        try:
            if self._broken:
                c.connection.ensure_connection(max_retries=0)
                for step in steps:
                    step.start(c)
                self._broken = False
            c.connection.heartbeat_check()
            c.connection.drain_events(timeout=0.01)
        except TimeoutError:
            return _POLL
        except (*c.connection.connection_errors, *c.connection.channel_errors, OperationalError) as error:
            logger.warning("The connection of a consumer step was lost (%s). Connecting again", error)
            self._broken = True
            c.connection.collect()
            del c.connection
            return _RECONNECT_AFTER
        return 0.0
