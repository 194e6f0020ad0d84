"""Find the conditions that a draft adds to its question. In any doubt a condition counts as asked for."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz import fuzz
from rapidfuzz.distance import Prefix
from sqlglot import exp

from assistant.harness.context import PromptContext, QuestionState
from assistant.harness.dates import reads_clock
from assistant.harness.prompting.cues import needs_today
from assistant.harness.repair.phrasing import is_english
from assistant.harness.repair.scopes import scopes
from assistant.harness.repair.spelling import plain
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import Corpus, corpus_of
from assistant.harness.retrieval.phrases import OPERATIONS
from assistant.harness.retrieval.search import SearchResult
from assistant.harness.schema import Name, SchemaIndex
from assistant.harness.toolbox import as_written

_MOST_CONDITIONS = 12
_SHARED_START = 4  # letters, as "Canadian" has of 'Canada'
_LONGEST_CODE = 4
_MISSPELLING = 80
_DATE = re.compile(r"(?:19|20)\d\d(?:$|[-/%])")
_PERIOD = re.compile(r"\d{4}|\d[-/.]\d|\d0'?s\b|centur|decade|\b(?:before|after|until|new)\b", re.IGNORECASE)
_CAPITALS = re.compile(r"\b[A-Z]{2,5}\b")  # "US" is no "us"
_FLAG = re.compile(r"[01tfyn]|true|false|yes|no", re.IGNORECASE)
_BOUND = re.compile(
    r"\d|n't\b|\b(?:no|not|never|none|without|any|over|under|above|below|than|least|most|only|once|twice|out"
    r"|first|last|one|two|three|four|five|ten)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Condition:
    """A part of a filter that compares one column with constants."""

    node: exp.Expr
    name: Name

    @property
    def values(self) -> list[str]:
        return [literal.name for literal in self.node.find_all(exp.Literal)]

    @property
    def is_period(self) -> bool:
        """Not `price > 2000`."""
        sql = self.node.sql()
        dates = [literal for literal in self.node.find_all(exp.Literal) if _DATE.match(literal.name)]
        is_year = "year" in sql.lower()
        return reads_clock(sql) or any(is_year or (date.is_string and not self.name.is_number) for date in dates)

    @property
    def is_flag(self) -> bool:
        return all(map(_FLAG.fullmatch, self.values))

    @property
    def is_bound(self) -> bool:
        return not any(re.search(r"[^\W\d]", value) for value in self.values)


async def unasked_conditions(state: QuestionState, context: PromptContext, tree: exp.Expr) -> list[exp.Expr]:
    conditions = list(conditions_in(tree, state.tools.schema))[:_MOST_CONDITIONS]
    wording = _Wording(state, context, tree)
    suspects = [condition for condition in conditions if not wording.spells(condition)]
    if not suspects:
        return []
    return await asyncio.to_thread(lambda: [suspect.node for suspect in suspects if not wording.may_mean(suspect)])


def describe_unasked(conditions: list[exp.Expr], dialect: str) -> str:
    listed = " or ".join(dict.fromkeys(f"`{as_written(condition, dialect)}`" for condition in conditions))
    which = "that condition" if len(conditions) == 1 else "those conditions"
    return f"The question does not ask for {listed}: remove {which}."


def conditions_in(tree: exp.Expr, schema: SchemaIndex) -> Iterator[Condition]:
    for scope in scopes(tree, schema):
        for part in scope.conditions:
            names = {scope.name_of(column) for column in part.find_all(exp.Column)}
            has_constant = part.find(exp.Literal, exp.Boolean) or reads_clock(part.sql())
            if has_constant and len(names) == 1 and (name := names.pop()) and not part.find(exp.Query):
                yield Condition(part, name)


@dataclass
class _Wording:
    """What may ask for a condition. That a value is listed in the prompt does not."""

    state: QuestionState
    context: PromptContext
    tree: exp.Expr

    def spells(self, condition: Condition) -> bool:
        """Whether the caller or the notes give one of its values, or it only keeps out empty ones."""
        if condition.is_period:
            return needs_today(self._told) or bool(_PERIOD.search(self._told))
        if condition.values and not any(map(words, condition.values)):
            return True
        if (condition.is_flag or condition.is_bound) and self._names_column(condition.name):
            return True
        return any(map(self._has_value, condition.values))

    def may_mean(self, condition: Condition) -> bool:
        """Whether other words may stand for it. It blocks."""
        name, schema = condition.name, self.state.tools.schema
        if not self._is_understood:
            return True
        if any(set(words(value)) & set(words(schema.describe(Name(name.table)))) for value in condition.values):
            return True
        if condition.is_period:
            return bool(self._spare) and self._found.concern(name) > 0
        if condition.is_bound or condition.is_flag:
            return bool(self._spare or _BOUND.search(self.state.question.said))
        if self._spare & set(words(schema.describe(name))):
            return True
        if not self._spare:
            return False
        matches = (found for found in self._found.values if found.asked & self._spare)
        is_matched = any(found.name == name or found.value in condition.values for found in matches)
        return is_matched or self._names_column(name) or self._found.concern(name) > 0

    @cached_property
    def _told(self) -> str:
        context = self.context
        examples = (example.sql for example in (*context.verified, *context.examples))
        meanings = (meaning for _, meaning in context.glossary)
        return "\n".join([self.state.question.said, *meanings, *context.lessons, *examples])

    @cached_property
    def _stems(self) -> set[str]:
        return set(words(plain(self._told))) | set(words(self._told))

    @cached_property
    def _corpus(self) -> Corpus:
        return corpus_of(self.state.tools.schema, self.state.tools.profile)

    @cached_property
    def _spare(self) -> set[str]:
        """The question's words that are no name, no operation, and no value of the draft."""
        used = words(" ".join(literal.name for literal in self.tree.find_all(exp.Literal)))
        said = self.state.question.said
        operations = OPERATIONS - set(words(" ".join(_CAPITALS.findall(said))))
        return set(words(said)) - operations - self._corpus.name_stems - set(used)

    @cached_property
    def _is_understood(self) -> bool:
        """Not in another language than the schema's, where any word may be the translation of a value."""
        text = self.state.question.text
        is_latin = max(filter(str.isalpha, text), default="") < "\u0370"
        has_name = not self._corpus.name_stems.isdisjoint(words(text))
        return is_latin and has_name and (is_english(text) or not self._spare)

    @property
    def _found(self) -> SearchResult:
        return self.state.search(self.context)

    def _names_column(self, name: Name) -> bool:
        """By more than a table's name: "events" do not name `event_status`."""
        stems = set(words(name.column or ""))
        return any(map(self._has_word, stems - self._corpus.table_stems or stems))

    def _has_value(self, value: str) -> bool:
        if any(map(self._has_word, words(plain(value)))):
            return True
        if "".join(word[0] for word in value.upper().split()) in _CAPITALS.findall(self._told.replace(".", "")):
            return True
        code = re.sub(r"[\W_]", "", plain(value))
        return code.isalpha() and (self._abbreviates(code, value) or code in self._run_on)

    def _has_word(self, stem: str) -> bool:
        return stem in self._stems or (
            stem.isalpha()
            and any(
                Prefix.similarity(stem, other) >= _SHARED_START or fuzz.ratio(stem, other) >= _MISSPELLING
                for other in self._stems - OPERATIONS
            )
        )

    def _abbreviates(self, code: str, value: str) -> bool:
        """A code may stand for any spare word, as 'F' does for "women", or for a name, as 'S' does for "students"."""
        is_code = len(code) < _LONGEST_CODE + value.isupper()
        return is_code and (bool(self._spare) or any(stem.startswith(code[0]) for stem in self._stems - OPERATIONS))

    @cached_property
    def _run_on(self) -> str:
        return re.sub(r"[\W_]", "", plain(self._told))
