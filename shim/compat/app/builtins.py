"""The tasks that every app has. They import the canvas when they run, as most producers never need it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from shim.compat._send.callbacks import call_directly

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task


def add_builtin_tasks(app: Celery) -> None:
    def backend_cleanup() -> None:
        app.backend.cleanup()

    def accumulate(*args: Any, index: int | None = None, **kwargs: Any) -> object:
        return args if index is None else args[index]

    def map(task: dict[str, Any], it: Iterable[Any]) -> list[object]:
        return starmap(task, ((item,) for item in it))

    def starmap(task: dict[str, Any], it: Iterable[Any]) -> list[object]:
        signature = app.signature(task)
        return [call_directly(signature, args) for args in it]

    def chunks(task: dict[str, Any], it: Iterable[Any], n: int) -> object:
        from shim.compat import canvas

        return canvas.chunks.apply_chunks(task, it, n, app=app)

    def chord(*args: Any, header: Any, body: Any, kwargs: Any = None) -> object:
        """Beat sends a chord by this name, since an entry holds only a name and arguments."""
        from shim.compat import canvas

        return canvas.chord(header, body, app=app).apply_async(args, kwargs)

    def chord_unlock(task: Task, *args: Any, **kwargs: Any) -> None:
        from shim.compat.canvas._runtime import celery_chords

        celery_chords.unlock(task, *args, **kwargs)

    # Only Celery sends this one, for chords that it began on a result backend that must be polled.
    polling: dict[str, Any] = {"bind": True, "max_retries": None, "ignore_result": True}
    app.task(name="celery.chord_unlock", shared=False, lazy=False, **polling)(chord_unlock)
    plain: list[Callable[..., object]] = [backend_cleanup, accumulate, map, starmap, chunks, chord]
    for function in plain:
        app.task(name=f"celery.{function.__name__}", shared=False, lazy=False)(function)
