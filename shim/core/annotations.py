"""Reads a function's annotations, and makes converters from plain data to each of them."""

import functools
import inspect
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any

UNRESOLVED: Any = object()
"""Stands for an annotation whose names do not exist at run time."""

_PLAIN = (Any, object, None, type(None), bool, int, float, str, bytes, list, dict)
_PLAIN_GENERICS = (list, dict, abc.Iterable, abc.Sequence, abc.Mapping, typing.Union, types.UnionType)


def innermost(function: Any) -> Any:
    """The function beneath any decorators and partials. Of a callable object, its `__call__`."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return innermost(function.func)
    return function if hasattr(function, "__qualname__") else function.__call__


def read(function: Callable[..., Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    function = innermost(function)
    scope = {**scope, **{each.__name__: each for each in getattr(function, "__type_params__", ())}}
    found = {}
    for name, written in getattr(function, "__annotations__", {}).items():
        # One at a time, since a name that is imported only for type checkers spoils just its own.
        one = types.SimpleNamespace(__annotations__={name: written})
        try:
            found[name] = typing.get_type_hints(one, getattr(function, "__globals__", {}), scope, True)[name]
        except (NameError, AttributeError, TypeError, SyntaxError):
            found[name] = UNRESOLVED
    return found


class Converter:
    def __init__(self, adapter: Any) -> None:
        self._validator = adapter.validator
        schema = adapter.core_schema
        if any(map(_enum_literals, _nodes(schema))):
            from pydantic_core import SchemaValidator

            # A model's own validator would be used in place of its changed schema.
            self._validator = SchemaValidator(
                _taking_values(schema), {"allow_inf_nan": True}, _use_prebuilt=False
            )
        self.is_opaque: bool = schema.get("items_schema", [{}])[0].get("type") == "is-instance"
        """Whether the type is a class that pydantic cannot build, such as a database session."""
        self.may_alter = any(map(_may_alter, _nodes(schema)))
        """Whether a value of this very type could be rebuilt as something else."""
        self.holds_secret = "Secret" in repr(schema)
        """Whether one of pydantic's secret types may be somewhere in it."""

    def __call__(self, value: Any) -> Any:
        if value is None:
            return None
        return self._validator.validate_python((value,), strict=False, by_alias=False, by_name=True)[0]


def converter(annotation: Any) -> Converter | None:
    if annotation is UNRESOLVED or is_plain(annotation):
        return None
    import pydantic

    if typing.get_origin(annotation) in (abc.Iterable, abc.Collection):
        # pydantic would give an iterator that can be read only once.
        annotation = types.GenericAlias(list, typing.get_args(annotation))
    try:
        # Inside a tuple, because pydantic refuses a config for a bare model or dataclass.
        config = pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=True)
        adapter: Any = pydantic.TypeAdapter(tuple[annotation], config=config)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError):
        return None
    except Exception as error:
        # pydantic-core's own error for a protocol that isinstance cannot check.
        if type(error).__name__ != "SchemaError":
            raise
        return None
    return Converter(adapter) if adapter.pydantic_complete else None


def is_plain(annotation: Any) -> bool:
    """Whether msgpack alone delivers this type, so that pydantic need not be loaded."""
    if typing.get_origin(annotation) in _PLAIN_GENERICS:
        return all(map(is_plain, typing.get_args(annotation)))
    return annotation in _PLAIN or isinstance(annotation, typing.TypeVar)


def _nodes(schema: Any) -> Iterator[dict[Any, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = [part for key, part in schema.items() if not _is_users_value(schema, key)]
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _nodes(part)


def _is_users_value(node: dict[Any, Any], key: object) -> bool:
    return key == "default" == node.get("type")


def _enum_literals(node: dict[Any, Any]) -> list[Enum]:
    """The members that a `Literal` names and that differ from their values, which are what travels."""
    expected = node["expected"] if node.get("type") == "literal" else ()
    return [each for each in expected if isinstance(each, Enum) and each != each.value]


def _taking_values(schema: Any) -> Any:
    """A copy of a pydantic schema in which a `Literal` of an enum's member also takes its value."""
    if isinstance(schema, list | tuple):
        return type(schema)(map(_taking_values, schema))
    if not isinstance(schema, dict):
        return schema
    node = {
        key: part if _is_users_value(schema, key) else _taking_values(part) for key, part in schema.items()
    }
    if node.get("type") == "tagged-union":
        by_value = {tag.value: choice for tag, choice in node["choices"].items() if isinstance(tag, Enum)}
        node["choices"] = by_value | node["choices"]
    if members := _enum_literals(node):
        name = {"ref": node.pop("ref")} if "ref" in node else {}
        kinds: list[Any] = list(dict.fromkeys(map(type, members)))
        enums = [{"type": "enum", "cls": cls, "members": list(cls)} for cls in kinds]
        choices = [node, *({"type": "chain", "steps": [enum, node]} for enum in enums)]
        return {"type": "union", "choices": choices, **name}
    return node


def _may_alter(node: dict[Any, Any]) -> bool:
    runs_own_code = node.get("post_init") or node.get("type") in ("function-after", "function-before")
    return bool(runs_own_code or node.get("type") == "union" or node.get("init") is False)
