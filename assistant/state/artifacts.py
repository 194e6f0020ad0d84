"""The files of releases, kept in the store so that any replica can serve them, and the code that one adds."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, delete, select

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import NotFound, SetupError
from assistant.state import tables
from assistant.state.store import Store

if TYPE_CHECKING:
    from assistant.harness.release import Release


FORMAT = 1
CHUNK_BYTES = 4 << 20

_chunks = tables.adapter_chunks


@dataclass(frozen=True)
class ReleaseManifest:
    harness: str
    files: dict[str, str]
    checkpoint: str
    base: str
    base_revision: str | None
    has_adapter: bool

    @classmethod
    def of(cls, release: "Release") -> "ReleaseManifest":
        harness, checkpoint = release.harness, release.checkpoint
        base = str(Path(checkpoint.base).absolute()) if Path(checkpoint.base).is_dir() else checkpoint.base
        return cls(harness.id, dict(harness.files), checkpoint.id, base, checkpoint.revision, bool(checkpoint.adapter))


class ArtifactStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, release: "Release") -> None:
        """A chunk a transaction, so that replies are not held up; the manifest goes last, so no half is ever seen."""
        checkpoint = release.checkpoint
        for file in checkpoint.adapter_files():
            with file.open("rb") as content:
                for position, chunk in enumerate(iter(lambda: content.read(CHUNK_BYTES), b"")):
                    row = {"checkpoint": checkpoint.id, "file": file.name, "position": position, "content": chunk}
                    with self._store.write() as connection:
                        connection.execute(self._store.upsert(_chunks).on_conflict_do_nothing(), row)
        with self._store.write() as connection:
            row = {"id": release.id, "manifest": {"format": FORMAT, **vars(ReleaseManifest.of(release))}}
            connection.execute(self._store.upsert(tables.releases).on_conflict_do_nothing(), row)

    def manifest(self, release_id: str) -> ReleaseManifest:
        query = select(tables.releases.c.manifest).where(tables.releases.c.id == release_id)
        with self._store.read() as connection:
            stored: dict[str, Any] | None = connection.scalar(query)
        if stored is None:
            raise NotFound(f"There is no release {release_id!r}. `rolesql release list` shows them.")
        if (version := stored.pop("format")) > FORMAT:
            raise SetupError(f"Release {release_id} has format {version}; this rolesql reads {FORMAT}. Upgrade it.")
        return ReleaseManifest(**stored)

    def load(self, release_id: str) -> "Release":
        from assistant.harness import Harness
        from assistant.harness.release import Release

        manifest = self.manifest(release_id)
        adapter = self._unpack(manifest) if manifest.has_adapter else None
        checkpoint = Checkpoint(manifest.base, manifest.base_revision, adapter)
        release = Release(Harness(manifest.files), checkpoint)
        if release.id != release_id:
            raise SetupError(
                f"Release {release_id} is not as it was added: its model, {manifest.base}, is missing or has changed "
                "on this machine, or the store is damaged."
            )
        return release

    def remove(self, connection: Connection, release_id: str) -> None:
        """In the caller's transaction. The adapter goes too, unless another release has it."""
        manifests = {row.id: row.manifest for row in connection.execute(select(tables.releases))}
        checkpoint = manifests.pop(release_id)["checkpoint"]
        connection.execute(delete(tables.releases).filter_by(id=release_id))
        if all(manifest["checkpoint"] != checkpoint for manifest in manifests.values()):
            connection.execute(delete(_chunks).filter_by(checkpoint=checkpoint))

    def _unpack(self, manifest: ReleaseManifest) -> Path:
        """Into a cache that may be deleted at any time."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rolesql" / "adapters"
        folder = cache / manifest.checkpoint
        names = (ADAPTER_CONFIG, ADAPTER_WEIGHTS)
        whole = all((folder / name).is_file() for name in names)
        if whole and Checkpoint(manifest.base, manifest.base_revision, folder).id == manifest.checkpoint:
            return folder
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=cache) as scratch:
                for name in names:
                    with Path(scratch, name).open("wb") as file:
                        file.writelines(self._read(manifest.checkpoint, name))
                    Path(scratch, name).replace(folder / name)
        except OSError as error:
            raise SetupError(
                f"Cannot unpack the adapter into {cache}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
            ) from None
        return folder

    def _read(self, checkpoint: str, name: str) -> Iterator[bytes]:
        query = select(_chunks.c.content).where(_chunks.c.checkpoint == checkpoint, _chunks.c.file == name)
        for position in count():
            with self._store.read() as connection:
                chunk = connection.scalar(query.where(_chunks.c.position == position))
            if chunk is None:
                return
            yield chunk


@dataclass(frozen=True)
class NewCode:
    files: tuple[str, ...]
    """Those that are added or changed."""
    diff: str

    @property
    def digest(self) -> str:
        """An approval repeats it, and so can only be of the diff that was shown."""
        return hashlib.sha256(self.diff.encode(errors="replace")).hexdigest()[:32]


def code_in(files: Mapping[str, str]) -> dict[str, str]:
    return {path: text for path, text in files.items() if path.endswith(".py")}


def new_code(served: Mapping[str, str], offered: Mapping[str, str]) -> NewCode | None:
    """Between two harnesses' files. None if code is only kept or removed. A changed file is shown whole."""
    old, new = code_in(served), code_in(offered)
    if not (files := tuple(sorted(path for path in new if new[path] != old.get(path)))):
        return None
    lines: list[str] = []
    for path in sorted(old.keys() | new.keys()):
        lines += diff_lines(path, old.get(path), new.get(path), context=len(old.get(path, "")))
    return NewCode(files, "\n".join(lines))


def diff_lines(path: str, old: str | None, new: str | None, context: int) -> list[str]:
    """A unified diff. None is a file that is not there."""
    before, after = ([] if text is None else text.split("\n") for text in (old, new))
    names = f"a/{path}" if before else "/dev/null", f"b/{path}" if after else "/dev/null"
    return list(unified_diff(before, after, *names, n=context, lineterm=""))
