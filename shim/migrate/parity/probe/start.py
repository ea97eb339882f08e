"""Importing this sets the probe up in a process."""

import atexit
from importlib import import_module
from types import ModuleType

from . import journal, tasks, unswap
from .imports import after_import


def _watch_unittest(_: ModuleType) -> None:
    import_module(".unittest_hooks", __package__).install()


journal.note("python", "started")
for _marker in journal.MARKERS.values():
    after_import(_marker, lambda _: journal.note_libraries())
atexit.register(journal.note_libraries)
after_import("unittest", _watch_unittest)
if journal.SIDE == "celery":
    unswap.install()
if journal.WATCH_TASKS:
    after_import("celery.app.task", tasks.watch)
