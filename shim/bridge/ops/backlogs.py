"""What waits in Celery's queues on any broker, and taking only some of it."""

from collections import Counter
from collections.abc import Collection
from contextlib import closing

from shim.bridge.ops import broker
from shim.bridge.ops.broker import Backlog
from shim.bridge.ops.drain import KombuDrain, SqsDrain, Wanted
from shim.interop.backlog import sqs
from shim.interop.backlog.redis_lists import CeleryLists
from shim.interop.protocols import CeleryApp


class Backlogs:
    def __init__(self, app: CeleryApp) -> None:
        self._app = app
        self._lists = CeleryLists(app) if broker.is_redis(app) else None

    def measure(self, queues: Collection[str], *, with_held: bool) -> dict[str, Backlog]:
        """With `with_held`, what dead workers held on Redis is put in line first. Other brokers do that."""
        if not queues:
            return {}
        if (lists := self._lists) is None:
            with broker.connect(self._app) as connection:
                return {queue: found for queue in queues if (found := broker.backlog(connection, queue))}
        if not lists.has_any(queues):
            return dict.fromkeys(queues, Backlog(0, False))
        if with_held and lists.may_recover():
            lists.recover(queues)
        has_worker = lists.has_worker()
        return {queue: Backlog(lists.size(queue), has_worker) for queue in queues}

    def search(self, queue: str, is_wanted: Wanted) -> Counter[str]:
        """Move the wanted calls to the core. The others keep their order, and are counted as `left`."""
        if self._lists:
            return self._lists.take_some(queue, is_wanted)
        kind = SqsDrain if sqs.is_sqs(self._app) else KombuDrain
        with closing(kind(self._app, [queue], is_wanted)) as drain:
            counts = sum((batch for _, batch in drain.batches()), Counter[str]())
        counts["left"] += counts["unreadable"]
        return counts
