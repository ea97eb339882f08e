"""All that is known of one job."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from shim.contrib.monitor import contents, rows
from shim.contrib.monitor.labels import cut
from shim.contrib.monitor.rows import LONGEST, Row
from shim.contrib.monitor.search import LIVE, Filter, Scan, later_step
from shim.contrib.monitor.subject import Subject
from shim.contrib.monitor.workflow import Workflow, workflow
from shim.core.errors import PayloadError
from shim.core.interface.queue import (
    GATHER,
    App,
    Match,
    dead_letters,
    described,
    history,
    masking,
    queries,
    results,
    search,
)

_MOST_ATTEMPTS = 100
_MANY_LETTERS = 20_000
_STATES = {"SUCCESS": "succeeded", "FAILURE": "failed", "REVOKED": "aborted", "RETRY": "retrying"}
_USUAL_STATES = (*_STATES, "PENDING", "RECEIVED", "STARTED")


@dataclass
class ShownEnding:
    """From the stored result."""

    state: str = ""
    value: str | None = None
    reason: str = ""
    traceback: str = ""
    note: str = ""


@dataclass
class Detail:
    job: Row
    attempts: list[Row]
    """Oldest first."""
    result: str | None
    result_note: str
    is_dead: bool
    progress: dict[str, Any] | None = None
    workflow: Workflow = field(default_factory=Workflow)

    @property
    def is_live(self) -> bool:
        return self.job.state in LIVE

    @property
    def moment(self) -> str:
        """What happened, or will, at the job's time."""
        job = self.job
        if job.state == "running":
            return "Started"
        if job.state == "dead" or not (job.key or self.is_live):
            return "Ended"
        return "Last ran" if job.worker else "Due"

    def plain(self) -> dict[str, Any]:
        return {
            **self.job.plain(),
            "result": self.result,
            "progress": self.progress,
            "attempts": [row.plain() for row in self.attempts],
            "workflow": [row.plain() for row in self.workflow.steps],
        }


def detail(subject: Subject, job_id: str, *, with_workflow: bool = True) -> Detail | None:
    app, wanted = subject.native, Filter(ids=[job_id])
    scan, text_filter = Scan(app), wanted.text_filter()
    # The search follows the order in which a job moves, so it still finds one that moves meanwhile.
    live = _live(scan, wanted)
    attempts = list(islice(scan.attempts(text_filter, "", lambda entry: entry.id == job_id), _MOST_ATTEMPTS))
    attempts.sort(key=lambda row: (row.began, row.attempt), reverse=True)
    name = next((each.name for each in (live, *attempts) if each), None)
    ending = _native_ending(app, job_id, name) or _celery_ending(subject, job_id)
    # A job that is well has a letter only if its id was used before, which is not worth a long search.
    is_well = live or "succeeded" in (ending.state, *(row.state for row in attempts[:1]))
    letter = None
    if not is_well or ending.traceback or app.store.run(dead_letters.state()).kept <= _MANY_LETTERS:
        letter = next(scan.place("dead", job_id, text_filter, wanted, 1), None)
    known = [each for each in (live, letter, *attempts) if each]
    if not known and not ending.state:
        if not (live := later_step(app, job_id) if with_workflow else None):
            return None
        known = [live]

    endings = [each for each in (letter, *attempts[:1]) if each]
    job = live or max(endings, key=lambda row: row.at + (row is letter), default=Row(job_id, "", "", "", 0))
    job = Row(**vars(job))
    if not live and job.state != "dead":
        job.state, job.reason = ending.state or job.state, job.reason or ending.reason
    job.arguments = max(
        (row.arguments for row in known),
        key=lambda text: (text != rows.LAPSED, len(text)),
        default=job.arguments,
    )
    if job.state != "succeeded":
        # Only the worker knew what was hidden, so the result's copy of a traceback may quote it.
        kept = next((row.traceback for row in attempts if row.traceback), "")
        hides = letter and (
            letter.arguments == rows.LAPSED or app.store.run(dead_letters.holds_hidden(letter.key))
        )
        is_masked = hides or any(masking.MASK in text for text in (kept, job.reason))
        job.traceback = kept if is_masked else ending.traceback or kept
    job.masked()
    found = Detail(
        job, attempts[::-1], None if live else ending.value, ending.note, bool(letter) and not live
    )
    found.progress = _progress(subject, job_id)
    if with_workflow:
        found.workflow = workflow(app, job)
    return found


