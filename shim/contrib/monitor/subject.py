"""The app that is being watched, whether native, compat or bridged."""

import json
from functools import cached_property
from signal import SIGTERM
from typing import Any

from shim.contrib.monitor.search import later_step
from shim.core.errors import ConfigError
from shim.core.interface.queue import App, queries, transitions
from shim.interop.redis_backend import is_kind


class Subject:
    def __init__(self, app: Any) -> None:
        if not isinstance(app, App) and not hasattr(type(app), "native"):
            raise ConfigError(
                f"{app!r} is not shim's. Give an App, or swap its import: from shim.compat import Celery"
            )
        self.celery: Any = None if isinstance(app, App) else app
        self._app = app

    @cached_property
    def native(self) -> App:
        return self._app.native if self.celery else self._app  # type: ignore[no-any-return]

    def is_migrating(self) -> bool:
        if not self.celery:
            return False
        from shim.bridge.ops import routes
        from shim.compat._mode import select

        return select.is_bridged() or self.native.store.run(routes.read()).started

    def abort(self, job_id: str) -> bool:
        """End the job, waiting or running. False if it had already ended."""
        run = self.native.store.run
        kinds = {delivery.kind for _, delivery in run(queries.deliveries(job_id))}
        if kinds == {"native"}:
            return self.native.job(job_id).abort_sync()
        step = later_step(self.native, job_id) if self.celery and not kinds else None
        is_later_step = step is not None and step.state != "aborted"
        if is_later_step or (kinds and self.celery):
            from shim.interop import revoke

            # `control.revoke` would read the stored result, and so might unpickle.
            return revoke.end_jobs(self.celery, [job_id], SIGTERM)[0] or is_later_step
        return bool(kinds) and run(transitions.revoke([job_id], signal=SIGTERM))[0]

    def stored_result(self, job_id: str) -> tuple[dict[str, Any], str]:
        """A Celery task's record, or why it is not read. The backend's own decoding may unpickle."""
        if not self.celery:
            return {}, ""
        try:
            backend = self.celery.backend
            if is_kind(backend, "DisabledBackend"):
                return {}, ""
            if not is_kind(backend, "RedisBackend"):
                return (
                    {},
                    f"Results are read only from Redis, and this app's are in {type(backend).__name__}.",
                )
            stored = backend.get(backend.get_key_for_task(job_id))
        except Exception as error:  # The error's message may quote a URL.
            return {}, f"The result backend could not be read ({type(error).__name__})."
        try:
            record = json.loads(stored or "{}")
        except (ValueError, RecursionError):
            record = None
        return (
            (record, "")
            if isinstance(record, dict)
            else ({}, "The result is not plain JSON, so it is not read.")
        )
