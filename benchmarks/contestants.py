"""How each queue is started: default settings, one executing process, results stored."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Contestant:
    name: str
    module: str
    worker: str
    """Arguments for Python. `{module}` is filled in."""
    env: dict[str, str] = field(default_factory=dict)
    has_bulk: bool = False
    is_floor: bool = False


def _celery_api(name: str, api: str, worker: str, **env: str) -> Contestant:
    return Contestant(name, "benchmarks.queues.celery_api", worker, {"BENCH_API": api, **env})


def _floor(name: str, batch: int) -> Contestant:
    return Contestant(
        name, "benchmarks.queues.floor", "-m {module}", {"BENCH_BATCH": str(batch)}, batch > 1, True
    )


_LEAN = "--without-gossip --without-mingle --without-heartbeat"

CELERY = _celery_api("Celery", "celery", "-m celery -A {module} worker -c 1")
COMPAT = _celery_api("shim compat", "shim.compat", "-m shim -A {module} worker -c 1")
NATIVE = Contestant("shim native", "benchmarks.queues.native", "-m shim -A {module} worker", has_bulk=True)
ARDIQ = Contestant("ArdiQ", "benchmarks.queues.with_ardiq", "-m ardiq run {module}:app", has_bulk=True)

ALL = [
    CELERY,
    _celery_api(
        "Celery, tuned", "celery", f"-m celery -A {{module}} worker -P solo {_LEAN}", BENCH_TUNED="1"
    ),
    _celery_api("potatoq", "potatoq", "-m potatoq -A {module} worker -c 1 --max-tasks-per-child 1000000"),
    Contestant("Dramatiq", "benchmarks.queues.with_dramatiq", "-m dramatiq {module} --processes 1"),
    Contestant("taskiq", "benchmarks.queues.with_taskiq", "-m taskiq worker {module}:broker --workers 1"),
    ARDIQ,
    _celery_api("shim bridged", "shim.compat", COMPAT.worker, SHIM_BRIDGE="1"),
    COMPAT,
    NATIVE,
    _floor("Floor, a round trip a job", 1),
    _floor("Floor, batched", 200),
]
