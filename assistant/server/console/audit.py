"""Search the audit log, and export what matches."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from tempfile import TemporaryFile

from starlette.responses import Response, StreamingResponse

from assistant.errors import BadRequest
from assistant.server.console.page import HEADERS, PageContext
from assistant.server.http.requests import while_connected
from assistant.service.admin.overview import UNANSWERED
from assistant.state import AuditFilter
from assistant.state.audit import OUTCOMES
from assistant.text import utc_time

_PAGE_SIZE = 50
_MOST_REFUSED = 8
_TEXT_FILTERS = ("caller", "role", "column", "withheld", "outcome", "result", "text", "question")
_FILTERS = (*_TEXT_FILTERS, "since", "until", "show")
RESULT_NAMES = {
    "answered": "Answered",
    "wrong": "Marked wrong",
    "refused": "Refused",
    "unsure": "Unsure",
    "unanswered": "Not understood",
    "failed": "Failed",
}
# Each view's title and actions.
_VIEWS = {
    "": ("Requests", "ask,check,execute,describe"),
    "questions": ("Questions", "ask"),
    "changes": (
        "Changes",
        "policy.update,policy.rollback,release.add,release.use,release.approve,release.rollback,release.load,"
        "release.decline,release.delete,feedback.accept,feedback.reject,feedback.undo,feedback.pass,"
        "profile.describe,profile.reject_join,profile.restore_join,review.mark,review.undo,"
        "proposal.accept,proposal.reject,proposal.undo",
    ),
    "trials": ("Admins' trials", "try"),
    "all": ("Everything, in all databases", ""),
}


async def search(page: PageContext) -> Response:
    wanted = _audit_filter(page)
    records = await page.admin.audit_records(wanted, limit=_PAGE_SIZE + 1, before=page.number("before"))
    # Its links set `withheld`, so that choosing a column does not empty the chart that it was chosen from.
    refused = await page.admin.most_withheld(replace(wanted, withheld=""))
    return await page.render(
        "audit.html",
        records=records[:_PAGE_SIZE],
        older=records[_PAGE_SIZE - 1].id if len(records) > _PAGE_SIZE else 0,
        refused=refused.most_common(_MOST_REFUSED),
        filters={name: page.text(name) for name in _FILTERS},
        views=_VIEWS,
        outcomes=OUTCOMES,
        results=RESULT_NAMES | {UNANSWERED: "Unsure, not understood or failed"},
    )


async def export(page: PageContext) -> Response:
    """Written whole before it is sent, so that an error shows as one and never as a short file."""
    file = TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115 - closed once it is sent
    try:
        await while_connected(page.request, page.admin.export_audit(_audit_filter(page), file))
    except BaseException:
        file.close()  # which also ends the thread that writes to it
        raise

    def pieces() -> Iterator[str]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 16), "")

    name = f"rolesql-audit-{datetime.now(UTC):%Y-%m-%d}.csv"
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(pieces(), headers=headers, media_type="text/csv")


def _audit_filter(page: PageContext) -> AuditFilter:
    _, actions = _VIEWS.get(page.text("show"), _VIEWS[""])
    return AuditFilter(
        **{name: page.text(name).strip() for name in _TEXT_FILTERS},
        action=actions,
        database=page.replica.config.database(page.database)[0] if actions else "",
        since=_time(page.text("since")),
        until=_time(page.text("until")),
    )


def _time(text: str) -> datetime | None:
    if not text:
        return None
    try:
        return utc_time(text)
    except (ValueError, OverflowError):
        raise BadRequest(f"{text[:80]!r} is not a time. Write it like 2026-01-31T09:00.") from None
