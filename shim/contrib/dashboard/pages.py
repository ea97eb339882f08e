"""The pages. Each runs in a thread, and only reads."""

import math
from dataclasses import astuple
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from shim.contrib.dashboard.banners import MOST_OVERDUE, banners
from shim.contrib.dashboard.render import back, link, page
from shim.contrib.monitor.detail import detail
from shim.contrib.monitor.schedules import lacks_beat, schedules
from shim.contrib.monitor.search import STATES, Filter, search
from shim.contrib.monitor.snapshot import snapshot
from shim.contrib.monitor.subject import Subject
from shim.contrib.monitor.tasks import PERCENTS, task_figures
from shim.contrib.prometheus import QueueCollector
from shim.core.interface.queue import Totals, fleet, history, queries

# Each range has the seconds that it covers, and the seconds of one of its points.
_RANGES = {"15m": (900, 10), "1h": (3600, 30), "6h": (21_600, 180), "24h": (86_400, 600)}
_LIMIT, _LONG_LIMIT = 50, 500
_SEARCH_SECONDS = 0.5
_MOST_BY_TASK = 2000


def _subject(request: Request) -> Subject:
    return request.app.state.subject  # type: ignore[no-any-return]


def overview(request: Request) -> Response:
    app = _subject(request).native
    shown = name if (name := request.query_params.get("range", "")) in _RANGES else "15m"
    state, (seconds, step) = snapshot(app, MOST_OVERDUE), _RANGES[shown]
    pulse = app.store.run(history.pulse(int(state.now) - seconds, int(state.now), step))
    return page(
        request,
        "overview",
        state=state,
        ranges=_RANGES,
        shown=shown,
        recent=Totals(*map(sum, zip(*map(astuple, pulse.values()), strict=True))),
        series=_series(pulse, step, state.now),
        banners=banners(_subject(request), state),
        failures=search(app, Filter("failed"), 5, _SEARCH_SECONDS).rows,
    )


def _series(pulse: dict[int, Totals], step: int, now: float) -> dict[str, list[Any]]:
    """Rates are for a minute. The newest point is left out until enough of it has passed."""
    points = [
        (at, min(now - at, step), counts) for at, counts in pulse.items() if now - at >= history.BEAT / 2
    ]
    rates = {
        state: [round(getattr(counts, state) * 60 / seconds, 2) for _, seconds, counts in points]
        for state in ("succeeded", "failed", "retrying")
    }
    waits = [round(each.wait_ms / each.attempts) / 1000 if each.attempts else None for _, _, each in points]
    return {"time": [at for at, _, _ in points], **rates, "wait": waits}


def jobs(request: Request) -> Response:
    subject, given = _subject(request), request.query_params
    wanted = Filter(
        given.get("state", ""), given.get("task", ""), given.get("queue", ""), given.get("q", "").strip()
    )
    if (
        len(wanted.text) >= 16
        and " " not in wanted.text
        and detail(subject, wanted.text, with_workflow=False)
    ):
        return back(request, link("./job", id=wanted.text))
    is_long, is_thorough = "more" in given, "all" in given
    found = search(
        subject.native,
        wanted,
        _LONG_LIMIT if is_long else _LIMIT,
        math.inf if is_thorough else _SEARCH_SECONDS,
    )
    return page(
        request,
        "jobs",
        wanted=wanted,
        found=found,
        states=STATES,
        queues=sorted(
            {*subject.native.store.run(queries.sizes(quick=True)), *_served(subject), wanted.queue} - {""}
        ),
        is_long=is_long,
        # A search that reads much of the queue is not repeated every few seconds.
        is_cheap=found.looked_at <= 20_000 and not is_long,
    )


def _served(subject: Subject) -> set[str]:
    return {queue for worker in subject.native.store.run(fleet.roster()) for queue in worker.served.names}


def job(request: Request) -> Response:
    job_id = request.query_params.get("id", "")
    if not (found := job_id and detail(_subject(request), job_id)):
        raise HTTPException(404, "No job has that id, or it has left the history.")
    return page(request, "job", found=found, job=found.job)


def tasks(request: Request) -> Response:
    return page(request, "tasks", tasks=task_figures(_subject(request).native), percents=PERCENTS)


def workers(request: Request) -> Response:
    return page(request, "workers", state=snapshot(_subject(request).native, 0))


def recurring(request: Request) -> Response:
    entries = schedules(subject := _subject(request))
    lacks_worker = any(each.source == "cron" for each in entries) and not subject.native.workers_sync()
    return page(
        request,
        "schedules",
        entries=entries,
        lacks_beat=lacks_beat(subject, entries),
        lacks_worker=lacks_worker,
    )


def migration(request: Request) -> Response:
    if not (subject := _subject(request)).is_migrating():
        raise HTTPException(404, "This app is not bridged to Celery. A migration starts with SHIM_BRIDGE=1.")
    from shim.bridge.ops.overview import overview
    from shim.bridge.ops.rollout.drive import is_paused
    from shim.bridge.ops.rollout.state import Plan

    view = overview(subject.celery, _MOST_BY_TASK)
    return page(request, "migration", view=view, usual=Plan(), is_paused=is_paused)


def metrics(request: Request) -> Response:
    subject, registry = _subject(request), CollectorRegistry()
    registry.register(QueueCollector(subject.native))
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(registry), headers={"Content-Type": content_type})
