"""`shim pause` and `shim resume`: keep workers from starting a queue's jobs, or let them again."""

import sys

from shim.cli.arguments import given_text, parser_for
from shim.cli.output import print_json, printable
from shim.cli.subjects import load_subject
from shim.contrib.monitor.labels import counted
from shim.contrib.monitor.snapshot import Queue, snapshot

_PURPOSES = {
    "pause": "Keep workers from starting the queues' jobs. Running jobs finish, and sends still succeed.",
    "resume": "Let workers start the jobs of queues that were paused.",
}


def main(action: str, argv: list[str], app_path: str | None) -> int:
    parser = parser_for(action, _PURPOSES[action])
    parser.add_argument("queues", nargs="*", type=given_text, metavar="QUEUE")
    parser.add_argument("--all", action="store_true", help="every queue that `status` lists")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_intermixed_args(argv)
    if bool(options.queues) == options.all:
        parser.error(f"say which to {action}: give the names of queues, or --all")
    subject, is_pause = load_subject(app_path), action == "pause"
    known = {queue.name: queue for queue in snapshot(subject.native).queues}
    names = options.queues or [name for name, queue in known.items() if is_pause or queue.paused]
    for name in names:
        subject.native.pause_sync(name, is_pause)
    if options.json:
        print_json({f"{action}d": names})
    else:
        said = [_outcome(known.get(name) or Queue(name=name), is_pause) for name in names]
        print("\n".join(map(printable, said)) or f"There is no queue to {action}.")
    notes = [f"{name!r} has no jobs and no worker. Check its name." for name in names if name not in known]
    if is_pause and subject.is_migrating():
        notes.append("Tasks that are routed to Celery still run there.")
    for note in notes:
        print(f"shim: {note}", file=sys.stderr)
    return 0


def _outcome(before: Queue, is_pause: bool) -> str:
    if is_pause:
        return f"Paused {before.name}. {counted(before.running, 'running job')} will finish."
    if not before.paused:
        return f"{before.name} was not paused."
    return f"Resumed {before.name}, with {counted(before.ready, 'ready job')}."
