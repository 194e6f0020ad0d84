"""`harness.yaml`: which stages run, and their parameters. Authorization is not among them: it always runs."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from assistant.harness.confidence.model import Signal, probability, surprise

SchemaFormat = Literal["compact", "ddl", "outline"]
ReplyFormat = Literal["bare", "fenced", "tool"]


class _Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class LinkSettings(_Parameters):
    schema_tokens: int = Field(default=6000, ge=50)
    value_tokens: int = Field(default=0, ge=0)
    recall: int = Field(default=3, ge=0, le=20)
    descriptions: int = Field(default=0, ge=0, le=20)
    periods: bool = False


class DraftSettings(_Parameters):
    schema_format: SchemaFormat = "ddl"
    reply_format: ReplyFormat = "fenced"
    lower_case: bool = False
    list_keys: bool = False
    today: bool | Literal["auto"] = True
    attributes: bool | Literal["auto"] = True
    prefill: str = ""
    stop: Annotated[str, Field(min_length=1)] | None = None
    grammar: bool = False
    samples: int = Field(default=1, ge=1, le=32)
    temperature: float = Field(default=0.8, gt=0, le=2)
    max_tokens: int = Field(default=512, ge=16)

    @model_validator(mode="after")
    def _prefill_is_sql(self) -> Self:
        if self.prefill and self.reply_format != "bare":
            raise ValueError("`prefill` begins the SQL itself, so it needs `reply_format: bare`")
        return self


class ActSettings(_Parameters):
    turns: int = Field(default=10, ge=1, le=30)


class EvidenceSettings(_Parameters):
    conditions: bool = True
    literals: bool = True
    joins: bool = True
    mentions: bool = True


class VerifySettings(_Parameters):
    rules: bool = True
    repairs: int = Field(default=2, ge=0, le=5)


class VoteSettings(_Parameters):
    confident: float = Field(default=0.7, ge=0, le=1)
    refuse_above: float = Field(default=0.2, ge=0, le=1)


class ConfidenceSettings(_Parameters):
    unsure_below: float = Field(default=0.6, ge=0, le=1)
    weights: dict[Signal, FiniteFloat] | None = None
    """None stands for the default weights."""
    fitted_for: str | None = None
    """The identity of the model, on its back end, whose answers the weights were fitted to."""
    wrong_budget: float | None = Field(default=None, gt=0, lt=1)
    """The share of wrong answers that the threshold was fitted to stay under. The nightly job fits to it again."""

    @classmethod
    def by_likelihood(cls, least: float) -> Self:
        """Holds back just the answers whose draft is less likely than `least`."""
        weights: dict[Signal, float] = {"bias": 2.5, "surprise": -1.5}
        return cls(
            unsure_below=probability({"bias": 1, "surprise": surprise(math.log(least))}, weights), weights=weights
        )


class Stages(_Parameters):
    """A stage that is left out does not run. `act` takes the place of drafting, and uses `draft`'s formats."""

    link: LinkSettings | None = None
    draft: DraftSettings = DraftSettings()
    act: ActSettings | None = None
    evidence: EvidenceSettings | None = None
    verify: VerifySettings | None = None
    vote: VoteSettings | None = None
    confidence: ConfidenceSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_likelihood_threshold(cls, written: Any) -> Any:
        """Stored harnesses have `vote.unsure_below`, a threshold on likelihood alone."""
        if not (isinstance(written, dict) and isinstance(written.get("vote"), dict)):
            return written
        vote = dict(written["vote"])
        if (least := vote.pop("unsure_below", 0)) == 0:
            return {**written, "vote": vote}
        if written.get("confidence") is not None:
            raise ValueError("the `confidence` stage has its own `unsure_below`: remove `vote.unsure_below`")
        if not (isinstance(least, int | float | str) and 0 < float(least) <= 1):  # YAML reads 1e-4 as text
            raise ValueError("`vote.unsure_below` must be a number from 0 to 1")
        return {**written, "vote": vote, "confidence": ConfidenceSettings.by_likelihood(float(least))}

    @model_validator(mode="after")
    def _samples_are_used(self) -> Self:
        if self.draft.samples > 1 and (self.vote is None or self.act is not None):
            raise ValueError("several samples need the `vote` stage and no `act` stage: set `draft.samples` to 1")
        return self


class HarnessFile(_Parameters):
    version: Literal[1]
    stages: Stages
