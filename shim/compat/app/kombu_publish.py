"""Monitoring tools wrap kombu's `Producer.publish` to see each send. Where one has, sends pass through it."""

import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any


def is_watched() -> bool:
    messaging = sys.modules.get("kombu.messaging")
    return bool(messaging and messaging.Producer.publish.__code__.co_filename != messaging.__file__)


def pass_through(send: Callable[[], None], body: Any, **options: Any) -> None:
    """Call `send` from the inside of `Producer.publish(body, **options)`, which then has nothing to do."""
    producer = _idle_producer_class()(None)
    producer.send = send
    producer.publish(body, **options)


@cache
def _idle_producer_class() -> Any:
    from kombu.messaging import Producer

    class IdleProducer(Producer):
        send: Callable[[], None]
        connection = SimpleNamespace(transport=SimpleNamespace(driver_type="redis"))

        def _prepare(self, body: Any, *options: Any) -> tuple[Any, None, None]:
            return body, None, None

        def _publish(self, *message: Any) -> None:
            self.send()

    return IdleProducer
