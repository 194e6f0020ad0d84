"""The `identity` section of rolesql.yaml."""

from datetime import date
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, SecretStr, model_validator

from assistant.config.fields import ConfigPath, Section

# Public-key algorithms only: with a shared secret, the issuer's published key could sign tokens.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
Text = Annotated[str, Field(min_length=1)]


def protected_url(url: str) -> str:
    """Signing keys that travel in the clear can be swapped on the way."""
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in {"localhost", "127.0.0.1", "::1"}
    if not (local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("must be an https:// URL; http:// is accepted for this machine only")
    return url


def _digest(text: str) -> str:
    if len(text) != 64 or text.lower().strip("0123456789abcdef"):
        raise ValueError("must be the 64 hex digits that `rolesql key new` prints, not the key itself")
    return text.lower()


class CallerRights(Section):
    roles: tuple[Text, ...] = ()
    admin: bool = False
    """May read and change policies, releases, feedback and the audit log. Grants no data."""
    runs_sql: bool = False
    """Receives SQL with the row filters and masks written in."""


def _origin(url: str) -> str:
    parts = urlsplit(protected_url(url))
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("must have no path, since the console is at the root of its host")
    return f"{parts.scheme}://{parts.netloc}"


class SignInSettings(Section):
    """The console as a client of the issuer."""

    client_id: Text
    client_secret: SecretStr | None = None
    console_url: Annotated[str, AfterValidator(_origin)]
    """As browsers reach it."""
    scopes: tuple[Text, ...] = ("profile", "email")
    """Asked for beside `openid`."""


class OidcSettings(Section):
    issuer: Annotated[str, AfterValidator(protected_url)]
    audience: Text
    algorithms: Annotated[tuple[Algorithm, ...], Field(min_length=1)] = ("RS256", "ES256")
    ca: ConfigPath | None = None
    name_claim: Text = "sub"
    groups_claim: Text = "groups"
    groups_separator: Text | None = None
    """Splits a claim that is one string. Not by default: the group `former admins` is not the group `admins`."""
    groups: dict[str, CallerRights] = Field(default_factory=dict)
    attributes: dict[str, Text] = Field(default_factory=dict)
    """Each attribute, with the claim that fills it."""
    sign_in: SignInSettings | None = None


class AppSettings(CallerRights):
    """An app acts for its own users, so each request names the roles, out of `roles`, and the attributes."""

    attributes: dict[str, JsonValue] = Field(default_factory=dict)
    """The attributes that a request cannot choose."""


class KeySettings(AppSettings):
    sha256: Annotated[str, AfterValidator(_digest)]
    expires: date | None = None


class TlsSettings(Section):
    certificate: ConfigPath
    key: ConfigPath
    client_ca: ConfigPath | None = None
    """Set, it admits only clients with a certificate from this authority."""


class AnonymousSettings(Section):
    """What anybody on this machine may do, with no credential."""

    roles: tuple[Text, ...] | None = None
    """None is every role."""
    admin: bool = True
    runs_sql: bool = False


class IdentitySettings(Section):
    oidc: OidcSettings | None = None
    keys: dict[Text, KeySettings] = Field(default_factory=dict)
    certificates: dict[Text, AppSettings] = Field(default_factory=dict)
    tls: TlsSettings | None = None
    anonymous: AnonymousSettings | None = None

    @property
    def configured(self) -> bool:
        """Whether it names the credentials to accept. Removing the last key must not let anybody else in."""
        return bool(self.model_fields_set & {"oidc", "keys", "certificates"})

    @property
    def uses_owner_token(self) -> bool:
        return not (self.configured or self.anonymous)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.certificates and not (self.tls and self.tls.client_ca):
            raise ValueError("`certificates` needs `tls.client_ca`, the authority that signs them")
        if self.configured and self.anonymous:
            raise ValueError("`anonymous` applies only while there is no `oidc`, `keys` or `certificates`; remove it")
        owners: dict[str, str] = {}
        for name, key in self.keys.items():
            if owners.setdefault(key.sha256, name) != name:
                raise ValueError(f"keys {owners[key.sha256]} and {name} are the same key; give each app its own")
        return self
