"""Questions on Spider's `learn` databases: its own, Spider-Syn's rewordings, CoSQL's follow-ups, and near misses."""

import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random

import sqlglot
from sqlglot import exp

from assistant.databases import open_database
from assistant.harness import Turn
from assistant.harness.retrieval.bm25 import words
from evolve.datasets.mixture.parts import Part, read_all_policy, read_packed
from evolve.datasets.readers.public import read_spider
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceDatabase, SourceQuestion, file_url
from evolve.datasets.splits import read_splits

# For each database. A query counts once, however many wordings it has.
_QUESTIONS, _FOLLOW_UPS, _NEAR_MISSES = 15, 1, 3
_REWORDED_SHARE = 0.35
_CUT_EVERY = 5
_LONGEST_TURN = 130
_HELD_OUT_DATABASES, _HELD_OUT_QUESTIONS = 4, 12


def spider(folder: Path, out: Path, random: Random) -> Iterator[Part]:
    source, splits = read_spider(folder / "spider"), read_splits(folder / "spider/splits.json")
    own = _by_database(entry for entry in source.entries if not entry.split)
    reworded = _by_database(map(_entry, read_packed(folder / "training/spider_syn/train.jsonl.gz")))
    follow_ups = _by_database(map(_entry, read_packed(folder / "training/cosql/train.jsonl.gz")))
    origins = {name: replace(origin, policy=read_all_policy()) for name, origin in source.databases.items()}

    for name in [name for name in origins if splits.get(name) == "select"][:_HELD_OUT_DATABASES]:
        yield Part(name, origins[name], [replace(entry, split="select") for entry in own[name][:_HELD_OUT_QUESTIONS]])
    for number, name in enumerate(name for name in origins if splits.get(name) == "learn"):
        wordings = {_query(entry): entry for entry in _shuffled(own[name], random)}
        for entry in reworded[name]:
            if _query(entry) in wordings and random.random() < _REWORDED_SHARE:
                wordings[_query(entry)] = entry
        # The simplest queries are many, and teach least.
        entries = sorted(wordings.values(), key=lambda entry: -random.random() * min(len(entry.sql), 150))
        short = [entry for entry in follow_ups[name] if _is_plain_follow_up(entry)]
        entries = [*entries[:_QUESTIONS], *_shuffled(short, random)[:_FOLLOW_UPS]]
        part = Part(name, origins[name], [replace(entry, split="learn") for entry in entries])
        yield part if number % _CUT_EVERY else _without_a_column(part, out)


def _entry(record: SourceRecord) -> SourceQuestion:
    """Only a dialogue's second question has a turn, since a longer one makes a long row."""
    history = record.parsed("history") or []
    turns = tuple(Turn(turn["question"], _tidied(turn["sql"])) for turn in history) if len(history) == 1 else ()
    return SourceQuestion(record, record.text("db_id"), record.text("question"), record.text("sql"), turns=turns)


def _is_plain_follow_up(entry: SourceQuestion) -> bool:
    """A bar marks where CoSQL's assistant asked back."""
    said = [entry.question, *(turn.question for turn in entry.turns)]
    return bool(entry.turns) and len(entry.turns[0].query) <= _LONGEST_TURN and "|" not in "".join(said)


def _tidied(sql: str) -> str:
    return re.sub(r"(?<=\() | (?=[),])|(?<=count|..max|..min|..avg|..sum) (?=\()", "", " ".join(sql.split()))


def _query(entry: SourceQuestion) -> str:
    return "".join(entry.sql.lower().split())


def _by_database(entries: Iterable[SourceQuestion]) -> defaultdict[str, list[SourceQuestion]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.database].append(entry)
    return grouped


def _shuffled(entries: list[SourceQuestion], random: Random) -> list[SourceQuestion]:
    return random.sample(entries, len(entries))


def _without_a_column(part: Part, out: Path) -> Part:
    """On a copy of the database that lacks a column like no other, the questions that name it have no answer."""
    assert part.origin.file is not None
    with open_database(part.origin.url) as database:
        tables = database.catalog().tables
    columns = [(table.name, column) for table in tables for column in table.column_names]
    table_stems = set(words(" ".join(table.name for table in tables)))
    mentioned = {entry.id: _columns_in(entry) for entry in part.entries}

    def missed(table: str, column: str) -> list[SourceQuestion]:
        others = words(" ".join(other[1] for other in columns if other != (table, column)))
        stems = set(words(column)) - table_stems - {*others, "id", "name"}
        readers = (entry for entry in part.entries if column.lower() in mentioned[entry.id] and not entry.turns)
        return [entry for entry in readers if stems.intersection(words(entry.question))][:_NEAR_MISSES]

    table, column = max(columns, key=lambda name: len(missed(*name)))
    file = out / f"{part.name}.sqlite"
    shutil.copyfile(part.origin.file, file)
    try:
        with closing(sqlite3.connect(file)) as connection:
            connection.execute(f'ALTER TABLE "{table}" DROP COLUMN "{column}"')
    except sqlite3.OperationalError:  # it is in a key
        return part
    entries = [entry for entry in part.entries if column.lower() not in mentioned[entry.id]]
    entries += [replace(entry, sql="", expect="unanswerable") for entry in missed(table, column)]
    return Part(part.name, SourceDatabase(file_url(file), file, part.origin.policy), entries)


def _columns_in(entry: SourceQuestion) -> set[str]:
    queries = (entry.sql, *(turn.query for turn in entry.turns))
    trees = (sqlglot.parse_one(sql, "sqlite", error_level=sqlglot.ErrorLevel.IGNORE) for sql in queries)
    return {column.name.lower() for tree in trees for column in tree.find_all(exp.Column)}
