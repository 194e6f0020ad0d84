"""Split questions and names into word stems, and search by them with BM25."""

import heapq
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import snowballstemmer

T = TypeVar("T")

_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3"  # kana, Chinese characters, Hangul
_WORD = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|[^\W\d_{_UNSPACED}]+|\d+")
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FILLER = """a all an and any are as at be by did do does each find for from give has have how in is it list many me
much my of on or our s show that the their there to was we were what when where which who whose with"""
_FILLER_WORDS = frozenset(_FILLER.split())

_TITLE_WEIGHT = 3
_K1, _B = 1.2, 0.75  # BM25's usual constants
_LEAST_RARITY = 1e-6  # of a word that most documents hold


def words(text: str) -> list[str]:
    """The stems of the words that carry meaning.

    Korean joins particles to its nouns, and Chinese and Japanese have no spaces, so those become pairs of characters.

    >>> words("List the UnitPrices of order_items"), words("연봉을")
    (['unit', 'price', 'order', 'item'], ['연봉', '봉을'])
    """
    found: list[str] = []
    for match in _WORD.finditer(_CASE_CHANGE.sub(" ", unicodedata.normalize("NFKC", text))):
        word = match[0].casefold()
        if match["unspaced"]:
            found += [word[i : i + 2] for i in range(max(len(word) - 1, 1))]
        elif word not in _FILLER_WORDS:
            found.append(_stem(word))
    return found


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    # A stemmer keeps state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


@dataclass(frozen=True)
class _Document:
    weights: dict[str, int]  # by word: how often it occurs, a title's words counting for more
    length: int


# Roles differ in a few hidden names, so their indexes hold the same documents for all the rest.
_documents: WeakValueDictionary[tuple[str, str], _Document] = WeakValueDictionary()


def _document(title: str, body: str) -> _Document:
    if known := _documents.get((title, body)):
        return known
    in_title, in_body = words(title), words(body)
    weights = dict(Counter(in_title * _TITLE_WEIGHT + in_body))
    return _documents.setdefault((title, body), _Document(weights, len(in_title) + len(in_body)))


class Index(Generic[T]):
    """BM25 search over items that each have a title and a body.

    It scores as SQLite's FTS5 does. That cannot be shared among roles, since hidden names would count in its ranking.
    """

    def __init__(self, entries: Iterable[tuple[T, str, str]]) -> None:
        self._entries = [(item, _document(title, body)) for item, title, body in entries]

    def search(self, text: str, limit: int, visible: Callable[[T], bool] | None = None) -> list[T]:
        """The items that share a word with `text`, best first. Those that are not `visible` have no effect at all."""
        entries = [entry for entry in self._entries if visible(entry[0])] if visible else self._entries
        scores = _scores(text, [document for _, document in entries])
        return [entries[position][0] for position in heapq.nlargest(limit, sorted(scores), key=scores.__getitem__)]

    def scores(self, text: str) -> dict[int, float]:
        """For each item that shares a word with `text`, by its position."""
        return _scores(text, [document for _, document in self._entries])


def _scores(text: str, documents: list[_Document]) -> dict[int, float]:
    holders: dict[str, list[int]] = {word: [] for word in words(text)}
    for position, document in enumerate(documents):
        for word in holders.keys() & document.weights.keys():
            holders[word].append(position)
    mean_length = sum(document.length for document in documents) / max(len(documents), 1)
    scores: defaultdict[int, float] = defaultdict(float)
    for word, positions in holders.items():
        rarity = max(math.log((len(documents) - len(positions) + 0.5) / (len(positions) + 0.5)), _LEAST_RARITY)
        for position in positions:
            weight, length = documents[position].weights[word], documents[position].length
            scores[position] += rarity * weight * (_K1 + 1) / (weight + _K1 * (1 - _B + _B * length / mean_length))
    return scores
