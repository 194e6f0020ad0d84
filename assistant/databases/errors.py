"""Why a query failed, in our own words.

An engine's message is never passed on. It may quote a stored value, suggest a withheld column, or repeat a row
filter, and no list of such phrases could be complete. It only chooses one of the fixed messages here.
"""

import re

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
TOO_LARGE = "The query needs more memory or a larger value than the database allows. Narrow it."

# Each message, then how it is recognised: PostgreSQL's SQLSTATE, MySQL's error number, or the start of the text
# from SQLite and DuckDB. Only the start counts, since values come later and must not sway the choice.
_KINDS = {
    NOT_A_QUERY: ("25006|1792|attempt to write|You can only execute one|too many attached|cannot VACUUM",),
    "The database login is not allowed to read this. Ask an administrator to grant it.": (
        "42501|1044|1142|1143|1227|1370|Permission Error",
    ),
    "The database has no such function or operator for these types. Cast the arguments, or use another function.": (
        "42883|42725|42P18|1305|1582|1630|no such function|wrong number of arguments",
        r"Catalog Error: \w+ Function|Binder Error: (No function matches|Could not choose a best)",
    ),
    "The query names a table or column that the database does not have. Its schema may have just changed.": (
        "42P01|42703|3F000|1049|1054|1146|1356|no such (table|column)|Catalog Error: (Table|Schema)",
        r"Binder Error: (Referenced (column|table)|(Table|Values list) \S+ does not have)",
    ),
    "A column name is ambiguous. Qualify it with its table.": (
        "42702|1052|ambiguous column|Binder Error: Ambiguous reference",
    ),
    "A column is neither aggregated nor in GROUP BY. Group by it, or for the top row use ORDER BY with LIMIT 1.": (
        "1055|1140|Binder Error: column .* must appear in the GROUP BY",
    ),
    "An aggregate or window function is misplaced, or a selected column is missing from GROUP BY.": (
        "42803|42P20|1056|1111|3593|4015|4016|misuse of|aggregate functions are not|HAVING clause|a GROUP BY",
        r"Binder Error: (\w+( BY)? clause cannot contain|aggregate function)",
    ),
    "A term of ORDER BY or GROUP BY does not match the selected columns.": (
        r"42P10|3065|\d+\w\w (ORDER|GROUP) BY term|Binder Error: (ORDER|GROUP BY) term|Binder Error: Could not ORDER",
    ),
    "A subquery or a side of a set operation has the wrong number of columns.": (
        "1222|1241|SELECTs to the left|sub-select returns|row value misused",
        "Binder Error: (Set operations can only|Subquery returns)",
    ),
    "A subquery that stands for one value returned several rows. Use IN, an aggregate or LIMIT 1.": (
        "21000|1242|Invalid Input Error: More than one row",
    ),
    "The query mixes values of types that do not match. Cast one of them.": (
        "42804|42846|42P2[12]|1267|1271|4078|datatype mismatch|Binder Error: Cannot (compare|mix|deduce)",
        "Mismatch Type Error",
    ),
    "The query divides by zero. Wrap the divisor in NULLIF(..., 0).": (
        "22012|1365|(Invalid Input|Out of Range) Error: Division by zero",
    ),
    "A number or a date is out of range for its type.": ("2200[38]|1690|integer overflow|Out of Range Error",),
    "A value cannot be converted to the type, or is not a valid argument for the function, that the query gives it.": (
        r"22\w{3}|1210|1139|1292|1300|1525|malformed JSON|Conversion Error|Invalid Input Error",
    ),
    TOO_LARGE: (
        r"5[34]\w{3}|1038|1114|1153|1301|3170|3636|string or blob too big|database or disk is full|Out of Memory Error",
    ),
    "The database does not accept the query's syntax.": (
        "42601|0A000|1064|1235|near |incomplete input|unrecognized token|Parser Error|Not implemented Error",
    ),
}


def query_error(report: str) -> QueryError:
    """The safe error for what an engine reported: its code alone, or its text where it has no codes."""
    is_code = re.fullmatch(r"[0-9A-Z]{4,5}", report)
    recognise = re.fullmatch if is_code else re.match
    for message, patterns in _KINDS.items():
        if recognise("|".join(patterns), report):
            return QueryError(message)
    return QueryError(f"The database could not run the query{f' (error {report})' if is_code else ''}.")
