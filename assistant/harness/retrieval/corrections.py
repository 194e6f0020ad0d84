"""Fits one caller's accepted correction for another, who must learn neither its sender's words nor attributes."""

import re
from functools import lru_cache
from threading import Lock

from cachetools import LRUCache, cached
from sqlglot import exp

from assistant.harness import literals
from assistant.harness.notes import AcceptedExample
from assistant.harness.prompting.cues import speaks_of_asker_or_team
from assistant.harness.repair.edits import edited
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import names_in
from assistant.harness.toolbox import Toolbox
from policy import Verdict
from policy.catalog import fold

UNPASSED = "(an accepted answer to an earlier question)"
"""Stands for a question whose wording no admin has passed."""

_NAME = re.compile(r"(?![A-Z]+\b)(?<![^\W_])[^\W\d_]{3,}")  # a query's keywords are in upper case

# What any question may say of any data.
_COMMON = """
    above after ago all amount average before below best between biggest bottom count current daily day different
    distinct each earliest ever every few fewer fewest first greater greatest highest largest last latest least less
    longest lowest max maximum mean median min minimum month monthly more most never new newest next no not now number
    often oldest only over overall per percent percentage quarter rank rate ratio recent result revenue row sale sell
    share shortest since smallest sold spend spent sum than this time today top total trend under value week weekly
    without worst year yearly yesterday 몇 명 개 수 평균 합계 가장 많은 적은
"""


def searchable(example: AcceptedExample, tools: Toolbox) -> str:
    """The text to find it by. A word such as "flu" stays out: being shown the query would confirm that it was said."""
    if example.is_cleared:
        return example.question
    return example.passed_question or _public_words(example.question, example.sql, _vocabulary(tools))


def without_sender(example: AcceptedExample, verdict: Verdict, said: str, tools: Toolbox) -> tuple[str, bool] | None:
    """Its SQL for somebody else, and whether that surely means to them what it meant to its sender.

    A number that is the sender's attribute, as in `store_id = 1`, becomes the asker's own. An alias in words that
    the asker neither knows nor has said gets a plain name. None if the SQL cannot be rewritten. It blocks.
    """
    try:
        tree = literals.parsed(verdict, tools.schema)
    except Exception:  # sqlglot reads less than the guard does, and raises more than its own errors
        return None
    before, is_general = tree.copy(), True
    is_personal = bool(example.other_attributes) and speaks_of_asker_or_team(example.question)
    for literal in list(tree.find_all(exp.Literal)):
        is_said = literals.says(example.question, literal.name)
        if literals.shapes(literal) or (is_said and not is_personal):
            continue
        compared = literals.compared_with(literal, tools.schema)
        if is_personal and compared and not is_said:  # it may be their store's name, or their manager's id
            is_general = False
        columns = [name for name in compared if name]
        is_key = any(name.column in tools.schema.key_columns(name.table) for name in columns)
        beside = set(
            words(" ".join(f"{name.table.name} {name.column}" if is_key else str(name.column) for name in columns))
        )
        for attribute, value in example.other_attributes.items():
            if literal.name in map(str, value if isinstance(value, list) else [value]):
                is_named = bool(beside.intersection(words(attribute)) - {"id"})
                is_general &= not (is_named or is_key or literal.is_string)
                if is_named and literal.is_number and not (is_said or isinstance(value, list)):
                    literal.replace(exp.Placeholder(this=attribute))
    known, aliases = _vocabulary(tools).union(words(said)), dict[str, str]()
    for alias in tree.find_all(exp.Alias, exp.TableAlias):
        names = [alias.name, *(c.name for c in alias.columns)] if isinstance(alias, exp.TableAlias) else [alias.alias]
        for name in names:
            if any(len(word) > 2 or not word.isascii() for word in set(words(name)) - known):
                aliases.setdefault(fold(name), f"name_{len(aliases) + 1}")
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", aliases.get(fold(identifier.name), identifier.name))
    sql = verdict.query if tree == before else edited(verdict.query, tree, tools.dialect)
    return (sql, is_general) if sql else None


@cached(LRUCache(256), key=lambda tools: (tools.clearance.catalog, tools.notes.fingerprint), lock=Lock())
def _vocabulary(tools: Toolbox) -> frozenset[str]:
    """The stems that are no secret from this caller."""
    schema, notes = tools.schema, tools.notes
    names = [name for table in schema.catalog.tables for name in names_in(table)]
    written = [
        *(f"{term} {meaning}" for term, meaning in notes.glossary.items()),
        *(" ".join(metric.names) for metric in notes.metrics),
    ]
    public = [
        _COMMON,
        *(f"{schema.label(name)} {schema.describe(name)}" for name in names),
        *(text for text in written if not tools.clearance.conceals(text)),
    ]
    return frozenset(words(" ".join(public)))


@lru_cache(16384)
def _public_words(question: str, sql: str, vocabulary: frozenset[str]) -> str:
    """The SQL's names make up for the words that go. Of a word with a Korean particle, the other stems are kept."""
    names = [] if vocabulary.issuperset(words(question)) else _NAME.findall(re.sub("'[^']*'", "", sql))
    stems = {word: words(word) for word in [*re.findall(r"\w+", question), *names]}
    return " ".join(
        kept
        for word, parts in stems.items()
        for kept in ([word] if vocabulary.issuperset(parts) else filter(vocabulary.__contains__, parts))
    )
