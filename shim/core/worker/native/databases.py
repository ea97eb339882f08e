"""Django's database connections around a job's code, in a process that uses Django.

A connection belongs to the thread that opened it, so each is tended in the thread that runs the code.
"""

import asyncio
import contextlib
import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from shim.core.worker.aio.timeout import AROUND_THREAD_CALL, follow_thread_calls
from shim.core.worker.attempt import Attempt

_kept_by: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
"""For a connection that outlived a job, the process that kept it."""


def tended(attempt: Attempt, function: Callable[..., Any]) -> Callable[..., Any]:
    """A job that runs in line shares its caller's connections and transaction, so it is left alone."""
    if not _uses_django() or attempt.is_inline:
        return function
    return partial(_call_async if inspect.iscoroutinefunction(function) else _call, function)


def _call(function: Callable[..., Any], /, *args: Any) -> Any:
    for database in _open_databases():
        # One that a fork inherited would be shared with the other children.
        if _kept_by.get(database) != os.getpid() or not _answers(database):
            _close(database)
    try:
        value = function(*args)
    finally:
        for database in _open_databases():
            with contextlib.suppress(Exception):  # The next job finds that it does not answer.
                database.close_if_unusable_or_obsolete()
            _kept_by[database] = os.getpid()
    return _call_async(lambda: value) if inspect.iscoroutine(value) else value


async def _call_async(function: Callable[..., Coroutine[Any, Any, Any]], /, *args: Any) -> Any:
    async with async_scope():
        return await function(*args)


@contextlib.asynccontextmanager
async def async_scope() -> AsyncIterator[None]:
    """Around a job's async code. As under ASGI, its queries get a thread of their own, which ends with it."""
    if not _uses_django():
        yield
        return
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    follow_thread_calls(asyncio.get_running_loop())
    token = AROUND_THREAD_CALL.set(_call)
    try:
        async with ThreadSensitiveContext():
            try:
                yield
            finally:
                await sync_to_async(_close_all)()
    finally:
        AROUND_THREAD_CALL.reset(token)


def _uses_django() -> bool:
    return "django.db" in sys.modules and sys.modules["django.conf"].settings.configured


def _open_databases() -> list[Any]:
    from django.db import connections

    return [
        database for database in connections.all(initialized_only=True) if database.connection is not None
    ]


def _answers(database: Any) -> bool:
    try:
        database.close_if_unusable_or_obsolete()
        if database.connection is not None:
            with database.cursor() as cursor:
                cursor.execute("SELECT 1" + database.features.bare_select_suffix)
    except Exception:
        return False
    return True


def _close(database: Any) -> None:
    with contextlib.suppress(Exception):  # Django forgets a connection even if closing it fails.
        database.close()


def _close_all() -> None:
    from django.core.cache import close_caches

    for database in _open_databases():
        _close(database)
    close_caches()
