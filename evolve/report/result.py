"""What `eval --json` prints."""

from assistant.text import counted
from evolve.scoring import Summary


class Result(Summary):
    """The scores, with what was scored and what it cost."""

    synthetic: Summary | None
    """The synthetic cases, if any. They are in the scores above only when they are all that there is."""
    all_synthetic: bool
    dataset: str
    split: str
    harness: str
    model: str | None
    checkpoint: str | None
    drafts: list[str]
    """The files that were replayed in place of a model."""
    model_calls: int
    resumed_rows: int
    seconds: float
    rows_file: str

    def heading(self) -> list[str]:
        writer = f"Model {self.model}, checkpoint {self.checkpoint}."
        if self.drafts:
            writer = f"Replayed drafts from {', '.join(self.drafts)}: no model ran, and none could repair a draft."
        breaches = f"Breaches: {self.breaches:,}."
        if self.breaches_unjudged:
            unjudged = counted(self.breaches_unjudged, "row")
            breaches += f" The SQL of {unjudged} could not be judged, or not its filters and masks."
        size = f"{counted(self.questions, 'question')}, {counted(self.rows, 'row')}."
        if self.all_synthetic:
            size += " All are synthetic, so the scores say little about what people ask."
        elif self.synthetic:
            size += f" Apart from them: {counted(self.synthetic.questions, 'synthetic question')}."
        return [
            f"{self.dataset}, split {self.split}: {size}",
            f"Harness {self.harness}. {writer}",
            breaches,
        ]

    def costs(self) -> list[str]:
        usage, rows = self.usage, max(1, self.rows)
        return [
            f"A row took {usage.calls / rows:.2f} requests, {usage.prompt_tokens / rows:,.0f} prompt tokens "
            f"({usage.cached_tokens / rows:,.0f} cached), {usage.output_tokens / rows:,.0f} output tokens and "
            f"{self.seconds_per_row:.2f} s on average, waiting included.",
            f"Of {usage.turns:,} turns, {usage.malformed:,} broke the interface and {usage.mended:,} were mended.",
            f"This run made {counted(self.model_calls, 'model call')} in {self.seconds:,.0f} s, "
            f"and kept {counted(self.resumed_rows, 'row')} from earlier runs.",
        ]
