"""A server with no `identity` serves whoever can read its token, and nobody else."""

import asyncio
import json
import os
import pty
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import grpc
import pytest
import pytest_asyncio
from google.protobuf import descriptor_pool

from assistant.client import AsyncClient, Client
from assistant.errors import Forbidden, SetupError, Unauthenticated, Unavailable
from assistant.identity.owner_token import TOKEN_FILE, announce, ensure_token, find_token, sign_in_page
from assistant.server.console import PAGES
from assistant.server.http.api import CALLS
from assistant.server.serve import serving
from assistant.wire import Address
from tests.assistant.models.stand_in import StandIn
from tests.assistant.server.console.conftest import serve
from tests.assistant.server.installation import NAMES, ROLESQL, SALARIES, Installation
from tests.assistant.service.conftest import Commands
from tests.servers import free_port

HR = {"roles": ["hr"]}
STRANGE_TOKEN = "rso_" + "a" * 43


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The working folder is not the site's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.delenv("ROLESQL_TOKEN", raising=False)
    (tmp_path / "site").mkdir()
    return Installation(tmp_path / "site")


@pytest_asyncio.fixture(loop_scope="module")
async def served(site):
    async with serve(site, None) as served:
        yield served


@pytest.mark.parametrize("token", [None, STRANGE_TOKEN])
async def test_nothing_is_served_without_the_token(site, served, token):
    async with AsyncClient(str(served.app.address), token=token) as stranger:
        for name in ("Assistant", "Policy", "Admin"):
            service = descriptor_pool.Default().FindServiceByName(f"assistant.v1.{name}Service")
            for method in service.methods:
                send = stranger.channel.unary_stream(f"/{service.full_name}/{method.name}")
                with pytest.raises(grpc.RpcError) as refused:
                    await send(b"", metadata=stranger.metadata).read()
                assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED, method.name
                assert str(TOKEN_FILE) in refused.value.details()
    http = served.http(token)
    routes = [*PAGES, *(("POST", f"/v1/{call}") for call in CALLS), ("GET", f"/enter?token={token or ''}")]
    for method, path in [*routes, ("POST", "/sign-in")]:
        response = await http.request(method, path)
        assert (response.status_code, "employees" in response.text) == (401, False), path
        assert str(TOKEN_FILE) in response.text or "sign in on another tab" in response.text, path


async def test_clients_and_commands_find_it_beside_the_configuration(site, served, monkeypatch, capsys):
    address = str(served.app.address)
    rolesql = Commands(capsys, "--server", address)
    assert "--config" in await rolesql("check", SALARIES, "--role", "hr", status=2)
    assert "9100" in await rolesql("check", SALARIES, "--role", "hr", "--execute", "--config", site.path)
    assert "token:owner" in await rolesql("audit", "list", "--config", site.path)
    monkeypatch.chdir(site.folder)
    async with AsyncClient(address) as client:
        assert (await client.check(SALARIES, **HR)).ok
    with Client(f"localhost:{served.app.address.port}") as blocking:
        assert (await asyncio.to_thread(blocking.check, SALARIES, **HR)).ok
    async with AsyncClient(address, token="rsk_meant_to_limit_me") as client:
        with pytest.raises(Unauthenticated):
            await client.check(SALARIES, **HR)
    reply = await served.http(site.token).post("/v1/check", json={"sql": SALARIES, **HR})
    assert reply.json()["outcome"] == "allowed"


async def test_a_client_may_be_older_than_the_server_and_sends_nothing_while_it_is_down(site):
    async def scripted(*_):
        return site.model

    address, tokens = f"127.0.0.1:{free_port()}", set()
    async with AsyncClient(address, config_folder=site.folder) as client:
        for _ in range(2):
            assert not client.metadata
            async with serving(site.config, address, opener=scripted):
                assert (await client.check(NAMES, **HR)).ok
                tokens.add(site.token)
        with pytest.raises(Unavailable):
            await client.check(NAMES, **HR)
    assert len(tokens) == 1


def test_it_is_found_only_for_the_address_that_its_server_holds(tmp_path):
    token, ours = ensure_token(tmp_path), Address("127.0.0.1", 50051)
    with announce(tmp_path, ours):
        assert find_token(tmp_path, ours) == token
        for other in ("127.0.0.1:50052", "127.0.0.2:50051", "[::1]:50051", "db.example.com:50051"):
            assert find_token(tmp_path, Address.parse(other)) is None
        [announcement] = (tmp_path / TOKEN_FILE).parent.glob("port-*")
        left_by_a_crash = announcement.read_bytes()
    announcement.write_bytes(left_by_a_crash)
    assert find_token(tmp_path, ours) is None


def test_a_server_that_ends_late_leaves_its_successor_known(tmp_path):
    token, address = ensure_token(tmp_path), Address("127.0.0.1", 50051)
    draining = announce(tmp_path, address)
    draining.__enter__()
    with announce(tmp_path, address):
        draining.__exit__(None, None, None)
        assert find_token(tmp_path, address) == token


async def test_anonymous_opts_out_also_where_a_token_was_made(site):
    ensure_token(site.folder)
    site.configure(identity={"anonymous": {"roles": ["staff"], "admin": False}})
    async with site.client() as client:
        assert (await client.check(NAMES, roles=["staff"])).ok
        with pytest.raises(Forbidden, match="anonymous"):
            await client.check(NAMES, **HR)


async def test_it_opens_nothing_once_there_are_keys(site):
    token = ensure_token(site.folder)
    site.configure(identity={"keys": {}})
    async with serve(site, token) as served:
        with pytest.raises(Unauthenticated):
            await served.app.check(NAMES, **HR)
        assert (await served.http().get("/enter", params={"token": token})).status_code == 401


