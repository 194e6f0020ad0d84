import re
from pathlib import Path

from assistant.harness import Harness, Notes
from assistant.harness.settings import Stages

PAGE = (Path(__file__).parents[2] / "docs/harness.md").read_text("utf-8")


def test_every_parameter_is_documented():
    stages = Stages(**{name: {} for name in Stages.model_fields}).model_dump()
    assert set(re.findall(rf"`((?:{'|'.join(stages)})\.\w+)`", PAGE)) == {
        f"{stage}.{parameter}" for stage, parameters in stages.items() for parameter in parameters
    }


def test_the_examples_load(tmp_path):
    settings, notes, playbook = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    harness = Harness({**Harness.load("default").files, "harness.yaml": settings, "playbook.yaml": playbook})
    assert (harness.stages.vote.refuse_above, len(harness.playbook.lessons)) == (0.3, 1)
    (tmp_path / "notes.yaml").write_text(notes, "utf-8")
    assert list(Notes.load(tmp_path / "notes.yaml").glossary) == ["revenue"]
