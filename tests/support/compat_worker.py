"""A bare prefork worker for a compat app."""

import logging
import pkgutil

from shim.compat import _state
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.supervisor import Supervisor


def serve(app_path, *flags):
    def flag(name, default):
        return flags[flags.index(name) + 1] if name in flags else default

    app = pkgutil.resolve_name(app_path)
    app.log.setup(loglevel=getattr(logging, flag("-l", "info").upper()))
    app.loader.init_worker()
    app.set_current()
    app.set_default()
    app.amqp.queues.select(flag("-Q", None))
    app.native.runners["celery"].prepare()
    _state._set_task_join_will_block(True)
    settings = WorkerSettings(list(app.amqp.queues.consume_from), int(flag("-c", 1)))
    Supervisor(app.native, settings).run(lambda: print("ready.", flush=True))
