"""Who is signed in, whether they are an admin, and whether a form came from our own page."""

import re
import secrets
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from cachetools import TTLCache
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from assistant.errors import BadRequest, Forbidden, Unauthenticated
from assistant.identity import Caller
from assistant.identity.owner_token import TOKEN_FILE
from assistant.server.console.page import PageContext, render_template
from assistant.server.http.peer import peer_user
from assistant.server.http.requests import HttpBackend, from_own_page, read_body, report_failure
from assistant.service.admin.console import ConsoleAdmin

_SESSION_HOURS = 8

PageHandler = Callable[[PageContext], Awaitable[Response]]

_COOKIE = "rolesql_session"
_TOKEN_BYTES = 64 * 1024
_FORM_BYTES = 32 * 2**20  # the largest policy, percent-encoded
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class Sessions:
    """The token that each cookie and each sign-in link stands for. For use on the event loop only.

    A browser sends a cookie to every port of its host, and so to other users' web servers. A session therefore holds
    only for the user of this machine, if any, whose connection opened it.
    """

    def __init__(self) -> None:
        self._tokens: TTLCache[tuple[str, int | None], str] = TTLCache(10_000, _SESSION_HOURS * 3600)
        self._link_codes: TTLCache[str, str] = TTLCache(100, _SESSION_HOURS * 3600)

    async def open(self, request: Request, token: str) -> str:
        """Returns the new cookie's value."""
        cookie = secrets.token_urlsafe(32)
        self._tokens[cookie, await _local_user(request)] = token
        return cookie

    async def token(self, request: Request) -> str | None:
        cookie = request.cookies.get(_COOKIE)
        return self._tokens.get((cookie, await _local_user(request))) if cookie else None

    async def close(self, request: Request) -> None:
        if cookie := request.cookies.get(_COOKIE):
            self._tokens.pop((cookie, await _local_user(request)), None)

    def new_link_code(self, token: str) -> str:
        code = secrets.token_urlsafe(32)
        self._link_codes[code] = token
        return code

    def use_link_code(self, code: str) -> str | None:
        """The token, once."""
        return self._link_codes.pop(code, None)


async def _local_user(request: Request) -> int | None:
    peer, own = request.scope["state"]["addresses"]
    return await to_thread(peer_user, peer, own) if peer else None


class ConsoleAuth:
    def __init__(self, backend: HttpBackend, sessions: Sessions) -> None:
        self._backend = backend
        self._sessions = sessions
        self._identity = backend.replica.config.identity

    async def serve_page(self, handler: PageHandler, request: Request) -> Response:
        """The credential is verified anew each time, so a session ends when it expires."""
        token = await self._sessions.token(request)
        caller = None
        try:
            _refuse_other_sites(request)
            caller = await self._backend.authenticate(request, token)
            admin = ConsoleAdmin(self._backend.replica, caller)
            await admin.admit()
            fields = await _read_form(request, _FORM_BYTES) if request.method == "POST" else request.query_params
        except Exception as error:
            if isinstance(error, Unauthenticated) and token is None and "authorization" not in request.headers:
                return self._sign_in_page(request, 401)
            return self._refusal(request, error, caller)
        page = PageContext(request, self._backend.replica, caller, admin, fields, can_sign_out=token is not None)
        try:
            return await handler(page)
        except Exception as error:
            failure = report_failure(error, request, caller)
            return await page.render("error.html", failure.http_status, message=failure.message)

    async def sign_in(self, request: Request) -> Response:
        path = "/"
        try:
            _refuse_other_sites(request)
            fields = await _read_form(request, _TOKEN_BYTES)
            path = fields.get("next", path)
            return await self._start_session(request, fields.get("token", "").strip(), path)
        except Exception as error:
            return self._refusal(request, error, None, path)

    async def enter(self, request: Request) -> Response:
        """By a link. The redirect takes its secret out of the address bar."""
        try:
            # Only the owner's token, which never passes a proxy, may travel in a URL.
            token = request.query_params.get("token") if self._identity.uses_owner_token else None
            if not (token := token or self._sessions.use_link_code(request.query_params.get("code", ""))):
                raise Unauthenticated("This link has been used or has expired. Run the command again for a new one.")
            return await self._start_session(request, token, "/")
        except Exception as error:
            return self._refusal(request, error, None, "/")

    async def sign_out(self, request: Request) -> Response:
        try:
            _refuse_other_sites(request)
        except Forbidden as error:
            return self._refusal(request, error, None, "/")
        await self._sessions.close(request)
        response = RedirectResponse("/", 303)
        response.delete_cookie(_COOKIE)
        return response

    async def _start_session(self, request: Request, token: str, path: str) -> Response:
        caller = await self._backend.authenticator.authenticate(token)
        await ConsoleAdmin(self._backend.replica, caller).admit()
        await self._sessions.close(request)
        response = RedirectResponse(path if _OWN_PATH.fullmatch(path) else "/", 303)
        # Behind a proxy that ends TLS, only the browser knows the scheme.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
        cookie = await self._sessions.open(request, token)
        response.set_cookie(_COOKIE, cookie, httponly=True, secure=secure, samesite="lax")
        return response

    def _refusal(self, request: Request, error: Exception, caller: Caller | None, path: str = "") -> Response:
        failure = report_failure(error, request, caller)
        return self._sign_in_page(request, failure.http_status, failure.message, path)

    def _sign_in_page(self, request: Request, status: int, message: str = "", path: str = "") -> Response:
        """It tells nothing of any database."""
        unsent = request.method == "POST" and not path and status == 401
        here = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        asks, token_file = not self._identity.anonymous, self._identity.uses_owner_token and TOKEN_FILE
        return render_template(
            "sign_in.html", status, message=message, next=path or here, unsent=unsent, asks=asks, token_file=token_file
        )


def _refuse_other_sites(request: Request) -> None:
    if request.method == "POST" and not from_own_page(request):
        raise Forbidden("This form did not come from the console, so nothing was done. Open the console and try there.")


async def _read_form(request: Request, max_bytes: int) -> ImmutableMultiDict[str, str]:
    body = await read_body(request, max_bytes)
    try:
        return ImmutableMultiDict(parse_qsl(body, keep_blank_values=True, errors="strict", max_num_fields=50_000))
    except ValueError:
        raise BadRequest("The form cannot be read. Open its page again, and send it from there.") from None
