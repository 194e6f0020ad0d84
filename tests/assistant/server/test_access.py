"""Who may connect, and who may make which call."""

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from assistant.client import AsyncClient, Tls
from assistant.errors import Forbidden, NotFound, SetupError, Unauthenticated, Unavailable
from assistant.identity.authenticator import new_key
from assistant.server.serve import serving
from assistant.v1 import admin_pb2, assistant_pb2, policy_pb2
from tests.assistant.server.installation import NAMES, SALARIES, is_serving
from tests.certificates import certify
from tests.issuer import Issuer

# Read from the contract, so that a call added later is covered too.
ASSISTANT_CALLS = list(assistant_pb2.DESCRIPTOR.services_by_name["AssistantService"].methods)
ADMIN_CALLS = [
    *policy_pb2.DESCRIPTOR.services_by_name["PolicyService"].methods,
    *admin_pb2.DESCRIPTOR.services_by_name["AdminService"].methods,
]


@pytest.fixture
def issuer(site):
    with Issuer() as issuer:
        groups = {"managers": {"roles": ["manager", "staff"]}, "admins": {"admin": True}}
        oidc = {"issuer": issuer.url, "audience": issuer.audience, "groups": groups, "attributes": {"dept": "dept"}}
        site.configure(identity={"oidc": oidc})
        yield issuer


async def status(client, method, token):
    path, request = f"/{method.containing_service.full_name}/{method.name}", GetMessageClass(method.input_type)()
    metadata = [("authorization", f"Bearer {token}")] if token else []
    # On the wire every kind of call is a stream both ways.
    call = client.channel.stream_stream(path)(iter([request.SerializeToString()]), metadata=metadata)
    try:
        async for _ in call:
            pass
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


async def test_every_call_refuses_a_bad_token_and_admin_calls_a_non_admin(site, issuer):
    everything = {"groups": ["managers", "admins"]}
    bad_tokens = {
        "missing": None,
        "expired": issuer.token(expires_in=-600, **everything),
        "wrongly signed": issuer.forged(**everything),
        "for another audience": issuer.token(aud="another", **everything),
    }
    refusals = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
    async with site.client() as client:
        assert await is_serving(client)
        for method in ASSISTANT_CALLS + ADMIN_CALLS:
            for flaw, token in bad_tokens.items():
                assert await status(client, method, token) == refusals[0], (method.name, flaw)
            assert await status(client, method, issuer.token(**everything)) not in refusals, method.name
        for method in ADMIN_CALLS:
            assert await status(client, method, issuer.token(groups=["managers"])) == refusals[1], method.name


async def test_a_caller_narrows_its_rights_and_never_widens_them(site, issuer):
    async with site.client(issuer.token(groups=["managers"], dept=1)) as ada:
        assert (await ada.execute(SALARIES)).rows == [("Ada", 9100)]
        assert (await ada.check(SALARIES, roles=["staff"])).outcome == "denied"
        for wider in ({"roles": ["hr"]}, {"attributes": {"dept": 2}}):
            with pytest.raises(Forbidden):
                await ada.execute(SALARIES, **wider)
        asked = await ada.ask("Who?")
        assert (await ada.send_feedback(asked.request_id, helpful=False, corrected_sql=SALARIES)).ok
        async with AsyncClient(str(ada.address), token=issuer.token(sub="bo", groups=["managers"])) as bo:
            with pytest.raises(NotFound):
                await bo.send_feedback(asked.request_id, helpful=True)
    assert [record.caller for record in site.audit(outcome="forbidden")] == ["user:ada"] * 2


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "db.example.com"])
async def test_without_identity_only_loopback_is_listened_on(site, host):
    for listen, metrics in ((f"{host}:0", None), ("127.0.0.1:0", f"{host}:0")):
        with pytest.raises(SetupError, match="identity"):
            async with serving(site.config, listen, metrics_listen=metrics):
                pass


async def test_a_port_in_use_is_not_shared(site, client):
    with pytest.raises(SetupError, match="already in use"):
        async with serving(site.config, str(client.address)):
            pass


@pytest.mark.parametrize("mutual", [False, True])
async def test_tls(site, mutual, monkeypatch):
    folder, (key, digest) = site.folder, new_key()
    authority = certify(folder, "ca")
    for name in ("server", "dashboard", "unlisted"):
        certify(folder, name, authority)
    certify(folder, "stranger")
    tls = {"certificate": "server.pem", "key": "server.key"}
    identity = {"keys": {"app": {"sha256": digest, "roles": ["staff"]}}, "tls": tls}
    if mutual:
        identity |= {"tls": tls | {"client_ca": "ca.pem"}, "certificates": {"dashboard": {"roles": ["staff"]}}}
    site.configure(identity=identity)
    monkeypatch.setenv("ROLESQL_TLS_CA", str(folder / "ca.pem"))

    async def check(address, name=None, token=None):
        files = name and Tls(folder / "ca.pem", folder / f"{name}.pem", folder / f"{name}.key")
        async with AsyncClient(address, token=token, tls=files) as client:
            return await client.check(NAMES)

    async with site.client() as plain:
        address = f"tls://{plain.address}"
        with pytest.raises(Unavailable, match="tls://"):
            await plain.check(NAMES)
        if mutual:
            assert (await check(address, "dashboard")).ok
            with pytest.raises(Unauthenticated):
                await check(address, "unlisted")
            for name in (None, "stranger"):
                with pytest.raises(Unavailable):
                    await check(address, name, key)
        else:
            assert (await check(address, token=key)).ok
    assert [record.caller for record in site.audit(action="check")] == [
        "certificate:dashboard" if mutual else "key:app"
    ]
