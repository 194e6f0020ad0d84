"""Edits from the grid: what they write, and that they write nothing else."""

import json
import random
import re

import pytest

from policy import Catalog, Policy, PolicyError, UnknownRole
from policy.files import load_yaml
from policy.tools import Grid
from policy.tools.editing import GrantEdit, add_role, edit_grants
from policy.tools.grid import Cell

CATALOG = Catalog.from_ddl(
    """
    CREATE TABLE people (id INT, name TEXT, pay INT, secret TEXT);
    CREATE TABLE teams (id INT, title TEXT);
    CREATE TABLE hr."odd: <table>.x" ("null" INT, "a, b" TEXT, "이름" TEXT, "*" TEXT, "1.10" INT, "say ""hi"" #" TEXT);
    """,
    "postgres",
)
PEOPLE, TEAMS, ODD = (next(t for t in CATALOG.tables if t.name[0] == first) for first in "pto")
HEAD = "version: 1\ntags: {money: [people.pay]}\nhidden: [people.secret]\nroles:\n"


def edited(tables, table=PEOPLE, **edit):
    """`tables` is the text under the only role's `tables`, and so is the result."""
    head = f"{HEAD}  r:\n    tables:\n"
    indented = "".join(f"      {line}\n" for line in tables.split("\n"))
    text, unmet = edit_grants(Policy.from_yaml(head + indented), CATALOG, [GrantEdit("r", table, **edit)])
    return "\n".join(line[6:] for line in text.removeprefix(head).splitlines()), unmet


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        ("people: [id, 'name']  # 왜", {"columns": {"id": False, "pay": True}}, "people: ['name', pay]  # 왜"),
        ("PEOPLE: [NAME]", {"columns": {"name": False}}, "PEOPLE: []"),
        ("people: '*'", {"columns": {"pay": False}}, "people:\n  columns: '*'\n  except: [pay]"),
        ("people: '*'", {"columns": {"secret": True}}, "people: ['*', secret]"),
        ("people: '*'", {"columns": {"secret": False, "id": True}}, "people: '*'"),
        ("people: {except: pay}", {"columns": {"pay": True}}, 'people: {columns: "*"}'),
        ("people: {except: [tag:money]}", {"columns": {"id": False}}, "people: {except: [tag:money, id]}"),
        (
            "people:\n  - id  # key\n  - name\n# next\nteams: '*'",
            {"columns": {"id": False, "pay": True}},
            "people:\n  # key\n  - name\n  - pay\n# next\nteams: '*'",
        ),
        ("people: [id,  # key\n  name]", {"columns": {"name": False}}, "people:\n  - id  # key"),
        ("people: [id,  # key\n  name]", {"columns": {"id": False}}, "# key\npeople: [name]"),
        (
            "people:  # HR agreed\n  - id   # key\n  # in May\n  - pay\n  - name # public\nteams: '*'",
            {"masks": {"pay": "nullify"}},
            "people:  # HR agreed\n  columns:\n    - id   # key\n    # in May\n    - pay\n    - name # public\n"
            "  masks:\n    pay: nullify\nteams: '*'",
        ),
        ("people: '*'  # why", {"columns": {"pay": False}}, "people:  # why\n  columns: '*'\n  except: [pay]"),
        (
            "people: {columns: [id],  # key\n  rows: id = 1}  # own",
            {"masks": {"id": "nullify"}},
            "people:\n  columns:\n    - id  # key\n  rows: id = 1  # own\n  masks:\n    id: nullify",
        ),
        (
            "people:\n  columns: []\n  rows: |\n    id = 1",
            {"columns": {"id": True}},
            "people:\n  columns: [id]\n  rows: |\n    id = 1",
        ),
        ("teams: '*'", {"columns": {"id": True}}, "teams: '*'\npeople: [id]"),
        ("teams: &t [id]\npeople: *t", {"columns": {"name": True}}, "teams: &t [id]\npeople: [id, name]"),
        ("public.*: '*'", {"columns": {"pay": False}}, "public.*:\n  columns: '*'\n  except: [people.pay]"),
        ("public.*: {except: [people.pay, teams]}", {"columns": {"pay": True}}, "public.*: {except: [teams]}"),
        ("public.*: {except: [teams]}", {"revoke": True}, "public.*: {except: [teams, people]}"),
        ("people: '*' # gone\nteams: '*'", {"revoke": True}, "# gone\nteams: '*'"),
        ("people: [id]", {"rows": "id = :me"}, "people:\n  columns: [id]\n  rows: id = :me"),
        ("people: {columns: [id]}", {"rows": "id IN (1, 2)"}, 'people: {columns: [id], rows: "id IN (1, 2)"}'),
        ("people: [id]", {"rows": "name = 'a: #b'"}, "people:\n  columns: [id]\n  rows: \"name = 'a: #b'\""),
        ("people:\n  columns: []\n  rows: >-  # why\n    id = 1", {"rows": ""}, "people:\n  columns: []\n  # why"),
        ("people:\n  rows: >-\n    id = 1\n  columns: [id]", {"rows": ""}, "people:\n  columns: [id]"),
        (
            "people: {columns: '*', masks: {NAME: redact}}",
            {"masks": {"name": "", "pay": "nullify"}},
            "people: {columns: '*', masks: {pay: nullify}}",
        ),
        (
            "people: [id, secret]",
            {"later_columns": True, "columns": {"id": True, "name": True, "pay": False, "secret": True}},
            'people:\n  columns: ["*", secret]\n  except: [pay]',
        ),
        (
            "people: '*'",
            {"later_columns": False, "columns": {"id": True, "name": True, "pay": False, "secret": False}},
            "people: [id, name]",
        ),
    ],
)
def test_an_edit_changes_only_its_own_text(before, edit, after):
    assert edited(before, **edit) == (after, ())


