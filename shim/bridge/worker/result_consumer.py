"""Lets jobs wait for Celery's results on the process's one subscription, and not each on its own."""

from __future__ import annotations

import queue
from collections import deque

from celery.backends.redis import RedisBackend, ResultConsumer

from shim.core.interface.process import Inbox, new_inbox
from shim.core.interface.queue import Store


class SharedResultConsumer(ResultConsumer):  # type: ignore[misc]
    """It serves one backend, whose Redis must be the store's. Channels span all of a server's databases."""

    def __init__(self, backend: RedisBackend, store: Store) -> None:
        super().__init__(
            backend, backend.app, backend.accept, backend._pending_results, backend._pending_messages
        )
        self._listener = store.listener
        self._notices: Inbox[tuple[str, bytes | None]] = new_inbox()
        self._watched: set[str] = set()
        self._cancelled: deque[str] = deque()

    def _channel(self, task_id: str) -> str:
        key: bytes = self.backend.get_key_for_task(task_id)
        return key.decode()

    def start(self, initial_task_id: str, **kwargs: object) -> None:
        self.consume_from(initial_task_id)

    def consume_from(self, task_id: str) -> None:
        self._drop_cancelled()
        if (channel := self._channel(task_id)) not in self._watched:
            self._watched.add(channel)
            self._listener.add([channel], self._notices.put)

    def cancel_for(self, task_id: str) -> None:
        """The garbage collector calls this, perhaps in the midst of the listener's own work."""
        if (channel := self._channel(task_id)) in self._watched:
            self._cancelled.append(channel)

    def _drop_cancelled(self) -> None:
        while self._cancelled:
            if (channel := self._cancelled.popleft()) in self._watched:
                self._watched.remove(channel)
                self._listener.remove([channel], self._notices.put)

    def stop(self) -> None:
        self._cancelled.extend(self._watched)
        self._drop_cancelled()

    def drain_events(self, timeout: float | None = None) -> None:
        self._drop_cancelled()
        try:
            channel, stored = self._notices.get(timeout=timeout)
        except queue.Empty:
            return
        # A notice with no message says that one may have been missed.
        if channel in self._watched and (
            stored := stored or self.backend.ensure(self.backend.get, (channel.encode(),))
        ):
            self.on_state_change(self.backend.decode_result(stored), None)
        self._drop_cancelled()
