"""What is serving, what evolution offers, and switching between them."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.responses import HTMLResponse, Response

from assistant.errors import BadRequest
from assistant.server.console.page import HEADERS, MALFORMED_FORM, PageContext

# A report quotes models and callers. Framed or alone, it runs no script, loads nothing, and is not of our origin.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


async def overview(page: PageContext) -> Response:
    admin, database = page.admin, page.database
    entries, replicas = await admin.releases(database)
    reports = await admin.reports(database)
    back = await admin.rollback_target(database)
    return await page.render(
        "releases.html",
        entries=entries,
        current=next(entry for entry in entries if entry.current),
        back=next((entry for entry in entries if (entry.configured if back == "" else entry.id == back)), None),
        replicas=replicas,
        reports=reports,
        report=next((report for report in reports if report.run == page.text("run")), next(iter(reports), None)),
    )


async def switch(page: PageContext) -> Response:
    admin = page.admin
    approve = partial(admin.approve_release, code_digest=page.text("code_digest"))
    actions: dict[str, Callable[[str, str], Awaitable[object]]] = {
        "approve": approve,
        "use": admin.use_release,
        "rollback": admin.rollback_release_from,
    }
    if not ((action := actions.get(page.text("action"))) and page.text("release")):
        raise BadRequest(MALFORMED_FORM)
    await action(page.database, page.text("release"))
    return page.redirect("/releases", switched=1)


async def report(page: PageContext) -> Response:
    html = await page.admin.report_html(page.database, page.text("run"))
    return HTMLResponse(html.encode(errors="replace"), headers=HEADERS | {"Content-Security-Policy": _REPORT_POLICY})
