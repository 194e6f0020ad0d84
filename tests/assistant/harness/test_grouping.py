"""SQLite takes a bare column of an aggregate query from an arbitrary row. The harness makes that an error."""

import json
import sqlite3
from contextlib import closing

import pytest
import sqlglot

from assistant.harness import Harness
from assistant.harness.repair.grouping import bare_columns
from policy import Catalog

DDL = """
CREATE TABLE teams (team_id INTEGER PRIMARY KEY, "Team Name" TEXT, city TEXT);
CREATE TABLE Staff (id INTEGER PRIMARY KEY, Name TEXT, pay INTEGER, team_id INTEGER);
CREATE TABLE shifts (staff_id INTEGER, day TEXT, hours INTEGER, PRIMARY KEY (staff_id, day));
"""
CATALOG = Catalog.from_ddl(DDL, "sqlite")
JOINED = "staff s JOIN teams t ON t.team_id = s.team_id"

BARE = [
    "SELECT name, sum(pay) FROM staff",
    "SELECT name, total(pay) FROM staff",
    "SELECT name, json_group_array(pay) FROM staff",
    "SELECT name, group_concat(pay) FROM staff",
    "SELECT *, count(*) FROM staff",
    "SELECT name, min(pay), max(pay) FROM staff",
    "SELECT name, max(pay, 1), count(*) FROM staff",
    "SELECT name FROM staff GROUP BY team_id",
    "SELECT pay, count(*) FROM staff GROUP BY pay / 10",
    "SELECT team_id FROM staff GROUP BY team_id HAVING pay > 1",
    "SELECT team_id FROM staff GROUP BY team_id ORDER BY pay",
    "SELECT team_id, sum(pay) OVER () FROM staff GROUP BY team_id",
    "SELECT hours, count(*) FROM shifts GROUP BY staff_id",
    "SELECT name, count(*) FROM staff WHERE id = 1 OR id = 2",
    "SELECT name, count(*), (SELECT max(hours) FROM shifts) FROM staff",
    "SELECT count(*), (SELECT city FROM teams t WHERE t.team_id = s.team_id) FROM staff s",
    "WITH paid AS (SELECT name, avg(pay) FROM staff) SELECT * FROM paid",
    "SELECT 1, 2 UNION SELECT name, count(*) FROM staff",
    f"SELECT name, count(*) FROM {JOINED} GROUP BY t.team_id",
    "SELECT s.team_id FROM staff s LEFT JOIN teams t ON t.team_id = s.team_id GROUP BY t.team_id",
]
SOUND = [
    "SELECT name, max(pay) FROM staff",
    "SELECT name, min(pay), count(*) FROM staff GROUP BY team_id ORDER BY min(pay)",
    "SELECT name, max(pay, 1), sum(pay) OVER () FROM staff",
    "SELECT name, count(*) FILTER (WHERE pay > 1) OVER () FROM staff",
    'SELECT count(*) FILTER (WHERE pay > 1), "text" FROM staff',
    "SELECT *, count(*) FROM staff GROUP BY ID",
    "SELECT name, count(*) FROM staff GROUP BY rowid",
    "SELECT upper(NAME), count(*) AS n FROM staff GROUP BY name HAVING n > 1 ORDER BY n",
    "SELECT pay / 10 AS band, count(*) FROM staff GROUP BY band ORDER BY band",
    "SELECT (pay / 10) * 10, count(*) FROM staff GROUP BY pay / 10",
    "SELECT pay / 10, count(*) FROM staff GROUP BY 1 ORDER BY 1",
    "SELECT name, count(*) FROM staff WHERE name = 'Ada'",
    "SELECT name, count(*) FROM staff WHERE id = :me",
    "SELECT count(*) FROM staff ORDER BY pay",
    "SELECT hours FROM shifts WHERE day = 'x' GROUP BY staff_id",
    f'SELECT "Team Name", count(*) FROM {JOINED} GROUP BY s.team_id',
    f"SELECT city, sum(hours) FROM {JOINED}, shifts WHERE staff_id = s.id GROUP BY staff_id",
    "SELECT city, team_id, count(*) FROM staff JOIN teams USING (team_id) GROUP BY team_id",
    "SELECT city, count(*) FROM staff NATURAL JOIN teams GROUP BY team_id",
    "SELECT city, count(*) FROM staff s LEFT JOIN teams t ON t.team_id = s.team_id GROUP BY s.id",
    "SELECT city, (SELECT count(*) + length(city) FROM staff) FROM teams",
    "SELECT city FROM teams WHERE EXISTS (SELECT * FROM staff GROUP BY team_id)",
    "WITH paid AS (SELECT * FROM staff WHERE pay > 0) SELECT name, count(*) FROM paid GROUP BY id",
    "SELECT n, count(*) FROM staff JOIN (SELECT staff_id, count(*) AS n FROM shifts GROUP BY 1) ON staff_id = id "
    "GROUP BY id",
    "SELECT team_id, sum(pay) / whole FROM staff, (SELECT sum(pay) AS whole FROM staff) GROUP BY team_id",
]


@pytest.mark.parametrize("sql", BARE + SOUND)
def test_a_column_must_have_one_value_in_its_group(sql):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(DDL).execute(sql, {"me": 1})
    assert bool(list(bare_columns(sqlglot.parse_one(sql, "sqlite"), CATALOG))) == (sql in BARE)


async def test_a_bare_column_is_repaired(company):
    drafts = ["SELECT city, count(*) FROM departments", "SELECT city, count(*) FROM departments GROUP BY city"]
    assert await company.rows(await company.ask("How many in each city?", drafts)) == [("Lisbon", 1), ("Seoul", 2)]
    assert "'departments.city' is neither grouped nor aggregated" in company.model.requests[1].messages[-1].content


@pytest.mark.parametrize("harness", ["starter", "tool-loop"])
async def test_a_bare_column_is_no_answer_where_nothing_repairs_it(company, harness):
    reply = "SELECT city, count(*) FROM departments"
    if harness == "tool-loop":
        reply = f"<tool_call>{json.dumps({'name': 'final_answer', 'arguments': {'sql': reply}})}"
    result = await company.ask("How many in each city?", reply, harness=Harness.load(harness))
    assert (result.outcome, result.reason) == ("unanswerable", "no_working_query")


@pytest.mark.parametrize(
    ("sql", "outcome"),
    [
        ("SELECT city, count(*) FROM teams GROUP BY name", "answered"),
        ("SELECT t.city, count(*) FROM teams AS t WHERE name = 'b'", "answered"),
        ("SELECT name, count(*) FROM teams GROUP BY city", "unanswerable"),
        ("SELECT city, coach FROM teams GROUP BY name", "unanswerable"),
        ("SELECT city, count(*) FROM teams", "unanswerable"),
    ],
)
async def test_a_bare_column_stands_where_the_rows_give_it_one_value(company_from, sql, outcome):
    league = company_from(
        "CREATE TABLE teams (name TEXT, city TEXT, coach TEXT);"
        "INSERT INTO teams VALUES ('a', 'Oslo', 'Ada'), ('a', 'Oslo', NULL), ('b', 'Lima', 'Bo'), ('c', 'Lima', 'Cy');",
        '{version: 1, roles: {staff: {tables: {teams: "*"}}}}',
    )
    assert (await league.ask("Which?", sql)).outcome == outcome
