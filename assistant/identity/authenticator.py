"""Turns a request's credentials into a caller."""

import hashlib
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hmac import compare_digest
from math import inf
from typing import Any

from assistant.config.identity import AppSettings, IdentitySettings
from assistant.errors import Unauthenticated
from assistant.identity.caller import Caller
from assistant.identity.oidc import TokenVerifier
from assistant.identity.owner_token import TOKEN_FILE
from assistant.identity.tls import certificate_names

_OWNER = Caller("token:owner", roles=None, admin=True, delegate=True)

KEY_PREFIX = "rsk_"


@dataclass(frozen=True)
class Credential:
    """What is kept of a token that was accepted: enough to find its caller again, and nothing that could be sent."""

    key_digest: str = ""
    claims: dict[str, Any] = field(default_factory=dict)
    expires: float = inf


class Authenticator:
    def __init__(self, settings: IdentitySettings, owner_token: str | None = None) -> None:
        self._owner_digest = owner_token and key_digest(owner_token)
        self.tokens = TokenVerifier(settings.oidc) if settings.oidc else None
        self._issuer = settings.oidc and settings.oidc.issuer
        self._keys = {key.sha256: (_app(f"key:{name}", key), key.expires) for name, key in settings.keys.items()}
        self._certificates = {name: _app(f"certificate:{name}", app) for name, app in settings.certificates.items()}
        self._anonymous = None
        if rights := settings.anonymous:
            roles = None if rights.roles is None else frozenset(rights.roles)
            self._anonymous = Caller("anonymous", roles, admin=rights.admin, runs_sql=rights.runs_sql, delegate=True)

    async def authenticate(self, token: str | None, certificate: bytes | None = None) -> Caller:
        """`certificate` is the peer's, in PEM, already verified by TLS. A token, good or bad, takes precedence."""
        if self._anonymous:
            if token:
                # Whoever sends a token believes that it limits them. Here it would not.
                raise Unauthenticated("This server takes anonymous callers, and cannot check a token. Send none.")
            return self._anonymous
        if token and self.tokens and not token.startswith(KEY_PREFIX):
            return await self.tokens.verify(token)
        if token or self._owner_digest:
            return self._by_digest(key_digest(token) if token else "")
        if certificate:
            for name in certificate_names(certificate):
                if name in self._certificates:
                    return self._certificates[name]
        raise Unauthenticated("Send a JWT or an API key, as `authorization: Bearer TOKEN` or with --token.")

    async def credential(self, token: str) -> Credential:
        """Raises as `authenticate` does."""
        await self.authenticate(token)
        if self.tokens and not token.startswith(KEY_PREFIX):
            claims = await self.tokens.claims(token)
            return Credential(claims=claims, expires=float(claims["exp"]))
        return Credential(key_digest(token))

    def caller(self, credential: Credential) -> Caller:
        """By today's settings, under which a key may be revoked and a group may have other rights."""
        if self._anonymous:
            return self._anonymous
        if credential.key_digest:
            return self._by_digest(credential.key_digest)
        if self.tokens and credential.claims.get("iss") == self._issuer:
            return self.tokens.caller(credential.claims)
        raise Unauthenticated("The server no longer trusts the identity provider that you signed in with.")

    async def close(self) -> None:
        if self.tokens:
            await self.tokens.close()

    def _by_digest(self, digest: str) -> Caller:
        if self._owner_digest:
            if compare_digest(digest, self._owner_digest):
                return _OWNER
            raise Unauthenticated(
                f"{'That is not the token of this server' if digest else 'This server needs its token'}, which is in "
                f"{TOKEN_FILE} beside its rolesql.yaml. Send it as `authorization: Bearer TOKEN`. Given no other "
                "token, commands and the Python client find it: run them in that folder, or pass --config or "
                "`config_folder`."
            )
        caller, expires = self._keys.get(digest, (None, None))
        if caller is None:
            raise Unauthenticated("The API key is not known. An admin makes one with `rolesql key new`.")
        if expires and datetime.now(UTC).date() >= expires:
            raise Unauthenticated(f"The API key expired on {expires}. An admin makes one with `rolesql key new`.")
        return caller


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("Send the token as `authorization: Bearer TOKEN`.")
    return token.strip()


def _app(name: str, app: AppSettings) -> Caller:
    return Caller(name, frozenset(app.roles), app.attributes, admin=app.admin, runs_sql=app.runs_sql, delegate=True)


def new_key() -> tuple[str, str]:
    """A key, and the hash that goes into rolesql.yaml."""
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    return key, key_digest(key)


def key_digest(key: str) -> str:
    # 256 random bits cannot be guessed, so a slow password hash would buy nothing.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
