"""The first page: is it working? Every figure links to the audit records that it counts."""

from datetime import date, timedelta

from starlette.responses import Response

from assistant.errors import BadRequest
from assistant.server.console.audit import RESULT_NAMES
from assistant.server.console.page import PageContext
from assistant.service.admin.overview import UNANSWERED

_SPANS = (7, 30, 90)


async def show(page: PageContext) -> Response:
    if (days := page.number("days") or 30) not in _SPANS:
        raise BadRequest(f"`days` must be one of: {', '.join(map(str, _SPANS))}.")
    overview = await page.admin.overview(page.database, days)
    entries, replicas = await page.admin.releases(page.database)

    def records(day: date | None = None, **filters: str) -> str:
        since, until = day or next(iter(overview.days)), day and f"{day + timedelta(1)}T00:00"
        return page.url("/audit", show="questions", since=f"{since}T00:00", until=until, **filters)

    return await page.render(
        "overview.html",
        overview=overview,
        days=days,
        spans=_SPANS,
        names=RESULT_NAMES,
        records=records,
        unanswered=UNANSWERED,
        current=next(entry for entry in entries if entry.current),
        offered=[entry for entry in entries if entry.status == "pending"],
        replicas=replicas,
    )
