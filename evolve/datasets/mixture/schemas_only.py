"""BIRD's training questions and EHRSQL, whose schemas come without rows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import sqlglot
from sqlglot import exp

from evolve.datasets.dataset import Expected
from evolve.datasets.mixture.parts import Part, read_all_policy, read_packed
from evolve.datasets.mixture.stand_ins import make_stand_in
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceDatabase, SourceQuestion, file_url
from policy.files import read_text

# A CPU gets through few tokens, so long schemas and queries are left out.
_MOST_LINES, _LONGEST_QUERY, _LONGEST_HINT = 80, 330, 110
_UNHINTED, _HINTED = 14, 2  # for each database
_HOSPITAL_QUESTIONS = 8  # with an answer, and as many without
_LITERAL = re.compile(r"'((?:[^']|'')*)'|(?<![\w.])(\d+(?:\.\d+)?)\b")
_USUAL = {"", "0", "1", "100", "y", "m"}


def bird(folder: Path, out: Path, random: Random) -> Iterator[Part]:
    """Most go without their hint, as users ask. That is fair only where the question gives each literal."""
    by_database = defaultdict(list)
    for record in read_packed(folder / "training/bird/train.jsonl.gz"):
        by_database[record.text("db_id")].append(record)
    for schema in read_packed(folder / "training/bird/schemas.jsonl.gz"):
        name, ddl = schema.text("db_id"), re.sub(r"CREATE TABLE sqlite_\w+\(.*?\);", "", schema.text("ddl"))
        if ddl.count("\n") > _MOST_LINES:
            continue
        records = [record for record in by_database[name] if len(record.text("sql")) <= _LONGEST_QUERY]
        random.shuffle(records)
        unhinted = [record for record in records if _gives_literals(record.text("question"), record)][:_UNHINTED]
        hinted = [
            record
            for record in records
            if 0 < len(record.text("hint")) <= _LONGEST_HINT
            and not _gives_literals(record.text("question"), record)
            and _gives_literals(f"{record.text('question')} {record.text('hint')}", record)
        ][:_HINTED]
        entries = [_entry(record, name) for record in unhinted]
        entries += [_entry(record, name, record.text("hint")) for record in hinted]
        yield _part(out / f"bird_{name}.sqlite", ddl, entries, records, name)


def ehrsql(folder: Path, out: Path, random: Random) -> Iterator[Part]:
    """Not those that read the clock, which stands in the year 2100 there."""
    records = read_packed(folder / "training/ehrsql/train.jsonl.gz")
    random.shuffle(records)
    short = [record for record in records if 0 < len(record.text("sql")) <= _LONGEST_QUERY]
    timed = [record for record in short if re.search("strftime|OVER", record.text("sql"))]
    chosen = [record for record in timed if "current_time" not in record.text("sql")][:_HOSPITAL_QUESTIONS]
    chosen += [record for record in records if not record.text("sql")][:_HOSPITAL_QUESTIONS]
    ddl = read_text(folder / "training/ehrsql/schema.sql")
    yield _part(out / "ehrsql.sqlite", ddl, [_entry(record, "ehrsql") for record in chosen], chosen, "ehrsql")


def _part(file: Path, ddl: str, entries: list[SourceQuestion], records: list[SourceRecord], name: str) -> Part:
    queries = [*(entry.sql for entry in entries), *(record.text("sql") for record in records)]
    make_stand_in(file, ddl, dict.fromkeys(queries), {})
    return Part(name, SourceDatabase(file_url(file), file, read_all_policy()), entries)


def _gives_literals(said: str, record: SourceRecord) -> bool:
    literals = ((text or number).strip("%").replace("''", "'") for text, number in _LITERAL.findall(record.text("sql")))
    return all(literal.lower() in _USUAL or literal.lower() in said.lower() for literal in literals)


def _entry(record: SourceRecord, database: str, hint: str = "") -> SourceQuestion:
    sql = record.text("sql") and _portable(record.text("sql"))
    expect: Expected | None = None if sql else "unanswerable"
    return SourceQuestion(record, database, record.text("question"), sql, hint, split="learn", expect=expect)


def _portable(sql: str) -> str:
    """With CASE for IIF, which few engines have."""
    if "IIF" not in sql.upper():
        return sql
    tree = sqlglot.parse_one(sql, "sqlite")
    for call in reversed([call for call in tree.find_all(exp.If) if not isinstance(call.parent, exp.Case)]):
        call.replace(exp.case().when(call.this, call.args["true"]).else_(call.args["false"]))
    return tree.sql("sqlite")
