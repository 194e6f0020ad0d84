"""The Roles page in real Chromium, on 2,000 tables of 15 columns and 100 roles of 100 grants each.

A page is timed from the start of its navigation to the first frame after its script has run. The page's CPU time is
that of Chromium's renderer processes. The stall is the most CPU time that the server spent between two ticks of a
20 ms timer on its event loop, which bounds what other calls had to wait for.
"""

import asyncio
import gc
import shutil
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from playwright.async_api import Page, async_playwright

from assistant.config import load_config
from assistant.server.http.app import WebServer
from assistant.server.serve import serving

TABLES, COLUMNS, ROLES, GRANTS = 2000, 15, 100, 100
TIMES = 5
_FIRST_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"

Step = Callable[[int], Awaitable[object]]


class NoModel:
    """No question is asked."""

    async def healthy(self) -> bool:
        return True

    async def close(self) -> None:
        pass


def write_installation(folder: Path) -> Path:
    columns = ", ".join(f"column_{number} INTEGER" for number in range(COLUMNS))
    tables = "".join(f"CREATE TABLE table_{number:04} ({columns});" for number in range(TABLES))
    with closing(sqlite3.connect(folder / "large.db")) as connection:
        connection.executescript(f"BEGIN; {tables} COMMIT;")
    grants = (
        "'*'",
        "[column_0, column_1, column_2, column_3]",
        "{except: [column_9], rows: 'column_0 = :id', masks: {column_1: nullify}}",
    )
    lines = ["version: 1", "roles:"]
    for role in range(ROLES):
        lines += [f"  role_{role}:", *(["    inherits: [role_0]"] if role % 2 else []), "    tables:"]
        # Every role has the first ten tables, so the first page is a full one.
        numbers = [*range(10), *(10 + (role * 19 + n) % (TABLES - 10) for n in range(GRANTS - 10))]
        lines += [f"      table_{number:04}: {grants[(number + role) % 3]}" for number in numbers]
    (folder / "policy.yaml").write_text("\n".join(lines) + "\n")
    (folder / "rolesql.yaml").write_text("databases: {large: {url: 'sqlite:///large.db', policy: policy.yaml}}")
    return folder / "rolesql.yaml"


def renderers_cpu() -> dict[int, float]:
    """By process, since a navigation may start a new one."""
    seconds = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "--type=renderer" in " ".join(child.cmdline()):
                seconds[child.pid] = sum(child.cpu_times()[:2])
    return seconds


async def watch_loop(stalls: list[float]) -> None:
    while True:
        started = time.process_time()
        await asyncio.sleep(0.02)
        stalls.append(time.process_time() - started)


async def report(page: Page, what: str, go: Step, times: int = 1, prepare: Step | None = None) -> None:
    samples = []
    for number in range(times):
        if prepare:
            await prepare(number)
        before, started, stalls = renderers_cpu(), time.process_time(), [0.0]
        watching = asyncio.create_task(watch_loop(stalls))
        async with page.expect_navigation() as navigation:
            await go(number)
        assert (await navigation.value).ok, "an error page is not what is to be timed"
        elapsed = await page.evaluate(_FIRST_FRAME)
        server = time.process_time() - started
        watching.cancel()
        rendering = sum(seconds - before.get(pid, 0) for pid, seconds in renderers_cpu().items())
        samples.append((elapsed, 1000 * server, 1000 * rendering, 1000 * max(stalls)))
    columns = "".join(f"{median(column):>12,.0f}" for column in zip(*samples, strict=True))
    print(f"{what:<44}{columns}{times:>4}", flush=True)


async def main() -> None:
    async def no_model(*_: object) -> NoModel:
        return NoModel()

    with TemporaryDirectory() as folder:
        config, web = load_config(write_installation(Path(folder))), WebServer("127.0.0.1:0")
        async with serving(config, "127.0.0.1:0", web=web, opener=no_model), async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = await browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(600_000)
            await page.request.get(web.owner_link, max_redirects=0)
            await page.goto(f"{web.url}/feedback")  # starts the browser, and touches nothing of the grid
            print(f"{'median, in ms':<44}{'elapsed':>12}{'server CPU':>12}{'page CPU':>12}{'stall':>12}{'n':>4}")
            roles = f"{web.url}/roles"
            await report(page, "the first page, after the server's start", lambda _: page.goto(roles))
            await report(page, "ten other roles", lambda n: page.goto(f"{roles}?role_at={10 * n}"), TIMES)
            await report(page, "a search", lambda n: page.goto(f"{roles}?q=column_{n}"), TIMES)

            async def untick(number: int) -> None:
                await page.goto(roles)
                await page.get_by_label(f"role_0 reads table_0000.column_{number}", exact=True).uncheck()

            def review(_: int) -> Awaitable[None]:
                return page.click("button.primary:visible")

            await report(page, "reviewing an edit to a parent of 50 roles", review, TIMES, untick)
            await report(page, "saving it, and the grid again", lambda _: page.click("button.primary"))
            await browser.close()


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as the command does
    asyncio.run(main())
