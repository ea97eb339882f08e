"""The web dashboard, as an ASGI app. It keeps no state of its own: every page is read from the queue."""

import os
from pathlib import Path
from typing import Any, Literal

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from shim.contrib.dashboard import actions, confirm, failures, pages, render
from shim.contrib.dashboard.guard import Guard
from shim.contrib.monitor.subject import Subject
from shim.core.errors import ConfigError, ShimError

__all__ = ["dashboard"]

TOKEN_VARIABLE = "SHIM_DASHBOARD_TOKEN"
_SHORTEST_TOKEN = 12

# All pages are at one depth and link to each other by relative URLs, so they work under any prefix or proxy.
_PAGES = {
    "": pages.overview,
    "jobs": pages.jobs,
    "job": pages.job,
    "confirm": confirm.ask,
    "failures": failures.view,
    "tasks": pages.tasks,
    "workers": pages.workers,
    "schedules": pages.recurring,
    "migration": pages.migration,
    "metrics": pages.metrics,
}
_ACTIONS = {
    "pause": actions.pause,
    "abort": actions.abort,
    "dead": actions.dead,
    "letters": failures.settle,
    "route": actions.route,
    "rollout": actions.rollout,
}


def dashboard(app: Any, *, token: str | Literal[False] | None = None, read_only: bool = False) -> Starlette:
    """For a native, compat or bridged app. Mount it, as in `api.mount("/queue", dashboard(app))`.

    The token is SHIM_DASHBOARD_TOKEN unless given. `token=False` leaves access control to the host.
    """
    guard = Guard(None if token is False else _checked(token), read_only)
    web = Starlette(
        routes=[
            *(Route(f"/{path}", guard.page(view)) for path, view in _PAGES.items()),
            *(Route(f"/{path}", guard.action(act), methods=["POST"]) for path, act in _ACTIONS.items()),
            Route("/login", guard.log_in, methods=["POST"]),
            Route("/logout", guard.log_out, methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers={ShimError: render.failure, HTTPException: render.failure},
    )
    web.state.subject = Subject(app)
    return web


def _checked(token: str | None) -> str:
    token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
    if len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f"The dashboard needs a token of {_SHORTEST_TOKEN} characters or more in {TOKEN_VARIABLE}. "
            "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
        )
    return token
