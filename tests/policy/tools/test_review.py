"""A review looks only as far as its edit reaches, and finds what a look at everything finds."""

import json
import random
from dataclasses import replace

import pytest

from policy import Catalog, Policy, PolicyError
from policy.rules.binding import Binding
from policy.tools import lint, review
from policy.tools.diff import bound_diff
from policy.tools.reach import EditReach, edit_reach

CATALOG = Catalog.from_ddl(
    """
    CREATE TABLE customers (id INT PRIMARY KEY, country TEXT);
    CREATE TABLE orders (id INT PRIMARY KEY, country TEXT, customer INT REFERENCES customers);
    CREATE TABLE items (id INT, country TEXT, sale INT REFERENCES orders);
    CREATE TABLE notes (id INT, country TEXT);
    CREATE TABLE logs (id INT PRIMARY KEY, country TEXT);
    CREATE TABLE old_logs () INHERITS (logs);
    CREATE TABLE remarks (id INT, country TEXT, log INT REFERENCES logs);
    CREATE VIEW places AS SELECT id, country FROM notes;
    """,
    "postgres",
)
GRANTS = [
    "*",
    ["id"],
    ["id", "contry"],
    {"except": ["country"]},
    {"columns": "*", "rows": "country = :country"},
    {"columns": "*", "rows": "contry = :country"},
    {"columns": "*", "masks": {"country": "redact"}},
]
FILTERED = "version: 1\nroles:\n  sales:\n    tables:\n      notes: {columns: '*', rows: country = :country}\n"


def edit(document, rng):
    roles, name = document["roles"], rng.choice("abcd")
    tables = roles.setdefault(name, {"tables": {}})["tables"]
    match rng.choice(["grant"] * 12 + ["revoke"] * 3 + ["inherit", "inherit", "wildcard", "drop", "hide"]):
        case "grant":
            tables[rng.choice([*(table.name for table in CATALOG.tables), "gone"])] = rng.choice(GRANTS)
        case "revoke" if tables:
            del tables[rng.choice(list(tables))]
        case "inherit":
            roles[name]["inherits"] = [parent for parent in roles if parent < name and rng.random() < 0.6]
        case "wildcard":
            tables["*"] = {"except": [rng.choice(["notes", "notes.country", "logs"])]}
        case "drop" if name == "d":
            del roles[name]
        case "hide":
            document["hidden"] = rng.choice([[], ["notes.country"], ["orders"]])
    return Policy.from_yaml(json.dumps(document, indent=1))


def test_a_run_of_edits_has_the_findings_and_changes_of_a_whole_review():
    rng, codes, partial = random.Random(3), set(), 0
    everything = EditReach(frozenset("abcd"), frozenset(CATALOG.tables))
    for _ in range(5):
        document = {"version": 1, "roles": {}}
        old = edit(document, rng)
        for _ in range(30):
            new = edit(document, rng)
            reviewed = review(old, new, CATALOG)
            assert list(reviewed.findings) == lint(new, CATALOG), (old.text, new.text)
            assert list(reviewed.changes) == bound_diff(Binding(CATALOG, old), Binding(CATALOG, new), everything)
            codes |= {finding.code for finding in reviewed.findings}
            partial += edit_reach(old, new, CATALOG).tables != everything.tables
            old = new
    assert codes >= {"unfiltered_child", "view_exposes", "child_exposes", "cannot_narrow", "suspended_grant"}
    assert partial > 100


def test_findings_of_one_catalog_are_not_taken_for_those_of_another():
    old, new = (Policy.from_yaml(text) for text in (FILTERED, FILTERED + "      items: [id]\n"))
    assert not review(old, new, CATALOG).findings
    tables = (replace(table, columns=table.columns[:1]) for table in CATALOG.tables)
    assert [finding.code for finding in review(old, new, Catalog("postgres", tables)).findings] == ["suspended_grant"]


@pytest.mark.parametrize(
    "text",
    [
        FILTERED.replace("country =", "contry ="),
        FILTERED.replace("rows:", "except: [contry], rows:"),
        FILTERED + "hidden: [notes.contry]\n",
    ],
)
def test_a_grant_that_stops_working_is_named_once(text):
    old, broken = Policy.from_yaml(FILTERED), Policy.from_yaml(text)
    [said] = review(old, broken, CATALOG).suspended
    assert said.startswith("The grant of 'sales' on notes (line 5) stops working")
    assert not review(broken, Policy.from_yaml(text.replace("'*'", "['*', id]")), CATALOG).suspended
    assert not review(broken, old, CATALOG).suspended


@pytest.mark.parametrize("marker", ["<<<<<<< your edit", "=======", ">>>>>>> revision 3"])
@pytest.mark.parametrize("around", ["      items: [id]\n{}\n", "      items: [id,\n{}\n       country]\n"])
def test_a_conflict_marker_is_named(marker, around):
    with pytest.raises(PolicyError, match="line 7: a conflict is not settled"):
        Policy.from_yaml(FILTERED + around.format(marker))
