"""GRANT scripts as policies, and what must be left out or refused because it would be wider than its source."""

import json
from collections import defaultdict

import pytest

from policy import Catalog, Guard, Policy, PolicyError
from tests.policy.rules.company import readable

CATALOG = Catalog.from_ddl(
    """CREATE TABLE t (a INT, "B" INT, b INT); CREATE TABLE language (a INT); CREATE TABLE "rows" ("x.y" INT, "*" INT);
    CREATE TABLE hr.pay (a INT); CREATE TABLE hr.desks (a INT); CREATE VIEW hr.v AS SELECT a FROM hr.pay""",
    "postgres",
)
HR = "GRANT USAGE ON SCHEMA hr TO r; GRANT SELECT ON ALL TABLES IN SCHEMA hr TO r;"
SECURED = "GRANT SELECT ON language TO r; ALTER TABLE language ENABLE ROW LEVEL SECURITY;"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("GRANT SELECT (A, B) ON T TO R", {"t": ["a", "b"]}),
        ('GRANT SELECT ("B"), UPDATE (a) ON TABLE public.t TO r', {"t": ["B"]}),
        ("GRANT INSERT, UPDATE ON t TO r; GRANT ALL ON SEQUENCE t TO r; GRANT USAGE ON LANGUAGE sql TO r", {}),
        ("GRANT ALL ON language TO GROUP r WITH GRANT OPTION", {"language": ["a"]}),
        ('GRANT SELECT ("*") ON "rows" TO r', {"rows": ["*"]}),
        ('GRANT SELECT ("x.y") ON "rows" TO r', {"rows": ["x.y"]}),
        ("GRANT SELECT ON language TO r; REVOKE GRANT OPTION FOR SELECT ON language FROM r", {"language": ["a"]}),
        ("GRANT SELECT (a) ON t TO r; REVOKE ALL ON public.t FROM R", {}),
        ("CREATE ROLE r; GRANT SELECT ON language TO PUBLIC; REVOKE SELECT ON language FROM r", {"language": ["a"]}),
        ("CREATE ROLE r; -- GRANT SELECT ON t TO r;\n/* GRANT SELECT ON t TO r; */", {}),
        ("GRANT SELECT ON t TO g; GRANT g TO r WITH INHERIT FALSE", {}),
        ("GRANT SELECT ON t TO g; CREATE ROLE r IN ROLE g; DROP ROLE g", {}),
        ("GRANT SELECT ON t TO r; DROP TABLE t; CREATE TABLE t (a INT)", {}),
        ("GRANT USAGE ON SCHEMA hr TO other; GRANT SELECT ON hr.pay TO r", {}),
        (f"{HR} REVOKE SELECT ON hr.pay FROM r; ALTER VIEW hr.v SET (security_invoker = on)", {"hr.desks": ["a"]}),
        (f"{HR} CREATE TABLE hr.pay (a INT); CREATE VIEW hr.v AS SELECT 1", {"hr.desks": ["a"]}),
        (f"{HR} SET search_path = hr; REVOKE SELECT ON pay, v FROM r", {"hr.desks": ["a"]}),
        ("CREATE VIEW hr.v AS SELECT a FROM hr.pay WHERE a::text = current_user; GRANT SELECT ON hr.v TO r", {}),
        (f"{SECURED} CREATE POLICY p ON language USING (a = auth.uid())", {}),
        (f"{SECURED} CREATE POLICY p ON language USING (a IN (SELECT a FROM t))", {}),
        (
            f"{SECURED} CREATE POLICY p ON language AS RESTRICTIVE USING (f()); CREATE POLICY q ON language USING (1)",
            {},
        ),
    ],
)
@pytest.mark.parametrize("catalog", [None, CATALOG], ids=["text", "catalog"])
def test_what_a_script_gives(script, expected, catalog):
    assert readable(Guard(CATALOG, Policy.from_grants(script, catalog)), "r") == expected


def test_a_restriction_finds_its_table_under_another_search_path():
    policy = Policy.from_grants(f"{HR} REVOKE SELECT ON pay, v FROM r")
    assert readable(Guard(CATALOG, policy), "r") == {"hr.desks": ["a"]}
    assert "The schema of 'pay' is unclear" in policy.text


def test_a_role_is_known_as_written_and_as_folded_unless_both_exist():
    guard = Guard(CATALOG, Policy.from_grants('GRANT SELECT ON language TO X_1, Y; GRANT SELECT (a) ON t TO "Y"'))
    assert readable(guard, "X_1") == readable(guard, "x_1") == readable(guard, "y") == {"language": ["a"]}
    assert readable(guard, "Y") == {"t": ["a"]}


def test_what_is_left_out_is_said_in_the_policy():
    text = Policy.from_grants(f'{SECURED} CREATE POLICY "p\nroles:" ON language USING (a = auth.uid())').text
    assert text.startswith("# The rows that the policy 'p\\nroles:' on 'language' decides are left out: 'uid' may")


def test_a_view_of_personal_rows_is_left_out():
    script = f"{HR} ALTER TABLE hr.pay ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON hr.pay USING (a::text = user)"
    assert list(readable(Guard(CATALOG, Policy.from_grants(script, CATALOG)), "r")) == ["hr.desks"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("DO $$ BEGIN REVOKE ALL ON t FROM r; END $$", "what DO does"),
        ("ROLLBACK", "what ROLLBACK does"),
        ("ALTER POLICY p ON t USING (false)", "what ALTER POLICY does"),
        ("ALTER TABLE t RENAME TO u", "not followed"),
        ("REVOK SELECT ON t FROM r", "'REVOK' starts no statement"),
        ("DENY SELECT ON t TO r", "'DENY' starts no statement"),
        ("REVOKE SELEC ON t FROM r", "found 'SELEC'"),
        ("COMMIT REVOKE SELECT ON t FROM r", "semicolon is missing"),
        ("ALTER TABLE t ENABLE ROW SECURITY", "expected ROW LEVEL SECURITY"),
        ("CREATE POLICY p ON t AS RESTRICTVE USING (false)", "found 'AS'"),
        ("CREATE POLICI p ON t AS RESTRICTIVE USING (false)", "found 'POLICI'"),
        ("GRANT SELECT ON t TO 'u'@'%'", "by its name"),
    ],
)
def test_a_statement_that_might_restrict_and_is_not_understood_is_refused(script, message):
    with pytest.raises(PolicyError, match=f"grants, line 2: .*{message}"):
        Policy.from_grants(f"GRANT SELECT ON t TO r;\n{script}")


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_the_verdicts_that_postgresql_gave_on_spider(data_dir, stride):
    folder = data_dir / "postgres-grants"
    cases = defaultdict(list)
    for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        cases[case["db_id"]].append(case)
    wrong = []
    for database in map(json.loads, (folder / "databases.jsonl").read_text().splitlines()):
        catalog = Catalog.from_ddl(database["schema"], "postgres", schema=database["db_id"])
        guard = Guard(catalog, Policy.from_grants(database["grants"]))
        for case in cases[database["db_id"]][::stride]:
            if guard.check(case["sql"], [case["role"]]).allowed != (case["expect"] == "allow"):
                wrong.append(case)
    assert cases
    assert not wrong
