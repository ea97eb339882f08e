"""What producers and operators do to jobs. Run each with `Store.run` or `Store.arun`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from shim.core.durations import milliseconds
from shim.core.effects import Commit, Effect, check_text
from shim.core.errors import BrokerError
from shim.core.store import Argument, Script, Steps

BATCH = 200
MARK_LIFE = 3 * 3600.0

_BATCH_BYTES = 4 * 2**20

Encoded = tuple[str, bytes]


def batches(encoded: Iterable[Encoded]) -> Iterator[list[Argument]]:
    """Script arguments, in batches small enough never to stall Redis."""
    batch: list[Argument] = []
    size = 0
    for pair in encoded:
        if len(batch) == 2 * BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch += pair
        size += len(pair[1])
    if batch:
        yield batch


def enqueue(effects: Sequence[Effect]) -> Steps[bool]:
    """Apply all the effects or none, however many. False if a guard skipped them."""
    args, stage = yield from fit([effect.encode() for effect in effects], check_room=True)
    applied: bool = (yield Script("enqueue", args, True)) == b"applied"
    if stage and applied:
        while (yield Script("unstage", (stage,))):
            pass
    return applied


def enqueue_each(encoded: Iterable[Encoded]) -> Steps[None]:
    """Apply independent effects, a batch at a time. After an error, the earlier batches stand."""
    for batch in batches(encoded):
        yield Script("enqueue", batch, True)


def fit(encoded: list[Encoded], *, check_room: bool = False) -> Steps[tuple[list[Argument], str]]:
    """Arguments for one script. Effects past the first batch are staged, for that script to commit."""
    if len(encoded) <= BATCH:
        return [part for pair in encoded for part in pair], ""
    stage, held = os.urandom(12).hex(), 0
    for batch in batches(encoded[BATCH:]):
        if check_room:
            # Staging ignores a full memory, for the sake of workers. A producer is refused here.
            yield Script("enqueue", (), True)
        held += len(batch)
        if (yield Script("stage", (stage, held - len(batch), *batch))) != held:
            raise BrokerError(
                "Redis lost part of a large workflow while it was being written. Send it again."
            )
    return [part for pair in (*encoded[:BATCH], Commit(stage).encode()) for part in pair], stage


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
    names, cursor, total = between_tabs(queues), b"0", 0
    while True:
        cursor, purged = (yield Script("purge", (cursor, names), True)).split()
        total += int(purged)
        if cursor == b"0":
            return total


def pause(queue: str, paused: bool = True) -> Steps[None]:
    yield Script("pause", (check_text(queue, "A queue name"), int(paused)))


def between_tabs(queues: Iterable[str]) -> str:
    """Queue names in the form that Lua searches without splitting."""
    return "\t" + "".join(check_text(queue, "A queue name") + "\t" for queue in dict.fromkeys(queues))
