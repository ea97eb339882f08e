"""A task's options, and their checks."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

from shim.core.api.keys import Key, as_text, stored_key
from shim.core.durations import Duration, seconds
from shim.core.errors import ConfigError, PayloadError
from shim.core.model.effects import Idempotency, check_text
from shim.core.model.rule import Rate, Rule
from shim.core.numbers import as_number, count
from shim.core.payload import annotations

KEEP_RESULT = IDEMPOTENCY_WINDOW = 86400.0
PER_ATTEMPT = ("retries", "timeout", "deadline")
_NUMBERS = (*PER_ATTEMPT, "backoff", "keep_result", "concurrency", "total_concurrency", "delay", "expires")


class OnceOptions(TypedDict, total=False):
    unique: bool
    debounce: Duration | None
    max_wait: Duration | None
    idempotency_window: Duration


class SharedOptions(OnceOptions, total=False):
    queue: str
    priority: str | None
    retries: int | Callable[[], int]
    backoff: Duration
    timeout: Duration | Callable[[], Duration | None] | None
    deadline: Duration | Callable[[], Duration | None] | None
    keep_result: Duration | bool


class LimitOptions(TypedDict, total=False):
    key: Key | None
    ordered: bool
    concurrency: int | None
    rate: str | tuple[int, Duration] | None
    total_concurrency: int | None
    total_rate: str | tuple[int, Duration] | None


class TaskOptions(SharedOptions, LimitOptions, total=False):
    aliases: Sequence[str]
    retry_on: type[BaseException] | tuple[type[BaseException], ...]
    keep_letters: Duration | None
    keep_history: Duration | None


class CallOptions(SharedOptions, total=False):
    delay: Duration | None
    at: datetime | None
    expires: Duration | datetime | None
    job_id: str | None
    key: str | int | UUID | None
    idempotency_key: str | int | UUID | None


@dataclass(frozen=True, slots=True)
class Options:
    queue: str
    priority: str | None = None
    retries: int | Callable[[], int] = 0
    backoff: float = 1.0
    timeout: float | Callable[[], Duration | None] | None = None
    deadline: float | Callable[[], Duration | None] | None = None
    unique: bool = False
    keep_result: float = KEEP_RESULT
    keep_letters: float | None = None
    keep_history: float | None = None
    aliases: tuple[str, ...] = ()
    retry_on: tuple[type[BaseException], ...] = (Exception,)
    concurrency: int | None = None
    rate: Rate | None = None
    total_concurrency: int | None = None
    total_rate: Rate | None = None
    key: Key | None = None
    callers_key: str = ""
    """What a call's own `key` option gave, in the stored form."""
    ordered: bool = False
    delay: float | None = None
    at: float | None = None
    expires: float | datetime | None = None
    job_id: str | None = None
    debounce: float | None = None
    max_wait: float | None = None
    idempotency_key: str = ""
    idempotency_window: float = IDEMPOTENCY_WINDOW

    def changed(self, changes: Mapping[str, Any], allowed: Any) -> "Options":
        """A checked copy. `allowed` is the TypedDict of the options that may be given here."""
        for name in changes.keys() - allowed.__optional_keys__:
            import difflib

            known = sorted(allowed.__optional_keys__)
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The options here are {', '.join(known)}."
            raise ConfigError(f"Unknown option {name!r}. {hint}")
        if "key" in changes and "job_id" in allowed.__optional_keys__:
            # For a call, the option is the key itself.
            changes = {"callers_key" if name == "key" else name: value for name, value in changes.items()}
        checked = {name: _check(name, value) for name, value in changes.items()}
        if checked.get("delay") is not None and checked.get("at") is not None:
            raise ConfigError("Give delay= or at=, not both.")
        if "delay" in checked or "at" in checked:
            checked = {"delay": None, "at": None, **checked}
        new = replace(self, **checked)
        if new.unique and new.job_id:
            raise ConfigError(
                "A unique job's id comes from its arguments. Drop job_id=, or pass unique=False."
            )
        if new.debounce and new.unique:
            raise ConfigError(
                "unique keeps the first call, and debounce the last. Pass unique=False or debounce=None."
            )
        if new.debounce and new.job_id:
            raise ConfigError(
                "Debounced calls share the id of the first. Drop job_id=, or pass debounce=None."
            )
        if new.max_wait and not new.debounce and "job_id" not in allowed.__optional_keys__:
            raise ConfigError("max_wait bounds a debounce. Give debounce= too, or drop max_wait=.")
        if new.ordered and (new.concurrency or 1) > 1:
            raise ConfigError(
                "An ordered task runs one job at a time for each key. Drop concurrency=, or limit the "
                "whole task with total_concurrency=."
            )
        return new

    def rule(self) -> Rule:
        return Rule(
            self.concurrency or 0,
            self.rate or Rate(),
            self.total_concurrency or 0,
            self.total_rate or Rate(),
            is_keyed=self.key is not None,
            is_ordered=self.ordered,
        )

    def idempotency(self, task: str) -> Idempotency | None:
        if not self.idempotency_key:
            return None
        scoped = f"{task}\t{self.idempotency_key}".encode(errors="surrogatepass")
        return Idempotency(hashlib.sha256(scoped).hexdigest()[:32], self.idempotency_window)

    def read(self, name: str) -> Any:
        """An option's value at this moment."""
        value = getattr(self, name)
        return _CHECKS[name](as_number(value()), name) if callable(value) else value


