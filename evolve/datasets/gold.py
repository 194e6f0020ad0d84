"""What the text of a gold query tells, and the limits on running one."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from assistant.harness import Example
from assistant.harness.retrieval.bm25 import words
from evolve.datasets.dataset import Case
from policy.sql.syntax.parse import parse_query

MAX_ROWS = 100_000
SECONDS = 60

_LITERAL = re.compile(r"'(?:[^']|'')*'|\b\d+(?:\.\d+)?\b")


def spelling(sql: str, dialect: str) -> str:
    """Equal for statements that differ only in spacing, quoting, comments and letter case."""
    try:
        words = [token.text for token in sqlglot.tokenize(sql, dialect)]
    except SqlglotError:
        words = sql.split()
    return " ".join(words).casefold().rstrip("; ")


def shape(sql: str) -> str:
    """Equal for generated statements that differ only in their values."""
    return " ".join(re.findall(r"\w+|[^\s;\"`]", _LITERAL.sub("?", sql).casefold()))


def gives_away(case: Case, dialect: str, example: Example) -> bool:
    """True of the case's own question, and of its paraphrases, which have its gold SQL."""
    same_question = words(example.question) == words(case.question)
    return same_question or spelling(example.sql, dialect) == spelling(case.sql, dialect)


def is_ordered(sql: str, dialect: str) -> bool:
    """Whether the result is ordered. An ORDER BY in a subquery or a window does not make it so."""
    query = parse_query(sql, dialect)  # the guard's parser, since sqlglot's own fails on some of what the guard allows
    while isinstance(query, exp.Subquery) and not query.args.get("order"):
        query = query.this
    return query.args.get("order") is not None
