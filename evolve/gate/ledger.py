"""Which split each question is in, and what the gate has spent. It outlives runs, and rebuilt data sets."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from assistant.errors import SetupError
from evolve.archive.files import write_file
from evolve.datasets import Case, gold
from evolve.digest import digest

ALPHAS = (0.025, 0.015, 0.005, 0.005)
"""One error budget, for up to four shards."""
SHARD_QUESTIONS = 400
"""Questions are cut into as many shards as have this many. Smaller ones would miss a gain of five points."""


class Shard(BaseModel):
    """Questions that nothing has seen, for one test at the significance level `alpha`."""

    number: int
    budget: int
    alpha: float
    clusters: frozenset[str]
    spent_on: str | None = None
    passed: bool | None = None


class _LedgerFile(BaseModel):
    version: Literal[1] = 1
    databases: set[str] = set()
    places: dict[str, str] = {}
    """The split of each cluster that has ever been seen."""
    kin: dict[str, str] = {}
    """The cluster of each question's wording, by its hash, and of each query that came as a known question's answer."""
    shards: list[Shard] = []
    made_up: set[str] = set()
    """The clusters that have only ever had synthetic questions."""
    learned: set[str] = set()
    """The hash of each query's shape that has been in `learn` beside synthetic questions."""


class Ledger:
    """The split of each question, and the gate's shards. Without a `path` nothing is kept, as in a simulation."""

    def __init__(self, cases: Sequence[Case], path: Path | None = None) -> None:
        self.all_cases, self._path = cases, path
        self.generated = {case.id for case in cases if case.is_reviewed and case.synthetic}
        """Those that count as real here, since an admin has reviewed them."""
        try:
            self._file = _LedgerFile.model_validate_json(path.read_bytes()) if path and path.exists() else _LedgerFile()
        except ValidationError:
            raise SetupError(f"{path} is damaged, or from a newer rolesql. Restore it from a backup.") from None
        # A search that sees only synthetic questions stops gaining, and would leave the real ones waiting for ever.
        has_synthetic = any(case.synthetic for case in cases)
        self._exempt = ("test", "select") if has_synthetic else ("test",)
        # Reviewed ones first, so that feedback with the same question follows them into the gate.
        in_order = sorted(self._with_reviewed(cases), key=lambda case: (case.synthetic, not case.is_reviewed))
        placed = [found for case in in_order if (found := self._placed(case))]
        self._real = {case.cluster for case in placed if not case.synthetic}
        self._cases = [case for case in placed if not (case.synthetic and case.cluster in self._real)]
        if has_synthetic:
            self._file.learned |= {_shape(case.sql) for case in self.cases("learn")}
        self._file.databases |= {case.database for case in cases}
        self._save()

    @property
    def shards(self) -> Sequence[Shard]:
        return self._file.shards

    def cases(self, split: str) -> list[Case]:
        """Lowest draw first, so that any beginning of the list is a fair sample. Spent shards join at the end.

        A reviewed question is in no split but `gate`, even once it is spent.
        """
        joined = {cluster: shard.number for shard in self.shards if shard.spent_on for cluster in shard.clusters}
        found = (case for case in self._cases if self._file.places[case.cluster] == split)
        found = (case for case in found if split == "gate" or not case.is_reviewed)
        return sorted(found, key=lambda case: (joined.get(case.cluster, 0), case.draw, case.id))

    def cases_of(self, shard: Shard) -> list[Case]:
        clusters = shard.clusters & self._real
        return [case for case in self._cases if case.cluster in clusters]

    def tested(self) -> list[Case]:
        return [case for shard in self.shards if shard.passed is not None for case in self.cases_of(shard)]

    def has_learned(self, case: Case) -> bool:
        """Whether its query has been in `learn`, with whatever values."""
        return _shape(case.sql) in self._file.learned

    def spent_on(self, test: str) -> Shard | None:
        return next((shard for shard in self.shards if shard.spent_on == test), None)

    def unspent(self) -> list[Shard]:
        """The rest of the open budget, or else the shards that the waiting questions would be cut into."""
        left = [shard for shard in self.shards if not shard.spent_on and not shard.clusters.isdisjoint(self._real)]
        if not left and len(left := self._cut()) > 1:
            self._file.shards += left  # kept, or more questions would only make more shards that are too small
            self._save()
        return left

    def available(self) -> int:
        """The most questions that the next test could have: its shard's, and those that wait for one."""
        kept = [shard for shard in self.unspent() if shard.number <= len(self.shards)]
        return sum(len(self.cases_of(shard)) for shard in kept[:1]) + sum(group.total() for group in self._waiting())

    def spend(self, test: str, wanted: int = 0) -> Shard:
        """Written down before the first of its questions is asked, so that no kill can buy a second look.

        A shard with fewer than `wanted` questions takes in waiting ones, up to twice that for good odds.
        """
        for abandoned in [shard for shard in self.shards if shard.spent_on and shard.passed is None]:
            self.settle(abandoned, passed=False)
        unspent = self.unspent()
        self._file.shards += [shard for shard in unspent if shard.number > len(self.shards)]
        shard = unspent[0]
        size = len(self.cases_of(shard))
        for group in self._waiting() if size < wanted else ():
            if size < 2 * wanted:
                shard.clusters, size = shard.clusters.union(group), size + group.total()
        shard.spent_on = test
        self._save()
        return shard

    def settle(self, shard: Shard, passed: bool) -> None:
        """Its questions move to `learn`. A test that passed hands its alpha on within its budget."""
        if shard.passed is not None:
            return
        shard.passed = passed
        self._file.places |= dict.fromkeys(shard.clusters, "learn")
        remaining = [later for later in self.shards if later.budget == shard.budget and not later.spent_on]
        if passed and remaining:
            remaining[0].alpha += shard.alpha
        self._save()

    def _with_reviewed(self, cases: Sequence[Case]) -> Iterator[Case]:
        """A reviewed synthetic question is tested on only if nothing has learned its query, and then nothing will.

        If it was in `select`, it leaves that.
        """
        held_out = {_shape(case.sql) for case in cases if case.id in self.generated and not self.has_learned(case)}
        self._file.made_up -= {case.cluster for case in cases if not (case.synthetic or case.is_reviewed)}
        for case in cases:
            if not case.is_reviewed:
                if not (held_out and case.synthetic and _shape(case.sql) in held_out):
                    yield case
            elif case.synthetic:
                if not self.has_learned(case):
                    cluster = self._file.kin.get(_wording(case.database, case.conversation), "")
                    if cluster in self._file.made_up and self._file.places[cluster] == "select":
                        self._file.places[cluster] = "gate"
                    yield replace(case, synthetic=False)
            elif case.cluster in self._file.made_up:
                # The generator never saw this question. That it made the same query is the very gain to be tested.
                yield replace(case, cluster=f"{case.cluster}:asked")
            else:
                yield case

    def _placed(self, case: Case) -> Case | None:
        """The case in the cluster of its query or else of its wording, so that a corrected answer is no new question.

        None if those two lie apart, since it would carry the answer from one to the other.
        """
        file, wording = self._file, _wording(case.database, case.conversation)
        by_query = file.kin.get(case.cluster) or (case.cluster if case.cluster in file.places else None)
        cluster = file.kin.setdefault(wording, by_query or case.cluster)
        if by_query and by_query != cluster:
            shared = file.places[by_query] == file.places[cluster] != "gate"
            return replace(case, cluster=by_query) if shared else None
        is_new = case.database in file.databases and not case.synthetic and case.split not in self._exempt
        if case.synthetic and cluster not in file.places:
            file.made_up.add(cluster)
        file.places.setdefault(cluster, "gate" if is_new else case.split)
        if cluster == case.cluster:
            return case
        file.kin[case.cluster] = cluster
        return replace(case, cluster=cluster)

    def _waiting(self) -> list[Counter[str]]:
        """The gate's real questions that no shard has, by cluster, in groups that stay together. Largest first."""
        places, untaken = self._file.places, self._real.difference(*(shard.clusters for shard in self.shards))
        # A database that nothing has learned from stays whole: learning from one shard must not reveal the next.
        learned = {case.database for case in self._cases if places[case.cluster] == "learn"}
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for case in self._cases:
            if case.cluster in untaken and places[case.cluster] == "gate":
                groups[case.cluster if case.database in learned else case.database][case.cluster] += 1
        return [groups[name] for name in sorted(groups, key=lambda name: (-groups[name].total(), digest(name)))]

    def _cut(self) -> list[Shard]:
        groups = self._waiting()
        count = min(len(ALPHAS), len(groups), max(1, sum(group.total() for group in groups) // SHARD_QUESTIONS))
        parts: list[Counter[str]] = [Counter() for _ in range(count)]
        sizes = [0] * count
        for group in groups:
            smallest = sizes.index(min(sizes))
            parts[smallest].update(group)
            sizes[smallest] += group.total()
        budget = self.shards[-1].budget + 1 if self.shards else 1
        return [
            Shard(number=len(self.shards) + 1 + place, budget=budget, alpha=ALPHAS[place], clusters=frozenset(part))
            for place, part in enumerate(parts)
        ]

    def _save(self) -> None:
        if self._path:
            write_file(self._path, self._file.model_dump_json() + "\n")


@cache
def _shape(sql: str) -> str:
    return digest(gold.shape(sql))


@cache
def _wording(database: str, question: str) -> str:
    return digest(database, re.findall(r"\w+", question.casefold()))
