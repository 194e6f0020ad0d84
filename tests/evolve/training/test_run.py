import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    MistralConfig,
    Qwen3_5TextConfig,
    TrainerControl,
    TrainerState,
)

from assistant.checkpoint import Checkpoint
from assistant.errors import BadRequest, Conflict, NotFound, SetupError
from assistant.models import ModelSettings, open_model
from assistant.models.embedded.template import Template
from assistant.models.remote.adapters import folder_for_vllm
from evolve.checkpoints.lineage import load_checkpoint, read_lineage, working_on
from evolve.checkpoints.merge import merge
from evolve.training import memory, packing
from evolve.training.batches import encode, padded
from evolve.training.recipe import Recipe
from evolve.training.run import train
from evolve.training.trainer import ScheduleCallback
from tests.evolve.shop import invoke, rolesql

QUICK = Recipe(rate=0.01, batch=4, epochs=2, dtype="float32")
ROLESQL = [sys.executable, "-c", "from assistant.cli import main; main()"]


def weights(folder: Path):
    return {name: tensor.float() for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


@pytest.mark.parametrize("attend", [packing._attend_on_cpu, packing._attend_fused], ids=["cpu", "gpu's kernel"])
def test_packing_changes_neither_the_loss_nor_the_gradients(data, llama_dir, attend, monkeypatch):
    monkeypatch.setattr(packing, "_attend_on_cpu", attend)
    template, model = Template(llama_dir), AutoModelForCausalLM.from_pretrained(llama_dir)
    rows = [encode(row, template) for row in data.rows]

    def outcome(loss):
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    def alone(row):  # as transformers does it with no help
        tokens = torch.tensor([[*row.prefix, *row.own, row.target[-1]]])
        labels = torch.tensor([[-100] * (len(row) + 1 - len(row.target)) + list(row.target)])
        return model(input_ids=tokens, labels=labels).loss * len(row.target)

    expected = outcome(sum(map(alone, rows)) / sum(len(row.target) for row in rows))
    torch.testing.assert_close(outcome(model(**padded(rows)).loss), expected, atol=1e-4, rtol=1e-3)
    packing.enable_packing(model)
    batch = packing.packed(rows[::2] + rows[1::2])
    torch.testing.assert_close(outcome(model(**batch).loss), expected, atol=1e-4, rtol=1e-3)
    assert batch["input_ids"].numel() == sum(map(len, rows)) - 3 * (len(rows[0].prefix) + len(rows[-1].prefix))


def test_only_models_with_full_attention_are_packed(llama_dir, hybrid_dir):
    configs = AutoConfig.from_pretrained(llama_dir), AutoConfig.from_pretrained(hybrid_dir), MistralConfig()
    assert list(map(packing.can_pack, configs)) == [True, False, False]


async def test_a_trained_model_says_its_rows_and_stops(data, llama_dir, tmp_path):
    two = replace(data, rows=data.rows[:2])
    recipe = QUICK.overridden(method="full", epochs=40)
    checkpoint = train(two, Checkpoint(str(llama_dir)), tmp_path / "out", recipe)
    model = await open_model(ModelSettings(dtype="float32"), checkpoint)
    said = [(await model.complete(row.request)).completions[0].text for row in two.rows]
    await model.close()
    assert said == [row.completion for row in two.rows]


@pytest.mark.filterwarnings("error:.*autograd kernel was not registered")
@pytest.mark.parametrize("method", ["lora", "qlora", "full"])
@pytest.mark.parametrize("base", ["llama_dir", "hybrid_dir"])
async def test_training_merging_and_loading(data, base, method, tmp_path, request):
    start = Checkpoint(str(request.getfixturevalue(base)))
    recipe = QUICK.overridden(method=method, rate=0.002, epochs=1, recompute=method == "qlora")
    first = train(data, start, tmp_path / "first", recipe, held_out=data.rows[:2])
    second = train(data, first, tmp_path / "second", recipe, held_out=data.rows[:2])
    merged = merge([first, second], tmp_path / "merged")

    one, two, both = (read_lineage(tmp_path / name) for name in ("first", "second", "merged"))
    assert one.progress.held_out_before > one.progress.held_out_after > two.progress.held_out_after
    assert two.progress.held_out_before == pytest.approx(one.progress.held_out_after, rel=0.01)
    assert (one.parents, two.parents, both.parents) == ([start.id], [first.id], [first.id, second.id])
    assert one.base == two.base == both.base == start.base
    assert (two.harness, two.data.dataset, two.data.rows) == ("harness", "dataset", {"gold": 8})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "merged", "second"]

    seen = set()
    for checkpoint in start, merged:
        model = await open_model(ModelSettings(dtype="float32"), checkpoint)
        reply = await model.complete(replace(data.rows[0].request, max_tokens=2, logprobs=True))
        seen.add(reply.completions[0].logprobs)
        await model.close()
    assert len(seen) == 2

    if base == "hybrid_dir" and merged.adapter:
        names = weights(folder_for_vllm(merged))
        assert all(name.startswith("base_model.model.model.language_model.layers.") for name in names)
        assert {name.split(".")[-3] for name in names} == {
            *(f"{part}_proj" for part in ("q", "k", "v", "o", "out", "gate", "up", "down")),
            *(f"in_proj_{part}" for part in ("qkv", "z", "a", "b")),
        }


