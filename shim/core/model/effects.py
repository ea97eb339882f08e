"""Effects: the writes that a producer or a job's outcome asks for, which one script applies together.

Each encodes as a line and a blob, for `lua/lib/effects.lua`. Times are seconds.
"""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import msgpack

from shim.core.durations import delay_ms, expiry_ms, milliseconds
from shim.core.errors import ConfigError, PayloadError
from shim.core.model import record

MAX_PAYLOAD = 64 * 2**20
MIDDLE_RANK = 300
LOWEST, HIGHEST = -200, 255

_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]")


class Effect(Protocol):
    def encode(self) -> tuple[str, bytes]: ...


def check_text(value: object, what: str) -> str:
    """Ids and names are stored between tabs."""
    if not isinstance(value, str) or not 0 < len(value) <= 1024 or _CONTROL.search(value):
        raise ConfigError(
            f"{what} must be a string of 1 to 1024 characters, without control characters: {value!r:.200}"
        )
    return value


def check_size(payload: bytes, what: str) -> bytes:
    if len(payload) > MAX_PAYLOAD:
        raise PayloadError(
            f"{what} is {len(payload):,} bytes, and the limit is {MAX_PAYLOAD:,}. "
            "Store the data elsewhere and pass a reference to it."
        )
    return payload


class Share(NamedTuple):
    """Lets calls with the same digest become one job."""

    how: Literal["debounce", "join", "hold"]
    """`debounce` replaces the call of a job that has not started. `join` leaves a live job as it is.

    `hold` always makes a job, which later calls may join.
    """
    digest: str
    wait: float = 0.0
    max_wait: float | None = None

    def before(self, line: str) -> str:
        max_wait = "" if self.max_wait is None else delay_ms(self.max_wait)
        return f"share\t{self.how}\t{self.digest}\t{delay_ms(self.wait)}\t{max_wait}\n{line}"


@dataclass(slots=True)
class Envelope:
    """A job to be sent."""

    id: str
    name: str
    queue: str
    payload: bytes
    kind: str = "native"
    """Which runner reads the payload."""
    priority: int = 0
    """Steps from the middle lane. Higher runs sooner."""
    delay: float | None = None
    at: float | None = None
    expires_in: float | None = None
    expires_at: float | None = None
    member_of: tuple[str, str] | None = None
    """The barrier and position that get an empty value if this job is discarded unrun."""
    waits_on: str | None = None
    mode: Literal["", "fresh", "unique"] = ""
    """`fresh` clears the id's result and revoke mark. `unique` does too, unless the id is live."""
    line_key: str = ""
    """Its key, in the stored form."""
    is_ordered: bool = False
    """Whether it takes its place in its line at once, whatever its delay."""
    saved: bytes | None = None
    """The saved state that it starts with, if it is the retry of a job that had saved."""
    share: Share | None = None


@dataclass(slots=True)
class Put:
    envelope: Envelope

    def encode(self) -> tuple[str, bytes]:
        job = self.envelope
        if not (job.id and job.name and job.queue and _is_plain(job.id, job.name, job.queue)):
            for value, what in ((job.id, "A job id"), (job.name, "A task name"), (job.queue, "A queue name")):
                check_text(value, what)
        if not LOWEST <= job.priority <= HIGHEST:
            raise ConfigError(f"A priority must be from {LOWEST} to {HIGHEST}, not {job.priority}.")
        if len(job.payload) > MAX_PAYLOAD:
            check_size(job.payload, f"The call to {job.name}")
        barrier, position = (
            (check_text(part, "A barrier") for part in job.member_of) if job.member_of else ("", "")
        )
        waits_on = check_text(job.waits_on, "A barrier") if job.waits_on else ""
        rank = str(MIDDLE_RANK - job.priority)
        head = record.Head(
            job.id, job.name, job.queue, rank, job.kind, barrier, position, waits_on, job.line_key
        )
        ordered = "ordered" if job.is_ordered else ""
        line = f"put\t{job.mode}\t{_start(job)}\t{_expiry(job)}\t{waits_on}\t{ordered}".rstrip("\t")
        call = record.format_call(head, job.payload)
        if job.saved is not None:
            line, call = f"resume\t{len(job.saved)}{line.removeprefix('put')}", job.saved + call
        return job.share.before(line) if job.share else line, call


def _is_plain(job_id: str, name: str, queue: str) -> bool:
    """A quick yes for nearly every job. `check_text` has the last word."""
    try:
        text = job_id + name + queue
    except TypeError:
        return False
    return isinstance(text, str) and len(text) <= 1024 and text.isprintable()


