import pytest

from assistant.errors import SetupError
from assistant.harness import Harness, Notes
from policy import PolicyError


@pytest.mark.parametrize("name", ["default", "compact", "tool-loop"])
def test_a_harness_keeps_its_identity_when_saved_on_windows(name, tmp_path):
    harness = Harness.load(name)
    harness.save(tmp_path)
    for file, text in harness.files.items():
        (tmp_path / file).write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert Harness.load(tmp_path).id == harness.id


def test_an_edit_makes_another_harness():
    harness = Harness.load("default")
    edited = harness.with_stages({"draft": {"samples": 1}, "vote": None})
    assert (edited.stages.draft.samples, edited.stages.vote, edited.stages.link) == (1, None, harness.stages.link)
    assert edited.id != harness.id == Harness.load("default").id


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("harness.yaml", "version: 2\nstages: {}", "version"),
        ("harness.yaml", "version: 1\nstages: {evidense: {}}", "Did you mean 'evidence'"),
        ("harness.yaml", "version: 1\nstages: {authorize: null}", "unknown key"),
        ("harness.yaml", "version: 1\nstages: {draft: {samples: 3}}", "need the `vote` stage"),
        ("prompts/system.txt", "$permissions", r"may use only \$dialect, \$format, \$schema"),
        ("prompts/question.txt", "It costs $5", "dollar sign"),
        ("playbok.yaml", "", "Did you mean 'playbook.yaml'"),
        ("../escape.txt", "", "not a file of a harness"),
    ],
)
def test_an_invalid_harness_is_refused_with_the_fix(name, text, message):
    with pytest.raises(SetupError, match=message):
        Harness({**Harness.load("default").files, name: text})


def test_an_unknown_harness_lists_the_built_in_ones():
    with pytest.raises(SetupError, match="compact, default, starter, tool-loop"):
        Harness.load("nowhere")


def test_invalid_notes_name_the_line(tmp_path):
    (tmp_path / "notes.yaml").write_text("version: 1\nglosary: {}\n")
    with pytest.raises(PolicyError, match=r"2.*Did you mean 'glossary'"):
        Notes.load(tmp_path / "notes.yaml")
