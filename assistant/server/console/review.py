"""One answer at a time, to be marked right, wrong or corrected."""

from starlette.responses import Response

from assistant.errors import BadRequest, RolesqlError
from assistant.messages import Ask
from assistant.server.console.page import MALFORMED_FORM, PageContext
from assistant.server.http.requests import report_failure, while_connected
from assistant.service.admin.review import ReviewAdmin
from assistant.text import typed_attribute
from policy import PolicyError
from policy.files import clean


async def show(page: PageContext, correction: str = "", refusal: str = "", status: int = 200) -> Response:
    admin = ReviewAdmin(page.replica, page.caller)
    queue = await admin.queue(page.database)
    if (question := queue.find(page.text("question"))) is None:
        question, correction = next(iter(queue.waiting), None), ""
    elif correction == clean(question.unjudged[0].sql).strip():
        correction = ""
    typed = [question for question in queue.questions if question.source == "typed" and question.marks]
    return await page.render(
        "review_questions.html",
        status,
        queue=queue,
        question=question,
        answer=question and await admin.show(question, correction),
        correction=correction,
        refusal=refusal,
        last_typed=max(typed, key=lambda question: question.marks[0].time, default=None),
    )


async def act(page: PageContext) -> Response:
    admin, question = ReviewAdmin(page.replica, page.caller), page.text("question")
    typed = clean(page.text("sql")).strip()
    try:
        match page.text("do"), page.unpacked("answer"), page.unpacked("role"):
            case "run", _, _:
                return await show(page, typed)
            case "right" | "wrong" | "unanswerable" | "skipped" as kind, [str(answer)], _:
                await admin.mark(page.database, question, answer, kind, _correction(page, typed, answer, kind))
                return page.redirect("/review")
            case "undo", _, _:
                await admin.undo(page.database, question, page.number("version"))
            case "ask", _, [str(role)]:
                question = await while_connected(page.request, admin.add(_typed_question(page, role)))
            case _:
                raise BadRequest(MALFORMED_FORM)
    except (RolesqlError, PolicyError) as error:
        failure = report_failure(error, page.request, page.caller)
        return await show(page, typed, failure.message, failure.http_status)
    return page.redirect("/review", question=question)


def _correction(page: PageContext, typed: str, answer: str, kind: str) -> str:
    """Only SQL whose rows the page has shown is marked right."""
    if kind == "right" and [typed] != [clean(str(sql)).strip() for sql in page.unpacked("shown")]:
        raise BadRequest("You had edited the SQL, so nothing was saved. Here is what it gives.")
    return "" if typed == clean(answer).strip() else typed


def _typed_question(page: PageContext, role: str) -> Ask:
    typed = zip(page.unpacked("attribute"), page.fields.getlist("value"), strict=False)
    attributes = {str(name): typed_attribute(text.strip()) for name, text in typed if text.strip()}
    return Ask(clean(page.text("text")), database=page.database, roles=[role], attributes=attributes)
