"""What `shim doctor` looks for. Each problem comes with its fix."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from shim.contrib.monitor import outbox, schedules
from shim.contrib.monitor.labels import counted, relative
from shim.contrib.monitor.snapshot import Snapshot, snapshot
from shim.contrib.monitor.subject import Subject
from shim.core.errors import BrokerError, ConfigError
from shim.core.interface.queue import Store, fleet, queries, search

_NEARLY_FULL = 0.85
_OUTBOX_STUCK = 60.0
_MOST_NAMES = 20
_RECENT = 7 * 86400


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    check: str
    message: str
    fix: str = ""


def checkup(subject: Subject) -> Iterator[Finding]:
    """A check that cannot go on says why, and is the last."""
    try:
        if subject.celery:
            yield from (findings := list(_settings(subject)))
            if any(each.level == "error" for each in findings):
                return
            subject.celery.loader.import_default_modules()
            subject.celery.finalize()
        yield from _outboxes(subject)
        yield from _server(subject.native.store)
        state = snapshot(subject.native)
        yield from _or_fine(queue_findings(state), "queues", "Every queue that holds jobs has a worker.")
        yield from _or_fine(_names(subject), "tasks", "No job waits for a task that its workers lack.")
        yield from _leftovers(subject, state)
    except (BrokerError, ConfigError) as error:
        message, _, fix = str(error).rpartition(". ")
        check = "connection" if isinstance(error, BrokerError) else "settings"
        yield Finding("error", check, f"{message}." if message else fix, fix if message else "")


def _or_fine(findings: Iterator[Finding], check: str, message: str) -> list[Finding]:
    return list(findings) or [Finding("ok", check, message)]


def _settings(subject: Subject) -> Iterator[Finding]:
    from shim.compat._mode import select
    from shim.interop.support.checks import refused_settings

    refusals = refused_settings(subject.celery.conf)
    for refusal in refusals:
        message, _, fix = refusal.partition(". ")
        if select.is_bridged():
            yield Finding("warning", "settings", f"Once SHIM_BRIDGE is unset: {message}.", fix)
        else:
            yield Finding("error", "settings", f"{message}.", fix)
    if not refusals:
        yield Finding("ok", "settings", "No setting is refused.")


def _server(store: Store) -> Iterator[Finding]:
    info = store.server_info()
    if "redis_version" not in info or "maxmemory_policy" not in info:
        fix = "Allow this user INFO, or check by hand: version 7 or newer, appendonly yes, and noeviction."
        yield Finding("warning", "server", "Redis does not tell its version and settings.", fix)
        return
    name = (
        f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}"
    )
    if int(info["redis_version"].partition(".")[0]) < 7:
        yield Finding("error", "version", f"{name} cannot run shim's scripts.", "Upgrade to 7.0 or newer.")
    else:
        yield Finding("ok", "version", f"{name} at {store.address}.")
    if info.get("role") == "slave":
        yield Finding("error", "role", "This server is a replica.", "Point the URL at its primary.")
    yield _persistence(store, info)
    yield from _memory(info)


def _persistence(store: Store, info: dict[str, str]) -> Finding:
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        fix = "Free space on its disk, and see its log."
        return Finding("error", "persistence", "Redis cannot write to its disk, and may refuse jobs.", fix)
    if info.get("aof_enabled") == "1":
        return Finding("ok", "persistence", "The append-only file is on.")
    try:
        snapshots = store.run(queries.takes_snapshots())
    except BrokerError:  # Hosted servers often have no CONFIG.
        snapshots = True
    lost = "the jobs since its last snapshot" if snapshots else "every job"
    fix = "Run CONFIG SET appendonly yes, and put appendonly yes in redis.conf."
    return Finding("warning", "persistence", f"If Redis crashes, it loses {lost}.", fix)


def _memory(info: dict[str, str]) -> Iterator[Finding]:
    policy, limit = info["maxmemory_policy"], int(info.get("maxmemory", 0))
    fix = "Set maxmemory-policy to noeviction, and keep any cache on another server."
    if policy == "noeviction":
        yield Finding("ok", "eviction", "Redis evicts nothing.")
    elif not limit:
        message = f"maxmemory-policy is {policy}, which deletes keys once a maxmemory is set."
        yield Finding("warning", "eviction", message, fix)
    elif policy.startswith("allkeys-"):
        yield Finding("error", "eviction", f"When full, {policy} deletes waiting jobs.", fix)
    else:
        yield Finding("warning", "eviction", f"When full, {policy} deletes results and dead letters.", fix)
    if limit and (used := int(info["used_memory"]) / limit) > _NEARLY_FULL:
        fix = "Raise maxmemory, add workers, or keep results for less time."
        yield Finding(
            "warning", "memory", f"Redis uses {used:.0%} of maxmemory. When full it refuses jobs.", fix
        )


def queue_findings(state: Snapshot) -> Iterator[Finding]:
    for queue in state.queues:
        holds = f"The queue {queue.name} holds {counted(queue.waiting, 'job')}"
        if queue.waiting and not queue.workers:
            fix = f"Start one with: shim -A APP worker -Q {shlex.quote(queue.name)}"
            yield Finding("error", "queues", f"{holds}, and no worker reads it.", fix)
        elif queue.paused:
            fix = f"Resume it with: shim -A APP resume {shlex.quote(queue.name)}"
            yield Finding("warning", "queues", f"{holds}, and is paused.", fix)
    if not state.workers and not any(queue.waiting for queue in state.queues):
        yield Finding("warning", "queues", "No worker is running.", "Start one with: shim -A APP worker")


def _names(subject: Subject) -> Iterator[Finding]:
    run, known = subject.native.store.run, dict[str, set[str]]()
    counts = run(search.count_names())
    for worker in run(fleet.roster()):
        for queue in worker.served.among({queue for _, queue, _ in counts}):
            known.setdefault(queue, set()).update(worker.info["tasks"])
    unknown = Counter[tuple[str, str]]()
    for (name, queue, kind), count in counts.items():
        if kind in ("native", "celery") and queue in known and name not in known[queue]:
            unknown[name, queue] += count
    for (name, queue), count in unknown.most_common(_MOST_NAMES):
        yield Finding(
            "error",
            "tasks",
            f"No worker on the queue {queue} knows {name}, and it has {counted(count, 'job')} there.",
            "Deploy workers that import its module, or correct the name where it is sent. "
            "After 15 minutes such jobs become dead letters, which can be replayed.",
        )


def _outboxes(subject: Subject) -> Iterator[Finding]:
    """It comes before Redis's checks, since rows pile up while Redis is away."""
    backlogs = outbox.backlogs(subject)
    for each in backlogs:
        if each.error:
            yield Finding(
                "error", "outbox", each.notes()[0], "Check the database, and create or migrate the table."
            )
            continue
        if each.oldest_wait > _OUTBOX_STUCK:
            fix = "Check that Redis is up, and that a shim worker runs and imports the outbox. See its log."
            yield Finding("error", "outbox", each.waiting_note(), fix)
        else:
            yield Finding("ok", "outbox", each.waiting_note())
        if each.set_aside:
            fix = "See why with `shim outbox list`, then retry or discard them."
            yield Finding("warning", "outbox", each.set_aside_note(), fix)
        for name, count in each.of_others.items():
            message = (
                f"{counted(count, 'call')} in the outbox in {each.database} have waited long for {name}."
            )
            fix = (
                f"Run that app's workers. If it is this app under another address: shim outbox adopt '{name}'"
            )
            yield Finding("warning", "outbox", message, fix)
    if outbox.is_unswept(subject.native):
        message = "This app has an outbox, and no running worker sweeps it."
        fix = (
            "Make the Outbox, or set Django up, in a module that workers import. If they do, see their logs."
        )
        yield Finding("warning", "outbox", message, fix)


def _leftovers(subject: Subject, state: Snapshot) -> Iterator[Finding]:
    for each in schedules.schedules(subject):
        # An entry that only its last run tells of may since have been removed.
        if each.next_run and each.is_overdue(state.now) and each.source != "scheduler":
            fix = "Start a worker." if each.source == "cron" else "Start beat with: shim -A APP beat"
            message = f"The schedule {each.name} was due {relative(each.next_run, state.now)}."
            yield Finding("warning", "schedules", message, fix)
    if state.dead:
        fix = "See them with `shim dead list`, then replay or discard them."
        message = f"{counted(state.dead, 'job')} failed for good."
        if state.without_verdict:
            message += f" {state.without_verdict:,} never got a verdict, and will be kept until you act."
        yield Finding("warning", "dead letters", message, fix)
    if state.now - state.overflowed < _RECENT:
        fix = "Letters outgrew their room. Mend what fails, replay or discard sooner, or lower keep_letters."
        yield Finding("warning", "trimmed letters", state.trim_note, fix)
    elif state.trimmed:
        yield Finding("ok", "trimmed letters", state.trim_note)
