"""What every loader does, and the hooks that a subclass can fill in."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from shim.compat import signals
from shim.compat.app.defaults import OPTIONS
from shim.compat.utils.collections import force_mapping
from shim.compat.utils.imports import Importer, compat_path, cwd_in_path, import_from_cwd, symbol_by_name

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task


class BaseLoader:
    builtin_modules: Iterable[str] = frozenset()
    override_backends: ClassVar[dict[str, str]] = {}
    configured = False
    worker_initialized = False
    _conf: Mapping[str, Any] | None = None

    def __init__(self, app: Celery, **kwargs: Any) -> None:
        self.app = app
        self.task_modules: set[str] = set()

    def now(self, utc: bool = True) -> datetime:
        return datetime.now(UTC if utc else None)

    def on_task_init(self, task_id: str, task: Task) -> None:
        """This hook runs before each task."""

    def on_process_cleanup(self) -> None:
        """This hook runs after each task."""

    def on_worker_init(self) -> None:
        """This hook runs as the worker starts."""

    def on_worker_process_init(self) -> None:
        """This hook runs as a pool process starts."""

    def on_worker_shutdown(self) -> None:
        """This hook runs as the worker stops."""

    def init_worker(self) -> None:
        if not self.worker_initialized:
            self.worker_initialized = True
            self.import_default_modules()
            self.on_worker_init()

    def init_worker_process(self) -> None:
        self.on_worker_process_init()

    def shutdown_worker(self) -> None:
        self.on_worker_shutdown()

    def import_module(self, module: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(compat_path(module), package)

    def import_from_cwd(
        self, module: str, imp: Importer | None = None, package: str | None = None
    ) -> ModuleType:
        return import_from_cwd(module, imp or self.import_module, package)

    def import_task_module(self, module: str) -> ModuleType:
        self.task_modules.add(module)
        return self.import_from_cwd(module)

    @property
    def default_modules(self) -> tuple[str, ...]:
        return (*self.builtin_modules, *(self.app.conf.imports or ()), *(self.app.conf.include or ()))

    def import_default_modules(self) -> list[ModuleType]:
        """Run autodiscovery, then import `imports` and `include`."""
        # A worker must not start with some of its tasks missing, so a receiver's error counts here.
        signals.import_modules.send_or_raise(self.app)
        return list(map(self.import_task_module, self.default_modules))

    def autodiscover_tasks(self, packages: Iterable[str] | None, related_name: str | None = "tasks") -> None:
        found = autodiscover_tasks(packages or (), related_name)
        self.task_modules.update(module.__name__ for module in found if module)

    @property
    def conf(self) -> Mapping[str, Any] | None:
        if self._conf is None:
            self._conf = self.read_configuration()
        return self._conf

    def read_configuration(self, env: str = "CELERY_CONFIG_MODULE") -> Mapping[str, Any] | None:
        name = os.environ.get(env, "").strip()
        return force_mapping(self._import_source(name)) if name else None

    def config_from_object(self, obj: object, silent: bool = False) -> bool:
        try:
            self._conf = force_mapping(self._import_source(obj.strip()) if isinstance(obj, str) else obj)
        except (ImportError, AttributeError):
            if not silent:
                raise
            return False
        return True

    def _import_source(self, path: str) -> object:
        """A module, or an attribute of one after a colon or the last dot."""
        if ":" not in path:
            try:
                return self.import_from_cwd(path)
            except ModuleNotFoundError as exc:
                if path.endswith(".py"):
                    exc.add_note(f"Give the module's name, {path.removesuffix('.py')!r}, not its file's.")
                if exc.name != path or "." not in path or path.endswith(".py"):
                    raise
        return symbol_by_name(path, imp=self.import_from_cwd)

    def cmdline_config_parser(self, args: Iterable[str], namespace: str = "celery") -> dict[str, Any]:
        """Settings from arguments such as `worker.prefetch_multiplier=1` and `task.routes=(json){...}`."""
        return dict(_parse_assignment(argument, namespace) for argument in args)


_CASTS: dict[str, Callable[[str], Any]] = {
    "(json)": json.loads,
    "(int)": int,
    "(float)": float,
    "(string)": str,
}


def _parse_assignment(argument: str, namespace: str) -> tuple[str, Any]:
    key, equals, text = argument.partition("=")
    name = key.lower().replace(".", "_")
    if name.startswith("_"):  # The namespace is left out, as in `.concurrency=4`.
        name = namespace.lower() + name
    if not equals or name not in OPTIONS:
        raise ValueError(f"Cannot read {key!r} as a setting. Write it like worker.prefetch_multiplier=1.")
    for marker, cast in _CASTS.items():
        if text.startswith(marker):
            return name, cast(text.removeprefix(marker))
    is_json = text.startswith(("{", "["))
    return name, json.loads(text) if is_json else OPTIONS[name].to_python(text)


def autodiscover_tasks(
    packages: Iterable[str], related_name: str | None = "tasks"
) -> list[ModuleType | None]:
    with cwd_in_path():
        return [find_related_module(package, related_name) for package in packages]


def find_related_module(package: str, related_name: str | None) -> ModuleType | None:
    """Import `package.related_name` if it exists. An error inside it is raised, never hidden."""
    try:
        module = importlib.import_module(package)
    except ModuleNotFoundError as exc:
        # INSTALLED_APPS may name an AppConfig class, so try the module that would hold it.
        parent = package.rpartition(".")[0]
        if exc.name != package or not parent:
            raise
        module = importlib.import_module(parent)
    if not related_name:
        return module
    wanted = f"{module.__name__}.{related_name}"
    try:
        return importlib.import_module(wanted)
    except ModuleNotFoundError as exc:
        if not f"{wanted}.".startswith(f"{exc.name}."):
            raise
        return None
