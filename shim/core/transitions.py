"""What producers and operators do to jobs. Run each with `Store.run` or `Store.arun`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from shim.core.durations import milliseconds
from shim.core.effects import MAX_PAYLOAD, Commit, Effect, check_text
from shim.core.errors import BrokerError
from shim.core.store import Argument, Command, Key, Script, Steps

BATCH = 200
BATCH_BYTES = 4 * 2**20
MARK_LIFE = 3 * 3600.0

_STAGE_LOST = "Redis lost part of a large workflow while it was being written. Send it again."

Encoded = tuple[str, bytes]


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


def enqueue(effects: Sequence[Effect]) -> Steps[bool]:
    """Apply all the effects or none, however many. False if a guard skipped them."""
    if len(effects) == 1:
        return _was_applied((yield Script("enqueue", effects[0].encode(), True)))
    args, stage = yield from fit([effect.encode() for effect in effects], check_room=True)
    applied = _was_applied((yield Script("enqueue", args, True)))
    if stage and applied:
        while (yield Script("unstage", (stage,))):
            pass
    elif stage and (yield Command(("LLEN", Key(f"staged:{stage}")))) != args[1]:
        raise BrokerError(_STAGE_LOST)
    return applied


def enqueue_each(encoded: Iterable[Encoded]) -> Steps[None]:
    """Apply independent effects, a batch at a time. After an error, the earlier batches stand."""
    for batch in batches(encoded):
        _was_applied((yield Script("enqueue", batch, True)))


def _was_applied(answer: bytes) -> bool:
    if answer != b"applied" and answer != b"skipped":
        raise BrokerError(f"Redis refused part of a write: {answer.decode(errors='replace')}")
    return answer == b"applied"


def fit(encoded: list[Encoded], *, check_room: bool = False) -> Steps[tuple[list[Argument], str]]:
    """Arguments for one script. Effects past the first batch are staged, for that script to commit."""
    args, stage, held = next(batches(encoded, 2 * MAX_PAYLOAD), []), "", 0
    for batch in batches(encoded[len(args) // 2 :]):
        if check_room:
            # Staging ignores a full memory, for the sake of workers. A producer is refused here.
            yield Script("enqueue", (), True)
        stage, held = stage or os.urandom(12).hex(), held + len(batch)
        if (yield Script("stage", (stage, held - len(batch), *batch))) != held:
            raise BrokerError(_STAGE_LOST)
    if stage:
        # An eviction or a failover may take the stage before it is committed.
        guard = (f"staged\t{stage}", held) if check_room else ()
        args = [*guard, *args, *Commit(stage).encode()]
    return args, stage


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
    found = b""
    for start in range(0, len(ids), BATCH):
        args: list[Argument] = [max(milliseconds(mark_for), 1), int(signal) if signal else ""]
        for job_id in ids[start : start + BATCH]:
            effect = announce(job_id) if announce else None
            args += (check_text(job_id, "A job id"), *(effect.encode() if effect else ("", b"")))
        found += yield Script("revoke", args, True)
    return [letter != ord("-") for letter in found]


def purge(queues: Iterable[str]) -> Steps[int]:
    """Discard the queues' ready, scheduled and throttled jobs. Returns how many."""
    names, cursor, began, total = between_tabs(queues), b"0", b"0", 0
    while True:
        cursor, purged, began = (yield Script("purge", (cursor, names, began), True)).split()
        total += int(purged)
        if cursor == b"0":
            return total


def hasten(keys: Sequence[bytes]) -> Steps[None]:
    """Make these scheduled deliveries due now."""
    if keys:
        yield Command(("ZADD", Key("scheduled"), "XX", *(part for key in keys for part in (0, key))))


def pause(queue: str, paused: bool = True) -> Steps[None]:
    yield Script("pause", (check_text(queue, "A queue name"), int(paused)))


def between_tabs(queues: Iterable[str]) -> str:
    """Queue names in the form that Lua searches without splitting."""
    return "\t" + "".join(check_text(queue, "A queue name") + "\t" for queue in dict.fromkeys(queues))
