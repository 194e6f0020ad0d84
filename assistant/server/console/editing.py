"""From an edited text to a saved revision, by way of its review. Until then the text travels in the forms."""

from collections.abc import Sequence

from starlette.responses import Response

from assistant.errors import BadRequest, Conflict
from assistant.server.console.page import MISREAD, PageContext
from policy import PolicyError
from policy.tools import summary

_HISTORY = 50


async def yaml(visit: PageContext) -> Response:
    revision = await visit.admin.policy(visit.database, visit.number("base"))
    return await visit.page("yaml.html", text=revision.text, base=revision.number, preview=None, unsaved=False)


async def resume(visit: PageContext) -> Response:
    return await visit.page("yaml.html", text=visit.text("text"), base=_base(visit), preview=None, unsaved=True)


async def review(visit: PageContext) -> Response:
    return await reviewing(visit, visit.text("text"), _base(visit))


async def restore(visit: PageContext) -> Response:
    earlier = await visit.admin.policy(visit.database, visit.number("revision"))
    return await reviewing(visit, earlier.text, 0, restores=earlier.number)


async def save(visit: PageContext) -> Response:
    """Only on the revision that the review was made against. After another's save, the admin reviews again."""
    admin, database, restores = visit.admin, visit.database, visit.number("restores")
    base, comment = await admin.policy(database, _base(visit)), visit.text("comment").strip()
    try:
        if restores:
            change = await admin.rollback_policy(database, restores, etag=base.etag, comment=comment)
        else:
            change = await admin.update_policy(database, visit.text("text"), etag=base.etag, comment=comment)
    except (Conflict, PolicyError):
        pass
    else:
        if change.revision and change.outcome != "rejected":
            return visit.redirect("/roles", saved=change.revision.number)
    return await reviewing(visit, visit.text("text"), 0 if restores else base.number, restores=restores, unsaved=True)


async def history(visit: PageContext) -> Response:
    before = visit.number("before")
    revisions = await visit.admin.policy_history(visit.database, limit=_HISTORY + 1, before=before)
    older = revisions[_HISTORY - 1].number if len(revisions) > _HISTORY else 0
    return await visit.page("history.html", revisions=revisions[:_HISTORY], older=older, first=not before)


async def reviewing(
    visit: PageContext, text: str, base: int, *, unmet: Sequence[str] = (), restores: int = 0, unsaved: bool = False
) -> Response:
    """`unsaved` says that the admin has just pressed Save."""
    preview = await visit.admin.preview(visit.database, text, base)
    values = {"preview": preview, "text": preview.text, "base": preview.base.number}
    if preview.impact is None:
        return await visit.page("yaml.html", 409 if preview.conflicts else 400, unsaved=True, **values)
    return await visit.page(
        "review.html",
        409 if unsaved else 200,
        unmet=unmet,
        restores=restores,
        unsaved=unsaved,
        summary=summary,
        **values,
    )


def _base(visit: PageContext) -> int:
    """Without it, an edit would silently replace whatever was saved meanwhile."""
    if not (base := visit.number("base")):
        raise BadRequest(MISREAD)
    return base
