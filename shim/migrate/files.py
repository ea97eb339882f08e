"""Finds a project's own files, and tells what Python calls them."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shim.core.errors import ConfigError

PYTHON_SUFFIXES = (".py", ".pyi")

_NOT_SOURCE = {"__pycache__", "__pypackages__", "dist-packages", "node_modules", "site-packages"}
_TOOL_FOLDERS = {".eggs", ".git", ".hg", ".hypothesis", ".jj", ".nox", ".svn", ".terraform", ".tox"}
_PROJECT_MARKS = (".git", "Dockerfile", "manage.py", "pyproject.toml", "requirements.txt", "setup.py")


def walk(paths: Iterable[Path]) -> list[Path]:
    """Each file once: those named, and those under the folders named."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise ConfigError(f"{path} does not exist. Give the path of a file or a folder.")
        for file in _files_under(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _files_under(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise ConfigError(f"Cannot list {folder}: {error.strerror}. Name the paths to read.") from None
    for entry in entries:
        # A link leads either to a file that the walk meets anyway, or out of the project.
        if entry.is_file(follow_symlinks=False):
            yield folder / entry.name
        elif entry.is_dir(follow_symlinks=False) and not _is_foreign(folder / entry.name):
            yield from _files_under(folder / entry.name)


def _is_foreign(folder: Path) -> bool:
    """Installed packages, build output and tools' caches."""
    return (
        folder.name in _NOT_SOURCE | _TOOL_FOLDERS
        or folder.name.endswith((".dist-info", ".egg-info"))
        or (folder.name.startswith(".") and folder.name.endswith("_cache"))
        or (folder.parts[-2:] == ("build", "lib") and not is_package(folder.parent))
        or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    )


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def is_project(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _PROJECT_MARKS)


@functools.cache
def import_root(folder: Path, top: Path) -> Path:
    """The folder that is on `sys.path` when a module in `folder` is imported. Both paths are absolute."""
    if folder == folder.parent or not folder.name.isidentifier():
        return folder
    if is_package(folder):
        return import_root(folder.parent, top)
    if top not in folder.parents or folder.name == "src" or is_project(folder):
        return folder
    return import_root(folder.parent, top)  # A package without an __init__.py.


def module_name(file: Path, root: Path) -> str:
    return ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
