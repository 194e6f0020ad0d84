"""Whole rounds with real scoring, sampling, training and merging."""

import json
import signal
import subprocess
import sys

import pytest

from assistant.harness import Harness
from evolve.archive import Archive
from evolve.archive.records import Adaptation, Candidate, Evidence, Weights
from tests.evolve.shop import make_config, rolesql, write_lines

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HARNESS = {
    "version": 1,
    "stages": {
        "draft": {
            "schema_format": "compact",
            "reply_format": "bare",
            "prefill": "SELECT",
            "today": False,
            "max_tokens": 24,
        }
    },
}
WORDS = {"MAX": "highest", "MIN": "lowest", "AVG": "average", "SUM": "total"}


def build(tmp_path, model, **evolve):
    Harness({**Harness.load("compact").files, "harness.yaml": json.dumps(HARNESS)}).save(tmp_path / "bare")
    make_config(tmp_path, more=f"model: {{name: {model}, harness: bare}}\nevolve: {json.dumps(evolve)}")
    write_lines(
        tmp_path / "policy.yaml",
        [{"version": 1, "roles": {"boss": {"tables": {"*": "*"}}, "clerk": {"tables": {"staff": ["id", "name"]}}}}],
    )
    columns = {"learn": ("staff", "salary"), "select": ("teams", "budget"), "gate": ("staff", "id")}
    questions = [
        {
            "question": f"What is the {word} {column} of {table}?",
            "sql": f"SELECT {call}({column}) FROM {table}",
            "split": split,
        }
        for split, (table, column) in columns.items()
        for call, word in WORDS.items()
    ]
    rolesql("dataset", "build", "own", "--from", write_lines(tmp_path / "ours.jsonl", questions), "--out", "set")


@pytest.mark.model
@pytest.mark.slow
def test_a_real_round_is_killed_and_resumed(tmp_path):
    build(tmp_path, MODEL, hypotheses=2, training={"samples": 1, "rank": 4, "rate": 1e-3, "batch": 2, "epochs": 2})
    command = [sys.executable, "-c", "from assistant.cli import main; main()", "evolve", "run", "set", "--rounds", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if line.startswith("Round 1, edit"))
        first.kill()
    archive = Archive(tmp_path / ".rolesql/evolve/shop")
    diagnosis, status = archive.get(Evidence, 1), rolesql("evolve", "status")
    assert (first.returncode, status["rounds"], status["unfinished"]) == (-signal.SIGKILL, 0, True)

    status = rolesql("evolve", "run", "set", "--rounds", 1)
    assert (status["rounds"], status["unfinished"], status["candidates"], status["breaches"]) == (1, False, 3, 0)
    assert archive.get(Evidence, 1) == diagnosis
    assert all(candidate.gain is not None for candidate in archive.all(Candidate))
    adaptation = archive.get(Adaptation, 1)
    assert (adaptation.error, archive.get(Weights, adaptation.pair.checkpoint).rows) == ("", 4)
    crashes = rolesql("evolve", "query", "SELECT count(*), count(*) FILTER (outcome = 'crash') FROM outcomes")
    assert crashes["rows"][0][0] >= 5 * 8 and crashes["rows"][0][1] == 0
    # Four questions can prove no gain, whatever the model does.
    assert status["promotions"] == 0
    rolesql("evolve", "report")
    assert adaptation.pair.checkpoint in (tmp_path / "evolution.html").read_text()


@pytest.mark.slow
def test_whole_models_are_trained_merged_and_pruned(tmp_path):
    """With a tiny model of random weights, which learns nothing: only the path is tested."""
    from tests.assistant.models.tiny import save_llama

    training = {"samples": 0, "method": "full", "rate": 1e-5, "dtype": "float32"}
    build(tmp_path, save_llama(tmp_path / "tiny"), training=training, questions={"warm_start": 2}, keep_checkpoints=1)
    rolesql("evolve", "run", "set", "--rounds", 2, "--mode", "model-only")
    archive = Archive(tmp_path / ".rolesql/evolve/shop")
    given, warm, first, merged, second = archive.all(Weights)
    assert [weights.origin for weights in (given, warm, first, merged)] == ["given", "warm start", "adapted", "merged"]
    assert {*merged.parents} == {warm.id, first.id}
    assert [weights.id for weights in archive.checkpoints()] == [given.id, warm.id, second.id]
    assert Archive(archive.folder).checkpoint(second.id).base == str(archive.folder / "checkpoints" / second.id)
