"""A Celery task's `shim_options`: the core's keys and limits, which Celery itself ignores."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

from shim.core.errors import ConfigError
from shim.core.interface.queue import (
    NO_PROFILE,
    Duration,
    KeyReader,
    LimitOptions,
    OnceOptions,
    Options,
    Profile,
    Rule,
    annotations,
    profiles,
)
from shim.interop import gateway, held, once
from shim.interop.as_native import TWIN_MARK
from shim.interop.errors import BrokerError

if TYPE_CHECKING:
    from shim.core.interface.queue import Envelope
    from shim.interop.messages import Message
    from shim.interop.protocols import CeleryApp, CeleryTask


class ShimOptions(LimitOptions, OnceOptions, total=False):
    """The options that a Celery task can take from the native API."""

    aliases: Sequence[str]
    keep_letters: Duration | None
    keep_history: Duration | None


class TaskOptions:
    def __init__(self, name: str, function: Callable[..., object], given: object) -> None:
        if not isinstance(given, Mapping):
            raise ConfigError(f"The shim_options of {name} must be a dict, not {given!r}.")
        self.given = dict(given)
        try:
            self.settings = Options("").changed(given, ShimOptions)
        except ConfigError as error:
            raise ConfigError(f"The shim_options of {name} are wrong. {error}") from None
        key = self.settings.key
        self._reader = None if key is None else KeyReader(name, function, key)
        self._models = _models_of(function) if callable(key) else {}
        self._function = function

    @cached_property
    def profile(self) -> Profile:
        return profiles.describe(self._function, self.settings)

    def rule(self) -> Rule:
        public = profiles.describe(self._function, self.settings, is_public=True)
        return self.settings.rule()._replace(profile=public)

    def key(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        if not self._reader:
            return ""
        if self._models:
            # A message carries a model as a dict, and the key function expects what the task gets.
            args = [self._as_model(index, value) for index, value in enumerate(args)]
            kwargs = {name: self._as_model(name, value) for name, value in kwargs.items()}
        return self._reader.read(args, kwargs)

    def _as_model(self, parameter: int | str, value: object) -> object:
        model = self._models.get(parameter)
        return model.model_validate(value) if model and isinstance(value, dict) else value


def _models_of(function: Callable[..., object]) -> dict[int | str, Any]:
    """The pydantic models among the parameters, by both position and name."""
    declared, models = annotations.read(function, {}), {}
    for index, name in enumerate(annotations.signature(function).parameters):
        if hasattr(declared.get(name), "model_validate"):
            models.update(dict.fromkeys((index, name), declared[name]))
    return models


_read: WeakKeyDictionary[object, TaskOptions] = WeakKeyDictionary()


def of(task: "CeleryTask | None") -> TaskOptions | None:
    given = getattr(task, "shim_options", None)
    if task is None or given is None or getattr(task, TWIN_MARK, False):
        return None
    options = _read.get(task)
    if options is None or options.given != given:
        options = _read[task] = TaskOptions(task.name, task.run, given)
    return options


def register_aliases(app: "CeleryApp") -> None:
    """A worker calls it once its tasks are imported."""
    registry = cast("dict[str, CeleryTask]", app.tasks)
    for task in list(registry.values()):
        for alias in options.settings.aliases if (options := of(task)) else ():
            if registry.setdefault(alias, task) is not task:
                raise ConfigError(f"{task.name} has the alias {alias!r}, which another task has. Remove one.")


def profile(app: "CeleryApp", name: str) -> Profile:
    """The task's own, or what workers publish if the sender lacks it."""
    # The public `app.tasks` would finalize the app, which a send must not.
    task = app._tasks.get(name)
    if task is not None and not getattr(task, TWIN_MARK, False):
        return options.profile if (options := of(task)) else NO_PROFILE
    if native := app.native.tasks.get(name):
        return native.profile()
    published = app.native.published
    if not published.is_fresh(name) and not held.current.get():
        try:
            gateway.run(app, published.refresh([name]))
        except BrokerError:
            if not gateway.is_collecting():  # A collection may be kept through an outage.
                raise
    return published.get(name)


def take_once_options(app: "CeleryApp", headers: Any) -> once.Asked | None:
    if once.HEADER not in headers and once.KEY_HEADER not in headers:
        return None
    declared = of(app._tasks.get(headers["task"])) or app.native.tasks.get(headers["task"])
    return once.take_options(headers, declared.settings if declared else None)


def add_key(app: "CeleryApp", message: "Message", job: "Envelope", profile: Profile) -> None:
    """If a sender that lacks the task cannot tell the key, the job is bare, and a worker works that out."""
    if not (profile.is_keyed or profile.is_ordered):
        return
    job.is_ordered = profile.is_ordered
    if job.line_key:
        return
    if options := of(app._tasks.get(job.name)):
        job.line_key = options.key(*message.payload[:2])
    elif native := app.native.tasks.get(job.name):
        job.line_key = native.key_of(*message.payload[:2])
    else:
        job.line_key = profiles.key_of(profile, *message.payload[:2])
