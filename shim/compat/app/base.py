"""The `Celery` class."""

from __future__ import annotations

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar, cast

from shim import compat
from shim.compat import _state, signals
from shim.compat._config.sources import ConfigMixin
from shim.compat._kombu.connections import Connections
from shim.compat._mode import half_swapped
from shim.compat._send.send_task import send_task
from shim.compat._tasks import decorator
from shim.compat._tasks.catalog import Catalog
from shim.compat.app import annotations as task_annotations
from shim.compat.app import utils
from shim.compat.loaders import get_loader_cls
from shim.compat.utils import uuid
from shim.compat.utils.dispatch import Signal
from shim.compat.utils.imports import gen_task_name, instantiate, symbol_by_name
from shim.core.errors import ConfigError
from shim.core.interface.process import PerProcess
from shim.interop.priority import Priorities
from shim.interop.support import why_absent
from shim.launch import StandaloneApp

if TYPE_CHECKING:
    from click import Parameter

    from shim.compat import result, worker
    from shim.compat._tasks.decorator_types import Decorator
    from shim.compat._tasks.native_types import NativeApp
    from shim.compat._typing import ConfiguredBackend
    from shim.compat.app.amqp import AMQP
    from shim.compat.app.control import Control
    from shim.compat.app.log import Logging
    from shim.compat.app.registry import TaskRegistry
    from shim.compat.app.task import Task as BaseTask
    from shim.compat.apps import beat as beat_program
    from shim.compat.apps import worker as worker_program
    from shim.compat.backends.base import Backend
    from shim.compat.events import Events
    from shim.compat.loaders.base import BaseLoader

T = TypeVar("T")
TaskT = TypeVar("TaskT", bound="BaseTask")

__all__ = ("Celery",)

_DJANGO_FIXUP = "shim.compat.fixups.django:fixup"


class PendingConfiguration:
    """pytest-celery imports this wherever it is installed, for an `isinstance`. Any other use is refused."""

    def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise ConfigError(why_absent("celery.app.base.PendingConfiguration"))