def _check(name: str, value: Any) -> Any:
    if name in PER_ATTEMPT and callable(value):
        require_callable(value, 0, f"A function for {name} is called with no arguments")
        return value
    return _CHECKS[name](as_number(value) if name in _NUMBERS else value, name)


def queue_name(value: Any, name: str = "A queue name") -> str:
    """Stray whitespace would make it another queue, which no worker serves."""
    return check_text(_stripped(value), name)


def _stripped(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def require_callable(function: Any, arguments: int, rule: str) -> None:
    """For code that is first called much later, in a worker."""
    try:
        annotations.signature(function, follow_wrapped=False).bind(*[None] * arguments)
    except TypeError as error:
        raise ConfigError(f"{rule}: {error}.") from None
    except ValueError:
        pass  # Some built-ins have no signature.


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise ConfigError(f"{name} must be True or False, not {value!r}.")
    return value


def _aware(value: Any, name: str) -> datetime:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise ConfigError(f"{name} must be a datetime with a time zone, such as datetime.now(UTC): {value!r}")
    return value


def _exceptions(value: Any, name: str) -> tuple[type[BaseException], ...]:
    kinds = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise ConfigError(f"{name} must be an exception class or a tuple of them, not {value!r}.")
    return kinds


def _aliases(value: Any, name: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise ConfigError(f"aliases must be a list of the task's earlier names, not {value!r}.")
    return tuple(dict.fromkeys(check_text(_stripped(each), "An alias") for each in value))


def _key(value: Any, name: str) -> Key:
    if not isinstance(value, str) and not callable(value):
        raise ConfigError(f"key must be a parameter's name or a function of the call, not {value!r}.")
    return value.strip() if isinstance(value, str) else value


def _callers_key(value: Any, name: str) -> str:
    try:
        return "" if value is None else stored_key(value)
    except PayloadError:
        raise ConfigError(f"A call's key must be text, a number or plain data, not {value!r}.") from None


def _idempotency_key(value: Any, name: str) -> str:
    """An empty key is most likely a missing one, and would make all such calls one."""
    if value is not None and (value == "" or type(value) is bool or not isinstance(value, str | int | UUID)):
        raise ConfigError(f"{name} must be text that is not empty, an integer or a UUID, not {value!r}.")
    return "" if value is None else as_text(value)


def _positive(value: Any, name: str) -> float:
    return seconds(as_number(value), name, positive=True)


def _rate(value: Any, name: str) -> Rate:
    if isinstance(value, str) and (parts := re.fullmatch(r"\s*(\d+)\s*/\s*([smhd])\s*", value)):
        value = int(parts[1]), {"s": 1, "m": 60, "h": 3600, "d": 86400}[parts[2]]
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ConfigError(f"{name} must be like '10/s', '10/m', '10/h' or (10, seconds), not {value!r}.")
    return Rate(count(value[0], name, 1), seconds(value[1], name, positive=True))


def _optional(check: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, name: None if value is None else check(value, name)


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "queue": queue_name,
    "priority": lambda value, _: _stripped(value),  # The app's lanes check it.
    "retries": count,
    "backoff": seconds,
    "timeout": _optional(lambda value, name: seconds(value, name, positive=True)),
    "deadline": _optional(seconds),
    "unique": _flag,
    "keep_result": lambda value, name: (
        KEEP_RESULT * value if isinstance(value, bool) else seconds(value, name)
    ),
    "keep_letters": _optional(lambda value, name: seconds(as_number(value), name)),
    "keep_history": _optional(lambda value, name: seconds(as_number(value), name)),
    "aliases": _aliases,
    "retry_on": _exceptions,
    "concurrency": _optional(lambda value, name: count(value, name, 1)),
    "rate": _optional(_rate),
    "total_concurrency": _optional(lambda value, name: count(value, name, 1)),
    "total_rate": _optional(_rate),
    "key": _optional(_key),
    "callers_key": _callers_key,
    "ordered": _flag,
    "delay": _optional(seconds),
    "at": _optional(lambda value, name: _aware(value, name).timestamp()),
    "expires": _optional(
        lambda value, name: (_aware if isinstance(value, datetime) else seconds)(value, name)
    ),
    "job_id": _optional(check_text),
    "debounce": _optional(lambda value, name: seconds(as_number(value), name)),
    "max_wait": _optional(_positive),
    "idempotency_key": _idempotency_key,
    "idempotency_window": _positive,
}
