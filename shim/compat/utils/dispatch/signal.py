"""A signal and its receivers."""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, overload

from kombu.utils.functional import retry_over_time

from shim.compat.local import PromiseProxy, Proxy
from shim.compat.utils.functional import fun_accepts_kwargs
from shim.compat.utils.log import get_logger

logger = get_logger("celery.utils.dispatch.signal")

_Receiver = TypeVar("_Receiver", bound=Callable[..., Any])
_Key = tuple[Hashable, Hashable]


def _identity(target: Any) -> Hashable:
    if isinstance(target, Proxy):
        target = target._get_current_object()
    if target is None or isinstance(target, str | bytes):
        return target
    if inspect.ismethod(target):
        return id(target.__self__), id(target.__func__)
    return id(target)


def _retrying(receiver: Callable[..., Any]) -> Callable[..., Any]:
    def report(exc: Exception, intervals: Any, retries: int) -> Any:
        delay = next(intervals)
        logger.error("Signal handler %r raised %r. Trying again in %s s.", receiver, exc, delay)
        return delay

    @functools.wraps(receiver)
    def persistent(**named: Any) -> Any:
        return retry_over_time(receiver, Exception, (), named, report)

    return persistent


class Signal:
    """Calls its receivers in the order they connected. A receiver's error is logged, never raised."""

    def __init__(
        self, providing_args: Iterable[str] | None = None, use_caching: bool = False, name: str | None = None
    ) -> None:
        self.name = name
        self.providing_args = set(providing_args or ())
        # Replaced, never changed in place, so that sending needs no lock. Empty when nobody listens.
        self.receivers: list[tuple[_Key, Any]] = []
        self.lock = threading.RLock()
        self.on_connect: list[Callable[[], object]] = []

    @overload
    def connect(self, receiver: _Receiver, /, *args: Any, **options: Any) -> _Receiver: ...
    @overload
    def connect(self, **options: Any) -> Callable[[_Receiver], _Receiver]: ...
    def connect(self, *args: Any, **options: Any) -> Any:
        """Add a receiver, directly or as a decorator. Options: `sender`, `weak`, `dispatch_uid`, `retry`."""
        if "receiver" in options:
            return self._connect(*args, **options)
        if args and callable(args[0]):
            return self._connect(*args, **options)
        return lambda receiver: self._connect(receiver, *args, **options)

    def _connect(
        self,
        receiver: Callable[..., Any],
        sender: Any = None,
        weak: bool = True,
        dispatch_uid: Hashable = None,
        retry: bool = False,
    ) -> Callable[..., Any]:
        if not fun_accepts_kwargs(receiver):
            raise ValueError(f"Signal receiver {receiver!r} must accept keyword arguments: add **kwargs.")
        if issubclass(type(sender), PromiseProxy) and not sender.__evaluated__():
            # Looking at a lazy task now would finalize its app before the app is configured.
            sender.__then__(self._connect, receiver, sender, weak, dispatch_uid, retry)
            return receiver
        key = (dispatch_uid or _identity(receiver), _identity(sender))
        held: Any = _retrying(receiver) if retry else receiver
        if weak and not retry:
            held = weakref.WeakMethod(receiver) if inspect.ismethod(receiver) else weakref.ref(receiver)
        with self.lock:
            living = [(known, other) for known, other in self.receivers if _resolve(other) is not None]
            if all(known != key for known, _ in living):
                living.append((key, held))
            self.receivers = living
        for notify in self.on_connect:
            notify()
        return receiver

    def disconnect(
        self, receiver: Any = None, sender: Any = None, weak: object = None, dispatch_uid: Hashable = None
    ) -> bool:
        key = (dispatch_uid or _identity(receiver), _identity(sender))
        with self.lock:
            before = self.receivers
            self.receivers = [entry for entry in before if entry[0] != key]
            return len(self.receivers) < len(before)

    def has_listeners(self, sender: Any = None) -> bool:
        return bool(self._live_receivers(sender))

    def send(self, sender: Any, **named: Any) -> list[tuple[Any, Any]]:
        """Return each receiver with what it returned or raised."""
        responses: list[tuple[Any, Any]] = []
        if not self.receivers:
            return responses
        for receiver in self._live_receivers(sender):
            try:
                response = receiver(signal=self, sender=sender, **named)
            except Exception as exc:
                logger.exception("Signal handler %r raised: %r", receiver, exc)
                response = exc
            responses.append((receiver, response))
        return responses

    send_robust = send

    def _live_receivers(self, sender: Any) -> list[Callable[..., Any]]:
        wanted = (None, _identity(sender))
        matching = (_resolve(held) for (_, source), held in self.receivers if source in wanted)
        return [receiver for receiver in matching if receiver is not None]

    def __repr__(self) -> str:
        return f"<Signal: {self.name} providing_args={self.providing_args!r}>"


def _resolve(held: Any) -> Any:
    return held() if isinstance(held, weakref.ref) else held