@pytest.mark.parametrize(("base", "method"), [("llama_dir", "lora"), ("hybrid_dir", "qlora"), ("hybrid_dir", "full")])
def test_an_interrupted_run_resumes_to_the_same_weights_and_no_other_run_may(data, base, method, tmp_path, request):
    def interrupt(step):
        if step.number == 2:
            raise TimeoutError

    start, steps = Checkpoint(str(request.getfixturevalue(base))), []
    data, recipe = replace(data, rows=data.rows[::4]), QUICK.overridden(method=method, batch=1)
    with pytest.raises(TimeoutError):
        train(data, start, tmp_path / "cut", recipe, on_step=interrupt)
    with pytest.raises(SetupError, match="unfinished run with other rows"):
        train(data, start, tmp_path / "cut", recipe.overridden(seed=1))
    (tmp_path / "cut.partial/weights").mkdir()
    (tmp_path / "cut.partial/weights/stale.safetensors").touch()
    resumed = train(data, start, tmp_path / "cut", recipe, on_step=steps.append)
    assert resumed.id == train(data, start, tmp_path / "whole", recipe).id
    assert [step.number for step in steps] == [3, 4]
    assert read_lineage(tmp_path / "cut").progress.losses == read_lineage(tmp_path / "whole").progress.losses


@pytest.mark.parametrize("base", ["llama_dir", "hybrid_dir"])
def test_keep_averages_with_the_starting_adapter_also_after_a_resumption(data, base, tmp_path, request):
    def interrupt(step):
        raise TimeoutError

    recipe = QUICK.overridden(epochs=1)
    start = train(data, Checkpoint(str(request.getfixturevalue(base))), tmp_path / "start", recipe)
    train(data, start, tmp_path / "trained", recipe)
    with pytest.raises(TimeoutError):
        train(data, start, tmp_path / "kept", recipe.overridden(keep=0.25), on_step=interrupt)
    train(data, start, tmp_path / "kept", recipe.overridden(keep=0.25))
    before, after, kept = (weights(tmp_path / name) for name in ("start", "trained", "kept"))
    expected = {name: 0.25 * before[name] + 0.75 * after[name] for name in before}
    torch.testing.assert_close(kept, expected, atol=1e-3, rtol=0.01)
    assert max((kept[name] - after[name]).abs().max() for name in kept) > 0.003
    with pytest.raises(BadRequest, match="`keep` is for"):
        recipe.overridden(keep=0.5, method="full")


def test_a_time_budget_ends_the_run_and_brings_the_rate_to_zero(data, llama_dir, tmp_path):
    train(data, Checkpoint(str(llama_dir)), tmp_path / "out", QUICK.overridden(epochs=1000, minutes=1e-9))
    assert read_lineage(tmp_path / "out").progress.steps == 1

    callback, rates = ScheduleCallback(steps=10_000, minutes=1, on_step=print), []
    for done in range(101):
        callback.seconds = done * 0.6
        rates.append(callback.rate(done))
    assert 0 < rates[0] < rates[1] < rates[8] and rates[9] == pytest.approx(1)
    assert rates[10:] == sorted(rates[10:], reverse=True) and rates[-1] == 0


@pytest.mark.parametrize(("steps", "climb"), [(1, 1), (20, 6), (100, 10), (1000, 30)])
def test_a_short_run_too_climbs_to_its_rate(steps, climb):
    rates = list(map(ScheduleCallback(steps, minutes=None, on_step=print).rate, range(steps)))
    assert rates[:climb] == pytest.approx([(done + 1) / climb for done in range(climb)])
    assert rates[climb:] == sorted(rates[climb:], reverse=True)


@pytest.mark.parametrize(("save", "saved_at"), [(1, [3, 6, 9, 12, 15, 18]), (100, [3, 18]), (200, [3])])
def test_slow_saves_come_less_often(monkeypatch, save, saved_at):
    now, saves = 1.0, []
    monkeypatch.setattr("evolve.training.trainer.time", SimpleNamespace(monotonic=lambda: now))
    callback, state, control = ScheduleCallback(steps=20, minutes=None, on_step=print), TrainerState(), TrainerControl()
    event = SimpleNamespace(device="cpu"), state, control
    callback.on_train_begin(*event)
    for state.global_step in range(1, 21):
        callback.on_step_begin(*event)
        now += 60
        callback.on_step_end(*event)
        if control.should_save:
            saves.append(state.global_step)
            now += save
            callback.on_save(*event)
    assert saves == saved_at


