"""A round on two model servers, each a process that runs a tiny model, of which one is killed."""

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from assistant.config import load_config
from evolve.archive import Archive
from evolve.archive.records import KINDS, Adaptation, Cost
from evolve.checkpoints.lineage import read_lineage
from evolve.datasets import Dataset
from evolve.loop import Plan, evolve
from evolve.scoring.outcomes import read_outcomes
from tests.evolve.loop.test_real_model import HARNESS, build
from tests.evolve.shop import rolesql


class Server:
    def __init__(self, stack: ExitStack, model: Path, port: str = "0"):
        command = [sys.executable, "-m", "tests.assistant.models.served", model, port]
        root = Path(__file__).parents[3]
        self.process = stack.enter_context(subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True))
        stack.callback(self.process.kill)

    def ready(self) -> str:
        return self.process.stdout.readline().strip()

    def kill(self) -> set[str]:
        """The adapters that it was asked for."""
        self.process.kill()
        return {name for name in self.process.stdout.read().split() if name.startswith("rolesql-")}


def kept(archive: Archive) -> dict:
    """Every record, row and reply, less what depends on the time or on which server had a prompt cached."""
    unsteady = {"time": True, "scores": {"seconds_per_row": True, "usage": {"cached_tokens"}}}
    records = [record for kind in KINDS if kind is not Cost for record in archive.all(kind)]
    rows = [
        (file.parent.name, row) for file in archive.folder.glob("scoring/*/*/rows.jsonl") for row in read_outcomes(file)
    ]
    replies = {}
    for file in archive.folder.glob("scoring/*/replies.sqlite"):
        with closing(sqlite3.connect(file)) as store:
            for key, reply in store.execute("SELECT key, reply FROM replies"):
                replies[key] = [completion["text"] for completion in json.loads(reply)["completions"]]
    return {
        "records": {(type(record).__name__, record.key): record.model_dump(exclude=unsteady) for record in records},
        "rows": {(run, row.question_id, row.caller): (row.outcome, row.cell, row.query) for run, row in rows},
        "replies": replies,
    }


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_round_that_loses_a_server_ends_like_one_that_did_not(tmp_path, monkeypatch, caplog):
    from tests.assistant.models.tiny import save_llama

    monkeypatch.setitem(HARNESS["stages"]["draft"], "max_tokens", 32)  # to this model, a token is a byte
    training = {"samples": 2, "rate": 1e-4, "dtype": "float32"}
    build(tmp_path, save_llama(tmp_path / "tiny"), hypotheses=2, training=training, questions={"warm_start": 2})
    # Until it can answer the questions of `learn`, so that there are right answers to lose.
    rolesql("train", "set", "--out", "tuned", "--method", "full", "--samples", 0, "--epochs", 80, "--rate", 0.005)
    monkeypatch.setattr("assistant.models.remote.servers._REST_SECONDS", 0)

    with ExitStack() as stack:
        _, doomed = servers = [Server(stack, tmp_path / "tuned") for _ in range(2)]
        urls, config = [server.ready() for server in servers], load_config("rolesql.yaml")
        model = config.model.model_copy(update={"backend": "vllm", "name": str(tmp_path / "tuned"), "url": urls})
        plan = Plan(Dataset.load(Path("set")), config.evolve.model_copy(update={"rounds": 1}))
        plan = replace(plan, config=config.model_copy(update={"model": model}))
        asyncio.run(evolve(plan, calm := Archive(tmp_path / "calm")))
        assert not caplog.messages

        @contextmanager
        def mishaps(what, total):
            if "diagnose" in what and doomed.process.poll() is None:
                doomed.process.send_signal(signal.SIGSTOP)  # so that it dies with its share of the questions
                yield doomed.process.kill
                return
            if "adapt: training rows" in what:
                servers.append(Server(stack, tmp_path / "tuned", urls[1].split(":")[2].removesuffix("/v1")))
                servers[-1].ready()
            yield lambda: None

        asyncio.run(evolve(replace(plan, progress=mishaps), broken := Archive(tmp_path / "broken")))
        assert doomed.process.wait() == -signal.SIGKILL
        assert f"Cannot reach the model server at {urls[1]}" in caplog.text
        asked = [server.kill() for server in servers]

    assert kept(broken) == kept(calm)
    assert {cell for _, cell, _ in kept(calm)["rows"].values()} >= {"C", "PR"}
    lineage = read_lineage(calm.checkpoint(calm.get(Adaptation, 1).pair.checkpoint).adapter)
    assert lineage.data.rows["sampled"] >= 2
    # Two adapters in each run. The server that came back was given the one in use, and then the new one.
    assert [len(names) for names in asked] == [4, 3, 2] and asked[0] == asked[1] | asked[2]