@pytest.mark.parametrize(
    ("tables", "edit"),
    [
        ("people: {except: [tag:money]}", {"columns": {"pay": True}}),
        ("people: {columns: [id], except: [tag:money]}", {"columns": {"pay": True}}),
        ("people: {columns: '*', masks: {tag:money: nullify}}", {"masks": {"pay": ""}}),
        ("public.*: '*'", {"rows": "id = 1"}),
    ],
)
def test_what_a_tag_or_a_wildcard_decides_is_reported_and_left(tables, edit):
    text, [unmet] = edited(tables, **edit)
    assert text == tables
    assert re.search(r"for r: .* roles\.r\.tables\..* \(line 7\)", unmet)


@pytest.mark.parametrize("tables", ["people: [id]", "teams: '*'"])
def test_a_mask_on_a_column_that_is_not_granted_is_reported(tables):
    text, [unmet] = edited(tables, columns={"name": False}, masks={"name": "redact"})
    assert text == tables
    assert re.fullmatch(r"Masking people.name for r: .* Tick the column too.", unmet)


@pytest.mark.parametrize("role", ["{<<: *role}", "{tables: {<<: *tables}}", "{tables: {people: {<<: *grant}}}"])
@pytest.mark.parametrize("edit", [{"columns": {"id": False}}, {"columns": {"pay": True}}, {"revoke": True}])
def test_a_grant_that_comes_through_a_merge_key_is_reported_as_that(role, edit):
    text = f"{HEAD}  base: &role\n    tables: &tables\n      people: &grant {{columns: [id]}}\n  r: {role}\n"
    result = edit_grants(Policy.from_yaml(text), CATALOG, [GrantEdit("r", PEOPLE, **edit)])
    assert result.text == text
    assert re.search(r"for r: roles.r.tables.people \(line \d\) comes through `<<`", *result.unmet)


