"""Rank a caller's tables for a question, by their words, their meaning, their values and their keys."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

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
_SHORTEST_STEM = 3
_FEW_VALUES = 100


def score_tables(
    corpus: Corpus, near: Nearness | None, values: Sequence[FoundValue], question: str
) -> dict[Table, float]:
    """Every table, best first, from 1 down to 0."""
    scores = _by_words(corpus, question) + _by_name(corpus, question) + _by_values(corpus, values)
    if near:
        scores += _by_meaning(corpus, near)
    scores *= corpus.priors
    scores /= max(scores.max(initial=0), 1e-9)
    return {corpus.tables[position]: float(scores[position]) for position in np.argsort(-scores, kind="stable")}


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
        column = corpus.profile.column(found.name.table, found.name.column or "")
        many = math.log10(max(column.distinct if column else 0, _FEW_VALUES) / _FEW_VALUES)
        holders[found.asked].setdefault(found.name.table, found.score / (1 + many / 8))
    scores = np.zeros(len(corpus.tables), np.float32)
    for tables in holders.values():
        for table, score in tables.items():
            position = corpus.positions[table]
            scores[position] = max(scores[position], 2 * score**2 / len(tables) ** 0.3)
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


def in_order(
    schema: SchemaIndex, scores: dict[Table, float], known: Iterable[Table]
) -> tuple[list[Table], list[Table]]:
    """The likeliest tables with those that join them; and all the rest, where the neighbours of the likely gain."""
    ranked = list(scores)
    core: dict[Table, None] = {}
    for table in [*ranked[:1], *known, *(table for table in ranked[1:_SEEDS] if scores[table] >= _SEED_SCORE)]:
        core |= dict.fromkeys([table, *(key.far for key in schema.path(core, table) or [])])
    gains: dict[Table, float] = {}
    for table in [*ranked[:_SPREADING], *core]:
        for neighbour in schema.neighbours(table):
            gains[neighbour] = max(gains.get(neighbour, 0), _NEIGHBOUR_SHARE * scores[table])
    rest = sorted(ranked, key=lambda table: -scores[table] - gains.get(table, 0))
    return list(core), [table for table in rest if table not in core]
