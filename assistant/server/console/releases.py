"""What is serving, what evolution offers, and switching between them."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.responses import HTMLResponse, Response

from assistant.errors import BadRequest
from assistant.server.console.page import HEADERS, MISREAD, PageContext

# A report quotes models and callers. Framed or alone, it runs no script, loads nothing, and is not of our origin.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


async def overview(visit: PageContext) -> Response:
    admin, database = visit.admin, visit.database
    entries, replicas = await admin.releases(database)
    reports = await admin.reports(database)
    back = await admin.rollback_target(database)
    return await visit.page(
        "releases.html",
        entries=entries,
        current=next(entry for entry in entries if entry.current),
        back=next((entry for entry in entries if (entry.configured if back == "" else entry.id == back)), None),
        replicas=replicas,
        reports=reports,
        report=next((one for one in reports if one.run == visit.text("run")), next(iter(reports), None)),
    )


async def switch(visit: PageContext) -> Response:
    admin = visit.admin
    approve = partial(admin.approve_release, code_digest=visit.text("code_digest"))
    actions: dict[str, Callable[[str, str], Awaitable[object]]] = {
        "approve": approve,
        "use": admin.use_release,
        "rollback": admin.rollback_release_from,
    }
    if not ((action := actions.get(visit.text("action"))) and visit.text("release")):
        raise BadRequest(MISREAD)
    await action(visit.database, visit.text("release"))
    return visit.redirect("/releases", switched=1)


async def report(visit: PageContext) -> Response:
    html = await visit.admin.report_html(visit.database, visit.text("run"))
    return HTMLResponse(html.encode(errors="replace"), headers=HEADERS | {"Content-Security-Policy": _REPORT_POLICY})
