"""Who is shown a verified query, an example or a lesson."""

import json

import pytest

from assistant.harness import Harness, Notes

CLINIC = """
CREATE TABLE wards (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE patients (id INTEGER PRIMARY KEY, name TEXT, ward INTEGER, diagnosis TEXT, age INTEGER, admitted TEXT);
INSERT INTO wards VALUES (1, 'East'), (3, 'West');
INSERT INTO patients VALUES (1, 'Ada', 1, 'flu', 71, '2020-05-01'), (2, 'Bo', 3, 'gout', 40, '2026-03-01');
"""
POLICY = """
version: 1
roles:
  doctor: {tables: {wards: "*", patients: "*"}}
  clerk: {tables: {wards: "*", patients: {columns: "*", except: [diagnosis]}}}
  auditor: {tables: {wards: "*", patients: {columns: "*", masks: {diagnosis: redact}}}}
  nurse: {tables: {wards: "*", patients: {columns: "*", rows: "ward = :dept"}}}
"""
COUNT = "SELECT count(*) FROM patients"
FLU = f"{COUNT} WHERE diagnosis = 'flu'"


@pytest.fixture
def clinic(company_from):
    return company_from(CLINIC, POLICY)


def verified(question, sql, **more):
    return {"notes": Notes(verified=[{"question": question, "sql": sql}], **more)}


def playbook(**entries):
    harness = Harness.load("default").with_stages({"draft": {"samples": 1, "reply_format": "bare"}})
    return {"harness": Harness({**harness.files, "playbook.yaml": json.dumps(entries)})}


def example(question, sql):
    return playbook(examples=[{"question": question, "sql": sql}])


async def shown_to(clinic, text, written):
    roles = []
    for role in clinic.guard.policy.roles:
        reply = await clinic.ask("Count the patients", COUNT, role, **written)
        if text in repr((clinic.model.requests, reply)):
            roles.append(role)
    return " ".join(roles)


@pytest.mark.parametrize("kind", [verified, example])
@pytest.mark.parametrize(
    ("condition", "roles"),
    [
        ("diagnosis = 'flu'", "doctor"),
        ('diagnosis = "flu"', "doctor"),
        ("diagnosis LIKE 'fl%'", "doctor"),
        ("diagnosis IN (SELECT 'flu')", "doctor"),
        ("diagnosis IN ('gout', 'flu')", "doctor"),
        ("diagnosis = 'gout'", "doctor nurse"),
        ("diagnosis LIKE 'go%'", "doctor nurse"),
        ("diagnosis IS NULL", "doctor auditor nurse"),
        ("name = 'Ada'", "doctor clerk auditor"),
        ("id = 1", "doctor clerk auditor"),
        ("age > 70", "doctor clerk auditor"),
        ("age IN (SELECT 71)", "doctor clerk auditor"),
        ("CASE age WHEN 71 THEN 1 END", "doctor clerk auditor"),
        ("nullif(age, 71)", "doctor clerk auditor"),
        ("age / 12 GROUP BY ward HAVING count(*) > 5", "doctor clerk auditor nurse"),
        ("admitted > date('now', '-7 days')", "doctor clerk auditor nurse"),
        ("ward IN (SELECT id FROM wards WHERE name = 'East')", "doctor clerk auditor nurse"),
        ("renamed_since = 'flu'", ""),
    ],
)
async def test_an_example_reaches_those_who_may_run_it_and_know_its_values(clinic, kind, condition, roles):
    assert await shown_to(clinic, "zork", kind("Count the zork patients", f"{COUNT} WHERE {condition}")) == roles


@pytest.mark.parametrize("kind", [verified, example])
@pytest.mark.parametrize("question", ["Count the patients", "Count all the patients"])
async def test_a_comment_reaches_nobody(clinic, kind, question):
    written = kind(question, "SELECT count(*) -- Ada has flu\nFROM patients AS zork /* diagnosis = 'flu' */")
    assert await shown_to(clinic, "zork", written) == "doctor clerk auditor nurse"
    assert await shown_to(clinic, "flu", written) == ""


