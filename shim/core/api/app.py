"""An app: a namespace in a Redis, and the tasks that run there."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, ParamSpec, Protocol, TypeVar, Unpack, overload

from shim.core.api.cron import Schedule
from shim.core.api.job import Job
from shim.core.api.lanes import DEFAULT_LANES, Lanes
from shim.core.api.middleware import Middleware, require_middleware
from shim.core.api.options import CallOptions, Options, TaskOptions, queue_name, require_callable
from shim.core.api.producer import Producer
from shim.core.api.profiles import Published
from shim.core.api.task import AsyncTask, H, Hook, SyncTask, Task, require_hook
from shim.core.api.task_names import NameGuard, Origin, default_name
from shim.core.api.workers import WorkerHandle
from shim.core.api.workflow import GATHER, Call
from shim.core.durations import Duration
from shim.core.errors import ConfigError
from shim.core.model.effects import check_text
from shim.core.model.retention import Retention
from shim.core.model.rule import Rule
from shim.core.ops import dead_letters, fleet, history, queries, transitions
from shim.core.ops.dead_letters import DeadLetter
from shim.core.payload.annotations import innermost
from shim.core.payload.progress import Progress
from shim.core.redis.address import Address
from shim.core.redis.store import Store

if TYPE_CHECKING:
    from shim.core.api.guest import Guest
    from shim.core.worker.attempt import Runner

P = ParamSpec("P")
R = TypeVar("R")
L = TypeVar("L", bound=Callable[[], Any])

_FEED_WAIT = 10.0


class Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> SyncTask[P, R]: ...


class Location(NamedTuple):
    """Takes the place of an app's URL, namespace and default queue while its settings may still change."""

    store: Callable[[], Store]
    namespace: Callable[[], str]
    default_queue: Callable[[], str]
    retention: Callable[[], Retention] = Retention


