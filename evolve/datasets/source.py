"""What a layout's reader hands to the builder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from assistant.harness import Turn
from evolve.datasets.dataset import Expected
from evolve.datasets.records import SourceRecord
from evolve.datasets.roles import Roles
from policy import Policy

# Benchmarks name no date. A fixed one keeps prompts, and so scores and cached replies, the same on any day.
BENCHMARK_DATE = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class SourceQuestion:
    """A record, read. With no `roles` every role asks it, and with no `split` the builder picks one."""

    record: SourceRecord
    database: str
    question: str
    sql: str
    hint: str = ""
    now: datetime = BENCHMARK_DATE
    split: str = ""
    roles: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    should_allow: bool | None = None
    """The source's own label, where it has one."""
    synthetic: bool = False
    turns: tuple[Turn, ...] = ()
    wording_cleared: bool = False
    expect: Expected | None = None
    """Set in the place of `sql`, which is then empty."""

    @property
    def id(self) -> str:
        return f"{self.record.file.stem}:{self.record.index + 1}"


@dataclass(frozen=True)
class SourceDatabase:
    """One database. With neither `policy` nor `roles`, roles are generated."""

    url: str
    file: Path | None = None
    policy: Policy | None = None
    roles: Roles | None = None
    notes: str | None = None
    time_zone: str = "UTC"


@dataclass(frozen=True)
class DatasetSource:
    layout: str
    entries: list[SourceQuestion]
    databases: dict[str, SourceDatabase]
    """Those that were found."""
    config: Path | None = None
    """Set for a customer's own questions, which are not public."""
    warnings: tuple[str, ...] = ()


def file_url(file: Path) -> str:
    return f"{'duckdb' if file.suffix == '.duckdb' else 'sqlite'}:///{quote(file.as_posix(), safe='/:')}"
