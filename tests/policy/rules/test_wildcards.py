"""What wildcards pass over, and restrictions that come before their columns, as the guard and the tools tell them."""

import pytest

from policy import Catalog, Guard, Policy, PolicyError
from policy.tools import Grid, diff, explain, lint
from policy.tools.editing import GrantEdit, edit_grants
from tests.policy.rules.company import policy, readable

DDL = """
CREATE TABLE teams (id INT PRIMARY KEY);
CREATE TABLE people (id INT, team INT REFERENCES teams, email TEXT, pay INT,
    yearly INT GENERATED ALWAYS AS (pay * 12) STORED, decade INT GENERATED ALWAYS AS (yearly * 10) STORED);
CREATE TABLE heirs () INHERITS (people);
CREATE VIEW ids AS SELECT id FROM people;
CREATE VIEW rich AS SELECT id FROM people WHERE pay > 9;
CREATE VIEW reports.top AS SELECT id FROM public.rich;
CREATE VIEW round_trip AS SELECT id FROM reports.top;
CREATE VIEW opaque (id) AS SELECT id FROM elsewhere;
"""
CATALOG = Catalog.from_ddl(DDL, "postgres")


def role(tables: str, head: str = "") -> Policy:
    return policy(f"{head}\nroles: {{r: {{tables: {{{tables}}}}}}}")


def gives(tables: str, head: str = "", catalog: Catalog = CATALOG) -> dict[str, list[str]]:
    return readable(Guard(catalog, role(tables, head)), "r")


def codes(tables: str, head: str = "") -> list[str]:
    return [finding.code for finding in lint(role(tables, head), CATALOG)]


@pytest.mark.parametrize(
    ("tables", "head", "columns", "warnings"),
    [
        ("people: {except: [tag:t]}", "tags: {t: ['*.pay']}", [], []),
        ("people: {except: [yearly]}", "", [], []),
        ("people: {columns: '*', masks: {pay: {sql: pay / 10}}}", "", [], []),
        ("people: {except: [pay], masks: {yearly: nullify}}", "", ["yearly"], []),
        ("people: {except: [pay], masks: {yearly: last4}}", "", ["yearly"], ["view_exposes"]),
        ("people: ['*', pay]", "hidden: [people.pay]", ["yearly", "decade"], []),
        ("people: [yearly]", "", ["yearly"], ["view_exposes"]),
        ("people: {columns: ['*', decade], except: [pay], exposes: [people.pay]}", "", ["decade"], []),
        ("people: {columns: [pay, yearly], rows: id = 1}", "", ["yearly"], []),
    ],
)
def test_which_generated_columns_a_grant_gives(tables, head, columns, warnings):
    assert [name for name in gives(tables, head)["people"] if name in ("yearly", "decade")] == columns
    assert codes(tables, head) == warnings


def test_the_tools_tell_of_a_generated_column_that_is_passed_over():
    narrow, people = role("people: {except: [pay]}"), CATALOG.table("people")
    [explained] = explain(narrow, CATALOG, ["r"])
    assert (explained.withheld, explained.computed_from["decade"]) == (("pay", "yearly", "decade"), ("pay",))
    cell = Grid(CATALOG, narrow).cells("r", people, ["yearly"]).columns["yearly"]
    assert (cell.own, cell.computed_from) == (False, ("pay",))
    gained = [change.name for change in diff(narrow, role("people: '*'"), CATALOG)]
    assert gained == ["people.pay", "people.yearly", "people.decade"]


def test_neither_an_expression_nor_a_child_gives_a_hidden_name_away():
    guard = Guard(CATALOG, role("heirs: '*'", "hidden: [people, people.pay]"))
    assert readable(guard, "r") == {"heirs": ["id", "team", "email"]}
    known = repr(guard.clearance(["r"]).catalog.tables)
    assert "pay" not in known and "people" not in known


@pytest.mark.parametrize(
    ("tables", "head", "views"),
    [
        ("public.*: '*'", "", {"ids", "rich", "round_trip", "opaque"}),
        ("public.*: {except: [people.pay]}", "", {"ids"}),
        ("public.*: {masks: {people.pay: nullify}}", "", {"ids"}),
        ("public.*: {except: [rich]}", "", {"ids"}),
        ("public.*: '*'", "hidden: [people]", set()),
        ("public.*: {except: [people]}, people: {columns: '*', rows: id = 1}", "", set()),
        ("public.*: {except: [people]}, people: '*'", "", {"ids", "rich", "round_trip"}),
        (
            "public.*: {except: [people.pay], exposes: [people.pay, opaque]}",
            "",
            {"ids", "rich", "round_trip", "opaque"},
        ),
        ("public.*: {except: [people.pay]}, rich: '*'", "", {"ids", "rich"}),
        ("reports.*: '*'", "hidden: [people]", {"reports.top"}),
    ],
)
def test_a_schemas_wildcard_gives_no_view_of_what_it_holds_back(tables, head, views):
    assert gives(tables, head).keys() - {"teams", "people"} == views


def test_lint_names_the_views_that_are_passed_over_until_they_are_excepted():
    found = lint(role("public.*: {except: [people.pay, round_trip]}"), CATALOG)
    assert [finding.code for finding in found] == ["view_exposes", "view_unreadable"]
    assert "does not grant the view rich: it would expose people.pay" in found[0].message
    assert codes("public.*: {except: [people.pay, round_trip, rich, opaque]}") == []


