"""A grammar that lets a model write only names that exist.

It admits withheld names too: limited to permitted ones, it would turn refusals into wrong answers. It constrains
words and leaves syntax to the model, which keeps it regular, and so cheap to apply. That is also why aliases are
limited to T1 to T9, and C1 to C9 for columns: a regular grammar cannot remember what was declared. A table that has
keys, and no alias, is joined along one of them.
"""

import json
from collections.abc import Iterable, Iterator, Sequence

from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.prompting.replies import DECLINE, WRAPPERS, escape
from assistant.harness.settings import DraftSettings
from policy import Table
from policy.dialects import DIALECTS

_KEYWORDS = """ALL AND ASC BETWEEN BY CASE CROSS CURRENT_DATE CURRENT_TIMESTAMP DESC DISTINCT ELSE END EXCEPT EXISTS
FALSE FULL GROUP HAVING ILIKE IN INNER INTERSECT INTERVAL IS LEFT LIKE LIMIT NOT NULL OFFSET OR ORDER OUTER OVER
PARTITION RIGHT SELECT THEN TRUE UNION USING WHEN WHERE"""
_FUNCTIONS = """ABS ANY AVG CAST COALESCE CONCAT CONTAINS COUNT DATE DATEDIFF DATE_DIFF DATE_FORMAT DATE_TRUNC
DENSE_RANK JULIANDAY LAG LEAD LENGTH LIST_CONTAINS LOWER MAX MIN MONTH NULLIF RANK ROUND ROW_NUMBER STRFTIME SUBSTR
SUBSTRING SUM TO_CHAR TRIM UPPER YEAR"""
# A small model writes the dates of the dialect that it has seen most, unless it cannot.
_LACKING = {
    "sqlite": "DATEDIFF DATE_DIFF DATE_FORMAT DATE_TRUNC EXTRACT MONTH TO_CHAR YEAR",
    "postgres": "DATEDIFF DATE_DIFF DATE_FORMAT JULIANDAY MONTH STRFTIME YEAR",
    "duckdb": "DATE_FORMAT JULIANDAY TO_CHAR",
    "mysql": "DATE_DIFF DATE_TRUNC JULIANDAY STRFTIME TO_CHAR",
    "trino": "DATEDIFF JULIANDAY STRFTIME",
}
_TYPES = "DATE DECIMAL DOUBLE FLOAT INTEGER REAL TEXT"
_DATE_PARTS = "YEAR QUARTER MONTH WEEK DAY HOUR"
_SINGLE_QUOTED = r"""("'" [^'"\\\n]* "'")+"""
_DOUBLE_QUOTED = r'''"\"" [^"\n]* "\""'''


def names_grammar(
    tables: Sequence[Table], attributes: Iterable[str], writer: SchemaWriter, settings: DraftSettings
) -> str:
    """GBNF for a reply in the draft's format, after its prefill."""

    def one_of(texts: Iterable[str]) -> str:
        literals = (json.dumps(escape(text, settings.reply_format), ensure_ascii=False) for text in texts)
        return f"({' | '.join(dict.fromkeys(literals))})"

    def columns(table: Table) -> list[str]:
        return [*map(writer.identifier, table.column_names), "*"]

    def join(table: Table) -> str:
        name = writer.table_name(table)
        if conditions := list(_join_conditions(table, tables, writer)):
            to_alias = f'({one_of([writer.identifier(table.name) + "."])} column " = ")? alias "." column'
            return f"{one_of([f'{name} ON '])} ({one_of(conditions)} | {to_alias})"
        return one_of([f"{name} ON"])

    lacking = _LACKING.get(writer.schema.catalog.dialect, "").split()
    functions = [name for name in _FUNCTIONS.split() if name not in lacking]
    extract = "" if "EXTRACT" in lacking else ' | "EXTRACT(" date-part " FROM "'
    opening, closing = WRAPPERS[settings.reply_format]
    start = "" if settings.prefill else json.dumps(f"{opening}SELECT")
    end = json.dumps(closing) if closing else ""
    qualified = (f"{one_of([writer.identifier(table.name) + '.'])} {one_of(columns(table))}" for table in tables)
    # Spider's queries put text in double quotes, which only SQLite and MySQL take.
    double_quotes = DIALECTS[writer.schema.catalog.dialect].double_quotes != "name" and settings.reply_format != "tool"
    rules = {
        "root": "reply" if settings.prefill else f'reply | with | "{DECLINE}" (": " [^\\n]+)?',
        "reply": f"{start} gap (opener gap? | word gap)* word? {end}".strip(),
        "with": f'{json.dumps(f"{opening}WITH ")} alias " AS (SELECT" gap (opener gap? | in-with gap)* in-with? {end}',
        "in-with": 'word | "FROM " alias',
        "gap": f"([ ,()*=<>!+/%|-] | {one_of(chr(10))})+",
        "opener": f'function "(" | "FROM (" | "JOIN ("{extract}',
        "word": 'keyword | source | "AS " (alias " ON"? | type) | qualified | column | number | text',
        "source": '("FROM " | "CROSS JOIN ") table | "JOIN " (join | table (" AS " alias " ON"? | " USING"))',
        "join": " | ".join(map(join, tables)),
        "keyword": one_of([*_KEYWORDS.split(), *(f":{name}" for name in attributes)]),
        "function": one_of([*functions, *map(str.lower, functions)]),
        "date-part": one_of(_DATE_PARTS.split()),
        "type": one_of(_TYPES.split()),
        "table": one_of(map(writer.table_name, tables)),
        "column": f"{one_of(column for table in tables for column in columns(table))} | alias",
        "qualified": " | ".join(['alias "." column', *qualified]),
        "alias": "[TtC] [1-9]",
        "number": '[0-9]+ ("." [0-9]+)?',
        "text": f"{_SINGLE_QUOTED} | {_DOUBLE_QUOTED}" if double_quotes else _SINGLE_QUOTED,
    }
    return "".join(f"{name} ::= {rule}\n" for name, rule in rules.items())


def _join_conditions(table: Table, tables: Sequence[Table], writer: SchemaWriter) -> Iterator[str]:
    """Along a key, between two keys to one table, or between a key's column and its namesake. None without keys."""
    schema = writer.schema
    keys = schema.keys(table)
    pairs = [(near, key.far, far) for key in keys for near, far in key.pairs]
    pairs += [
        (near, onward.far, beyond)
        for key in schema.foreign_keys(table)
        for near, far in key.pairs
        for onward in schema.keys(key.far)
        for start, beyond in onward.pairs
        if start == far
    ]
    pairs += [
        (name, other, namesake.name)
        for other in (tables if keys else ())
        if other.key not in {key.far.key for key in keys}
        for name in table.column_names
        for namesake in other.columns_like(name)
        if name.lower() != "id" and (name in schema.key_columns(table) or namesake.name in schema.key_columns(other))
    ]
    shown = {other.key for other in tables} - {table.key}
    for near, other, far in pairs:
        if other.key in shown:
            own, theirs = (
                f"{writer.identifier(holder.name)}.{writer.identifier(column)}"
                for holder, column in ((table, near), (other, far))
            )
            yield from (f"{theirs} = {own}", f"{own} = {theirs}")
