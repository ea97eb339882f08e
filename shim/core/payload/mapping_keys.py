"""Gives a plain mapping back the keys that its annotation declares. JSON turns every key into text."""

import json
import types
import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

Restore = Callable[[Any], Any]

_MAPPINGS = (dict, abc.Mapping)
_UNIONS = (typing.Union, types.UnionType)
_WRITTEN_AS_TEXT = {int, float, bool, type(None)}


class KeyConverter:
    """It checks nothing, and leaves a key alone unless it is the text of a declared type."""

    is_opaque = may_alter = holds_secret = False

    def __init__(self, restore: Restore) -> None:
        self._restore = restore

    def __call__(self, value: Any) -> Any:
        return self._restore(value)


def converter(plain_annotation: Any) -> KeyConverter | None:
    """None if the annotation takes text wherever it has keys."""
    restore = _restorer(plain_annotation)
    return KeyConverter(restore) if restore else None


def _members(annotation: Any) -> tuple[Any, ...]:
    return typing.get_args(annotation) if typing.get_origin(annotation) in _UNIONS else (annotation,)


def _restorer(annotation: Any) -> Restore | None:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _UNIONS:
        # With two members that could hold a mapping, nothing says which one was sent.
        holders = [each for each in parts if each not in (*_WRITTEN_AS_TEXT, str, bytes)]
        return _restorer(holders[0]) if len(holders) == 1 else None
    item = _restorer(parts[-1]) if parts else None
    if origin not in _MAPPINGS or not parts:
        return item and partial(_in_list, item)
    kinds = set(_members(parts[0]))
    if kinds <= _WRITTEN_AS_TEXT:
        return partial(_in_mapping, partial(_key, kinds), item or _same)
    return item and partial(_in_mapping, _same, item)


def _in_list(item: Restore, value: Any) -> Any:
    return type(value)(map(item, value)) if type(value) in (list, tuple) else value


def _in_mapping(key: Restore, item: Restore, value: Any) -> Any:
    if type(value) is not dict:
        return value
    restored = {key(name): item(each) for name, each in value.items()}
    return restored if len(restored) == len(value) else value


def _key(kinds: set[type], key: Any) -> Any:
    if isinstance(key, str):
        with suppress(ValueError, RecursionError):
            if type(read := json.loads(key)) in kinds or (type(read) is int and float in kinds):
                return read
    return key


def _same(value: Any) -> Any:
    return value
