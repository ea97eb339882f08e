"""Finding an app by its path, and describing one."""

from types import ModuleType
from typing import Any

from shim.compat.app.censor import filter_hidden_settings, sanitize_url
from shim.compat.app.settings import Settings
from shim.compat.utils.imports import import_from_cwd, qualname, symbol_by_name

__all__ = ["Settings", "appstr", "bugreport", "filter_hidden_settings", "find_app", "sanitize_url"]


def appstr(app: Any) -> str:
    return f"{app.main or '__main__'} at {id(app):#x}"


def find_app(app: str) -> Any:
    """The app that `-A` names: "module:attribute", "module.attribute", a module, or a package."""
    from shim.compat.app.base import Celery

    try:
        found = symbol_by_name(app, imp=import_from_cwd)
    except AttributeError:
        if ":" in app:
            raise
        found = import_from_cwd(app)
    if not isinstance(found, ModuleType):
        return found
    members = [getattr(found, "app", None), getattr(found, "celery", None), *vars(found).values()]
    for member in members:
        if isinstance(member, Celery):
            return member
    if hasattr(found, "__path__"):
        try:
            return find_app(import_from_cwd(f"{found.__name__}.celery").__name__ + ":")
        except ModuleNotFoundError as exc:
            if exc.name != f"{found.__name__}.celery":
                raise
    raise AttributeError(f"The module {found.__name__!r} holds no Celery app. Name one as module:attribute.")


def bugreport(app: Any) -> str:
    """Versions and settings, with secrets hidden."""
    import platform
    from importlib.metadata import version

    software = " ".join(f"{name}:{version(name)}" for name in ("celery-shim", "kombu", "billiard", "redis"))
    backend = app.conf.result_backend or "disabled"
    return (
        f"\nsoftware -> {software} py:{platform.python_version()}"
        f"\nplatform -> system:{platform.system()} arch:{platform.machine()}"
        f" imp:{platform.python_implementation()}"
        f"\nloader   -> {qualname(app.loader)}"
        f"\nsettings -> broker:{sanitize_url(str(app.conf.broker_url))} results:{sanitize_url(str(backend))}"
        f"\n\n{app.conf.humanize()}\n"
    )
