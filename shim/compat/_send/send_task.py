"""`Celery.send_task`: a name and options become a message, and a result to wait on."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shim.compat._mode import half_swapped
from shim.compat._state import get_current_worker_task
from shim.compat.exceptions import AlwaysEagerIgnored
from shim.compat.utils import uuid
from shim.interop import once

if TYPE_CHECKING:
    from kombu.connection import Connection
    from kombu.messaging import Producer

    from shim.compat._tasks.context import Context
    from shim.compat.app.amqp import Moment
    from shim.compat.app.base import Celery
    from shim.compat.app.routes import Router
    from shim.compat.app.task import Task
    from shim.compat.result import AsyncResult

    Signatures = Mapping[str, Any] | Sequence[Mapping[str, Any]]

# These go into the headers. Every other option goes on to `send_task_message`.
_HEADER_OPTIONS = frozenset(
    """
    countdown eta expires group_id group_index retries chord chain reply_to time_limit soft_time_limit
    root_id parent_id shadow replaced_task_nesting ignore_result argsrepr kwargsrepr origin stamped_headers
    """.split()  # noqa: SIM905
)


def send_task(
    self: Celery,
    name: str,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    countdown: float | None = None,
    eta: Moment | None = None,
    task_id: str | None = None,
    producer: Producer | None = None,
    connection: Connection | None = None,
    router: Router | None = None,
    result_cls: Callable[[str], AsyncResult[Any]] | None = None,
    *,
    link: Signatures | None = None,
    link_error: Signatures | None = None,
    task_type: Task | None = None,
    publisher: Producer | None = None,
    route_name: str | None = None,
    add_to_parent: bool = True,
    **options: Any,
) -> AsyncResult[Any]:
    """Send a call by name. It takes the options of `Task.apply_async`."""
    half_swapped.check()
    amqp, parent = self.amqp, get_current_worker_task()
    if task_type is None:
        options = _by_name(self, name, options)
    if countdown is not None:
        options["countdown"] = countdown
    if eta is not None:
        options["eta"] = eta
    producer = producer or publisher
    if connection or producer:
        self._check_connection(connection or (producer and producer.connection))
    defaults = amqp.defaults
    router = router or defaults.router
    if "queue" in options or "exchange" in options or getattr(router, "routes", True):
        options = router.route(options, route_name or name, args, kwargs, task_type)
    if parent:
        _inherit(self, parent.request, options)

    fields = {}
    for key in _HEADER_OPTIONS.intersection(options):
        fields[key] = options.pop(key)
    for stamp in fields.get("stamped_headers") or ():
        fields[stamp] = options.pop(stamp, None)
    fields["reply_to"] = fields.get("reply_to") or self.thread_oid
    if link:
        fields["callbacks"] = _listed(link)
    if link_error:
        fields["errbacks"] = _listed(link_error)
    send = once.Send(task_id or None)
    task_id = task_id or uuid()
    message = amqp.create_task_message(
        task_id, name, args, kwargs, create_sent_event=defaults.sent_event, **fields
    )
    token = once.sending.set(send)
    try:
        amqp.send_task_message(producer, name, message, **options)
    finally:
        once.sending.reset(token)

    result: AsyncResult[Any] = (result_cls or self.AsyncResult)(send.joined or task_id)
    if fields.get("ignore_result"):
        result.ignored = True
    if parent and add_to_parent:
        parent.add_trail(result)
    return result


def _by_name(app: Celery, name: str, options: dict[str, Any]) -> dict[str, Any]:
    """A task that this process knows lends its options. Whether to keep the result is left to the worker."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"send_task takes a task's name, not {name!r}.")
    if app.conf.task_always_eager:
        # Test suites filter this warning by its text, so the text is Celery's.
        warnings.warn(AlwaysEagerIgnored("task_always_eager has no effect on send_task"), stacklevel=3)
    known = app._tasks.get(name)
    return {"ignore_result": None, **(known._get_exec_options() if known else {}), **options}


def _listed(signatures: Signatures) -> Sequence[Mapping[str, Any]]:
    return [signatures] if isinstance(signatures, Mapping) else signatures


def _inherit(app: Celery, parent: Context, options: dict[str, Any]) -> None:
    options["root_id"] = options.get("root_id") or parent.root_id or parent.id
    options["parent_id"] = options.get("parent_id") or parent.id
    parent.note_send(options)
    if app.conf.task_inherit_parent_priority and options.get("priority") is None:
        options["priority"] = (parent.delivery_info or {}).get("priority")
