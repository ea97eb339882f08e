"""A task: a function that workers run, with typed ways to enqueue it."""

import copy
import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, ParamSpec, Self, TypeVar, Unpack

from shim.core.api import profiles
from shim.core.api.context import TaskContext
from shim.core.api.job import Job
from shim.core.api.keys import KeyReader
from shim.core.api.options import CallOptions, Options, require_callable
from shim.core.api.workflow import Call, Step
from shim.core.model.profile import NO_PROFILE, Profile
from shim.core.model.retention import Retention
from shim.core.payload.arguments import Parameters

if TYPE_CHECKING:
    from shim.core.api.app import App

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
Hook = Callable[[TaskContext], object]
H = TypeVar("H", bound=Hook)

# The worker reads these, so a copy that changes them sends them with each call.
SENT_OPTIONS = ("retries", "backoff", "timeout", "deadline", "keep_result")


def require_hook(hook: object) -> None:
    require_callable(hook, 1, "A hook is called with one argument, the task's context")


class Task(Generic[P, R_co]):
    """`function` is None for a task known only by name."""

    parameters_class: ClassVar[type[Parameters]] = Parameters

    def __init__(
        self,
        app: "App",
        name: str,
        function: Callable[..., Any] | None,
        settings: Options,
        scope: Mapping[str, Any] | None = None,
    ) -> None:
        if function:
            functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self.app = app
        self.name = name
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self.signature = self.parameters_class(function, scope)
        self.checks_calls = function is not None
        self.settings = settings
        self.priority = app.lanes.priority(settings.priority)
        self.overridden: tuple[str, ...] = ()
        self.given: frozenset[str] = frozenset()
        """The options that this copy was given, which hold over what workers publish."""
        self._declared = settings
        self._profiles: dict[str, Profile] = {}
        self.hooks: dict[str, list[Hook]] = {}
        self.key_reader = (
            KeyReader(name, function, settings.key) if function and settings.key is not None else None
        )

    @functools.cached_property
    def retention(self) -> Retention:
        return self.app.retention.changed(self.settings.keep_letters, self.settings.keep_history)

    def profile(self) -> Profile:
        """The task as it was declared. For one known only by name, what the app last read of it."""
        if self.function is None:
            return self.app.published.get(self.name)
        if "own" not in self._profiles:
            self._profiles["own"] = profiles.describe(self.function, self._declared)
        return self._profiles["own"]

    def public_profile(self) -> Profile:
        """The profile without secret defaults."""
        if self.function is None:
            return NO_PROFILE
        profile = profiles.describe(self.function, self._declared, is_public=True)
        if profile.key and self.signature.injected(0, {}):
            return profile._replace(key="", default_key="")
        if profile.key and self.signature.converts(profile.key.rstrip("/")):
            return profile._replace(is_key_converted=True, default_key="")
        return profile

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def options(self, **changes: Unpack[CallOptions]) -> Self:
        """A copy that enqueues with other options. It has the same hooks."""
        changed = copy.copy(self)
        changed.settings = self.settings.changed(changes, CallOptions)
        changed.priority = self.app.lanes.priority(changed.settings.priority)
        changed.given = self.given.union(changes)
        changed.overridden = tuple(
            name for name in SENT_OPTIONS if name in changes or name in self.overridden
        )
        return changed

    def key_of(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        """The stored key of a call, from its arguments as they arrive. It is "" if the task has no key."""
        if not self.key_reader:
            return ""
        if callable(self.key_reader.key) or self.signature.converts(self.key_reader.key):
            args, kwargs = self.signature.arguments(args, kwargs)
        return self.key_reader.read(args, kwargs, self.signature.injected(len(args), kwargs))

    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R_co]:
        """A call that is not sent yet, for a batch or a workflow."""
        return Step(self, args, kwargs)

    async def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R_co]:
        return await Step(self, args, kwargs).enqueue()

    def enqueue_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R_co]:
        return Step(self, args, kwargs).enqueue_sync()

    def _as_step(self, args: tuple[Any, ...], kwargs: dict[str, Any], after: Call[Any] | None) -> Call[Any]:
        return Step(self, args, kwargs, after)

    def on_running(self, hook: H) -> H:
        """Runs before each attempt."""
        return self._add("running", hook)

    def on_completion(self, hook: H) -> H:
        """Runs after a success."""
        return self._add("completion", hook)

    def on_failure(self, hook: H) -> H:
        """Runs once the job has failed for good, expired or been aborted."""
        return self._add("failure", hook)

    def on_rollback(self, hook: H) -> H:
        """Runs if this step finished and its workflow then failed."""
        return self._add("rollback", hook)

    def _add(self, event: str, hook: H) -> H:
        require_hook(hook)
        self.hooks.setdefault(event, []).append(hook)
        return hook


class SyncTask(Task[P, R_co]):
    function: Callable[P, R_co]

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co:
        """Run the function here and now."""
        return self.function(*args, **kwargs)


class AsyncTask(Task[P, R_co]):
    function: Callable[P, Coroutine[Any, Any, R_co]]

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R_co]:
        """Run the function here and now."""
        return self.function(*args, **kwargs)
