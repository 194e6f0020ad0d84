"""The parts of a question that nothing in a query accounts for: words, stored values, numbers and cues."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from assistant.harness.confidence.model import Signal
from assistant.harness.context import Draft, PromptContext, QuestionState
from assistant.harness.repair.scopes import parse
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import spoken
from assistant.harness.retrieval.phrases import phrases
from assistant.harness.retrieval.values import LIKELY
from assistant.harness.schema import Name, names_in
from policy import Verdict

_MOST = 3
_SHORTEST_PART = 4  # of a word that is found inside a name such as `salesorderdetail`
# A word is unknown up to the first cosine with a name, and a synonym from the second. Unrelated words reach 0.8 by
# chance. Across scripts the embedding model sees less likeness, and tells the two kinds apart less well.
_COSINES, _COSINES_ACROSS_SCRIPTS = (0.81, 0.87), (0.68, 0.82)
_UNJUDGED = 0.4  # what a word counts where its spelling is all there is to go by: it may be a synonym

# These ask for an operation or name a time, so no table or value need stand for them.
_GENERAL = frozenset(
    words(
        """able across again against ago along alphabetical alphabetically altogether annual anybody anyone anything
        appear april ascending associated august available back based because being belong bigger biggest billion bottom
        bring brought called cent change combined common contain corresponding count cumulative current daily data
        database december decreasing descending describe detail detailed dollar due earlier eight eighty either eleven
        else end entire entry equal eur euro everybody everyone everything exactly exceed except exclude exist far
        february fifty five following forty found frequent frequently friday full gave given greatest group grouped half
        higher hold hour hundred increasing indicate info information involved january july june kind larger later
        leading letter listed live located long longer lower march may mean median million minute monday monthly much
        named near neither newest nine ninety nobody none nor nothing november now october old older oldest once order
        ordered overall own part past people person please popular possible present previous proportion quarterly range
        rank rate recent recently record related respective respectively result row running said saturday say second
        september seven seventy shorter shortest since single six sixty smaller somebody someone something sorted
        specific start state substring sunday table then thing third thirty thousand thursday together tuesday twelve
        twenty twice type unique until usd value versus vs way wednesday weekly well while whole why word worst write
        yearly yet young younger youngest"""
    )
)
# Verbs and particles, as far as their spelling tells.
_SELDOM_DATA = re.compile(r"(?:ed|ing|ly|ught|[는한된요까줘다]|^[a-z]{2}|^(?:spent|paid|sold|held|sent|lost|won))$")
_NUMBER = re.compile(r"(?<![\w.,:/-])\d+(?:,\d{3})*(?:\.\d+)?(?![A-Za-z\d:/-])", re.ASCII)
_NEGATION = (exp.Not, exp.NEQ, exp.Except, exp.Is, exp.Boolean, exp.LT, exp.LTE, exp.GTE, exp.NullSafeNEQ)
_EXTREME = (exp.Ordered, exp.Max, exp.Min, exp.Greatest, exp.Least, exp.ArgMax, exp.ArgMin, exp.All)
_CUES: tuple[tuple[str, tuple[type[exp.Expr], ...]], ...] = (
    (r"\b(?:not|never|without|except|excluding|no(?! (?:more|less|fewer)|\.)|\w+n['’]t)\b|않\w*|없\w*|제외", _NEGATION),
    (
        r"\b(?:(?<!at )(?:most|least)|top|best|worst|maximum|minimum"
        r"|(?:high|low|larg|small|bigg|great|few|long|short|old|young|new|lat|earli|cheap)est)\b|가장|제일|상위",
        _EXTREME,
    ),
    (
        r"\b(?:how many|number of|total|average)\b.*\b(?:each|per)\b|(?:\b\w\w+|[월일연년주])별로?\b",
        (exp.Group, exp.Window, exp.Div, exp.Subquery),
    ),
    (r"\b(?:average|mean)\b|평균", (exp.Avg, exp.Div)),
    (r"\b(?:percent(?:age)?|ratio|proportion|share of)\b|비율", (exp.Div, exp.Avg)),
)


@dataclass(frozen=True)
class Unaccounted:
    """Each part is in the question's own words, with how much it counts, so it names nothing that is hidden."""

    parts: dict[Signal, dict[str, float]]

    @property
    def signals(self) -> dict[Signal, float]:
        return {signal: min(sum(counts.values()), _MOST) for signal, counts in self.parts.items()}


def unaccounted(state: QuestionState, context: PromptContext, verdict: Verdict) -> Unaccounted:
    """It goes by what the caller may know and read, and nothing else. It blocks."""
    match = _WordMatcher(state, context, verdict)
    values = dict.fromkeys([*match.unused_values(), *match.unused_numbers()], 1.0)
    left = [word for word in match.content_words if not (match.is_used(word) or word in values)]
    unknown = {word: share for word in left if (share := match.unknown_share(word))}
    unused = {word: 1.0 for word in left if match.names_something(word)}
    return Unaccounted(
        {
            "unused_words": unused,
            "unknown_words": unknown,
            "unused_values": values,
            "missed_cues": dict.fromkeys(match.missed_cues(), 1.0),
        }
    )


