"""One search of a caller's schema and profile: how likely each table is, and which columns and values are meant."""

from dataclasses import dataclass

from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import SAME_NAME, corpus_of, nearness, spoken
from assistant.harness.retrieval.phrases import OPERATIONS
from assistant.harness.retrieval.tables import score_tables
from assistant.harness.retrieval.values import FoundValue, find_values
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import Question
from policy import Table


@dataclass(frozen=True)
class SearchResult:
    scores: dict[Table, float]
    """Every table, best first."""
    redundant: set[Table]
    values: list[FoundValue]
    stems: frozenset[str]
    paraphrased: frozenset[str]
    """The names of columns that a phrase of the question means, as `spoken` gives them."""

    def names(self, name: Name) -> bool:
        """Whether the question names this column, by more than its table's name."""
        own = set(words(name.column or "")) - set(words(name.table.name))
        return bool(own & self.stems) or (bool(own) and spoken(name.column or "") in self.paraphrased)


def search(tools: Toolbox, question: Question, glossary: str) -> SearchResult:
    """`glossary` is what the question's terms stand for. It blocks."""
    corpus = corpus_of(tools.schema, tools.profile)
    # The latest words come first, since the model and the index of values read only the start of a text.
    asked = "\n".join(filter(None, [question.text, question.hint, *(turn.question for turn in question.turns[::-1])]))
    near = nearness(tools, corpus, asked)
    values = find_values(corpus, near, asked)
    scores = score_tables(corpus, near, values, f"{question.said} {glossary}")
    cosines = near.column_names[1:].max(axis=0, initial=0).tolist() if near else []
    paraphrased = (name for name, cosine in zip(corpus.column_names, cosines, strict=False) if cosine >= SAME_NAME)
    return SearchResult(scores, corpus.redundant, values, frozenset(words(asked)) - OPERATIONS, frozenset(paraphrased))
