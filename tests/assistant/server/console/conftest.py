import shutil
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import httpx2
import pytest
import pytest_asyncio

from assistant.client import AsyncClient
from assistant.identity.authenticator import new_key
from assistant.server.http.app import WebServer
from tests.assistant.server.installation import Installation

RIGHTS = {
    "admin": {"admin": True},
    "boss": {"admin": True, "roles": ["hr"]},
    "app": {"roles": ["staff", "manager", "hr"]},
}
KEYS = {name: new_key() for name in RIGHTS}
TOKENS = {name: key for name, (key, _) in KEYS.items()}
IDENTITY = {"keys": {name: rights | {"sha256": KEYS[name][1]} for name, rights in RIGHTS.items()}}
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # else each client makes its own


@dataclass
class RunningServer:
    web: WebServer
    app: AsyncClient
    stack: AsyncExitStack

    def http(self, who=None, **options):
        """As our own pages send requests. `who` is a key's name, or any token."""
        headers = {"Origin": self.web.url} | ({"Authorization": f"Bearer {TOKENS.get(who, who)}"} if who else {})
        client = httpx2.AsyncClient(base_url=self.web.url, headers=headers, timeout=60, **{"verify": _TLS} | options)
        self.stack.push_async_callback(client.aclose)
        return client


@asynccontextmanager
async def serve(site, token=TOKENS["app"], **options):
    web = WebServer("127.0.0.1:0")
    async with site.client(token, web=web, **options) as app, AsyncExitStack() as stack:
        yield RunningServer(web, app, stack)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where clients find the server's token
    site = Installation(tmp_path)
    site.configure(identity=IDENTITY)
    return site


@pytest_asyncio.fixture(loop_scope="module")
async def served(site):
    async with serve(site) as served:
        yield served


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """In real Chromium. A script's error, or a request for anything on another host, fails the test."""
    errors, page = [], await browser.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", errors.append)
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or errors.append(sent.url))
    yield page
    for context in browser.contexts:
        await context.close()
    assert not errors


def pytest_itemcollected(item):
    """A file's tests share one browser, and so one event loop."""
    if pytest_asyncio.is_async_test(item):
        item.add_marker(pytest.mark.asyncio(loop_scope="module"), append=False)
