"""From an edited text to a saved revision, by way of its review. Until then the text travels in the forms."""

from collections.abc import Sequence

from starlette.responses import Response

from assistant.errors import BadRequest, Conflict
from assistant.server.console.page import MALFORMED_FORM, PageContext
from policy import PolicyError
from policy.tools import summary

_HISTORY_PAGE_SIZE = 50


async def yaml(page: PageContext) -> Response:
    revision = await page.admin.policy(page.database, page.number("base"))
    return await page.render("yaml.html", text=revision.text, base=revision.number, preview=None, unsaved=False)


async def resume(page: PageContext) -> Response:
    return await page.render("yaml.html", text=page.text("text"), base=_base(page), preview=None, unsaved=True)


async def review(page: PageContext) -> Response:
    return await render_review(page, page.text("text"), _base(page))


async def restore(page: PageContext) -> Response:
    earlier = await page.admin.policy(page.database, page.number("revision"))
    return await render_review(page, earlier.text, 0, restores=earlier.number)


async def save(page: PageContext) -> Response:
    """Only on the revision that the review was made against. After another's save, the admin reviews again."""
    admin, database, restores = page.admin, page.database, page.number("restores")
    base, comment = await admin.policy(database, _base(page)), page.text("comment").strip()
    try:
        if restores:
            change = await admin.rollback_policy(database, restores, etag=base.etag, comment=comment)
        else:
            change = await admin.update_policy(database, page.text("text"), etag=base.etag, comment=comment)
    except (Conflict, PolicyError):
        pass
    else:
        if change.revision and change.outcome != "rejected":
            return page.redirect("/roles", saved=change.revision.number)
    return await render_review(page, page.text("text"), 0 if restores else base.number, restores=restores, unsaved=True)


async def history(page: PageContext) -> Response:
    before = page.number("before")
    revisions = await page.admin.policy_history(page.database, limit=_HISTORY_PAGE_SIZE + 1, before=before)
    older = revisions[_HISTORY_PAGE_SIZE - 1].number if len(revisions) > _HISTORY_PAGE_SIZE else 0
    return await page.render("history.html", revisions=revisions[:_HISTORY_PAGE_SIZE], older=older, first=not before)


async def render_review(
    page: PageContext, text: str, base: int, *, unmet: Sequence[str] = (), restores: int = 0, unsaved: bool = False
) -> Response:
    """`unsaved` says that the admin has just pressed Save."""
    preview = await page.admin.preview(page.database, text, base)
    values = {"preview": preview, "text": preview.text, "base": preview.base.number}
    if preview.impact is None:
        return await page.render("yaml.html", 409 if preview.conflicts else 400, unsaved=True, **values)
    return await page.render(
        "review.html",
        409 if unsaved else 200,
        unmet=unmet,
        restores=restores,
        unsaved=unsaved,
        summary=summary,
        **values,
    )


def _base(page: PageContext) -> int:
    """Without it, an edit would silently replace whatever was saved meanwhile."""
    if not (base := page.number("base")):
        raise BadRequest(MALFORMED_FORM)
    return base
