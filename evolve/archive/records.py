"""What the archive records. Each step of a round ends in one of these, so a round resumes at the first one missing."""

from datetime import UTC, datetime
from itertools import product
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from assistant.config.evolve import Mode
from evolve.scoring.summary import Scores

Directive = Literal["exploit", "explore", "retest", "avoid"]
StoredFiles = Literal["adapter", "whole"] | None
"""What the archive holds of a checkpoint: nothing, for a model that is only named."""


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class Pair(FrozenModel):
    """A harness with a checkpoint, by their ids."""

    harness: str
    checkpoint: str

    def __str__(self) -> str:
        return f"{self.harness[:6]}+{self.checkpoint[:6]}"


class Record(FrozenModel):
    """One JSON file in the folder `table`, which is also its name in SQL."""

    table: ClassVar[str]
    round: int
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def key(self) -> str:
        return str(self.round)


class Run(Record):
    """One `evolve run`, however often it was resumed. `round` is its first."""

    table = "runs"
    number: int
    dataset: str
    ended: Literal["rounds", "patience", "time"] | None = None

    @property
    def key(self) -> str:
        return str(self.number)


class Weights(Record):
    """A checkpoint's lineage. It outlives the checkpoint's files."""

    table = "checkpoints"
    id: str
    origin: Literal["given", "warm start", "adapted", "merged"]
    parents: tuple[str, ...] = ()
    harness: str | None = None
    """The one that it was trained under."""
    rows: int = 0
    files: StoredFiles
    base: str
    """A hub name, a folder, or the id of a whole model in this archive."""
    revision: str | None

    @property
    def key(self) -> str:
        return self.id


class Score(Record):
    """A pair's scores on the largest part of a split that a round tried it on."""

    table = "scores"
    pair: Pair
    split: str
    synthetic: bool
    questions: int
    breaches: int
    scores: Scores
    scoring: str
    """The folder of its rows, which is the column `scoring` of `outcomes`."""
    calls: int
    """The requests that its rows made, cached or not."""

    @property
    def key(self) -> str:
        return self.key_of(self.round, self.pair, self.split, self.synthetic)

    @staticmethod
    def key_of(round: int, pair: Pair, split: str, synthetic: bool) -> str:
        return f"{round}-{pair.harness}-{pair.checkpoint}-{split}{'-synthetic' * synthetic}"


class Cost(Record):
    """What a step has spent, over all attempts."""

    table = "costs"
    step: str
    seconds: float = 0
    model_calls: int = 0

    @property
    def key(self) -> str:
        return f"{self.round}-{self.step}"


class Speed(Record):
    """The machine's, as last measured before a round was sized. The slowest model counts."""

    table = "speeds"
    question_seconds: float
    load_seconds: float


class RoundStart(Record):
    """What a round began with. That of round 0 holds the anchor."""

    table = "openings"
    mode: Mode
    current: Pair


class RedactedCase(FrozenModel):
    """A `learn` question as editors see it. It holds no value and no name that some role may not read."""

    database: str
    question: str
    gold: str
    kind: str | None
    """How it failed; None if it did not."""
    draft: str = ""
    trace: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    """What the gold SQL reads, as table.column."""
    unread: tuple[str, ...] = ()
    """Those that the draft does not."""
    joins: tuple[tuple[str, str], ...] = ()
    """The columns that the gold SQL equates, where the draft lacks one of them."""
    recalled: tuple[str, ...] = ()
    """The playbook's entries that were in its prompt."""


class Credit(FrozenModel):
    """How many questions an entry of a playbook has helped and harmed."""

    helped: int = 0
    harmed: int = 0


class Evidence(Record):
    """The diagnosis of the current pair, which all editors share."""

    table = "evidence"
    rows: int = 0
    failures: dict[str, int] = {}
    timr: float = 0
    sightings: tuple[RedactedCase, ...] = ()
    """The questions that it was diagnosed on."""
    credits: dict[str, Credit] = {}
    """For each entry of a playbook, the questions that it has helped and harmed in all rounds so far."""
    public: bool
    same_databases: bool
    """Whether `select` asks about the databases of `learn`. If not, what holds for one database is of no use."""
    summary: str = ""
    """The curator's, which it adds before editors read this."""
    principles: tuple[str, ...] = ()
    """The strategy's, for editors. They are added then too."""

    def share(self, kinds: tuple[str, ...]) -> float:
        """Of all failures."""
        return sum(self.failures.get(kind, 0) for kind in kinds) / max(1, sum(self.failures.values()))


