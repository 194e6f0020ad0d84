"""JWTs, against a real issuer."""

import asyncio
import ssl
import time
from copy import copy

import jwt
import pytest

from assistant.config.identity import IdentitySettings
from assistant.errors import Unauthenticated, Unavailable
from assistant.identity import Caller, oidc
from assistant.identity import issuer as issuer_keys
from assistant.identity.authenticator import Authenticator
from tests.assistant.server.test_access import certify
from tests.issuer import Issuer

GROUPS = {"sales-kr": {"roles": ["sales"]}, "bi": {"roles": ["analyst"], "runs_sql": True}, "it": {"admin": True}}


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr(issuer_keys, "PAUSE_SECONDS", 0)
    with Issuer() as issuer:
        yield issuer


def checker(issuer, **settings):
    usual = {"issuer": issuer.url, "audience": issuer.audience, "groups": GROUPS, "attributes": {"country": "ctry"}}
    return Authenticator(IdentitySettings(oidc=usual | settings)).authenticate


@pytest.mark.parametrize("algorithm", ["RS256", "PS256", "ES256", "EdDSA"])
async def test_groups_become_rights_and_claims_attributes(algorithm):
    with Issuer(algorithm) as issuer:
        token = issuer.token(groups=["sales-kr", "bi", "hr"], ctry="KR", admin=True, roles=["hr"], aud=["x", "rolesql"])
        caller = await checker(issuer, algorithms=[algorithm])(token)
    assert caller == Caller("user:ada", frozenset({"sales", "analyst"}), {"country": "KR"}, runs_sql=True)


async def test_an_issuer_on_https_is_trusted_only_through_its_authority(tmp_path):
    certify(tmp_path, "login", certify(tmp_path, "ca"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "login.pem", tmp_path / "login.key")
    with Issuer(tls=tls) as issuer:
        assert (await checker(issuer, ca=tmp_path / "ca.pem")(issuer.token())).name == "user:ada"
        with pytest.raises(Unavailable):
            await checker(issuer)(issuer.token())


async def test_an_admin_gets_no_role(issuer):
    assert await checker(issuer)(issuer.token(groups="it")) == Caller("user:ada", admin=True)


async def test_claims_may_be_nested_or_named_by_a_url(issuer):
    attributes = {"country": "https://example.com/country"}
    check = checker(issuer, groups_claim="realm_access.roles", name_claim="email", attributes=attributes)
    claims = {"realm_access": {"roles": ["sales-kr"]}, "https://example.com/country": ["KR", "JP"], "email": "a@b.c"}
    assert await check(issuer.token(**claims)) == Caller("user:a@b.c", frozenset({"sales"}), {"country": ["KR", "JP"]})


@pytest.mark.parametrize("odd", [{"it": 1}, [["it"]], [{"it": 1}], [None]])
async def test_claims_of_an_odd_shape_grant_nothing(issuer, odd):
    assert await checker(issuer)(issuer.token(groups=odd, ctry=odd)) == Caller("user:ada")


async def test_bad_tokens_are_refused_with_the_cause(issuer):
    good = issuer.token()
    head, _, signature = good.split(".")
    cases = [
        (None, "Send a JWT"),
        (issuer.token(expires_in=-1), "expired"),
        (issuer.token(expires_in=-600), "expired"),
        (issuer.token(exp=None), "no `exp`"),
        (issuer.token(exp="soon"), "malformed"),
        (issuer.token(exp=[1]), "malformed"),
        (issuer.token(exp=float("inf")), "malformed"),
        (issuer.token(nbf=time.time() + 600), "not valid yet"),
        (issuer.token(aud="another"), "another audience"),
        (issuer.token(aud=None), "no `aud`"),
        (issuer.token(iss=issuer.url[:-1]), "another issuer"),
        (issuer.token(sub=None), "no `sub`"),
        (issuer.forged(), "not signed"),
        (f"{head}.{issuer.token(groups=['it']).split('.')[1]}.{signature}", "not signed"),
        (jwt.encode(issuer.claims(), None, "none"), "must be signed with RS256"),
        (jwt.encode(issuer.claims(), "s" * 32, "HS256", headers={"kid": "key-1"}), "must be signed with RS256"),
        (_with(issuer, algorithm="ES256").token(), "not signed"),
        ("not a token", "neither"),
        ("\ud800.\0.é", "neither"),
        ("rsk_unknown", "not known"),
        ("a" * 40_000, "longer than"),
    ]
    check = checker(issuer)
    for token, cause in cases:
        with pytest.raises(Unauthenticated, match=cause):
            await check(token)
    assert (await check(good)).name == "user:ada"


def _with(issuer, **changes):
    other = copy(issuer)
    vars(other).update(changes)
    return other


async def test_a_remembered_token_still_expires(issuer, monkeypatch):
    check, token = checker(issuer), issuer.token(expires_in=30)
    assert await check(token) is await check(token)
    monkeypatch.setattr(oidc, "time", lambda: time.time() + 31)
    with pytest.raises(Unauthenticated, match="expired"):
        await check(token)


async def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(issuer):
    check, old = checker(issuer), issuer.token()
    await check(old)
    issuer.rotate()
    await check(issuer.token())
    await check(old)
    issuer.rotate()
    del issuer.key_ids[0]
    await check(issuer.token())
    with pytest.raises(Unauthenticated, match="not signed"):
        await check(old)


async def test_a_withdrawn_key_stops_though_no_new_token_arrives(issuer, monkeypatch):
    check, token = checker(issuer), issuer.token()
    await check(token)
    issuer.key_ids = ["key-2"]
    monkeypatch.setattr(issuer_keys, "REFRESH_SECONDS", 0)
    with pytest.raises(Unauthenticated, match="not signed"):
        async with asyncio.timeout(60):
            while await check(token):
                await asyncio.sleep(0.01)


async def test_unknown_key_ids_share_one_fetch(issuer):
    check = checker(issuer)
    await check(issuer.token())
    tokens = [_with(issuer, key_ids=[f"invented-{n}"]).forged() for n in range(20)]
    results = await asyncio.gather(*map(check, tokens), return_exceptions=True)
    assert {type(result) for result in results} == {Unauthenticated}
    assert issuer.fetches == 2


async def test_known_keys_outlast_an_outage_for_a_while(issuer, monkeypatch):
    check = checker(issuer)
    await check(issuer.token())
    issuer.down = True
    monkeypatch.setattr(issuer_keys, "REFRESH_SECONDS", 0)
    await check(issuer.token(sub="bo"))
    monkeypatch.setattr(issuer_keys, "GRACE_SECONDS", 0)
    with pytest.raises(Unavailable):
        await check(issuer.token(sub="bo"))
    issuer.down = False
    await check(issuer.token(sub="bo"))


@pytest.mark.parametrize(
    ("change", "logged"), [({"issuer": "https://other"}, "must match"), ({"jwks_uri": "file:///keys"}, "https://")]
)
async def test_a_discovery_document_that_does_not_fit_is_not_followed(issuer, change, logged, caplog):
    issuer.discovery |= change
    with pytest.raises(Unavailable):
        await checker(issuer)(issuer.token())
    assert logged in caplog.text
    assert issuer.fetches == 0
