"""What the model says in its own words, made fit to leave the service. Every channel's reply passes here."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

from assistant.harness.types import NOT_IN_DATABASE, Answer, Question
from assistant.text import printable
from policy import Clearance
from policy.catalog import fold

_MOST_ITEMS = 5
_MOST_CHARS = 300
_WORDS_OF_A_NAME = 6

_MISSING = "The database does not seem to hold what the question asks about. Ask about what its tables hold."
_UNCLEAR = "The question can be read in more than one way. Ask more exactly."
# As in `Clearance.conceals`, an ASCII name ends where a Korean particle begins.
_WORD = re.compile(r"[a-z0-9]+|[^\W_a-z0-9]+")
_ENDING = re.compile(r"(?<=..)(ies|y|s{0,2}e?s?)$")


def screen(answer: Answer, question: Question, clearance: Clearance) -> Answer:
    """Each text is one short line, and none names what is hidden from the caller.

    A name that the caller typed is let through. Dropping its echo would tell them that their guess was right.
    """
    typed = cache(lambda: _spellings(question.said))

    def is_typed(name: str) -> bool:
        column = name.rpartition(".")[2]
        # Scripts without spaces, or with particles, have no words to compare.
        return _stem(_WORD.findall(column)) in typed() or (not column.isascii() and column in fold(question.said))

    def kept(texts: Sequence[str]) -> tuple[str, ...]:
        lines = dict.fromkeys(" ".join(text.split()) for text in texts)
        safe = (line for line in lines if line and all(map(is_typed, clearance.hidden_names_in(line))))
        return tuple(map(_shortened, islice(safe, _MOST_ITEMS)))

    message = answer.message
    if answer.reason == NOT_IN_DATABASE or answer.options:
        message = "".join(kept([message])) or (_UNCLEAR if answer.options else _MISSING)
    return replace(answer, message=message, assumptions=kept(answer.assumptions), options=kept(answer.options))


def _spellings(said: str) -> set[str]:
    """Each run of words, without its spacing or a plural's ending, since a model respells what it repeats."""
    words = _WORD.findall(fold(said))
    lengths = range(1, _WORDS_OF_A_NAME + 1)
    return {_stem(words[start : start + length]) for start in range(len(words)) for length in lengths}


def _stem(words: Sequence[str]) -> str:
    return _ENDING.sub("", "".join(words))


def _shortened(line: str) -> str:
    line = printable(line)
    if len(line) <= _MOST_CHARS:
        return line
    return textwrap.wrap(line, _MOST_CHARS - 1, break_on_hyphens=False)[0] + "…"
