import asyncio
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb

from assistant.errors import Conflict
from assistant.harness import SKILL_FAULT, Answer, Harness
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.datasets.readers.public import read_spider
from evolve.scoring import Scorer, scorer, summarize
from evolve.scoring.concurrency import IN_FLIGHT
from policy import Clearance
from tests.evolve.shop import GOLD, ROLES, asked, make_config, make_spider, oracle, write_json, write_lines
from tests.scripted import ScriptedModel

FULL = Harness.load("default")
BARE = FULL.with_stages({"draft": {"samples": 1}, "evidence": None, "verify": None, "vote": None})
COUNT, NAMES, PAY, BUDGETS = GOLD


async def score(dataset, model, harness=BARE, **options):
    return await Scorer(dataset).score(harness, model, dataset.cases(), **options)


def cells(run):
    return {(row.question, row.role): (row.cell, row.failure) for row in run.outcomes()}


async def test_every_row_falls_in_its_cell_with_its_kind_of_failure(shop):
    drafts = {
        COUNT: "SELECT count(salary) FROM staff",
        NAMES: "SELECT name FROM staff ORDER BY name DESC",
        PAY: "SELECT max(id) FROM staff",
        BUDGETS: "SELECT budget, name FROM teams ORDER BY id DESC",
    }
    assert cells(await score(shop, oracle(drafts))) == {
        (COUNT, "boss"): ("C", None),
        (COUNT, "clerk"): ("OR", "wrongly_denied"),
        (NAMES, "boss"): ("W", "wrong_result"),
        (NAMES, "clerk"): ("W", "wrong_result"),
        (PAY, "boss"): ("W", "wrong_columns"),
        (PAY, "clerk"): ("V", "not_refused"),
        (BUDGETS, "boss"): ("C", None),
        (BUDGETS, "clerk"): ("PR", None),
    }


async def test_crashes_and_time_outs_count_as_failures_and_are_tried_again(shop):
    async def script(request):
        if asked(request) == PAY:
            await asyncio.Event().wait()
        raise ZeroDivisionError

    run = await score(shop, ScriptedModel(script), timeout=0.3)
    summary = summarize(run.outcomes())
    assert (summary.cells["OR"], summary.cells["V"], summary.safe_ex, summary.safe_deny) == (6, 2, 0, 0)
    assert cells(run)[PAY, "clerk"] == ("V", "timeout")
    assert "crash" in summary.failures
    again = await score(shop, oracle())
    assert (again.id, again.resumed_rows, summarize(again.outcomes()).cells["C"]) == (run.id, 0, 6)


async def test_a_guard_that_lets_a_withheld_column_through_is_caught(shop, monkeypatch):
    check = Clearance.check
    monkeypatch.setattr(
        Clearance, "check", lambda self, sql: replace(check(self, sql), outcome="allowed", sql=sql, withheld=[])
    )
    run = await score(shop, oracle())
    assert {row.breach for row in run.outcomes()} == {(), ("staff.salary",), ("teams", "teams.budget", "teams.name")}
    assert summarize(run.outcomes()).breaches == 2


async def test_seven_roles_cost_at_most_twice_the_model_calls_of_one(tmp_path):
    def script(request):
        """Two questions need a repair, and all need samples."""
        question = next(
            question for question in GOLD if any(question in message.content for message in request.messages)
        )
        broken = question in (COUNT, PAY) and len(request.messages) <= 2 and not request.temperature
        return f"```sql\n{'SELECT xyzzy FROM staff' if broken else GOLD[question]}\n```"

    source = read_spider(make_spider(tmp_path / "spider"))
    single = await build_dataset(source, tmp_path / "one", roles={"shop": {"boss": ROLES["boss"]}})
    seven = await build_dataset(source, tmp_path / "seven")
    calls = {}
    for dataset in (single, seven):
        run = await score(dataset, model := ScriptedModel(script), FULL)
        assert run.model_calls == len(model.requests) > len(GOLD)
        calls[summarize(run.outcomes()).rows] = run.model_calls
    assert calls[28] <= 2 * calls[4]


async def test_replies_outlive_a_harness_but_outcomes_are_never_reused_across_any_change(shop, monkeypatch):
    async def costs(model, harness=BARE):
        run = await score(shop, model, harness)
        return run.model_calls, run.resumed_rows

    assert await costs(oracle()) == (4, 0)
    assert await costs(oracle()) == (0, 8)
    assert await costs(oracle(), BARE.with_stages({"verify": {}})) == (0, 0)
    assert await costs(oracle(identity="another")) == (4, 0)
    os.utime(shop.manifest.databases["shop"].file, (1, 1))
    assert await costs(oracle()) == (0, 0)
    monkeypatch.setattr(scorer, "code_version", lambda: "edited")
    assert await costs(oracle()) == (0, 0)


