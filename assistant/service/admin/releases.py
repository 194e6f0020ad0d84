"""Admins add, review, switch and delete releases."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from assistant.checkpoint import Checkpoint
from assistant.errors import BadRequest, Conflict, NotFound, Unavailable
from assistant.models import ModelSettings
from assistant.service.admin.base import AdminBase, checked_comment
from assistant.service.admin.release_diff import PartChange, difference
from assistant.state.artifacts import NewCode, ReleaseManifest, code_in
from assistant.state.comparison import Comparison
from assistant.state.releases import ReleaseOffer, ReleaseSwitch, ReplicaStatus

if TYPE_CHECKING:
    from assistant.harness.release import Release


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
    def unapproved(self) -> bool:
        return not self.configured and self.offer is not None and not self.offer.approver

    @property
    def status(self) -> Literal["current", "pending", "declined", "ready"]:
        if self.current or not (self.offer and self.unapproved):
            return "current" if self.current else "ready"
        return "pending" if self.offer.pending else "declined"


@dataclass(frozen=True)
class ReleaseReview:
    """All that an admin needs to choose between a release and the one in service."""

    entry: ReleaseEntry
    in_service: str
    changes: list[PartChange]
    comparison: Comparison | None


class ReleaseAdmin(AdminBase):
    async def releases(self, database: str) -> tuple[list[ReleaseEntry], list[ReplicaStatus]]:
        async with self._audit_read("release.list", database) as name:
            return await to_thread(self._entries, name), await to_thread(self._state.releases.replicas, name)

    async def release(self, database: str, prefix: str = "") -> ReleaseReview:
        """Without an id, the current one."""
        async with self._audit_read("release.get", database) as name:
            entry, current = await self._entry(name, prefix), await self._entry(name, "")
            changes = await to_thread(difference, current.manifest, entry.manifest)
            comparison = await to_thread(self._state.releases.comparison, name, entry.id)
            return ReleaseReview(entry, current.id, changes, comparison)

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
            harness, comment = Harness(harness_files), checked_comment(comment)
            revision = model_revision or (None if model else settings.revision)
            adapter = await receive_adapter() or (None if model else settings.adapter)
            release = Release(harness, Checkpoint(model or settings.name, revision, adapter))
            add = self._state.releases.add
            await to_thread(add, name, release, self._caller.name, comment=comment, approved=not pending)
            return await self._entry(name, release.id)

    async def use_release(self, database: str, prefix: str, replacing: str = "") -> ReleaseEntry:
        """With `replacing`, only while that release is in service, as it was when the admin compared the two."""
        async with self._audit_failure("release.use", database) as name:
            entry = await self._named(name, prefix)
            if entry.unapproved:
                raise BadRequest(f"Release {entry.id} waits for approval: run `rolesql release approve {entry.id}`.")
            return await self._use("release.use", name, entry, replacing)

    async def approve_release(
        self, database: str, prefix: str = "", code_digest: str = "", replacing: str = ""
    ) -> ReleaseEntry:
        """Approves the release and serves it. Without an id, the only pending one. New code needs its digest."""
        async with self._audit_failure("release.approve", database) as name:
            if not prefix:
                pending = [entry.id for entry in await to_thread(self._entries, name) if entry.status == "pending"]
                if len(pending) != 1:
                    waiting = f"Name one of these: {', '.join(pending)}." if pending else "None waits for approval."
                    raise BadRequest(f"There is no single release to approve. {waiting}")
                [prefix] = pending
            return await self._use("release.approve", name, await self._entry(name, prefix), replacing, code_digest)

    async def rollback_release(self, database: str, to: str = "") -> ReleaseEntry:
        """With `to`, it serves that release or changes nothing, however stale the request and however often sent."""
        async with self._audit_failure("release.rollback", database) as name:
            if not to:
                return await self._switch("release.rollback", await to_thread(self._state.releases.plan_rollback, name))
            if (wanted := await self._entry(name, to)).current:
                return wanted
            switch = await to_thread(self._state.releases.plan_rollback, name)
            if (reached := self._reached(switch)) != wanted.id:
                raise Conflict(
                    f"A rollback would now serve {reached}, not {wanted.id}, so nothing was done. Look again."
                )
            return await self._switch("release.rollback", switch)

    async def decline_release(self, database: str, prefix: str) -> ReleaseEntry:
        async with self._audit_failure("release.decline", database) as name:
            entry = await self._stored(name, prefix)
            await to_thread(self._state.releases.decline, name, entry.id, self._caller.name)
            return await self._entry(name, entry.id)

    async def delete_release(self, database: str, prefix: str) -> ReleaseEntry:
        """Returns it as it was."""
        async with self._audit_failure("release.delete", database) as name:
            entry = await self._stored(name, prefix)
            await to_thread(self._state.releases.delete, name, entry.id, self._caller.name)
            return entry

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
            code = releases.new_code(database, release_id) if entry.unapproved else None
            entries.append(replace(entry, new_code=code))
        return entries

    async def _entry(self, database: str, prefix: str) -> ReleaseEntry:
        entries = await to_thread(self._entries, database)
        found = [entry for entry in entries if (entry.id.startswith(prefix) if prefix else entry.current)]
        if not found:
            raise NotFound(f"{database} has no release {prefix[:64]!r}. `rolesql release list` shows them.")
        if len(found) > 1:
            raise BadRequest(f"{prefix!r} fits several releases: {', '.join(entry.id for entry in found)}.")
        return found[0]

    async def _named(self, database: str, prefix: str) -> ReleaseEntry:
        if not prefix:
            raise BadRequest("Name the release. `rolesql release list` shows them.")
        return await self._entry(database, prefix)

    async def _stored(self, database: str, prefix: str) -> ReleaseEntry:
        if (entry := await self._named(database, prefix)).configured:
            raise BadRequest(f"Release {entry.id} is the one that rolesql.yaml describes. Change it there.")
        return entry

    def _reached(self, switch: ReleaseSwitch) -> str:
        return switch.release or _configured(self._backend.config.model).id

    async def _use(
        self, action: str, database: str, entry: ReleaseEntry, replacing: str, code_digest: str = ""
    ) -> ReleaseEntry:
        # Configured skills serve on the file's authority. Choosing them must not pass for approving a stored copy.
        stored = entry.id if entry.offer and not (entry.configured and code_in(entry.manifest.files)) else None
        # Planned first: if another admin switches after this, the commit fails.
        switch = await to_thread(self._state.releases.plan_use, database, stored)
        if replacing and (current := (await self._entry(database, "")).id) not in (replacing, entry.id):
            raise Conflict(
                f"The release in service is now {current}, not {replacing}, so nothing was done. Look again."
            )
        return await self._switch(action, switch, code_digest)

    async def _switch(self, action: str, switch: ReleaseSwitch, code_digest: str = "") -> ReleaseEntry:
        await to_thread(self._state.releases.check_read, switch, code_digest)  # before a model is loaded for nothing
        await self._backend.try_release(switch.release)
        await to_thread(self._state.releases.commit, switch, self._caller.name, action, code_digest)
        with suppress(Unavailable):
            await self._backend.follow_releases()
        return await self._entry(switch.database, switch.release or "")


@lru_cache(1)  # Its id is a hash of the model's files, which may be many gigabytes.
def _configured(model: ModelSettings) -> "Release":
    from assistant.harness.release import configured_release

    return configured_release(model)
