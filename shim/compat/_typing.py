"""Types that only a type checker sees, for objects whose class is chosen at run time."""

from typing import Any, Generic, ParamSpec, TypeVar

from shim.compat.app.base import Celery
from shim.compat.app.task import Task
from shim.compat.backends.base import Backend

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
Base_co = TypeVar("Base_co", covariant=True)


class CustomTask(Task[P, R_co], Generic[P, R_co, Base_co]):
    """A task with attributes from `base=` or from keywords of its own.

    No annotation can join a base class to a function's parameters, so only the mypy plugin reads `Base_co`.
    """

    def __getattr__(self, name: str) -> Any: ...


class ConfiguredBackend(Backend):
    """The settings choose the class, so a program may use more than `Backend` has, such as `client`."""

    def __getattr__(self, name: str) -> Any: ...


class CurrentApp(Celery):
    """The proxy may stand for a subclass, or for an app that was given attributes."""

    def _get_current_object(self) -> Celery:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any: ...
