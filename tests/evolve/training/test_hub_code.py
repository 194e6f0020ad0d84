"""No code from the hub runs, whatever the environment or a model's files ask for."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError
from assistant.models import ModelSettings, open_model
from evolve.training.run import check_run
from tests.evolve.training.test_run import QUICK

# In a process of its own, since bitsandbytes asks as it is imported. On a CPU, `kernelize` finds no kernel for most
# layers, so it is the call that is watched: on a GPU the same call fetches them.
EVERY_USE = """
import asyncio, gc, json, sys
from pathlib import Path

gc.disable()  # searching the libraries' objects for garbage would take much of the time
import kernels

asked = []
kernels.get_kernel = lambda name, *_, **__: asked.append(name)
kernels.kernelize = lambda *_, **__: asked.append("kernelize")

from evolve.training.run import train
from assistant.checkpoint import Checkpoint
from assistant.models import Message, ModelSettings, Request, open_model
from evolve.checkpoints.merge import merge
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingRow, TrainingSet

gc.freeze()
row = TrainingRow((Message("user", "Who?"),), "", "Ada", "case", "gold")
data, start = TrainingSet((row,), "dataset", "harness", public=True), Checkpoint(sys.argv[1])
lora, qlora, full = (
    train(data, start, Path(method), Recipe(method=method, rate=0.01, recompute=True), held_out=[row])
    for method in ("lora", "qlora", "full")
)

async def serve(checkpoint):
    model = await open_model(ModelSettings(), checkpoint)
    await model.complete(Request(row.messages, max_tokens=2))
    await model.close()

for checkpoint in full, merge([lora, qlora], Path("merged")):
    asyncio.run(serve(checkpoint))
print(json.dumps(asked))
"""


@pytest.fixture
def model_with(llama_dir, tmp_path):
    def copy(file, **settings):
        folder = shutil.copytree(llama_dir, tmp_path / "model")
        (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | settings))
        (folder / "own.py").write_text("raise SystemExit('The model\\'s own code ran.')")
        return str(folder)

    return copy


def test_training_merging_and_serving_ask_for_no_hub_kernel(hybrid_dir, tmp_path):
    environment = os.environ | {"USE_HUB_KERNELS": "YES", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", EVERY_USE, hybrid_dir]
    done = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1]) == []


@pytest.mark.parametrize("attention", ["kernels-community/flash-attn2", "flash_attention_2"])
async def test_a_model_that_names_a_hub_kernel_for_attention_does_without(model_with, tmp_path, attention):
    name = model_with("config.json", attn_implementation=attention)
    check_run(Checkpoint(name), tmp_path / "out", QUICK)
    model = await open_model(ModelSettings(name=name))
    assert await model.healthy()
    await model.close()


def test_a_quantisation_is_refused_its_hub_kernel():
    from transformers.integrations.eetq import replace_with_eetq_linear

    with pytest.raises(ValueError, match="quantization-eetq from the hub, whose code rolesql does not run"):
        replace_with_eetq_linear(None)


async def test_nobody_is_asked_whether_to_run_a_tokenizers_code(model_with, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: pytest.fail(prompt))
    own = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": [None, "own.Own"]}}
    with pytest.raises(SetupError, match="no tokenizer"):
        await open_model(ModelSettings(name=model_with("tokenizer_config.json", **own)))
