"""Keeps a member's hidden arguments out of the count of a chord that Celery's backend holds."""

from __future__ import annotations

from typing import Any

from celery.backends.base import Backend

from shim.core.interface.queue import masking
from shim.interop import hidden


def mask_chord_errors(backend: Backend) -> None:
    """The member that ends last reports another's error, and cannot know what that one's sender hid."""
    if getattr(backend, "_shim_masks", False):
        return
    count = backend.on_chord_part_return

    def on_chord_part_return(request: object, state: str, result: Any, *args: Any, **kwargs: Any) -> object:
        if isinstance(result, Exception) and (quoted := hidden.quoted_by(result)):
            original, result = result, type(result).__new__(type(result), *result.args)
            result.args = masking.mask_within(original.args, lambda text: masking.mask(text, quoted))
            vars(result).update(vars(original))
        return count(request, state, result, *args, **kwargs)

    backend.on_chord_part_return, backend._shim_masks = on_chord_part_return, True