def _progress(subject: Subject, job_id: str) -> dict[str, Any] | None:
    app, report = subject.native, None
    with suppress(PayloadError):
        report = app.store.run(queries.progress(job_id))
    live = [job for _, job in app.store.run(queries.deliveries(job_id))]
    if report:
        percent, message, data = report.percent, report.message, report.data
    elif live and (record := subject.stored_result(job_id)[0]).get("status") not in (None, *_USUAL_STATES):
        from shim.interop.progress import percent_of

        # In bridged mode, `update_state` writes only to the result backend.
        message, data = str(record["status"]), record.get("result")
        percent = percent_of(data) or 0.0
    else:
        return None
    # The meta may quote a hidden argument, and only a live job still tells which those are.
    parts = [part for job in live for part in contents.read(app, job.kind, job.name, job.payload) or ()]
    hide = partial(masking.mask, hidden=contents.hidden_values(parts))
    shown = {"percent": percent, "message": message and hide(str(message))}
    if live and data is not None:
        shown["meta"] = cut(hide(described.describe(masking.mask_within(data, hide))), LONGEST)
    return shown


def _live(scan: Scan, wanted: Filter) -> Row | None:
    run, everything = scan.app.store.run, search.TextFilter()
    for state, delivery in run(queries.deliveries(wanted.ids[0], with_aborted=True)):
        row = rows.of_job(scan.app, Match(delivery.key, state, None, "", delivery))
        scan.waits.explain([row])
        holders = {"running": scan.running, "lost": scan.lost}.get(state)
        if holders and (held := next(holders(everything, wanted), None)):
            row.at, row.worker, row.reason = held.at, held.worker, held.reason
        elif row.state in ("lost", "aborted") and (runs := run(history.earlier_runs(delivery.id))):
            row.at, row.worker = runs[-1].ended, rows.worker_name(runs[-1].consumer)
            row.waited, row.took = max(runs[0].started - delivery.due, 0), runs[-1].ended - runs[-1].started
        return row
    return None


def _native_ending(app: App, job_id: str, name: str | None) -> ShownEnding | None:
    stored, _ = app.store.run(queries.status(job_id))
    if not stored:
        return None
    try:
        if stored[:1] != results.SUCCEEDED:
            error = results.error_of(job_id, stored)
            state = "aborted" if stored[:1] == results.ABORTED else "failed"
            return ShownEnding(state, None, f"{error.type}: {error.message}", error.traceback)
        if name is None or name not in app.tasks:
            return ShownEnding("succeeded", note="Its task is no longer known, so its result is not shown.")
        if name == GATHER:  # It has no type of its own to hide a member's secret.
            return ShownEnding("succeeded", note="Its result lists those of its members.")
        value = results.value_of(job_id, stored)
        return ShownEnding("succeeded", cut(rows.shown_as(app.tasks[name], "return", value), LONGEST))
    except PayloadError as error:
        return ShownEnding(note=str(error))


def _celery_ending(subject: Subject, job_id: str) -> ShownEnding:
    record, note = subject.stored_result(job_id)
    state, value = _STATES.get(str(record.get("status")), ""), record.get("result")
    if state == "succeeded":
        return ShownEnding(state, cut(masking.mask(json.dumps(value, ensure_ascii=False)), LONGEST))
    reason = _celery_reason(value) if state and isinstance(value, dict) else ""
    return ShownEnding(
        state, None, cut(masking.mask(reason), LONGEST), str(record.get("traceback") or ""), note
    )


def _celery_reason(stored: dict[str, Any]) -> str:
    """Celery stores an exception's arguments, which read here as `str` of an exception gives them."""
    message = stored.get("exc_message")
    text = str(Exception(*message)) if isinstance(message, list) else message
    return ": ".join(str(each) for each in (stored.get("exc_type"), text) if each)
