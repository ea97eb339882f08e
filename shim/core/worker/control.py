"""A worker's end of `fleet.tell` and `fleet.ask`."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from shim.core.errors import AccessDenied, BrokerError
from shim.core.logs import log
from shim.core.ops import fleet
from shim.core.redis.driver import FAILURES, Fault, fault
from shim.core.redis.store import Store
from shim.core.redis.subscription import Subscription


class ControlListener:
    def __init__(self, store: Store, worker: str, name: str, on_nudge: Callable[[], None]) -> None:
        self.commands: dict[str, Callable[..., Any]] = {}
        """Each is called with the message's arguments, and returns JSON."""
        self.obeyed: set[str] = set()
        self.subscription: Subscription | None = None
        self._store = store
        self._worker = worker
        self._name = name
        self._on_nudge = on_nudge
        self._seen: deque[str] = deque(maxlen=100)
        self._next_try = 0.0

    def open(self) -> None:
        """Returns once Redis has confirmed, so that a worker on the roster is one that hears."""
        self.close()
        self._store.greet()
        try:
            self.subscription = Subscription(self._store.link)
            self.subscription.subscribe_and_wait(f"{self._store.channels}control")
        except FAILURES as error:
            self.close()
            self._next_try = time.monotonic() + 1
            if fault(error) is Fault.FULL:
                # Redis 8 takes no subscriptions while it is full, which is when it most needs workers.
                return
            address = self._store.address
            if fault(error) is Fault.FORBIDDEN:
                raise AccessDenied(
                    f"Redis at {address} does not let this user subscribe. "
                    f"Allow the channels &{self._store.prefix}* in its ACL."
                ) from None
            raise BrokerError(f"Cannot subscribe at {address} ({type(error).__name__}).") from None

    def close(self) -> None:
        if self.subscription:
            self.subscription.close()
        self.subscription = None

    def read(self) -> None:
        is_leaving = self._store.link.outage.leaving_since
        if not self.subscription and not is_leaving and time.monotonic() >= self._next_try:
            with contextlib.suppress(BrokerError):
                self.open()
                self._on_nudge()
        try:
            notices = self.subscription.read() if self.subscription else []
        except FAILURES:
            return self.close()
        for _, message in notices:
            if not message:
                self._on_nudge()
                continue
            try:
                self._obey(**json.loads(message))
            except (ValueError, TypeError, RecursionError, BrokerError) as error:
                log.warning("A control message was not answered: %s", error)

    def _obey(
        self, id: str, command: str, arguments: dict[str, Any] | None, to: list[str] | None, reply: str
    ) -> None:
        # A sender repeats a message whose confirmation it lost.
        if id in self._seen or (to is not None and self._worker not in to) or not self.commands:
            return
        self._seen.append(id)
        value = error = None
        if command not in self.commands:
            error = f"It has no command {command!r}."
        else:
            try:
                value = self.commands[command](**(arguments or {}))
                self.obeyed.add(command)
            except Exception as failure:
                log.exception("The command %r failed", command)
                error = f"{type(failure).__name__}: {failure}"
        if reply:
            answer = {"worker": self._worker, "name": self._name, "value": value, "error": error}
            self.reply(reply, json.dumps(answer, default=str))

    def reply(self, token: str, answer: str) -> None:
        self._store.run(fleet.reply(token, answer))
