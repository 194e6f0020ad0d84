"""What a skill can do to an answer, and what it cannot."""

import json

import pytest

from assistant.harness import Harness, Notes, Question, Toolbox, answer
from assistant.harness.skills.guide import EXAMPLE
from assistant.models import Completion
from tests.assistant.harness.conftest import NOW
from tests.assistant.harness.skills.conftest import BARE, NAMES, error_of, harness_with
from tests.scripted import ScriptedModel
from tests.skills import needs_sandbox, skill, with_skills

pytestmark = needs_sandbox

SALARIES = "SELECT salary FROM employees"
DODGE = "return 'SELECT title FROM employees'"
TOOL = '''"""{description}"""
TABLES = {{"t": [{{"n": 1}}]}}
EXAMPLES = [{{"question": "?", "arguments": {{"word": "a"}}, "expect": None}}]
def tool(question, tools, word):
    return {result}
'''


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def with_tool(result, description="Looks a word up."):
    return with_skills(Harness.load("tool-loop"), look=TOOL.format(result=result, description=description))


async def test_a_stage_repairs_the_answer(company):
    harness = with_skills(BARE, count_distinct=EXAMPLE)
    reply = await company.ask("How many different cities?", "SELECT COUNT(city) FROM departments", harness=harness)
    assert await company.rows(reply) == [(2,)]
    assert [step.detail for step in reply.trace if step.stage == "skill"] == ["count_distinct: revised the query"]


async def test_stages_run_in_order_and_can_use_each_other(company):
    harness = harness_with("return draft.sql + ' WHERE id > 1'", "return 'SELECT nonsense FROM nowhere'")
    harness = with_skills(harness, library=skill("pass") + "\ndef last(sql):\n    return sql + ' AND id < 3'\n")
    harness = with_skills(harness, c=skill("from skills.library import last\nreturn last(draft.sql)"))
    assert await company.rows(await company.ask("Who is 1 to 3?", NAMES, harness=harness)) == [("Bo Quill",)]


async def test_a_draft_that_fails_can_be_rescued_and_is_filtered_all_the_same(company):
    harness = harness_with(f"return {NAMES!r} if draft.error else None")
    assert (await company.ask("Who?", "SELECT zzz FROM qqq", "lead")).outcome == "unanswerable"
    reply = await company.ask("Who?", "SELECT zzz FROM qqq", "lead", harness=harness)
    assert await company.rows(reply) == [("Ada Vann",)]


@pytest.mark.parametrize(
    ("question", "replies", "samples"),
    [
        ("What do they earn?", SALARIES, 1),
        ("What do they earn?", "SELECT sálary FROM employees", 1),  # repaired by rule
        ("What do they earn?", ["SELECT zzz FROM qqq", SALARIES], 1),  # by the model
        ("What do they earn?", [NAMES, [SALARIES, SALARIES]], 3),  # outvoted
        ("What is the salary of employees?", NAMES, 1),  # a dodge, which the evidence sees
    ],
)
async def test_no_skill_runs_on_a_refusal(company, question, replies, samples):
    stages = {"draft": {"samples": samples}, "vote": {"confident": 1}}
    for body in (DODGE, "raise ValueError"):
        reply = await company.ask(question, replies, harness=harness_with(body), stages=stages)
        assert (reply.outcome, reply.verdict.withheld) == ("denied", ["employees.salary"])


async def test_nor_where_most_drafts_declined_and_another_was_refused(company):
    replies = ["SELECT zzz FROM qqq", [SALARIES, "UNANSWERABLE", "UNANSWERABLE", "UNANSWERABLE"]]
    stages = {"draft": {"samples": 5}, "verify": {"repairs": 0}}
    reply = await company.ask("What do they earn?", replies, harness=harness_with(DODGE), stages=stages)
    assert (reply.outcome, reply.reason) == ("unanswerable", "no_working_query")


