"""How each queue is started: default settings, one executing process, results stored."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path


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


def _with_older(contestant: Contestant, name: str, folder: str) -> Contestant:
    """`benchmarks/run` fills the folder."""
    return replace(
        contestant, name=name, env={**contestant.env, "PYTHONPATH": str(Path(sys.prefix, "older", folder))}
    )


_LEAN = "--without-gossip --without-mingle --without-heartbeat"

CELERY = _celery_api("Celery 5.7", "celery", "-m celery -A {module} worker -c 1")
COMPAT = _celery_api("shim compat", "shim.compat", "-m shim -A {module} worker -c 1")
NATIVE = Contestant("shim native", "benchmarks.queues.native", "-m shim -A {module} worker", has_bulk=True)
ARDIQ = Contestant("ArdiQ", "benchmarks.queues.with_ardiq", "-m ardiq run {module}:app", has_bulk=True)
BRIDGED = _celery_api("shim bridged", "shim.compat", COMPAT.worker, SHIM_BRIDGE="1")
FLOOR = _floor("Floor, a round trip a job", 1)
CELERY_56 = _with_older(CELERY, "Celery 5.6", "celery-5.6")
BRIDGED_56 = _with_older(BRIDGED, "shim bridged, on Celery 5.6", "celery-5.6")

ALL = [
    CELERY_56,
    CELERY,
    _celery_api(
        "Celery 5.7, tuned", "celery", f"-m celery -A {{module}} worker -P solo {_LEAN}", BENCH_TUNED="1"
    ),
    _celery_api("potatoq", "potatoq", "-m potatoq -A {module} worker -c 1 --max-tasks-per-child 1000000"),
    Contestant("Dramatiq", "benchmarks.queues.with_dramatiq", "-m dramatiq {module} --processes 1"),
    Contestant("taskiq", "benchmarks.queues.with_taskiq", "-m taskiq worker {module}:broker --workers 1"),
    ARDIQ,
    BRIDGED_56,
    BRIDGED,
    _with_older(COMPAT, "shim compat, on redis-py 4.6", "redis-py-4.6"),
    COMPAT,
    _with_older(NATIVE, "shim native, on redis-py 4.6", "redis-py-4.6"),
    NATIVE,
    FLOOR,
    _floor("Floor, batched", 200),
]
