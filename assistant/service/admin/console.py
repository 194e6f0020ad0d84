"""What admins do beyond the gRPC contract: see a policy as a grid, preview an edit, and read summaries and reports."""

from asyncio import to_thread
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from threading import Thread
from typing import Any, TextIO

from assistant.errors import BadRequest, Unavailable
from assistant.identity import Caller
from assistant.service.admin.admin import Admin
from assistant.service.admin.feedback import FeedbackEntry
from assistant.service.admin.overview import Overview, read_overview
from assistant.service.policies.conflicts import merge_since
from assistant.service.policies.edits import saved_as
from assistant.service.policies.impact import EditImpact, RevisionChange, impact, revision_change
from assistant.service.replica import Replica
from assistant.state import AuditFilter, Report, Revision
from assistant.state.audit_export import write_csv
from assistant.state.drafts import PolicyDraft
from policy import Guard, Policy, PolicyError
from policy.files import clean
from policy.tools import Grid, prepare_review

REPLAYED = 2000
"""The newest requests that an edit is tried on."""
_EXPORT_BATCH = 2000


@dataclass(frozen=True)
class EditPreview:
    text: str
    """The edit, joined with whatever has been saved since its base."""
    base: Revision
    """What `text` is now an edit of: the revision in force, unless the text could not be read to be merged."""
    merged: bool
    impact: EditImpact | None = None
    """None when the text cannot be read, for `error` or for `conflicts`."""
    error: str = ""
    conflicts: tuple[str, ...] = ()


@lru_cache(8)
def _grid(guard: Guard) -> Grid:
    # An admin who opens the grid takes some seconds to make an edit.
    Thread(target=prepare_review, args=(guard.policy, guard.catalog), daemon=True).start()
    return Grid(guard.catalog, guard.policy)


class ConsoleAdmin(Admin):
    def __init__(self, replica: Replica, caller: Caller) -> None:
        super().__init__(replica, caller)
        self._replica = replica

    async def admit(self) -> None:
        """Raises Forbidden, on the record, unless the caller is an admin."""
        async with self._audit_failure("console.open", None):
            pass

    async def grid(self, database: str, number: int = 0, text: str = "") -> tuple[Grid, int]:
        """With its revision: by default, the one that this replica enforces. `text` is an unsaved edit of that."""
        async with self._audit_read("policy.get", database) as name:
            if (active_policy := self._replica.databases[name].active_policy) is None:
                raise Unavailable(f"The policy of {name} is still loading. Try again shortly.")
            if number in (0, active_policy.revision) and not text:
                return _grid(active_policy.guard), active_policy.revision
            policy = await to_thread(Policy.from_yaml, text or (await self._revision(name, number)).text)
            return Grid(active_policy.guard.catalog, policy), number

    async def keep_draft(self, database: str, draft: PolicyDraft) -> str:
        async with self._audit_failure("policy.preview", database) as name:
            return await to_thread(self._state.drafts.add, name, self._caller.name, draft)

    async def draft(self, database: str, draft_id: str) -> PolicyDraft:
        async with self._audit_failure("policy.preview", database) as name:
            return await to_thread(self._state.drafts.get, name, self._caller.name, draft_id)

    async def saved_as(self, database: str, text: str, base: int) -> Revision | None:
        """The revision that this admin's edit of `base` has already become."""
        async with self._audit_failure("policy.get", database) as name:
            edited = await self._revision(name, base)
            return await to_thread(saved_as, self._state, edited, clean(text), self._caller.name)

    async def revision_change(self, database: str, number: int) -> RevisionChange:
        async with self._audit_read("policy.get", database) as name:
            revision, current = await self._revision(name, number), await self._revision(name)
            before = await self._revision(name, revision.number - 1) if revision.number > 1 else None
            return await to_thread(revision_change, before, revision, await self._backend.catalog(name), current.number)

    async def preview(self, database: str, text: str, base: int = 0) -> EditPreview:
        """`base` is the revision that was edited. With 0 the text is to replace whichever is in force."""
        async with self._audit_read("policy.preview", database) as name:
            current, text = await self._revision(name), clean(text)
            catalog = await self._backend.catalog(name)
            if merged := base not in (0, current.number):
                edited = await self._revision(name, base)
                try:
                    await to_thread(Policy.from_yaml, text)
                except PolicyError as error:  # It stays an edit of its base, and is merged once it can be read.
                    return EditPreview(text, edited, merged=False, error=str(error))
                text, conflicts = await to_thread(merge_since, self._state, edited, text, current, catalog)
                if conflicts:
                    return EditPreview(text, current, merged, conflicts=conflicts)
            requests = AuditFilter(database=name, action="ask,check,execute")
            recent = await to_thread(self._state.audit.search, requests, limit=REPLAYED)
            try:
                return EditPreview(text, current, merged, await to_thread(impact, current, text, catalog, recent))
            except PolicyError as error:
                return EditPreview(text, current, merged, error=str(error))

    async def overview(self, database: str, days: int) -> Overview:
        async with self._audit_read("audit.overview", database, days=days) as name:
            return await to_thread(read_overview, self._state.audit, name, days)

    async def most_withheld(self, wanted: AuditFilter) -> Counter[str]:
        async with self._audit_failure("audit.list", None):
            return await to_thread(self._state.audit.withheld, wanted)

    async def export_audit(self, wanted: AuditFilter, out: TextIO) -> None:
        """Every record that matches, as CSV."""

        def records() -> Iterator[dict[str, Any]]:
            before = 0
            while page := self._state.audit.search(wanted, limit=_EXPORT_BATCH, before=before):
                yield from (vars(record) | {"time": record.time.isoformat()} for record in page)
                before = page[-1].id

        async with self._audit_read("audit.export", None, filter={k: v for k, v in vars(wanted).items() if v}):
            await to_thread(write_csv, records(), out)

    async def rollback_target(self, database: str) -> str | None:
        """The release that a rollback would serve. None when there is no way back."""
        async with self._audit_failure("release.list", database) as name:
            try:
                return self._reached(await to_thread(self._state.releases.plan_rollback, name))
            except BadRequest:
                return None

    async def feedback_entry(self, feedback_id: int) -> FeedbackEntry:
        async with self._audit_failure("feedback.list", None):
            return await self._with_effect(await to_thread(self._state.feedback.get, feedback_id))

    async def reports(self, database: str) -> list[Report]:
        async with self._audit_failure("report.get", database) as name:
            return await to_thread(self._state.reports.of, name)

    async def report_html(self, database: str, run: str) -> str:
        async with self._audit_read("report.get", database, run=run) as name:
            return await to_thread(self._state.reports.html, name, run)
