"""The one clock of a run: it sets the rate, and says when to save and when to stop."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import TrainerCallback

from assistant.errors import SetupError
from evolve.training.step import Step

SAVE_SECONDS = 180.0
_WORK_PER_SAVE = 9  # a large model's save takes minutes, and may take a tenth of the run
_WARM_UP, _LONGEST_WARM_UP = 0.03, 0.3
_WARM_UP_STEPS = 10  # a new optimiser's first steps move every weight by the whole rate, and undo earlier training


class Interrupted(Exception):
    """Another process of the run was told to stop."""


class Clock(TrainerCallback):  # type: ignore[misc]
    """The run is as far along as its steps or its time, whichever is further, so a budget too ends at rate zero."""

    def __init__(self, steps: int, minutes: float | None, on_step: Callable[[Step], None]) -> None:
        self._steps = steps
        self._budget = minutes * 60 if minutes else math.inf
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

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._started = self._started or time.monotonic() - self.seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds = self._read(args.device)
        control.should_training_stop |= self._share(state.global_step) >= 1
        control.should_save = self.seconds >= self._due and not control.should_training_stop

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        now = self._read(args.device)
        self._due = now + max(SAVE_SECONDS, _WORK_PER_SAVE * (now - self.seconds))

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        for key, name in {"loss": "loss", "grad_norm": "gradient", "eval_loss": "held-out loss"}.items():
            if not math.isfinite(logs.get(key, 0)):
                raise SetupError(f"The {name} is {logs[key]} at step {state.global_step}. Try a lower --rate.")
        if "loss" in logs:
            state.log_history[-1]["seconds"] = self.seconds  # the history is saved, so a resumed run knows its age
            try:
                self._on_step(Step(state.global_step, logs["loss"], self._share(state.global_step), self.seconds))
            except Exception as error:
                self.interruption = error
            if _anywhere(self.interruption is not None, args.device):
                self.interruption = self.interruption or Interrupted()
                control.should_save = control.should_training_stop = True

    def _read(self, device: Any) -> float:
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
