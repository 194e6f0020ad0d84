"""An OIDC issuer's signing keys and endpoints, found by discovery and kept fresh."""

import asyncio
import logging
import ssl
from math import inf
from time import monotonic
from typing import Any

import httpx2
import jwt

from assistant.config.identity import OidcSettings, protected_url
from assistant.errors import SetupError, Unavailable

REFRESH_SECONDS = 300
"""How long a key that the issuer has withdrawn can still be accepted."""
GRACE_SECONDS = 3600
"""How long the last known keys outlast an issuer that cannot be reached."""
PAUSE_SECONDS = 1.0
"""The least time between two fetches, so that tokens with invented key ids cannot flood the issuer."""

log = logging.getLogger(__name__)
Jwk = dict[str, Any]


class IssuerKeys:
    def __init__(self, settings: OidcSettings) -> None:
        self._issuer = settings.issuer
        try:
            self.trust = ssl.create_default_context(cafile=settings.ca)
        except OSError as error:
            raise SetupError(
                f"identity.oidc.ca ({settings.ca}) must be a readable PEM file: {error.strerror}"
            ) from None
        self._keys: list[Jwk] = []
        self._discovery: dict[str, Any] = {}
        self._fetched_at = self._tried_at = -inf
        self._failed = False
        self._fetching: asyncio.Task[None] | None = None

    async def current(self) -> list[Jwk]:
        """The same list for as long as the keys are the same. It waits for the issuer only when it has none."""
        age = monotonic() - self._fetched_at
        if age > GRACE_SECONDS:
            return await self.fresh()
        if age > REFRESH_SECONDS:
            self._start_fetch()
        return self._keys

    async def fresh(self) -> list[Jwk]:
        """The keys after the next fetch, which all who wait for it share."""
        await asyncio.shield(self._start_fetch())
        if self._failed:
            raise Unavailable("The token cannot be checked: the identity provider's keys could not be fetched.")
        return self._keys

    async def endpoint(self, name: str) -> str:
        """By its name in the discovery document."""
        await self.current()
        try:
            return protected_url(str(self._discovery.get(name)))
        except ValueError:
            raise Unavailable(f"The identity provider's discovery document has no https:// `{name}`.") from None

    async def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])

    def _start_fetch(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        await asyncio.sleep(max(0, self._tried_at + PAUSE_SECONDS - monotonic()))
        try:
            keys = await self._download()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            self._failed = True
            log.warning("Cannot fetch the signing keys of %s: %r", self._issuer, error)
        else:
            self._failed = False
            self._fetched_at = monotonic()
            if keys != self._keys:
                self._keys = keys
        self._tried_at = monotonic()

    async def _download(self) -> list[Jwk]:
        async with httpx2.AsyncClient(verify=self.trust, timeout=5) as http:
            reply = await http.get(self._issuer.rstrip("/") + "/.well-known/openid-configuration")
            match reply.raise_for_status().json():
                case {"issuer": self._issuer, "jwks_uri": str(address)} as document:
                    self._discovery = document
                    reply = await http.get(protected_url(address))
                case {"issuer": claimed, "jwks_uri": str()}:
                    raise ValueError(f"it calls itself {claimed}; identity.oidc.issuer must match exactly")
                case _:
                    raise ValueError("its discovery document has no `issuer` and `jwks_uri`")
        match reply.raise_for_status().json():
            case {"keys": list(keys)}:
                return [key for key in keys if isinstance(key, dict) and key.get("use", "sig") == "sig"]
        raise ValueError("its key set has no `keys`")


def verifying_keys(keys: list[Jwk], key_id: object, algorithm: str) -> list[jwt.PyJWK]:
    """Those keys that could have made such a signature. A token without a key id may be from any."""
    usable = []
    for key in keys:
        if key_id in (None, key.get("kid")) and key.get("alg", algorithm) == algorithm:
            try:
                usable.append(jwt.PyJWK(key, algorithm))
            except (jwt.PyJWTError, ValueError, TypeError):
                continue  # A key of another type.
    return usable
