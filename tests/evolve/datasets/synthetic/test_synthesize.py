import asyncio
import re
import sqlite3
from contextlib import closing

import duckdb
import pytest

from assistant.harness import Harness
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.collected import collect
from evolve.datasets.synthetic.shapes import SHAPES
from evolve.datasets.synthetic.shapes.rows import list_rows
from evolve.scoring import Scorer
from evolve.training.sampling import make_rows
from tests.evolve.datasets.synthetic import nursery
from tests.evolve.shop import make_config

COUNT = 200


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("nursery")


@pytest.fixture(scope="module")
def questions(folder):
    return asyncio.run(nursery.composed(nursery.in_sqlite(folder / "nursery.sqlite"), folder, COUNT))


def matching(questions, pattern):
    found = [asked for asked in questions if re.search(pattern, asked.question, re.IGNORECASE)]
    assert found, pattern
    return found


def test_every_shape_is_made_and_no_question_twice(questions):
    assert {asked.shape for asked in questions} == {shape.__name__ for shape in SHAPES}
    assert len({(asked.turns, asked.sql or asked.question) for asked in questions}) == COUNT
    assert all(value in asked.question for asked in questions for value in asked.values)


async def test_a_smaller_count_gives_the_first_of_them_and_no_time_gives_none(questions, folder):
    url = f"sqlite:///{folder}/nursery.sqlite"
    assert await nursery.composed(url, folder, 12) == questions[:12]
    assert await nursery.composed(url, folder, 12, seconds=0) == []


def test_each_finds_something_and_the_same_however_the_rows_are_stored(questions, folder, tmp_path):
    nursery.in_sqlite(tmp_path / "backwards.sqlite", backwards=True)
    with (
        closing(sqlite3.connect(folder / "nursery.sqlite")) as first,
        closing(sqlite3.connect(tmp_path / "backwards.sqlite")) as second,
    ):
        for sql in filter(None, (asked.sql for asked in questions)):
            rows = first.execute(sql).fetchall()
            assert any(map(any, rows)), sql
            assert "LIMIT" not in sql or rows == second.execute(sql).fetchall(), sql


def test_keys_and_bookkeeping_are_not_measured_and_inferred_keys_are_followed(questions):
    text = "\n".join(asked.sql for asked in questions)
    assert not re.search(r"(SUM|AVG|MIN|MAX)\([\w.]*id\)|last_update", text)
    assert "orders.customer_id" in text and "orders.plant_id" in text and "T1.manager_id" in text


def test_a_row_that_two_tags_of_one_name_would_repeat_is_not_counted(questions):
    tagged = [asked.sql for asked in questions if "JOIN tags" in asked.sql or "FROM tags JOIN" in asked.sql]
    assert tagged
    assert not [sql for sql in tagged if "'Shade'" in sql and not re.search("DISTINCT|EXISTS| IN \\(SELECT", sql)]


def test_the_notes_terms_mean_what_the_notes_say(questions):
    for term, sql in {
        "takings": "orders.status = 'settled'",
        "markup": "plants.price - plants.cost",
        "stock value sold": "orders.quantity * plants.cost",
        r"\bbulk\b": "orders.quantity > 1",
        "asking price": "plants.price",
    }.items():
        assert all(sql in asked.sql for asked in matching(questions, term))
    assert all("orders.status" in asked.sql for asked in questions if re.search("(FROM|JOIN) orders", asked.sql))


async def test_a_part_of_a_name_is_shown_alone(questions, folder, monkeypatch):
    monkeypatch.setattr("evolve.datasets.synthetic.SHAPES", {list_rows: 1})
    listed = await nursery.composed(f"sqlite:///{folder}/nursery.sqlite", folder, 150)
    for asked in matching(listed, r"^(\w+ ){1,4}the last names?(,| of| and) "):
        assert asked.sql.startswith("SELECT customers.last_name"), asked


def test_quotation_marks_stay_out_of_the_sql(questions):
    for asked in matching(questions, '"'):
        assert '"' not in asked.sql and set(re.findall('"(.*?)"', asked.question)) <= set(asked.values), asked


def test_a_relative_period_is_counted_from_the_day_of_its_case(questions):
    for asked in matching([asked for asked in questions if asked.sql], "(last|this) year"):
        year = asked.now.year - ("last year" in asked.question)
        assert f">= '{year}-01-01'" in asked.sql and f"< '{year + 1}-01-01'" in asked.sql


def test_a_stored_value_is_put_only_to_roles_that_read_it(questions):
    assert {asked.askers for asked in matching(questions, "|".join(nursery.SURNAMES))} == {(("owner",),)}
    assert (("gardener",), ("owner",)) in {asked.askers for asked in matching(questions, "|".join(nursery.PLANTS))}


@pytest.mark.parametrize("engine", ["postgres", "mariadb", "duckdb"])
async def test_periods_and_windows_run_on_each_engine(engine, request, tmp_path):
    if engine == "duckdb":
        with duckdb.connect(tmp_path / "nursery.duckdb") as connection:
            connection.execute(nursery.script())
        url = f"duckdb:///{tmp_path}/nursery.duckdb"
    else:
        server = request.getfixturevalue(engine)
        url = server.create_database()
        server.execute(nursery.script(), url.rpartition("/")[2].partition("?")[0])
    shapes = {asked.shape for asked in await nursery.composed(url, tmp_path, 40)}
    assert shapes >= {"by_period", "over_time", "top_within_groups", "share_by_group", "never", "percentage"}


async def test_every_question_becomes_a_row_that_holds_no_secret_name_or_year(tmp_path):
    config = make_config(tmp_path, nursery.in_sqlite(tmp_path / "nursery.sqlite"), "    notes: notes.yaml")
    (tmp_path / "policy.yaml").write_text(nursery.POLICY)
    (tmp_path / "notes.yaml").write_text(nursery.NOTES)
    dataset = await build_dataset(await collect(None, config, None, "owner", {}, 50, 0), tmp_path / "set")
    cases = list(dataset.cases())
    secret = re.compile("|".join([*nursery.SURNAMES, r"\b199[678]\b"]), re.IGNORECASE)
    assert len(cases) == 50 and sum(bool(secret.search(case.sql)) for case in cases) >= 8
    made = await make_rows(Scorer(dataset), Harness.load("starter"), cases)
    assert (len(made.rows), made.left_out) == (len(cases), {})
    assert not secret.search(repr(made.rows))
