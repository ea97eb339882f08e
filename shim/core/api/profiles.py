"""Makes a task's profile, reads those that workers publish, and identifies calls by them."""

import hashlib
import inspect
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any
from uuid import UUID

from shim.core.api.keys import stored_key
from shim.core.api.options import Options
from shim.core.errors import PayloadError
from shim.core.model import masking
from shim.core.model.profile import NO_PROFILE, Profile
from shim.core.ops import lines
from shim.core.payload import annotations, codec, described
from shim.core.redis.store import Steps

_KEEP_KNOWN, _KEEP_UNKNOWN = 10.0, 1.0
_MOST_KEPT = 10_000
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|auth|salt|dsn|(^|_)pin($|_)", re.IGNORECASE)


def digest(*parts: object) -> str:
    """The parts are plain data, as `codec.unpack` gives it."""
    return hashlib.sha256(codec.canonical(parts)).hexdigest()[:32]


def describe(function: Callable[..., Any], settings: Options, *, is_public: bool = False) -> Profile:
    """A public profile leaves out each default that may be a secret."""
    try:
        parameters = annotations.signature(function).parameters.values()
    except ValueError:  # Some built-ins have no signature.
        parameters = inspect.Signature().parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    key = settings.key if isinstance(settings.key, str) else ""
    defaults, default_key = {}, ""
    for each in parameters:
        if each.default is each.empty:
            continue
        within: list[Any] = [each.default]
        try:
            plain = codec.unpack(codec.pack(each.default, within))
        except PayloadError:  # No call could spell it out.
            continue
        if not (is_public and _may_be_secret(function, each.name, plain, within)):
            defaults[_name(each)] = digest(plain)
            default_key = stored_key(each.default) if each.name == key else default_key
    return Profile(
        positional=list(map(_name, positional)),
        defaults=defaults,
        is_decorated=hasattr(function, "__wrapped__"),
        required=sum(each.default is each.empty for each in positional),
        is_keyed=settings.key is not None,
        key=next((_name(each) for each in positional if each.name == key), key),
        default_key=default_key,
        is_ordered=settings.ordered,
        is_unique=settings.unique,
        debounce=settings.debounce,
        max_wait=settings.max_wait,
    )


def _name(parameter: inspect.Parameter) -> str:
    """A keyword of a positional-only parameter's name is another argument."""
    return parameter.name + "/" * (parameter.kind is parameter.POSITIONAL_ONLY)


def _may_be_secret(function: Callable[..., Any], name: str, plain: object, within: list[Any]) -> bool:
    """Even a digest would let a short secret be guessed."""
    if plain is None or isinstance(plain, bool):
        return False
    shown = repr(plain)
    return (
        bool(_SECRET_NAME.search(name) or (isinstance(plain, dict) and _SECRET_NAME.search(shown)))
        or masking.mask(shown) != shown
        or any(map(described.is_secretive, within))
        or "Secret" in repr(annotations.read(function, {}).get(name))
    )


def identity(name: str, profile: Profile, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """A digest that is the same however the call is spelt.

    The form is the shortest call by position, so a sender that lacks the profile reaches it by spelling so.
    """
    names = profile.positional
    given = dict(zip(names, args, strict=False))
    if given.keys() & kwargs.keys():
        return digest(name, [args, kwargs])
    # If a decorator may supply the first arguments, the others' parameters are not certain.
    is_fixed = len(args) > len(names) or (profile.is_decorated and len(args) < len(names))
    kept = {
        parameter: value
        for parameter, value in {**given, **kwargs}.items()
        if (is_fixed and parameter in given)
        or parameter not in profile.defaults
        or profile.defaults[parameter] != digest(value)
    }
    in_order = []
    for parameter in names:
        if parameter not in kept:
            break
        in_order.append(kept.pop(parameter))
    return digest(name, [[*in_order, *args[len(names) :]], kept])


def key_of(profile: Profile, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """The stored key of a call by name, or "" if only a worker can work it out."""
    given = {**dict(zip(profile.positional, args, strict=False)), **kwargs}
    if not profile.key or not all(name in given for name in profile.positional[: profile.required]):
        return ""
    if profile.key not in given:
        return profile.default_key
    if profile.is_key_converted and not isinstance(given[profile.key], UUID):
        return ""
    try:
        return stored_key(given[profile.key])
    except PayloadError:
        return ""


class Published:
    """The profiles that an app has read lately."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[Profile, float]] = {}

    def get(self, name: str) -> Profile:
        return self._read.get(name, (NO_PROFILE,))[0]

    def is_fresh(self, name: str) -> bool:
        return name in self._read and time.monotonic() < self._read[name][1]

    def refresh(self, names: Collection[str]) -> Steps[None]:
        if len(self._read) > _MOST_KEPT:
            self._read = {name: read for name, read in self._read.copy().items() if name in names}
        for name in names:
            if not self.is_fresh(name):
                profile = yield from lines.profile(name)
                life = _KEEP_UNKNOWN if profile is None else _KEEP_KNOWN
                self._read[name] = profile or NO_PROFILE, time.monotonic() + life
