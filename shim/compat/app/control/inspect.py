"""`app.control.inspect()`."""

import warnings
from collections import Counter
from typing import Any

from shim.compat.exceptions import DuplicateNodenameWarning


def flatten_reply(reply: list[dict[str, Any]]) -> dict[str, Any]:
    """From a list of `{name: answer}` to one mapping."""
    names = Counter(name for answer in reply for name in answer)
    if twice := sorted(name for name, times in names.items() if times > 1):
        message = f"Several workers answer to {', '.join(twice)}. Give each its own name, with -n."
        warnings.warn(DuplicateNodenameWarning(message), stacklevel=2)
    return {name: value for answer in reply for name, value in answer.items()}


class Inspect:
    """Each method returns `{worker's name: its answer}`, or None if no worker answered."""

    app: Any = None

    def __init__(
        self,
        destination: Any = None,
        timeout: float = 1.0,
        callback: Any = None,
        connection: Any = None,
        app: Any = None,
        limit: int | None = None,
        pattern: str | None = None,
        matcher: str | None = None,
    ) -> None:
        self.app = app or self.app
        self.destination, self.timeout, self.callback, self.connection = (
            destination,
            timeout,
            callback,
            connection,
        )
        self.limit, self.pattern, self.matcher = limit, pattern, matcher

    def _request(self, command: str, **kwargs: Any) -> Any:
        one = isinstance(self.destination, str)
        replies = self.app.control.broadcast(
            command,
            arguments=kwargs,
            destination=[self.destination] if one else self.destination,
            connection=self.connection,
            reply=True,
            timeout=self.timeout,
            limit=self.limit,
            callback=self.callback,
            pattern=self.pattern,
            matcher=self.matcher,
        )
        if not replies:
            return None
        return flatten_reply(replies).get(self.destination) if one else flatten_reply(replies)

    def ping(self, destination: Any = None) -> Any:
        self.destination = destination or self.destination
        return self._request("ping")

    def active(self, safe: bool | None = None) -> Any:
        return self._request("active", safe=safe)

    def scheduled(self, safe: bool | None = None) -> Any:
        return self._request("scheduled", safe=safe)

    def reserved(self, safe: bool | None = None) -> Any:
        return self._request("reserved")

    def revoked(self) -> Any:
        return self._request("revoked")

    def registered(self, *taskinfoitems: str) -> Any:
        return self._request("registered", taskinfoitems=taskinfoitems)

    registered_tasks = registered

    def query_task(self, *ids: Any) -> Any:
        listed = len(ids) == 1 and isinstance(ids[0], list | tuple)
        return self._request("query_task", ids=ids[0] if listed else ids)

    def active_queues(self) -> Any:
        return self._request("active_queues")

    def stats(self) -> Any:
        return self._request("stats")

    def conf(self, with_defaults: bool = False) -> Any:
        return self._request("conf", with_defaults=with_defaults)

    def report(self) -> Any:
        return self._request("report")

    def clock(self) -> Any:
        return self._request("clock")

    # The compatibility table refuses the rest, each with its reason.

    def hello(self, from_node: str, revoked: Any = None) -> Any:
        return self._request("hello")

    def memsample(self) -> Any:
        return self._request("memsample")

    def memdump(self, samples: int = 10) -> Any:
        return self._request("memdump")

    def objgraph(self, type: str = "Request", n: int = 200, max_depth: int = 10) -> Any:
        return self._request("objgraph")
