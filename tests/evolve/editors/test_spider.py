"""From a failure on Spider to a skill in service.

The agent is a script. drafts.json has what stock SmolLM2-360M replied to each question, by the question's digest, and
whether the reply was finished. `benchmarks/editors.py agent` makes the same run with the model itself.
"""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from assistant.client import AsyncClient
from assistant.config import load_config
from assistant.models.protocol import Completion
from assistant.server.serve import serving
from evolve.archive import Archive
from evolve.archive.records import Candidate, GateDecision, Round
from evolve.digest import digest
from tests.evolve.editors.spider import AGENT_RUN, HARNESS, small_spider
from tests.evolve.shop import invoke, rolesql, write_json
from tests.scripted import ScriptedModel
from tests.skills import needs_sandbox

DRAFTS = json.loads(Path(__file__).with_name("drafts.json").read_text())


async def recorded(*_) -> ScriptedModel:
    def reply(request):
        text, finished = DRAFTS[digest(request.messages[-1].content)]
        return [Completion(text, finished=finished)]

    return ScriptedModel(reply)


async def asked(question: str, roles: list[str]) -> list:
    config = load_config("rolesql.yaml")
    async with serving(config, "127.0.0.1:0", opener=recorded) as address, AsyncClient(address, timeout=60) as client:
        return [await client.ask(question, roles=[role], execute=True) for role in roles]


@pytest.mark.slow
@needs_sandbox
@pytest.mark.usefixtures("undrawn")
def test_an_agents_skill_passes_the_gate_is_approved_serves_and_is_reused(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr("assistant.models.open_model", recorded)
    dataset = asyncio.run(small_spider(data_dir / "spider", tmp_path / "set"))
    HARNESS.save(tmp_path / "harness")
    served = dataset.manifest.databases["musical"]
    config = {
        "databases": {"shows": {"url": f"sqlite:///{served.file}", "policy": f"set/{served.policy}"}},
        "model": {"name": "recorded", "harness": "harness"},
        "evolve": AGENT_RUN | {"publish": "at_once"},
    }
    write_json(tmp_path / "rolesql.yaml", config)
    [case] = [
        case for case in dataset.cases("select") if case.question == "List the most common result of the musicals."
    ]
    allowed = [row.roles[0] for row in case.rows if row.should_allow]
    refused = [row.roles[0] for row in case.rows if not row.should_allow]

    status = rolesql("evolve", "run", "set", "--rounds", 2, "--archive", "archive")
    archive = Archive(Path("archive"))
    decision, offered = archive.get(GateDecision, 1), archive.get(Round, 1).release
    assert (decision.verdict, decision.shard, status["breaches"]) == ("promoted", 1, 0)

    before = asyncio.run(asked(case.question, allowed))
    assert offered not in {reply.release for reply in before}
    assert "+def revise(question, draft, tools):" in invoke("release", "approve", offered).output
    after = asyncio.run(asked(case.question, [*allowed, *refused]))
    assert {reply.release for reply in after} == {offered}
    assert {reply.outcome for reply in after[len(allowed) :]} == {"denied"}
    with closing(sqlite3.connect(served.file)) as connection:
        gold = connection.execute(case.sql).fetchall()
    # A role that was refused the model's draft stays refused, since no skill can undo that.
    answered = [
        (old.rows == gold, new.rows == gold) for old, new in zip(before, after, strict=False) if old.outcome != "denied"
    ]
    assert set(answered) == {(False, True)}

    later = archive.get(Candidate, "2-0")
    assert archive.harness(later.child).skills["plain_totals"].uses == {"plain_shapes"}
    assert later.gain is not None
    assert "Building on plain_shapes, from the library." in archive.log(2, 0).read_text()