class Celery(ConfigMixin, Connections, StandaloneApp):
    """An application: its settings, its tasks, and the core `App` beneath them, `native`."""

    amqp_cls: str | type[AMQP] = "shim.compat.app.amqp:AMQP"
    backend_cls: str | type[Backend] | None = None
    control_cls: str | type[Control] = "shim.compat.app.control:Control"
    events_cls: str | type[Events] = "shim.compat.events:Events"
    loader_cls: str | type[BaseLoader] | None = None
    log_cls: str | type[Logging] = "shim.compat.app.log:Logging"
    registry_cls: str | type[TaskRegistry] = "shim.compat.app.registry:TaskRegistry"
    task_cls: str | type[BaseTask] = "shim.compat.app.task:Task"
    builtin_fixups: ClassVar[set[str]] = {_DJANGO_FIXUP}

    def __init__(
        self,
        main: str | None = None,
        loader: str | type[BaseLoader] | None = None,
        backend: str | type[Backend] | None = None,
        amqp: str | type[AMQP] | None = None,
        events: str | type[Events] | None = None,
        log: str | type[Logging] | None = None,
        control: str | type[Control] | None = None,
        set_as_current: bool = True,
        tasks: Mapping[str, BaseTask] | None = None,
        broker: str | Sequence[str] | None = None,
        include: Sequence[str] | None = None,
        changes: Mapping[str, Any] | None = None,
        config_source: object = None,
        fixups: Iterable[str | Callable[[Celery], object]] | None = None,
        task_cls: str | type[BaseTask] | None = None,
        autofinalize: bool = True,
        namespace: str | None = None,
        strict_typing: bool = True,
        config_source_silent: bool = False,
        **kwargs: Any,
    ) -> None:
        given = {"broker_url": broker, "result_backend": backend, "include": include, **kwargs}
        settings = {**(changes or {}), **{key: value for key, value in given.items() if value is not None}}
        super().__init__(settings, config_source, namespace, config_source_silent)
        classes = {
            "loader": loader,
            "amqp": amqp,
            "events": events,
            "log": log,
            "control": control,
            "task": task_cls,
        }
        vars(self).update({f"{part}_cls": chosen for part, chosen in classes.items() if chosen})
        self._custom_task_cls_used = self.task_cls != Celery.task_cls

        self.main = main
        self.autofinalize, self.set_as_current, self.strict_typing = (
            autofinalize,
            set_as_current,
            strict_typing,
        )
        self.finalized = False
        self.steps: defaultdict[str, set[Any]] = defaultdict(set)
        self.user_options: defaultdict[str, set[Parameter]] = defaultdict(set)
        self.on_after_finalize = Signal(name="app.on_after_finalize")
        self.on_after_fork = Signal(name="app.on_after_fork")
        self.priorities = Priorities(self)
        registry: type[TaskRegistry] = symbol_by_name(self.registry_cls)
        self._tasks: TaskRegistry = tasks if isinstance(tasks, registry) else registry(tasks or {})
        self._catalog = Catalog(self)
        self._finalizing = False
        self._local = PerProcess(lambda: threading.local())
        self._backend: ConfiguredBackend | None = None

        if set_as_current:
            self.set_current()
        self.fixups = set(self.builtin_fixups) if fixups is None else fixups
        with_django = os.environ.get("DJANGO_SETTINGS_MODULE")
        self._fixups = [
            symbol_by_name(each)(self) for each in self.fixups if with_django or each != _DJANGO_FIXUP
        ]
        self.on_init()
        _state._register_app(self)

    def on_init(self) -> None:
        """`__init__` calls this last."""

    # Each part is made on first use, so that a process imports only the parts that it needs.

    @cached_property
    def amqp(self) -> AMQP:
        return self._make_part(self.amqp_cls)

    @cached_property
    def control(self) -> Control:
        return self._make_part(self.control_cls)

    @cached_property
    def events(self) -> Events:
        return self._make_part(self.events_cls)

    @cached_property
    def log(self) -> Logging:
        return self._make_part(self.log_cls)

    @cached_property
    def loader(self) -> BaseLoader:
        cls: type[BaseLoader] = get_loader_cls(self.loader_cls or os.environ.get("CELERY_LOADER") or "app")
        return cls(app=self)

    def _make_part(self, cls: str | type[T]) -> T:
        part: T = instantiate(cls, app=self)
        return part

    @cached_property
    def AsyncResult(self) -> type[result.AsyncResult[Any]]:
        from shim.compat.result import AsyncResult

        return self.subclass_with_self(AsyncResult)

    @cached_property
    def GroupResult(self) -> type[result.GroupResult]:
        from shim.compat.result import GroupResult

        return self.subclass_with_self(GroupResult)

    @cached_property
    def ResultSet(self) -> type[result.ResultSet]:
        from shim.compat.result import ResultSet

        return self.subclass_with_self(ResultSet)

    @cached_property
    def Beat(self) -> type[beat_program.Beat]:
        from shim.compat.apps.beat import Beat

        return self.subclass_with_self(Beat)

    @cached_property
    def Worker(self) -> type[worker_program.Worker]:
        from shim.compat.apps.worker import Worker

        return self.subclass_with_self(Worker)

    @cached_property
    def WorkController(self) -> type[worker.WorkController]:
        from shim.compat.worker import WorkController

        return self.subclass_with_self(WorkController)

    @cached_property
    def native(self) -> NativeApp:
        """The core `App`. Tasks declared on it run in this app's workers."""
        from shim.compat._run.core_app import native_app

        return cast("NativeApp", native_app(self))

    def set_current(self) -> None:
        _state._set_current_app(self)

    def set_default(self) -> None:
        _state.set_default_app(self)

    def close(self) -> None:
        _state._deregister_app(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    # Tasks

    if TYPE_CHECKING:
        task: Decorator
    else:

        def task(self, *args, **opts):
            """Make a function a task: `@app.task`, or `@app.task(name=..., bind=True, ...)`."""
            return decorator.decorate(lambda fun: self._catalog.declare(fun, opts), args, opts)

    def register_task(self, task: TaskT | type[TaskT], **options: Any) -> TaskT:
        """Add a task written as a class, replacing any that has its name."""
        task = task() if isinstance(task, type) else task
        if not task.name:
            task.name = self.gen_task_name(task.__name__, type(task).__module__)
        task.bind(self)
        decorator.wrap_body(task, options)
        self.tasks[task.name] = task
        return task

    def gen_task_name(self, name: str, module: str) -> str:
        return gen_task_name(self, name, module)

    @cached_property
    def Task(self) -> type[BaseTask]:
        """The base class of this app's tasks. Assign to it to change that."""
        return self.create_task_cls()

    def create_task_cls(self) -> type[BaseTask]:
        return self.subclass_with_self(self.task_cls, name="Task", attribute="_app", abstract=True)

    @property
    def tasks(self) -> TaskRegistry:
        if not self.finalized:
            self.finalize(auto=True)
        return self._tasks

    def finalize(self, auto: bool = False) -> None:
        """Make every task that has been declared so far."""
        from shim.compat.app.builtins import add_builtin_tasks

        if auto and not self.autofinalize and not self._finalizing:
            raise RuntimeError(
                "The app is not finalized, and autofinalize is off. Call app.finalize() first."
            )
        half_swapped.check()
        self.conf.finalize()
        with self._catalog.lock.get():
            if self._finalizing:
                return
            self._finalizing = True
            try:
                self._catalog.make_pending()
                _state._announce_app_finalized(self)
                add_builtin_tasks(self)
                self._catalog.make_pending()
            except BaseException:
                self._finalizing = False
                raise
            self.finalized = True  # Only now may other threads read the tasks without the lock.
        self.on_after_finalize.send(sender=self)

    def autodiscover_tasks(
        self,
        packages: Iterable[str] | Callable[[], Iterable[str]] | None = None,
        related_name: str | None = "tasks",
        force: bool = False,
    ) -> None:
        """Import `related_name` from each package when a worker starts. By default, from Django's apps."""

        def discover(**_: object) -> None:
            names = packages() if callable(packages) else packages
            if not packages:
                finders = (fixup for fixup in self._fixups if hasattr(fixup, "autodiscover_tasks"))
                names = [name for fixup in finders for name in fixup.autodiscover_tasks()]
            self.loader.autodiscover_tasks(names, related_name)

        if force:
            discover()
        else:
            signals.import_modules.connect(discover, sender=self, weak=False)

    @cached_property
    def annotations(self) -> list[object]:
        return task_annotations.prepare(self.conf.task_annotations)

    @property
    def current_task(self) -> BaseTask | Any:
        return _state.get_current_task()

    @property
    def current_worker_task(self) -> BaseTask | Any:
        return _state.get_current_worker_task()

    # Calls and results

    send_task = send_task

    def signature(self, *args: Any, **kwargs: Any) -> compat.Signature:
        return compat.signature(*args, **{**kwargs, "app": self})

    def select_queues(self, queues: str | Iterable[str] | None = None) -> None:
        self.amqp.queues.select(queues)

    @property
    def backend(self) -> ConfiguredBackend:
        """One for the app, or one for each thread if its class is not `thread_safe`."""
        backend = self._backend or getattr(self._local.get(), "backend", None)
        if backend is None:
            backend = cast("ConfiguredBackend", self._get_backend())
            if backend.thread_safe:  # Another thread may have made one meanwhile.
                backend = self._backend = self._backend or backend
            self._local.get().backend = backend
        return backend

    def _get_backend(self) -> Backend:
        from shim.compat.app.backends import by_url

        cls, url = by_url(self.backend_cls or self.conf.result_backend, self.loader)
        return cls(app=self, url=url)

    @property
    def thread_oid(self) -> str:
        """Names this thread of this process, as the `reply_to` of its messages."""
        state = vars(self._local.get())
        return state.get("oid") or state.setdefault("oid", uuid())  # type: ignore[no-any-return]

    oid = thread_oid

    def _after_fork(self) -> None:
        self.on_after_fork.send(sender=self)

    # Programs

    def start(self, argv: Sequence[str] | None = None) -> Any:
        """Run a command, such as `["worker", "-l", "info"]`, for this app."""
        from shim.compat.bin.celery import start

        return start(self, list(sys.argv[1:] if argv is None else argv))

    def worker_main(self, argv: Sequence[str] | None = None) -> Any:
        argv = sys.argv[1:] if argv is None else argv
        if "worker" not in argv:
            raise ValueError('argv must hold the command, as in worker_main(["worker", "-l", "info"]).')
        return self.start(argv)

    def setup_security(
        self,
        allowed_serializers: Iterable[str] | None = None,
        key: str | None = None,
        key_password: str | bytes | None = None,
        cert: str | None = None,
        store: str | None = None,
        digest: str = "sha256",
        serializer: str = "json",
    ) -> None:
        """Sign every message, and accept only signed ones."""
        from shim.compat.security import setup_security

        setup_security(allowed_serializers, key, key_password, cert, store, digest, serializer, app=self)

    def bugreport(self) -> str:
        return utils.bugreport(self)

    def subclass_with_self(
        self, Class: str | type[T], name: str | None = None, attribute: str = "app", **attributes: object
    ) -> type[T]:
        """A subclass whose `attribute` is this app."""
        base = symbol_by_name(Class)
        own = {"__module__": base.__module__, "__doc__": base.__doc__, attribute: self}
        return type(name or base.__name__, (base,), own | attributes)

    def __reduce__(self) -> tuple[object, ...]:
        kwargs = {
            "main": self.main,
            "changes": dict(self.conf.changes),
            "config_source": self._config_source,
            "namespace": self.namespace,
        }
        return utils._unpickle_app_v2, (type(self), kwargs)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {utils.appstr(self)}>"


def _after_fork() -> None:
    for app in list(_state._get_active_apps()):
        app._after_fork()


os.register_at_fork(after_in_child=_after_fork)
