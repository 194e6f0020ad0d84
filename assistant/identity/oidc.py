"""Verifies a JWT from an OIDC issuer, and reads the caller from its claims."""

from time import time
from typing import Any

import jwt
from cachetools import FIFOCache

from assistant.config.identity import OidcSettings
from assistant.errors import Unauthenticated
from assistant.identity.caller import Caller
from assistant.identity.issuer import IssuerKeys, Jwk, verifying_keys

MAX_TOKEN_LENGTH = 32_000
REMEMBERED_TOKENS = 4096
CLOCK_SKEW_SECONDS = 60
"""Allowed on `nbf` and `iat`, so that a token is good as soon as it is issued. Expiry is exact."""

_SCOPE_CLAIMS = ("scope", "scp")  # lists with spaces between, by definition
_EXPIRED = "The token has expired. Get a new one."
_ERROR_MESSAGES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: _EXPIRED,
    jwt.ImmatureSignatureError: "The token is not valid yet. Check the clocks.",
    jwt.InvalidAudienceError: "The token is meant for another audience.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
}


class TokenVerifier:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self.issuer = IssuerKeys(settings)
        # A client sends one token many times, and a signature costs more than the rest of a Check. Each entry
        # holds the key set that verified it, and so expires when the issuer's keys change.
        self._verified: FIFOCache[str, tuple[Caller, float, list[Jwk]]] = FIFOCache(REMEMBERED_TOKENS)

    async def verify(self, token: str) -> Caller:
        entry = self._verified.get(token)
        if entry is None or entry[2] is not await self.issuer.current():
            claims, keys = await self._verify_anew(token, self._settings.audience)
            entry = self._verified[token] = self.caller(claims), float(claims["exp"]), keys
        caller, expires, _ = entry
        if not time() < expires:
            raise Unauthenticated(_EXPIRED)
        return caller

    async def claims(self, token: str, audience: str = "") -> dict[str, Any]:
        """An ID token's audience is the client that asked for it."""
        return (await self._verify_anew(token, audience or self._settings.audience))[0]

    async def close(self) -> None:
        await self.issuer.close()

    async def _verify_anew(self, token: str, audience: str) -> tuple[dict[str, Any], list[Jwk]]:
        key_id, algorithm = self._read_header(token)
        keys = await self.issuer.current()
        claims = self._decode(token, audience, verifying_keys(keys, key_id, algorithm))
        if claims is None and not (key_id and any(key.get("kid") == key_id for key in keys)):
            keys = await self.issuer.fresh()  # The issuer may have rotated its keys.
            claims = self._decode(token, audience, verifying_keys(keys, key_id, algorithm))
        if claims is None:
            raise Unauthenticated("The token is not signed by any of the issuer's keys.")
        return claims, keys

    def _read_header(self, token: str) -> tuple[object, str]:
        if len(token) > MAX_TOKEN_LENGTH:
            raise Unauthenticated(f"The token is longer than {MAX_TOKEN_LENGTH} characters.")
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise Unauthenticated("The token is neither a JWT nor an API key.") from None
        if header.get("alg") not in self._settings.algorithms:
            raise Unauthenticated(f"The token must be signed with {' or '.join(self._settings.algorithms)}.")
        return header.get("kid"), header["alg"]

    def _decode(self, token: str, audience: str, keys: list[jwt.PyJWK]) -> dict[str, Any] | None:
        """The claims, or None when none of the keys made the signature."""
        for key in keys:
            try:
                return jwt.decode(
                    token,
                    key,
                    algorithms=self._settings.algorithms,
                    audience=audience,
                    issuer=self._settings.issuer,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "iss", "aud"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
            except jwt.MissingRequiredClaimError as error:
                raise Unauthenticated(f"The token has no `{error.claim}` claim.") from None
            except (jwt.PyJWTError, TypeError, OverflowError) as error:
                raise Unauthenticated(_ERROR_MESSAGES.get(type(error), "The token is malformed.")) from None
        return None

    def caller(self, claims: dict[str, Any]) -> Caller:
        settings = self._settings
        name = _claim(claims, settings.name_claim)
        if not name or not isinstance(name, str):
            raise Unauthenticated(f"The token has no `{settings.name_claim}` claim to name the caller by.")
        rights = [settings.groups[group] for group in _groups(claims, settings) if group in settings.groups]
        attributes = {attribute: _claim(claims, claim) for attribute, claim in settings.attributes.items()}
        return Caller(
            f"user:{name}",
            frozenset(role for right in rights for role in right.roles),
            {attribute: value for attribute, value in attributes.items() if _is_attribute(value)},
            admin=any(right.admin for right in rights),
            runs_sql=any(right.runs_sql for right in rights),
        )


def _groups(claims: dict[str, Any], settings: OidcSettings) -> list[str]:
    name = settings.groups_claim
    match _claim(claims, name):
        case list(groups):
            return [group for group in groups if isinstance(group, str)]
        case dict(roles):  # Zitadel's: each role, with the organisations that grant it
            return [role for role, granted_by in roles.items() if granted_by and isinstance(granted_by, dict)]
        case str(text) if settings.groups_separator or name in _SCOPE_CLAIMS:
            return [group.strip() for group in text.split(settings.groups_separator)]
        case str(text) if text not in settings.groups and not settings.groups.keys().isdisjoint(text.split()):
            raise Unauthenticated(
                f"The token's `{name}` claim is one string with spaces, which names no group. If it is a list of "
                'groups, an admin can set `identity.oidc.groups_separator: " "`.'
            )
        case str(text):
            return [text]
    if _claim(claims, f"_claim_names.{name}") or (name == "groups" and claims.get("hasgroups")):
        raise Unauthenticated(
            f"The issuer left `{name}` out of the token, as Entra does for a user in too many groups (group overage). "
            "An admin can have it send only the groups assigned to the application, or use app roles with "
            "`groups_claim: roles`."
        )
    return []


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim by its whole name, or else by its path. Any name on the path may hold dots, as a URL or a host does."""
    if name in claims:
        return claims[name]
    for key in sorted(claims, key=len, reverse=True):
        is_on_path = name.startswith(f"{key}.") and isinstance(claims[key], dict)
        if is_on_path and (found := _claim(claims[key], name[len(key) + 1 :])) is not None:
            return found
    return None


def _is_attribute(value: object) -> bool:
    """Anything else is left out, which voids the grants that need it."""
    return all(isinstance(item, str | int | float) for item in (value if isinstance(value, list) else [value]))
