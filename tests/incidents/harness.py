"""What a scenario imports, besides the parity harness."""

import json
import time

import pytest
from celery import Celery

from tests.parity.harness import BRIDGED, SHIM, WAIT, app, note, notes
from tests.support.servers import RedisServer

shared_worker = pytest.mark.usefixtures("worker")


def report(path):
    return pytest.mark.report(f"https://github.com/{path}")


def limit(value, reason, error):
    """A case that shim refuses on purpose. The excuse holds only if the failure has the text `error`."""
    return pytest.param(value, marks=pytest.mark.limit(reason, error))


def cases(argument, **named):
    return pytest.mark.parametrize(argument, list(named.values()), ids=list(named))


@app.task
def echo(value=None):
    return value


@app.task
def fails(message="on purpose"):
    raise ValueError(message)


@app.task(bind=True)
def held(self):
    """Runs until the scenario calls `release`."""
    note(self.request.id, "started")
    notes(f"release-{self.request.id}", 1)
    return "released"


def release(result):
    note(f"release-{result.id}", True)


@app.task
def naps(seconds):
    time.sleep(seconds)
    return "rested"


def new_app(settings):
    made = Celery("site", set_as_current=False)
    made.conf.update(settings)
    return made


def _path(function):
    return f"{function.__module__}:{function.__name__}" if function else ""


class Site:
    """A Redis, an app and workers that one scenario has to itself. The app has every scenario's tasks."""

    def __init__(self, stack, start_worker, folder):
        self.folder, self.stack, self._start_worker = folder, stack, start_worker
        self.server = stack.enter_context(RedisServer(folder / "redis"))
        self.redis = self.server.client()
        self.settings = {"broker_url": self.server.url(), "result_backend": self.server.url()}
        self._app = None
        if BRIDGED:
            from shim import App
            from shim.bridge.ops import routes

            App(self.server.url()).store.run(routes.put("*", 100))

    @property
    def app(self):
        """Change `settings` before this is first used."""
        if not self._app:
            self._app = new_app(self.settings)
            if consumer := not SHIM and getattr(self._app.backend, "result_consumer", None):
                # Celery's results unsubscribe when collected, and would wait for a Redis that has gone.
                self.stack.callback(setattr, consumer, "_pubsub", None)
        return self._app

    def send(self, task, *args, **options):
        return self.app.tasks[task.name].apply_async(args, **options)

    def run(self, task, *args, **options):
        return self.send(task, *args, **options).get(timeout=WAIT)

    def worker(self, *flags, prepare=None, configure=None, env=None, ready="ready."):
        """`prepare()` and `configure(app)` run in the main process, before the worker starts."""
        modules = sorted({task.__module__ for task in app.tasks.values() if "incidents" in task.__module__})
        env = {
            "PARITY_MODULES": json.dumps(modules),
            "INCIDENT_SETTINGS": json.dumps(self.settings),
            "INCIDENT_PREPARE": _path(prepare),
            "INCIDENT_CONFIGURE": _path(configure),
            **(env or {}),
        }
        return self._start_worker("tests.incidents.site_app:app", *flags, env=env, ready=ready)
