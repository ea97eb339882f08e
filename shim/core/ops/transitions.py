"""What producers and operators do to jobs. Run each with `Store.run` or `Store.arun`."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.errors import BrokerError
from shim.core.model.effects import MAX_PAYLOAD, Commit, Effect, Idempotency, Staged, check_text
from shim.core.redis.requests import Argument, Command, Key, Script, Steps

BATCH = 200
BATCH_BYTES = 4 * 2**20
MARK_LIFE = 3 * 3600.0

_STAGE_LOST = "Redis lost part of a large workflow while it was being written. Send it again."

Encoded = tuple[str, bytes]
Joins = dict[str, list[str]]
"""For each call that became part of another job: its own id, and that job's ids."""


class PartlyRefused(BrokerError):
    """Redis applied some of a script's effects and refused others, so a repeat is no remedy."""


class Fitted(NamedTuple):
    args: Sequence[Argument]
    """The lines and blobs for one script."""
    stage: str = ""
    """Where the other effects wait, if there are any."""
    staged_size: int = 0


class PurgedPage(NamedTuple):
    cursor: str = "0"
    purged: int = 0
    began: str = ""
    """Redis's time at the first page."""


def batches(encoded: Iterable[Encoded], most_bytes: int = BATCH_BYTES) -> Iterator[list[Argument]]:
    """Script arguments, in batches small enough never to stall Redis."""
    batch: list[Argument] = []
    size = 0
    for pair in encoded:
        if len(batch) == 2 * BATCH or size > most_bytes:
            yield batch
            batch, size = [], 0
        batch += pair
        size += len(pair[1])
    if batch:
        yield batch


def counted(values: Sequence[Argument]) -> tuple[Argument, ...]:
    """A list among a script's arguments, as `take_list` in Lua reads it."""
    return str(len(values)), *values


def format_queues(queues: Iterable[str]) -> str:
    """Queue names in the form of `lua/lib/queues.lua`."""
    return "\t" + "".join(check_text(queue, "A queue name") + "\t" for queue in dict.fromkeys(queues))


def parse_queues(text: bytes) -> list[str]:
    return text.decode().split("\t")[1:-1]


def enqueue(effects: Sequence[Effect], joins: Joins | None = None) -> Steps[bool]:
    """Apply all the effects or none, however many. False if a guard skipped them.

    `joins` gains those among the first `BATCH` effects.
    """
    if len(effects) == 1:
        return (yield from _enqueue(effects[0].encode(), joins))
    args, stage, size = yield from fit([effect.encode() for effect in effects], check_room=True)
    applied = yield from _enqueue(args, joins)
    if stage and applied:
        while (yield from _unstage(stage)):
            pass
    elif stage and (yield Command(("LLEN", Key(f"staged:{stage}")))) != size:
        raise BrokerError(_STAGE_LOST)
    return applied


def enqueue_each(encoded: Iterable[Encoded], joins: Joins | None = None) -> Steps[None]:
    """Apply independent effects, a batch at a time. After an error, the earlier batches stand."""
    for batch in batches(encoded):
        yield from _enqueue(batch, joins)


def _enqueue(effects: Sequence[Argument], joins: Joins | None = None) -> Steps[bool]:
    answer: bytes = yield Script("enqueue", counted(effects), numbered=True, replicated=True)
    if answer == b"applied" or answer == b"skipped":
        return answer == b"applied"
    if not answer.startswith(b"applied\n"):
        raise PartlyRefused(f"Redis refused part of a write: {answer.decode(errors='replace')}")
    if joins is not None:
        joins.update(_joins_in(answer))
    return True


def _joins_in(answer: bytes) -> Joins:
    return {own: ids for own, *ids in (line.split("\t") for line in answer.decode().split("\n")[1:])}


def joins_behind(digest: str) -> Steps[Joins | None]:
    """The joins of the send that began with a `Once` guard of this digest. None if there is no such mark."""
    mark: bytes | None = yield Command(("GET", Key(f"once:{digest}")))
    return None if mark is None else _joins_in(mark)


def first_ids(once: Idempotency) -> Steps[list[str] | None]:
    """The ids that an earlier send with this idempotency key made, if there was one."""
    ids: bytes | None = yield Command(("GET", Key(f"first:{once.digest}")))
    return ids.decode().split("\t") if ids else None


def fit(encoded: Sequence[Encoded], *, check_room: bool = False) -> Steps[Fitted]:
    """Make effects fit one script. Those past the first batch are staged, for that script to commit."""
    args, stage, size = next(batches(encoded, 2 * MAX_PAYLOAD), []), "", 0
    for batch in batches(encoded[len(args) // 2 :]):
        if check_room:
            # Staging ignores a full memory, for the sake of workers. A producer is refused here.
            yield from _enqueue(())
        stage = stage or os.urandom(12).hex()
        size = yield from _stage(stage, size, batch)
    if stage:
        # An eviction or a failover may take the stage before it is committed.
        guard = Staged(stage, size).encode() if check_room else ()
        args = [*guard, *args, *Commit(stage).encode()]
    return Fitted(args, stage, size)


def _stage(stage: str, size: int, batch: Sequence[Argument]) -> Steps[int]:
    """Add a batch to a stage of this size, and give its new size."""
    stored: int = yield Script("stage", (stage, size, *counted(batch)))
    if stored != size + len(batch):
        raise BrokerError(_STAGE_LOST)
    return stored


def _unstage(stage: str) -> Steps[bool]:
    """Apply the next batch, and say whether more remain."""
    return bool((yield Script("unstage", (stage,))))


def revoke(
    ids: Sequence[str],
    *,
    signal: int | None = None,
    announce: Callable[[str], Effect | None] | None = None,
    mark_for: float = MARK_LIFE,
) -> Steps[list[bool]]:
    """End the ids' waiting deliveries, and any that come within `mark_for`. Says which ids were live.

    Running ones get `signal`, or else finish. `announce(id)` is applied if that ends a waiting job.
    """
    states: list[str] = []
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        args: list[Argument] = [max(milliseconds(mark_for), 1), int(signal) if signal else "", len(batch)]
        for job_id in batch:
            effect = announce(job_id) if announce else None
            args += (check_text(job_id, "A job id"), *counted(effect.encode() if effect else ()))
        states += json.loads((yield Script("revoke", args, numbered=True, replicated=True)))
    return [state != "absent" for state in states]


def purge(queues: Iterable[str]) -> Steps[int]:
    """Discard the queues' ready, scheduled and throttled jobs. Returns how many."""
    names, page, total = format_queues(queues), PurgedPage(), 0
    while True:
        reply = yield Script("purge", (page.cursor, names, page.began), numbered=True, replicated=True)
        page = PurgedPage(**json.loads(reply))
        total += page.purged
        if page.cursor == "0":
            return total


def make_due(keys: Sequence[bytes]) -> Steps[None]:
    """Make these scheduled deliveries due now."""
    if keys:
        yield Command(("ZADD", Key("scheduled"), "XX", *(part for key in keys for part in (0, key))))


def pause(queue: str, paused: bool = True) -> Steps[None]:
    yield Script("pause", (check_text(queue, "A queue name"), int(paused)))
