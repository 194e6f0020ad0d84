"""The archive for other tools: as DuckDB tables, and its edits as training data for an editor."""

import glob
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Literal

import duckdb

from assistant.errors import BadRequest
from evolve.archive.archive import Archive
from evolve.archive.records import KINDS, Candidate, Curation, Evidence, FrozenModel, Hypothesis

_READING = "'{files}', format = 'newline_delimited', union_by_name = true, sample_size = -1"
_RECORDS = f"SELECT * FROM read_json({_READING})"
# A line that a kill cut short reads as nulls.
_OUTCOMES = f"""
    SELECT parse_filename(parse_dirpath(filename)) AS scoring, * EXCLUDE (filename)
    FROM read_json({_READING}, filename = true, ignore_errors = true) WHERE cell IS NOT NULL"""


class ExportedEdit(FrozenModel):
    """One line of an export. Like all that editors see, it holds questions of `learn` only, and those scrubbed."""

    version: Literal[1] = 1
    subject: str
    round: int
    slot: int
    evidence: Evidence
    hypothesis: Hypothesis
    base: dict[str, str]
    """The files of the harness that was edited."""
    edit: dict[str, str | None]
    """Each file that changed, as it is afterwards. None for one that was deleted."""
    diff: str
    gain: float | None
    """In fitness, over the base, under `checkpoint`, on so many `questions` of `select`. None if it failed."""
    questions: int
    checkpoint: str
    error: str


def edits(archive: Archive) -> Iterator[ExportedEdit]:
    """Oldest first, with those that failed, and without those that wait to be scored."""
    by_slot = sorted(archive.all(Candidate), key=lambda candidate: candidate.slot)
    finished = [edit for edit in by_slot if edit.is_edit and (edit.error or edit.gain is not None)]
    for curation in archive.all(Curation):
        if evidence := archive.get(Evidence, curation.round):
            shown = curation.for_editors(evidence)
            yield from (_edit(archive, edit, shown) for edit in finished if edit.round == curation.round)


def _edit(archive: Archive, candidate: Candidate, evidence: Evidence) -> ExportedEdit:
    base, child = candidate.hypothesis.base, candidate.child or candidate.hypothesis.base
    old, new = archive.harness(base).files, archive.harness(child).files
    return ExportedEdit(
        subject=archive.subject,
        evidence=evidence,
        base=dict(old),
        edit={name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)},
        diff=archive.diff(base, child),
        **candidate.model_dump(include={"round", "slot", "hypothesis", "gain", "questions", "checkpoint", "error"}),
    )


def query(archive: Archive, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Columns and rows. Each kind of record is a view, once there is one of it, and so is `outcomes`."""
    with closing(duckdb.connect()) as connection:

        def view(name: str, pattern: str, select: str) -> None:
            if name in sql.lower() and any(archive.folder.glob(pattern)):
                files = f"{glob.escape(str(archive.folder))}/{pattern}".replace("'", "''")
                connection.execute(f"CREATE VIEW {name} AS {select.format(files=files)}")

        try:
            for kind in KINDS:
                view(kind.table, f"records/{kind.table}/*.json", _RECORDS)
            view("outcomes", "scoring/*/*/rows.jsonl", _OUTCOMES)
            result = connection.execute(sql)
            return [column[0] for column in result.description or ()], result.fetchall()
        except duckdb.Error as error:
            tables = ", ".join([*(kind.table for kind in KINDS), "outcomes"])
            cause = str(error).partition("\n")[0]
            raise BadRequest(f"{cause} The archive's tables, each once it has a row, are: {tables}.") from None
