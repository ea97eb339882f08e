"""`app.conf`: one view over the places that settings come from, under every name that they go by."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from shim.compat._config.censor import filter_hidden_settings
from shim.compat.app import defaults
from shim.compat.app.defaults import searchresult
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.utils.collections import force_mapping
from shim.compat.utils.text import match_case, pretty
from shim.core.interface.process import reentrant_lock

_MISSING = object()
_ENVIRONMENT = {
    name: f"CELERY_{name.upper()}"
    for name in ("broker_url", "broker_read_url", "broker_write_url", "result_backend")
}
# An unset setting takes its value from another.
_FALLBACKS = {
    "broker_url": "broker_host",
    "broker_read_url": "broker_url",
    "broker_write_url": "broker_url",
    "task_default_exchange": "task_default_queue",
    "task_default_routing_key": "task_default_queue",
    "timezone": "TIME_ZONE",
}


class Settings(MutableMapping[str, Any]):
    """Settings as keys and as attributes. Assignments come first, then added defaults, then the source.

    `load` is called at the first read, and gives the source to `attach`. The source is read live, so that
    Django's `override_settings` takes effect. `version` rises whenever a value may have changed.
    """

    __slots__ = (
        "_added",
        "_defaults",
        "_early",
        "_layers",
        "_load",
        "_loading",
        "_lock",
        "_names",
        "_ready",
        "_source",
        "changes",
        "prefix",
        "version",
    )

    def __init__(
        self, changes: Mapping[str, Any] | None = None, load: Callable[[], object] | None = None
    ) -> None:
        self.changes: dict[str, Any] = dict(changes or {})
        self.version = 0
        self._defaults = {name: copy.copy(value) for name, value in defaults.DEFAULTS.items()}
        self._added: list[object] = []
        self._early: dict[str, Any] | None = None
        self._load = load
        self._lock = reentrant_lock()
        self._loading = self._ready = False
        self.attach(None)

    def attach(self, source: object, namespace: str | None = None) -> None:
        """Read from this mapping or object, whose names may start with `namespace`."""
        self._source = force_mapping({} if source is None else source)
        self.prefix = f"{namespace.removesuffix('_')}_" if namespace else ""
        self._names: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._stack()

    def add_defaults(self, values: object) -> None:
        """Add a mapping, or a function that gives one and is not called before the first read."""
        self._added.insert(0, values() if callable(values) and self._ready else values)
        self._stack()

    def _stack(self) -> None:
        added = (force_mapping(values) for values in self._added if not callable(values))
        self._layers = (self.changes, *added, self._source)
        self.touch()

    def touch(self, **_: object) -> None:
        """Announce that the source has changed."""
        self.version += 1

    def finalize(self) -> "Settings":
        """Load now, if that has not happened yet."""
        with self._lock.get():
            if self._ready or self._loading:  # Whatever runs while loading sees the values so far.
                return self
            self._loading = True
            try:
                self._early = dict(self.changes)
                self._added = [values() if callable(values) else values for values in self._added]
                self._stack()
                if self._load is not None:
                    self._load()
                self._ready = True
            finally:
                self._loading = False
        return self

    def reset(self) -> None:
        """Forget what was assigned since loading, and load again at the next read."""
        if self._ready:
            self.changes = dict(self._early or {})
            self._added = []
            self._ready = False
            self._stack()

    def _spellings(self, key: str) -> tuple[str, tuple[str, ...]]:
        """The setting's current name, and all the names that it may be stored under."""
        if key not in self._names:
            bare = key.removeprefix(self.prefix).lower() if key.startswith(self.prefix) else key
            name = bare if self.prefix and bare in defaults.OPTIONS else defaults._TO_NEW_KEY.get(key, key)
            prefixed = match_case(self.prefix + name, self.prefix) if self.prefix else name
            known = dict.fromkeys((prefixed, name, defaults._TO_OLD_KEY.get(name, name)))
            self._names[key] = name, tuple(known)
        return self._names[key]

    def _stored(self, spellings: tuple[str, ...]) -> Any:
        for layer in self._layers:
            for spelling in spellings:
                if (value := layer.get(spelling, _MISSING)) is not _MISSING:
                    return value
        return _MISSING

    def get(self, key: str, default: Any = None) -> Any:
        if not self._ready:
            self.finalize()
        name, spellings = self._names.get(key) or self._spellings(key)
        value = (name in _ENVIRONMENT and os.environ.get(_ENVIRONMENT[name])) or self._stored(spellings)
        if value is _MISSING:
            value = self._defaults.get(name, default)
        elif type(value) is str and name in defaults.OPTIONS:
            value = _from_text(name, value)
        return self.get(_FALLBACKS[name], value) if not value and name in _FALLBACKS else value

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key, _MISSING)) is _MISSING:
            raise KeyError(key)
        return value

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or (value := self.get(key, _MISSING)) is _MISSING:
            raise AttributeError(f"There is no setting called {key!r}.")
        return value

    def __setitem__(self, key: str, value: object) -> None:
        self.changes[key] = value
        for other in self._spellings(key)[1]:
            if other != key:
                self.changes.pop(other, None)
        self.touch()

    def __setattr__(self, key: str, value: object) -> None:
        if key in Settings.__slots__:
            object.__setattr__(self, key, value)
        else:
            self[key] = value

    def __delitem__(self, key: str) -> None:
        """Undo an assignment."""
        assigned = self.changes.keys() & self._spellings(key)[1]
        if not assigned:
            raise KeyError(key)
        for spelling in assigned:
            del self.changes[spelling]
        self.touch()

    __delattr__ = __delitem__

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """Tells `mock.patch.object` whether to put an assignment back or to undo its own."""
        return self.changes

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._given(), *self._defaults]))

    def _given(self) -> list[str]:
        return [key for layer in self.finalize()._layers for key in layer if not key.startswith("_")]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), ({key: self[key] for key in self},)

    def clear(self) -> None:
        self.changes.clear()
        self.touch()

    def copy(self) -> "Settings":
        return copy.copy(self)

    def first(self, *keys: str) -> Any:
        return next((value for value in map(self.get, keys) if value is not None), None)

    def without_defaults(self) -> dict[str, Any]:
        return {key: self[key] for key in self._given()}

    def value_set_for(self, key: str) -> bool:
        return self.finalize()._stored(self._spellings(key)[1]) is not _MISSING

    def find_option(self, name: str, namespace: str = "") -> searchresult:
        return defaults.find(name, namespace)

    def find_value_for_key(self, name: str, namespace: str = "celery") -> Any:
        found = self.find_option(name, namespace)
        return self.get_by_parts(found.namespace, found.key)

    def get_by_parts(self, *parts: str | None) -> Any:
        return self["_".join(filter(None, parts))]

    def table(self, with_defaults: bool = False, censored: bool = True) -> dict[str, Any]:
        values = dict(self) if with_defaults else self.without_defaults()
        return filter_hidden_settings(values) if censored else values

    def humanize(self, with_defaults: bool = False, censored: bool = True) -> str:
        table = self.table(with_defaults, censored)
        return "\n".join(f"{key}: {pretty(value, width=50)}" for key, value in table.items())

    @property
    def defaults(self) -> list[Mapping[str, Any]]:
        """What lies under the assignments, in the order in which it is read."""
        return [*self.finalize()._layers[1:], self._defaults]


def _from_text(name: str, text: str) -> object:
    option = defaults.OPTIONS[name]
    try:
        return text if option.type == "any" else option.to_python(text)
    except (TypeError, ValueError):
        wanted = "true or false" if option.type == "bool" else "a number"
        raise ImproperlyConfigured(f"The setting {name} must be {wanted}, but it is {text!r}.") from None
