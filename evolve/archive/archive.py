"""The archive's folder: records, and harnesses and checkpoints by their content."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import unified_diff
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from assistant.checkpoint import Checkpoint
from assistant.errors import Conflict, NotFound, SetupError
from assistant.harness import Harness
from assistant.harness.release import Release
from evolve.archive.files import move_folder, write_file
from evolve.archive.records import Pair, Record, StoredFiles, Weights

VERSION = 1
MANIFEST = "archive.json"

R = TypeVar("R", bound=Record)


class Archive:
    """Anybody may read it at any time. Writing is for whoever is inside `held`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.subject = ""
        """The database that it evolves a release for, or the name of a public data set."""
        self._harnesses: dict[str, Harness] = {}
        self._checkpoints: dict[str, Checkpoint] = {}
        if (path := self.folder / MANIFEST).exists():
            try:
                manifest = json.loads(path.read_bytes())
                if (version := manifest["version"]) > VERSION:
                    raise SetupError(f"{path} has format {version}, and this rolesql reads {VERSION}. Upgrade it.")
                self.subject = manifest["subject"]
            except (OSError, ValueError, KeyError, TypeError):
                raise SetupError(f"{path} is damaged or unreadable. Restore it, or give another --archive.") from None

    @contextmanager
    def held(self, subject: str) -> Iterator[None]:
        """Make the archive if need be, and keep other runs out. The system drops the lock of a killed run."""
        if self.subject not in ("", subject):
            raise SetupError(f"{self.folder} is the archive of {self.subject}, not {subject}. Give another --archive.")
        lock = FileLock(self.folder / "lock", timeout=0)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.subject and any(not path.name.startswith(("lock", MANIFEST)) for path in self.folder.iterdir()):
                raise SetupError(f"{self.folder} holds something other than an archive. Give another --archive.")
            lock.acquire()
        except Timeout:
            raise Conflict(f"Another run is going on in {self.folder}. Wait for it, or stop it.") from None
        except OSError as error:
            raise SetupError(f"cannot write in {self.folder}: {error.strerror}. Give another --archive.") from None
        try:
            write_file(self.folder / MANIFEST, json.dumps({"version": VERSION, "subject": subject}) + "\n")
            self.subject = subject
            yield
        finally:
            lock.release()

    def put(self, record: R) -> R:
        write_file(self._path(type(record), record.key), record.model_dump_json() + "\n")
        return record

    def get(self, kind: type[R], key: object) -> R | None:
        path = self._path(kind, str(key))
        return _read(kind, path) if path.exists() else None

    def all(self, kind: type[R]) -> list[R]:
        """Oldest first."""
        found = (_read(kind, path) for path in (self.folder / "records" / kind.table).glob("*.json"))
        return sorted(found, key=lambda record: (record.round, record.time))

    def add_harness(self, harness: Harness) -> str:
        if not self.harness_folder(harness.id).exists():
            harness.save(staged := self._emptied("harness"))
            move_folder(staged, self.harness_folder(harness.id))
        self._harnesses[harness.id] = harness
        return harness.id

    def harness(self, name: str) -> Harness:
        if name not in self._harnesses:
            if (harness := Harness.load(self.harness_folder(name))).id != name:
                raise SetupError(f"{self.harness_folder(name)} has been edited. Restore it, and edit a copy.")
            self._harnesses[name] = harness
        return self._harnesses[name]

    def harness_folder(self, name: str) -> Path:
        return self.folder / "harnesses" / name

    def diff(self, old: str, new: str) -> str:
        return harness_diff(self.harness(old), self.harness(new))

    def log(self, round: int, author: object) -> Path:
        """Of the curator, the strategy layer, or the editor of a slot."""
        return self.folder / "logs" / f"{round}-{author}.md"

    def work_path(self, name: str) -> Path:
        """Where to make a checkpoint, so that `add_checkpoint` takes it over without a copy."""
        (self.folder / "work").mkdir(exist_ok=True)
        return self.folder / "work" / name

    def add_checkpoint(self, checkpoint: Checkpoint, **lineage: Any) -> str:
        """An adapter from elsewhere is copied. A whole model from elsewhere is only named."""
        name, folder = checkpoint.id, Path(checkpoint.base).absolute()
        source = checkpoint.adapter or folder
        is_ours = source.is_relative_to(self.work_path(""))
        files: StoredFiles = "adapter" if checkpoint.adapter else "whole" if is_ours else None
        base = checkpoint.base
        if files == "whole":
            base = name
        elif folder.is_dir():
            base = folder.name if folder.parent == self._weights_folder("") else str(folder)
        # The record goes first: a kill then leaves it as if pruned, and the files where the next attempt finds them.
        weights = self.get(Weights, name) or self.put(
            Weights(id=name, files=files, base=base, revision=checkpoint.revision, **lineage)
        )
        if files and not self._holds(weights):
            if not is_ours:
                source = self._emptied("adapter")
                for file in checkpoint.adapter_files():
                    shutil.copy(file, source)
            move_folder(source, self._weights_folder(name))
        return name

    def checkpoint(self, name: str) -> Checkpoint:
        if name not in self._checkpoints:
            weights = self.get(Weights, name)
            if weights is None or not self._holds(weights):
                raise NotFound(f"The files of checkpoint {name} are no longer in {self.folder}.")
            archived = self.get(Weights, weights.base) if weights.base.isalnum() else None
            found = Checkpoint(str(self._weights_folder(archived.id)) if archived else weights.base, weights.revision)
            if weights.files == "adapter":
                found = replace(found, adapter=self._weights_folder(name))
            if found.id != name:
                raise SetupError(f"Checkpoint {name} has changed: restore {found.adapter or found.base}.")
            self._checkpoints[name] = found
        return self._checkpoints[name]

    def checkpoints(self) -> list[Weights]:
        """Those that have not been pruned, oldest first."""
        return [weights for weights in self.all(Weights) if self._holds(weights)]

    def add_release(self, release: Release, round: int) -> Pair:
        checkpoint = self.add_checkpoint(release.checkpoint, round=round, origin="given")
        return Pair(harness=self.add_harness(release.harness), checkpoint=checkpoint)

    def release(self, pair: Pair) -> Release:
        return Release(self.harness(pair.harness), self.checkpoint(pair.checkpoint))

    def prune(self, needed: Collection[str], newest: int) -> None:
        """Delete the files of all checkpoints but the needed, the newest, and their bases. Every record stays."""
        stored = [weights for weights in self.checkpoints() if weights.files]
        kept = {*needed, *(weights.id for weights in stored[::-1][:newest])}
        kept |= {weights.base for weights in stored if weights.id in kept}
        for weights in reversed(stored):
            if weights.id not in kept:
                self._checkpoints.pop(weights.id, None)
                self._weights_folder(weights.id).rename(self.work_path(weights.id))  # so that no half is ever loaded
        shutil.rmtree(self.work_path(""))

    def _holds(self, weights: Weights) -> bool:
        return weights.files is None or self._weights_folder(weights.id).is_dir()

    def _weights_folder(self, name: str) -> Path:
        return self.folder / "checkpoints" / name

    def _emptied(self, name: str) -> Path:
        shutil.rmtree(folder := self.work_path(name), ignore_errors=True)
        folder.mkdir()
        return folder

    def _path(self, kind: type[Record], key: str) -> Path:
        return self.folder / "records" / kind.table / f"{key}.json"


def harness_diff(old: Harness, new: Harness) -> str:
    """As a patch."""
    before, after = old.files, new.files
    patches = (
        unified_diff(before.get(name, "").splitlines(), after.get(name, "").splitlines(), name, name, lineterm="")
        for name in sorted({*before, *after})
    )
    return "".join(f"{line}\n" for patch in patches for line in patch)


def _read(kind: type[R], path: Path) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise SetupError(f"{path} is damaged or unreadable. Restore it from a backup.") from None
