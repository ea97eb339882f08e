"""`app.control`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from shim.compat._send import purge as purging
from shim.compat._state import app_or_default
from shim.compat.app.control.inspect import Inspect
from shim.interop import gateway, revoke
from shim.interop.messages import KIND
from shim.interop.support import check_remote_command
from shim.interop.worker.broadcast import Answer, Audience, WorkerCommand
from shim.interop.worker.remote import ok

if TYPE_CHECKING:
    from kombu import Connection

    from shim.compat.app.base import Celery
    from shim.interop.runner import CeleryRunner

Destination = Sequence[str] | None
Answers = list[Answer] | None


class Control:
    """Each command takes the keywords of `broadcast`, such as `reply=True`."""

    def __init__(self, app: Celery | None = None) -> None:
        self.app = app_or_default(app)

    @cached_property
    def inspect(self) -> type[Inspect]:
        return self.app.subclass_with_self(Inspect)

    def broadcast(
        self,
        command: str,
        arguments: Mapping[str, object] | None = None,
        destination: Destination = None,
        connection: Connection | None = None,
        reply: bool = False,
        timeout: float | None = 1.0,
        limit: int | None = None,
        callback: Callable[[Answer], object] | None = None,
        channel: object = None,
        pattern: str | None = None,
        matcher: str | None = None,
        **extra_kwargs: Any,
    ) -> Answers:
        """Send a command. With `reply`, return `[{name: answer}]` as soon as every worker has answered."""
        check_remote_command(command)
        self.app._check_connection(connection)
        audience = Audience(destination, pattern, matcher)
        arguments = revoke.apply(self.app, command, {**(arguments or {}), **extra_kwargs})
        addressed = WorkerCommand(self.app, command, arguments, audience)
        if not reply:
            addressed.tell()
            return None
        answers = addressed.ask(timeout, limit, self._runner)
        if command == "ping":
            answers += [{name: ok("pong")} for name in self._beats() if audience.includes(name)]
        if callback:
            for answer in answers[:limit]:
                callback(answer)
        return answers[:limit]

    def _runner(self) -> CeleryRunner[Any]:
        return cast("CeleryRunner[Any]", self.app.native.runners[KIND])

    def _beats(self) -> list[str]:
        from shim.interop.beat_presence import live_beats

        return gateway.run(self.app, live_beats(self.app))

    def purge(self, connection: Connection | None = None) -> int:
        """Discard the jobs that wait in the app's queues, scheduled ones too. Returns how many."""
        self.app._check_connection(connection)
        return purging.purge(self.app, list(self.app.amqp.queues.consume_from))

    discard_all = purge

    def ping(self, destination: Destination = None, timeout: float = 1.0, **kwargs: Any) -> Answers:
        return self.broadcast("ping", {}, destination, timeout=timeout, **{**kwargs, "reply": True})

    def revoke(
        self,
        task_id: str | Iterable[str],
        destination: Destination = None,
        terminate: bool = False,
        signal: str | int | None = "SIGTERM",
        **kwargs: Any,
    ) -> Answers:
        """Keep one or more jobs from running. With `terminate`, one that is running gets `signal`."""
        arguments = {"task_id": task_id, "terminate": terminate, "signal": signal}
        return self.broadcast("revoke", arguments, destination, **kwargs)

    def terminate(
        self,
        task_id: str | Iterable[str],
        destination: Destination = None,
        signal: str | int | None = "SIGTERM",
        **kwargs: Any,
    ) -> Answers:
        return self.revoke(task_id, destination, True, signal, **kwargs)

    def revoke_by_stamped_headers(
        self,
        headers: Mapping[str, object] | Sequence[str],
        destination: Destination = None,
        terminate: bool = False,
        signal: str | int | None = "SIGTERM",
        **kwargs: Any,
    ) -> Answers:
        arguments = {"headers": headers, "terminate": terminate, "signal": signal}
        return self.broadcast("revoke_by_stamped_headers", arguments, destination, **kwargs)

    def rate_limit(
        self, task_name: str, rate_limit: str | float | None, destination: Destination = None, **kwargs: Any
    ) -> Answers:
        return self.broadcast(
            "rate_limit", {"task_name": task_name, "rate_limit": rate_limit}, destination, **kwargs
        )

    def time_limit(
        self,
        task_name: str,
        soft: float | None = None,
        hard: float | None = None,
        destination: Destination = None,
        **kwargs: Any,
    ) -> Answers:
        return self.broadcast(
            "time_limit", {"task_name": task_name, "hard": hard, "soft": soft}, destination, **kwargs
        )

    def add_consumer(
        self,
        queue: str,
        exchange: str | None = None,
        exchange_type: str = "direct",
        routing_key: str | None = None,
        options: Mapping[str, object] | None = None,
        destination: Destination = None,
        **kwargs: Any,
    ) -> Answers:
        binding = {"exchange": exchange, "exchange_type": exchange_type, "routing_key": routing_key}
        return self.broadcast(
            "add_consumer", {"queue": queue, **binding, **(options or {})}, destination, **kwargs
        )

    def cancel_consumer(self, queue: str, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("cancel_consumer", {"queue": queue}, destination, **kwargs)

    def enable_events(self, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("enable_events", {}, destination, **kwargs)

    def disable_events(self, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("disable_events", {}, destination, **kwargs)

    def heartbeat(self, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("heartbeat", {}, destination, **kwargs)

    def pool_grow(self, n: int = 1, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("pool_grow", {"n": n}, destination, **kwargs)

    def pool_shrink(self, n: int = 1, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("pool_shrink", {"n": n}, destination, **kwargs)

    def pool_restart(
        self,
        modules: Sequence[str] | None = None,
        reload: bool = False,
        reloader: object = None,
        destination: Destination = None,
        **kwargs: Any,
    ) -> Answers:
        return self.broadcast(
            "pool_restart",
            {"modules": modules, "reload": reload, "reloader": reloader},
            destination,
            **kwargs,
        )

    def autoscale(self, max: int, min: int, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("autoscale", {"max": max, "min": min}, destination, **kwargs)

    def shutdown(self, destination: Destination = None, **kwargs: Any) -> Answers:
        return self.broadcast("shutdown", {}, destination, **kwargs)

    def election(
        self, id: str, topic: str, action: object = None, connection: Connection | None = None
    ) -> Answers:
        return self.broadcast("election")
