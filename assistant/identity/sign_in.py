"""OpenID Connect's authorization code flow, with PKCE: from the console to the issuer's page, and back with claims."""

import logging
import secrets
from dataclasses import dataclass, field
from functools import partial
from hmac import compare_digest
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client

from assistant.config.identity import SignInSettings
from assistant.errors import Unauthenticated, Unavailable
from assistant.identity.oidc import TokenVerifier

CALLBACK_PATH = "/sign-in/callback"

log = logging.getLogger(__name__)
_secret = partial(secrets.token_urlsafe, 48)


@dataclass(frozen=True)
class SignInAttempt:
    """The browser keeps it while it is at the issuer, so that any replica can finish it."""

    state: str = field(default_factory=_secret)
    nonce: str = field(default_factory=_secret)
    code_verifier: str = field(default_factory=_secret)


class OidcSignIn:
    def __init__(self, settings: SignInSettings, tokens: TokenVerifier) -> None:
        self._settings = settings
        self._tokens = tokens

    async def authorization_url(self, attempt: SignInAttempt) -> str:
        endpoint = await self._tokens.issuer.endpoint("authorization_endpoint")
        async with self._client() as client:
            url: str = client.create_authorization_url(endpoint, **vars(attempt))[0]
        return url

    async def claims(self, attempt: SignInAttempt, state: str, code: str) -> dict[str, Any]:
        """Of the ID token that the issuer gives for the code."""
        if not compare_digest(state.encode(errors="replace"), attempt.state.encode(errors="replace")):
            raise Unauthenticated("This sign-in is not the last that was started in this browser. Sign in again.")
        endpoint = await self._tokens.issuer.endpoint("token_endpoint")
        try:
            async with self._client() as client:
                reply = await client.fetch_token(
                    endpoint, grant_type="authorization_code", code=code, code_verifier=attempt.code_verifier
                )
        except AuthlibBaseError as error:
            raise refusal(error.error) from None
        except (httpx2.HTTPError, ValueError) as error:
            log.warning("Cannot redeem a sign-in's code at %s: %r", endpoint, error)
            raise Unavailable("The identity provider cannot be reached. Sign in again shortly.") from None
        if not isinstance(token := reply.get("id_token"), str):
            raise Unauthenticated("The identity provider sent no ID token. Allow this client the scope `openid`.")
        client_id = self._settings.client_id
        claims = await self._tokens.claims(token, audience=client_id)
        if claims.get("nonce") != attempt.nonce or claims.get("azp", client_id) != client_id:
            raise Unauthenticated("The identity provider's token is for another sign-in. Sign in again.")
        return claims

    def _client(self) -> AsyncOAuth2Client:
        settings = self._settings
        return AsyncOAuth2Client(
            settings.client_id,
            settings.client_secret and settings.client_secret.get_secret_value(),
            scope=list(dict.fromkeys(["openid", *settings.scopes])),
            redirect_uri=settings.console_url + CALLBACK_PATH,
            code_challenge_method="S256",
            verify=self._tokens.issuer.trust,
            timeout=10,
        )


def refusal(error_code: object) -> Unauthenticated:
    hint = " Check `client_id` and `client_secret` under identity.oidc.sign_in." * (error_code == "invalid_client")
    return Unauthenticated(f"The identity provider refused the sign-in ({str(error_code)[:60]}).{hint}")
