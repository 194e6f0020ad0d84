"""What admins do, without a transport. Every method checks the caller's rights and leaves an audit record."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, get_args

from assistant.checkpoint import Checkpoint
from assistant.config import Config
from assistant.errors import BadRequest, Forbidden, NotFound, RolesqlError, Unavailable
from assistant.identity import Caller
from assistant.models import ModelSettings
from assistant.service.policies import conflicts, edits, policy_file
from assistant.service.policies.edits import PolicyChange, PolicyEdit
from assistant.state import AuditFilter, AuditRecord, FeedbackRecord, Revision, State
from assistant.state.artifacts import NewCode, ReleaseManifest, code_in
from assistant.state.feedback import FeedbackStatus
from assistant.state.releases import ReleaseOffer, ReleaseSwitch, ReplicaStatus
from assistant.text import counted
from policy import PolicyError
from policy.files import read_text

# The harness and the SQL parser are imported where they are used, so that most admin commands start without them.
if TYPE_CHECKING:
    from assistant.harness.release import Release
    from policy import Catalog

MAX_COMMENT = 2000


class AdminBackend(Protocol):
    """What an admin's calls act on: a running replica, or a command that works on the store directly."""

    @property
    def config(self) -> Config: ...

    @property
    def state(self) -> State: ...

    async def catalog(self, database: str) -> "Catalog": ...

    async def try_release(self, release_id: str | None) -> None:
        """Raises RolesqlError unless the release loads. None is the configured one."""

    async def refresh(self) -> None:
        """Enforce the store's policies now, and not at the next poll."""

    async def follow_releases(self) -> None:
        """Likewise for releases. This waits for any that is loading."""


@dataclass(frozen=True)
class ReleaseEntry:
    id: str
    manifest: ReleaseManifest
    current: bool
    configured: bool
    offer: ReleaseOffer | None
    new_code: NewCode | None = None
    """What an admin must read to approve it."""

    @property
    def pending(self) -> bool:
        return not self.configured and self.offer is not None and not self.offer.approver


