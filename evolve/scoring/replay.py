"""Recorded drafts in the place of a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from assistant.errors import SetupError
from assistant.models.protocol import Completion, Model, ModelResponse, Request
from evolve.datasets import Case, Dataset, Row
from evolve.digest import digest
from policy.files import read_text


class Replay:
    """Files in Spider's prediction format. Line N answers record N of the source file, and each file is one sample."""

    def __init__(self, paths: Sequence[Path], dataset: Dataset, cases: Iterable[Case]) -> None:
        sources = sorted({case.file for case in cases})
        if len(sources) != 1:
            raise SetupError(f"Drafts follow one file, and these questions come from {sources}. Give one --split.")
        self._samples = [_lines(path, sources[0], dataset.manifest.records[sources[0]]) for path in paths]
        self.samples = len(paths)
        self.identity = f"drafts {digest(self._samples)}"

    def model_for(self, case: Case, row: Row) -> Model:
        # Spider's own gold files end each line with a tab and the database.
        drafts = [lines[row.record].removesuffix(f"\t{case.database}") for lines in self._samples]
        return _ReplayedModel(self.identity, drafts)


def _lines(path: Path, source: str, records: int) -> list[str]:
    lines = [line.strip() for line in read_text(path).removesuffix("\n").split("\n")]
    while len(lines) > records and not lines[-1]:
        lines.pop()
    if len(lines) != records:
        raise SetupError(
            f"{path} has {len(lines):,} lines, and {source}, where these questions come from, has {records:,} records. "
            "Give one statement a line, in that file's order, or choose another --split."
        )
    return lines


@dataclass(frozen=True)
class _ReplayedModel:
    """The greedy request gets the first draft, and the request for samples gets the others."""

    identity: str
    drafts: list[str]
    takes_grammar: bool = False

    async def complete(self, request: Request) -> ModelResponse:
        return ModelResponse(tuple(map(Completion, self.drafts[1:] if request.temperature else self.drafts[:1])))

    async def healthy(self) -> bool:
        return True

    async def close(self) -> None:
        pass
