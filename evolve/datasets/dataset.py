"""A data set's folder: a manifest, the cases, and each database's policy and notes."""

import heapq
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from assistant.errors import SetupError
from assistant.harness import Question, Turn
from policy.files import read_text
from policy.nearest import suggestion

SPLITS = ("learn", "select", "gate", "test")
FEEDBACK = "feedback"
"""The `file` of a case that was collected from feedback."""
REVIEWED = "reviewed"
"""Likewise, of one whose answer an admin settled in the console."""

VERSION = 2
"""Version 1 has no case without gold SQL, and is read as it is."""
ALL = "all"

Expected = Literal["unanswerable", "unclear"]
"""The right outcome of a question that has no gold SQL: the database lacks its subject, or it has several readings."""

_MANIFEST = "dataset.json"
_CASES = "cases.jsonl"
_UNUSABLE = "unusable.jsonl"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One caller who asks the question. Rows are what the scores count."""

    roles: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    should_allow: bool
    """Whether the caller may run the gold SQL. False where there is none."""
    record: int
    """The position in the source file, from 0, which is also the line of a drafts file."""


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    database: str
    split: str
    question: str
    hint: str
    now: AwareDatetime
    sql: str
    """Empty where `expect` is set."""
    ordered: bool
    """Whether the gold SQL orders its rows."""
    cluster: str
    """Shared by the paraphrases of a question: those with the same database and gold SQL."""
    draw: float
    """A sample of N questions is the N lowest draws."""
    file: str
    rows: tuple[Row, ...]
    synthetic: bool = False
    """Made from the schema. It can veto a release, and never pass one."""
    turns: tuple[Turn, ...] = ()
    wording_cleared: bool = False
    """Of feedback: an admin has passed its wording, or its sender reads only what every role reads."""
    follows_clock: bool = False
    """Its gold SQL reads the clock, so it is asked on the day that it runs, and not at `now`."""
    expect: Expected | None = None

    @property
    def asked(self) -> Question:
        now = today(self.now.tzinfo) if self.follows_clock else self.now
        return Question(self.question, now, self.turns, self.hint)

    @property
    def conversation(self) -> str:
        """The turns' questions and its own, as one question that stands alone."""
        return " ".join([*(turn.question for turn in self.turns), self.question])

    @property
    def is_reviewed(self) -> bool:
        return self.file == REVIEWED

    @property
    def is_private(self) -> bool:
        """Such a case is scored, and nothing of it may enter a release."""
        return self.is_reviewed or (self.file == FEEDBACK and not self.wording_cleared)


@dataclass(frozen=True)
class UnusableQuestion:
    """A question that was left out, and why."""

    id: str
    reason: str
    detail: str
    question: str


_CASE = TypeAdapter(Case)


class DatabaseEntry(BaseModel):
    file: Path | None
    """A benchmark's SQLite file. None for a database of rolesql.yaml, whose URL may hold a password."""
    policy: str
    notes: str | None


class SplitSize(BaseModel):
    databases: int
    questions: int
    rows: int
    should_refuse: int
    without_gold: int = 0
    """Of the questions, those that are unanswerable or ambiguous."""


class Manifest(BaseModel):
    version: int = VERSION
    id: str
    """A hash of the cases, the policies and the notes."""
    layout: str
    public: bool
    """Whether its literals may enter a release that every role can read."""
    seed: int
    config: Path | None
    records: dict[str, int]
    """How many records each source file holds, unusable ones too."""
    splits: dict[str, SplitSize]
    unusable: dict[str, int]
    warnings: list[str]
    databases: dict[str, DatabaseEntry]


@dataclass(frozen=True)
class Dataset:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        path = folder / _MANIFEST
        if not path.is_file():
            raise SetupError(
                f"{folder} is not a data set: it has no {_MANIFEST}. Make one with `rolesql dataset build`."
            )
        try:
            data = json.loads(read_text(path))
            if data["version"] > VERSION:
                raise SetupError(f"{path} has format {data['version']}, and this rolesql reads {VERSION}. Upgrade it.")
            return cls(folder, Manifest.model_validate(data))
        except (ValueError, KeyError, TypeError):
            raise SetupError(f"{path} is damaged. Build the data set again.") from None

    @classmethod
    def write(
        cls,
        folder: Path,
        manifest: Manifest,
        cases: Iterable[Case],
        unusable: Iterable[UnusableQuestion],
        files: Mapping[str, str],
    ) -> "Dataset":
        """Write a data set, over an earlier one too. Its runs and cached replies stay."""
        folder.mkdir(mode=0o777 if manifest.public else 0o700, parents=True, exist_ok=True)
        # The cases go first and come back last, so a half-written folder is never scored.
        (folder / _CASES).unlink(missing_ok=True)
        (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
        shutil.rmtree(folder / "databases", ignore_errors=True)
        (folder / "databases").mkdir()
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8")
        _write_lines(folder / _UNUSABLE, TypeAdapter(UnusableQuestion), unusable)
        _write_lines(folder / _CASES, _CASE, cases)
        return cls(folder, manifest)

    @staticmethod
    def check_writable(folder: Path) -> None:
        if folder.exists() and not (folder / _MANIFEST).exists() and (folder.is_file() or any(folder.iterdir())):
            raise SetupError(f"{folder} holds something other than a data set. Give --out a new or empty folder.")

    @property
    def unusable_file(self) -> Path:
        return self.folder / _UNUSABLE

    def unusable(self) -> list[UnusableQuestion]:
        return [UnusableQuestion(**json.loads(line)) for line in self.unusable_file.read_bytes().splitlines()]

    def cases(self, split: str = ALL, limit: int | None = None, database: str | None = None) -> Iterator[Case]:
        """A split's cases, one database after another. A larger `limit` holds every case of a smaller one."""
        if split != ALL and split not in self.manifest.splits:
            names = [*self.manifest.splits, ALL]
            hint = suggestion(split, names)
            raise SetupError(f"{self.folder} has no split {split!r}. Give --split one of: {', '.join(names)}.{hint}")
        if limit is None:
            return self._read(split, database)
        draws = ((case.draw, case.id) for case in self._read(split, database))
        sample = {name for _, name in heapq.nsmallest(limit, draws)}
        return (case for case in self._read(split, database) if case.id in sample)

    def _read(self, split: str, database: str | None) -> Iterator[Case]:
        path = self.folder / _CASES
        try:
            with path.open("rb") as lines:
                for case in map(_CASE.validate_json, lines):
                    if split in (ALL, case.split) and database in (None, case.database):
                        yield case
        except (OSError, ValidationError):
            raise SetupError(f"{path} is missing or damaged. Build the data set again.") from None


def today(zone: tzinfo | None) -> datetime:
    """Its midnight, so that a prompt stays the same all day."""
    return datetime.combine(datetime.now(zone).date(), time(), zone)


def _write_lines(path: Path, adapter: TypeAdapter[Any], items: Iterable[Any]) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.writelines(adapter.dump_json(item) + b"\n" for item in items)
    partial.replace(path)
