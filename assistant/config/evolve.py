"""The `evolve` section of rolesql.yaml. It is here so that every command checks the whole file."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationInfo, field_validator, model_validator

from assistant.config.fields import Arguments, Command, ConfigPath, Section
from assistant.config.model import ModelSettings

EditorName = Literal["structure", "memory", "library", "prompt", "code"]


class Mode(StrEnum):
    full = "full"
    harness_only = "harness-only"
    model_only = "model-only"
    latest_only = "latest-only"

    @classmethod
    def _missing_(cls, value: object) -> "Mode | None":
        """Also `harness_only`, and `harness`."""
        word = str(value).lower().replace("_", "-")
        return next((mode for mode in cls if mode in (word, f"{word}-only")), None)

    @property
    def edits(self) -> bool:
        return self is not Mode.model_only

    @property
    def trains(self) -> bool:
        return self is not Mode.harness_only

    @property
    def looks_back(self) -> bool:
        return self is not Mode.latest_only


class Questions(Section):
    """The most questions that each step uses."""

    warm_start: NonNegativeInt = 0
    diagnose: PositiveInt = 100
    select: PositiveInt = 600
    adapt: PositiveInt = 500
    test: PositiveInt = 1000


class GateSettings(Section):
    margin: float = Field(default=0.01, ge=0, le=1)
    safe_deny_budget: float = Field(default=0.03, ge=0, le=1)


class AgentSettings(Section):
    """A coding agent's command, and what it may reach besides the system's programs."""

    command: Command = Field(min_length=1)
    reads: tuple[ConfigPath, ...] = ()
    environment: tuple[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], ...] = ()
    """The names of the variables that it is passed."""
    network: bool = False
    minutes: PositiveFloat = 10


class EvolveSettings(Section):
    folder: ConfigPath = Field(default=Path(".rolesql/evolve"), validate_default=True)
    role: str | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)
    languages: tuple[Annotated[str, Field(pattern=r"^\w[\w ()-]{1,40}$")], ...] = ("English",)
    """In which the editing model words composed questions."""
    general: ConfigPath | None = None
    """A public data set, whose rows are mixed into training."""

    mode: Mode = Mode.full
    rounds: NonNegativeInt = 4
    patience: PositiveInt = 2
    minutes: PositiveFloat | None = None
    model_calls: PositiveInt | None = None

    hypotheses: int = Field(default=8, ge=1, le=64)
    questions: Questions = Questions()
    seed: int = 0
    editor: ModelSettings | Literal[False] | None = None
    """Unless it is false, a run without a data set chooses one to word questions. Only a named one edits harnesses."""
    agent: AgentSettings | None = None
    editors: tuple[EditorName, ...] = ()
    """By default, all that can work."""
    side_by_side: PositiveInt = 4
    strategy: bool = False

    training: dict[str, Any] = Field(default_factory=dict)
    """The keys of a training recipe, which `evolve run` checks."""
    keep_checkpoints: NonNegativeInt = 6
    free_gpu: Arguments = ()
    restore_gpu: Arguments = ()

    gate: GateSettings = GateSettings()
    publish: Literal["on_approval", "at_once"] = "on_approval"

    @field_validator("editor", mode="before")
    @classmethod
    def _a_model_unless_off(cls, value: Any, info: ValidationInfo) -> Any:
        """Checked apart, since an error within a union would name pydantic's own types."""
        return value if value is None or value is False else ModelSettings.model_validate(value, context=info.context)

    @field_validator("languages", mode="before")
    @classmethod
    def _one_or_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _editors_can_work(self) -> Self:
        if "prompt" in self.editors and not self.editor:
            raise ValueError("the prompt editor needs an editing model: set `editor`")
        if "code" in self.editors and not (self.editor or self.agent):
            raise ValueError("the code editor needs an editing model or a coding agent: set `editor` or `agent`")
        return self

    @model_validator(mode="after")
    def _gpu_commands_are_paired(self) -> Self:
        if bool(self.free_gpu) != bool(self.restore_gpu):
            raise ValueError("give both `free_gpu` and `restore_gpu`, or neither")
        return self
