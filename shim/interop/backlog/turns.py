"""Takes from several queues in turn, so that a long backlog in one holds up no other."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

_ASK_ALL_EVERY = 0.25

Batches = dict[str, Counter[str]]


def in_turn(
    queues: Sequence[str], take: Callable[[Sequence[str]], Batches], ask_all_every: float = _ASK_ALL_EVERY
) -> Iterator[tuple[str, Counter[str]]]:
    """`take` moves a batch from each queue that it is given. This ends when those that had any are empty.

    A queue that was empty is asked again only now and then, since there may be hundreds.
    """
    busy, ask_all_at = list(queues), 0.0
    while busy:
        asks_all = time.monotonic() >= ask_all_at
        taken = take(queues if asks_all else busy)
        if asks_all:
            ask_all_at = time.monotonic() + ask_all_every
        busy = [queue for queue, counts in taken.items() if counts]
        yield from ((queue, taken[queue]) for queue in busy)
