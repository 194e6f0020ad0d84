import pytest

from assistant.errors import SetupError
from assistant.state import AuditRecord, State
from evolve.datasets import Dataset
from tests.evolve.shop import SCHEMA, invoke, make_config, rolesql, write_lines

NOTES = {
    "verified": [
        {"question": "Who works here?", "sql": "SELECT name FROM staff"},
        {"question": "What is the top pay?", "sql": "SELECT max(salary) FROM staff"},
    ]
}


def built(tmp_path, *options) -> tuple[dict, list]:
    manifest = rolesql("dataset", "build", "own", "--out", "set", *options)
    return manifest, list(Dataset.load(tmp_path / "set").cases())


def test_verified_queries_and_accepted_feedback_become_cases_as_far_as_the_role_may_run_them(tmp_path):
    make_config(tmp_path, more="    notes: notes.yaml\nevolve: {role: local, attributes: {country: KR}}")
    write_lines(tmp_path / "notes.yaml", [NOTES])
    sent = {
        "liked": (True, "", True),
        "corrected": (False, "SELECT max(id) FROM staff", True),
        "only disliked": (False, "", True),
        "rejected": (True, "", False),
        "unreviewed": (True, "", None),
        "withdrawn": (True, "", True),
        "Withdrawn": (False, "", True),
        "replaced": (True, "", True),
        "Replaced": (False, "SELECT min(id) FROM staff", True),
    }
    with State(f"sqlite:///{tmp_path}/.rolesql/state.db") as state:
        for question, (helpful, correction, accept) in sent.items():
            asker = {"roles": ["boss"], "question": question, "query": "SELECT id FROM staff"}
            asked = AuditRecord("ask", "ada", "answered", request_id=question, database="shop", **asker)
            feedback = state.feedback.add(asked, helpful=helpful, correction=correction)
            if accept is not None:
                state.feedback.review(feedback.id, "admin", accept=accept)
    manifest, cases = built(tmp_path, "--synthetic", 0)
    assert [(case.id, case.question, case.sql, [row.roles[0] for row in case.rows]) for case in cases] == [
        ("verified:1", "Who works here?", "SELECT name FROM staff", ["boss", "local"]),
        ("feedback:1", "liked", "SELECT id FROM staff", ["boss"]),
        ("feedback:2", "corrected", "SELECT max(id) FROM staff", ["boss"]),
        ("feedback:3", "Replaced", "SELECT min(id) FROM staff", ["boss"]),
    ]
    assert "Left out 1 case that local may not run" in manifest["warnings"][0]
    assert not any(case.synthetic for case in cases)


def test_synthetic_cases_hold_only_what_the_role_reads_and_are_the_same_each_time(tmp_path):
    make_config(tmp_path)
    with pytest.raises(SetupError, match=r"--role.*evolve\.role.*boss, local"):
        invoke("dataset", "build", "own", "--out", "set")
    manifest, cases = built(tmp_path, "--role", "local", "--attribute", "country=KR")
    text = " ".join(f"{case.question} {case.sql}" for case in cases)
    assert all(case.synthetic for case in cases) and not manifest["unusable"]
    assert "'Ada'" in text
    assert not any(unread in text for unread in ("Bo", "US", "salary", "teams"))
    assert built(tmp_path, "--role", "local", "--attribute", "country=KR")[0]["id"] == manifest["id"]


def test_templates_run_on_postgres_with_awkward_names_and_values(postgres, tmp_path):
    url = postgres.create_database()
    awkward = """
        CREATE TABLE "Order Lines" (
            id int PRIMARY KEY, "select" text, "UnitPrice" numeric, sold date, staff_id int REFERENCES staff
        );
        INSERT INTO "Order Lines" VALUES (1, 'it''s {a|b} <t>', 1.5, '2024-02-29', 1),
            (2, 'it''s {a|b} <t>', 'NaN', NULL, 2), (3, 'it''s {a|b} <t>', 25, '2025-01-01', 2)"""
    postgres.execute(SCHEMA + awkward, url.rpartition("/")[2].partition("?")[0])
    make_config(tmp_path, url)
    write_lines(
        tmp_path / "policy.yaml",
        [{"version": 1, "roles": {"all": {"tables": {"Order Lines": "*", "staff": ["id", "name"]}}}}],
    )
    manifest, cases = built(tmp_path, "--role", "all", "--synthetic", 60)
    assert (len(cases), manifest["unusable"]) == (60, {})
    questions = " ".join(case.question for case in cases)
    assert all(part in questions for part in ("it's {a|b} <t>", "unit price", "202", "staff member"))


def test_a_case_on_a_table_that_is_hidden_from_the_role_is_left_out_and_a_slip_is_reported(tmp_path):
    make_config(tmp_path, more="    notes: notes.yaml\nevolve: {role: local, attributes: {country: KR}}")
    queries = ["SELECT name FROM staff", "SELECT budget FROM teams", "SELECT nmae FROM staff"]
    write_lines(tmp_path / "notes.yaml", [{"verified": [{"question": sql, "sql": sql} for sql in queries]}])
    manifest, cases = built(tmp_path, "--synthetic", 0)
    assert ([case.sql for case in cases], manifest["unusable"]) == (queries[:1], {"gold_invalid": 1})


def test_a_missing_attribute_is_pointed_out(tmp_path):
    make_config(tmp_path)
    options = "--role", "boss", "--synthetic", 1
    assert "Give --attribute country=VALUE" in built(tmp_path, *options)[0]["warnings"][-1]
    assert len(built(tmp_path, *options, "--attribute", "country=KR")[0]["warnings"]) == 1
