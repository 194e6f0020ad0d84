"""Each way to sign in to the console, and how long its session lasts."""

import asyncio
import os
import shutil
import ssl
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from playwright.async_api import expect

from assistant.identity.owner_token import TOKEN_FILE
from assistant.server.http.app import WebServer
from tests.assistant.server.console.conftest import IDENTITY, TOKENS, RunningServer, serve
from tests.assistant.server.console.test_browser import press
from tests.assistant.server.console.test_console import policy, words
from tests.assistant.server.installation import POLICY_WITHOUT_NAMES
from tests.certificates import certify
from tests.issuer import Issuer
from tests.servers import free_port

NOBODY = 65534
ADMIN = {"groups": ["admins"]}


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        issuer.user = ADMIN
        yield issuer


@pytest.fixture
def later(monkeypatch):
    """Moves the clock by which sessions expire."""

    def move(**ahead):
        class Clock(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.now(zone) + timedelta(**ahead)

        monkeypatch.setattr("assistant.state.sessions.datetime", Clock)

    return move


def with_oidc(issuer, address="127.0.0.1:1", **oidc):
    client = {"client_id": issuer.client_id, "client_secret": issuer.client_secret, "console_url": f"http://{address}/"}
    usual = {"issuer": issuer.url, "audience": issuer.audience, "groups": {"admins": {"admin": True}}}
    return IDENTITY | {"oidc": usual | {"sign_in": client} | oidc}


@asynccontextmanager
async def serve_with_oidc(site, issuer, **sections):
    """On a port that is known beforehand, since the issuer sends browsers back there."""
    address = f"127.0.0.1:{free_port()}"
    site.configure(identity=with_oidc(issuer, address), **sections)
    async with site.client(TOKENS["app"], web=(web := WebServer(address))) as app, AsyncExitStack() as stack:
        yield RunningServer(web, app, stack)


async def signed_in(served, token):
    client = served.http()
    assert (await client.post("/sign-in", data={"token": token})).status_code == 303
    return dict(client.cookies)


async def status(served, cookies):
    return (await served.http(cookies=cookies).get("/roles/history")).status_code


async def test_a_browser_signs_in_at_the_issuer_and_reaches_the_page_that_it_asked_for(site, issuer, page, caplog):
    async with serve_with_oidc(site, issuer) as served:
        await page.goto(f"{served.web.url}/roles?q=salary&roles=hr")
        async with page.expect_navigation():
            await page.keyboard.press("Enter")
        await expect(page.locator(".caller")).to_have_text("user:ada")
        assert page.url == f"{served.web.url}/roles?q=salary&roles=hr"
        assert [(c["name"], c["httpOnly"]) for c in await page.context.cookies()] == [("rolesql_session", True)]
        await press(page, "Sign out")
        await expect(page.get_by_role("link", name="Use your company account")).to_be_visible()
    assert issuer.client_secret not in caplog.text + repr(site.config)


async def test_a_sign_in_that_goes_wrong_opens_no_session_and_says_why(site, issuer):
    async with serve_with_oidc(site, issuer) as served:

        async def callback(client):
            leaving = await client.get("/sign-in/oidc", params={"next": "//other.test"})
            return (await client.get(leaving.headers["location"])).headers["location"]

        async def refused(client, address, said):
            response = await client.get(address)
            assert (response.status_code in (401, 403, 503), said in words(response)) == (True, True), words(response)
            assert "rolesql_session" not in client.cookies

        client = served.http()
        for user, said in [
            (None, "refused the sign-in (access_denied)"),
            ({"groups": ["others"]}, "user:ada is not an admin"),
            (ADMIN | {"nonce": "another"}, "for another sign-in"),
            (ADMIN | {"nonce": None}, "for another sign-in"),
            (ADMIN | {"azp": "another"}, "for another sign-in"),
            (ADMIN | {"aud": issuer.audience}, "another audience"),
            (ADMIN | {"expires_in": -3600}, "expired"),
        ]:
            issuer.user = user
            await refused(client, await callback(client), said)

        issuer.user = ADMIN
        first = await callback(client)
        await refused(served.http(), first, "in another browser")
        await callback(client)
        await refused(client, first, "not the last that was started")
        # The first attempt's code, without its verifier.
        swapped = httpx2.URL(await callback(client)).copy_set_param("code", httpx2.URL(first).params["code"])
        await refused(client, swapped, "invalid_grant")

        address, issuer.down = await callback(client), True
        await refused(client, address, "cannot be reached")
        issuer.down, secret, issuer.client_secret = False, issuer.client_secret, "rotated"
        await refused(client, await callback(client), "Check `client_id` and `client_secret`")
        issuer.client_secret = secret
        assert (await client.get(await callback(client))).headers["location"] == "/"


async def test_a_session_ends_with_signing_out_or_with_time_and_stores_no_secret(site, issuer, later):
    async with serve_with_oidc(site, issuer) as served:
        client, token = served.http(), issuer.token(**ADMIN)
        for wanted, reached in (("/audit?role=hr", "/audit?role=hr"), ("//other.test", "/"), ("/\\other.test", "/")):
            response = await client.post("/sign-in", data={"token": f" {token}\n", "next": wanted})
            assert response.headers["location"] == reached
        assert "HttpOnly" in response.headers["set-cookie"]
        assert token not in response.headers["set-cookie"]
        copy = served.http(cookies=dict(client.cookies))
        assert (await copy.get("/audit")).status_code == 200
        await client.post("/sign-out")
        assert "sign in on another tab" in words(await copy.post("/roles/save"))

        await client.get("/sign-in/oidc", follow_redirects=True)
        sessions = [await signed_in(served, token), dict(client.cookies), await signed_in(served, TOKENS["admin"])]
        stored = b"".join(path.read_bytes() for path in (site.folder / ".rolesql").glob("state.db*"))
        assert b"admins" in stored
        for secret in (token, TOKENS["admin"], *(cookies["rolesql_session"] for cookies in sessions)):
            assert secret.encode() not in stored
        for minutes, statuses in (
            (9, [200, 200, 200]),
            (11, [401, 200, 200]),
            (61, [401, 401, 200]),
            (8 * 60 + 1, [401, 401, 401]),
        ):
            later(minutes=minutes)
            assert [await status(served, cookies) for cookies in sessions] == statuses


async def test_a_session_outlasts_a_restart_and_not_its_rights(site, issuer):
    site.configure(identity=with_oidc(issuer))
    async with serve(site) as served:
        admin, boss, user = [
            await signed_in(served, token) for token in (TOKENS["admin"], TOKENS["boss"], issuer.token(**ADMIN))
        ]
    keys = IDENTITY["keys"]
    expired = keys | {"boss": keys["boss"] | {"expires": str(datetime.now(UTC).date())}}
    for identity, statuses in (
        (with_oidc(issuer, groups={}) | {"keys": expired}, [200, 401, 403]),
        (with_oidc(issuer) | {"keys": {"app": keys["app"]}}, [401, 401, 200]),
        (with_oidc(issuer) | {"oidc": {"issuer": "http://127.0.0.1:1", "audience": "other"}}, [401, 401, 401]),
    ):
        site.configure(identity=identity)
        async with serve(site) as served:
            assert [await status(served, cookies) for cookies in (admin, boss, user)] == statuses


async def test_the_owners_session_ends_when_the_token_is_replaced(site):
    site.configure()
    async with serve(site, None) as served:
        cookies = await signed_in(served, site.token)
        assert await status(served, cookies) == 200
        assert (await served.http(cookies=cookies).get("/", headers={"Host": "other.test"})).status_code == 403
    (site.folder / TOKEN_FILE).unlink()
    async with serve(site, None) as served:
        assert await status(served, cookies) == 401


async def test_two_replicas_share_a_sign_in_an_unsaved_edit_and_a_sign_out(site, issuer, postgres_url):
    async with serve_with_oidc(site, issuer, state=postgres_url) as first, serve(site) as second:
        # One jar, since a cookie is for every port of its host. The issuer sends the browser back to the first.
        client = second.http(follow_redirects=True)
        assert "user:ada" in words(await client.get("/sign-in/oidc"))
        review = await client.post("/roles/review", data={"base": 1, "text": POLICY_WITHOUT_NAMES})
        there = first.http(cookies=client.cookies)
        assert "staff loses employees.name" in words(await there.get(review.url.raw_path.decode()))
        assert (await first.http("boss").get(review.url.raw_path.decode())).status_code == 404
        await there.post("/roles/save", data={"base": 1, "text": POLICY_WITHOUT_NAMES})
        assert "already saved as revision 2" in words(await client.get(review.url))
        await there.post("/sign-out")
        assert (await client.get("/roles")).status_code == 401
        assert policy(site).author == "user:ada"


@asynccontextmanager
async def proxy(served, *headers):
    """A reverse proxy on loopback that adds these headers, and passes `Host` on."""

    async def forward(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        sent = httpx2.Headers([line.split(": ", 1) for line in head.split("\r\n")[1:-2]])
        body = await reader.readexactly(int(sent.get("content-length", 0)))
        target = httpx2.URL(served.web.url)
        answer, request = await asyncio.open_connection(target.host, target.port)
        added = ["X-Forwarded-For: 192.0.2.7", "Connection: close", *headers]
        request.write("\r\n".join([head.rstrip(), *added, "", ""]).encode() + body)
        writer.write(await answer.read())
        request.close()
        writer.close()

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_a_proxy_that_signs_users_in_needs_no_session(site, issuer, page):
    site.configure(identity=with_oidc(issuer))
    async with serve(site) as served, proxy(served, f"Authorization: Bearer {issuer.token(**ADMIN)}") as url:
        await page.goto(f"{url}/roles")
        await page.get_by_label("staff reads employees.name").uncheck()
        await press(page, "Review changes")
        await press(page, "Save as revision 2")
        await expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
        assert (policy(site).author, await page.context.cookies()) == ("user:ada", [])
        named = {"X-Forwarded-User": "ada", "X-Forwarded-For": "192.0.2.7"}
        assert (await served.http().get("/roles", headers=named)).status_code == 401


async def test_a_session_from_a_proxy_holds_wherever_that_proxy_runs(served, monkeypatch):
    async with proxy(served) as url:
        response = await served.http().post(f"{url}/sign-in", data={"token": TOKENS["admin"]}, headers={"Origin": url})
    direct = await signed_in(served, TOKENS["admin"])
    monkeypatch.setattr("assistant.server.console.sessions.peer_user", lambda *_: None)  # on another machine
    assert [await status(served, cookies) for cookies in (dict(response.cookies), direct)] == [200, 401]


async def test_a_client_certificate_signs_in_with_its_own_rights(site):
    folder, authority = site.folder, certify(site.folder, "ca")
    for name in ("server", "ops", "reports", "unlisted"):
        certify(folder, name, authority)
    tls = {"certificate": "server.pem", "key": "server.key", "client_ca": "ca.pem"}
    site.configure(identity={"tls": tls, "certificates": {"ops": {"admin": True}, "reports": {"roles": ["staff"]}}})

    async def history(name):
        context = ssl.create_default_context(cafile=folder / "ca.pem")
        if name:
            context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
        async with httpx2.AsyncClient(verify=context, timeout=60) as client:
            return await client.get(f"{web.url}/roles/history")

    async with site.client("unused", web=(web := WebServer("127.0.0.1:0"))):
        assert "certificate:ops" in words(await history("ops"))
        assert [(await history(name)).status_code for name in ("reports", "unlisted")] == [403, 401]
        with pytest.raises(httpx2.TransportError):
            await history(None)


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("curl"), reason="it runs curl as a second user")
async def test_a_session_holds_only_for_the_local_user_who_opened_it(served):
    response = await served.http().post("/sign-in", data={"token": TOKENS["admin"]})
    cookie = f"rolesql_session={response.cookies['rolesql_session']}"

    async def status(user, path, *options):
        command = ["curl", "-qs", "-o", os.devnull, "-w", "%{http_code}", "-b", cookie, *options, served.web.url + path]
        return int(await asyncio.to_thread(subprocess.check_output, command, user=user))

    assert await status(NOBODY, "/audit") == 401
    assert await status(NOBODY, "/sign-out", "-d", "", "-H", "Sec-Fetch-Site: same-origin") == 303
    assert await status(os.geteuid(), "/audit") == 200


async def test_behind_a_proxy_that_ends_tls_the_cookie_is_for_tls_only(served):
    proxied = {"Host": "console.test", "Origin": "https://console.test"}
    for headers, secure in ((proxied, True), ({}, False)):
        response = await served.http().post("/sign-in", data={"token": TOKENS["admin"]}, headers=headers)
        assert ("; Secure" in response.headers["set-cookie"]) is secure
