"""The credential that each browser's cookie stands for. Sessions are in the state store, so every replica has them."""

import secrets
from asyncio import to_thread
from datetime import UTC, datetime, timedelta

from starlette.requests import Request

from assistant.identity.authenticator import Credential, key_digest
from assistant.server.http.peer import peer_user
from assistant.state.sessions import Session, SessionStore

COOKIE = "rolesql_session"
KEY_LIFETIME = timedelta(hours=8)
USER_LIFETIME = timedelta(hours=1)
"""Shorter, since nothing tells the server when a user leaves a group."""

_ANY_PEER = "any"


class Sessions:
    """A browser sends a cookie to every port of its host, and so to other users' web servers.

    A session therefore holds only for the user of this machine, if any, whose connection opened it. One that was opened
    through a proxy holds for any peer: that user is the proxy's, and another replica sees another.
    """

    def __init__(self, store: SessionStore) -> None:
        self._store = store

    async def open(self, request: Request, credential: Credential) -> str:
        """Returns the new cookie's value."""
        cookie = secrets.token_urlsafe(32)
        longest = datetime.now(UTC) + (KEY_LIFETIME if credential.key_digest else USER_LIFETIME)
        expires = datetime.fromtimestamp(min(longest.timestamp(), credential.expires), UTC)
        is_proxied = "x-forwarded-for" in request.headers or "forwarded" in request.headers
        peer = _ANY_PEER if is_proxied else await _peer(request)
        session = Session(key_digest(cookie), expires, peer, credential.key_digest, credential.claims)
        await to_thread(self._store.add, session)
        return cookie

    async def credential(self, request: Request) -> Credential | None:
        session = await self._find(request)
        return Credential(session.key_digest, session.claims) if session else None

    async def close(self, request: Request) -> None:
        if session := await self._find(request):
            await to_thread(self._store.remove, session.digest)

    async def _find(self, request: Request) -> Session | None:
        cookie = request.cookies.get(COOKIE)
        session = await to_thread(self._store.find, key_digest(cookie)) if cookie else None
        return session if session and (session.peer == _ANY_PEER or session.peer == await _peer(request)) else None


async def _peer(request: Request) -> str:
    peer, own = request.scope["state"]["addresses"]
    user = await to_thread(peer_user, peer, own) if peer else None
    return "remote" if user is None else f"uid {user}"
