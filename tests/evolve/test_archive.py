import json

import pytest

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import BadRequest, NotFound, SetupError
from assistant.harness import Harness
from evolve.archive import Archive
from evolve.archive.export import query
from evolve.archive.records import Screening, Weights


@pytest.fixture
def archive(tmp_path):
    opened = Archive(tmp_path / "it's [an] archive")
    with opened.held("shop"):
        yield opened


def folder_of(path, *names):
    path.mkdir()
    for name in names:
        (path / name).write_text(path.name)
    return path


def tuned(archive, name, round, base=None):
    """A whole model, or with `base` an adapter."""
    if base:
        made = Checkpoint(base, adapter=folder_of(archive.work_path(name), ADAPTER_CONFIG, ADAPTER_WEIGHTS))
    else:
        made = Checkpoint(str(folder_of(archive.work_path(name), "model.safetensors")))
    return archive.add_checkpoint(made, round=round, origin="adapted")


def test_pruning_keeps_the_needed_the_newest_their_bases_and_every_record(archive):
    whole, old = tuned(archive, "whole", 1), tuned(archive, "old", 2)
    needed = tuned(archive, "needed", 3, archive.checkpoint(whole).base)
    newest = tuned(archive, "newest", 4, "hub/name")
    archive.prune({needed}, newest=1)
    assert [one.id for one in archive.checkpoints()] == [whole, needed, newest]
    assert len(archive.all(Weights)) == 4
    with pytest.raises(NotFound, match="no longer"):
        archive.checkpoint(old)


def test_an_archive_can_be_moved_and_keeps_its_own_copy_of_an_adapter(archive, tmp_path):
    outside = Checkpoint("hub/name", "abc", folder_of(tmp_path / "theirs", ADAPTER_CONFIG, ADAPTER_WEIGHTS))
    given = archive.add_checkpoint(outside, round=0, origin="given")
    (tmp_path / "theirs" / ADAPTER_WEIGHTS).write_text("overwritten")
    stacked = tuned(archive, "stacked", 2, archive.checkpoint(tuned(archive, "whole", 1)).base)
    moved = Archive(archive.folder.rename(tmp_path / "moved"))
    assert [moved.checkpoint(name).id for name in (given, stacked)] == [given, stacked]


def test_content_that_was_edited_in_place_is_refused(archive):
    harness, checkpoint = archive.add_harness(Harness.load("default")), tuned(archive, "whole", 1)
    assert Archive(archive.folder).harness(harness).files == Harness.load("default").files
    (archive.harness_folder(harness) / "prompts/question.txt").write_text("$question")
    (archive.folder / "checkpoints" / checkpoint / "model.safetensors").write_text("other")
    with pytest.raises(SetupError, match="has been edited"):
        Archive(archive.folder).harness(harness)
    with pytest.raises(SetupError, match="has changed"):
        Archive(archive.folder).checkpoint(checkpoint)


def test_half_written_files_are_not_read(archive):
    archive.put(Screening(round=1, best=("a",)))
    (archive.folder / "records/screenings/2.json.partial").write_text('{"round": 2, "be')
    rows = archive.folder / "scoring/learn/abc/rows.jsonl"
    rows.parent.mkdir(parents=True)
    rows.write_text('{"cell": "C"}\n{"cell": "W"}\n{"cell": "P')
    assert len(archive.all(Screening)) == 1
    assert query(archive, "SELECT * FROM screenings")[1][0][::2] == (1, ["a"])
    assert query(archive, "SELECT scoring, cell FROM outcomes") == (["scoring", "cell"], [("abc", "C"), ("abc", "W")])
    with pytest.raises(BadRequest, match=r"tables.*decisions"):
        query(archive, "SELECT * FROM decision")


def test_another_databases_archive_a_newer_one_and_a_strange_folder_are_refused(archive, tmp_path):
    with pytest.raises(SetupError, match="archive of shop, not hr"), Archive(archive.folder).held("hr"):
        pass
    with pytest.raises(SetupError, match="other than an archive"), Archive(tmp_path).held("shop"):
        pass
    (archive.folder / "archive.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(SetupError, match=r"format 2.*Upgrade"):
        Archive(archive.folder)
