"""`train` beside transformers' stock Trainer, on the same rows and the same LoRA, in examples a CPU second.

OMP_NUM_THREADS=1 python benchmarks/training.py SPIDER_DATASET
"""

import argparse
import asyncio
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from transformers import (
    AutoModelForCausalLM,
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from assistant.checkpoint import Checkpoint
from assistant.harness import Harness
from assistant.models.download import download
from assistant.models.embedded.template import Template
from assistant.models.embedded.weights import fitting_dtype
from evolve.datasets import Dataset
from evolve.scoring import Scorer
from evolve.training.batches import encode, schedule
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingSet
from evolve.training.run import train
from evolve.training.sampling import make_rows

RECIPE = Recipe.load("starter").overridden(epochs=1)


def sample(folder: Path, databases: int) -> TrainingSet:
    """A batch of questions from each of some databases, which is what a step of a whole run sees."""
    dataset, random = Dataset.load(folder), Random(0)
    cases = list(dataset.cases("learn"))
    chosen = list(dict.fromkeys(case.database for case in random.sample(cases, len(cases))))[:databases]
    batches = (random.sample([case for case in cases if case.database == name], RECIPE.batch) for name in chosen)
    return asyncio.run(
        make_rows(Scorer(dataset), Harness.load("starter"), [case for batch in batches for case in batch])
    )


def stock(data: TrainingSet, model: str, out: Path, stamps: list[float]) -> None:
    """It is given the rows a database at a time, which spares it most padding."""
    import peft  # only once hub kernels are forbidden

    class Stamping(TrainerCallback):
        def on_step_end(self, *_, **__):
            stamps.append(time.process_time())

    folder, dtype = download(model), fitting_dtype(torch.device("cpu"))
    template, examples = Template(folder), []
    for row in (encode(row, template) for row in data.rows):
        tokens = [*row.prefix, *row.own, row.target[-1]]
        examples.append({"input_ids": tokens, "labels": [-100] * (len(tokens) - len(row.target)) + list(row.target)})
    lora = peft.LoraConfig(r=RECIPE.rank, lora_alpha=RECIPE.rank, target_modules="all-linear", task_type="CAUSAL_LM")
    arguments = TrainingArguments(
        str(out),
        use_cpu=True,
        bf16=dtype == torch.bfloat16,
        per_device_train_batch_size=RECIPE.batch,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        save_strategy="no",
        disable_tqdm=True,
    )
    lora_model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(folder, dtype=dtype), lora)
    trainer = Trainer(lora_model, arguments, DataCollatorForSeq2Seq(template.tokenizer), examples, callbacks=[Stamping])
    trainer.remove_callback(PrinterCallback)
    trainer.train()


def main(dataset: Path, model: str, steps: int) -> None:
    data = sample(dataset, steps + 1)
    ours: list[float] = []
    theirs: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        # Ours goes first, so that the stock trainer too gains from the allocator's settings.
        train(data, Checkpoint(model), Path(folder, "ours"), RECIPE, on_step=lambda _: ours.append(time.process_time()))
        stock(replace(data, rows=in_our_order(data, model)), model, Path(folder, "stock"), theirs)
    # The first step warms up, and is not counted.
    rates = [steps * RECIPE.batch / (stamps[-1] - stamps[0]) for stamps in (ours, theirs)]
    print(f"{model}, {steps} steps of {RECIPE.batch} rows")
    print(f"rolesql {rates[0]:.2f}, stock {rates[1]:.2f} examples a second: {rates[0] / rates[1]:.1f} times")


def in_our_order(data: TrainingSet, model: str) -> tuple:
    template = Template(download(model))
    encoded = [encode(row, template) for row in data.rows]
    rows = dict(zip(encoded, data.rows, strict=True))
    return tuple(rows[row] for batch in schedule(encoded, RECIPE, 1, by_prefix=True) for row in batch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=8)
    main(**vars(parser.parse_args()))
