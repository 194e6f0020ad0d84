"""From an edited text to a saved revision, by way of its review.

A form's edit is kept as a draft, and every page that shows it is fetched by GET. So Back, Reload and a new sign-in all
return to it, on any replica.
"""

from functools import partial
from typing import Any

from starlette.responses import Response

from assistant.errors import BadRequest, Conflict
from assistant.server.console.page import MALFORMED_FORM, PageContext
from assistant.service.admin.console import EditPreview
from assistant.state.drafts import PolicyDraft
from policy import PolicyError
from policy.files import clean
from policy.tools import summary

_HISTORY_PAGE_SIZE = 50
_GRID_VIEW = ("q", "roles", "at", "role_at")


async def yaml(page: PageContext) -> Response:
    if draft := await open_draft(page):
        return await _render_editor(page, draft, await page.admin.preview(page.database, draft.text, draft.base))
    revision = await page.admin.policy(page.database, page.number("base"))
    return await render(page, "yaml.html", text=revision.text, base=revision.number, preview=None, draft=None)


async def submit_text(page: PageContext) -> Response:
    return await to_review(page, PolicyDraft(clean(page.text("text")), _base(page)))


async def review(page: PageContext) -> Response:
    if not (draft := await open_draft(page)):
        raise BadRequest("There is no edit to review. Open Roles to make one.")
    if saved := await page.admin.saved_as(page.database, draft.text, draft.base):
        return _already_saved(page, saved.number)
    preview = await page.admin.preview(page.database, draft.text, draft.base)
    if preview.impact is None:
        return await _render_editor(page, draft, preview)
    return await render(page, "review.html", draft=draft, preview=preview, base=preview.base.number, summary=summary)


async def save(page: PageContext) -> Response:
    """Only on the revision that the review was made against. After another's save, the admin reviews again."""
    admin, database, restores = page.admin, page.database, page.number("restores")
    base, text, comment = await admin.policy(database, _base(page)), page.text("text"), page.text("comment").strip()
    if saved := await admin.saved_as(database, text, base.number):
        return _already_saved(page, saved.number)
    try:
        if restores:
            change = await admin.rollback_policy(database, restores, etag=base.etag, comment=comment)
        else:
            change = await admin.update_policy(database, text, etag=base.etag, comment=comment)
    except (Conflict, PolicyError):
        pass
    else:
        if change.revision and change.outcome != "rejected":
            return page.redirect("/roles", **_grid_view(page), saved=change.revision.number)
    return await to_review(page, PolicyDraft(clean(text), 0 if restores else base.number, restores, comment), unsaved=1)


async def history(page: PageContext) -> Response:
    before = page.number("before")
    revisions = await page.admin.policy_history(page.database, limit=_HISTORY_PAGE_SIZE + 1, before=before)
    older = revisions[_HISTORY_PAGE_SIZE - 1].number if len(revisions) > _HISTORY_PAGE_SIZE else 0
    return await render(page, "history.html", revisions=revisions[:_HISTORY_PAGE_SIZE], older=older, first=not before)


async def revision(page: PageContext) -> Response:
    change = await page.admin.revision_change(page.database, page.number("number"))
    return await render(page, "revision.html", change=change, summary=summary)


async def open_draft(page: PageContext) -> PolicyDraft | None:
    """The edit that the address names: one that was kept, or a rollback."""
    if draft_id := page.request.query_params.get("draft"):
        return await page.admin.draft(page.database, draft_id)
    if number := page.number("restore"):
        return PolicyDraft((await page.admin.policy(page.database, number)).text, 0, restores=number)
    return None


async def to_review(page: PageContext, draft: PolicyDraft, **query: object) -> Response:
    draft_id = await page.admin.keep_draft(page.database, draft)
    return page.redirect("/roles/review", **_grid_view(page), draft=draft_id, **query)


async def render(page: PageContext, template: str, status: int = 200, /, **values: Any) -> Response:
    """`in_view` makes an address that keeps the grid's search and page. `in_draft` keeps the unsaved edit too."""
    in_view = partial(page.url, **_grid_view(page))
    in_draft = partial(in_view, **{name: page.request.query_params.get(name) for name in ("draft", "restore")})
    return await page.render(template, status, in_view=in_view, in_draft=in_draft, **values)


async def _render_editor(page: PageContext, draft: PolicyDraft, preview: EditPreview) -> Response:
    status = 409 if preview.conflicts else 400 if preview.error else 200
    return await render(
        page, "yaml.html", status, text=preview.text, base=preview.base.number, preview=preview, draft=draft
    )


def _already_saved(page: PageContext, number: int) -> Response:
    return page.redirect("/roles/revision", **_grid_view(page), number=number, again=1)


def _grid_view(page: PageContext) -> dict[str, str]:
    return {name: page.request.query_params.get(name, "") for name in _GRID_VIEW}


def _base(page: PageContext) -> int:
    """Without it, an edit would silently replace whatever was saved meanwhile."""
    if not (base := page.number("base")):
        raise BadRequest(MALFORMED_FORM)
    return base
