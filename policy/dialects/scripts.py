"""How a dialect's scripts and dumps are written."""

from dataclasses import dataclass

PLAIN_STRING = r"'[^']*+(?:''[^']*+)*+'"
ESCAPED_STRING = r"'(?:[^'\\]++|\\.|'')*+'"
DOLLAR_STRINGS = rf"{PLAIN_STRING}|[Ee]{ESCAPED_STRING}|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
DOUBLE_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
BACKTICKED = r"`[^`]*+(?:``[^`]*+)*+`"
SPACE = r"\s+|--[^\n]*"


@dataclass(frozen=True, kw_only=True)
class ScriptRules:
    # The patterns of three kinds of token.
    space: str = SPACE
    string: str = PLAIN_STRING
    quoted_name: str = DOUBLE_QUOTED

    nests_comments: bool = False
    escapes_by_backslash: bool = False  # in every string
    index_words: tuple[str, ...] = ()  # they open an index where a column could stand
    internal_prefixes: tuple[str, ...] = ()  # of the engine's own tables, which a dump may hold
    places_columns: bool = False  # by FIRST and AFTER
    defines_beside_query: bool = False  # CREATE TABLE t (a INT) AS ...: the bracket holds whole definitions
    has_like: bool = True  # CREATE TABLE t (LIKE other)
    like_copies_generated: bool = True
    alters_descendants: bool = False
