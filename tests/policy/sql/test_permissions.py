"""The recorded verdicts and their variants, with rows and labels compared on the real engines."""

import json
import re

import pytest

from policy import Catalog, Guard, Policy
from policy.files import load_yaml
from tests.policy.sql.engines import JUDGES, PERMISSIONS, POLICY, SCHEMA, expect_none

CASES = [json.loads(line) for line in (PERMISSIONS / "cases.jsonl").read_text(encoding="utf-8").splitlines()]
_INEXACT_LABELS = {"duckdb": ("OVER w", "WITHIN GROUP", "*COLUMNS"), "mysql": ("VALUES",)}
# MySQL checks no column that it plans away, and lets a CTE in parentheses reach the next branch of a UNION.
_MYSQL_OVERLOOKS = ("SELECT count(*) FROM ((SELECT salary", "(WITH payroll AS")
_CHOICE = re.compile(r"\[\[(?!\[\w)((?:(?!\]\]).)*?)\|(.*?)\]\]")


def variants(dialect):
    """Each statement, with its outcome and whether its labels are exact."""
    for line in (PERMISSIONS / "variants.txt").read_text(encoding="utf-8").splitlines():
        mark, engines, sql = re.fullmatch(r"(?:([!~]) )?(?:<(\w+)> )?(.*)", line).groups("")
        if sql and not sql.startswith("#") and dialect[0] in (engines or "pmsd"):
            sql = sql.replace(r"\nFROM", "\nFROM")
            yield _CHOICE.sub(r"\1", sql), "refused" if mark == "!" else "allowed", mark != "~" or dialect != "duckdb"
            if _CHOICE.search(sql):
                yield _CHOICE.sub(r"\2", sql), "refused" if mark == "!" else "denied", True


def difference(engine, sql, verdict, same_labels):
    """How the guard's two printings of an allowed statement differ from it, if they do."""
    original, checked, readable = engine.run(sql), engine.run(verdict.sql), engine.run(verdict.query)
    arrange = list if "ORDER BY" in sql else sorted
    if checked.error or arrange(original.rows) != arrange(checked.rows):
        return f"{sql}\n  {verdict.sql}\n  {original.rows[:3]}\n  {checked.error or checked.rows[:3]}"
    if same_labels and original.labels != checked.labels:
        return f"{sql}\n  {original.labels}\n  {checked.labels}"
    if readable.error or arrange(original.rows) != arrange(readable.rows):
        return f"{sql}\n  {verdict.query}\n  {readable.error or readable.rows[:3]}"
    return None


@pytest.mark.parametrize("dialect", sorted({case["dialect"] for case in CASES}))
def test_recorded_verdicts(dialect):
    guard = Guard(Catalog.from_ddl(SCHEMA, dialect), Policy.from_yaml(POLICY))
    cases = [case for case in CASES if case["dialect"] == dialect and case["expect"] != "either"]
    wrong = [case for case in cases if guard.check(case["sql"], [case["role"]]).allowed != (case["expect"] == "allow")]
    assert wrong == []


@pytest.mark.parametrize("company", JUDGES, indirect=True)
def test_allowed_cases_keep_their_rows_and_labels(company):
    guard = company.guard(POLICY)
    # No case was recorded on MariaDB, so it gets all that it can run.
    cases = [case for case in CASES if company.dialect in (case["dialect"], "mysql") and case["oracle"] != "rule"]
    verdicts = {case["sql"]: guard.check(case["sql"], [case["role"]]) for case in cases}
    runnable = {sql: verdict for sql, verdict in verdicts.items() if verdict.allowed and not company.run(sql).error}
    assert len(runnable) > 80
    expect_none(
        (
            difference(company, sql, verdict, not any(form in sql for form in _INEXACT_LABELS.get(company.dialect, ())))
            for sql, verdict in runnable.items()
        )
    )


@pytest.mark.parametrize("company", JUDGES, indirect=True)
def test_variants(company):
    guard = company.guard(POLICY)
    has_grants = company.dialect in ("postgres", "mysql")
    analyst = company.user(load_yaml(POLICY, "policy")["roles"]["analyst"]["tables"])[0] if has_grants else None
    errors, runnable = [], [variant for variant in variants(company.dialect) if not company.run(variant[0]).error]
    for sql, outcome, same_labels in runnable:
        verdict = guard.check(sql, ["analyst"])
        if verdict.outcome not in ({"invalid", "denied"} if outcome == "refused" else {outcome}):
            errors.append(f"{sql}\n  {verdict.outcome}: {verdict.message}")
        elif verdict.allowed:
            is_cut = company.flavor == "mysql" and "'a' 'b'" in sql  # it labels joined strings by the first
            errors.append(difference(company, sql, verdict, same_labels and not is_cut))
        elif company.flavor == "mysql" and sql.startswith(_MYSQL_OVERLOOKS):
            continue
        # MariaDB's own privileges overlook some columns that USING and NATURAL compare.
        is_compared = (
            analyst and outcome != "refused" and not (company.dialect == "mysql" and re.search("USING|NATURAL", sql))
        )
        if is_compared and company.run(sql, analyst).is_refused != (outcome == "denied"):
            errors.append(f"{sql}\n  the engine's own privileges disagree")
    assert len(runnable) > 100
    expect_none(errors)
