"""Builds a data set from what a layout's reader found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from assistant.databases import open_database
from assistant.errors import SetupError
from evolve.datasets.dataset import SPLITS, Case, DatabaseEntry, Dataset, Manifest, SplitSize, UnusableQuestion
from evolve.datasets.labels import label
from evolve.datasets.roles import Roles
from evolve.datasets.source import DatasetSource, SourceQuestion
from evolve.datasets.splits import assign_splits
from evolve.digest import digest


async def build_dataset(
    source: DatasetSource,
    folder: Path,
    *,
    roles: Mapping[str, Roles] | None = None,
    splits: Mapping[str, str] | None = None,
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> Dataset:
    """`roles` and `splits`, by database, take the place of seeded ones. `advance` is called once for each entry."""
    Dataset.check_writable(folder)
    unusable: list[UnusableQuestion] = []
    by_database = defaultdict(list)
    for entry in source.entries:
        if missing := _missing_part(entry, source, roles, splits):
            unusable.append(UnusableQuestion(entry.id, *missing, entry.question))
            advance()
        else:
            by_database[entry.database].append(replace(entry, split=splits[entry.database]) if splits else entry)

    cases: list[Case] = []
    files: dict[str, str] = {}
    databases = {}
    warnings = list(source.warnings)
    for name, entries in sorted(by_database.items()):
        origin = source.databases[name]
        if roles is not None:
            origin = replace(origin, policy=None, roles=roles[name])
        with open_database(origin.url, time_zone=origin.time_zone) as database:
            labelled = await label(name, entries, origin, database, seed, advance)
        cases += labelled.cases
        unusable += labelled.unusable
        warnings += labelled.warnings
        policy, notes = (f"databases/{quote(name, safe='')}.{kind}.yaml" for kind in ("policy", "notes"))
        files |= {policy: labelled.policy} | ({notes: origin.notes} if origin.notes else {})
        databases[name] = DatabaseEntry(file=origin.file, policy=policy, notes=notes if origin.notes else None)
    if not cases:
        raise SetupError(f"no question is usable, out of {len(unusable):,}. {unusable[0].id}: {unusable[0].detail}")

    public = source.config is None
    # A benchmark brings its own test questions.
    with_test = not public and not any(case.split == "test" for case in cases)
    cases = assign_splits(cases, seed, with_test)
    manifest = Manifest(
        id=digest(cases, files),
        layout=source.layout,
        public=public,
        seed=seed,
        config=source.config,
        records=Counter(entry.record.file.name for entry in source.entries),
        splits={split: _size(held) for split in SPLITS if (held := [case for case in cases if case.split == split])},
        unusable=Counter(question.reason for question in unusable),
        warnings=warnings,
        databases=databases,
    )
    try:
        return Dataset.write(folder, manifest, cases, unusable, files)
    except OSError as error:
        raise SetupError(f"cannot write {folder}: {error.strerror}. Give another --out.") from None


def _missing_part(
    entry: SourceQuestion, source: DatasetSource, roles: Mapping[str, Roles] | None, splits: Mapping[str, str] | None
) -> tuple[str, str] | None:
    if not entry.question:
        return "incomplete", f"Line {entry.record.line} has no question."
    if not (entry.sql or entry.expect):
        advice = " If it should have none, give `expect`: unanswerable or unclear." * (source.layout == "own")
        return "incomplete", f"Line {entry.record.line} has no SQL.{advice}"
    if entry.database not in source.databases:
        return "database_missing", f"There is no database {entry.database!r}."
    if roles is not None and not roles.get(entry.database):
        return "roles_missing", f"--roles has no roles for {entry.database!r}."
    if splits is not None and entry.database not in splits:
        return "split_missing", f"--splits does not list {entry.database!r}."
    return None


def _size(cases: list[Case]) -> SplitSize:
    return SplitSize(
        databases=len({case.database for case in cases}),
        questions=len(cases),
        rows=sum(len(case.rows) for case in cases),
        should_refuse=sum(not row.should_allow for case in cases if not case.expect for row in case.rows),
        without_gold=sum(bool(case.expect) for case in cases),
    )
