"""One search of a caller's schema and profile: how likely each table is, and which columns and values are meant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import SAME_NAME, Corpus, Nearness, corpus_of, nearness, spoken
from assistant.harness.retrieval.encoder import Matrix
from assistant.harness.retrieval.phrases import OPERATIONS
from assistant.harness.retrieval.tables import TableScores, score_tables
from assistant.harness.retrieval.values import FoundValue, find_values, look_up, proper_names
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import Question

_RELATED = 0.79
_RELATED_ACROSS_SCRIPTS = 0.7
_SURE = 0.6


@dataclass(frozen=True)
class SearchResult:
    corpus: Corpus
    scores: TableScores
    values: list[FoundValue]
    stems: frozenset[str]
    near: Nearness | None

    def names(self, name: Name) -> bool:
        """Whether the question names this column, by more than a table's name."""
        stems = set(words(name.column or ""))
        own = stems - self.corpus.table_stems or stems - set(words(name.table.name))
        if own & self.stems or not own or self.near is None:
            return bool(own & self.stems)
        phrases = zip(self.near.phrases, self._cosines(name), strict=False)
        return any(cosine >= SAME_NAME and not set(words(text)) & self.corpus.table_stems for text, cosine in phrases)

    def concern(self, name: Name) -> float:
        """Above 0 if a phrase that is no name and no found value relates to the column, as "women" does to `gender`."""
        if self.near is None:
            return 0.01 if self.unexplained else 0
        cosines = np.maximum(
            self._cosines(name), self.near.values[1:, self.corpus.values_of.get(name, [])].max(axis=1, initial=0)
        )
        return float((cosines - self._thresholds).max(initial=0))

    @cached_property
    def unexplained(self) -> frozenset[str]:
        return self.stems - self.explained

    @cached_property
    def explained(self) -> frozenset[str]:
        """The stems of the database's names, and of the values that the question spells out."""
        return self.corpus.name_stems.union(*(found.asked for found in self.values if found.score == 1))

    @cached_property
    def _thresholds(self) -> list[float]:
        """For each phrase. The model sees less likeness across scripts, where no word can match either."""
        assert self.near is not None
        near, translated = self.near, {stem for found in self.values if found.score > _SURE for stem in found.asked}

        def threshold(phrase: str, other: float) -> float:
            stems, is_latin = set(words(phrase)), max(phrase) < "\u0370"
            if stems & self.explained or other >= SAME_NAME or (not is_latin and stems & translated):
                return 1
            return _RELATED if is_latin else _RELATED_ACROSS_SCRIPTS

        return list(map(threshold, near.phrases, near.others))

    def _cosines(self, name: Name) -> Matrix:
        """Of each phrase and the column's name."""
        position = self.corpus.column_names.get(spoken(name.column or ""))
        if self.near is None or position is None:
            return np.zeros(1, np.float32)
        return self.near.column_names[1:, position]


def search(tools: Toolbox, question: Question, glossary: str) -> SearchResult:
    """`glossary` is what the question's terms stand for. It blocks."""
    corpus = corpus_of(tools.schema, tools.profile)
    # The latest words come first, since the model and the index of values read only the start of a text.
    asked = "\n".join(filter(None, [question.text, question.hint, *(turn.question for turn in question.turns[::-1])]))
    matches = look_up(corpus, asked)
    near = nearness(tools, corpus, asked, proper_names(corpus, matches))
    values = find_values(corpus, matches, near, asked)
    scores = score_tables(corpus, near, values, f"{question.said} {glossary}")
    return SearchResult(corpus, scores, values, frozenset(words(asked)) - OPERATIONS, near)