@pytest.mark.parametrize(
    ("roles", "edit", "filters", "mask"),
    [
        ("r: {tables: {public.*: {rows: id = :me, except: [people]}}}", {}, ("id = :me",), ""),
        (
            "r: {tables: {'*': {rows: id = :me, except: [tag:money], masks: {tag:money: nullify}}}}",
            {},
            ("id = :me",),
            "nullify",
        ),
        ("r: {tables: {'*': {except: [people], masks: {people.pay: {sql: '0'}, teams.id: nullify}}}}", {}, (), "sql"),
        ("r: {inherits: [a]}", {}, ("id = 1 -- first",), ""),
        ("r: {inherits: [a, b]}", {}, ("(id = 1 -- first\n) OR (id = 2)",), ""),
        ("r: {inherits: [a]}", {"rows": ""}, (), ""),
        ("r: {inherits: [a, all]}", {}, (), ""),
    ],
)
def test_a_tick_opens_no_rows_and_lifts_no_mask(roles, edit, filters, mask):
    parents = """
  a: {tables: {people: {columns: [id], rows: id = 1 -- first}}}
  b: {tables: {people: {columns: [id], rows: id = 2}}}
  all: {tables: {people: [id]}}
"""
    policy = Policy.from_yaml(f"{HEAD}  {roles}{parents}")
    text, unmet = edit_grants(policy, CATALOG, [GrantEdit("r", PEOPLE, {"pay": True}, **edit)])
    cell = Grid(CATALOG, Policy.from_yaml(text)).cells("r", PEOPLE, ["pay"]).columns["pay"]
    assert (cell, unmet) == (Cell(own=True, filters=filters, mask=mask), ())


@pytest.mark.parametrize("shared", ["people: &t [id]\nteams: *t", "people: &t\n  columns: [id]\nteams: *t"])
def test_an_anchor_is_not_edited_for_all_who_share_it(shared):
    with pytest.raises(PolicyError, match="anchor"):
        edited(shared, columns={"id": False})


@pytest.mark.parametrize("role", ["  r:\n", "  r: {}", "  r: ~  # new\n", "  r:\n    tables:\n\n  s:\n"])
def test_an_empty_role_takes_its_first_grant(role):
    text, unmet = edit_grants(Policy.from_yaml(HEAD + role), CATALOG, [GrantEdit("r", TEAMS, {"id": True})])
    assert "    tables:\n      teams: [id]" in text
    assert not unmet


def test_roles_are_added_once_and_edited_only_if_they_exist():
    policy = Policy.from_yaml(add_role(Policy.from_yaml(HEAD), "영업: <b>"))
    policy = Policy.from_yaml(add_role(policy, "true", ["영업: <b>"]))
    assert policy.held_by(["true"]) == ("true", "영업: <b>")
    with pytest.raises(PolicyError, match="already"):
        add_role(policy, "true")
    with pytest.raises(UnknownRole):
        edit_grants(policy, CATALOG, [GrantEdit("nobody", TEAMS)])


STYLED = f"""\
# 처음
{HEAD}\
    lists:  # one
        tables:
            # two
            people:
            - id  # three
            - name
            teams: [id,  # four
                    title]
    stars:
        inherits: [lists]
        tables: {{people: '*', teams: {{except: [title]}}}}  # five

    # six
    wide:
        tables:
            public.*:
                except: [teams.title]  # seven
    empty:
tests:
- {{roles: [lists], attributes: {{n: 3, s: "3"}}, sql: "SELECT 1", expect: allow}}
"""


@pytest.mark.parametrize("text", [STYLED, json.dumps(load_yaml(STYLED, "").copy(), indent=2)], ids=["yaml", "json"])
def test_any_run_of_edits_gives_what_was_asked_and_keeps_the_rest(text):
    def rights(policy):
        grid = Grid(CATALOG, policy)
        return {
            (role, table, column): cell.own
            for role in policy.roles
            for table in CATALOG.tables
            for column, cell in grid.cells(role, table, table.column_names).columns.items()
        }

    draw, first = random.Random(7), Policy.from_yaml(text)
    policy, wanted = first, rights(first)
    for _ in range(60):
        edits = []
        for role, table in draw.sample([(role, table) for role in first.roles for table in CATALOG.tables], 3):
            revoke = draw.random() < 0.15
            columns = {column: draw.random() < 0.6 for column in draw.sample(table.column_names, 2)}
            edits.append(GrantEdit(role, table, {} if revoke else columns, revoke=revoke))
            for column, granted in (dict.fromkeys(table.column_names, False) if revoke else columns).items():
                wanted[role, table, column] = granted
        result = edit_grants(policy, CATALOG, edits)
        policy = Policy.from_yaml(result.text)
        assert not result.unmet
        assert rights(policy) == wanted
    assert sorted(re.findall(r"# \w+", policy.text)) == sorted(re.findall(r"# \w+", text))
    assert policy.tests == first.tests
