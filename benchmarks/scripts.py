"""Redis's CPU time for a job's life, with and without each step by which the Lua scripts are prepared.

Run it with `python -m benchmarks.scripts`. A step that saves less than 3% is not worth having.
"""

import statistics
import tempfile
import types
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest import mock

from shim import App
from shim.core.model import outcome
from shim.core.model.effects import Envelope, Put, Result
from shim.core.ops import transitions
from shim.core.redis import scripts
from shim.core.worker.consumer import Consumer
from tests.support.servers import RedisServer

ROUNDS, JOBS = 25, 640


def without_shortcuts(files: Any = scripts._files) -> dict[Path, str]:
    return {path: "" if "shortcut" in path.name else text for path, text in files().items()}


VARIANTS: dict[str, dict[str, Any]] = {
    "as shipped": {"_DEFERRED": scripts._DEFERRED},
    "no shortcuts": {"_files": without_shortcuts},
    "no shortcuts, and nothing deferred": {
        "_files": without_shortcuts,
        "_DEFERRED": f"{scripts._DEFERRED}\ndeferred()",
    },
}


def cost(server: RedisServer, batch: int, changes: dict[str, Any]) -> float:
    """Microseconds inside scripts to enqueue, claim and settle a job."""
    client, app = server.client(), App(server.url())
    host: Any = types.SimpleNamespace(app=app, resources=None)
    consumer = Consumer(host, "worker", "consumer", ["default"], 60)
    client.flushall()
    with mock.patch.multiple(scripts, **changes):
        scripts.load.cache_clear()
        for name in ("enqueue", "exchange"):
            client.script_load(scripts.load(name).source)
        client.config_resetstat()
        for start in range(0, JOBS, batch):
            jobs = (
                Envelope(f"{number:032}", "noop", "default", b"") for number in range(start, start + batch)
            )
            app.store.run(transitions.enqueue([Put(job) for job in jobs]))
        while attempts := app.store.run(consumer.exchange(batch)):
            for attempt in attempts:
                consumer.settle(attempt, outcome.finished([Result(attempt.delivery.id, b"s", 60)]))
    return float(client.info("commandstats")["cmdstat_evalsha"]["usec"] / JOBS)


def main() -> None:
    costs: dict[tuple[str, int], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        for _ in range(ROUNDS):
            for name, changes in VARIANTS.items():
                for batch in (1, 32):
                    costs[name, batch].append(cost(server, batch, changes))
    print("| µs in Redis for a job | singly | in batches of 32 |\n|---|--:|--:|")
    for name in VARIANTS:
        print(
            f"| {name} | {statistics.median(costs[name, 1]):.1f} | {statistics.median(costs[name, 32]):.1f} |"
        )


if __name__ == "__main__":
    main()
