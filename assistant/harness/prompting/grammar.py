"""A grammar that lets a model write only names that exist.

It admits withheld names too: limited to permitted ones, it would turn refusals into wrong answers. It constrains
words and leaves syntax to the model, which keeps it regular, and so cheap to apply. That is also why aliases are
limited to T1 to T9: a regular grammar cannot remember what was declared.
"""

import json
from collections.abc import Iterable, Sequence

from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.prompting.replies import WRAPPERS, escape
from assistant.harness.settings import DraftSettings
from policy import Table
from policy.dialects import DIALECTS

_KEYWORDS = """ALL AND ASC BETWEEN BY CASE CROSS CURRENT_DATE CURRENT_TIMESTAMP DESC DISTINCT ELSE END EXCEPT EXISTS
FALSE FULL GROUP HAVING ILIKE IN INNER INTERSECT INTERVAL IS LEFT LIKE LIMIT NOT NULL OFFSET ON OR ORDER OUTER OVER
PARTITION RIGHT SELECT THEN TRUE UNION USING WHEN WHERE"""
_FUNCTIONS = """ABS AVG CAST COALESCE CONCAT COUNT DATE DATE_FORMAT DATE_TRUNC DENSE_RANK JULIANDAY LENGTH LOWER MAX MIN
MONTH NULLIF RANK ROUND ROW_NUMBER STRFTIME SUBSTR SUBSTRING SUM TO_CHAR TRIM UPPER YEAR"""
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

    opening, closing = WRAPPERS[settings.reply_format]
    start = "" if settings.prefill else json.dumps(f"{opening}SELECT")
    end = json.dumps(closing) if closing else ""
    qualified = (f"{one_of([writer.identifier(table.name) + '.'])} {one_of(columns(table))}" for table in tables)
    # Spider's queries put text in double quotes, which only SQLite and MySQL take.
    double_quotes = DIALECTS[writer.schema.catalog.dialect].double_quotes != "name" and settings.reply_format != "tool"
    rules = {
        "root": "reply",
        "reply": f"{start} gap (opener gap? | word gap)* word? {end}".strip(),
        "gap": f"([ ,()*=<>!+/%|-] | {one_of(chr(10))})+",
        "opener": 'function "(" | "EXTRACT(" date-part " FROM " | "FROM (" | "JOIN ("',
        "word": 'keyword | ("FROM " | "JOIN ") table | "AS " (alias | type) | qualified | column | number | text',
        "keyword": one_of([*_KEYWORDS.split(), *(f":{name}" for name in attributes)]),
        "function": one_of([*_FUNCTIONS.split(), *_FUNCTIONS.lower().split()]),
        "date-part": one_of(_DATE_PARTS.split()),
        "type": one_of(_TYPES.split()),
        "table": one_of(map(writer.table_name, tables)),
        "column": one_of(column for table in tables for column in columns(table)),
        "qualified": " | ".join(['alias "." column', *qualified]),
        "alias": "[Tt] [1-9]",
        "number": '[0-9]+ ("." [0-9]+)?',
        "text": f"{_SINGLE_QUOTED} | {_DOUBLE_QUOTED}" if double_quotes else _SINGLE_QUOTED,
    }
    return "".join(f"{name} ::= {rule}\n" for name, rule in rules.items())
