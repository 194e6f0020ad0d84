"""Rank a caller's tables for a question, by their words, their meaning, their values and their keys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import Corpus, Nearness
from assistant.harness.retrieval.encoder import Matrix
from assistant.harness.retrieval.phrases import OPERATIONS
from assistant.harness.retrieval.values import FoundValue
from assistant.harness.schema import SchemaIndex
from policy import Table

_SEEDS = 6
_SEED_SCORE = 0.25
_SPREADING = 12
_NEIGHBOUR_SHARE = 0.4
_MOST_NEIGHBOURS = 10
_SHORTEST_STEM = 3


class TableScores(Mapping[Table, float]):
    """Every table, best first, from 1 down to 0."""

    def __init__(self, corpus: Corpus, by_position: Matrix) -> None:
        self._corpus, self.by_position = corpus, by_position

    def __getitem__(self, table: Table) -> float:
        return float(self.by_position[self._corpus.positions[table]])

    def __iter__(self) -> Iterator[Table]:
        return map(self._corpus.tables.__getitem__, _best_first(self.by_position))

    def __len__(self) -> int:
        return len(self.by_position)

    def favouring_granted(self) -> "TableScores":
        scores = self.by_position * self._corpus.grant_shares
        return TableScores(self._corpus, scores / max(scores.max(initial=0), 1e-9))


def score_tables(corpus: Corpus, near: Nearness | None, values: Sequence[FoundValue], question: str) -> TableScores:
    scores = _by_words(corpus, question) + _by_name(corpus, question) + _by_values(corpus, values)
    if near:
        scores += _by_meaning(corpus, near)
    scores *= corpus.priors
    scores /= max(scores.max(initial=0), 1e-9)
    return TableScores(corpus, scores)


def _by_words(corpus: Corpus, question: str) -> Matrix:
    scores = np.zeros(len(corpus.tables), np.float32)
    found = corpus.schema.index.scores(question)
    scores[list(found)] = list(found.values())
    return scores / max(found.values(), default=1)


def _by_name(corpus: Corpus, question: str) -> Matrix:
    """The share of a name that the question spells. It finds the words in `salesorderdetail`, which BM25 cannot."""
    stems = [stem for stem in set(words(question)) - OPERATIONS if len(stem) >= _SHORTEST_STEM]
    spelled = np.zeros(len(corpus.tables), np.float32)
    for stem in stems:
        spelled += [len(stem) / len(name) if stem in name else 0 for name in corpus.table_names]
    return np.minimum(spelled, 1)


def _by_values(corpus: Corpus, values: Sequence[FoundValue]) -> Matrix:
    """A value says less of a table if others hold it too, or if it is one of very many."""
    holders: defaultdict[frozenset[str], dict[Table, float]] = defaultdict(dict)
    for found in values:
        holders[found.asked].setdefault(found.name.table, found.score * corpus.fewness(found.name))
    scores = np.zeros(len(corpus.tables), np.float32)
    for tables in holders.values():
        for table, score in tables.items():
            position = corpus.positions[table]
            scores[position] += 2 * score**2 / len(tables) ** 0.3 * (0.4 if scores[position] else 1)
    return scores


def _by_meaning(corpus: Corpus, near: Nearness) -> Matrix:
    """The whole question against each summary, and each phrase against the names, so that no phrase is drowned."""
    names = np.maximum(near.table_names[1:], near.summaries[1:])
    by_phrase = _peaks(names, 0.04) * np.clip((names - 0.65) * 4, 0, 1)
    scores: Matrix = 1.5 * _peaks(near.summaries[:1], 0.06)[0] + by_phrase.max(axis=0, initial=0)
    return scores


def _peaks(cosines: Matrix, width: float) -> Matrix:
    """1 for each row's best, falling off from there."""
    peaks: Matrix = np.exp((cosines - cosines.max(axis=1, keepdims=True)) / width)
    return peaks


def join_up(schema: SchemaIndex, scores: TableScores, known: Iterable[Table]) -> list[Table]:
    """The likeliest tables and those `known` to be needed, each followed by those that join it to the rest."""
    likely = [table for table, score in islice(scores.items(), 1, _SEEDS) if score >= _SEED_SCORE]
    joined: dict[Table, None] = {}
    for table in [*islice(scores, 1), *known, *likely]:
        joined |= dict.fromkeys([table, *(key.far for key in schema.path(joined, table) or [])])
    return list(joined)


def by_priority(corpus: Corpus, scores: TableScores, joined: Sequence[Table]) -> list[Table]:
    """The other tables but the redundant, once the likely have passed a share of their scores to their neighbours."""
    own, taken = scores.by_position, [corpus.positions[table] for table in joined]
    gains = np.zeros_like(own)
    for _ in range(2):  # an amount often lies two keys from what a question names
        totals = np.minimum(own + gains, 1)
        for position in [*_best_first(totals)[:_SPREADING], *taken]:
            if near := [corpus.positions[table] for table in corpus.schema.neighbours(corpus.tables[position])]:
                gains[near] = np.maximum(gains[near], _NEIGHBOUR_SHARE * totals[position] / len(near) ** 0.25)
    is_open = corpus.priors > 0
    is_open[taken] = False
    ranked = _best_first(np.where(is_open, own + (gains + corpus.bonuses) * corpus.grant_shares, -1))
    return [corpus.tables[position] for position in ranked[: is_open.sum()]]


def _best_first(scores: Matrix) -> list[int]:
    positions: list[int] = np.argsort(-scores, kind="stable").tolist()
    return positions


def lookups(schema: SchemaIndex, tables: Sequence[Table]) -> list[Table]:
    """The tables that these point at, directly or through a neighbour, as a film does at its category."""
    near = [*tables, *(other for table in tables for other in schema.neighbours(table)[:_MOST_NEIGHBOURS])]
    return list(dict.fromkeys(key.far for table in near for key in schema.foreign_keys(table)))
