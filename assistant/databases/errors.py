"""Why a query failed, in our own words.

An engine's message is never passed on. It may quote a stored value, suggest a withheld column, or repeat a row
filter, and no list of such phrases could be complete. It only chooses one of the fixed messages here.
"""

import re
from collections.abc import Mapping

from assistant.errors import RolesqlError, Unavailable


class DatabaseUnavailable(Unavailable):
    """Its message is for whoever runs the database: it names the host or the file, and the login."""


class QueryError(RolesqlError):
    """The database refused or failed the query. The message holds no name and no value."""


class QueryTimeout(QueryError):
    """The query ran past its time limit, and was stopped."""

    @classmethod
    def after(cls, seconds: float) -> "QueryTimeout":
        return cls(f"The query was stopped after {seconds:g} seconds. Narrow it, or raise the time limit.")


NOT_A_QUERY = "Only a single read-only query can run."
NOT_GRANTED = "The database login is not allowed to read this. Ask an administrator to grant it."
NO_FUNCTION = (
    "The database has no such function or operator for these types. Cast the arguments, or use another function."
)
NO_NAME = "The query names a table or column that the database does not have. Its schema may have just changed."
AMBIGUOUS = "A column name is ambiguous. Qualify it with its table."
UNGROUPED = "A column is neither aggregated nor in GROUP BY. Group by it, or for the top row use ORDER BY with LIMIT 1."
MISPLACED = "An aggregate or window function is misplaced, or a selected column is missing from GROUP BY."
BAD_TERM = "A term of ORDER BY or GROUP BY does not match the selected columns."
WRONG_WIDTH = "A subquery or a side of a set operation has the wrong number of columns."
SEVERAL_ROWS = "A subquery that stands for one value returned several rows. Use IN, an aggregate or LIMIT 1."
MIXED_TYPES = "The query mixes values of types that do not match. Cast one of them."
DIVISION_BY_ZERO = "The query divides by zero. Wrap the divisor in NULLIF(..., 0)."
OUT_OF_RANGE = "A number or a date is out of range for its type."
BAD_VALUE = (
    "A value cannot be converted to the type, or is not a valid argument for the function, that the query gives it."
)
TOO_LARGE = "The query needs more memory or a larger value than the database allows. Narrow it."
BAD_SYNTAX = "The database does not accept the query's syntax."


def error_for_code(code: str, patterns: Mapping[str, str]) -> QueryError:
    """The first of these messages whose pattern is the engine's code."""
    other = f"The database could not run the query{code and f' (error {code})'}."
    return QueryError(next((message for message, pattern in patterns.items() if re.fullmatch(pattern, code)), other))


def error_for_text(text: str, patterns: Mapping[str, str]) -> QueryError:
    """For an engine without codes. Only the start counts, since values come later and must not sway the choice."""
    other = "The database could not run the query."
    return QueryError(next((message for message, pattern in patterns.items() if re.match(pattern, text)), other))
