"""The stored values that a question may mean: by its words, by their initials, or by what they mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from assistant.harness.prompting.cues import MONTHS
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import SAME_NAME, Corpus, Nearness, listed_texts
from assistant.harness.retrieval.phrases import OPERATIONS
from assistant.harness.schema import Name
from assistant.profile import ValueMatch

LIKELY = 0.5
"""A value that scores less is of interest only in a table that is likely for other reasons."""

_SEARCHED = 200
_UNLIKELY = 0.35
_LEAST_COSINE = 0.78
_RIVAL_MARGIN = 0.03  # values this close to a phrase's nearest are kept beside it
_RIVALS = 3
_FEW = 20
_DATED_MONTH = re.compile(rf"(?<=\d )(?:{MONTHS})\b|\b(?:{MONTHS})(?=,? \d)", re.IGNORECASE)
_ABBREVIATION = re.compile(r"(?<![A-Za-z])[A-Z]{2,5}(?![A-Za-z]{2}|[a-rt-z])")
# Words in quotes, with a capital inside a sentence, with a digit, or in a script that has no capitals.
_STRESSED = re.compile(r"""(?<!\w)['"“‘][^'"”’]+|(?<=[^.?!\n] )[A-Z]\w*(?: [A-Z]\w*)*|\w*[^\W_a-zA-Zà-ÿа-я]\w*""")


@dataclass(frozen=True)
class FoundValue:
    name: Name
    value: str
    score: float
    """1 where the question spells it out, and less where it may mean it."""
    asked: frozenset[str]
    """The question's stems that stand for it. Values that share them are rivals."""


def look_up(corpus: Corpus, question: str) -> list[ValueMatch]:
    matches = corpus.profile.find_values(question, _SEARCHED)
    return [match for match in matches if match.table not in corpus.redundant and not _is_accident(match, question)]


def _is_accident(match: ValueMatch, question: str) -> bool:
    """As the name 'June' is in "June 2024", and 'Ina' in "in a"."""
    value, asked = match.value, set(words(question))
    if not (shared := asked.intersection(words(value))):
        return value.isascii() and value.istitle() and len(value) < 4 and bool(words(value))
    return shared <= set(words(" ".join(_DATED_MONTH.findall(question))))


def proper_names(corpus: Corpus, matches: list[ValueMatch]) -> set[str]:
    """The stems of matches such as 'Ada Venn', which take long to embed and mean nothing."""
    whole = (match for match in matches if match.score == 1 and len(match.words) > 1)
    names = (match.value for match in whole if not listed_texts(corpus.profile.column(match.table, match.column)))
    return set(words(" ".join(names))) - corpus.name_stems


def find_values(corpus: Corpus, matches: list[ValueMatch], near: Nearness | None, question: str) -> list[FoundValue]:
    """Best first. A view's value is left out where a table has it too."""
    spelled = list(_by_words(corpus, matches, near, question))
    taken = frozenset().union(*(found.asked for found in spelled if found.score == 1))
    meant = _by_meaning(corpus, near) if near else ()
    unexplained = (found for found in meant if not found.asked & taken or (found.score > 0.8 and found.asked - taken))
    best: dict[tuple[Name, str], FoundValue] = {}
    for found in sorted([*spelled, *_by_initials(corpus, question), *unexplained], key=lambda found: -found.score):
        best.setdefault((found.name, found.value), found)
    in_tables = {found.value for found in best.values() if not found.name.table.is_view}
    covered = {
        stem for found in best.values() if found.score == 1 and not found.name.table.is_view for stem in found.asked
    }
    return [
        found
        for found in best.values()
        if not (found.name.table.is_view and (found.value in in_tables or found.asked <= covered))
    ]


def _by_words(corpus: Corpus, matches: list[ValueMatch], near: Nearness | None, question: str) -> Iterator[FoundValue]:
    whole = {match.words for match in matches if match.score == 1 and not match.table.is_view}
    explained, stems = frozenset().union(*whole), set(words(question))
    proper_nouns = {frozenset(words(text)) for text in _STRESSED.findall(question)}
    stressed = frozenset().union(*proper_nouns)
    general = OPERATIONS | corpus.name_stems  # as "sales" is, though a department has that name
    naming = zip(near.phrases, near.names, strict=True) if near else ()
    synonyms = words(" ".join(phrase for phrase, cosine in naming if cosine >= SAME_NAME and " " not in phrase))

    def score(match: ValueMatch, asked: frozenset[str]) -> float:
        is_part = any(match.words < longer for longer in whole)
        listed = len(listed_texts(corpus.profile.column(match.table, match.column)))
        is_stressed, is_listed = not asked.isdisjoint(stressed), listed > 0
        is_general = asked <= (general if 0 < listed <= _FEW else general.union(synonyms))
        if all(stem.isdigit() and len(stem) < 3 for stem in asked) and (asked or match.score < 1):
            return 0
        if match.score == 1:
            if is_part or (asked and is_general and not is_stressed and len(asked) == 1):
                return _UNLIKELY
            return 1 if is_stressed or is_listed or len(asked) != 1 else 0.6  # "long" is also somebody's name
        if match.words <= explained or (is_general and not is_stressed):
            return 0
        if len(asked.difference(general, synonyms)) > 1 or asked in proper_nouns:
            return 0.45 + match.score / 3
        if is_stressed and "".join(asked).isascii():  # one word of a longer name, whose other words it lacks
            return 0
        return (0.3 if is_listed else 0.15) + match.score / 3

    for match in matches:
        asked = frozenset(stems.intersection(words(match.value)))
        if scored := score(match, asked):
            yield FoundValue(Name(match.table, match.column), match.value, scored, asked or frozenset([match.value]))


def _by_initials(corpus: Corpus, question: str) -> Iterator[FoundValue]:
    """As "CEO" for 'Chief Executive Officer', which the model does not know."""
    for abbreviation in dict.fromkeys(_ABBREVIATION.findall(question.replace("&", "").replace(".", ""))):
        for value, names in corpus.by_initials.get(abbreviation, [])[:_RIVALS]:
            yield from (FoundValue(name, value, 0.6, frozenset([abbreviation.casefold()])) for name in names)


def _by_meaning(corpus: Corpus, near: Nearness) -> Iterator[FoundValue]:
    """The values nearest to each phrase, unless a name or an operation is much nearer."""
    for phrase, cosines, other in zip(near.phrases, near.values[1:], near.others, strict=True):
        least = max(_LEAST_COSINE, cosines.max(initial=0) - _RIVAL_MARGIN, other - _RIVAL_MARGIN)
        asked = frozenset(words(phrase) or [phrase.casefold()])
        for position in sorted(np.nonzero(cosines >= least)[0], key=lambda position: -cosines[position])[:_RIVALS]:
            value, names = corpus.values[position]
            cosine = float(cosines[position]) - 0.05 * (len(value.strip()) <= 3)  # a code is near to many words
            if cosine >= _LEAST_COSINE:
                score = min(0.3 + 3 * (cosine - _LEAST_COSINE), 0.9 if cosine > other else _UNLIKELY)
                yield from (FoundValue(name, value, score, asked) for name in names)
