import shutil

from assistant.checkpoint import Checkpoint


def test_the_id_follows_content_and_not_place(tmp_path):
    first = tmp_path / "first"
    first.mkdir()
    (first / "adapter_config.json").write_text("{}")
    (first / "adapter_model.safetensors").write_bytes(b"1")
    moved, changed = (shutil.copytree(first, tmp_path / name) for name in ("moved", "changed"))
    (moved / "README.md").write_text("A note changes no reply.")
    (changed / "adapter_model.safetensors").write_bytes(b"2")

    for checkpoint in (lambda folder: Checkpoint("a/b", adapter=folder)), (lambda folder: Checkpoint(str(folder))):
        assert checkpoint(first).id == checkpoint(moved).id != checkpoint(changed).id
    others = [Checkpoint("a/b"), Checkpoint("a/c"), Checkpoint("a/b", "v2"), Checkpoint("a/b", adapter=first)]
    assert len({checkpoint.id for checkpoint in others}) == 4
