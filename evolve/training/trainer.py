"""transformers' Trainer, set up to take whole batches in a given order, on a schedule of steps or of time."""

import math
import os
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from transformers import TrainerCallback

from assistant.errors import SetupError
from assistant.models.embedded.weights import fitting_dtype
from evolve.training.job import TrainingStep
from evolve.training.recipe import Recipe

SAVE_SECONDS = 180.0
_WORK_PER_SAVE = 9  # a large model's save takes minutes, and may take a tenth of the run
_WARM_UP, _LONGEST_WARM_UP = 0.03, 0.3
_WARM_UP_STEPS = 10  # a new optimiser's first steps move every weight by the whole rate, and undo earlier training
_JOIN_TIMEOUT = timedelta(hours=1)  # one machine may have to download the model first


class Interrupted(Exception):
    """Another process of the run was told to stop."""


class ScheduleCallback(TrainerCallback):  # type: ignore[misc]
    """The run is as far along as its steps or its time, whichever is further, so a budget too ends at rate zero."""

    def __init__(
        self,
        steps: int,
        minutes: float | None,
        on_step: Callable[[TrainingStep], None],
        minutes_left: float | None = None,
    ) -> None:
        self._steps = steps
        self._budget = minutes * 60 if minutes else math.inf
        self._left = math.inf if minutes_left is None else max(minutes_left * 60, 1.0)
        self._on_step = on_step
        self._started = self._due = self.seconds = 0.0
        self.interruption: Exception | None = None
        """What `on_step` raised. The run has then been saved and stopped."""

    def rate(self, done: int) -> float:
        """The share of the full rate for the step after `done`: a short climb, then a straight fall."""
        share = self._share(done)
        next_share = max(self._share(done + 1), share + share / max(done, 1))
        climb = min(max(_WARM_UP, _WARM_UP_STEPS * next_share / (done + 1)), _LONGEST_WARM_UP)
        return max(0.0, min(next_share / climb, (1 - share) / (1 - climb), 1.0))

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds = max((entry.get("seconds", 0.0) for entry in state.log_history), default=0.0)
        self._due = self.seconds + SAVE_SECONDS
        self._budget = min(self._budget, self.seconds + self._left)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._started = self._started or time.monotonic() - self.seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds = self._elapsed(args.device)
        control.should_training_stop |= self._share(state.global_step) >= 1
        control.should_save = self.seconds >= self._due and not control.should_training_stop

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        now = self._elapsed(args.device)
        self._due = now + max(SAVE_SECONDS, _WORK_PER_SAVE * (now - self.seconds))

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        for key, name in {"loss": "loss", "grad_norm": "gradient", "eval_loss": "held-out loss"}.items():
            if not math.isfinite(logs.get(key, 0)):
                raise SetupError(f"The {name} is {logs[key]} at step {state.global_step}. Try a lower --rate.")
        if "loss" in logs:
            state.log_history[-1]["seconds"] = self.seconds  # the history is saved, so a resumed run knows its age
            try:
                self._on_step(
                    TrainingStep(state.global_step, logs["loss"], self._share(state.global_step), self.seconds)
                )
            except Exception as error:
                self.interruption = error
            if _anywhere(self.interruption is not None, args.device):
                self.interruption = self.interruption or Interrupted()
                control.should_save = control.should_training_stop = True

    def _elapsed(self, device: Any) -> float:
        seconds = torch.tensor(time.monotonic() - self._started, device=device)
        if torch.distributed.is_initialized():
            torch.distributed.broadcast(seconds, 0)  # every process must decide alike
        return float(seconds)

    def _share(self, done: int) -> float:
        return min(1.0, max(done / self._steps, self.seconds / self._budget))


def _anywhere(condition: bool, device: Any) -> bool:
    """In any process. One that stopped alone would leave the others waiting for it."""
    count = torch.tensor(int(condition), device=device)
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(count)
    return bool(count)


class Trainer(transformers.Trainer):  # type: ignore[misc]
    def __init__(self, callback: ScheduleCallback, **options: Any) -> None:
        super().__init__(callbacks=[callback], **options)
        self.remove_callback(transformers.PrinterCallback)
        self._callback = callback

    def get_train_dataloader(self) -> Any:
        return self._loader(self.train_dataset)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        return self._loader(self.eval_dataset)

    def _loader(self, batches: Any) -> Any:
        """The stock loader takes any folder named `datasets` on the import path for Hugging Face's library."""
        return self.accelerator.prepare(DataLoader(batches, batch_size=1, collate_fn=self.data_collator))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        """A whole model comes loaded, since Qwen3.5 is saved under names that the stock loader would skip."""
        if not isinstance(self.model, transformers.PreTrainedModel):
            super()._load_from_checkpoint(resume_from_checkpoint, model)

    def _save_rng_state(self, output_dir: str) -> None:
        """Each process writes one, and the first must not go on to declare the save whole before the others have."""
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        # A lambda, since the scheduler would save a bound method's attributes.
        self.lr_scheduler = LambdaLR(optimizer or self.optimizer, lambda done: self._callback.rate(done))
        return self.lr_scheduler


def arguments_for(recipe: Recipe, staging: Path, join_timeout: timedelta = _JOIN_TIMEOUT) -> Any:
    """The first call joins this process to the others, if there are any, and says how long it will wait for them."""
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    if recipe.shard and (device.type == "cpu" or processes == 1):
        raise SetupError("`shard` needs several GPUs, with one process for each. Set `processes` to their number.")
    passes, odd = divmod(recipe.passes or processes, processes)
    if odd:
        raise SetupError(
            f"{processes} processes cannot share {recipe.passes} `passes`. Give a multiple of {processes}."
        )
    dtype = getattr(torch, recipe.dtype) if recipe.dtype else fitting_dtype(device)
    # FSDP recomputes by itself, without gathering the weights a second time.
    sharding = {"activation_checkpointing": recipe.recompute, "cpu_ram_efficient_loading": True}
    arguments = transformers.TrainingArguments(
        output_dir=str(staging),
        use_cpu=device.type == "cpu",
        bf16=dtype == torch.bfloat16,
        fsdp=recipe.shard or None,
        fsdp_config=sharding if recipe.shard else None,
        # Or each GPU would keep the whole gradient between the passes of a step.
        accelerator_config={"gradient_accumulation_kwargs": {"sync_each_batch": recipe.shard}},
        activation_checkpointing=recipe.recompute and not recipe.shard,
        ddp_timeout=int(join_timeout.total_seconds()),
        ddp_backend="gloo" if processes > 1 and device.type == "cpu" else None,
        ddp_find_unused_parameters=False,
        # To the trainer, one of our batches is one example.
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        gradient_accumulation_steps=passes,
        num_train_epochs=1,
        label_names=["labels"],
        learning_rate=recipe.rate,
        adam_beta2=0.99,
        optim="adamw_8bit" if recipe.method == "qlora" else "adamw_torch_fused",
        seed=recipe.seed,
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="no",
        save_total_limit=1,
        prediction_loss_only=True,
        disable_tqdm=True,
        report_to="none",
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel would cut a batch's indices in pieces
    arguments.mixed_precision = "bf16" if arguments.bf16 else "no"  # or the user's accelerate config would decide
    return arguments


def last_save(staging: Path) -> str | None:
    """The trainer writes its state last, so a save that has one is whole."""
    states = (state for state in staging.glob("checkpoint-*/trainer_state.json") if state.stat().st_size)
    return max((str(state.parent) for state in states), key=lambda name: int(name.rpartition("-")[2]), default=None)