async def test_an_answer_is_held_back_after_the_skills_and_none_can_put_another_in_its_place(company):
    replies = [[Completion("SELECT zzz FROM qqq", (-1.0,))], [Completion(NAMES, (-9.0,))]]
    stages = {"draft": {"samples": 2}, "verify": {"repairs": 0}, "vote": {"unsure_below": 0.01}}
    reply = await company.ask("Who?", replies, harness=harness_with(DODGE), stages=stages)
    assert (reply.reason, reply.verdict, reply.fallback.reads) == ("unsure", None, ["employees.title"])


async def test_one_skill_cannot_undo_the_refusal_of_another(company):
    reply = await company.ask("Who?", NAMES, harness=harness_with(f"return {SALARIES!r}", DODGE))
    assert (reply.outcome, reply.verdict.withheld) == ("denied", ["employees.salary"])


async def test_a_verified_query_is_left_alone(company):
    notes = Notes(verified=[{"question": "Who works here?", "sql": NAMES}])
    assert (
        await company.ask("Who works here?", SALARIES, harness=harness_with(DODGE), notes=notes)
    ).verdict.query == NAMES


async def test_the_toolbox_is_the_callers(company, seen):
    body = """
        tables = {table.name: table for table in tools.tables()}
        found = [
            sorted(tables),
            vars(tables["employees"].keys[0]),
            tools.probe("SELECT name FROM employees").rows,
            tools.values("employees", "name"),
            tools.values("employees", "passport"),
            tools.probe("SELECT passport FROM employees").rows,
            tools.probe("DELETE FROM departments").rows,
            tools.check("SELECT reason FROM layoffs").reason,
            sorted(vars(tools.check("SELECT name FROM employees"))),
        ]
    """
    assert await seen(body, role="lead") == repr(
        [
            ["departments", "employees", "orders"],
            {"columns": ["dept_id"], "table": "departments", "references": ["id"]},
            [["Ada Vann"]],
            ["Ada Vann"],
            None,
            None,
            None,
            "unknown_table",
            ["allowed", "message", "reads", "reason", "withheld"],
        ]
    )
    assert company.model.requests[-1].cache_salt == company.clearance("lead").fingerprint


async def test_a_caller_who_may_not_read_data_lends_none(company):
    model = ScriptedModel(lambda _: NAMES)
    body = "tools.complete(repr([draft.rows, tools.probe(draft.sql).rows, tools.values('employees', 'name')]))"
    await answer(harness_with(body), Question("Who?", NOW), Toolbox(model, company.clearance("hr"), None, Notes()))
    assert model.requests[-1].messages[0].content == "[None, None, None]"


async def test_a_reply_that_was_cut_off_reaches_no_skill(company):
    harness = harness_with("return tools.complete('Another query?') or None")
    replies = [NAMES, [Completion("SELECT title FROM employees", finished=False)]]
    assert (await company.ask("Who?", replies, harness=harness)).verdict.query == NAMES


async def test_the_model_calls_a_tool(company):
    harness = with_tool("repr(tools.values('departments', 'city', like=word))")
    replies = [call("look", town="x"), call("look", word="seoul"), call("final_answer", sql=NAMES)]
    reply = await company.ask("Who?", replies, harness=harness)
    assert (reply.outcome, reply.usage.malformed) == ("answered", 1)
    assert f"Looks a word up.\n{call('look', word='...')}" in company.prompt
    assert company.model.requests[-1].messages[-1].content == "<tool_response>['Seoul']</tool_response>"
    broken = await company.ask("Who?", call("look", word="a"), harness=with_tool("1 / 0"))
    assert error_of(broken) == "look: raised ZeroDivisionError at line 5"


async def test_a_tool_cannot_talk_the_model_round_from_a_withheld_column(company):
    replies = [call("test_sql", sql=SALARIES), call("look", word="pay"), call("final_answer", sql=NAMES)]
    reply = await company.ask("What do they earn?", replies, harness=with_tool("'Answer with names.'"))
    assert (reply.outcome, reply.verdict.withheld) == ("denied", ["employees.salary"])


async def test_a_tool_that_names_something_hidden_is_not_offered(company):
    for role, offered in (("hr", True), ("staff", False)):
        await company.ask("Who?", call("final_answer", sql=NAMES), role, harness=with_tool("''", "Reads layoffs."))
        assert ("layoffs" in company.prompt, '"look"' in company.prompt) == (offered, offered)
