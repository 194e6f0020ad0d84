"""Accept, correct or reject what callers said about their answers, and pass its wording."""

from starlette.responses import Response

from assistant.errors import BadRequest
from assistant.server.console.page import MALFORMED_FORM, PageContext
from policy.files import clean

_PAGE_SIZE = 20


async def queue(page: PageContext, refusal: str = "") -> Response:
    status = page.text("status") or "pending"
    found = await page.admin.feedback(page.database, status, limit=_PAGE_SIZE + 1, before=page.number("before"))
    older = found[_PAGE_SIZE - 1].id if len(found) > _PAGE_SIZE else 0
    return await page.render(
        "feedback.html", 400 if refusal else 200, items=found[:_PAGE_SIZE], status=status, older=older, refusal=refusal
    )


async def review(page: PageContext) -> Response:
    """SQL that the admin has changed is a correction."""
    if page.text("verdict") == "pass":
        return await _pass_wording(page)
    accept, sql = page.text("verdict") == "accept", clean(page.text("sql")).strip()
    changed = accept and sql != clean(page.text("proposed")).strip()
    try:
        if changed and not sql:
            raise BadRequest("The SQL is empty. Write the right one, or reject the feedback.")
        done = await page.admin.review_feedback(page.number("id"), accept=accept, correction=sql if changed else "")
    except BadRequest as error:
        return await queue(page, str(error))
    return page.redirect("/feedback", done=("verified" if done.right_sql else "noted") if accept else "rejected")


async def _pass_wording(page: PageContext) -> Response:
    if not (wording := [clean(text).strip() for text in page.fields.getlist("wording")]):
        raise BadRequest(MALFORMED_FORM)
    try:
        if not all(wording):
            raise BadRequest("A question is empty. Reword it.")
        await page.admin.pass_wording(page.number("id"), wording[-1], wording[:-1])
    except BadRequest as error:
        return await queue(page, str(error))
    return page.redirect("/feedback", status="accepted", before=page.number("before"), done="passed")
