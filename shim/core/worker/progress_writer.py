"""Sends running jobs' progress from one thread, a few times a second however often they report."""

import contextlib
import threading
import time
from typing import TYPE_CHECKING, Any

from shim.core import process
from shim.core.errors import ShimError
from shim.core.model.effects import Report
from shim.core.payload.progress import Progress

if TYPE_CHECKING:
    from shim.core.worker.attempt import Attempt

INTERVAL = 0.05


class _Reporter:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.sent: dict[Attempt, Any] = {}
        """What was last sent for each attempt that reports."""
        self.awake = False

    def run(self) -> None:
        while True:
            with self.lock:
                self.awake = bool(self.sent)
                if not self.awake:
                    return
                news = [(each, each.latest) for each, sent in self.sent.items() if each.latest is not sent]
            for attempt, latest in news:
                # After a failure the next round tries again, and the job's outcome carries the last value.
                with contextlib.suppress(ShimError):
                    attempt.host.app.store.run(attempt.apply([_report(attempt, latest)]))
                    with self.lock:
                        if attempt in self.sent:
                            self.sent[attempt] = latest
            time.sleep(INTERVAL)


_reporter = _Reporter()
process.on_change(_reporter.__init__)  # type: ignore[misc]


def follow(attempt: "Attempt") -> None:
    with _reporter.lock:
        attempt.reporting = True
        _reporter.sent[attempt] = None
        if not _reporter.awake:
            _reporter.awake = True
            threading.Thread(target=_reporter.run, name="shim-progress", daemon=True).start()


def finish(attempt: "Attempt") -> list[Report]:
    """Stop following, and give the last report if it is still unsent."""
    with _reporter.lock:
        sent = _reporter.sent.pop(attempt, None)
    with contextlib.suppress(ShimError):
        return [] if attempt.latest is sent else [_report(attempt, attempt.latest)]
    return []


def _report(attempt: "Attempt", latest: Any) -> Report:
    return Report(attempt.id, Progress(attempt.id, attempt.name, *latest).pack())
