"""`shim drain`: move what is left in Celery's queues."""

import argparse
import logging
import signal
import sys
import threading
from collections import Counter, defaultdict
from contextlib import closing

from shim import BrokerError
from shim.bridge.ops import presence
from shim.bridge.ops.drain import Drain, open_drain
from shim.cli.subjects import load_with_tasks
from shim.core.interface.queue import Selection
from shim.interop.backlog.sqs import is_sqs
from shim.interop.priority import Priorities
from shim.interop.protocols import CeleryApp

_SOONEST, _LATEST = 0.02, 0.5


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shim -A APP drain",
        description="Move the messages in Celery's queues to shim's, each once. It is safe to interrupt.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "-Q", "--queues", action="append", help="a,b (default: all that the app or its workers name)"
    )
    parser.add_argument("--follow", action="store_true", help="keep moving messages as they come")
    parser.add_argument(
        "--held",
        action="store_true",
        help="on Redis, take unacknowledged messages even though a Celery worker seems to be connected",
    )
    return parser


def main(argv: list[str], app_path: str | None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    chosen = [name.strip() for names in options.queues or () for name in names.split(",") if name.strip()]
    if options.queues and not chosen:
        parser.error("give -Q one or more queue names, separated by commas")
    if options.held and options.follow:
        parser.error(
            "--held cannot go with --follow: it would take the messages that a new Celery worker runs"
        )
    app = load_with_tasks(app_path)
    logging.basicConfig(format="%(message)s")
    wanted = Selection(chosen)
    queues = (
        wanted.among(presence.celery_queues(app) if wanted.patterns else ())
        if chosen
        else presence.celery_queues(app)
    )
    if not queues:
        parser.error("a pattern matches only queues that the app or a worker has named, so give their names")
    _ = Priorities(app).direction  # It is stored now, while broker_url is still Celery's.
    drain = open_drain(app, queues, options.held)
    print(f"{'Following' if options.follow else 'Draining'} {', '.join(queues)}.", flush=True)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    try:
        with closing(drain):
            (_follow if options.follow else _pass)(drain, totals, stopping)
    finally:
        _report(app, totals, drain.held)
    if stopping.is_set() and not options.follow:
        print("Interrupted. Run it again to move the rest.")
        return 130
    return 0


def _pass(drain: Drain, totals: dict[str, Counter[str]], stopping: threading.Event) -> bool:
    """Whether there was anything to move."""
    found = False
    for queue, counts in drain.batches():
        totals[queue] += counts
        found = True
        if stopping.is_set():
            break
    return found


def _follow(drain: Drain, totals: dict[str, Counter[str]], stopping: threading.Event) -> None:
    pause = 0.0
    while not stopping.wait(pause):
        try:
            pause = _SOONEST if _pass(drain, totals, stopping) else min(2 * pause + _SOONEST, _LATEST)
        except BrokerError as error:
            print(f"{error} Trying again.", file=sys.stderr, flush=True)
            pause = 2.0


def _report(app: CeleryApp, totals: dict[str, Counter[str]], held: int) -> None:
    for queue, counts in sorted(totals.items()):
        repeated = f", dropped {counts['repeated']:,} that shim already had" if counts["repeated"] else ""
        unreadable = f", could not read {counts['unreadable']:,}" if counts["unreadable"] else ""
        print(f"  {queue}: moved {counts['moved']:,}{repeated}{unreadable}")
    print(f"Moved {sum(counts['moved'] for counts in totals.values()):,} messages.")
    run = app.native.store.run
    if held and is_sqs(app):
        print(
            f"SQS hides about {held:,} more, which are delayed or held, such as a worker's ETAs. They return "
            "when it stops, or after the visibility timeout. Run this again then, or with --follow."
        )
    elif held:
        print(
            f"Celery's workers hold {held:,} more, such as those with an ETA. Stop them and run this again. "
            "If none is running, add --held."
        )
    elif running := run(presence.celery_workers()):
        print(
            f"{running[0].name} may hold more, such as those with an ETA. Run this again once it has stopped."
        )
    served = {queue for worker in run(presence.shim_workers()) for queue in worker.served.among(totals)}
    if unserved := sorted(
        name for name in totals if name not in served and not name.startswith("celery_delayed_")
    ):
        print(f"No shim worker serves {', '.join(unserved)} yet. Start one with -Q {','.join(unserved)}.")
