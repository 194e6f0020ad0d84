"""What a released rolesql stored opens whole.

`de73932.tar.gz` is an installation in /srv/rolesql, written by that commit with the scripted model and trainer of the
rounds' tests. It has had two policy revisions, a round of evolution, three questions with feedback and a scoring run.
Its `printed.json` holds what that commit's commands printed about it. Never make it again with newer code.
"""

import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest

from assistant.config import load_config
from assistant.harness import Harness, Notes
from assistant.harness.settings import ConfidenceSettings
from assistant.state import State
from evolve.archive import Archive
from evolve.archive.records import KINDS
from evolve.checkpoints.lineage import load_checkpoint, read_lineage
from evolve.datasets import Dataset
from evolve.scoring import Scorer, summarize
from evolve.scoring.outcomes import read_outcomes
from tests.evolve.shop import invoke, rolesql
from tests.scripted import ScriptedModel


@pytest.fixture
def stored(tmp_path, monkeypatch) -> Path:
    with tarfile.open(Path(__file__).with_name("de73932.tar.gz")) as packed:
        packed.extractall(tmp_path, filter="data")
    manifest = tmp_path / "set/dataset.json"
    manifest.write_text(manifest.read_text().replace("/srv/rolesql", str(tmp_path)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def cut_to(new, old):
    """`new` without the fields that `old` does not have yet."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: cut_to(value, old[name]) for name, value in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(cut_to, new, old))
    return new


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_commands_print_all_that_they_did(stored):
    printed = json.loads((stored / "printed.json").read_text().replace("/srv/rolesql", str(stored)))
    assert len(printed) == 9
    for command, then in printed.items():
        assert cut_to(rolesql(*command.split()), then) == then, command


def test_the_policy_decides_as_it_did_and_its_file_can_be_edited_and_applied(stored):
    local = ("--role", "local", "--attribute", "country=KR")
    assert rolesql("check", "SELECT name FROM staff ORDER BY id", *local, "--execute")["rows"] == [["Ada"], ["Cy"]]
    assert rolesql("check", "SELECT salary FROM staff", *local, status=1)["withheld"] == ["staff.salary"]
    assert invoke("policy", "lint", "--strict").exit_code == 0
    policy = stored / "policy.yaml"
    policy.write_text(f'{policy.read_text()}  auditor:\n    tables: {{teams: "*"}}\n')
    assert rolesql("policy", "apply")["outcome"] == "saved"


def test_releases_and_reports_load(stored):
    with State(load_config(stored / "rolesql.yaml").state) as state:
        assert state.releases.chosen() == {"shop": "3f994f8815b0"}
        for release in ("3f994f8815b0", "3149b5f00900"):
            assert state.releases.load(release).id == release
        [report] = state.reports.of("shop")
        assert state.reports.html("shop", report.run) == "<h1>Round 1: promoted</h1>"


def test_notes_and_a_harness_with_every_setting_load(stored):
    notes, harness = Notes.load(stored / "notes.yaml"), Harness.load(stored / "tuned")
    assert (len(notes.descriptions), len(notes.glossary), len(notes.verified)) == (1, 1, 1)
    assert (len(harness.playbook.lessons), len(harness.playbook.examples)) == (1, 1)
    assert (harness.stages.draft.samples, harness.stages.confidence) == (3, ConfidenceSettings.by_likelihood(0.001))
    assert "skills/keep.py" in harness.files


async def test_a_data_set_and_its_run_load_and_it_can_be_scored(stored):
    dataset = Dataset.load(stored / "set")
    assert (dataset.manifest.id, len(list(dataset.cases()))) == ("30749e4104648fea", 39)
    [rows] = stored.glob("set/runs/*/rows.jsonl")
    written = json_lines(rows.read_text())
    assert cut_to(json.loads(json.dumps([asdict(row) for row in read_outcomes(rows)])), written) == written

    gold = {case.question: case.sql for case in dataset.cases("test")}

    def draft(request):
        return next(sql for question, sql in gold.items() if request.messages[-1].content.endswith(question))

    run = await Scorer(dataset).score(Harness.load(stored / "bare"), ScriptedModel(draft), dataset.cases("test"))
    scores = summarize(run.outcomes())
    assert (scores.safe_ex, scores.safe_deny) == (1, 1)


def test_a_checkpoint_loads_with_its_lineage(stored):
    written = json.loads((stored / "adapter/lineage.json").read_text())
    assert cut_to(read_lineage(stored / "adapter").model_dump(mode="json"), written) == written
    assert load_checkpoint(stored / "adapter").id == "018f7671e2dffa95"


def test_every_record_harness_and_checkpoint_of_an_archive_loads(stored):
    archive = Archive(stored / ".rolesql/evolve/shop")
    loaded = {(kind.table, str(record.key)): record for kind in KINDS for record in archive.all(kind)}
    files = list(archive.folder.glob("records/*/*.json"))
    assert len(loaded) == len(files) == 47
    for file in files:
        written = json.loads(file.read_text())
        assert cut_to(loaded[file.parent.name, file.stem].model_dump(mode="json"), written) == written
    for folder in archive.folder.glob("harnesses/*"):
        assert archive.harness(folder.name).id == folder.name
    assert archive.checkpoint("018f7671e2dffa95").adapter.is_dir()


def test_an_archive_takes_another_round(stored, monkeypatch):
    async def open_model(settings, checkpoint):
        return ScriptedModel(lambda request: "UNANSWERABLE", identity=checkpoint.id)

    monkeypatch.setattr("assistant.models.open_model", open_model)
    status = rolesql("evolve", "run", "set", "--mode", "harness-only", "--rounds", 1)
    assert (status["rounds"], status["promotions"]) == (2, 1)
