"""Carry a repair from a draft's tree back to its text.

Printing the tree would change more than the repair: sqlglot turns `:country` into a driver's parameter, and SQLite's
`CAST(x AS NUMERIC)` into a cast to REAL. So the tree is printed before and after, and only the difference is applied.
"""

from difflib import SequenceMatcher

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.tokenizer_core import Token, TokenType


def edited(query: str, repaired: exp.Expr, dialect: str) -> str | None:
    """`query` with the changes that made `repaired` of it. None if there are none, or they do not fit its text."""
    try:
        before, after = (_printed(tree, dialect) for tree in (sqlglot.parse_one(query, dialect), repaired))
        if before == after:
            return None
        text = _merged(query, before, after, dialect)
        return text if _printed(sqlglot.parse_one(text, dialect), dialect) == after else None
    except Exception:  # a change to a token that sqlglot made up, or any of its own errors on an odd query
        return None


def _merged(query: str, before: str, after: str, dialect: str) -> str:
    written, old, new = (_tokens(text, dialect) for text in (query, before, after))
    blocks = _matcher(old, written).get_matching_blocks()
    places = {i + n: written[j + n] for i, j, size in blocks for n in range(size)}
    for kind, i, end_i, j, end_j in reversed(_matcher(old, new).get_opcodes()):
        if kind == "equal":
            continue
        if kind == "insert":
            start = end = places[i].start if i in places else places[i - 1].end + 1
        else:
            start, end = places[i].start, places[end_i - 1].end + 1
        piece = after[new[j].start : new[end_j - 1].end + 1] if end_j > j else ""
        query = _joined(_joined(query[:start], piece), query[end:])
    return query


def _printed(tree: exp.Expr, dialect: str) -> str:
    return tree.sql(dialect, unsupported_level=ErrorLevel.IGNORE)


def _tokens(text: str, dialect: str) -> list[Token]:
    # sqlglot moves the NOT of `x NOT IN` past `x`, which would then seem to have no place.
    return [token for token in sqlglot.tokenize(text, dialect) if token.token_type != TokenType.NOT]


def _matcher(first: list[Token], second: list[Token]) -> SequenceMatcher[tuple[TokenType, str]]:
    ours, theirs = ([(token.token_type, token.text) for token in tokens] for tokens in (first, second))
    return SequenceMatcher(None, ours, theirs, autojunk=False)


def _joined(left: str, right: str) -> str:
    touch = not (left and right) or left[-1] in " .(" or right[0] in " .,)"
    return left + right if touch else f"{left} {right}"
