"""Accept, correct or reject what callers said about their answers, and pass its wording."""

from starlette.responses import Response

from assistant.errors import BadRequest
from assistant.server.console.page import MISREAD, PageContext
from policy.files import clean

_PAGE = 20


async def queue(visit: PageContext, refusal: str = "") -> Response:
    status = visit.text("status") or "pending"
    found = await visit.admin.feedback(visit.database, status, limit=_PAGE + 1, before=visit.number("before"))
    older = found[_PAGE - 1].id if len(found) > _PAGE else 0
    return await visit.page(
        "feedback.html", 400 if refusal else 200, items=found[:_PAGE], status=status, older=older, refusal=refusal
    )


async def review(visit: PageContext) -> Response:
    """SQL that the admin has changed is a correction."""
    if visit.text("verdict") == "pass":
        return await _pass_wording(visit)
    accept, sql = visit.text("verdict") == "accept", clean(visit.text("sql")).strip()
    changed = accept and sql != clean(visit.text("proposed")).strip()
    try:
        if changed and not sql:
            raise BadRequest("The SQL is empty. Write the right one, or reject the feedback.")
        done = await visit.admin.review_feedback(visit.number("id"), accept=accept, correction=sql if changed else "")
    except BadRequest as error:
        return await queue(visit, str(error))
    return visit.redirect("/feedback", done=("verified" if done.right_sql else "noted") if accept else "rejected")


async def _pass_wording(visit: PageContext) -> Response:
    if not (wording := [clean(text).strip() for text in visit.fields.getlist("wording")]):
        raise BadRequest(MISREAD)
    try:
        if not all(wording):
            raise BadRequest("A question is empty. Reword it.")
        await visit.admin.pass_wording(visit.number("id"), wording[-1], wording[:-1])
    except BadRequest as error:
        return await queue(visit, str(error))
    return visit.redirect("/feedback", status="accepted", before=visit.number("before"), done="passed")
