"""A deployment of the shop: a copy of its code, its servers' addresses, and the processes started on them."""

import contextlib
import itertools
import json
import shutil
import signal
import tempfile
import textwrap
from pathlib import Path

import redis

from shim import App
from tests.support.processes import Process
from tests.support.waiting import wait_until

PURE, BRIDGED, STANDALONE = "pure", "bridged", "standalone"
QUIET = ("--without-gossip", "--without-mingle", "--without-heartbeat")

# A task that ends during Celery's warm shutdown can miss its acknowledgement, and is then put back.
QUIESCE = """
from shop.celery import app
from tests.support.waiting import wait_until

node = {node!r}
for queue in ("celery", "reports"):
    assert app.control.cancel_consumer(queue, destination=[node], reply=True, timeout=60)
inspect = app.control.inspect([node], timeout=60)
wait_until(lambda: inspect.scheduled() == inspect.reserved() == inspect.active() == {{node: []}})
"""

_BYTECODE = tempfile.TemporaryDirectory()  # Compiling would otherwise be most of each process's life.


class Site(contextlib.ExitStack):
    """A `pure` process runs the code as it was before any swap. A `standalone` one cannot import Celery."""

    def __init__(self, folder, new_redis_url, broker_url=None, **settings):
        super().__init__()
        self.folder = Path(folder)
        for release in ("before", "now"):
            shutil.copytree(Path(__file__).with_name("shop"), self.folder / release / "shop")
        (self.folder / "uninstalled").mkdir()
        (self.folder / "uninstalled" / "sitecustomize.py").write_text(
            "import sys\nsys.modules['celery'] = None\n"
        )
        self.code = self.folder / "now"
        self.redis_url, books_url = new_redis_url(), new_redis_url()
        self.books = self.enter_context(redis.Redis.from_url(books_url, decode_responses=True))
        self.redis = self.enter_context(redis.Redis.from_url(self.redis_url))
        self.on_redis = broker_url is None
        self.env = {
            "SHOP_BROKER": broker_url or self.redis_url,
            "SHOP_RESULTS": self.redis_url,
            "SHOP_BOOKS": books_url,
            "SHOP_SETTINGS": json.dumps(settings),
            "SHIM_URL": "" if self.on_redis else self.redis_url,
            "SHIM_ALLOW_DATA_LOSS": "1",
            "C_FORCE_ROOT": "1",
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": _BYTECODE.name,
        }
        self._serials = itertools.count(1)
        self.processes = []

    def spawn(self, *args, mode=BRIDGED, **env):
        env = {**self.env, "SHIM_BRIDGE": "1" if mode == BRIDGED else "", **env}
        if mode == STANDALONE:
            env.setdefault("PYTHONPATH", str(self.folder / "uninstalled"))
        cwd = self.folder / "before" if mode == PURE else self.code
        self.processes.append(self.enter_context(Process(*args, cwd=cwd, env=env)))
        return self.processes[-1]

    def run(self, *args, code=0, **options):
        process = self.spawn(*args, **options)
        assert process.wait(120) == code, process.output()
        return process.output()

    def python(self, source, **options):
        return self.run("-c", source, **options)

    def shim(self, *args, **options):
        return self.run("-m", "shim", "-A", "shop", *args, **options)

    def console(self, mode=BRIDGED, **env):
        """A function that runs some lines in one long-lived process, and returns the value of the last."""
        number = next(self._serials)
        library = "celery" if mode == PURE else "shim.compat"
        process = self.spawn("-m", "tests.bridge.console", number, library, mode=mode, **env)

        def evaluate(source):
            self.books.rpush(f"ask:{number}", textwrap.dedent(source))
            wait_until(lambda: self.books.exists(f"answer:{number}") or process.popen.poll(), 120)
            answer = json.loads(self.books.lpop(f"answer:{number}") or "{}")
            assert "value" in answer, answer.get("error") or process.output()
            return answer["value"]

        return evaluate

    def swap(self, *modules):
        from shim.cli import main

        assert main(["swap", *(str(self.code / "shop" / f"{module}.py") for module in modules)]) == 0

    def swap_all(self):
        self.swap("celery", "billing", "reports", "errands", "load")

    def start_worker(self, program, *args, mode=BRIDGED, queues="celery,reports", **env):
        """`program` is celery or shim. It does not wait: see `ready`."""
        side = STANDALONE if mode == STANDALONE else program
        name = f"{side}{next(self._serials)}@test"
        flags = ("-n", name, "-c", "2", "-l", "info", "-Q", queues, *QUIET, *args)
        return self.spawn("-m", program, "-A", "shop", "worker", *flags, mode=mode, SHOP_SIDE=side, **env)

    def worker(self, *args, **options):
        return ready(self.start_worker(*args, **options))

    def retire(self, worker):
        """Stop one of Celery's workers as the guide says: no new messages, then idle, then SIGTERM."""
        args = worker.popen.args
        self.python(QUIESCE.format(node=args[args.index("-n") + 1]), mode=PURE)
        stop(worker)

    def sides(self, key, count=1):
        """Where a call has run, once it has run `count` times."""
        wait_until(lambda: self.books.llen(f"ran:{key}") >= count, message=f"{key} did not run")
        return self.books.lrange(f"ran:{key}", 0, -1)

    def core(self):
        return App(self.redis_url)

    def waiting_on_shim(self):
        return sum(size.ready + size.scheduled for size in self.core().queue_sizes_sync().values())

    def overview(self, **options):
        return json.loads(self.shim("route", "--json", **options))


def ready(worker):
    return worker.wait_for(" ready.", timeout=120)


def stop(*processes):
    for process in processes:
        process.signal(signal.SIGTERM)
    for process in processes:
        assert process.wait(120) == 0, process.output()
