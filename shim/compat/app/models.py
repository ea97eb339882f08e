"""`pydantic=True`: arguments annotated with a model are validated, and models travel as plain data."""

import inspect
import typing
from collections.abc import Callable
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Any

from pydantic import BaseModel


def _model_of(annotation: Any) -> type[BaseModel] | None:
    """The model in `Model` or `Model | None`."""
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        members = [member for member in typing.get_args(annotation) if member is not NoneType]
        annotation = members[0] if len(members) == 1 else None
    is_class = isinstance(annotation, type) and typing.get_origin(annotation) is None
    return annotation if is_class and issubclass(annotation, BaseModel) else None


def _dump(value: Any, options: dict[str, Any]) -> Any:
    return value.model_dump(**{"mode": "json", **options}) if isinstance(value, BaseModel) else value


def dump_arguments(task: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    # By alias, because that is how validation reads a field.
    options = {"by_alias": True}
    return (
        tuple(_dump(value, options) for value in args or ()),
        {name: _dump(value, options) for name, value in (kwargs or {}).items()},
    )


def validating(fun: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    signature = inspect.signature(fun)
    strict, context = options.get("pydantic_strict", False), options.get("pydantic_context")
    dump_options = options.get("pydantic_dump_kwargs") or {}

    @cache  # On first use, when forward references can be resolved.
    def models() -> dict[str, type[BaseModel]]:
        hints = {name: _resolve(hint, fun) for name, hint in inspect.get_annotations(fun).items()}
        return {name: model for name, hint in hints.items() if (model := _model_of(hint))}

    def call(args: Any, kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            if value is not None and (model := models().get(name)):
                bound.arguments[name] = model.model_validate(value, strict=strict, context=context)
        return fun(*bound.args, **bound.kwargs)

    def dumped(value: Any) -> Any:
        return _dump(value, dump_options) if "return" in models() else value

    @wraps(fun)
    def run(*args: Any, **kwargs: Any) -> Any:
        return dumped(call(args, kwargs))

    @wraps(fun)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return dumped(await call(args, kwargs))

    return run_async if inspect.iscoroutinefunction(fun) else run


def _resolve(hint: Any, fun: Callable[..., Any]) -> Any:
    """One hint at a time, so that a name imported only for type checkers does not spoil the others."""
    holder = type("Holder", (), {"__annotations__": {"hint": hint}})
    try:
        return typing.get_type_hints(holder, inspect.unwrap(fun).__globals__, {})["hint"]
    except NameError:
        return None
