"""Who may look, and who may change things: the token, the session and the CSRF check."""

import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from itsdangerous import BadSignature, TimestampSigner
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from shim.contrib.dashboard import render, sign_outs
from shim.contrib.monitor.subject import Subject
from shim.core.errors import ConfigError
from shim.core.interface.queue import Steps

T = TypeVar("T")
Form = dict[str, str]
Endpoint = Callable[[Request], Awaitable[Response]]

_SESSION_LIFE = 7 * 86400
_LONGEST_FORM = 64 * 1024
_FORM_TYPE = "application/x-www-form-urlencoded"
_CSRF_COOKIE = "shim_csrf"


def _is_same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode(errors="replace"))


class Guard:
    def __init__(self, token: str | None, read_only: bool) -> None:
        self._token, self._read_only = token, read_only
        self._signer = TimestampSigner(token or "", salt="shim.dashboard", digest_method=hashlib.sha256)
        # Browsers share cookies between ports, so two dashboards on one host need different names.
        self._cookie = "shim_session_" + hashlib.sha256(self._signer.derive_key()).hexdigest()[:6]

    def _is_token(self, given: str) -> bool:
        return self._token is not None and _is_same(given.strip(), self._token)

    def _has_bearer(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self._is_token(given)

    async def _session_id(self, request: Request, cookie: str) -> str:
        """Empty unless the session is open. A signature has several spellings, so the id is what counts."""
        try:
            session_id = self._signer.unsign(cookie, _SESSION_LIFE).decode()
        except BadSignature:
            return ""
        return "" if await _run(request, sign_outs.includes(session_id)) else session_id

    async def _admit(self, request: Request) -> bool:
        session = request.cookies.get(self._cookie, "")
        if self._token is None:
            request.state.csrf = request.cookies.get(_CSRF_COOKIE) or secrets.token_urlsafe()
        elif session_id := await self._session_id(request, session):
            request.state.csrf = self._signer.get_signature(f"csrf {session}").decode()
            request.state.session_id = session_id
        elif not self._has_bearer(request):
            return False
        request.state.may_change = not self._read_only
        return True

    def page(self, view: Callable[[Request], Response]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            if self._token and "token" in request.query_params:
                query = request.url.remove_query_params("token").query
                return self._open_session(request, request.query_params["token"], render.here(request, query))
            if not await self._admit(request):
                return _ask_for_token(request, render.here(request))
            response = await run_in_threadpool(view, request)
            if self._token is None:
                render.set_cookie(request, response, _CSRF_COOKIE, request.state.csrf)
            return response

        return endpoint

    def action(self, act: Callable[[Any, Form], str]) -> Endpoint:
        """`act(subject, form)` returns what to tell the operator."""

        async def endpoint(request: Request) -> Response:
            if not await self._admit(request):
                return _ask_for_token(request, "./")
            form = await self._checked_form(request)
            if self._read_only:
                raise HTTPException(403, "This dashboard is read-only.")
            try:
                message, failed = await run_in_threadpool(act, request.app.state.subject, form), False
            except ConfigError as error:
                if self._has_bearer(request):
                    raise
                message, failed = str(error), True
            return render.back(request, form.get("back", ""), message, failed)

        return endpoint

    async def _checked_form(self, request: Request) -> Form:
        form, wanted = await _form(request), getattr(request.state, "csrf", None)
        is_from_here = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        # A browser never adds a bearer token by itself.
        if not (
            self._has_bearer(request) or (is_from_here and wanted and _is_same(form.get("csrf", ""), wanted))
        ):
            raise HTTPException(
                403, "That form did not come from this dashboard. Reload the page, and try again."
            )
        return form

    async def log_in(self, request: Request) -> Response:
        form = await _form(request)
        return self._open_session(request, form.get("token", ""), form.get("back", ""))

    def _open_session(self, request: Request, given: str, page: str) -> Response:
        if not self._is_token(given):
            return _ask_for_token(request, page, "That is not the token.")
        response, session = render.back(request, page), self._signer.sign(secrets.token_urlsafe())
        render.set_cookie(request, response, self._cookie, session.decode(), _SESSION_LIFE)
        return response

    async def log_out(self, request: Request) -> Response:
        response = render.back(request, "")
        if await self._admit(request):
            await self._checked_form(request)
            if session_id := getattr(request.state, "session_id", ""):
                await _run(request, sign_outs.add(session_id, _SESSION_LIFE))
            render.set_cookie(request, response, self._cookie, "", 0)
        return response


async def _run(request: Request, steps: Steps[T]) -> T:
    subject: Subject = request.app.state.subject
    return await run_in_threadpool(lambda: subject.native.store.run(steps))


def _ask_for_token(request: Request, page: str, problem: str = "") -> Response:
    response = render.bare(request, "login", 401, back=page, problem=problem)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _form(request: Request) -> Form:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_FORM:
            raise HTTPException(413, "That is too much for one of the dashboard's forms.")
    if request.headers.get("content-type", _FORM_TYPE).partition(";")[0].strip().lower() != _FORM_TYPE:
        raise HTTPException(415, f"Send the fields as {_FORM_TYPE}, as `curl -d` does.")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