class _WordMatcher:
    def __init__(self, state: QuestionState, context: PromptContext, verdict: Verdict) -> None:
        self._question, self._context, self._schema = state.question, context, state.tools.schema
        self._found = state.search(context)
        self._tree = parse(Draft(verdict.query, verdict), self._schema) or exp.Null()
        read = self._schema.read_by(verdict)
        self._read = {*read, *(Name(name.table) for name in read)}
        self._literals = [literal.name for literal in self._tree.find_all(exp.Literal)]
        self.content_words = [
            word for word in phrases(state.question.text) if " " not in word and not _GENERAL.issuperset(words(word))
        ]

    def is_used(self, word: str) -> bool:
        if _is_among(word, self._used_stems, self._used_spelling):
            return True
        return _strangeness(word, self._cosine(word, self._read)) == 0

    def names_something(self, word: str) -> bool:
        return _is_among(word, self._found.corpus.name_stems, "")

    def unknown_share(self, word: str) -> float:
        """1 for a word that matches nothing in the whole database, by spelling or meaning."""
        corpus, stems = self._found.corpus, set(words(word))
        if _is_among(word, self._known_stems, " ".join([*corpus.table_names, *corpus.column_names])):
            return 0
        values = (value for value in self._found.values if value.score >= LIKELY)
        if self._schema.index.scores(word) or any(stems & value.asked for value in values):
            return 0
        weight = _UNJUDGED if _SELDOM_DATA.search(word) else 1
        if (near := self._found.near) is None or word not in near.phrases:
            return weight * _UNJUDGED * self._shares_language
        return weight * _strangeness(word, float(near.others[near.phrases.index(word)]))

    def unused_values(self) -> Iterator[str]:
        """The words that spell a stored value, where the query has neither it nor another use for them."""
        missed = {stem for value in self._found.values if value.score == 1 for stem in value.asked}
        return (word for word in self.content_words if missed.issuperset(words(word)) and not self.is_used(word))

    def unused_numbers(self) -> Iterator[str]:
        """A number may be scaled in the query, as 5% or 2 million is. 0 and 1 are written in many ways."""
        written = {_digits(number) for text in self._literals for number in re.findall(r"\d+(?:\.\d+)?", text)}
        written.update(_digits(stem) for stem in self._used_stems if stem.isdigit())
        counts_days = any(re.match(r"\d{4}-\d\d", text) for text in self._literals)
        for number in _NUMBER.findall(self._question.text):
            if _digits(number) not in {"", "1", *written} and not (counts_days and len(number) < 4):
                yield number

    def missed_cues(self) -> Iterator[str]:
        has_flag = not {"0", "n", "no", "false", "f"}.isdisjoint(text.lower() for text in self._literals)
        for pattern, nodes in _CUES:
            cue = re.search(pattern, self._question.text, re.IGNORECASE)
            if cue is None or self._tree.find(*nodes) or (has_flag and nodes is _NEGATION):
                continue
            word = cue[0].split()[-1]
            if not (words(word) and _is_among(word, self._used_stems, self._used_spelling)):  # as `average` may be
                yield cue[0] if word == "of" else word

    @cached_property
    def _used_stems(self) -> frozenset[str]:
        """Aliases do not count: a model calls any column what the question asked for."""
        described = (f"{self._schema.label(name)} {self._schema.describe(name)}" for name in self._read)
        stems = set(words(" ".join([*described, *self._literals])))
        tables = {name.table for name in self._read}  # "rented films" are counted in the table that points at `film`
        stems.update(*(words(key.far.name) for table in tables for key in self._schema.foreign_keys(table)))
        for term, meaning in self._definitions:
            if stems.intersection(words(meaning)):
                stems.update(words(term))
        literals = {text.strip("% ").casefold() for text in self._literals}
        meant = (value for value in self._found.values if value.value.strip().casefold() in literals)
        return frozenset(stems.union(*(value.asked for value in meant)))

    @cached_property
    def _used_spelling(self) -> str:
        return " ".join([*map(self._schema.label, self._read), *self._literals]).casefold()

    @cached_property
    def _definitions(self) -> list[tuple[str, str]]:
        context, hint = self._context, self._question.hint
        examples = ((example.question, example.sql) for example in (*context.verified, *context.examples))
        return [*context.glossary, *examples, *((text, text) for text in (hint, *context.lessons))]

    @cached_property
    def _known_stems(self) -> frozenset[str]:
        labels = (label for name in self._read for column in names_in(name.table) for label in column.labels)
        return self._found.corpus.name_stems.union(words(" ".join([*labels, *(term for term, _ in self._definitions)])))

    @cached_property
    def _shares_language(self) -> bool:
        """Without meanings, the words of a question in another language than the schema's cannot be judged."""
        text = self._question.text
        return text.isascii() and len(words(text)) < len(re.findall(r"\w+", text))

    def _cosine(self, word: str, names: Iterable[Name]) -> float:
        """Of the word and the nearest of these names."""
        corpus, near = self._found.corpus, self._found.near
        if near is None or word not in near.phrases:
            return 0
        row, cosines = near.phrases.index(word) + 1, [0.0]
        for name in names:
            if name.column is None:
                cosines.append(near.table_names[row, corpus.positions[name.table]])
            elif (position := corpus.column_names.get(spoken(name.column))) is not None:
                cosines.append(near.column_names[row, position])
        return float(max(cosines))


def _is_among(word: str, stems: frozenset[str], spelling: str) -> bool:
    """By a stem, inside a name that runs words together, or as what a name such as `pop` is short for."""
    return any(
        stem in stems
        or (len(stem) >= _SHORTEST_PART and stem in spelling)
        or any(stem[:end] in stems for end in range(_SHORTEST_PART, len(stem)))
        for stem in words(word)
    )


def _strangeness(word: str, cosine: float) -> float:
    """From 0 for a synonym to 1."""
    low, high = _COSINES if max(word) < "\u0370" else _COSINES_ACROSS_SCRIPTS
    return min(max((high - cosine) / (high - low), 0), 1)


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number).strip("0")
