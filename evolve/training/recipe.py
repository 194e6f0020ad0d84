"""How to train: the settings of a run, and the file that holds them."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, field_validator, model_validator

from assistant.config.fields import Section
from assistant.config.model import HarnessName, ModelName
from assistant.errors import BadRequest, SetupError
from policy import PolicyError
from policy.files import load_yaml, read_text, validate

_BUILT_IN = Path(__file__).parent / "recipes"

Method = Literal["lora", "qlora", "full"]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Recipe(Section):
    version: Literal[1] = 1
    base: ModelName | None = None
    """The model that the recipe is meant for. `rolesql train` starts from it unless told otherwise."""
    revision: str | None = None
    harness: HarnessName | None = None

    samples: int = Field(default=3, ge=0, le=32)
    """Tries at each question, of which the first that is right is learned."""
    gold: bool = True
    """Whether a question that no try solved is learned from its gold SQL."""
    repairs: float = Field(default=0, ge=0, le=1)
    """The share of gold queries that are learned as the repair of a draft with a made-up mistake."""
    held_out: NonNegativeInt = 48
    """Questions of `select`, on whose gold SQL the loss is measured before and after."""

    method: Method = "lora"
    rank: int = Field(default=16, ge=1, le=512)
    rate: _Positive = 2e-4
    epochs: float = Field(default=1, gt=0, le=1000)
    minutes: _Positive | None = None
    """The rate reaches zero, and the run ends, at this much training or at `epochs`, whichever comes first."""
    keep: float = Field(default=0, ge=0, lt=1)
    """The share of the starting adapter in a weighted average with the trained one, which then forgets less."""
    batch: PositiveInt = 8
    """Rows in one pass through the model."""
    passes: PositiveInt | None = None
    """Passes in one step, over all processes together. By default, one for each process."""
    max_tokens: PositiveInt = 8192
    """Longer rows are left out."""
    dtype: Literal["float32", "bfloat16", "int8"] | None = None
    """`int8` is that of the frozen matrices alone, on an x86 CPU."""
    cpu_gib: _Positive | None = None
    """The most memory that a run on a CPU may plan for."""
    recompute: bool = False
    """Whether to compute activations again when going backward, which saves most of their memory."""
    shard: bool = False
    """Whether to spread the weights and the optimiser over the GPUs, with FSDP."""
    seed: NonNegativeInt = 0

    # Where it runs. These stay out of a dump, and so out of the lineage: a command may hold a key.
    processes: PositiveInt = Field(default=1, exclude=True)
    """On each machine, one for each GPU."""
    machines: tuple[str, ...] = Field(default=(), exclude=True, repr=False)
    """For each, the command that starts rolesql's Python there. By default, this machine alone."""
    meet_at: str | None = Field(default=None, exclude=True, repr=False)
    """The first machine's HOST:PORT, at which the others find it."""

    @property
    def launches(self) -> bool:
        """Whether training runs in other processes than this, which it does not if a launcher started this one."""
        return bool(self.machines or self.processes > 1) and "LOCAL_RANK" not in os.environ

    @field_validator("machines")
    @classmethod
    def _commands(cls, machines: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(shlex.split, machines)):
            raise ValueError("give a command for each, such as `ssh gpu1 /opt/rolesql/bin/python`")
        return machines

    @field_validator("meet_at")
    @classmethod
    def _address(cls, address: str | None) -> str | None:
        host, _, port = (address or "").rpartition(":")
        if address is not None and not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise ValueError("write it as HOST:PORT, such as gpu1:29500")
        return address

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not (self.samples or self.gold):
            raise ValueError("with `samples: 0` and `gold: false` there is nothing to learn from")
        if self.shard and self.method == "qlora":
            raise ValueError("`shard` is for methods lora and full")
        if self.keep and (self.method == "full" or self.shard):
            raise ValueError("`keep` is for methods lora and qlora, without `shard`")
        if self.dtype == "int8" and self.method != "lora":
            raise ValueError("`dtype: int8` is for method lora")
        if len(self.machines) > 1 and not self.meet_at:
            raise ValueError("several `machines` need `meet_at`, the first one's HOST:PORT")
        if (self.passes or 0) % (processes := self.processes * max(1, len(self.machines))):
            raise ValueError(f"{processes} processes cannot share {self.passes} `passes`: give a multiple")
        return self

    def overridden(self, **settings: object) -> "Recipe":
        """A copy with those of the settings that are not None."""
        given = {name: value for name, value in settings.items() if value is not None}
        try:
            return Recipe.model_validate(dict(self) | given)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadRequest(f"{''.join(f'--{name}: ' for name in first['loc'])}{first['msg']}.") from None

    @classmethod
    def load(cls, where: str | Path) -> "Recipe":
        """Read a file, or a built-in recipe by its name."""
        names = sorted(file.stem for file in _BUILT_IN.glob("*.yaml"))
        path = _BUILT_IN / f"{where}.yaml" if where in names else Path(where)
        if not path.is_file():
            raise SetupError(f"{where} is not a recipe: name a YAML file, or one of {', '.join(names)}.")
        try:
            return validate(cls, load_yaml(read_text(path), str(where)), str(where), {"folder": path.absolute().parent})
        except PolicyError as error:
            raise SetupError(str(error)) from None
