"""Values that a role may not read reach nothing that belongs to that role, even just after one that may has asked."""

import json
import logging

from assistant.harness import Harness, Notes, Question, Toolbox, answer
from evolve.scoring.cache import CachedModel
from tests.assistant.harness.conftest import NOW
from tests.scripted import ScriptedModel

MARKERS = ["MARKER-A", "MARKER-D", "987654", "Ada Venn", "Director"]
DRAFTS = [
    "SELECT name, title FROM employees",
    "SELECT title FROM employees WHERE name = 'ada venn'",
    "SELECT title FROM employees WHERE name = 'Ada Vemn'",
    "SELECT city FROM departments WHERE city = 'director'",
    "SELECT city FROM departments WHERE city = 'marker-a'",
    "SELECT name FROM employees WHERE passport = 'marker-a'",
    "SELECT json(name), json(title) FROM employees",
    "SELECT salery, pasport FROM employees",
    "SELECT salary FROM employees",
    "SELECT reason FROM layoffs",
]
HARNESSES = [
    Harness.load("default").with_stages({"draft": {"grammar": True}, "vote": {"confident": 1}}),
    Harness.load("tool-loop").with_stages({"act": {"turns": 2}, "evidence": {}, "verify": {"repairs": 0}}),
]


async def test_markers_reach_no_prompt_cache_trace_log_or_reply(company, caplog):
    caplog.set_level(logging.DEBUG)
    store = {}

    def script(request):
        sql = next(sql for n, sql in enumerate(DRAFTS) if f"Ada, case {n}" in request.messages[1].content)
        tool = "test_sql" if len(request.messages) == 2 else "final_answer"
        return f"<tool_call>{json.dumps({'name': tool, 'arguments': {'sql': sql}})}" if request.stop else sql

    async def all_that_is_seen_by(role):
        caplog.clear()
        scripted = ScriptedModel(script)
        tools = Toolbox(CachedModel(scripted, store), company.clearance(role), company.database, Notes())
        questions = [Question(f"Ada, case {n}", NOW) for n in range(len(DRAFTS))]
        answers = [await answer(harness, question, tools) for harness in HARNESSES for question in questions]
        stages = {step.stage for reply in answers for step in reply.trace}
        assert stages == {"link", "draft", "act", "authorize", "evidence", "verify", "vote", "confidence"}
        return repr((scripted.requests, store, answers, caplog.text))

    privileged, limited = await all_that_is_seen_by("hr"), await all_that_is_seen_by("lead")
    assert [marker for marker in MARKERS if marker in privileged] == MARKERS
    assert [marker for marker in MARKERS if marker in limited] == []
