"""A message's body: serialized and compressed through kombu's registries, within limits."""

import io
from collections.abc import Collection
from json import JSONDecoder
from typing import Any

from kombu import serialization
from kombu.exceptions import DecodeError, EncodeError
from kombu.utils import json

from shim.core import errors
from shim.core.interface.queue import check_repeats
from shim.interop import kombu_private, pickle_names
from shim.interop.errors import PayloadError

MAX_BODY_BYTES = 128 * 1024 * 1024  # This is before compression. The core limits what is stored.
MAX_JSON_DEPTH = 500  # This is well inside Python's recursion limit, so whatever is sent can be read.

_to_json = json.JSONEncoder().encode
_from_json = JSONDecoder(object_hook=json.object_hook).decode


def refuse_repeats(value: object, serializer: str | None) -> None:
    """Pickle and YAML write a shared part once, and so may an application's own serializer."""
    if serializer in ("json", "msgpack"):
        try:
            check_repeats(value, MAX_BODY_BYTES)
        except errors.PayloadError as error:
            raise EncodeError(f"The value cannot be encoded: {error}.") from None


def dumps(value: Any, serializer: str | None) -> tuple[str, str, str | bytes]:
    """This is kombu's `dumps`, except that Celery can load its pickles."""
    refuse_repeats(value, serializer)
    codec = kombu_private.encoders.get(serializer)
    try:
        # kombu's layers around its JSON encoder would add about 10% to the CPU time of `delay()`.
        if codec and codec.encoder is json.dumps:
            return codec.content_type, codec.content_encoding, _to_json(value)
        if serializer == "pickle" and pickle_names.is_stock():
            pickled = pickle_names.dumps(value, serialization.pickle_protocol)
            return pickle_names.CONTENT_TYPE, "binary", pickled
    except Exception as error:
        raise EncodeError(error) from error
    return serialization.dumps(value, serializer)  # type: ignore[no-any-return]


def encode(value: Any, serializer: str | None) -> tuple[str, str, bytes]:
    """The content type, the content encoding and the bytes."""
    try:
        content_type, encoding, body = dumps(value, serializer)
    except EncodeError as error:
        raise PayloadError(*error.args) from error
    if isinstance(body, str):
        body = body.encode()
    if len(body) > MAX_BODY_BYTES:
        raise PayloadError(
            f"The arguments take {len(body):,} bytes, and the limit is {MAX_BODY_BYTES:,}. "
            "Store the data elsewhere and pass a reference."
        )
    if content_type == "application/json" and len(body) > 2 * MAX_JSON_DEPTH and _is_too_deep(value):
        raise PayloadError(f"The arguments nest more than {MAX_JSON_DEPTH} levels deep. Flatten them.")
    return content_type, encoding, body


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list, tuple))
        ]
        if not level:
            return False
    return True


def compress(body: bytes, method: str) -> tuple[bytes, str]:
    """The compressed bytes, and the value of the `compression` header."""
    from kombu import compression

    try:
        return compression.compress(body, method)  # type: ignore[no-any-return]
    except KeyError:
        known = ", ".join(compression.encoders())
        raise PayloadError(f"No compression is registered as {method!r}. There are: {known}.") from None


def decode(
    body: bytes, content_type: str, encoding: str, compression: str | None, accept: Collection[str]
) -> Any:
    """A content type outside `accept` raises kombu's `ContentDisallowed`, and a bad body `DecodeError`."""
    if compression:
        body = decompress(body, compression)
    try:
        if content_type == pickle_names.CONTENT_TYPE and content_type in accept and pickle_names.is_stock():
            return pickle_names.Unpickler(io.BytesIO(body)).load()
        # A registered decoder is given text whenever its encoder gave text, as it is by kombu's consumer.
        data = body if encoding in serialization.SKIP_DECODE else body.decode(encoding)
        # kombu makes a new JSON decoder for each message, which costs more than reading a small one.
        is_stock_json = kombu_private.decoders.get(content_type) is json.loads
        if is_stock_json and content_type in accept and isinstance(data, str):
            return _from_json(data)
    except Exception as error:
        raise DecodeError(error) from error
    return serialization.loads(data, content_type, encoding, accept=accept)


def decompress(body: bytes, method: str) -> bytes:
    from shim.interop.decompress import inflate

    try:
        data = inflate(body, method, MAX_BODY_BYTES + 1)
    except Exception as error:
        raise DecodeError(f"The body cannot be decompressed as {method}: {error!r}") from error
    if len(data) > MAX_BODY_BYTES:
        raise DecodeError(f"The body decompresses to more than the limit of {MAX_BODY_BYTES:,} bytes.")
    return data
