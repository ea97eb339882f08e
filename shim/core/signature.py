"""Turns unpacked arguments and results into the types that a task declares."""

import inspect
import types
import typing
from collections import Counter, abc
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from shim.core import codec
from shim.core.errors import PayloadError

Converter = Callable[[Any], Any]

_PLAIN = (Any, object, None, type(None), bool, int, float, str, bytes, list, dict)
_PLAIN_GENERICS = (list, dict, abc.Iterable, abc.Sequence, abc.Mapping, typing.Union, types.UnionType)


def _is_plain(annotation: Any) -> bool:
    """Whether msgpack alone delivers this type, so that pydantic need not be loaded."""
    if typing.get_origin(annotation) in _PLAIN_GENERICS:
        return all(map(_is_plain, typing.get_args(annotation)))
    return annotation in _PLAIN or isinstance(annotation, typing.TypeVar)


def _converter(annotation: Any) -> Converter | None:
    if _is_plain(annotation):
        return None
    import pydantic

    try:
        # Inside a tuple, because pydantic refuses a config for a bare model or dataclass.
        config = pydantic.ConfigDict(arbitrary_types_allowed=True)
        adapter: Any = pydantic.TypeAdapter(tuple[annotation], config=config)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError):
        return None
    except Exception as error:
        # pydantic-core's own error for a protocol that isinstance cannot check.
        if type(error).__name__ != "SchemaError":
            raise
        return None

    def convert(value: Any) -> Any:
        if value is None:
            return None
        return adapter.validate_python((value,), strict=False, by_alias=False, by_name=True)[0]

    return convert


class Signature:
    """Annotations are read at first use, when the names in them exist."""

    def __init__(self, function: Callable[..., Any] | None, scope: Mapping[str, Any] | None = None) -> None:
        self._function = function
        self._scope = dict(scope or {})

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self._function).parameters.values()) if self._function else []

    @cached_property
    def _converters(self) -> dict[str, Converter]:
        found = {}
        function = inspect.unwrap(self._function) if self._function else None
        for name, written in getattr(function, "__annotations__", {}).items():
            # One at a time, since a name that is imported only for type checkers spoils just its own.
            one = types.SimpleNamespace(__annotations__={name: written})
            try:
                hints = typing.get_type_hints(one, getattr(function, "__globals__", {}), self._scope, True)
            except (NameError, AttributeError):
                continue
            if convert := _converter(hints[name]):
                found[name] = convert
        return found

    def _positional(self, index: int) -> str:
        for position, parameter in enumerate(self._parameters):
            takes_position = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            if parameter.kind is parameter.VAR_POSITIONAL or (position == index and takes_position):
                return parameter.name
        return f"#{index + 1}"

    def _keyword(self, name: str) -> str:
        for parameter in self._parameters:
            if parameter.name == name or parameter.kind is parameter.VAR_KEYWORD:
                return parameter.name
        return name

    def _convert(self, parameter: str, value: Any) -> Any:
        convert = self._converters.get(parameter)
        try:
            return convert(value) if convert else value
        except Exception as error:
            what = "The result" if parameter == "return" else f"The argument {parameter!r}"
            raise PayloadError(f"{what} does not fit its annotation: {_without_input(error)}") from None

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        if not self._converters:
            return args, kwargs
        return (
            [self._convert(self._positional(index), value) for index, value in enumerate(args)],
            {name: self._convert(self._keyword(name), value) for name, value in kwargs.items()},
        )

    def result(self, value: Any) -> Any:
        return self._convert("return", value)

    def pack(self, task: str, args: Sequence[Any], kwargs: dict[str, Any], skipped: int = 0) -> bytes:
        """Two packed values, the args and the kwargs. A workflow fills the first `skipped` parameters."""
        classes: list[type] = []
        try:
            packed = codec.pack([list(args), kwargs], classes)
        except PayloadError:
            self._check_each(task, args, kwargs, skipped)
            raise
        if classes:
            self._check_each(task, args, kwargs, skipped)
        return packed

    def _check_each(self, task: str, args: Sequence[Any], kwargs: dict[str, Any], skipped: int) -> None:
        """Refuse now what would not arrive as it was sent."""
        named = [(self._positional(index), value) for index, value in enumerate(args, skipped)]
        for name, value in (*named, *kwargs.items()):
            sent: list[type] = []
            arrived: list[type] = []
            try:
                packed = codec.pack(value, sent)
                if sent and self._function:
                    codec.pack(self._convert(self._keyword(name), codec.unpack(packed)), arrived)
            except PayloadError as error:
                raise PayloadError(f"The argument {name!r} of {task} cannot be sent: {error}.") from None
            if self._function and (missing := Counter(sent) - Counter(arrived)):
                kind = next(iter(missing)).__qualname__
                raise PayloadError(
                    f"The argument {name!r} of {task} holds a {kind}, which would not arrive as one. "
                    f"Name {kind} in the parameter's annotation, and import it at run time."
                )


def _without_input(error: Exception) -> str:
    """pydantic's own message quotes the values, which may be secret."""
    if not hasattr(error, "errors"):
        return str(error)
    return "; ".join(
        f"{'.'.join(map(str, each['loc'][1:]))} {each['msg']}".strip() for each in error.errors()
    )
