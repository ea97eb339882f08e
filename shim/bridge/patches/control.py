"""Remote control across the two sides: each command goes to shim's workers and to Celery's."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from shim.bridge.ops.presence import celery_workers
from shim.core.errors import BrokerError
from shim.core.interface.queue import transitions
from shim.interop import gateway, revoke
from shim.interop.worker.broadcast import Answer, Audience, WorkerCommand

if TYPE_CHECKING:
    from celery import Celery
    from celery.app.control import Control
    from kombu import Connection

    from shim.bridge.patches.install import Bridge
    from shim.bridge.worker.runner import BridgedRunner
    from shim.interop.protocols import CeleryApp

_AMONG_CELERYS_WORKERS = ("election", "hello")
_HEAD_START = 0.5

log = logging.getLogger("shim.bridge")


def broadcast(
    bridge: Bridge,
    control: Control,
    send: Callable[..., list[Answer] | None],
    command: str,
    arguments: Mapping[str, object] | None = None,
    destination: Sequence[str] | None = None,
    connection: Connection | None = None,
    reply: bool = False,
    timeout: float | None = 1.0,
    limit: int | None = None,
    callback: Callable[[Answer], object] | None = None,
    channel: object = None,
    pattern: str | None = None,
    matcher: str | None = None,
    **extra_kwargs: object,
) -> list[Answer] | None:
    """Either side hears the command, even if the other is down."""
    app, arguments = bridge.app, {**(arguments or {}), **extra_kwargs}
    # Celery uses a pattern only together with a matcher.
    audience = Audience(destination, matcher and pattern, matcher)
    wanted = limit or len(destination or ()) or None

    def send_to_celery(
        reply: bool, limit: int | None, timeout: float | None = timeout
    ) -> list[Answer] | None:
        return send(
            command,
            arguments,
            destination,
            connection,
            reply,
            timeout,
            limit,
            callback,
            channel,
            pattern,
            matcher,
        )

    if command in _AMONG_CELERYS_WORKERS:
        return send_to_celery(reply, limit)
    try:
        for_shim = _apply_revokes(app, command, arguments)
    except Exception:  # The job may still run, so the caller must learn of it.
        send_to_celery(False, None)
        raise
    if not reply:
        try:
            WorkerCommand(app, command, for_shim, audience).tell()
        except BrokerError as error:
            log.warning("%s shim's workers did not get %s.", error, command)
        return send_to_celery(False, None)

    started = time.monotonic()
    question = _Question(app, command, for_shim, audience, timeout, limit)
    question.start()
    # Celery waits out the whole timeout for an answer that does not come, so it expects only the rest.
    question.join(min((timeout or 1.0) / 2, _HEAD_START) if wanted else 0)
    rest = wanted and wanted - (question.addressed if destination else len(question.answers))
    left = timeout and max(started + timeout - time.monotonic(), timeout / 2)
    replies = send_to_celery(rest is None or rest > 0, rest, left) or []
    answers = [] if limit and len(replies) >= limit else question.result()
    answers = answers[: limit - len(replies)] if limit else answers
    if callback:
        for answer in answers:
            callback(answer)
    return [*replies, *answers]


class _Question(threading.Thread):
    """It asks shim's workers while the caller asks Celery's, so that the two share one timeout."""

    def __init__(
        self,
        app: Celery,
        command: str,
        arguments: Mapping[str, object],
        audience: Audience,
        timeout: float | None,
        limit: int | None,
    ) -> None:
        super().__init__(name="shim-control", daemon=True)
        self._app, self._command, self._arguments, self._audience = app, command, arguments, audience
        self._timeout, self._limit = timeout, limit
        self._error: Exception | None = None
        self.addressed = 0
        self.answers: list[Answer] = []

    def run(self) -> None:
        try:
            command = WorkerCommand(self._app, self._command, self._arguments, self._audience)
            self.addressed = len(command.names)
            self.answers = command.ask(self._timeout, self._limit, lambda: _runner(self._app))
        except BrokerError as error:
            log.warning("%s shim's workers did not get %s.", error, self._command)
        except Exception as error:
            self._error = error

    def result(self) -> list[Answer]:
        self.join()
        if self._error:
            raise self._error
        return self.answers


def purge(
    bridge: Bridge,
    control: Control,
    purge_celery: Callable[..., int | None],
    connection: Connection | None = None,
) -> int | None:
    """Empty both sides, or with a connection only its broker, as `celery worker --purge` asks."""
    count = purge_celery(connection)
    if connection is not None:
        return count
    queues = list(control.app.amqp.queues.consume_from)
    return (count or 0) + gateway.run(bridge.app, transitions.purge(queues))


def _apply_revokes(app: CeleryApp, command: str, arguments: Mapping[str, object]) -> Mapping[str, object]:
    if command not in revoke.COMMANDS:
        return arguments
    return revoke.apply(app, command, arguments, celery_hears=bool(gateway.run(app, celery_workers())))


def _runner(app: Celery) -> BridgedRunner:
    from shim.bridge.worker.runner import BridgedRunner

    return BridgedRunner(app)
