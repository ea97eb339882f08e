"""Turns unpacked arguments and results into the types that a task declares."""

import contextlib
import dataclasses
import inspect
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from shim.core.errors import PayloadError
from shim.core.model.masking import MASK
from shim.core.payload import annotations, codec, converters, described

# Only a task that takes any keywords could have more.
_MOST_SHAPES = 64
_LONGEST_SHOWN = 1024


class Parameters:
    """Annotations are read at first use, when the names in them exist."""

    def __init__(self, function: Callable[..., Any] | None, scope: Mapping[str, Any] | None = None) -> None:
        self._function = function
        self._scope = dict(scope or {})
        self._good_shapes: set[tuple[object, ...]] = set()

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(annotations.signature(self._function).parameters.values()) if self._function else []

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        return annotations.read(self._function, self._scope) if self._function else {}

    @cached_property
    def _converters(self) -> dict[str, converters.Converter]:
        made = {name: converters.converter(each) for name, each in self._annotations.items()}
        return {name: convert for name, convert in made.items() if convert}

    @cached_property
    def _lacks_pydantic(self) -> bool:
        # This bypasses the cache, which a call made during import would fill before every name exists.
        declared = annotations.read(self._function, self._scope) if self._function else {}
        return any(map(converters.is_needed, declared.values())) and not converters.has_pydantic()

    def _require_readable_result(self) -> None:
        """Before the body runs, since afterwards its work would be done and its result refused."""
        convert = self._converters.get("return")
        if isinstance(convert, converters.Check) and not convert.is_carried:
            raise PayloadError(f"The task's return annotation needs pydantic: {converters.PYDANTIC_FIX}.")

    @cached_property
    def _injectable(self) -> int:
        """How many of the first parameters no caller could send, so that a decorator may supply them."""

        def is_unsendable(parameter: inspect.Parameter) -> bool:
            if convert := self._converters.get(parameter.name):
                return convert.is_opaque
            return self._annotations.get(parameter.name) is annotations.UNRESOLVED

        is_decorated = hasattr(self._function, "__wrapped__")
        return len(list(itertools.takewhile(is_unsendable, self._parameters))) if is_decorated else 0

    def injected(self, positional: int, kwargs: Mapping[str, Any]) -> int:
        """How many arguments a decorator puts before those of this call."""
        if not self._injectable:
            return 0
        unfilled = [
            each
            for each in self._parameters[positional:]
            if each.kind <= each.POSITIONAL_OR_KEYWORD and each.name not in kwargs
        ]
        return min(self._injectable, len(unfilled))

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

    def converts(self, parameter: str) -> bool:
        return parameter in self._converters

    @cached_property
    def converts_arguments(self) -> bool:
        return any(name != "return" for name in self._converters)

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        if not self._converters:
            return args, kwargs
        self._require_readable_result()
        first = self.injected(len(args), kwargs)
        return (
            [self._convert(self._positional(index), value) for index, value in enumerate(args, first)],
            {name: self._convert(self._keyword(name), value) for name, value in kwargs.items()},
        )

    @cached_property
    def takes_secrets(self) -> bool:
        return any(convert.holds_secret for name, convert in self._converters.items() if name != "return")

    @cached_property
    def _declares_secrets(self) -> bool:
        """`takes_secrets` for a sender, which may call during an import, and must not load pydantic."""
        if not self._function or "pydantic" not in sys.modules:
            return False
        declared = annotations.read(self._function, self._scope)
        made = (converters.converter(each) for name, each in declared.items() if name != "return")
        return any(convert and convert.holds_secret for convert in made)

    def shown(self, args: Sequence[Any], kwargs: dict[str, Any], skipped: int = 0) -> tuple[str, str]:
        """The args and the kwargs as their declared types show them."""

        def declared(parameter: str, value: Any) -> Any:
            try:
                return self._convert(parameter, value)
            except PayloadError:
                return MASK

        first = skipped + self.injected(skipped + len(args), kwargs)
        positional = tuple(
            declared(self._positional(index), value) for index, value in enumerate(args, first)
        )
        named = {name: declared(self._keyword(name), value) for name, value in kwargs.items()}
        return described.describe(positional)[:_LONGEST_SHOWN], described.describe(named)[:_LONGEST_SHOWN]

    def result(self, value: Any) -> Any:
        return self._convert("return", value)

    @cached_property
    def result_needs_check(self) -> bool:
        """Whether a result of the declared type could come back as something else."""
        if convert := self._converters.get("return"):
            return convert.may_alter
        return not annotations.is_plain(self._annotations.get("return"))

    def check_result(self, value: Any) -> None:
        self._check("The result", "return", value)

    def check_shape(self, task: str, positional: int, kwargs: Mapping[str, Any]) -> None:
        """Raise the `TypeError` now that the worker would get from these arguments, on every attempt."""
        if (shape := (positional, *kwargs)) in self._good_shapes:
            return
        assert self._function
        try:
            # A decorator may take other arguments than the function beneath it.
            annotations.signature(self._function, follow_wrapped=False).bind(*[None] * positional, **kwargs)
        except TypeError as error:
            raise TypeError(f"{task} cannot be called so: {error}.") from None
        except ValueError:
            pass  # Some built-ins have no signature.
        if len(self._good_shapes) < _MOST_SHAPES:
            self._good_shapes.add(shape)

    def pack(
        self, task: str, args: Sequence[Any], kwargs: dict[str, Any], skipped: int = 0
    ) -> tuple[bytes, tuple[str, str] | None]:
        """The args and the kwargs, packed, and how to show them if they hide something.

        A workflow fills the first `skipped` parameters.
        """
        reduced: list[Any] = []
        try:
            packed = codec.pack([list(args), kwargs], reduced)
        except PayloadError:
            self._check_each(task, args, kwargs, skipped)
            raise
        if self._lacks_pydantic:
            self._require_readable_result()
        if reduced or self._lacks_pydantic:
            self._check_each(task, args, kwargs, skipped)
        hides = self._declares_secrets or (reduced and any(map(described.is_secretive, reduced)))
        return packed, self.shown(args, kwargs, skipped) if hides else None

    def _check_each(self, task: str, args: Sequence[Any], kwargs: dict[str, Any], skipped: int) -> None:
        first = skipped + self.injected(skipped + len(args), kwargs)
        named = [(self._positional(index), value) for index, value in enumerate(args, first)]
        for name, value in (*named, *kwargs.items()):
            self._check(f"The argument {name!r} of {task}", self._keyword(name), value)

    def _check(self, what: str, parameter: str, value: Any) -> None:
        """Refuse now what would not arrive as it was sent."""
        sent: list[Any] = []
        arrived: list[Any] = []
        try:
            packed = codec.pack(value, sent)
            if not (sent or self._lacks_pydantic) or not self._function:
                return
            once = codec.pack(self._convert(parameter, codec.unpack(packed)), arrived)
            # The first rebuilding may tidy a value, such as "1" for an int. The second must change nothing.
            twice = once if once == packed else codec.pack(self._convert(parameter, codec.unpack(once)))
        except PayloadError as error:
            raise PayloadError(f"{what} cannot be sent: {error}.") from None
        if missing := Counter(map(type, sent)) - Counter(map(type, arrived)):
            kind = next(iter(missing)).__qualname__
            also = "" if converters.has_pydantic() else f" Also {converters.PYDANTIC_FIX}."
            raise PayloadError(
                f"{what} holds a {kind}, which would not arrive as one. Name {kind} in the annotation, and "
                "import it at run time. In a union of classes with like fields, give each a Literal field."
                + also
            )
        if once != twice and codec.canonical(codec.unpack(once)) != codec.canonical(codec.unpack(twice)):
            raise PayloadError(
                f"{what} would arrive changed: a __post_init__ or validator alters it each time it is built. "
                "Make that leave a finished value as it is."
            )
        if parameter in self._converters and self._converters[parameter].may_alter:
            for field, _ in _unsent_fields(sent) - _unsent_fields(arrived):
                raise PayloadError(
                    f"{what} would arrive changed: the field {field} has init=False, so it is not sent. "
                    "Drop init=False, or compute the field from the others."
                )


def _unsent_fields(objects: list[Any]) -> set[tuple[str, bytes]]:
    """The name and value of each `init=False` field, but for those with no portable form, such as locks."""
    found: set[tuple[str, bytes]] = set()
    for each in filter(dataclasses.is_dataclass, objects):
        for field in dataclasses.fields(each):
            if field.compare and not field.init:
                with contextlib.suppress(PayloadError, AttributeError):
                    plain = codec.unpack(codec.pack(getattr(each, field.name)))
                    found.add((f"{type(each).__qualname__}.{field.name}", codec.canonical(plain)))
    return found


def _without_input(error: Exception) -> str:
    """pydantic's own message quotes the values, which may be secret."""
    if not hasattr(error, "errors"):
        return str(error)
    return "; ".join(
        f"{'.'.join(map(str, each['loc'][1:]))} {each['msg']}".strip() for each in error.errors()
    )
