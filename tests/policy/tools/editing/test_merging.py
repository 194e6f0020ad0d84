"""Two edits of one policy."""

import pytest

from policy import Catalog, Policy, PolicyError
from policy.tools.editing import merge

CATALOG = Catalog.from_ddl("CREATE TABLE people (id INT, name TEXT, pay INT); CREATE TABLE teams (id INT)", "sqlite")
FINANCE = """\
  finance:
    tables:
      teams: "*"
      people: [id, name, pay]
"""
BASE = f"""\
version: 1
tags:
  private: [people.pay]
roles:
  staff:
    tables:
      people: &open [id, name]  # the directory
  audit:
    tables:
      people: {{columns: "*", except: [pay]}}
{FINANCE}"""
NO_PAY = ("[id, name, pay]", "[id, name]")
NO_NAME = ("&open [id, name]", "&open [id]")
ONLY_COUNT = ('teams: "*"', "teams: []")
HIDE_PAY = ("roles:\n", "hidden: [people.pay]\nroles:\n")


def added(role):
    return ("  audit:\n", f"  {role}\n  audit:\n")


def edited(*replacements):
    text = BASE
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        pytest.param([NO_PAY], [NO_NAME], id="other roles"),
        pytest.param([NO_PAY], [ONLY_COUNT], id="neighbouring tables"),
        pytest.param([NO_PAY], [("version: 1", "version: 1  # reviewed")], id="a comment"),
        pytest.param([NO_PAY], [("name, pay]\n", "name, pay]  # why\n")], id="on its line"),
        pytest.param([NO_PAY], [added("clerk: {inherits: [finance]}")], id="a new heir loses it too"),
        pytest.param([HIDE_PAY], [added('clerk: {tables: {people: "*"}}')], id="a wildcard passes over hidden"),
    ],
)
def test_edits_to_different_grants_are_both_kept(mine, theirs):
    for one_side, other_side in ((mine, theirs), (theirs, mine)):
        assert merge(BASE, edited(*one_side), edited(*other_side), "T", CATALOG) == (edited(*theirs, *mine), ())


def test_the_same_edit_twice_is_one():
    both = edited(NO_PAY, NO_NAME)
    assert merge(BASE, both, edited(NO_PAY), "T", CATALOG) == (both, ())


def test_a_revocation_follows_a_role_that_was_moved():
    moved = edited((FINANCE, ""), ("  audit:\n", f"{FINANCE}  audit:\n"))
    assert merge(BASE, edited(NO_PAY), moved, "T", CATALOG).text in (edited(NO_PAY), moved.replace(*NO_PAY))


@pytest.mark.parametrize(
    ("mine", "theirs", "reason"),
    [
        ([NO_PAY], [("[id, name, pay]", "[id, pay]")], "Both edits change roles.finance.tables.people."),
        ([NO_PAY], [("  finance:", "  accounts:")], "Both edits change roles.finance."),
        ([(FINANCE, "")], [added("clerk: {inherits: [finance]}")], "unknown role 'finance'"),
        (
            [NO_PAY],
            [(FINANCE, FINANCE.replace(*ONLY_COUNT) + FINANCE.replace("finance", "controller"))],
            "controller gains people",
        ),
        ([NO_NAME], [added("clerk: {tables: {people: *open}}")], "clerk gains people"),
        ([NO_NAME], [added("clerk: {tables: {people: {<<: {columns: *open}}}}")], "clerk gains people"),
        ([NO_NAME], [("  staff:\n", "  staff:\n    inherits: [finance]\n")], "staff gains people.name"),
        ([NO_PAY], [('teams: "*"', '"*": "*"')], "finance gains people.pay"),
        ([HIDE_PAY], [("&open [id, name]", "&open [id, name, pay]")], "staff gains"),
        ([("[people.pay]", "[teams.id]")], [("except: [pay]", "except: [tag:private]")], "audit gains people.pay"),
    ],
    ids=["one grant", "renamed", "removed", "copied", "alias", "<<", "inherited", "wildcard", "hidden", "tag"],
)
def test_edits_that_meet_are_a_conflict_with_both_versions_whole(mine, theirs, reason):
    for one_side, other_side in ((mine, theirs), (theirs, mine)):
        text, conflicts = merge(BASE, edited(*one_side), edited(*other_side), "T", CATALOG)
        assert reason in " ".join(conflicts)
        assert {*edited(*mine).split("\n"), *edited(*theirs).split("\n")} <= {*text.split("\n")}
        with pytest.raises(PolicyError):
            Policy.from_yaml(text)


def test_a_right_that_was_granted_and_revoked_meanwhile_is_not_granted_unseen():
    granted = edited(("&open [id, name]", "&open [id, name, pay]"))
    assert (
        "staff gains people.pay" in merge(BASE, granted, BASE, "T", CATALOG, [Policy.from_yaml(granted)]).conflicts[0]
    )