class Idea(FrozenModel):
    """One change that an editor could make."""

    editor: str
    part: str
    change: str
    targets: tuple[str, ...]
    """The kinds of failure that it might repair."""

    def __str__(self) -> str:
        return f"{self.part}: {self.change}"

    @property
    def area(self) -> str:
        """Its editor, with the stage or the file that it changes."""
        return f"{self.editor} {self.part.partition('.')[0]}"


class Strategy(Record):
    """The principles that a round's curator and editors work by. Each round revises those of the one before."""

    table = "strategies"
    curator: tuple[str, ...]
    editors: tuple[str, ...]
    weights: dict[str, float] = {}
    """For an editor, or an area of one, what the weight of its ideas is multiplied by."""
    error: str = ""
    """Why the editing model's wording was not used."""

    def weight(self, idea: Idea) -> float:
        return self.weights.get(idea.area, self.weights.get(idea.editor, 1))


class Hypothesis(FrozenModel):
    base: str
    ideas: tuple[Idea, ...]
    directive: Directive
    reason: str

    def __str__(self) -> str:
        return "; ".join(map(str, self.ideas))


class Curation(Record):
    """The hypotheses that a round tries."""

    table = "curations"
    summary: str
    hypotheses: tuple[Hypothesis, ...]
    error: str = ""
    """Why the editing model's advice was not used."""
    principles: tuple[str, ...] = ()
    """For editors."""

    def for_editors(self, evidence: Evidence) -> Evidence:
        """The evidence as editors get it."""
        return evidence.model_copy(update={"summary": self.summary, "principles": self.principles})


class Candidate(Record):
    """What became of one hypothesis."""

    table = "candidates"
    slot: int
    hypothesis: Hypothesis
    checkpoint: str
    child: str | None = None
    error: str = ""
    gain: float | None = None
    """Its fitness less its base's, under `checkpoint`, on the `questions` that it lasted for."""
    questions: int = 0
    merit: float | None = None
    """Its fitness on the race's first questions, which are the same in every round."""
    solved: tuple[str, ...] = ()
    """Those of them that it got right for every caller."""

    @property
    def key(self) -> str:
        return f"{self.round}-{self.slot}"

    @property
    def is_edit(self) -> bool:
        """Older archives also hold, as candidates of the editor `race`, what is now a ThresholdFit."""
        return all(idea.editor != "race" for idea in self.hypothesis.ideas)

    @property
    def result(self) -> str:
        if self.gain is None:
            return f"It failed: {self.error}" if self.error else "It has not been scored."
        return f"It changed fitness by {self.gain * 100:+.1f} points."


class Screening(Record):
    """The harnesses of the round's best children."""

    table = "screenings"
    best: tuple[str, ...]


class Inheritance(Record):
    """The pairs that enter the round's race."""

    table = "inheritances"
    pairs: tuple[Pair, ...]
    errors: tuple[str, ...] = ()


class Selection(Record):
    """The pair that won the round's race."""

    table = "selections"
    pair: Pair


class Adaptation(Record):
    """The selected pair after training under its harness."""

    table = "adaptations"
    pair: Pair | None = None
    error: str = ""
    best: Pair
    """The better of it and the selected pair."""


class ThresholdFit(Record):
    """The round's winner, and the pair that goes to the gate: the same, or with its `confidence` stage fitted."""

    table = "fits"
    winner: Pair
    pair: Pair
    unsure_below: float | None = None
    """None if this step changed nothing."""
    gain: float = 0
    """In fitness, on all of `select`."""


class GateDecision(Record):
    """What the gate made of the round's best pair."""

    table = "decisions"
    challenger: Pair
    incumbent: Pair
    verdict: Literal["promoted", "rejected", "inconclusive", "no challenge"]
    reasons: tuple[str, ...]
    approvable: bool = False
    """Not promoted, and offered to an admin all the same."""
    needs: int = 0
    shard: int | None = None
    alpha: float | None = None
    gain: float | None = None
    p: float | None = None
    newly_failing: tuple[str, ...] = ()
    shown: dict[str, str] = {}
    """The questions of some of those, as every role may see them."""


class Round(Record):
    """A finished round. Round 0 is where evolution began."""

    table = "rounds"
    best: Pair
    release: str = ""
    """What was offered to the service."""


class Attribution(Record):
    """The four pairs of old and new halves were scored on `split`."""

    table = "attributions"
    old: Pair
    new: Pair
    split: str

    @property
    def pairs(self) -> list[Pair]:
        """With neither half new, the harness, the weights, and both. There are none if nothing has changed."""
        halves = product((self.old.checkpoint, self.new.checkpoint), (self.old.harness, self.new.harness))
        return [Pair(harness=harness, checkpoint=weights) for weights, harness in halves if self.old != self.new]


KINDS: tuple[type[Record], ...] = tuple(Record.__subclasses__())
