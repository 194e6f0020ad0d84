"""Which split each question is in, and what the gate has spent. It outlives runs, and rebuilt data sets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from assistant.errors import SetupError
from evolve.archive.files import write_file
from evolve.datasets import Case
from evolve.digest import digest

ALPHAS = (0.025, 0.015, 0.005, 0.005)
"""One error budget, for up to four shards."""
SHARD_QUESTIONS = 400
"""Questions are cut into as many shards as have this many. Smaller ones would miss a gain of five points."""


class Shard(BaseModel):
    number: int
    budget: int
    alpha: float
    clusters: frozenset[str]
    spent_on: str | None = None
    passed: bool | None = None


class _Book(BaseModel):
    version: Literal[1] = 1
    databases: set[str] = set()
    places: dict[str, str] = {}
    """The split of each cluster that has ever been seen."""
    shards: list[Shard] = []


class Ledger:
    """Without a `path` nothing is kept, as in a simulation."""

    def __init__(self, cases: Sequence[Case], path: Path | None = None) -> None:
        self._path = path
        try:
            self._book = book = _Book.model_validate_json(path.read_bytes()) if path and path.exists() else _Book()
        except ValidationError:
            raise SetupError(f"{path} is damaged, or from a newer rolesql. Restore it from a backup.") from None
        real = {case.cluster for case in cases if not case.synthetic}
        self._cases = [case for case in cases if not (case.synthetic and case.cluster in real)]
        for case in self._cases:
            is_news = case.database in book.databases and not case.synthetic and case.split != "test"
            book.places.setdefault(case.cluster, "gate" if is_news else case.split)
        book.databases |= {case.database for case in cases}
        self._save()

    @property
    def shards(self) -> Sequence[Shard]:
        return self._book.shards

    def cases(self, split: str) -> list[Case]:
        """Lowest draw first, so that any beginning of the list is a fair sample. Spent shards join at the end."""
        joined = {cluster: shard.number for shard in self.shards if shard.spent_on for cluster in shard.clusters}
        found = (case for case in self._cases if self._book.places[case.cluster] == split)
        return sorted(found, key=lambda case: (joined.get(case.cluster, 0), case.draw, case.id))

    def cases_of(self, shard: Shard) -> list[Case]:
        return [case for case in self._cases if case.cluster in shard.clusters and not case.synthetic]

    def spent_on(self, test: str) -> Shard | None:
        return next((shard for shard in self.shards if shard.spent_on == test), None)

    def unspent(self) -> list[Shard]:
        """The rest of the open budget, or else the shards that the waiting questions would be cut into."""
        left = [shard for shard in self.shards if not shard.spent_on and self.cases_of(shard)]
        return left or self._cut()

    def spend(self, test: str) -> Shard:
        """Written down before the first of its questions is asked, so that no kill can buy a second look."""
        for abandoned in [shard for shard in self.shards if shard.spent_on and shard.passed is None]:
            self.settle(abandoned, passed=False)
        unspent = self.unspent()
        self._book.shards += [shard for shard in unspent if shard.number > len(self.shards)]
        unspent[0].spent_on = test
        self._save()
        return unspent[0]

    def settle(self, shard: Shard, passed: bool) -> None:
        """Its questions move to `learn`. A test that passed hands its alpha on within its budget."""
        if shard.passed is not None:
            return
        shard.passed = passed
        self._book.places |= dict.fromkeys(shard.clusters, "learn")
        heirs = [one for one in self.shards if one.budget == shard.budget and not one.spent_on]
        if passed and heirs:
            heirs[0].alpha += shard.alpha
        self._save()

    def _cut(self) -> list[Shard]:
        taken = {cluster for shard in self.shards for cluster in shard.clusters}
        waiting = [case for case in self.cases("gate") if case.cluster not in taken and not case.synthetic]
        # A database that nothing has learned from stays whole: learning from one shard must not reveal the next.
        learned = {case.database for case in self._cases if self._book.places[case.cluster] == "learn"}
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for case in waiting:
            groups[case.cluster if case.database in learned else case.database][case.cluster] += 1
        count = min(len(ALPHAS), len(groups), max(1, len(waiting) // SHARD_QUESTIONS))
        piles: list[Counter[str]] = [Counter() for _ in range(count)]
        sizes = [0] * count
        for name in sorted(groups, key=lambda name: (-groups[name].total(), digest(name))):
            smallest = sizes.index(min(sizes))
            piles[smallest].update(groups[name])
            sizes[smallest] += groups[name].total()
        budget = self.shards[-1].budget + 1 if self.shards else 1
        return [
            Shard(number=len(self.shards) + 1 + place, budget=budget, alpha=ALPHAS[place], clusters=frozenset(pile))
            for place, pile in enumerate(piles)
        ]

    def _save(self) -> None:
        if self._path:
            write_file(self._path, self._book.model_dump_json() + "\n")
