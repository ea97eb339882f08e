"""shim's side of the turns that a queue with one slot on each side takes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shim.bridge.ops import turns
from shim.core.errors import BrokerError
from shim.core.interface.queue import Store, queries, run_patiently

# The job then goes back to the head of its queue, so that a revoke or a shutdown need not wait for the turn.
_LONGEST_WAIT = 1.0
_SILENT_FOR = 15.0


class ShimTurns:
    """A worker that has a single slot keeps one of these."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._notices: dict[str, turns.Notice] = {}
        self._read_at = -turns.POST_EVERY
        self._silence: dict[str, tuple[float, float]] = {}
        """For each Celery worker, the time of its stale notice, and since when that has been watched."""

    @contextmanager
    def turn(self, queue: str, me: str) -> Iterator[bool]:
        """It gives False if the job may not start yet."""
        taken: set[str] = set()
        try:
            yield self._wait(queue, me, taken)
        finally:
            for worker in taken:
                run_patiently(self._store, lambda: turns.release(worker, me))  # noqa: B023

    def _wait(self, queue: str, me: str, taken: set[str]) -> bool:
        give_up_at = time.monotonic() + _LONGEST_WAIT
        with suppress(BrokerError):
            while not self._may_start(queue, me, taken):
                if time.monotonic() > give_up_at:
                    return False
                time.sleep(turns.POLL_EVERY)
            return True
        self._silence.clear()  # Nobody could post in an outage.
        return False

    def _may_start(self, queue: str, me: str, taken: set[str]) -> bool:
        run = self._store.run
        if (now := time.monotonic()) - self._read_at > turns.POST_EVERY / 2:
            self._notices, self._read_at = run(turns.notices()), now
        for worker, notice in self._notices.items():
            if queue not in notice.queues or (me in notice.seen and queue not in notice.shared):
                continue
            if run(queries.now()) - notice.at > turns.FRESH_FOR:
                self._withdraw_if_dead(worker, notice)
                return False
            if me not in notice.seen or not run(turns.take(worker, me)):
                return False
            taken.add(worker)
        return True

    def _withdraw_if_dead(self, worker: str, notice: turns.Notice) -> None:
        posted_at, since = self._silence.get(worker, (None, 0.0))
        if posted_at != notice.at:
            self._silence[worker] = notice.at, time.monotonic()
        elif time.monotonic() - since > _SILENT_FOR:
            self._store.run(turns.withdraw(worker))
