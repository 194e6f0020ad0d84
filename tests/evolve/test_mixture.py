import sqlite3
from contextlib import closing
from random import Random

import pytest

from assistant.errors import SetupError
from evolve.datasets.build import build_dataset
from evolve.datasets.mixture import read_mixture
from evolve.datasets.mixture.businesses import businesses
from evolve.datasets.mixture.parts import Part, read_all_policy
from evolve.datasets.mixture.schemas_only import ehrsql
from evolve.datasets.mixture.spider import _without_a_column, spider
from evolve.datasets.mixture.stand_ins import make_stand_in
from evolve.datasets.readers.public import read_spider
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import DatasetSource, SourceDatabase, SourceQuestion
from evolve.datasets.splits import read_splits
from tests.evolve.shop import make_spider


def test_a_stand_in_stores_what_its_queries_look_for(tmp_path):
    ddl = "CREATE TABLE pets (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, size TEXT, born DATE);"
    queries = ["SELECT 1 FROM pets AS p WHERE p.name = 'Rex' AND kind IN ('cat', 'dog')", "not ' SQL"]
    make_stand_in(tmp_path / "pets.sqlite", ddl, queries, {"pets.size": ["S", "L"]})
    with closing(sqlite3.connect(tmp_path / "pets.sqlite")) as connection:
        _, names, kinds, sizes, born = map(set, zip(*connection.execute("SELECT * FROM pets"), strict=True))
    assert "Rex" in names and len(names) > 20
    assert (kinds, sizes, {len(day) for day in born}) == ({"cat", "dog"}, {"S", "L"}, {10})


async def test_every_query_of_the_businesses_runs(tmp_path):
    parts = list(businesses(tmp_path))
    entries = [entry for part in parts for entry in part.entries]
    source = DatasetSource("starter", entries, {part.name: part.origin for part in parts})
    dataset = await build_dataset(source, tmp_path / "set")
    assert not dataset.unusable()
    cases = list(dataset.cases("learn"))
    assert len(cases) > 400 and any(case.turns for case in cases) and any(case.expect for case in cases)


def test_a_question_about_a_column_that_was_cut_has_no_answer(tmp_path):
    source = read_spider(make_spider(tmp_path / "source"))
    origin = source.databases["shop"]
    entries = [
        SourceQuestion(SourceRecord(tmp_path, index, 1, {}), "shop", question, sql)
        for index, (question, sql) in enumerate(
            [
                ("The top salary?", "SELECT max(salary) FROM staff"),
                ("Who is paid best?", "SELECT name FROM staff ORDER BY salary DESC"),
                ("Who works here?", "SELECT name FROM staff"),
            ]
        )
    ]
    cut = _without_a_column(Part("shop", SourceDatabase(origin.url, origin.file, read_all_policy()), entries), tmp_path)
    expected = {"The top salary?": "unanswerable", "Who works here?": None}
    assert {entry.question: entry.expect for entry in cut.entries} == expected
    assert b"salary" in origin.file.read_bytes()
    with closing(sqlite3.connect(cut.origin.file)) as connection, pytest.raises(sqlite3.OperationalError):
        connection.execute("SELECT salary FROM staff")


def test_only_learn_databases_are_learned(data_dir, tmp_path):
    splits = read_splits(data_dir / "spider/splits.json")
    entries = [entry for part in spider(data_dir, tmp_path, Random(0)) for entry in part.entries]
    assert {(entry.split, splits[entry.database]) for entry in entries} == {("learn", "learn"), ("select", "select")}
    assert {entry.record.file.stem for entry in entries} == {"train_spider", "spider_syn", "cosql"}
    [hospital] = ehrsql(data_dir, tmp_path, Random(0))
    assert {entry.expect for entry in hospital.entries} == {None, "unanswerable"}


async def test_a_missing_set_is_named(tmp_path):
    (make_spider(tmp_path / "spider") / "splits.json").write_text("{}")
    with pytest.raises(SetupError, match=r"spider_syn/train\.jsonl\.gz is missing"):
        await read_mixture(tmp_path, tmp_path / "made", 0)
