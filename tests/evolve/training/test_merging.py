import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from assistant.checkpoint import Checkpoint
from assistant.errors import BadRequest, SetupError
from evolve.checkpoints.lineage import Lineage, finalize, load_checkpoint, working_on
from evolve.checkpoints.merge import merge

CHANGES = torch.tensor([[[4.0, -1], [3, 0.5]], [[-2, 6], [1, 0]], [[8, 0.5], [-5, -1]]])
# With half of each kept, the entries are {4, -2, 8}, {6}, {3, -5} and none.
WORKED = [
    ("ties", None, [[6, 6], [-5, 0]]),
    ("ties", [2, 1, 1], [[16 / 3, 6], [3, 0]]),
    ("ties", [2e300, 1e300, 1e300], [[16 / 3, 6], [3, 0]]),
    ("linear", [2, 1, 1], [[3.5, 1.125], [0.5, 0]]),
]


def adapter(folder, change, *, base="base", layer="layer", **config):
    folder.mkdir()
    # Unlike factors for each, so that merging them apart would show.
    down = torch.tensor([[1.0, len(folder.name)], [0, -1]])
    up = (change @ down.inverse() / 4).contiguous()
    save_file({f"{layer}.lora_A.weight": down, f"{layer}.lora_B.weight": up}, folder / "adapter_model.safetensors")
    config = {"r": 2, "lora_alpha": 8, "base_model_name_or_path": base} | config
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return load_checkpoint(folder)


@pytest.mark.parametrize(("method", "weights", "expected"), WORKED)
def test_adapters_merge_as_in_the_worked_example(tmp_path, method, weights, expected):
    parents = [adapter(tmp_path / ("a" * size), change) for size, change in enumerate(CHANGES, 1)]
    folder = merge(parents, tmp_path / "out", method, weights, density=0.5, rank=3).adapter
    tensors, config = load_file(folder / "adapter_model.safetensors"), (folder / "adapter_config.json").read_text()
    assert json.loads(config)["r"] == json.loads(config)["lora_alpha"] == len(tensors["layer.lora_A.weight"]) == 3
    product = tensors["layer.lora_B.weight"].float() @ tensors["layer.lora_A.weight"].float()
    torch.testing.assert_close(product, torch.tensor(expected).float(), atol=0.05, rtol=0)


@pytest.mark.parametrize(("method", "weights", "expected"), WORKED)
def test_models_merge_as_in_the_worked_example_a_shard_at_a_time(tmp_path, monkeypatch, method, weights, expected):
    def model(folder, change):
        folder.mkdir()
        save_file({"same": torch.ones(3), "tuned": change + 10}, folder / "model.safetensors")
        return folder

    monkeypatch.setattr("evolve.checkpoints.merge._SHARD_BYTES", 1)
    base, parents = model(tmp_path / "base", torch.zeros(2, 2)), []
    lineage = Lineage(made_by="train", kind="full", base=str(base), revision=None, parents=[], settings={})
    for index, change in enumerate(CHANGES):
        with working_on(out := tmp_path / str(index)) as staging:
            parents.append(finalize(model(staging / "weights", change), out, lineage))
    merge(parents, out := tmp_path / "out", method, weights, density=0.5)
    places = json.loads((out / "model.safetensors.index.json").read_text())["weight_map"]
    assert len(set(places.values())) == 2
    merged = {name: load_file(out / file)[name] for name, file in places.items()}
    torch.testing.assert_close(merged, {"same": torch.ones(3), "tuned": torch.tensor(expected) + 10.0})


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_merge_runs_on_the_gpu(tmp_path):
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    test_adapters_merge_as_in_the_worked_example(tmp_path, *WORKED[0])
    assert torch.cuda.max_memory_allocated() > held


def test_what_cannot_be_merged_is_refused(tmp_path):
    first, second = (adapter(tmp_path / name, CHANGES[0]) for name in "ab")
    for parents, options, message in [
        ([first], {}, "at least two"),
        ([first, Checkpoint("base")], {}, "not both"),
        ([Checkpoint("base"), Checkpoint("other")], {}, "no lineage.json"),
        ([first, adapter(tmp_path / "c", CHANGES[0], base="other")], {}, "of base and other"),
        ([first, adapter(tmp_path / "d", CHANGES[0], layer="other")], {}, "on the same layers"),
        ([first, adapter(tmp_path / "pissa", CHANGES[0], init_lora_weights="pissa")], {}, "Only plain LoRA"),
        ([first, adapter(tmp_path / "alora", CHANGES[0], alora_invocation_tokens=[1])], {}, "Only plain LoRA"),
        ([first, second], {"weights": [1]}, "one weight above 0 for each of the 2"),
        ([first, second], {"weights": [1, float("nan")]}, "one weight above 0"),
        ([first, second], {"density": 0}, "density"),
    ]:
        with pytest.raises(BadRequest, match=message):
            merge(parents, tmp_path / "out", **options)
    for broken in adapter(tmp_path / "e", CHANGES[0] / 0), adapter(tmp_path / "f", CHANGES[0], r=None):
        with pytest.raises(SetupError, match="damaged"):
            merge([first, broken], tmp_path / "out")
    (tmp_path / "b/adapter_model.safetensors").unlink()
    with pytest.raises(SetupError, match=r"no adapter_model\.safetensors"):
        merge([first, second], tmp_path / "out")
    (tmp_path / "b/adapter_model.safetensors").write_text("cut short")
    with pytest.raises(SetupError, match="damaged"):
        merge([first, second], tmp_path / "out")
    assert not (tmp_path / "out").exists()
