"""What a search is for, and whether a job is that."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from uuid import UUID

import msgpack

from shim.contrib.monitor.rows import NO_TYPE, Row, error_type
from shim.core.errors import ConfigError
from shim.core.interface.queue import App, TextFilter, history

LIVE = ("running", "lost", "queued", "scheduled", "blocked", "throttled")
ENDED = ("succeeded", "failed", "retrying", "aborted")
STATES = (*LIVE, *ENDED, "dead")

_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*[A-Z][a-z][A-Za-z0-9]*(?!\w)")


@dataclass(frozen=True)
class Filter:
    state: str = ""
    task: str = ""
    """A name, its last parts, or a glob."""
    queue: str = ""
    text: str = ""
    """Part of the id, name, key, arguments, reason or traceback."""
    ids: Sequence[str] = ()
    since: float = 0.0
    until: float = math.inf
    error: str = ""
    """The name of an exception's class."""
    is_exact: bool = False
    """Whether `task` is a whole name."""

    def __post_init__(self) -> None:
        if self.state and self.state not in STATES:
            raise ConfigError(f"There is no state {self.state!r}. The states are {', '.join(STATES)}.")

    def within(self, app: App) -> "Filter":
        """A task's whole name means that task alone, although another's name may end in it."""
        if not self.task or self.is_exact:
            return self
        is_declared = self.task in app.tasks or (app.guest is not None and app.guest.has_task(self.task))
        return replace(self, is_exact=is_declared or self.task in app.store.run(history.totals()))

    def text_filter(self, *also: bytes) -> TextFilter:
        """A record that has one of `also` may hold the text in a form that Redis cannot see."""
        literal = self.task if self.is_exact else max(re.split(r"\[.*\]|[*?]", self.task), key=len)
        either = [*map(_bytes, self.ids)] or ([*_stored_forms(self.text), *also] if self.text else [])
        # A waiting job's record has its fate, which is not always its state.
        state = self.state if self.state in ENDED and self.state != "aborted" else ""
        error = "" if self.error == NO_TYPE else self.error.rpartition(".")[2]
        required = [_bytes(each) for each in (literal, self.queue, state, error) if each]
        return TextFilter(required, either if len(either) <= 20 else ())

    def may_match(self, job_id: str, name: str, queue: str) -> bool:
        return (not self.ids or job_id in self.ids) and self.queue in ("", queue) and self.takes_task(name)

    def takes_task(self, name: str) -> bool:
        if self.is_exact:
            return name == self.task
        return not self.task or fnmatchcase(name, self.task) or name.endswith(f".{self.task}")

    def takes_error(self, reason: str) -> bool:
        return not self.error or error_type(reason) == self.error.rpartition(".")[2]

    def is_in(self, text: str) -> bool:
        """`TimeoutError` is not in `ReadTimeoutError`: a class's name matches only from its start."""
        return self.text in text and (self._class_name is None or bool(self._class_name.search(text)))

    @cached_property
    def _class_name(self) -> re.Pattern[str] | None:
        return re.compile(rf"(?<![^\W_]){re.escape(self.text)}") if _CLASS_NAME.match(self.text) else None

    def _is_in_reason(self, reason: str) -> bool:
        """Another exception's message may quote the one that is wanted."""
        if _CLASS_NAME.fullmatch(self.text) and self.text.endswith(("Error", "Exception")):
            return error_type(reason) == self.text
        return self.is_in(reason)

    def shows_text(self, row: Row) -> bool:
        texts = (row.id, row.name, row.arguments, row.traceback, row.line_key or "")
        return any(map(self.is_in, texts)) or self._is_in_reason(row.reason) or self.text == row.group

    def matches(self, row: Row) -> bool:
        # With no state, a job is listed once: a retry or a lost run is still live, or has a later attempt.
        is_wanted = (
            row.state == self.state
            if self.state
            else row.state != "retrying" and (row.state != "lost" or bool(row.key))
        )
        return (
            is_wanted
            and self.since <= row.at <= self.until
            and self.takes_error(row.reason)
            and (not self.text or row.holds_text or self.shows_text(row))
        )


def _stored_forms(text: str) -> list[bytes]:
    """As it is, as JSON escapes it, and as a call holds a number or a UUID."""
    forms = {_bytes(text), json.dumps(text)[1:-1].encode()}
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", text):
        forms.add(msgpack.packb(float(text) if "." in text else int(text)))
    with suppress(ValueError):
        forms |= {UUID(text).bytes, UUID(text).hex.encode()}
    return sorted(forms)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