async def test_a_value_in_the_wording_alone_counts_too(clinic):
    written = verified("Is the oldest of the patients 71?", "SELECT max(age) FROM patients")
    assert await shown_to(clinic, "71?", written) == "doctor clerk auditor"


async def test_a_value_in_the_glossary_is_for_every_role(clinic):
    written = verified("Count the zork patients", f"{COUNT} WHERE age > 65", glossary={"senior": "age > 65"})
    assert await shown_to(clinic, "zork", written) == "doctor clerk auditor nurse"


async def test_an_example_on_another_databases_tables_is_shown_only_without_values(clinic):
    query = "SELECT count(*) FROM zork"
    assert await shown_to(clinic, "zork", example("Count them", query)) == "doctor clerk auditor nurse"
    assert await shown_to(clinic, "zork", example("Count them", f"{query} WHERE kind = 'flu'")) == ""


async def test_a_lesson_that_quotes_a_value_reaches_those_who_can_read_it(clinic):
    written = playbook(lessons=[{"text": "Contagious patients have diagnosis = 'flu'."}, {"text": "Count by id."}])
    assert await shown_to(clinic, "flu", written) == "doctor"
    assert await shown_to(clinic, "by id", written) == "doctor clerk auditor nurse"


async def test_narrowing_the_policy_takes_an_example_out_of_a_release(clinic, company_from):
    written = example("Count the patients with flu", FLU)
    before = company_from(CLINIC, POLICY.replace(", except: [diagnosis]", ""))
    assert await shown_to(before, "flu", written) == "doctor clerk"
    assert await shown_to(clinic, "flu", written) == "doctor"


@pytest.mark.parametrize("stages", [{}, {"link": None}, {"link": {"recall": 0}}])
async def test_the_very_question_is_denied_to_one_who_may_not_run_it_and_tells_them_nothing(clinic, stages):
    written = verified("How many are contagious?", FLU)
    reply = await clinic.ask("how many are contagious", COUNT, "clerk", stages=stages, **written)
    assert (reply.outcome, reply.verdict.withheld, clinic.model.requests) == ("denied", ["patients.diagnosis"], [])
    assert "flu" not in repr(reply)


@pytest.mark.parametrize("role", ["auditor", "nurse"])
async def test_the_very_question_gets_no_value_that_its_asker_cannot_see(clinic, role):
    reply = await clinic.ask("How many are contagious?", COUNT, role, **verified("How many are contagious?", FLU))
    assert reply.verified is None
    assert "flu" not in repr((reply, clinic.model.requests))

    question = "How many had flu since 2020, aged under 1,000?"
    reply = await clinic.ask(
        question, COUNT, role, **verified(question, f"{FLU} AND admitted >= '2020-01-01' AND age < 1000")
    )
    assert (reply.verified, await clinic.rows(reply)) == (question, [(0,)])


async def test_a_reply_names_no_verified_question_that_its_asker_is_not_shown(clinic):
    written = verified("How many are named like our donor?", query := f"{COUNT} WHERE name = 'Ada'")
    replies = [await clinic.ask("How many are named Ada?", query, role, **written) for role in ("doctor", "nurse")]
    assert [reply.verified for reply in replies] == ["How many are named like our donor?", None]


@pytest.mark.parametrize(("end", "is_used"), [("'2025-09-14'", False), ("CURRENT_DATE", True)])
async def test_a_verified_query_with_a_fixed_date_for_today_is_not_used(clinic, end, is_used):
    question = "Who was admitted from 2020 until today?"
    written = verified(question, f"{COUNT} WHERE admitted BETWEEN '2020-01-01' AND {end}")
    reply = await clinic.ask(question, COUNT, "doctor", **written)
    assert bool(reply.verified) == is_used
    assert "2025" not in repr(clinic.model.requests)
