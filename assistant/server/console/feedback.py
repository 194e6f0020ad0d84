"""Run, accept, reject or undo what callers said about their answers, and pass its wording."""

from starlette.responses import Response

from assistant.errors import BadRequest, Conflict, NotFound, RolesqlError
from assistant.server.console.page import MALFORMED_FORM, PageContext
from assistant.service.admin.feedback import FeedbackEntry
from policy import PolicyError
from policy.files import clean

_PAGE_SIZE = 20
_ACTIONS = ("run", "accept", "reject", "undo", "pass")


async def queue(
    page: PageContext, acted: FeedbackEntry | None = None, refusal: str = "", status: int = 200
) -> Response:
    """The entry that was `acted` on stays in its place, whichever tab it now belongs under."""
    tab = page.text("status") or "pending"
    found = await page.admin.feedback(page.database, tab, limit=_PAGE_SIZE + 1, before=page.number("before"))
    shown = {entry.id: entry for entry in (*found[:_PAGE_SIZE], *filter(None, [acted]))}
    return await page.render(
        "feedback.html",
        status,
        entries=[shown[number] for number in sorted(shown, reverse=True)],
        tab=tab,
        older=found[_PAGE_SIZE - 1].id if len(found) > _PAGE_SIZE else 0,
        acted=acted,
        refusal=refusal,
    )


async def review(page: PageContext) -> Response:
    """All cards are one form, and the reply is the same page, so what was typed in the others is kept."""
    if not (action := next((action for action in _ACTIONS if page.text(action)), None)):
        raise BadRequest(MALFORMED_FORM)
    number = page.number(action)
    try:
        return await queue(page, await _act(page, action, number))
    except NotFound as error:
        return await queue(page, None, str(error), 404)
    except (RolesqlError, PolicyError) as error:
        entry = await page.admin.feedback_entry(number)
        return await queue(page, entry, str(error), 409 if isinstance(error, Conflict) else 400)


async def _act(page: PageContext, action: str, number: int) -> FeedbackEntry:
    admin, sql = page.admin, clean(page.text(f"sql.{number}")).strip()
    if action == "undo":
        return await admin.undo_review(number)
    if action == "reject":
        return await admin.review_feedback(number, accept=False)
    if action == "pass":
        wording = [clean(text).strip() for text in page.fields.getlist(f"wording.{number}")]
        if not (wording and all(wording)):
            raise BadRequest("A question is empty. Reword it.")
        return await admin.pass_wording(number, wording[-1], wording[:-1])
    if not sql and (await admin.feedback_entry(number)).feedback.right_sql:
        raise BadRequest("The SQL is empty. Write the right one, or reject the feedback.")
    if action == "run":
        return await admin.try_feedback(number, sql)
    return await admin.review_feedback(number, accept=True, correction=sql)