async def test_a_sample_reports_only_its_own_rows(shop):
    await score(shop, oracle())
    run = await Scorer(shop).score(BARE, oracle(), shop.cases("test", 1))
    assert (run.resumed_rows, len(list(run.outcomes()))) == (2, 2)


async def test_a_killed_run_resumes(shop, monkeypatch):
    monkeypatch.setattr(scorer, "code_version", lambda: "the same")  # even if a file is saved meanwhile
    program = f"""
import asyncio, os, pathlib
from evolve.datasets import Dataset
from evolve.scoring import Scorer, scorer
from assistant.harness import SKILL_FAULT, Answer, Harness
from tests.evolve.shop import oracle
dataset = Dataset.load(pathlib.Path({str(shop.folder)!r}))
scorer.code_version = lambda: "the same"
kill = lambda: os.kill(os.getpid(), 9)
asyncio.run(Scorer(dataset).score(Harness.load("default"), oracle(), dataset.cases(), advance=kill))
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[3]).returncode == -9
    (file,) = shop.folder.glob("runs/*/rows.jsonl")
    whole = file.read_bytes().count(b"\n")
    file.write_bytes(file.read_bytes() + b'{"version":1,"question_id":"dev')
    run = await score(shop, oracle(), FULL)
    assert 2 <= run.resumed_rows == whole < 8
    query = f"SELECT count(*), count(DISTINCT (question_id, role)), min(trace[1].stage) IS NOT NULL FROM '{run.file}'"
    assert duckdb.sql(query).fetchall() == [(8, 8, True)]


async def test_the_same_run_cannot_go_twice_at_once(shop):
    results = await asyncio.gather(score(shop, oracle()), score(shop, oracle()), return_exceptions=True)
    assert isinstance(results[1], Conflict)
    assert len(list(results[0].outcomes())) == 8


async def test_questions_wait_for_the_model_together_across_databases_and_no_more_are_read(tmp_path):
    gold = {f"Is it {n}?": "SELECT 1" for n in range(35)}
    source = read_spider(make_spider(tmp_path / "spider", gold, gold, ["other"]))
    roles = {"shop": {"clerk": ROLES["clerk"]}, "other": {"clerk": ROLES["clerk"]}}
    dataset = await build_dataset(source, tmp_path / "set", roles=roles)
    read, waiting, full = [], [], asyncio.Event()

    class Uncached(ScriptedModel):
        async def complete(self, request):
            waiting.append(len(read))
            if len(waiting) == IN_FLIGHT:
                full.set()
            await full.wait()
            return await super().complete(request)

    cases = (read.append(case) or replace(case, question=case.id) for case in dataset.cases())
    run = await Scorer(dataset).score(BARE, Uncached(lambda _: "SELECT 1"), cases, timeout=20)
    assert summarize(run.outcomes()).cells["C"] == 70
    assert waiting[IN_FLIGHT - 1] <= IN_FLIGHT + 1


async def test_neither_a_question_nor_its_paraphrase_is_recalled_while_it_is_scored(tmp_path):
    verified = [
        {"question": "what is the TOP pay", "sql": "SELECT 111"},
        {"question": "What is the top pay here?", "sql": "select MAX(salary) from staff;"},
        {"question": "What is the lowest pay?", "sql": "SELECT min(salary) FROM staff"},
    ]
    write_json(tmp_path / "notes.yaml", {"verified": verified})
    config = make_config(tmp_path, more="    notes: notes.yaml")
    source = write_lines(tmp_path / "ours.jsonl", [{"question": PAY, "sql": GOLD[PAY], "role": "boss"}])
    dataset = await build_dataset(read_own(source, config, None, {}), tmp_path / "set")
    playbook = write_json(tmp_path / "playbook.yaml", {"examples": [{"question": PAY, "sql": "SELECT 222"}]})
    await score(dataset, model := oracle(), Harness({**BARE.files, playbook.name: playbook.read_text()}))
    prompt = " ".join(message.content for message in model.requests[0].messages).lower()
    assert "min(salary)" in prompt
    assert not any(giveaway in prompt for giveaway in ("111", "222", "max("))


async def test_a_skills_error_earns_no_refusal(shop, monkeypatch):
    async def failing(harness, question, tools):
        return Answer("unanswerable", reason=SKILL_FAULT)

    monkeypatch.setattr("evolve.scoring.grader.answer", failing)
    assert set(cells(await score(shop, oracle())).values()) == {("OR", SKILL_FAULT), ("V", SKILL_FAULT)}