async def test_other_users_and_git_get_no_secret_and_no_question(site, capsys, request):
    usual = os.umask(0)
    request.addfinalizer(lambda: os.umask(usual))
    async with site.client() as client:
        await client.ask("Who is Ada?", **HR)
        await Commands(capsys)("audit", "export", "--out", site.folder / "audit.jsonl", "--config", site.path)
        files = {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}
        secret = [path for path, held in files.items() if site.token.encode() in held or b"Who is Ada" in held]
        assert len(secret) >= 3
        assert {path.name for path in secret if stat.S_IMODE(path.stat().st_mode) != 0o600} == set()
    subprocess.run(["git", "init", "-q"], cwd=site.folder, check=True)
    assert subprocess.run(["git", "check-ignore", "-q", TOKEN_FILE], cwd=site.folder).returncode == 0


def test_servers_that_start_at_once_agree(tmp_path):
    start = Barrier(8)

    def make(folder):
        start.wait()
        return ensure_token(folder)

    with ThreadPoolExecutor(8) as pool:
        made = [set(pool.map(make, [tmp_path / str(number)] * 8)) for number in range(5)]
    assert [len(tokens) for tokens in made] == [1] * 5
    assert len(set.union(*made)) == 5
    assert {path.name for path in (tmp_path / "0" / TOKEN_FILE).parent.iterdir()} == {".gitignore", "token"}


@pytest.mark.parametrize("cause", ["link", "dangling link", "pipe", "other users", "another user", "no token"])
def test_a_file_that_others_may_know_is_not_used(tmp_path, cause, monkeypatch):
    ensure_token(tmp_path)
    path, elsewhere = tmp_path / TOKEN_FILE, tmp_path / "elsewhere"
    match cause:
        case "link" | "dangling link":
            path.rename(elsewhere) if cause == "link" else path.unlink()
            path.symlink_to(elsewhere)
        case "pipe":
            path.unlink()
            os.mkfifo(path, 0o600)
        case "other users":
            path.chmod(0o640)
        case "another user":
            monkeypatch.setattr("os.geteuid", lambda: path.stat().st_uid + 1)
        case "no token":
            path.write_text("")
    saying = {"dangling link": "link", "pipe": "no token"}.get(cause, cause)
    with pytest.raises(SetupError, match=rf": it [\w ]*{saying}.*Remove it|: {saying}.*Remove it"):
        ensure_token(tmp_path)
    assert elsewhere.exists() == (cause == "link")


async def test_a_folder_that_cannot_be_written_stops_the_start(site):
    (site.folder / ".rolesql").touch()
    with pytest.raises(SetupError, match=r"Cannot keep the server's token.*`identity`"):
        await serving(site.config, "127.0.0.1:0").__aenter__()


async def test_the_link_signs_a_browser_in_and_leaves_no_token_behind(site, served, page, caplog):
    from playwright.async_api import expect

    caplog.set_level("DEBUG")
    await page.goto(served.web.url)
    await expect(page.locator("main")).to_contain_text(str(TOKEN_FILE))
    await page.goto(served.web.owner_link)
    await expect(page.locator("main")).to_contain_text("Release in service")
    assert page.url == f"{served.web.url}/"
    kept = [await page.content(), await page.evaluate("document.referrer"), await page.context.cookies(), caplog.text]
    assert site.token not in str(kept)
    await page.go_back()
    assert site.token not in page.url

    await page.goto(served.web.url)
    await page.get_by_role("button", name="Sign out").click()
    await page.get_by_label("The server's token").fill(site.token)
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.locator(".caller")).to_have_text("token:owner")


async def test_the_sign_in_page_is_private_and_signs_a_browser_in(site, served, page):
    from playwright.async_api import expect

    with sign_in_page(site.folder, served.web.owner_link) as path:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        window = await page.context.browser.new_page()  # `page` may ask for no file
        await window.goto(path.as_uri(), wait_until="commit")
        await expect(window.locator(".caller")).to_have_text("token:owner")
    assert not path.exists()


@pytest.mark.parametrize("terminal", [True, False])
async def test_the_link_is_printed_on_a_terminal_only(site, terminal):
    model = await StandIn(site.model).start()
    site.configure(model={"backend": "openai", "name": model.name, "url": model.url})
    reading, writing = pty.openpty() if terminal else os.pipe()
    command = [*ROLESQL, "serve", "--listen", "127.0.0.1:0", "--console", "127.0.0.1:0", "--config", site.path]
    process = await asyncio.create_subprocess_exec(*command, stdout=writing, stderr=subprocess.PIPE)
    log = []
    try:
        async for line in process.stderr:
            log.append(json.loads(line))
            if "address" in log[-1]:
                break
        [page] = (site.folder / TOKEN_FILE).parent.glob("console-*.html")
        in_page = page.read_text().splitlines()
    finally:
        process.terminate()
        await process.communicate()
        model.stop()
    os.write(writing, b"end\n")
    printed = ""
    while not printed.rstrip().endswith("end"):
        printed += os.read(reading, 4096).decode()
    os.close(reading)
    os.close(writing)
    [url] = [entry["url"] for entry in log if "url" in entry]
    assert (f"{url}/enter?token={site.token}" in printed) == (site.token in printed) == terminal
    assert f"{url}/enter?token={site.token}" in in_page
    assert page.as_uri() in str(log)
    assert not page.exists()
    assert site.token not in str(log)
    assert str(site.folder / TOKEN_FILE) in str(log)
