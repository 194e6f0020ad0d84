"""Who is signed in, whether they are an admin, and whether a form came from our own page."""

import re
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, quote, unquote, urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from assistant.errors import BadRequest, Forbidden, NotFound, Unauthenticated
from assistant.identity import Caller
from assistant.identity.authenticator import Credential
from assistant.identity.owner_token import TOKEN_FILE
from assistant.identity.sign_in import CALLBACK_PATH, OidcSignIn, SignInAttempt, refusal
from assistant.server.console.page import HEADERS, PageContext, render_template
from assistant.server.console.sessions import COOKIE, Sessions
from assistant.server.http.requests import HttpBackend, from_own_page, read_body, report_failure
from assistant.service.admin.console import ConsoleAdmin

PageHandler = Callable[[PageContext], Awaitable[Response]]

_ATTEMPT_COOKIE = "rolesql_sign_in"
_ATTEMPT_SECONDS = 15 * 60
_ATTEMPT_PATH_CHARACTERS = 3000  # a cookie holds 4 kB
_TOKEN_BYTES = 64 * 1024
_FORM_BYTES = 32 * 2**20  # the largest policy, percent-encoded
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class ConsoleAuth:
    def __init__(self, backend: HttpBackend, link_codes: dict[str, str]) -> None:
        self._backend = backend
        self._link_codes = link_codes
        self._sessions = Sessions(backend.replica.state.sessions)
        self._identity = identity = backend.replica.config.identity
        settings, tokens = identity.oidc and identity.oidc.sign_in, backend.authenticator.tokens
        self._oidc = OidcSignIn(settings, tokens) if settings and tokens else None
        self._console_url = settings.console_url if settings else ""

    async def serve_page(self, handler: PageHandler, request: Request) -> Response:
        caller = session = None
        try:
            _refuse_other_sites(request)
            session = await self._sessions.credential(request)
            caller = await self._authenticate(request, session)
            admin = ConsoleAdmin(self._backend.replica, caller)
            await admin.admit()
            fields = await _read_form(request, _FORM_BYTES) if request.method == "POST" else request.query_params
        except Exception as error:
            if isinstance(error, Unauthenticated) and session is None and "authorization" not in request.headers:
                return self._sign_in_page(request, 401)
            return self._refusal(request, error, caller)
        page = PageContext(request, self._backend.replica, caller, admin, fields, can_sign_out=session is not None)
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
            credential = await self._backend.authenticator.credential(fields.get("token", "").strip())
            return await self._start_session(request, credential, path)
        except Exception as error:
            return self._refusal(request, error, None, path)

    async def enter(self, request: Request) -> Response:
        """By a link. The redirect takes its secret out of the address bar."""
        try:
            # Only the owner's token, which never passes a proxy, may travel in a URL.
            token = request.query_params.get("token") if self._identity.uses_owner_token else None
            if not (token := token or self._link_codes.pop(request.query_params.get("code", ""), None)):
                raise Unauthenticated("This link has been used or has expired. Run the command again for a new one.")
            return await self._start_session(request, await self._backend.authenticator.credential(token), "/")
        except Exception as error:
            return self._refusal(request, error, None, "/")

    async def leave_for_issuer(self, request: Request) -> Response:
        attempt, path = SignInAttempt(), request.query_params.get("next", "/")
        try:
            response = RedirectResponse(await self._single_sign_on().authorization_url(attempt), 303, HEADERS)
        except Exception as error:
            return self._refusal(request, error, None, path)
        kept = quote(path, safe="") if len(quote(path, safe="")) < _ATTEMPT_PATH_CHARACTERS else ""
        value, secure = ".".join([*vars(attempt).values(), kept]), self._is_secure(request)
        response.set_cookie(_ATTEMPT_COOKIE, value, _ATTEMPT_SECONDS, path=CALLBACK_PATH, httponly=True, secure=secure)
        return response

    async def return_from_issuer(self, request: Request) -> Response:
        *parts, kept = request.cookies.get(_ATTEMPT_COOKIE, "").split(".", 3)
        query, path = request.query_params, unquote(kept) or "/"
        try:
            if len(parts) < 3 or not all(parts):
                raise Unauthenticated("This sign-in was started too long ago, or in another browser. Sign in again.")
            if "error" in query:
                raise refusal(query["error"])
            attempt = SignInAttempt(*parts)
            claims = await self._single_sign_on().claims(attempt, query.get("state", ""), query.get("code", ""))
            response = await self._start_session(request, Credential(claims=claims), path)
        except Exception as error:
            response = self._refusal(request, error, None, path)
        response.delete_cookie(_ATTEMPT_COOKIE, CALLBACK_PATH)
        return response

    async def sign_out(self, request: Request) -> Response:
        try:
            _refuse_other_sites(request)
            await self._sessions.close(request)
        except Exception as error:
            return self._refusal(request, error, None, "/")
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    async def _authenticate(self, request: Request, session: Credential | None) -> Caller:
        """A session ends with its key."""
        try:
            return await self._backend.authenticate(request, session)
        except Unauthenticated:
            if "authorization" not in request.headers:
                await self._sessions.close(request)
            raise

    async def _start_session(self, request: Request, credential: Credential, path: str) -> Response:
        await ConsoleAdmin(self._backend.replica, self._backend.authenticator.caller(credential)).admit()
        await self._sessions.close(request)
        response = RedirectResponse(path if _OWN_PATH.fullmatch(path) else "/", 303)
        cookie = await self._sessions.open(request, credential)
        response.set_cookie(COOKIE, cookie, httponly=True, secure=self._is_secure(request), samesite="lax")
        return response

    def _single_sign_on(self) -> OidcSignIn:
        if self._oidc is None:
            raise NotFound("Single sign-on is not set up. It needs identity.oidc.sign_in in rolesql.yaml.")
        return self._oidc

    def _is_secure(self, request: Request) -> bool:
        """Behind a proxy that ends TLS, only a form's origin and the configuration know the scheme."""
        return (request.headers.get("origin") or self._console_url).startswith("https://") or request.url.is_secure

    def _refusal(self, request: Request, error: Exception, caller: Caller | None, path: str = "") -> Response:
        failure = report_failure(error, request, caller)
        return self._sign_in_page(request, failure.http_status, failure.message, path)

    def _sign_in_page(self, request: Request, status: int, message: str = "", path: str = "") -> Response:
        """It tells nothing of any database."""
        unsent = request.method == "POST" and not path and status == 401
        here = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        asks, token_file = not self._identity.anonymous, self._identity.uses_owner_token and TOKEN_FILE
        values = {"message": message, "next": path or here, "unsent": unsent, "asks": asks, "token_file": token_file}
        oidc_link = self._oidc and f"{self._console_url}/sign-in/oidc?{urlencode({'next': path or here})}"
        return render_template("sign_in.html", status, oidc_link=oidc_link, **values)


def _refuse_other_sites(request: Request) -> None:
    if request.method == "POST" and not from_own_page(request):
        raise Forbidden("This form did not come from the console, so nothing was done. Open the console and try there.")


async def _read_form(request: Request, max_bytes: int) -> ImmutableMultiDict[str, str]:
    body = await read_body(request, max_bytes)
    try:
        fields = await to_thread(parse_qsl, body, keep_blank_values=True, errors="strict", max_num_fields=50_000)
        return ImmutableMultiDict(fields)
    except ValueError:
        raise BadRequest("The form cannot be read. Open its page again, and send it from there.") from None
