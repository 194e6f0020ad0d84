"""The console on the demo company, with keys of its own and some calls to look at."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from assistant.cli.demo.tour import FINANCE, SALES, STAFF, SUPPORT
from assistant.client import AsyncClient
from assistant.config import Config
from assistant.config.identity import IdentitySettings, KeySettings
from assistant.identity.authenticator import new_key
from assistant.models import open_model
from assistant.server.http.app import WebServer
from assistant.server.serve import serving
from assistant.service.releases import ModelOpener

_CHECKS = (
    (STAFF, "SELECT name, title FROM employees ORDER BY salary DESC"),
    (SALES, "SELECT AVG(salary) FROM employees"),
    (SALES, "SELECT name, price - cost AS margin FROM products"),
    (SALES, "SELECT name, email FROM customers"),
    (SUPPORT, "SELECT status, SUM(amount) FROM orders GROUP BY status"),
    (SUPPORT, "SELECT status, COUNT(*) FROM orders GROUP BY status"),
    (FINANCE, "SELECT name, email FROM customers"),
    (FINANCE, "SELECT title, AVG(salary) FROM employees GROUP BY title"),
)
# Verified in the company's notes, so that they wait for no model.
_REVENUE, _HEADCOUNT = "Show revenue by quarter.", "Show headcount by city."
_LARGEST_FIRST = (
    "SELECT departments.city, COUNT(*) AS headcount FROM employees "
    "JOIN departments ON departments.id = employees.department_id GROUP BY 1 ORDER BY headcount DESC"
)


@dataclass(frozen=True)
class DemoConsole:
    url: str
    link: str
    app_key: str


@asynccontextmanager
async def running_console(config: Config, opener: ModelOpener = open_model) -> AsyncIterator[DemoConsole]:
    """Its admin holds every role too, and so sees rows on the Try page."""
    (admin_key, admin_digest), (app_key, app_digest) = new_key(), new_key()
    roles = tuple(asker.role for asker in (STAFF, SALES, SUPPORT, FINANCE))
    keys = {
        "demo-admin": KeySettings(sha256=admin_digest, roles=roles, admin=True),
        "demo-app": KeySettings(sha256=app_digest, roles=roles),
    }
    config, web = config.model_copy(update={"identity": IdentitySettings(keys=keys)}), WebServer("127.0.0.1:0")
    async with serving(config, "127.0.0.1:0", web=web, opener=opener, refresh_profiles=True) as address:
        async with AsyncClient(address, token=app_key) as app:
            await _make_calls(app)
        yield DemoConsole(web.url, web.one_time_link(admin_key), app_key)


async def _make_calls(app: AsyncClient) -> None:
    for asker, sql in _CHECKS:
        await app.check(sql, roles=[asker.role], attributes=asker.attributes)
    await app.ask(_REVENUE, roles=[SUPPORT.role])
    revenue = await app.ask(_REVENUE, roles=[SALES.role], attributes=SALES.attributes)
    await app.send_feedback(revenue.request_id, helpful=True, comment="It matches the quarterly report.")
    headcount = await app.ask(_HEADCOUNT, roles=[STAFF.role])
    comment = "The largest office should come first."
    await app.send_feedback(headcount.request_id, helpful=False, comment=comment, corrected_sql=_LARGEST_FIRST)
