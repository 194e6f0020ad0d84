"""The terms under which a stored text is indexed, and those by which a question looks for it."""

import re
import unicodedata
from collections.abc import Iterator

# Korean joins particles to its nouns, and Chinese and Japanese have no spaces, so each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_ACCENT = re.compile("[\u0300-\u036f]")
_PLURAL = re.compile(r"(?<=\w\w[^siu])s$")
_ENDING = re.compile(r"(?<=\w\w)(ie|y)$|(?<=[sxzho])e$")
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_FILLER = """a all an and any are as at be by can did do does each for from has have how i in is it many me most much
my no not of on or our per s than that the their there this to us was we were what when where which who whose with"""
_FILLER_WORDS = frozenset(_FILLER.split())
_LONGEST_PHRASE = 12
_MOST_WORDS = 150


def value_terms(value: str) -> tuple[str, set[str]]:
    """A value's words run together, and the parts by which it is found too: each word, and each two in a row.

    >>> value_terms("PG-13")[0] == value_terms("pg13")[0], value_terms("Cafés")[0] == value_terms("CAFE")[0]
    (True, True)
    """
    words = _words(value)
    stems = list(map(_stem, words))
    carries = [word not in _FILLER_WORDS for word in words]
    parts = {stem for stem, kept in zip(stems, carries, strict=True) if kept and len(stem) > 2 and not stem.isdigit()}
    pairs = (stems[at] + stems[at + 1] for at in range(len(stems) - 1) if carries[at] and carries[at + 1])
    parts.update(pair for pair in pairs if not pair.isdigit())
    return "".join(stems), parts


def question_terms(text: str) -> Iterator[tuple[str, dict[int, int]]]:
    """Each run of words as one term, with the length of each of its words by position."""
    words = _words(text)[:_MOST_WORDS]
    stems = list(map(_stem, words))
    # "US" and "IT" are values where "us" and "it" are not.
    capitals = {word.lower() for word in _WORD.findall(text) if len(word) > 1 and word.isupper()}
    for start, word in enumerate(words):
        alone = word in capitals or (word not in _FILLER_WORDS and not (word.isascii() and len(word) == 1))
        for end in range(start + (1 if alone else 2), min(start + _LONGEST_PHRASE, len(words)) + 1):
            yield "".join(stems[start:end]), {at: len(stems[at]) for at in range(start, end)}


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        text = text.casefold().translate(_LETTERS)
    return _WORD.findall(text.lower())


def _stem(word: str) -> str:
    """The same for a singular and its plural.

    >>> [_stem(word) for word in ("helmets", "city", "cities", "movie", "movies", "boxes", "glass", "glasses")]
    ['helmet', 'citi', 'citi', 'movi', 'movi', 'box', 'glass', 'glass']
    """
    if word[-1] not in "sey":
        return word
    return _ENDING.sub(lambda ending: "i" if ending[1] else "", _PLURAL.sub("", word))
