"""Reconciles the policy file with the state store. Either may have changed, and each machine has its own copy."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from assistant.errors import Conflict, SetupError
from assistant.identity import Caller
from assistant.service.policies.conflicts import gains_of, listed, replacement_conflict
from assistant.service.policies.edits import PolicyEdit, difference, submit
from assistant.service.policies.file_base import base_etag, remember_base
from assistant.state import Revision, State
from assistant.state.revisions import SyncedFile
from policy.errors import BrokenReference, PolicyError
from policy.files import read_text

if TYPE_CHECKING:
    from policy import Catalog

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _FileStatus:
    """This machine's copy of the file, against what the store knows."""

    file: SyncedFile
    synced: SyncedFile | None
    current: Revision | None
    earlier: Revision | None
    """The replaced revision that has the file's text."""

    @classmethod
    def of(cls, state: State, database: str, path: Path) -> Self:
        file, revisions = _read(path), state.revisions
        # In this order, a replica that records the same file meanwhile is not taken for an edit in the store.
        synced, current = revisions.synced_file(database), revisions.latest(database)
        same = revisions.with_text(database, file.text)
        return cls(file, synced, current, same if same and current and same.number < current.number else None)

    @property
    def is_unchanged(self) -> bool:
        return self.synced is not None and self.synced.text == self.file.text

    @property
    def is_store_unchanged(self) -> bool:
        return self.synced is not None and self.current is not None and self.synced.text == self.current.text

    @property
    def is_outdated(self) -> bool:
        """A replaced text is an edit only in the very copy that was last seen to hold a newer one."""
        changed_here = self.synced is not None and self.synced.place == self.file.place
        return self.earlier is not None and not (self.is_unchanged or changed_here)


def reconcile(state: State, database: str, path: Path, catalog: "Catalog") -> Revision:
    """What a starting server enforces: the file if only that has changed, and the store's newest if it has not."""
    while True:
        status = _FileStatus.of(state, database, path)
        file, current = status.file, status.current
        if current and (status.is_unchanged or status.is_outdated):
            if status.is_unchanged:
                state.revisions.move_synced_file(database, file)
            else:
                _warn_outdated(path, current)
            if (held := status.earlier or current).text == file.text:
                remember_base(path, held.etag)
            return current
        if current and current.text != file.text:
            try:
                _refuse_conflicts(state, status, current, path, catalog)
            except SetupError:
                if _FileStatus.of(state, database, path) == status:
                    raise
                continue  # another replica recorded a revision meanwhile, perhaps of this very file
        etag = current.etag if current else ""
        edit = PolicyEdit(database, file.text, Caller.operator().name, f"Read from {path.name}", etag)
        try:
            change = submit(state, edit, catalog, str(path))
        except Conflict:
            continue
        if change.outcome == "rejected" or change.revision is None:
            stays = f" Revision {current.number} stays in the store." if current else ""
            raise SetupError("\n  ".join([f"{path} is rejected.{stays} Fix these, and start again:", *change.errors]))
        state.revisions.mark_synced(database, file)
        remember_base(path, change.revision.etag)
        return change.revision


def note_file(state: State, revision: Revision, path: Path) -> None:
    """After an admin's edit: if it was the policy file, or the store's first, the file counts as seen."""
    with suppress(PolicyError):  # An admin's machine need not have the file.
        file = _read(path)
        if file.text == revision.text or state.revisions.synced_file(revision.database) is None:
            state.revisions.mark_synced(revision.database, file)
        if file.text == revision.text:
            remember_base(path, revision.etag)


def in_force(
    state: State, database: str, path: Path, catalog: "Callable[[], Catalog] | None" = None
) -> tuple[str, int]:
    """What a local command enforces, with its revision: the store's newest, or as 0 a file that was edited since.

    A command that reads data passes `catalog`, so that a file which conflicts with the store is not used.
    """
    status = _FileStatus.of(state, database, path)
    text, current = status.file.text, status.current
    if current is None:
        return text, 0
    if status.is_outdated:
        _warn_outdated(path, current)
    elif not (status.is_unchanged or text == current.text):
        if catalog and (reason := _conflict(state, status, current, path, catalog())):
            log.warning("Using revision %d, and not %s as edited. %s", current.number, path.name, reason)
            return current.text, current.number
        log.warning(
            "Using %s as edited. Servers enforce revision %d until `rolesql policy apply`.", path.name, current.number
        )
        return text, 0
    return current.text, current.number


def _read(path: Path) -> SyncedFile:
    return SyncedFile(read_text(path), f"{socket.gethostname()}:{path.absolute()}")


def _warn_outdated(path: Path, current: Revision) -> None:
    log.warning(
        "%s is an older copy of the policy of %s, so revision %d stays in force. "
        "To go back to the file, run `rolesql policy apply --force`.",
        path,
        current.database,
        current.number,
    )


def _refuse_conflicts(state: State, status: _FileStatus, current: Revision, path: Path, catalog: "Catalog") -> None:
    """An edited file replaces neither an admin's edit nor a revocation unless somebody says so."""
    database, stored = current.database, f"revision {current.number}, by {current.author}"
    base, both = _base(state, status, path), f"Both {path} and the stored policy of {database} have changed."
    if status.earlier and (gains := gains_of(status.earlier, current, catalog)):
        head = f"{path} is back at revision {status.earlier.number}, with rights that {stored}, does not give:"
        error = listed(head, gains)
    elif not base and not status.is_store_unchanged:
        error = f"{both} The store is at {stored}."
    elif reason := _conflict(state, status, current, path, catalog):
        error = f"{both} {reason}"
    else:
        return
    raise SetupError(
        f"{error}\n\n{difference(current, status.file.text, str(path))}\n\n"
        f"To keep the file, with whatever you merge into it:  rolesql policy apply --database {database} "
        f"--etag {current.etag}\n"
        f"To keep the store's:  rolesql policy show --database {database} --out {path}"
    )


def _conflict(state: State, status: _FileStatus, current: Revision, path: Path, catalog: "Catalog") -> str:
    from policy import Policy

    try:
        policy = Policy.from_yaml(status.file.text, str(path))
    except BrokenReference:  # It is rejected for that, with its line.
        return ""
    return replacement_conflict(state, current, policy, _base(state, status, path), catalog)


def _base(state: State, status: _FileStatus, path: Path) -> str:
    """The etag of the revision that this copy was edited from, or "". Any but the synced copy may be old."""
    current, synced = status.current, status.synced
    if current and (base := state.revisions.with_etag(current.database, base_etag(path))):
        return base.etag
    is_synced_copy = synced is not None and synced.place == status.file.place
    return current.etag if current and is_synced_copy and status.is_store_unchanged else ""
