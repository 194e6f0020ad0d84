"""What is serving, what evolution offers, and switching between them."""

from starlette.responses import HTMLResponse, Response

from assistant.errors import BadRequest
from assistant.server.console.page import HEADERS, MALFORMED_FORM, PageContext

# A report quotes models and callers. Framed or alone, it runs no script, loads nothing, and is not of our origin.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


async def overview(page: PageContext) -> Response:
    """Offers are shown in full, and so is any other release that `open` names."""
    admin, database = page.admin, page.database
    entries, replicas = await admin.releases(database)
    reports = await admin.reports(database)
    opened = [
        entry for entry in entries if not entry.current and (entry.status == "pending" or entry.id == page.text("open"))
    ]
    return await page.render(
        "releases.html",
        current=next(entry for entry in entries if entry.current),
        reviews=[await admin.release(database, entry.id) for entry in opened],
        others=[entry for entry in entries if not (entry.current or entry in opened)],
        back=await admin.rollback_target(database),
        replicas=replicas,
        reports=reports,
        report=next((report for report in reports if report.run == page.text("run")), next(iter(reports), None)),
    )


async def switch(page: PageContext) -> Response:
    """Each button names the release on its label, and the one that was in service when it was drawn."""
    admin, database, release, replacing = page.admin, page.database, page.text("release"), page.text("replacing")
    match action := release and page.text("action"):
        case "approve":
            await admin.approve_release(database, release, page.text("code_digest"), replacing)
        case "use":
            await admin.use_release(database, release, replacing)
        case "rollback":
            await admin.rollback_release(database, release)
        case "decline":
            await admin.decline_release(database, release)
        case "delete":
            await admin.delete_release(database, release)
        case _:
            raise BadRequest(MALFORMED_FORM)
    return page.redirect("/releases", done=action)


async def report(page: PageContext) -> Response:
    html = await page.admin.report_html(page.database, page.text("run"))
    return HTMLResponse(html.encode(errors="replace"), headers=HEADERS | {"Content-Security-Policy": _REPORT_POLICY})
