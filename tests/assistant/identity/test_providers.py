"""The examples of docs/identity.md, each with a token in its provider's shape, signed by a local issuer."""

import re
from pathlib import Path

import pytest
import yaml

from assistant.config.identity import IdentitySettings, OidcSettings
from assistant.errors import Unauthenticated
from assistant.identity.authenticator import Authenticator
from assistant.identity.oidc import TokenVerifier
from tests.issuer import Issuer

PAGE = (Path(__file__).parents[3] / "docs/identity.md").read_text(encoding="utf-8")
CLAIMS = {
    "Keycloak": {
        "aud": ["sql.acme.example", "account"],
        "realm_access": {"roles": ["offline_access"]},
        "resource_access": {"sql": {"roles": ["other"]}, "sql.acme.example": {"roles": ["sales-team"]}},
    },
    "Microsoft Entra ID": {
        "aud": "CLIENT_ID",
        "sub": "differs-in-each-app",
        "oid": "ada",
        "roles": ["sales-team"],
        "_claim_names": {"groups": "src1"},
    },
    "Okta": {"aud": "api://default", "scp": ["openid"], "groups": ["Everyone", "sales-team"]},
    "Auth0": {
        "aud": ["https://rolesql.example.com", "https://acme.eu.auth0.com/userinfo"],
        "https://rolesql.example.com/roles": ["sales-team"],
    },
    "Zitadel": {
        "aud": ["201982826478953725", "201982826478953724"],
        "urn:zitadel:iam:org:project:201982826478953724:roles": {"sales-team": {"201982826478953000": "acme.test"}},
        "urn:zitadel:iam:org:project:roles": {"of-the-apps-own-project": {"201982826478953000": "acme.test"}},
    },
}


@pytest.mark.parametrize("provider", CLAIMS)
async def test_the_example_gives_the_role(provider):
    example = re.search(rf"(?ms)^### {provider}$.*?^```yaml\n(.*?)^```", PAGE)[1]
    oidc = yaml.safe_load(example)["identity"]["oidc"]
    with Issuer() as issuer:
        issuer.discovery["issuer"] = url = issuer.url + "/" * oidc["issuer"].endswith("/")
        authenticator = Authenticator(IdentitySettings(oidc=oidc | {"issuer": url}))
        caller = await authenticator.authenticate(issuer.token(iss=url, **CLAIMS[provider]))
    assert (caller.name, caller.roles) == ("user:ada", {"sales"})


def roles(claims, **settings):
    groups = {name: {"roles": [name]} for name in ("sales", "admins", "sales team")}
    verifier = TokenVerifier(OidcSettings(issuer="http://127.0.0.1", audience="a", groups=groups, **settings))
    return verifier.caller({"sub": "ada"} | claims).roles


def test_a_string_is_split_only_where_it_is_known_to_be_a_list():
    assert roles({"scope": "openid sales admins"}, groups_claim="scope") == {"sales", "admins"}
    assert roles({"groups": "sales  admins"}, groups_separator=" ") == {"sales", "admins"}
    assert roles({"groups": "sales team, hr"}, groups_separator=",") == {"sales team"}
    assert roles({"groups": "sales team"}) == {"sales team"}
    with pytest.raises(Unauthenticated, match="groups_separator"):
        roles({"groups": "former admins"})


def test_a_role_that_no_organisation_grants_is_not_held():
    assert roles({"groups": {"sales": {"1": "acme"}, "admins": {}}}) == {"sales"}


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_entras_group_overage_is_named(overage):
    with pytest.raises(Unauthenticated, match=r"too many groups.*app roles"):
        roles(overage)
    assert roles(overage, groups_claim="roles") == set()
