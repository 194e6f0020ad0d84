"""Each table's profile and inferred joins, with forms to correct a description and to reject a join."""

from starlette.responses import Response

from assistant.errors import BadRequest, NotFound
from assistant.server.console.page import MALFORMED_FORM, PageContext
from assistant.service.admin.profile import ProfileAdmin
from policy.catalog import fold

_PAGE_SIZE = 100


async def tables(page: PageContext) -> Response:
    overview = await ProfileAdmin(page.replica, page.caller).overview(page.database)
    catalog, start = overview.schema.catalog, page.number("start")
    found = [table for table in catalog.tables if fold(page.text("find").strip()) in fold(catalog.label(table))]
    following = start + _PAGE_SIZE if len(found) > start + _PAGE_SIZE else 0
    shown = found[start : start + _PAGE_SIZE]
    return await page.render("profile.html", overview=overview, tables=shown, following=following)


async def table(page: PageContext, refusal: str = "") -> Response:
    overview = await ProfileAdmin(page.replica, page.caller).overview(page.database)
    query = page.request.query_params
    if (found := overview.schema.catalog.table(query.get("table", ""), query.get("schema", ""))) is None:
        raise NotFound("There is no such table. Choose one on the Profile page.")
    return await page.render(
        "profile_table.html", 400 if refusal else 200, overview=overview, table=found, refusal=refusal
    )


async def correct(page: PageContext) -> Response:
    admin, query = ProfileAdmin(page.replica, page.caller), page.request.query_params
    match page.text("do"), page.unpacked("subject"):
        case "describe" | "undo" as action, [str(label)]:
            try:
                await admin.describe(page.database, label, page.text("text") if action == "describe" else "")
            except BadRequest as error:
                return await table(page, str(error))
        case "reject" | "restore" as action, [str(join)]:
            await admin.review_join(page.database, join, reject=action == "reject")
        case _:
            raise BadRequest(MALFORMED_FORM)
    return page.redirect("/profile/table", schema=query.get("schema"), table=query.get("table"), done=action)