@pytest.mark.parametrize(
    ("tables", "head", "warnings"),
    [
        ("people: '*'", "", []),
        ("heirs: '*'", "", []),
        ("people: ['*', email]", "hidden: [people.email]", []),
        ("people: '*'", "hidden: [heirs.email]", ["parent_exposes"]),
        ("people: {columns: '*', exposes: [heirs]}", "hidden: [heirs]", []),
        ("public.*: {except: [heirs, opaque, round_trip]}", "", ["parent_exposes"]),
        ("people: '*', heirs: {columns: '*', rows: id = 1}", "", ["parent_exposes"]),
        ("people: {columns: '*', masks: {email: redact}}, heirs: '*'", "", ["child_exposes"]),
        ("people: &g {columns: '*', rows: id = 1, masks: {email: last4}}, heirs: *g", "", []),
        ("teams: {columns: '*', rows: id = 1}, heirs: '*'", "", ["unfiltered_child"]),
    ],
)
def test_lint_compares_a_parent_with_its_child(tables, head, warnings):
    assert codes(tables, head) == warnings


def test_a_parents_tagged_column_is_its_childs_too():
    assert "email" not in gives("heirs: {except: [tag:t]}", "tags: {t: [people.email]}")["heirs"]


def test_inheriting_in_a_circle_is_refused():
    with pytest.raises(PolicyError, match="would inherit from itself"):
        Catalog.from_ddl(f"{DDL} ALTER TABLE people INHERIT heirs", "postgres")


RESTRICTIONS = [
    ("people: {except: [NAME]}", ""),
    ("public.*: {except: [people.NAME]}", ""),
    ("people: {except: [tag:t]}", "tags: {t: ['*.NAME']}"),
    ("people: '*'", "hidden: [people.NAME]"),
    ("heirs: '*'", "hidden: [people.NAME]"),
]
RENAMED, ADDED = (
    Catalog.from_ddl(f"{DDL} ALTER TABLE people {action}", "postgres")
    for action in ("RENAME email TO mail", "ADD mail TEXT")
)


@pytest.mark.parametrize(("tables", "head"), RESTRICTIONS)
@pytest.mark.parametrize("name", ["email", "mail"])
def test_under_a_rename_a_restriction_holds_for_both_names(tables, head, name):
    for catalog in (CATALOG, RENAMED, ADDED):
        given = gives(
            tables.replace("NAME", name), head.replace("NAME", name) + "\nrenames: {people.email: mail}", catalog
        )
        assert (given.get("people") or given["heirs"]) == ["id", "team", "pay", "yearly", "decade"]


@pytest.mark.parametrize(("tables", "head"), RESTRICTIONS)
def test_an_upcoming_column_is_restricted_from_its_first_moment(tables, head):
    for catalog in (CATALOG, ADDED):
        given = gives(
            tables.replace("NAME", "mail"), head.replace("NAME", "mail") + "\nupcoming: [people.mail]", catalog
        )
        assert (given.get("people") or given["heirs"]) == ["id", "team", "email", "pay", "yearly", "decade"]


@pytest.mark.parametrize(
    ("tables", "head", "catalog"),
    [
        ("people: {except: [emial]}", "renames: {people.email: mail}", CATALOG),
        ("people: {except: [email]}", "renames: {people.emial: mail}", CATALOG),
        ("people: {except: [email]}", "renames: {people.email: mial}", RENAMED),
        ("people: {except: [mial]}", "upcoming: [people.mail]", CATALOG),
        ("people: {except: [mail]}", "upcoming: [peple.mail]", CATALOG),
    ],
)
def test_a_misspelt_name_still_suspends_the_grant(tables, head, catalog):
    rules = role(tables, head)
    assert Guard(catalog, rules).check("SELECT id FROM people", ["r"]).reason == "policy_stale"
    assert "stale_name" in [finding.code for finding in lint(rules, catalog)]


def test_a_list_may_name_both_columns_of_a_rename():
    tables, head = "people: {columns: [email, mail], masks: {email: redact}}", "renames: {people.email: people.mail}"
    assert codes(tables, head) == ["migration_pending"]
    assert Guard(RENAMED, role(tables, head)).check("SELECT mail FROM people", ["r"]).masked


def test_withdrawing_an_announcement_is_a_gain():
    tables = "people: {except: [email]}"
    [change] = diff(role(tables, "renames: {people.email: mail}"), role(tables), CATALOG)
    assert str(change) == "r gains people.mail, should it come to exist"


def test_without_memberships_a_restrictive_policy_narrows_every_role():
    dump = """GRANT SELECT ON teams TO r; ALTER TABLE teams ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON teams USING (true); CREATE POLICY q ON teams AS RESTRICTIVE TO interns USING (id = 7);"""
    for roles, is_narrowed in (("", True), ("CREATE ROLE r; CREATE ROLE interns;", False)):
        [table] = explain(Policy.from_grants(roles + dump), CATALOG, ["r"])
        assert ("id = 7" in table.grants[0].rows) is is_narrowed


def test_ticking_a_generated_column_that_was_passed_over_names_it():
    edit = GrantEdit("r", CATALOG.table("people"), {"yearly": True})
    text, unmet = edit_grants(role("people: {except: [pay]}"), CATALOG, [edit])
    assert not unmet
    assert readable(Guard(CATALOG, Policy.from_yaml(text)), "r") == {"people": ["id", "team", "email", "yearly"]}


@pytest.mark.parametrize(
    ("tables", "owner"),
    [("people: {columns: '*', masks: {address: redact}}", "people"), ("'*': {masks: {'*.address': redact}}", "TABLE")],
)
def test_a_mask_on_a_name_to_come_is_told_how_to_announce_it(tables, owner):
    [message] = {finding.message for finding in lint(role(tables), CATALOG) if finding.code == "stale_name"}
    assert f"`upcoming: [{owner}.address]`" in message and f"`renames: {{{owner}.OLD_NAME: address}}`" in message
