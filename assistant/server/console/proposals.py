"""Accept or reject the descriptions and glossary entries that evolution proposes."""

from starlette.responses import Response

from assistant.errors import BadRequest, Conflict
from assistant.server.console.page import MALFORMED_FORM, PageContext
from assistant.service.admin.proposals import ProposalAdmin


async def show(page: PageContext, refusal: str = "", status: int = 200) -> Response:
    found = await ProposalAdmin(page.replica, page.caller).proposals(page.database)
    return await page.render("review_proposals.html", status, proposals=found, refusal=refusal)


async def act(page: PageContext) -> Response:
    admin, kind = ProposalAdmin(page.replica, page.caller), page.text("kind")
    try:
        match page.text("do"), page.unpacked("subject"):
            case "accept", [str(subject)]:
                await admin.accept(page.database, kind, subject, page.text("text"))
            case "reject", [str(subject)]:
                await admin.reject(page.database, kind, subject)
            case "undo", [str(subject)]:
                await admin.undo(page.database, kind, subject)
            case _:
                raise BadRequest(MALFORMED_FORM)
    except (BadRequest, Conflict) as error:
        return await show(page, str(error), 409 if isinstance(error, Conflict) else 400)
    return page.redirect("/review/notes", done=page.text("do"))