class App:
    """Checks its URL at once and connects on first use. Safe across threads, forks and event loops.

    `connection_options` go to redis-py's connections, and `key_prefix` before every key and channel.
    """

    task_classes: ClassVar[tuple[type[Task[..., Any]], type[Task[..., Any]]]] = SyncTask, AsyncTask
    guest: "Guest | None" = None

    def __init__(
        self,
        url: str | Address | Location,
        namespace: str = "default",
        priorities: Sequence[str] = DEFAULT_LANES,
        default_priority: str | None = None,
        *,
        weights: Mapping[str, int] | None = None,
        limits: Mapping[str, int] | None = None,
        default_queue: str = "default",
        key_prefix: str = "",
        connection_options: Mapping[str, Any] | None = None,
        keep_letters: Duration | None = None,
        keep_history: Duration | None = None,
    ) -> None:
        if isinstance(url, Location):
            self._location = url
        else:
            address = url if isinstance(url, Address) else Address(url, options=connection_options)
            store = Store(address, namespace, key_prefix)
            queue = queue_name(default_queue, "default_queue")
            retention = Retention().changed(keep_letters, keep_history)
            self._location = Location(lambda: store, lambda: namespace, lambda: queue, lambda: retention)
        self.lanes = Lanes(priorities, default_priority, weights, limits)
        self.names = NameGuard()
        self.tasks: dict[str, Task[..., Any]] = {}
        self.schedules: dict[str, Schedule] = {}
        self.middleware: list[Middleware] = []
        self.error_hooks: list[Hook] = []
        self.lifespan_function: Callable[[], Any] | None = None
        self.runners: dict[str, Runner] = {}
        """Runners for kinds of job besides the native one."""
        self.other_rules: Callable[[], Mapping[str, Rule]] = dict
        """Gives the tasks that those runners have, each with its rule."""
        self.revision = 0
        """Rises with each new task, so that a running worker publishes its rule."""
        self.published = Published()
        self.producer = Producer(self)
        self.task(name=GATHER)(_collect)

    @cached_property
    def store(self) -> Store:
        return self._location.store()

    @cached_property
    def retention(self) -> Retention:
        return self._location.retention()

    @property
    def namespace(self) -> str:
        return self._location.namespace()

    @property
    def default_queue(self) -> str:
        return self._location.default_queue()

    def __repr__(self) -> str:
        return f"<App {self.namespace} at {self.store.address}>"

    @overload
    def task(  # type: ignore[overload-overlap]
        self,
        function: Callable[P, Coroutine[Any, Any, R]],
        /,
        *,
        name: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> AsyncTask[P, R]: ...
    @overload
    def task(
        self, function: Callable[P, R], /, *, name: str | None = None, **options: Unpack[TaskOptions]
    ) -> SyncTask[P, R]: ...
    @overload
    def task(self, /, *, name: str | None = None, **options: Unpack[TaskOptions]) -> Decorator: ...
    def task(self, function: Any = None, /, *, name: str | None = None, **options: Any) -> Any:
        """Register a function, `def` or `async def`, as a task."""
        settings = self._settings(options)
        if function is not None:
            return self._register(function, name, settings)
        return lambda function: self._register(function, name, settings)

    def cron(
        self,
        expression: str | None = None,
        /,
        *,
        every: Duration | None = None,
        tz: str | tzinfo | None = None,
        name: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Decorator:
        """Register a task that workers enqueue on a schedule. The time zone is UTC unless given."""
        schedule, settings = Schedule(expression, every, tz), self._settings(options)

        def register(function: Any) -> Any:
            require_callable(function, 0, "A cron task is called with no arguments")
            task = self._register(function, name, settings)
            self.schedules[task.name] = schedule
            return task

        return register

    def _settings(self, options: Mapping[str, Any]) -> Options:
        settings = Options(self.default_queue).changed(options, TaskOptions)
        self.lanes.priority(settings.priority)
        return settings

    def _register(self, function: Any, name: str | None, settings: Options) -> Task[..., Any]:
        if (
            not callable(function)
            or inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise ConfigError(
                f"A task must be a function that returns, not {function!r}. Name one with name=."
            )
        if name is None and not hasattr(function, "__qualname__"):
            raise ConfigError(
                f"A {type(function).__name__} has no name of its own. Give the task one with name=."
            )
        name = check_text(default_name(function) if name is None else name, "A task name")
        # Postponed annotations may name classes that are local to the function that declares the task.
        declaring = sys._getframe(2)
        local = declaring.f_locals if declaring.f_locals is not declaring.f_globals else {}
        scope = {key: value for key, value in local.items() if isinstance(value, type)}
        plain, asynchronous = self.task_classes
        kind = asynchronous if inspect.iscoroutinefunction(function) else plain
        task = kind(self, name, function, settings, scope)
        aliases = [
            kind(self, alias, function, settings, scope) for alias in settings.aliases if alias != name
        ]
        for each in (*aliases, task):
            self.names.claim(each.name, Origin.here(innermost(function).__module__))
        for each in (task, *aliases):
            each.hooks = task.hooks
            self.tasks[each.name] = each
            self.revision += 1
            self.schedules.pop(each.name, None)
            self.on_declared(each)
        return self.tasks[name]

    def on_declared(self, task: Task[..., Any]) -> None:
        """A subclass learns of each new task here."""

    def rules(self) -> dict[str, Rule]:
        """Every task that a worker of this app can run, with its limits."""
        own = {
            name: task.settings.rule()._replace(profile=task.public_profile())
            for name, task in self.tasks.copy().items()
        }
        return {**own, **self.other_rules()}

    def use(self, middleware: Middleware) -> None:
        """Add middleware. The first added is the outermost."""
        require_middleware(middleware)
        self.middleware.append(middleware)

    def on_error(self, hook: H) -> H:
        """Runs after every failed attempt of every task, timeouts and unknown names included."""
        require_hook(hook)
        self.error_hooks.append(hook)
        return hook

    def lifespan(self, function: L) -> L:
        """Register a generator, sync or async, that wraps each process that runs tasks.

        What it yields is `current_task().resources`.
        """
        require_callable(function, 0, "A lifespan is called with no arguments")
        if self.lifespan_function and default_name(self.lifespan_function) != default_name(function):
            raise ConfigError(f"The app already has the lifespan {default_name(self.lifespan_function)}.")
        self.lifespan_function = function
        return function

    def ref(self, name: str, **options: Unpack[CallOptions]) -> Task[..., Any]:
        """A task by its name, for a producer that does not import it."""
        known = self.tasks.get(check_text(name, "A task name"))
        task = (known or Task(self, name, None, Options(self.default_queue))).options(**options)
        task.checks_calls = False
        return task

    async def send(self, name: str, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return await self.ref(name).enqueue(*args, **kwargs)

    def send_sync(self, name: str, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return self.ref(name).enqueue_sync(*args, **kwargs)

    async def enqueue_many(self, calls: Iterable[Call[R]]) -> list[Job[R]]:
        return await self.store.arun(self.producer.send_many(calls))

    def enqueue_many_sync(self, calls: Iterable[Call[R]]) -> list[Job[R]]:
        return self.store.run(self.producer.send_many(calls))

    @overload
    def job(self, id: str) -> Job[Any]: ...
    @overload
    def job(self, id: str, task: Task[..., R]) -> Job[R]: ...
    def job(self, id: str, task: Task[..., Any] | None = None) -> Job[Any]:
        """A handle from an id. Given the job's task, its result arrives as the declared type."""
        return Job(self.store, check_text(id, "A job id"), task.signature.result if task else None)

    async def queue_sizes(self) -> dict[str, queries.QueueSize]:
        return await self.store.arun(queries.sizes())

    def queue_sizes_sync(self) -> dict[str, queries.QueueSize]:
        return self.store.run(queries.sizes())

    async def queue_size(self, queue: str | None = None) -> int:
        """How many jobs are ready to run, in one queue or in all."""
        return _ready(await self.queue_sizes(), queue)

    def queue_size_sync(self, queue: str | None = None) -> int:
        return _ready(self.queue_sizes_sync(), queue)

    async def pause(self, queue: str, paused: bool = True) -> None:
        """Keep workers from starting a queue's jobs, or with `paused=False` let them again."""
        await self.store.arun(transitions.pause(queue_name(queue), paused))

    def pause_sync(self, queue: str, paused: bool = True) -> None:
        self.store.run(transitions.pause(queue_name(queue), paused))

    async def purge(self, queue: str, /, *others: str) -> int:
        """Discard the queues' waiting and scheduled jobs. Returns how many."""
        return await self.store.arun(transitions.purge(list(map(queue_name, (queue, *others)))))

    def purge_sync(self, queue: str, /, *others: str) -> int:
        return self.store.run(transitions.purge(list(map(queue_name, (queue, *others)))))

    async def metrics(self) -> dict[str, history.Totals]:
        """For each task name, how the fleet's attempts have ended and how long they took."""
        return await self.store.arun(history.totals())

    def metrics_sync(self) -> dict[str, history.Totals]:
        return self.store.run(history.totals())

    async def dead_letters(self, *, name: str | None = None, limit: int | None = None) -> list[DeadLetter]:
        """The jobs that failed for good, newest first."""
        return await self.store.arun(dead_letters.letters(name=name, limit=limit))

    def dead_letters_sync(self, *, name: str | None = None, limit: int | None = None) -> list[DeadLetter]:
        return self.store.run(dead_letters.letters(name=name, limit=limit))

    async def replay(self, *letters: DeadLetter) -> int:
        """Enqueue dead letters again under their old ids. Returns how many."""
        return await self.store.arun(dead_letters.replay(letters))

    def replay_sync(self, *letters: DeadLetter) -> int:
        return self.store.run(dead_letters.replay(letters))

    async def discard(self, *letters: DeadLetter) -> int:
        return await self.store.arun(dead_letters.discard(letters))

    def discard_sync(self, *letters: DeadLetter) -> int:
        return self.store.run(dead_letters.discard(letters))

    async def progress(self) -> AsyncIterator[Progress]:
        """The progress of all the app's jobs, from now on."""
        position = await self.store.arun(queries.feed_end("progress"))
        while True:
            for position, entry in await self.store.arun(queries.feed("progress", position, _FEED_WAIT)):  # noqa: B007, B020
                yield Progress.unpack(entry)

    def progress_sync(self) -> Iterator[Progress]:
        position = self.store.run(queries.feed_end("progress"))
        while True:
            for position, entry in self.store.run(queries.feed("progress", position, _FEED_WAIT)):  # noqa: B007, B020
                yield Progress.unpack(entry)

    async def workers(self) -> list[WorkerHandle]:
        return [WorkerHandle(self.store, member) for member in await self.store.arun(fleet.roster())]

    def workers_sync(self) -> list[WorkerHandle]:
        return [WorkerHandle(self.store, member) for member in self.store.run(fleet.roster())]

    async def run(
        self,
        burst: bool = False,
        *,
        queues: Sequence[str] = (),
        concurrency: int | None = None,
        name: str | None = None,
        lease: Duration | None = None,
        control: bool = True,
    ) -> None:
        """Be a worker until cancelled or told to stop or, with `burst`, until the queues are drained."""
        from shim.core.worker.aio.worker import AsyncWorker
        from shim.core.worker.settings import WorkerSettings

        await AsyncWorker(self, WorkerSettings(queues, concurrency, name, burst, lease, control)).run()


async def _collect(results: list[Any]) -> list[Any]:
    return results


def _ready(sizes: dict[str, queries.QueueSize], queue: str | None) -> int:
    return sum(size.ready for name, size in sizes.items() if queue in (None, name))
