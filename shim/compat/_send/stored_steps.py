"""An app's access to the steps that a long chain keeps in Redis. `interop.long_chains` describes them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.serialization import prepare_accept_content

from shim.interop import gateway, long_chains
from shim.interop.long_chains import Shortened, Step

if TYPE_CHECKING:
    from shim.compat.app.base import Celery


def shorten(app: Celery, steps: list[Step], serializer: str, barrier: str | None = None) -> Shortened:
    stored = long_chains.reference(steps)
    if stored and stored.serializer != serializer:  # The next worker may not accept the pages' serializer.
        complete(app, steps := list(steps))
    return long_chains.shorten(steps, serializer, barrier)


def next_page(app: Celery, steps: list[Step]) -> list[Step]:
    if not long_chains.reference(steps):
        return steps
    return gateway.run(app, long_chains.next_page(steps, prepare_accept_content(app.conf.accept_content)))


def complete(app: Celery, steps: list[Step] | None) -> None:
    if long_chains.reference(steps):
        gateway.run(app, long_chains.complete(steps, prepare_accept_content(app.conf.accept_content)))


def all_that_can_be_read(app: Celery, steps: list[Step] | None) -> list[Step]:
    """For a chain that has failed, perhaps because its pages are gone."""
    steps = list(steps or ())
    try:
        complete(app, steps)
    except (long_chains.StepsLost, ContentDisallowed, DecodeError):
        return long_chains.without_pages(steps)
    return steps
