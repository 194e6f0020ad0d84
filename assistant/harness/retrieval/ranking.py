"""Rank texts against a question, by their words and by their meaning."""

import asyncio
from collections.abc import Sequence

from assistant.harness.retrieval.bm25 import Index, words
from assistant.harness.retrieval.phrases import phrases
from assistant.harness.toolbox import Toolbox

_LIKE_QUESTION = 0.78
_SAME_TERM = 0.855
_WORDS_WEIGHT = 0.15  # of the best match by words, beside a cosine


async def similar(tools: Toolbox, question: str, texts: Sequence[str]) -> list[int]:
    """The positions of the texts that share a word with the question or mean much the same, best first."""

    def rank() -> list[int]:
        by_words = Index((text, text, "") for text in texts).scores(question)
        best = max(by_words.values(), default=1)
        cosines = _closest(tools, [question], texts)
        scores = {
            position: cosine + _WORDS_WEIGHT * by_words.get(position, 0) / best
            for position, cosine in enumerate(cosines)
            if position in by_words or cosine >= _LIKE_QUESTION
        }
        return sorted(scores, key=lambda position: -scores[position])

    return await asyncio.to_thread(rank) if texts else []


async def mentioned(tools: Toolbox, question: str, terms: Sequence[str]) -> list[int]:
    """The positions of the terms that the question spells out, longest first, and then of those that it paraphrases."""

    def rank() -> list[int]:
        asked, stems = set(words(question)), [set(words(term)) for term in terms]
        spelled = {position: 1 + len(term) for position, term in enumerate(stems) if term and term <= asked}
        # A phrase that spells one term does not also stand for another.
        taken = set().union(*(stems[position] for position in spelled))
        cosines = _closest(tools, [phrase for phrase in phrases(question) if not set(words(phrase)) <= taken], terms)
        scores = {position: cosine for position, cosine in enumerate(cosines) if cosine >= _SAME_TERM} | spelled
        return sorted(scores, key=lambda position: -scores[position])

    return await asyncio.to_thread(rank) if terms else []


def _closest(tools: Toolbox, queries: Sequence[str], texts: Sequence[str]) -> list[float]:
    """For each text, its highest cosine with a query; 0 without the model."""
    cosines = tools.compare(queries, texts)
    return [0.0] * len(texts) if cosines is None else list(map(float, cosines.max(axis=0)))