def _start(job: Envelope) -> str:
    if job.at is not None:
        return str(milliseconds(job.at))
    return "" if job.delay is None else f"+{delay_ms(job.delay)}"


def _expiry(job: Envelope) -> str:
    if job.expires_at is not None:
        return str(expiry_ms(job.expires_at))
    return "" if job.expires_in is None else f"+{expiry_ms(job.expires_in)}"


@functools.lru_cache(64)
def _life(ttl: float | None) -> str:
    return "" if ttl is None else str(milliseconds(ttl))


@dataclass(slots=True)
class Result:
    """Store a job's result in the namespace and wake its waiters."""

    id: str
    value: bytes
    ttl: float | None

    def encode(self) -> tuple[str, bytes]:
        return f"result\t{_life(self.ttl)}\t{self.id}", self.value


@dataclass(slots=True)
class Write:
    """Set any key of the server and publish its value. A ttl of None keeps it, and 0 only publishes."""

    key: str
    value: bytes
    ttl: float | None = None
    channel: str | None = None
    keep: tuple[str, str] | None = None
    """A field and its text. Do nothing if the key's present value is a JSON object that has them."""
    db: int | None = None
    """The number of the key's database, if that is not the namespace's."""

    def encode(self) -> tuple[str, bytes]:
        verb = "write" if self.db is None else f"writein\t{self.db}"
        line = f"{verb}\t{_life(self.ttl)}\t{'='.join(self.keep or ())}\t{self.channel or ''}\t{self.key}"
        return line, self.value


class SaveEnding(NamedTuple):
    """Keep how a running delivery ended, for whoever has to finish storing it."""

    key: bytes
    ending: bytes

    def encode(self) -> tuple[str, bytes]:
        return f"record\t{self.key.decode()}", self.ending


class SaveState(NamedTuple):
    """Keep the point from which a delivery resumes. An empty state removes it."""

    key: bytes
    state: bytes

    def encode(self) -> tuple[str, bytes]:
        return f"save\t{self.key.decode()}", self.state


class StopSharing(NamedTuple):
    """No later call joins this running delivery, whose result can be read before it is settled."""

    key: bytes

    def encode(self) -> tuple[str, bytes]:
        return f"unshare\t{self.key.decode()}", b""


class Open(NamedTuple):
    """Start a barrier, before its members and the job that waits on it. It must be a new or a full one."""

    barrier: str
    size: int

    def encode(self) -> tuple[str, bytes]:
        return f"open\t{check_text(self.barrier, 'A barrier')}", b"%d" % self.size


class Grow(NamedTuple):
    barrier: str
    more: int = 1

    def encode(self) -> tuple[str, bytes]:
        return f"grow\t{self.barrier}", b"%d" % self.more


class Arrive(NamedTuple):
    """Fill a position, once. The last one releases the job that waits on the barrier."""

    barrier: str
    position: str
    value: bytes

    def encode(self) -> tuple[str, bytes]:
        return f"arrive\t{self.barrier}\t{self.position}", self.value


class DropDelay(NamedTuple):
    """Drop the delay of the job that waits on the barrier."""

    barrier: str

    def encode(self) -> tuple[str, bytes]:
        return f"hurry\t{self.barrier}", b""


def annex(barrier: str) -> str:
    """The name of a second barrier that is kept and removed with this one, since a job waits on only one."""
    return f"{barrier}+annex"


class Close(NamedTuple):
    barrier: str

    def encode(self) -> tuple[str, bytes]:
        return f"close\t{self.barrier}", b""


class Rename(NamedTuple):
    """Give a full barrier a new name, so that it outlives the job that waited on it under the old one."""

    barrier: str
    new: str

    def encode(self) -> tuple[str, bytes]:
        return f"rename\t{self.barrier}", self.new.encode()


class Report(NamedTuple):
    """Set a job's latest progress, and tell those who watch it or the whole app."""

    id: str
    progress: bytes

    def encode(self) -> tuple[str, bytes]:
        return f"report\t{self.id}", self.progress


class Append(NamedTuple):
    """Add to a feed that keeps about `limit` entries."""

    feed: str
    entry: bytes
    limit: int
    ttl: float

    def encode(self) -> tuple[str, bytes]:
        return f"append\t{self.limit}\t{_life(self.ttl)}\t{self.feed}", self.entry