class Admin:
    def __init__(self, backend: AdminBackend, caller: Caller) -> None:
        self._backend = backend
        self._state = backend.state
        self._caller = caller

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
                name, text, self._caller.name, _checked_comment(comment), etag, validate_only, 0, base_etag, force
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
            comment = _checked_comment(comment) or f"Back to revision {target.number}"
            if not etag:
                catalog = await self._backend.catalog(name)
                await to_thread(conflicts.check_rollback, self._state, current, target, self._caller.name, catalog)
            etag = etag or current.etag
            edit = PolicyEdit(name, target.text, self._caller.name, comment, etag, validate_only, target.number)
            return await self._submit("policy.rollback", edit)

    async def audit_records(self, wanted: AuditFilter, *, limit: int, before: int = 0) -> list[AuditRecord]:
        async with self._audit_read("audit.list", None, filter={k: v for k, v in vars(wanted).items() if v}):
            return await to_thread(self._state.audit.search, wanted, limit=limit, before=before)

    async def releases(self, database: str) -> tuple[list[ReleaseEntry], list[ReplicaStatus]]:
        async with self._audit_read("release.list", database) as name:
            return await to_thread(self._entries, name), await to_thread(self._state.releases.replicas, name)

    async def release(self, database: str, prefix: str = "") -> ReleaseEntry:
        """Without an id, the current one."""
        async with self._audit_read("release.get", database) as name:
            return await self._entry(name, prefix)

    async def add_release(
        self,
        database: str,
        harness_files: Mapping[str, str],
        receive_adapter: Callable[[], Awaitable[Path | None]],
        *,
        model: str = "",
        model_revision: str = "",
        comment: str = "",
        pending: bool = False,
    ) -> ReleaseEntry:
        """`receive_adapter` is called only for an admin, so that nobody else can fill the disk."""
        from assistant.harness import Harness
        from assistant.harness.release import Release

        async with self._audit_failure("release.add", database) as name:
            settings = self._backend.config.model
            harness, comment = Harness(harness_files), _checked_comment(comment)
            revision = model_revision or (None if model else settings.revision)
            adapter = await receive_adapter() or (None if model else settings.adapter)
            release = Release(harness, Checkpoint(model or settings.name, revision, adapter))
            add = self._state.releases.add
            await to_thread(add, name, release, self._caller.name, comment=comment, approved=not pending)
            return await self._entry(name, release.id)

    async def use_release(self, database: str, prefix: str) -> ReleaseEntry:
        async with self._audit_failure("release.use", database) as name:
            if not prefix:
                raise BadRequest("Name the release to use. `rolesql release list` shows them.")
            entry = await self._entry(name, prefix)
            if entry.pending:
                raise BadRequest(f"Release {entry.id} waits for approval: run `rolesql release approve {entry.id}`.")
            return await self._use("release.use", name, entry)

    async def approve_release(self, database: str, prefix: str = "", code_digest: str = "") -> ReleaseEntry:
        """Approves the release and serves it. Without an id, the only pending one. New code needs its digest."""
        async with self._audit_failure("release.approve", database) as name:
            if not prefix:
                pending = [entry.id for entry in await to_thread(self._entries, name) if entry.pending]
                if len(pending) != 1:
                    waiting = f"Name one of these: {', '.join(pending)}." if pending else "None waits for approval."
                    raise BadRequest(f"There is no single release to approve. {waiting}")
                [prefix] = pending
            return await self._use("release.approve", name, await self._entry(name, prefix), code_digest)

    async def rollback_release(self, database: str) -> ReleaseEntry:
        async with self._audit_failure("release.rollback", database) as name:
            switch = await to_thread(self._state.releases.plan_rollback, name)
            return await self._switch("release.rollback", switch)

    async def feedback(self, database: str, status: str, *, limit: int, before: int = 0) -> list[FeedbackRecord]:
        async with self._audit_read("feedback.list", database or None) as name:
            if status and status not in get_args(FeedbackStatus):
                raise BadRequest(f"The status must be one of: {', '.join(get_args(FeedbackStatus))}.")
            return await to_thread(
                self._state.feedback.search, database=name, status=status, limit=limit, before=before
            )

    async def review_feedback(self, feedback_id: int, *, accept: bool, correction: str = "") -> FeedbackRecord:
        async with self._audit_failure("feedback.accept" if accept else "feedback.reject", None):
            if correction:
                if not accept:
                    raise BadRequest("A correction goes with accepting the feedback, not with rejecting it.")
                correction = await self._checked_correction(
                    correction, await to_thread(self._state.feedback.get, feedback_id)
                )
            review = self._state.feedback.review
            return await to_thread(review, feedback_id, self._caller.name, accept=accept, correction=correction)

    async def pass_wording(self, feedback_id: int, question: str = "", earlier: Sequence[str] = ()) -> FeedbackRecord:
        """Lets accepted feedback enter a release: in these words. Those that are left out stay as they are."""
        async with self._audit_failure("feedback.pass", None):
            feedback = await to_thread(self._state.feedback.get, feedback_id)
            *sent_earlier, sent = feedback.wording or feedback.questions
            wording = [text.strip() for text in (*(earlier or sent_earlier), question or sent)]
            if len(wording) != len(feedback.questions):
                turns = counted(len(feedback.turns), "earlier turn")
                raise BadRequest(f"Feedback {feedback_id} has {turns}. Reword each, oldest first, or none.")
            most = self._backend.config.limits.question_chars
            if not all(0 < len(text) <= most for text in wording):
                raise BadRequest(f"A question must have from 1 to {most:,} characters. Reword it.")
            return await to_thread(self._state.feedback.pass_wording, feedback_id, self._caller.name, wording)

    @asynccontextmanager
    async def _audit_failure(self, action: str, database: str | None) -> AsyncIterator[str]:
        """Gives the database's name, and records a refusal or a failure. None is for an action on no one database.

        A change is recorded by the store, in the change's own transaction.
        """
        if not self._caller.admin:
            await self._record(action, "", "denied", "not_admin")
            raise Forbidden(f"{self._caller.name} is not an admin. This needs `admin: true` under `identity`.")
        name = ""
        try:
            if database is not None:
                name, _ = self._backend.config.database(database)
            yield name
        except (RolesqlError, PolicyError) as error:
            with suppress(Unavailable):  # The first error says more, and may well be the same.
                await self._record(action, name, "failed", str(error))
            raise

    @asynccontextmanager
    async def _audit_read(self, action: str, database: str | None, **detail: object) -> AsyncIterator[str]:
        async with self._audit_failure(action, database) as name:
            yield name
        await self._state.audit.append(AuditRecord(action, self._caller.name, database=name, detail=detail))

    async def _record(self, action: str, database: str, outcome: str, reason: str = "") -> None:
        entry = AuditRecord(action, self._caller.name, outcome, database=database, reason=reason[:MAX_COMMENT])
        await self._state.audit.append(entry)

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

    def _entries(self, database: str) -> list[ReleaseEntry]:
        releases, configured = self._state.releases, _configured(self._backend.config.model)
        current = releases.chosen().get(database, configured.id)
        offers = {offer.release: offer for offer in releases.offers(database)}
        manifests = {release_id: releases.manifest(release_id) for release_id in offers}
        manifests[configured.id] = ReleaseManifest.of(configured)
        entries = []
        for release_id, manifest in manifests.items():
            is_current, is_configured = release_id == current, release_id == configured.id
            entry = ReleaseEntry(release_id, manifest, is_current, is_configured, offers.get(release_id))
            entries.append(replace(entry, new_code=releases.new_code(database, release_id)) if entry.pending else entry)
        return entries

    async def _entry(self, database: str, prefix: str) -> ReleaseEntry:
        entries = await to_thread(self._entries, database)
        found = [entry for entry in entries if (entry.id.startswith(prefix) if prefix else entry.current)]
        if not found:
            raise NotFound(f"{database} has no release {prefix[:64]!r}. `rolesql release list` shows them.")
        if len(found) > 1:
            raise BadRequest(f"{prefix!r} fits several releases: {', '.join(entry.id for entry in found)}.")
        return found[0]

    async def _use(self, action: str, database: str, entry: ReleaseEntry, code_digest: str = "") -> ReleaseEntry:
        # Configured skills serve on the file's authority. Choosing them must not pass for approving a stored copy.
        stored = entry.id if entry.offer and not (entry.configured and code_in(entry.manifest.files)) else None
        return await self._switch(action, await to_thread(self._state.releases.plan_use, database, stored), code_digest)

    async def _switch(self, action: str, switch: ReleaseSwitch, code_digest: str = "") -> ReleaseEntry:
        await to_thread(self._state.releases.check_read, switch, code_digest)  # before a model is loaded for nothing
        await self._backend.try_release(switch.release)
        await to_thread(self._state.releases.commit, switch, self._caller.name, action, code_digest)
        with suppress(Unavailable):
            await self._backend.follow_releases()
        return await self._entry(switch.database, switch.release or "")

    async def _checked_correction(self, sql: str, feedback: FeedbackRecord) -> str:
        from policy import Guard, Policy

        name, settings = self._backend.config.database(feedback.database)
        stored = await to_thread(self._state.revisions.latest, name)
        text = stored.text if stored else read_text(settings.policy)
        catalog = await self._backend.catalog(name)
        guard = await to_thread(lambda: Guard(catalog, Policy.from_yaml(text)))
        verdict = await to_thread(guard.check, sql, feedback.roles, feedback.attributes)
        if not (verdict.allowed and verdict.query):
            raise BadRequest(f"The correction is refused for {', '.join(feedback.roles)}: {verdict.message}")
        return verdict.query


@lru_cache(1)  # Its id is a hash of the model's files, which may be many gigabytes.
def _configured(model: ModelSettings) -> "Release":
    from assistant.harness.release import configured_release

    return configured_release(model)


def _checked_comment(comment: str) -> str:
    if len(comment) > MAX_COMMENT:
        raise BadRequest(f"A comment may have {MAX_COMMENT:,} characters. Shorten it.")
    return comment
