"""Tells a reference to Celery from things that only share its name."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from shim.migrate.files import is_package, is_project

CELERY = "celery"
COMPAT = "shim.compat"

# Strings that something imports. Other strings that start with "celery." name tasks, loggers, keys or files.
_IMPORTING_CALL = re.compile(
    r"(.*\.)?(patch(\.dict|\.multiple)?|setattr|delattr|import_module|import_string|symbol_by_name)"
)
_WEB_CLIENT = re.compile(r"(.*[._])?(client|requests|session|httpx|app|router)\.patch")
IMPORTING_KEYWORDS = (None, "target", "in_dict", "name")  # How the first argument may be passed.
IMPORTING_KEYS = ("class", "()")  # In a logging configuration.
IMPORTING_VARIABLES = ("pytest_plugins", "extensions")  # The second is in Sphinx's conf.py.


def imports_its_argument(callee: str) -> bool:
    return bool(_IMPORTING_CALL.fullmatch(callee)) and not _WEB_CLIENT.fullmatch(callee)


def inside(package: str, dotted: str) -> str | None:
    """What follows `package` in a dotted path: "" for the package itself, None for anything outside it."""
    return dotted[len(package) + 1 :] if f"{dotted}.".startswith(f"{package}.") else None


class LocalCelery:
    """A project's own top-level `celery.py` or `celery/`, which an absolute import may mean instead."""

    def __init__(self, file: Path) -> None:
        self._roots = list(_roots_with_a_celery(file.resolve()))

    def provides(self, module: str, names: Iterable[str] = ()) -> bool:
        """Whether `from module import names`, or `import module`, is about the project's own code.

        A folder without an `__init__.py` may be on `sys.path` or be a package, so the names decide.
        """
        return any(_provides(root.joinpath(*module.split(".")), set(names)) for root in self._roots)


def _roots_with_a_celery(file: Path) -> Iterator[Path]:
    for folder in file.parents:
        if not is_package(folder) and _source_of(folder / CELERY):
            yield folder
        if is_project(folder):
            return


def _source_of(module: Path) -> Path | None:
    return next(
        (file for file in (module / "__init__.py", module.with_suffix(".py")) if file.is_file()), None
    )


def _provides(module: Path, names: set[str]) -> bool:
    source = _source_of(module)
    if source is None:
        return False
    try:
        nodes = list(ast.walk(ast.parse(source.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return False
    own: set[str] = set()
    wraps_celery = False
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                own.add(name)
            case ast.ImportFrom(module=str(path), level=0) | ast.Import(names=[ast.alias(name=path), *_]) if (
                inside(CELERY, path) is not None or inside(COMPAT, path) is not None
            ):
                wraps_celery = True
            case ast.ImportFrom(names=aliases):
                own.update(alias.asname or alias.name for alias in aliases)
    if names - {"*"}:
        return all(name in own or _source_of(module / name) for name in names)
    return bool(own) and not wraps_celery