class Add(NamedTuple):
    """Add to a number in a table."""

    table: str
    field: str
    amount: int
    ttl: float

    def encode(self) -> tuple[str, bytes]:
        return f"count\t{_life(self.ttl)}\t{self.table}\t{self.field}", b"%d" % self.amount


class Adopt(NamedTuple):
    """A guard: take a fenced consumer's journal, or skip what follows if another worker has."""

    journal: bytes

    def encode(self) -> tuple[str, bytes]:
        return "adopt", self.journal


class EndReplay(NamedTuple):
    """Drop the count of a replayed job's earlier attempts."""

    id: str

    def encode(self) -> tuple[str, bytes]:
        return f"endreplay\t{self.id}", b""


class ForgetRuns(NamedTuple):
    """The job's runs that were cut short are now in the history."""

    id: str

    def encode(self) -> tuple[str, bytes]:
        return f"forget\t{self.id}", b""


class Commit(NamedTuple):
    stage: str

    def encode(self) -> tuple[str, bytes]:
        return f"commit\t{self.stage}", b""


class Staged(NamedTuple):
    """A guard: skip the effects after it unless the stage holds this many values."""

    stage: str
    size: int

    def encode(self) -> tuple[str, bytes]:
        return f"staged\t{self.stage}", b"%d" % self.size


class Once(NamedTuple):
    """A guard: skip the effects after it if this digest was seen within `ttl`."""

    digest: str
    ttl: float

    def encode(self) -> tuple[str, bytes]:
        return f"once\t{self.digest}", b"%d" % max(milliseconds(self.ttl), 1)


class Swap(NamedTuple):
    """A guard: set a table's field if it holds `expected`, else skip what follows. "" is no field."""

    table: str
    field: str
    expected: str
    new: str

    def encode(self) -> tuple[str, bytes]:
        return f"swap\t{self.table}\t{check_text(self.field, 'A name')}\t{self.expected}", self.new.encode()


class _Encoded(NamedTuple):
    line: str
    blob: bytes

    def encode(self) -> tuple[str, bytes]:
        return self.line, self.blob


class Idempotency(NamedTuple):
    """Of the sends with this digest, only the first within the window has any effect."""

    digest: str
    window: float

    def protect(self, ids: Sequence[str], effects: Sequence[Effect]) -> list[Effect]:
        """One send's effects, to be applied in order. Unlike a guard, they skip no others beside them.

        A later send is answered with these `ids`, under the first of its own.
        """
        (line, blob), *others = [effect.encode() for effect in effects] or [("", b"")]
        token = os.urandom(16).hex() if others else ""
        listed = "\t".join(check_text(each, "A job id") for each in ids)
        head = f"first\t{self.digest}\t{max(milliseconds(self.window), 1)}\t{token}\t{listed}"
        protected: list[Effect] = [_Encoded(f"{head}\n{line}", blob)]
        for count, (line, blob) in enumerate(others, 1):
            protected.append(_Encoded(f"following\t{token}\t{count == len(others):d}\n{line}", blob))
        return protected


class Send(NamedTuple):
    """What `Idempotency.protect` was given. A send without a key has no `ids`."""

    idempotency: Idempotency | None
    ids: Sequence[str]
    effects: list[Effect]

    def protected(self) -> list[Effect]:
        return self.idempotency.protect(self.ids, self.effects) if self.idempotency else self.effects


def unprotect(effects: Iterable[Effect]) -> list[Send]:
    """The sends that stored effects are made of, for whoever must change their effects."""
    sends: list[Send] = []
    for effect in effects:
        line, blob = effect.encode()
        head, _, inner = line.partition("\n")
        match head.split("\t"):
            case ["first", digest, window, _, *ids]:
                sends.append(Send(Idempotency(digest, int(window) / 1000), ids, [_Encoded(inner, blob)]))
            case ["following", *_]:
                sends[-1].effects.append(_Encoded(inner, blob))
            case _:
                sends.append(Send(None, (), [effect]))
    return sends


def pre_encoded(effects: Iterable[Effect]) -> list[Effect]:
    """The same effects, now known to be good."""
    return [_Encoded(*effect.encode()) for effect in effects]


def pack(effects: Iterable[Effect]) -> bytes:
    """Effects as bytes, to keep inside a saved ending."""
    packed: bytes = msgpack.packb([effect.encode() for effect in effects])
    return packed


def unpack(packed: bytes) -> list[Effect]:
    return [_Encoded(line, blob) for line, blob in msgpack.unpackb(packed)]
