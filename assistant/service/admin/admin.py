"""What admins do, without a transport. Every method checks the caller's rights and leaves an audit record."""

from asyncio import to_thread
from contextlib import suppress

from assistant.errors import NotFound, Unavailable
from assistant.service.admin.base import checked_comment
from assistant.service.admin.feedback import FeedbackAdmin
from assistant.service.admin.releases import ReleaseAdmin
from assistant.service.policies import conflicts, edits, policy_file
from assistant.service.policies.edits import PolicyChange, PolicyEdit
from assistant.state import AuditFilter, AuditRecord, Revision


class Admin(FeedbackAdmin, ReleaseAdmin):
    """Adds the calls on policies and on the audit log."""

    async def policy(self, database: str, number: int = 0) -> Revision:
        async with self._audit_read("policy.get", database) as name:
            return await self._revision(name, number)

    async def policy_history(self, database: str, *, limit: int, before: int = 0) -> list[Revision]:
        async with self._audit_read("policy.history", database) as name:
            return await to_thread(self._state.revisions.history, name, limit=limit, before=before)

    async def update_policy(
        self,
        database: str,
        text: str,
        *,
        etag: str = "",
        comment: str = "",
        validate_only: bool = False,
        base_etag: str = "",
        force: bool = False,
    ) -> PolicyChange:
        async with self._audit_failure("policy.update", database) as name:
            edit = PolicyEdit(
                name, text, self._caller.name, checked_comment(comment), etag, validate_only, 0, base_etag, force
            )
            return await self._submit("policy.update", edit)

    async def rollback_policy(
        self, database: str, number: int = 0, *, etag: str = "", comment: str = "", validate_only: bool = False
    ) -> PolicyChange:
        async with self._audit_failure("policy.rollback", database) as name:
            current = await self._revision(name)
            if number:
                target = await self._revision(name, number)
            else:
                target = await to_thread(edits.rollback_target, self._state, current)
            comment = checked_comment(comment) or f"Back to revision {target.number}"
            if not etag:
                catalog = await self._backend.catalog(name)
                await to_thread(conflicts.check_rollback, self._state, current, target, self._caller.name, catalog)
            etag = etag or current.etag
            edit = PolicyEdit(name, target.text, self._caller.name, comment, etag, validate_only, target.number)
            return await self._submit("policy.rollback", edit)

    async def audit_records(self, wanted: AuditFilter, *, limit: int, before: int = 0) -> list[AuditRecord]:
        async with self._audit_read("audit.list", None, filter={k: v for k, v in vars(wanted).items() if v}):
            return await to_thread(self._state.audit.search, wanted, limit=limit, before=before)

    async def _revision(self, database: str, number: int = 0) -> Revision:
        if number:
            return await to_thread(self._state.revisions.get, database, number)
        if latest := await to_thread(self._state.revisions.latest, database):
            return latest
        raise NotFound(f"No policy of {database} is recorded yet. Run `rolesql policy apply`, or start the server.")

    async def _submit(self, action: str, edit: PolicyEdit) -> PolicyChange:
        change = await to_thread(edits.submit, self._state, edit, await self._backend.catalog(edit.database))
        if change.outcome != "saved":
            await self._record(action, edit.database, change.outcome, "\n".join(change.errors))
        if change.revision and change.outcome != "rejected" and not edit.validate_only:
            path = self._backend.config.databases[edit.database].policy
            with suppress(Unavailable):  # The edit is saved, and the reply must say so.
                await to_thread(policy_file.note_file, self._state, change.revision, path)
                await self._backend.refresh()
        return change
