"""What surrounds each job's async code, where jobs share an event loop."""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress


def async_scope() -> AbstractAsyncContextManager[object]:
    has_django = "django.db" in sys.modules and sys.modules["django.conf"].settings.configured
    return _own_django_thread() if has_django else nullcontext()


@asynccontextmanager
async def _own_django_thread() -> AsyncIterator[None]:
    """Django would run all jobs' queries on one thread and connection. Here each gets its own."""
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(_close_django_connections)()


def _close_django_connections() -> None:
    from django.core.cache import close_caches
    from django.db import Error, connections

    for database in connections.all(initialized_only=True):
        with suppress(Error):  # A connection that is broken is closed already.
            database.close()
    close_caches()
