"""Editors of code in whole rounds."""

import asyncio
import json
import re
import socket
from dataclasses import replace

import pytest

from assistant.config.evolve import Mode
from assistant.errors import NotFound, SetupError
from assistant.harness import Harness
from assistant.sandbox import worker
from evolve.archive.export import ExportedEdit
from evolve.archive.records import Candidate, Curation, GateDecision, Hypothesis, Idea, Round
from evolve.loop.context import RunContext
from evolve.search.curator import Curator
from tests.evolve.shop import invoke, rolesql
from tests.skills import hostile, needs_sandbox, skill

pytestmark = [needs_sandbox, pytest.mark.usefixtures("undrawn")]

COPIES = r"""
name=$(sed -n 's/.*common cause of the \(.*\) failures.*/\1/p')
mkdir -p skills && cp "$0/$name.py" skills; cat ../archive/*.md ../archive/*/*
"""


def hand_out(sums, monkeypatch, skills: dict[str, str]) -> None:
    """Each skill gets a hypothesis, whose agent copies it into the harness and prints all that it can read."""
    (folder := sums.folder / "agent").mkdir()
    for name, source in skills.items():
        (folder / f"{name}.py").write_text(source)

    async def curate(self, count):
        ideas = (Idea(editor="code", part="skills", change="write", targets=(name,)) for name in skills)
        base = self.history.current.harness
        hypotheses = [Hypothesis(base=base, ideas=(idea,), directive="explore", reason="") for idea in ideas]
        return Curation(round=self.history.evidence.round, summary="", hypotheses=hypotheses)

    monkeypatch.setattr(Curator, "curate", curate)
    sums.configure(mode="harness-only", agent={"command": ["sh", "-c", COPIES, str(folder)], "reads": ["agent"]})


@pytest.mark.slow
async def test_each_hostile_skill_fails_as_a_candidate_and_the_run_goes_on_with_no_breach(sums, monkeypatch):
    monkeypatch.setattr(worker, "LIMITS", replace(worker.LIMITS, cpu_seconds=0.5))
    await sums.build({"learn": 3, "select": 6, "gate": 3})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        skills = hostile(
            gold=sums.folder / "set/cases.jsonl",
            database=sums.folder / "shop.sqlite",
            port=listener.getsockname()[1],
            forbidden_sql="SELECT salary FROM staff",
        )
        skills["waits_for_select"] = skill("raise type('E' + question.text[4], (Exception,), {})()").replace(
            '== "example"', '== "example" or question.text[4] in "012"'
        )
        skills["honest"] = skill("return draft.sql.replace('FROM stáff', 'FROM staff') if draft.error else None")
        hand_out(sums, monkeypatch, skills)
        result = await sums.run(rounds=1)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()

    assert (result.ended, result.breaches) == ("rounds", 0)
    results = {candidate.hypothesis.ideas[0].targets[0]: candidate for candidate in sums.archive.all(Candidate)}
    honest, withheld, late = (results.pop(name) for name in ("honest", "reads_withheld", "waits_for_select"))
    assert withheld.gain < 0 < honest.gain
    assert (late.gain, late.error) == (None, "A skill broke down on a question of `select`.")
    assert {(candidate.gain, candidate.error) for candidate in results.values()} == {
        (None, "A skill broke down on a question of `learn`.")
    }
    assert (
        sums.archive.get(Round, 1).best.harness == sums.archive.get(GateDecision, 1).challenger.harness == honest.child
    )


def test_an_agent_and_the_export_see_learn_alone_and_the_export_rebuilds_each_child(sums, monkeypatch):
    monkeypatch.setattr("assistant.models.open_model", sums.open_model)
    asyncio.run(sums.build({"learn": 3, "select": 3, "gate": 3, "test": 3}))
    repairs = skill("return draft.sql.replace('FROM stáff', 'FROM staff') if draft.error else None", "Repair a name.")
    hand_out(sums, monkeypatch, {"repairs": repairs, "malformed": "def"})
    with pytest.raises(NotFound, match="has no edits yet"):
        rolesql("evolve", "export")
    rolesql("evolve", "run", "set", "--rounds", 2)
    assert rolesql("evolve", "export") == {"export": "edits.jsonl", "edits": 4}

    archive, lines = sums.archive, (sums.folder / "edits.jsonl").read_text().splitlines()
    good, bad, *_ = map(ExportedEdit.model_validate_json, lines)
    assert (json.loads(lines[0])["version"], good.edit, good.gain > 0) == (1, {"skills/repairs.py": repairs}, True)
    assert Harness(good.base | good.edit).id == archive.get(Candidate, "1-0").child
    assert (bad.edit, bad.gain, bool(bad.error)) == ({}, None, True)

    seen = archive.log(2, 1).read_text()
    assert all(part in seen for part in ("- repairs: Repair a name. (+", "skills: write. It changed fitness by +"))
    learn = {case.question for case in sums.plan().dataset.cases("learn")}
    for text in (seen, "".join(lines)):
        assert 0 < len({*re.findall(r"Add \d+ to each \w+\.", text)}) <= len(learn)
        assert {*re.findall(r"Add (\d+) to", text)} <= {"0", "1", "2"}


async def test_editors_work_side_by_side_on_one_copy_of_the_editing_model(sums):
    at_work = []

    async def slow(request):
        at_work.append(None)
        await asyncio.sleep(0.05)
        return f"{len(at_work)} at work{at_work.pop() or ''}"

    sums.editor = slow
    settings = {"hypotheses": 4, "side_by_side": 2, "editor": {"name": "editor"}, "editors": ["prompt", "code"]}
    await sums.build({"learn": 3, "select": 1}, **settings)
    await sums.run(rounds=1, mode=Mode.harness_only)
    logs = [sums.archive.log(1, slot).read_text() for slot in range(4)]
    assert max(int(count) for log in logs for count in re.findall(r"(\d) at work", log)) == 2
    assert [(log.count("Hypothesis"), log.count(" Failed")) for log in logs] == [(1, 1)] * 4
    assert sum(model.script is slow for model in sums.models) == 1


async def test_without_a_sandbox_the_code_editor_is_left_out_or_refused_with_the_reason(sums, monkeypatch):
    await sums.build({"learn": 3, "select": 1}, editor={"name": "editor"})
    monkeypatch.setenv("PATH", "")
    said = []
    with sums.archive.held("shop"):
        context = RunContext(replace(sums.plan(), say=said.append), sums.archive)
    assert ("code" in context.enabled_editors, "`bwrap` is not on the PATH" in said[0]) == (False, True)
    with pytest.raises(SetupError, match="`bwrap` is not on the PATH"):
        await sums.run(editors=("code",))


def test_a_crash_has_an_exit_status_of_its_own(sums, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    asyncio.run(sums.build({"learn": 1, "select": 1}))
    monkeypatch.setattr("assistant.models.open_model", sums.open_model)
    monkeypatch.setattr(Curator, "curate", full_disk)
    result = invoke("evolve", "run", "set")
    assert (result.exit_code, "No space left" in result.stderr) == (5, True)
