"""Templates, redirects and the headers of every response."""

import re
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
from markupsafe import Markup, escape
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

import shim
from shim.contrib.monitor import labels
from shim.contrib.monitor.subject import Subject
from shim.core.errors import BrokerError
from shim.core.interface.queue import queries

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_NOTICE_COOKIE = "shim_notice"


def link(page: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"{page}?{given}" if given else page


def prose(text: str) -> Markup:
    """Messages are written for a terminal, with backticks around code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("shim.contrib.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(link=link, version=shim.__version__)
_templates.filters.update(
    number="{:,}".format,
    span=labels.span,
    relative=labels.relative,
    timestamp=labels.timestamp,
    counted=labels.counted,
    cut=labels.cut,
    prose=prose,
)


def bare(request: Request, template: str, status: int, **values: Any) -> Response:
    """A page that reads nothing from Redis."""
    text = _templates.get_template(f"{template}.html").render(values)
    return HTMLResponse(text.encode(errors="backslashreplace"), status, _HEADERS)


def page(request: Request, template: str, **values: Any) -> Response:
    subject: Subject = request.app.state.subject
    run, notice = subject.native.store.run, unquote(request.cookies.get(_NOTICE_COOKIE, ""))
    response = bare(
        request,
        template,
        200,
        page=template,
        here=values.pop("here", here(request)),
        now=run(queries.now()),
        namespace=subject.native.namespace,
        app_name=subject.celery and subject.celery.main,
        is_migrating=subject.is_migrating(),
        csrf=getattr(request.state, "csrf", ""),
        has_session=hasattr(request.state, "session_id"),
        may_change=request.state.may_change,
        notice=notice[1:],
        notice_is_bad=notice[:1] == "!",
        **values,
    )
    if notice:
        set_cookie(request, response, _NOTICE_COOKIE, "", 0)
    return response


def failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = 503 if isinstance(error, BrokerError) else 400, str(error)
    depth = request.url.path.removeprefix(request.scope.get("root_path", "")).count("/")
    retries = status == 503 and request.method == "GET"
    root = "../" * (depth - 1)
    return bare(request, "failure", status, code=status, message=message, root=root, retries=retries)


def here(request: Request, query: str | None = None) -> str:
    query = request.url.query if query is None else query
    return f"./{request.url.path.rpartition('/')[2]}{'?' * bool(query)}{query}"


def back(request: Request, target: str, notice: str = "", is_bad: bool = False) -> Response:
    """To one of the dashboard's own pages, whatever `target` says."""
    is_own = re.fullmatch(r"\./[a-z]*(\?[!-~]*)?", target)
    response = RedirectResponse(target if is_own else "./", 303, _HEADERS)
    if notice:
        text = ("!" if is_bad else " ") + labels.cut(notice, 1000)
        set_cookie(request, response, _NOTICE_COOKIE, quote(text, safe="", errors="replace")[:3500], 60)
    return response


def set_cookie(request: Request, response: Response, name: str, value: str, life: int | None = None) -> None:
    """With no path, a browser keeps it to the dashboard's own prefix."""
    # The server believes only a proxy on its own machine, but a false claim of TLS harms nobody else.
    is_secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto", "").split(",")[0])
    response.set_cookie(name, value, life, path=None, secure=is_secure, httponly=True, samesite="lax")
