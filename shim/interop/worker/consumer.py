"""What consumer steps, remote commands and receivers of `worker_ready` get as `consumer`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kombu.exceptions import OperationalError

from shim.core.interface.queue import selection
from shim.interop.support import reasons
from shim.interop.worker.heart import Heartbeat

if TYPE_CHECKING:
    from kombu import Connection, Queue
    from kombu.asynchronous.timer import Entry

    from shim.interop.worker.life import WorkerLife
    from shim.interop.worker.pools import BasePool
    from shim.interop.worker.protocols import Dispatcher, Step
    from shim.interop.worker.steps import StepSequence

_POLL = 0.05
_RECONNECT_AFTER = 2.0

logger = logging.getLogger("celery.worker.consumer.consumer")


class NoSuchPart(AttributeError):
    """The application asked for a part of Celery's consumer that has no counterpart here."""


class ServedQueues:
    """`consumer.task_consumer`, of which only the queues can be read."""

    def __init__(self, worker: WorkerLife) -> None:
        self._worker = worker

    @property
    def queues(self) -> list[Queue]:
        selected = self._worker.queue_selection.consume_from
        patterns = map(self._worker.queue_selection.new_missing, self._worker.queue_patterns.patterns)
        return [*(selected[name] for name in self._worker.served_queues()), *patterns]

    def consuming_from(self, queue: Queue | str) -> bool:
        return self._worker.serves(queue if isinstance(queue, str) else queue.name)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            raise NoSuchPart(f"shim has no consumer.task_consumer.{name}. {reasons.NO_CONSUMER}")


class ConsumerBase:
    """The pool's slots claim their own jobs. This chooses their queues, and runs the consumer steps."""

    controller: WorkerLife
    hostname: str
    pool: BasePool
    event_dispatcher: Dispatcher
    sequence: StepSequence
    _connection_was_lost = False

    def add_parts(self, options: Mapping[str, Any]) -> None:
        """The constructor calls this with the worker's options."""
        enabled, interval = not options.get("without_heartbeat"), options.get("heartbeat_interval")
        self.heart = Heartbeat(self.controller, enabled, interval)
        self.task_consumer = ServedQueues(self.controller)

    @cached_property
    def connection(self) -> Connection:
        """A kombu connection to `broker_url`, for the application's own messages. No job uses it."""
        connection = self.controller.app.connection_for_read()
        with suppress(OperationalError):  # Probes read `connected`, and other uses connect by themselves.
            connection.ensure_connection(max_retries=0)
        return connection

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name == "qos":
                raise NoSuchPart(
                    f"shim has no consumer.qos. {reasons.NO_PREFETCH} Resize `consumer.pool` instead."
                )
            if name == "gossip":
                raise NoSuchPart(f"shim has no consumer.gossip. {reasons.NO_GOSSIP} Use `app.control.ping`.")
            return super().__getattribute__(name)

    def start(self) -> None:
        self.heart.start()
        self.sequence.start(self.start_step)
        if self._reading_steps():
            self.controller.every(self._drain_connection)

    def start_step(self, step: Step) -> None:
        try:
            step.start(self)
        except OperationalError as error:
            if step not in self._reading_steps():
                raise
            self._drop_connection(error)

    def stop(self) -> None:
        self.sequence.close()
        self.sequence.stop()
        self.heart.stop()

    def shutdown(self) -> None:
        self.sequence.call("shutdown")
        if connection := vars(self).pop("connection", None):
            connection.release()

    def _reading_steps(self) -> list[Step]:
        kind = self.controller.library.consumer_step
        return [step for step in self.sequence.started if isinstance(step, kind)]

    def _drain_connection(self) -> float:
        """Feed the kombu consumers of the application's `ConsumerStep`s."""
        if self.controller.stopping:
            return float("inf")
        connection = self.connection
        try:
            if self._connection_was_lost:
                connection.ensure_connection(max_retries=0)
                for step in self._reading_steps():
                    step.start(self)
                self._connection_was_lost = False
            connection.heartbeat_check()
            connection.drain_events(timeout=0.01)
        except TimeoutError:
            return _POLL
        except (*connection.connection_errors, *connection.channel_errors, OperationalError) as error:
            self._drop_connection(error)
            return _RECONNECT_AFTER
        return 0.0

    def _drop_connection(self, error: BaseException) -> None:
        logger.warning("The connection of a consumer step was lost (%s). Connecting again", error)
        self._connection_was_lost = True
        if connection := vars(self).pop("connection", None):
            connection.collect()

    def call_soon(self, p: Callable[..., object], *args: Any, **kwargs: Any) -> Entry:
        entry: Entry = self.controller.timer.call_after(0, p, args, kwargs)
        return entry

    def add_task_queue(
        self,
        queue: str,
        exchange: str | None = None,
        exchange_type: str | None = None,
        routing_key: str | None = None,
        **options: Any,
    ) -> None:
        queues, patterns = self.controller.queue_selection, self.controller.queue_patterns
        name = selection.plain(queue)
        if patterns.is_pattern(queue):
            patterns.add(queue)
        elif known := queues.get(name) or queues.aliases.get(name):
            queues.select_add(known)
        else:
            binding = {"exchange": exchange or name, "exchange_type": exchange_type or "direct"}
            queues.select_add(name, routing_key=routing_key, **binding, **options)
        self.controller.register()

    def cancel_task_queue(self, queue: str) -> None:
        queues = self.controller.queue_selection
        known = queues.aliases.get(queue)
        self.controller.queue_patterns.remove(known.name if known else queue)
        self.controller.register()

    def reset_rate_limits(self) -> None:
        """Apply the `rate_limit` that each task has now, as after a bootstep or a command has set one."""
        self.controller.register()

    def info(self) -> dict[str, object]:
        broker = self.controller.library.hide_secrets(self.controller.app.connection_for_read().info())
        del broker["password"]
        return {"broker": broker, "prefetch_count": self.pool.num_processes, **self.sequence.info()}

    def __repr__(self) -> str:
        return f"<Consumer: {self.hostname}>"
