"""Roles share what is indexed, and each ranks as if its hidden names did not exist."""

import random
import sqlite3
import tracemalloc
from contextlib import closing

from assistant.harness.notes import Notes
from assistant.harness.retrieval.bm25 import Index, words
from assistant.harness.schema import schema_for, schema_of
from policy import Catalog, Guard, Policy, Table
from policy.catalog import Column

WORDS = "order customer invoice price city salary bonus status amount country phone email".split()  # noqa: SIM905


def table(name, *columns, schema="main"):
    return Table(schema, name, tuple(map(Column, columns)))


def test_the_ranking_is_that_of_sqlite_over_the_visible_items_alone():
    dice = random.Random(0)

    def text(most):
        return " ".join(dice.choices(WORDS, weights=range(1, len(WORDS) + 1), k=dice.randint(0, most)))

    for _ in range(30):
        entries = [(number, text(2), text(6)) for number in range(40)]
        visible, asked = set(dice.sample(range(40), 25)), f"{dice.choice(WORDS)} {text(3)}"
        rows = [(number, " ".join(words(title)), " ".join(words(body))) for number, title, body in entries]
        with closing(sqlite3.connect(":memory:")) as oracle:
            oracle.execute("CREATE VIRTUAL TABLE entries USING fts5(title, body)")
            oracle.executemany("INSERT INTO entries (rowid, title, body) VALUES (?, ?, ?)", [rows[i] for i in visible])
            best = "SELECT rowid FROM entries WHERE entries MATCH ? ORDER BY bm25(entries, 3.0, 1.0), rowid LIMIT 10"
            expected = [number for (number,) in oracle.execute(best, [" OR ".join(dict.fromkeys(words(asked)))])]
        assert Index(entries).search(asked, 10, visible.__contains__) == expected


def test_hidden_names_change_no_ranking_even_after_a_role_that_knows_them_has_asked():
    known = [table("orders", "city"), table("cities", "orders"), table("people", "id"), table("stock", "id")]
    whole = [*known[:2], table("people", "id", "city_bonus"), known[3], table("payroll", "city", "orders")]
    roles = "roles: {staff: {tables: {orders: '*'}}, hr: {tables: {payroll: '*', people: [city_bonus]}}}"
    guard = Guard(
        Catalog("sqlite", whole), Policy.from_yaml(f"version: 1\nhidden: [payroll, people.city_bonus]\n{roles}")
    )
    notes = Notes(descriptions={"stock": "Feeds payroll"})
    hr, staff = (schema_for(guard.clearance([role]), notes).index for role in ("hr", "staff"))
    assert {found.name for found in hr.search("payroll bonus", 9)} == {"payroll", "people", "stock"}
    without_them = schema_of(Catalog("sqlite", known), Notes()).index
    for asked in ("payroll", "bonus", "city", "orders by city", "people and stock"):
        assert staff.search(asked, 9) == without_them.search(asked, 9)


def test_a_second_roles_index_takes_a_fraction_of_the_firsts_memory():
    tables = [table(f"ledger_{number}", *WORDS) for number in range(300)]
    schemas = [schema_of(Catalog("sqlite", tables[:hidden] + tables[hidden + 1 :]), Notes()) for hidden in (0, 1)]
    tracemalloc.start()
    try:
        sizes = []
        for schema in schemas:
            assert schema.index.search("ledger 7", 1) == [tables[7]]
            assert schema.named("ledger_7.city")
            sizes.append(tracemalloc.get_traced_memory()[0] - sum(sizes))
    finally:
        tracemalloc.stop()
    assert sizes[1] < sizes[0] / 5


def test_a_label_is_found_in_any_case_and_with_dots_in_its_names():
    tables = [table("Staff", "Pay", "a.b"), table("staff", "pay"), table("x.y", "z", schema="h.r")]
    schema = schema_of(Catalog("postgres", tables, "main"), Notes())
    for asked, label in {
        "Staff.Pay": "Staff.Pay",
        "STAFF.PAY": "staff.pay",
        "staff.A.B": "Staff.a.b",
        "H.R.x.y": "h.r.x.y",
        "h.r.x.y.z": "h.r.x.y.z",
    }.items():
        assert schema.label(schema.named(asked)) == label
    for unknown in ("", "x.y", "staff.", ".staff", "staff.bonus", "." * 100_000):
        assert schema.named(unknown) is None
