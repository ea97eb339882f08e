import asyncio
import contextlib
import uuid

import pytest

from shim import App
from tests.core import sample
from tests.support.waiting import eventually


@pytest.fixture
def new_app(redis_url):
    return lambda **options: App(redis_url, **{"namespace": uuid.uuid4().hex, **options})


@pytest.fixture
def app(new_app):
    return new_app()


@pytest.fixture(params=["redis", "memory"])
def any_app(request, new_app):
    """The same behaviour on a real server and on the embedded engine."""
    return new_app() if request.param == "redis" else App("memory://")


@pytest.fixture
async def work():
    """`await work(app)` runs a worker inside the test until it ends."""
    workers = []

    async def start(app, **options):
        before = len(await app.workers())
        workers.append(worker := asyncio.create_task(app.run(**options)))

        async def has_joined():
            return worker.done() or len(await app.workers()) > before

        await eventually(has_joined)
        return worker.result() if worker.done() else worker

    yield start
    for worker in workers:
        worker.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await worker


class Site:
    """The sample app here, worker processes for it, and a folder through which its tasks talk to the test."""

    def __init__(self, url, folder, spawn):
        self.folder = folder
        self.env = {"SAMPLE_URL": url, "SAMPLE_NAMESPACE": uuid.uuid4().hex, "SAMPLE_FOLDER": str(folder)}
        self.app, self.tasks = sample.build(*self.env.values())
        self._spawn = spawn

    def worker(self, *flags, ready=1, env=None, program=("-m", "shim")):
        command = (*program, "-A", "tests.core.sample:app", "worker", *flags)
        process = self._spawn(*command, env={**self.env, **(env or {})})
        return process.wait_for("is ready", ready) if ready else process

    def notes(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def open(self, gate):
        (self.folder / gate).touch()


@pytest.fixture
def new_site(tmp_path, spawn):
    return lambda url: Site(url, tmp_path, spawn)


@pytest.fixture
def site(new_site, redis_url):
    return new_site(redis_url)


@pytest.fixture(params=["asyncio", "prefork"])
def pool(request):
    return f"--pool={request.param}"
