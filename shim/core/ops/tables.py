"""Small named tables of text that a namespace's processes share, such as schedules and routes."""

from collections.abc import Collection, Mapping

from shim.core.redis.requests import Command, Key, Script, Steps

Fields = Mapping[tuple[str, str], str | None]
"""A value for each table and field. None is no field."""


def _key(table: str) -> Key:
    return Key(f"table:{table}")


def read(table: str) -> Steps[dict[str, str]]:
    flat = [part.decode() for part in (yield Command(("HGETALL", _key(table))))]
    return dict(zip(flat[::2], flat[1::2], strict=True))


def get(table: str, field: str) -> Steps[str | None]:
    value: bytes | None = yield Command(("HGET", _key(table), field))
    return None if value is None else value.decode()


def get_many(table: str, fields: Collection[str]) -> Steps[list[str | None]]:
    values: list[bytes | None] = (yield Command(("HMGET", _key(table), *fields))) if fields else []
    return [None if value is None else value.decode() for value in values]


def write(table: str, values: Mapping[str, str]) -> Steps[None]:
    if values:
        yield Command(("HSET", _key(table), *(part for pair in values.items() for part in pair)))


def setdefault(table: str, field: str, value: str) -> Steps[str]:
    """The field's value, after setting it if it had none."""
    while (stored := (yield from get(table, field))) is None:
        yield Command(("HSETNX", _key(table), field, value))
    return stored


def delete(table: str, *fields: str) -> Steps[None]:
    if fields:
        yield Command(("HDEL", _key(table), *fields))


def update(expected: Fields, changes: Fields) -> Steps[bool]:
    """Make all the changes if the expected fields hold, and else none."""
    arguments: list[str | int] = []
    for fields in (expected, changes):
        arguments.append(3 * len(fields))
        arguments += [part for place, value in fields.items() for part in (*place, value or "")]
    answer: bytes = yield Script("update_tables", arguments, numbered=True)
    return answer == b"applied"
