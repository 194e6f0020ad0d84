"""API keys, the anonymous caller, and what a request may ask to act as."""

import pytest
from pydantic import ValidationError

from assistant.config.identity import IdentitySettings, TlsSettings
from assistant.errors import BadRequest, Forbidden, SetupError, Unauthenticated
from assistant.identity import Caller
from assistant.identity.authenticator import Authenticator, new_key
from assistant.identity.tls import server_credentials
from policy import Policy
from tests.assistant.server.test_access import certify

POLICY = Policy.from_yaml("version: 1\nroles: {staff: {}, sales: {inherits: [staff]}, hr: {}, audit: {}}")
USER = Caller("user:ada", frozenset({"sales", "audit", "of_another_database"}), {"country": "KR"})
APP = Caller("key:bi", frozenset({"sales", "audit"}), {"tenant": 1}, delegate=True)


@pytest.mark.parametrize(
    ("caller", "roles", "attributes", "acting"),
    [
        (USER, [], {}, (("audit", "sales"), {"country": "KR"})),
        (USER, ["sales", "sales"], {"country": "KR"}, (("sales",), {"country": "KR"})),
        (USER, ["staff"], {}, (("staff",), {"country": "KR"})),
        (APP, ["sales"], {"country": "US"}, (("sales",), {"country": "US", "tenant": 1})),
        (Caller("key:one", frozenset({"hr"}), delegate=True), [], {}, (("hr",), {})),
        (Caller.operator(), ["hr"], {"a": 1}, (("hr",), {"a": 1})),
    ],
)
def test_a_request_narrows(caller, roles, attributes, acting):
    assert caller.act_as(roles, attributes, POLICY) == acting


@pytest.mark.parametrize(
    ("caller", "roles", "attributes"),
    [
        (USER, ["hr"], {}),
        (USER, ["sales", "hr"], {}),
        (USER, ["SALES"], {}),
        (USER, [], {"country": "US"}),
        (USER, [], {"country": ["KR", "US"]}),
        (USER, [], {"dept": 3}),
        (APP, ["hr"], {}),
        (APP, ["sales"], {"tenant": 2}),
        (Caller("user:bo", frozenset({"staff"})), ["sales"], {}),
        (Caller("user:root", admin=True), ["staff"], {}),
        (Caller("user:root", admin=True), [], {}),
    ],
)
def test_a_request_never_widens(caller, roles, attributes):
    with pytest.raises(Forbidden):
        caller.act_as(roles, attributes, POLICY)


@pytest.mark.parametrize("caller", [APP, Caller.operator()])
def test_an_app_that_names_no_role_does_not_get_them_all(caller):
    with pytest.raises(BadRequest, match="to act for"):
        caller.act_as([], {}, POLICY)


async def test_a_key_is_known_by_its_hash_until_it_expires():
    (key, digest), (old, old_digest) = new_key(), new_key()
    keys = {
        "bi": {"sha256": digest.upper(), "roles": ["sales", "audit"], "attributes": {"tenant": 1}},
        "old": {"sha256": old_digest, "admin": True, "expires": "2020-01-01"},
    }
    check = Authenticator(IdentitySettings(keys=keys)).authenticate
    assert await check(key) == APP
    for token in (None, "", digest, key[:-1], old):
        with pytest.raises(Unauthenticated):
            await check(token)


async def test_callers_are_anonymous_only_where_that_is_configured():
    check = Authenticator(IdentitySettings(anonymous={})).authenticate
    assert await check(None) == Caller("anonymous", roles=None, admin=True, runs_sql=False, delegate=True)
    with pytest.raises(Unauthenticated, match="cannot check a token"):
        await check("rsk_meant_to_limit_me")
    limited = Authenticator(IdentitySettings(anonymous={"roles": ["staff"], "admin": False})).authenticate
    assert await limited(None) == Caller("anonymous", frozenset({"staff"}), delegate=True)
    for emptied in ({}, {"anonymous": None}, {"keys": {}}, {"oidc": None}):
        with pytest.raises(Unauthenticated):
            await Authenticator(IdentitySettings(**emptied)).authenticate(None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"oidc": {"issuer": "http://login.example.com", "audience": "a"}}, "https://"),
        ({"oidc": {"issuer": "https://login.example.com", "audience": "a", "algorithms": ["HS256"]}}, "RS256"),
        ({"oidc": {"issuer": "https://login.example.com"}}, "audience"),
        ({"keys": {"a": {"sha256": "rsk_secret"}}}, "not the key itself"),
        ({"keys": {"a": {"sha256": "0" * 64}, "b": {"sha256": "0" * 64}}}, "same key"),
        ({"certificates": {"a": {}}}, "client_ca"),
        ({"keys": {}, "anonymous": {}}, "applies only"),
    ],
)
def test_unsafe_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message) as raised:
        IdentitySettings(**settings)
    assert "rsk_secret" not in str(raised.value)


def test_a_bad_tls_file_is_named(tmp_path):
    tls = TlsSettings(certificate=tmp_path / "server.pem", key=tmp_path / "server.key")
    with pytest.raises(SetupError, match=r"Cannot read identity\.tls\.certificate"):
        server_credentials(tls)
    tls.certificate.write_text("not a certificate")
    with pytest.raises(SetupError, match="must be a PEM file"):
        server_credentials(tls)
    certify(tmp_path, "server", certify(tmp_path, "ca"))
    with pytest.raises(SetupError, match="is not the key of"):
        server_credentials(TlsSettings(certificate=tls.certificate, key=tmp_path / "ca.key"))