def test_a_checkpoint_never_changes(data, llama_dir, tmp_path):
    start, out = Checkpoint(str(llama_dir)), tmp_path / "out"
    with working_on(out), pytest.raises(Conflict, match="Another run"):
        train(data, start, out, QUICK)
    checkpoint = train(data, start, out, QUICK.overridden(epochs=0.1))
    with pytest.raises(SetupError, match="never changes"):
        train(data, start, out, QUICK)
    moved = Path(shutil.copytree(out, tmp_path / "moved", copy_function=shutil.copyfile))
    assert load_checkpoint(moved).id == checkpoint.id
    (moved / "adapter_config.json").write_text("{}")
    with pytest.raises(SetupError, match="has changed"):
        load_checkpoint(moved)
    for text, message in ('{"version": 2}', "Upgrade"), ("{", "damaged"):
        (moved / "lineage.json").write_text(text)
        with pytest.raises(SetupError, match=message):
            load_checkpoint(moved)


def test_the_lineage_pins_a_branch_to_its_commit(data, llama_dir, tmp_path, monkeypatch):
    snapshot = Path(shutil.copytree(llama_dir, tmp_path / "0123abc"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: snapshot)
    tuned = train(data, Checkpoint("some/model", "main"), tmp_path / "out", QUICK.overridden(epochs=0.1))
    assert (tuned.base, tuned.revision) == ("some/model", "0123abc")


def test_runs_that_cannot_work_are_refused(data, llama_dir, tmp_path, monkeypatch):
    start, out = Checkpoint(str(llama_dir)), tmp_path / "out"
    with pytest.raises(SetupError, match=r"no row to train on.*8 too_long"):
        train(data, start, out, QUICK.overridden(max_tokens=10))
    with pytest.raises(SetupError, match="needs several GPUs"):
        train(data, start, out, QUICK.overridden(shard=True))
    with pytest.raises(SetupError, match="lower --rate"):
        train(data, start, out, QUICK.overridden(rate=1e30))
    with pytest.raises(SetupError, match="held-out loss is nan"):  # no step's loss shows what the last step did
        train(data, start, out, QUICK.overridden(rate=1e30, epochs=0.1), held_out=data.rows[:1])
    monkeypatch.setattr(memory, "_memory", lambda device: (1000, 2**40))
    with pytest.raises(SetupError, match=r"needs about .* GiB.*batch.*qlora"):
        train(data, start, out, QUICK)
    assert not out.exists()


@pytest.mark.parametrize(("name", "cards", "gigabytes"), [("qlora", 1, 24), ("lora", 1, 80), ("full", 4, 80)])
def test_by_the_estimate_each_recipe_fits_its_cards_and_not_a_quarter_of_them(name, cards, gigabytes):
    recipe, config = Recipe.load(f"qwen3.5-9b-{name}"), Qwen3_5TextConfig()  # its defaults are the 9B's shape
    largest = memory.PassSize(recipe.batch * recipe.max_tokens, recipe.batch**2 * 128, recipe.max_tokens)
    need = memory.needed_bytes(config, recipe, largest, processes=cards, on_cpu=False, bf16=True)
    assert gigabytes / 4 < need / 1e9 < gigabytes


@pytest.mark.parametrize(
    ("longest", "fitted"), [(200, (False, 8, None)), (2000, (True, 8, None)), (8192, (True, 4, 2))]
)
def test_the_default_recipe_is_fitted_to_one_card_for_a_9b_model(monkeypatch, longest, fitted):
    def largest(recipe):
        return memory.PassSize(recipe.batch * longest, recipe.batch**2 * 128, longest)

    monkeypatch.setattr(memory, "_memory", lambda device: (79 * 2**30, 80 * 2**30))
    config, card = Qwen3_5TextConfig(), SimpleNamespace(device=torch.device("cuda"), world_size=1, bf16=True)
    recipe = memory.fit_to_device(config, Recipe(), largest, card)
    assert (recipe.recompute, recipe.batch, recipe.passes) == fitted
    memory.check_memory(config, recipe, largest(recipe), card)


@pytest.mark.parametrize(("free_gib", "recomputes"), [(79, False), (24, True)])
def test_a_run_recomputes_where_other_programs_hold_the_memory(monkeypatch, free_gib, recomputes):
    monkeypatch.setattr(memory, "_memory", lambda device: (free_gib * 2**30, 80 * 2**30))
    card = SimpleNamespace(device=torch.device("cuda"), world_size=1, bf16=True)
    recipe = memory.fit_to_free_memory(Qwen3_5TextConfig(), Recipe(), memory.PassSize(1600, 400, 200), card)
    assert recipe == Recipe(recompute=recomputes)


def test_a_run_that_is_fitted_to_a_small_device_trains_and_records_how(data, llama_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_memory", lambda device: (2**40, 1000))
    train(data, Checkpoint(str(llama_dir)), tmp_path / "out", QUICK.overridden(batch=4, epochs=1))
    lineage = read_lineage(tmp_path / "out")
    assert [lineage.settings[key] for key in ("recompute", "batch", "passes")] == [True, 1, 4]
    assert (lineage.progress.steps, lineage.progress.epochs) == (2, 1)


def test_the_command_samples_trains_and_reports(school, llama_dir, tmp_path):
    (tmp_path / "recipe.yaml").write_text(f"base: {os.path.relpath(llama_dir)}\nharness: starter\nsamples: 1\n")
    command = "train", school.folder, "--recipe", "recipe.yaml", "--limit", 2
    lineage = rolesql(*command, "--out", "a")
    assert (lineage["base"], lineage["data"]["rows"]) == (str(llama_dir), {"gold": 2})
    shown = invoke(*command, "--out", "b", "--from", "a", "--samples", 0).stdout
    assert "held-out loss" in shown and f"adapter: {tmp_path / 'b'}" in shown
    merged = rolesql("merge", "a", "b", "--out", "c", "--method", "linear", "--weight", 1, "--weight", 3, "--rank", 4)
    assert merged["settings"] == {"method": "linear", "weights": [1, 3], "density": 1, "rank": 4}


def test_the_command_names_bad_input(school, shop, tmp_path):
    (tmp_path / "typo.yaml").write_text("epoch: 2\n")
    for options, error, message in [
        (["--recipe", "typo.yaml"], SetupError, "Did you mean 'epochs'"),
        (["--recipe", "none"], SetupError, "one of qwen3.5-9b-full"),
        (["--rate", "nan"], BadRequest, "--rate"),
        (["--recipe", "qwen3.5-9b-full", "--samples", 0], BadRequest, "nothing to learn"),
        (["--database", "south"], NotFound, "no question about 'south'"),
        (["--from", tmp_path], SetupError, "holds no config.json"),
        (["--from", "typo.yaml"], SetupError, "typo.yaml is not a folder"),
        (["--from", "./none"], SetupError, "none is not a folder"),
    ]:
        with pytest.raises(error, match=message):
            invoke("train", school.folder, "--out", "out", *options)
    with pytest.raises(NotFound, match="learn split"):
        invoke("train", shop.folder, "--out", "out")


def command_for(school, base, folder, **recipe):
    recipe = {"base": str(base), "harness": "starter", "samples": 0, "dtype": "float32", "method": "full"} | recipe
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return ["train", str(school.folder), "--recipe", str(folder / "recipe.yaml")]


def launch(processes: int, command: list[str]) -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}", f"--master-port={port}"]
    subprocess.run([*launcher, "--no-python", *ROLESQL, *command], check=True)


@pytest.mark.slow
def test_two_processes_train_to_the_same_weights_as_one(school, llama_dir, tmp_path):
    command = command_for(school, llama_dir, tmp_path, batch=1, passes=2, epochs=3, rate=0.001)
    invoke(*command, "--out", "one")
    launch(2, [*command, "--out", "two"])
    assert read_lineage(tmp_path / "two").progress.processes == 2
    before, one, two = map(weights, (llama_dir, tmp_path / "one", tmp_path / "two"))
    assert max((one[name] - before[name]).abs().max() for name in one) > 1e-3
    torch.testing.assert_close(two, one, atol=2e-5, rtol=0)


@pytest.mark.slow
def test_a_killed_run_resumes_and_a_folder_named_datasets_is_no_library(school, llama_dir, tmp_path):
    (tmp_path / "datasets").mkdir()  # `python -c` can import it
    command = command_for(school, llama_dir, tmp_path, batch=2, epochs=3)
    killed_in_step_three = """
import os, signal
from evolve.training import trainer
trainer.SAVE_SECONDS = trainer._WORK_PER_SAVE = 0
log = trainer.ScheduleCallback.on_log
def on_log(self, args, state, *more, **named):
    if state.global_step == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    log(self, args, state, *more, **named)
trainer.ScheduleCallback.on_log = on_log
from assistant.cli import main; main()
"""
    cut = subprocess.run([sys.executable, "-c", killed_in_step_three, *command, "--out", "cut"])
    assert cut.returncode == -signal.SIGKILL
    resumed = invoke(*command, "--out", "cut", "--json")
    assert "Training: step 3," in resumed.stderr and "step 1," not in resumed.stderr
    assert json.loads(resumed.stdout)["id"] == rolesql(*command, "--out", "whole")["id"]
