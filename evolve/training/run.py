"""A training run, from rows to a finished checkpoint. Under a launcher, every process makes the same calls."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import astuple, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
from transformers import set_seed

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError
from assistant.models.download import download
from assistant.models.embedded.template import Template, Tokens
from evolve.checkpoints.lineage import (
    Lineage,
    TrainingData,
    TrainingProgress,
    finalize,
    load_checkpoint,
    root_of,
    staging_folder,
    working_on,
)
from evolve.digest import digest
from evolve.training.batches import EncodedRow, encode, padded, schedule, shuffled_batches
from evolve.training.heap import HeapCallback
from evolve.training.job import TrainingJob, TrainingStep
from evolve.training.launch import check_machines, launch
from evolve.training.memory import PassSize, check_memory, fit_to_device, fit_to_free_memory
from evolve.training.model import finish_adapter, finish_model, read_config, trainable
from evolve.training.packing import can_pack, enable_packing, packed
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingRow, TrainingSet
from evolve.training.trainer import ScheduleCallback, Trainer, arguments_for, last_save

# Under the user's own launcher, the other processes wait while the first makes rows.
_SAMPLING_TIMEOUT = timedelta(days=7)


def check_run(start: Checkpoint, out: Path, recipe: Recipe) -> None:
    """Refuse what can be refused before rows are sampled or weights downloaded."""
    start.adapter_files()
    config = read_config(start)
    if recipe.launches:
        check_machines(recipe, out)
    else:
        check_memory(config, recipe, PassSize(), arguments_for(recipe, staging_folder(out), _SAMPLING_TIMEOUT))


def train(
    data: TrainingSet,
    start: Checkpoint,
    out: Path,
    recipe: Recipe,
    *,
    held_out: Sequence[TrainingRow] = (),
    on_step: Callable[[TrainingStep], None] = lambda step: None,
    minutes_left: float | None = None,
) -> Checkpoint:
    """Train from `start`, and write the checkpoint `out`. The same call again resumes a run that was cut off.

    If `on_step` raises, the run is saved before the exception passes on. The rate reaches zero within
    `minutes_left` from now, which unlike the recipe may differ when the run is resumed.
    """
    job = TrainingJob(
        data=data, start=start, out=out, recipe=recipe, held_out=tuple(held_out), minutes_left=minutes_left
    )
    (launch if recipe.launches else fit)(job, on_step)
    return load_checkpoint(out)


def fit(job: TrainingJob, on_step: Callable[[TrainingStep], None]) -> None:
    """This process's part of `train`."""
    data, start, out, recipe = job.data, job.start, job.out, job.recipe
    staging, config = staging_folder(out), read_config(start)
    arguments, folder = arguments_for(recipe, staging), download(start.base, start.revision)
    template, packs = Template(folder), can_pack(config)
    limit = min(recipe.max_tokens, getattr(config.get_text_config(), "max_position_embeddings", recipe.max_tokens))
    rows, held_out_rows = _encoded(data.rows, template, limit), _encoded(job.held_out, template, limit)
    origin = _origin(data, len(rows))
    recipe = fit_to_device(config, recipe, partial(_largest_pass, rows, packs), arguments)
    passes = recipe.passes or arguments.world_size
    batches = schedule(rows, recipe, passes, by_prefix=packs)
    run = digest(origin.digest, start.id, recipe.model_dump(), passes)
    recipe = fit_to_free_memory(config, recipe, _largest(batches, packs), arguments)
    if recipe != job.recipe:
        arguments = arguments_for(recipe, staging)
    needed = check_memory(config, recipe, _largest(batches, packs), arguments)

    is_main = arguments.process_index == 0
    with working_on(out) if is_main else nullcontext():
        resume = last_save(staging)
        _check_same_run(staging, run, resume, is_main)
        set_seed(recipe.seed)
        saved = resume if recipe.method == "full" else None
        model = trainable(Path(saved or folder), Checkpoint(saved) if saved else start, recipe, arguments)
        averaged = [weight for weight in model.parameters() if weight.requires_grad] if recipe.keep else []
        initial = [weight.detach().cpu().clone() for weight in averaged]  # before a resumed run loads its save
        if packs:
            enable_packing(model)
        callback = ScheduleCallback(len(batches) // passes, recipe.minutes, on_step, job.minutes_left)
        arguments.eval_on_start = bool(held_out_rows) and not resume
        trainer = Trainer(
            callback,
            model=model,
            args=arguments,
            train_dataset=batches,
            eval_dataset=shuffled_batches(held_out_rows, recipe.batch, Random(0), by_prefix=packs),
            data_collator=partial(_collate, packs),
        )
        trainer.add_callback(HeapCallback(needed))
        try:
            trainer.train(resume_from_checkpoint=resume)
        except torch.OutOfMemoryError:
            raise SetupError("Memory ran out in training. Set `recompute: true`, or lower `batch`.") from None
        if callback.interruption:
            raise callback.interruption
        for weight, before in zip(averaged, initial, strict=True):  # WiSE-FT: Wortsman et al., 2022
            weight.data.lerp_(before.to(weight.device), recipe.keep)
        if held_out_rows:
            trainer.evaluate()
        weights = staging / "weights"
        if is_main:
            shutil.rmtree(weights, ignore_errors=True)  # what a run that was cut off here left
        trainer.save_model(str(weights))

        if is_main:
            # A snapshot's folder is named for its commit, which a branch's name would not pin.
            pinned = Checkpoint(start.base, start.revision if folder == Path(start.base) else folder.name)
            base = root_of(pinned) if recipe.method == "full" else pinned
            if recipe.method == "full":
                finish_model(weights, template)
            else:
                finish_adapter(weights, model, base)
            seen = sum(map(len, batches[: trainer.state.global_step * passes]))
            lineage = Lineage(
                made_by="train",
                kind="full" if recipe.method == "full" else "adapter",
                base=base.base,
                revision=base.revision,
                parents=[start.id],
                harness=data.harness,
                data=origin,
                settings=recipe.model_dump(exclude={"version", "base", "revision", "harness"}),
                progress=_progress(trainer, callback, seen / len(rows)),
            )
            finalize(weights, out, lineage)
    trainer.accelerator.wait_for_everyone()


def _encoded(rows: Sequence[TrainingRow], template: Template, limit: int) -> list[EncodedRow]:
    """Equal prefixes are held once: ten thousand copies of a schema would take gigabytes."""
    prefixes: dict[Tokens, Tokens] = {}
    fitting = (encoded for row in rows if len(encoded := encode(row, template)) <= limit)
    return [replace(row, prefix=prefixes.setdefault(row.prefix, row.prefix)) for row in fitting]


def _collate(packs: bool, batches: list[list[EncodedRow]]) -> Any:
    return packed(*batches) if packs else padded(*batches)


def _origin(data: TrainingSet, fitting: int) -> TrainingData:
    left_out = Counter(data.left_out) + Counter(too_long=len(data.rows) - fitting)
    if not fitting:
        reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.items()) or "none"
        raise SetupError(f"There is no row to train on. Questions left out: {reasons}. See docs/training.md, Rows.")
    return TrainingData(
        dataset=data.dataset,
        public=data.public,
        rows=Counter(row.source for row in data.rows),
        left_out=left_out,
        digest=digest([astuple(row) for row in data.rows]),
    )


