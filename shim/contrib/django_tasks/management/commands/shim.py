"""`manage.py shim COMMAND`: shim's commands, for the app behind a tasks backend."""

import argparse
import sys
from pkgutil import resolve_name
from typing import Any

from django.core.cache import close_caches
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connections
from django.utils.module_loading import autodiscover_modules

from shim.cli import main
from shim.contrib.django_tasks.apps import shim_backends
from shim.core.interface.pools import WorkerSettings
from shim.core.interface.queue import selection

app: Any = None
"""Where `-A` finds an app that exists only in the settings."""


class Command(BaseCommand):
    help = "Run one of shim's commands, such as worker, status, dead or dashboard, for a tasks backend."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--backend", default="default", help="the key in TASKS (default: default)")
        parser.add_argument("command", nargs=argparse.REMAINDER, help="a command and its arguments")

    def handle(self, *args: Any, **options: Any) -> None:
        global app
        alias, command = options["backend"], list(options["command"])
        backend = shim_backends().get(alias)
        if backend is None:
            raise CommandError(f"TASKS[{alias!r}]['BACKEND'] is not shim.contrib.django_tasks.ShimBackend.")
        app, path = backend.app, backend.options.get("APP") or f"{__name__}:app"
        if command[:1] == ["worker"]:
            # Task modules load before the fork, so that a broken one stops the worker.
            autodiscover_modules("tasks")
            _close_before_forking()
            if resolve_name(path.strip()) is app:  # A compat app's worker follows Celery's settings.
                queues = [
                    *WorkerSettings().served(app),
                    *(selection.exact(backend.queue_for(name)) for name in sorted(backend.queues)),
                ]
                command[1:1] = _defaults(command, queues)
        if code := main(["-A", path, *command]):
            sys.exit(code)


def _defaults(command: list[str], queues: list[str]) -> list[str]:
    """Prefork, since the asyncio pool's many threads would each hold a database connection."""
    names_queues = any(word.startswith(("-Q", "--queues")) for word in command)
    return ["-P", "prefork", *(() if names_queues else ("-Q", ",".join(queues)))]


def _close_before_forking() -> None:
    close_caches()
    for database in connections.all(initialized_only=True):
        database.close()
        if database.alias in getattr(database, "_connection_pools", ()):
            database.close_pool()  # type: ignore[attr-defined]
