"""What `shim_queue` does for the Celery side of a compat app."""

import contextlib
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from shim.core.errors import ConfigError
from shim.core.interface.queue import App, Delivery, Outgoing
from shim.interop import messages, task_options
from shim.interop.summary import peek


def of(native: App, enqueued: list[Outgoing], is_required: bool) -> "CompatApp | None":
    app = getattr(native.guest, "app", None)
    if not hasattr(app, "shim_bridge"):
        return CompatApp(app, enqueued)
    if is_required:
        raise ConfigError(
            "shim_queue cannot serve a bridged app, whose calls may go to Celery's broker. "
            "Unset SHIM_BRIDGE for the tests, or pass app.native to test only native jobs."
        )
    return None


class CompatApp:
    def __init__(self, app: Any, enqueued: list[Outgoing]) -> None:
        self._app, self._enqueued = app, enqueued
        self._last_runs: dict[str, datetime] = {}
        self._has_imported = False

    @contextlib.contextmanager
    def in_memory(self) -> Iterator[None]:
        """Results go to the queue's engine, whichever backend the settings name."""
        from shim.compat import signals
        from shim.compat.backends.rpc import RPCBackend

        app, backend = self._app, self._app._backend
        if app.backend_cls or app.conf.result_backend:
            app._backend = RPCBackend(app)
        signals.after_task_publish.connect(self._note)
        try:
            yield
        finally:
            signals.after_task_publish.disconnect(self._note)
            app._backend = backend

    def _note(self, sender: str, body: Any, headers: dict[str, Any], routing_key: str, **_: object) -> None:
        self._enqueued.append(Outgoing(headers["id"], sender, routing_key, tuple(body[0]), body[1], headers))

    def prepare(self) -> None:
        if not self._has_imported:  # Under Django this also runs the system checks, which are slow.
            self._app.loader.import_default_modules()
            self._has_imported = True
        task_options.register_aliases(self._app)

    def is_retry(self, job: Delivery) -> bool:
        return job.kind == messages.KIND and bool(peek(job.payload)[0].get("retries"))

    def fire_beat(self) -> list[float]:
        """Send the entries of `beat_schedule` that are due. Gives the time of each one's next run."""
        from shim.compat.schedules import maybe_schedule

        app, times = self._app, []
        for name, entry in (app.conf.beat_schedule or {}).items():
            schedule = maybe_schedule(entry["schedule"], entry.get("relative", False), app)
            is_due, wait = schedule.is_due(self._last_runs.setdefault(name, app.now()))
            if is_due:
                self._last_runs[name] = app.now()
                call = app.signature(entry["task"], entry.get("args"), entry.get("kwargs"))
                call.apply_async(**entry.get("options", {}))
            times.append(time.time() + wait)
        return times
