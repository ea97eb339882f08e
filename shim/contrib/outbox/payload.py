"""What a row holds: a send's effects, already encoded. Its sender needs no task, and reads no argument."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from shim.core.errors import PayloadError
from shim.core.interface.queue import Effect, StoredPut, effects

FORMAT = 1


class _Unshown(str):
    """A database library quotes a statement's parameters in its errors, and arguments may be secret."""

    def __repr__(self) -> str:
        return "<payload>"


class Payload(NamedTuple):
    effects: Sequence[Effect]
    notes: Sequence[Sequence[Any]] = ()
    """What Celery does around a send. `shim.interop.held` has their kinds."""

    def pack(self) -> str:
        """zlib adds a checksum. It is text, which drivers and dumps all treat alike."""
        packed = msgpack.packb([FORMAT, effects.pack(self.effects), self.notes])
        return _Unshown(base64.b64encode(zlib.compress(packed, 1)).decode())


def unpack(packed: str) -> Payload:
    """Each job among the effects is a `StoredPut`."""
    try:
        version, *parts = msgpack.unpackb(zlib.decompress(base64.b64decode(packed)))
        if version != FORMAT:
            raise PayloadError(f"The row is in format {version!r:.20}. Upgrade shim, and retry it.")
        stored, notes = parts
        return Payload([StoredPut.read(*each.encode()) or each for each in effects.unpack(stored)], notes)
    except (zlib.error, ValueError, TypeError) as error:
        raise PayloadError(f"The row's payload is damaged ({type(error).__name__}).") from None
