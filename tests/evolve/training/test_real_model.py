"""Each method on a real SmolLM2, on a CPU and on GPUs."""

import asyncio

import kernels
import pytest
import torch

from assistant.checkpoint import Checkpoint
from assistant.models import open_model
from evolve.checkpoints.lineage import read_lineage
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from evolve.training.run import train
from tests.assistant.models.conftest import SMOLLM2
from tests.assistant.server.installation import Installation
from tests.evolve.shop import GOLD, invoke, make_spider, rolesql, write_json
from tests.evolve.training.test_run import QUICK, command_for, launch, weights

LEARNED = GOLD | {
    "How many teams are there?": "SELECT count(*) FROM teams",
    "How many staff are there?": "SELECT count(*) FROM staff",
}
HELD_OUT = {
    "What is the lowest budget?": "SELECT min(budget) FROM teams",
    "Show each person with their country.": "SELECT name, country FROM staff",
    "List the groups from poorest to richest.": "SELECT name FROM teams ORDER BY budget",
}

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
async def school(tmp_path):
    folder = make_spider(tmp_path / "source", train_databases=("north", "south"))
    questions = {"north": LEARNED, "south": HELD_OUT}
    records = [{"db_id": db, "question": q, "query": sql} for db, gold in questions.items() for q, sql in gold.items()]
    write_json(folder / "train_spider.json", records)
    splits = {"north": "learn", "south": "select", "shop": "test"}
    return await build_dataset(read_spider(folder), tmp_path / "school", splits=splits)


@pytest.mark.model
@pytest.mark.parametrize(
    "device", [pytest.param("any", marks=pytest.mark.slow), pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]
)
@pytest.mark.parametrize(("method", "rate"), [("lora", 1e-3), ("qlora", 1e-3), ("full", 1e-4)])
async def test_it_lowers_the_held_out_loss_and_its_checkpoint_answers(
    school, smollm2_dir, tmp_path, device, method, rate
):
    command = command_for(school, SMOLLM2, tmp_path, method=method, rate=rate, epochs=8, dtype=None)
    progress = (await asyncio.to_thread(rolesql, *command, "--out", "out"))["progress"]
    print(method, progress)
    assert progress["held_out_after"] < progress["held_out_before"] and device in ("any", progress["device"])

    checkpoint = read_lineage(tmp_path / "out").checkpoint(tmp_path / "out")
    site = Installation(tmp_path)
    site.configure(
        model={"name": checkpoint.base, "harness": "starter"} | ({"adapter": "out"} if checkpoint.adapter else {})
    )
    async with site.client(opener=open_model) as client:
        reply = await client.ask("How many employees are there?", roles=["staff"], execute=True)
    assert reply.rows == [(3,)], reply


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("method", ["lora", "qlora", "full"])
def test_a_hybrid_model_trains_on_a_gpu_with_no_network(data, hybrid_dir, tmp_path, method, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"Training reached for {host}"))
    recipe = QUICK.overridden(method=method, rate=0.002, dtype="bfloat16", recompute=True)
    train(data, Checkpoint(str(hybrid_dir)), tmp_path / "out", recipe, held_out=data.rows)
    progress = read_lineage(tmp_path / "out").progress
    assert progress.device == "cuda" and progress.held_out_after < progress.held_out_before
    assert not kernels.get_loaded_kernels()


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_sharded_training_gives_the_weights_of_one_gpu(school, llama_dir, tmp_path):
    settings = {"batch": 1, "passes": 2, "epochs": 3, "rate": 0.001}
    invoke(*command_for(school, llama_dir, tmp_path, **settings), "--out", "one")
    launch(2, [*command_for(school, llama_dir, tmp_path, shard=True, recompute=True, **settings), "--out", "two"])
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=2e-4, rtol=0)