def _largest_pass(rows: Sequence[EncodedRow], packs: bool, recipe: Recipe) -> PassSize:
    return _largest(schedule(rows, recipe, recipe.passes or 1, by_prefix=packs), packs)


def _largest(batches: list[list[EncodedRow]], packs: bool) -> PassSize:
    def size(rows: list[EncodedRow]) -> PassSize:
        longest, scored = max(map(len, rows)), sum(len(row.target) for row in rows)
        if packs:
            prefixes = sum(map(len, {row.prefix for row in rows}))
            return PassSize(prefixes + sum(len(row.own) for row in rows), scored, longest)
        return PassSize(len(rows) * longest, len(rows) * min(scored, longest), longest)

    return max(map(size, batches), key=lambda shape: shape.tokens)


def _check_same_run(staging: Path, run: str, resume: str | None, is_main: bool) -> None:
    path, record = staging / "run.json", json.dumps({"version": 1, "run": run})
    if resume and not (path.is_file() and path.read_text() == record):
        raise SetupError(
            f"{staging} holds an unfinished run with other rows, settings or weights. "
            "Repeat that run's command, delete the folder, or give another --out."
        )
    if is_main and not resume:
        path.write_text(record)


def _progress(trainer: Trainer, callback: ScheduleCallback, epochs: float) -> TrainingProgress:
    history = trainer.state.log_history
    held_out = [round(entry["eval_loss"], 4) for entry in history if "eval_loss" in entry]
    return TrainingProgress(
        steps=trainer.state.global_step,
        epochs=round(epochs, 3),
        seconds=round(callback.seconds, 1),
        device=trainer.args.device.type,
        processes=trainer.args.world_size,
        held_out_before=held_out[0] if len(held_out) > 1 else None,
        held_out_after=held_out[-1] if held_out else None,
        losses=[round(entry["loss"], 4) for entry in history if "loss" in entry],
    )
