"""Works out a call's key, alike in a producer and in a worker."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shim.core.errors import ConfigError, PayloadError
from shim.core.model import line_key
from shim.core.payload import annotations, codec

Key = str | Callable[..., object]
"""A parameter's name, or a function of the call."""

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def stored_key(value: object) -> str:
    return line_key.encode(as_text(value))


def as_text(value: object) -> str:
    """Values that print alike, such as 7 and "7", are one key: a serializer may turn one into the other."""
    if type(value) is str or type(value) is int:
        return str(value)
    parts: list[Any] = [value]
    text = _text(codec.unpack(codec.pack(value, parts)))
    is_secret = any(hasattr(part, "get_secret_value") for part in parts)
    return f"secret:{line_key.digest(text)}" if is_secret else text


def _text(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(
            sorted([_text(name), _text(item)] for name, item in value.items()), ensure_ascii=False
        )
    if isinstance(value, list | tuple | set | frozenset):
        items = list(map(_text, value))
        return json.dumps(items if isinstance(value, list | tuple) else sorted(items), ensure_ascii=False)
    return str(value)


class KeyReader:
    """A key function takes the task's parameters that it needs, by their names, or else all of them."""

    def __init__(self, task: str, function: Callable[..., Any], key: Key) -> None:
        self.key = key
        self._task = task
        self._is_decorated = hasattr(function, "__wrapped__")
        self._signature = annotations.signature(function)
        parameters = self._signature.parameters
        self._positional = [each for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._defaults = {
            name: each.default for name, each in parameters.items() if each.default is not each.empty
        }
        named = [name for name, each in parameters.items() if each.kind not in _VARIADIC]
        self._wanted: Sequence[str] | None = None
        if isinstance(key, str):
            takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            if key not in named and (key in parameters or not takes_any):
                raise ConfigError(
                    f"The key of {task} is {key!r}, but its parameters are: {', '.join(named) or 'none'}. "
                    "Name one of those, or give a function of the call."
                )
        else:
            self._wanted = self._parameters_wanted(key, named)

    def _parameters_wanted(self, key: Callable[..., object], named: list[str]) -> list[str] | None:
        if inspect.iscoroutinefunction(key):
            raise ConfigError(f"The key function of {self._task} must be a plain function, not async.")
        try:
            signature = annotations.signature(key)
        except ValueError:  # Some built-ins have no signature.
            return None
        own = signature.parameters.values()
        by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        if all(
            each.kind in by_name and (each.name in named or each.default is not each.empty) for each in own
        ):
            return [each.name for each in own if each.name in named]
        if len(named) == len(self._signature.parameters):
            try:
                signature.bind(*self._positional, **dict.fromkeys(named[len(self._positional) :]))
            except TypeError:
                raise ConfigError(
                    f"The key function of {self._task} takes {signature}, which does not fit the task. "
                    f"Give it all of the task's parameters, or some of them by name: {', '.join(named)}."
                ) from None
        return None

    def needs_first_argument(self) -> bool:
        """Whether the key may depend on what an earlier step of a workflow passes on."""
        return not isinstance(self.key, str) or not self._positional or self._positional[0].name == self.key

    def read(self, args: Sequence[Any], kwargs: Mapping[str, Any], injected: int = 0) -> str:
        """The key in its stored form. A decorator supplies the first `injected` parameters."""
        if self._is_decorated:
            unfilled = (each for each in self._positional[len(args) :] if each.name not in kwargs)
            injected = max(injected, sum(each.default is each.empty for each in unfilled))
        positional = self._positional[injected:]
        given = {**self._defaults, **{each.name: value for each, value in zip(positional, args)}, **kwargs}  # noqa: B905
        try:
            if isinstance(self.key, str):
                value = given[self.key]
            elif self._wanted is not None:
                value = self.key(**{name: given[name] for name in self._wanted})
            else:
                in_order = [given.pop(each.name) for each in positional]
                value = self.key(*in_order, *args[len(positional) :], **given)
        except Exception as error:
            # The error's own text may quote a hidden argument, so it stays in the cause.
            problem = f"has no {self.key!r}" if isinstance(self.key, str) else "made its key function raise"
            raise ConfigError(f"This call of {self._task} {problem} ({type(error).__name__}).") from error
        try:
            return stored_key(value)
        except PayloadError as error:
            raise ConfigError(
                f"The key of {self._task} must be text, a number or plain data: {error}."
            ) from None
