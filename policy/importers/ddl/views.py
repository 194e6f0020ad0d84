"""The columns that a view's query gives it."""

import re
from collections.abc import Callable, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from policy.catalog import Column, fold
from policy.dialects import Dialect

ColumnsOf = Callable[[list[str]], Sequence[Column] | None]

_INDEX_OF_ANOTHER = re.compile(
    r"""CREATE\s+VIRTUAL\b.*\bUSING\W+(fts5vocab|fts4aux|fts[45]\b.*\bcontent\s*=\s*(?!''|""|[\s,)]))""",
    re.IGNORECASE | re.DOTALL,
)


def indexes_another_table(statement: str) -> bool:
    """Whether this creates a full-text table of SQLite that shows another's text, and so counts as a view."""
    return _INDEX_OF_ANOTHER.match(statement) is not None


def query_columns(sql: str, dialect: Dialect, columns_of: ColumnsOf) -> list[Column]:
    """Empty when they cannot be worked out. `columns_of` takes the parts of a table's name."""
    try:
        query = sqlglot.parse_one(sql, dialect.name)
        if not isinstance(query, exp.Query):
            return []
        tables = {
            table: columns
            for table in query.find_all(exp.Table)
            if (columns := columns_of([_stored(part, dialect) for part in table.parts] or [""]))
        }
        sources = [column for columns in tables.values() for column in columns]
        outputs = _expanded(query, tables, dialect) if query.is_star else query.selects
        return [_column(output, sources, dialect) for output in outputs]
    except (SqlglotError, RecursionError):
        return []


def _expanded(query: exp.Query, tables: dict[exp.Table, Sequence[Column]], dialect: Dialect) -> list[exp.Expr]:
    """The select list with stars written out. sqlglot's resolution will do, since this decides no permission."""
    spellings = {fold(name.name): name.name for name in query.find_all(exp.Identifier)}
    spellings |= {fold(column.name): column.name for columns in tables.values() for column in columns}
    for output in query.selects:
        if not (output.is_star or isinstance(output, exp.Alias | exp.Column)):
            output.replace(exp.alias_(output.copy(), _label(output, dialect), quoted=True))
    schema: dict[str, object] = {
        exp.to_identifier(_stored(table.this, dialect), quoted=True).sql(dialect.name): {
            exp.to_identifier(column.name, quoted=True).sql(dialect.name): "text" for column in columns
        }
        for table, columns in tables.items()
    }
    for node in query.find_all(exp.Table, exp.Column):
        node.set("db", None)
        node.set("catalog", None)
    query = qualify(
        query, dialect.name, schema=MappingSchema(schema, dialect=dialect.name), validate_qualify_columns=False
    )
    if query.is_star:
        return []
    names = (output.output_name for output in query.selects)
    return [exp.column(name if dialect.folds_names else spellings.get(fold(name), name), quoted=True) for name in names]


def _column(output: exp.Expr, sources: Sequence[Column], dialect: Dialect) -> Column:
    inner = output.unalias()
    origins = [column for column in sources if isinstance(inner, exp.Column) and fold(column.name) == fold(inner.name)]
    types = {column.type for column in origins}
    name = _stored(output.args["alias"], dialect) if isinstance(output, exp.Alias) else _label(output, dialect)
    return Column(name, types.pop() if len(types) == 1 else "")


def _label(output: exp.Expr, dialect: Dialect) -> str:
    if isinstance(output, exp.Column):
        return _stored(output.this, dialect)
    if dialect.labels != "last name":
        return output.sql(dialect.name)
    if isinstance(output, exp.Cast | exp.Paren | exp.Window | exp.Filter):
        return _label(output.this, dialect)
    function, bracket, _ = output.sql(dialect.name).partition("(")
    return function.lower() if bracket and isinstance(output, exp.Func) and function.isidentifier() else "?column?"


def _stored(name: exp.Expr | None, dialect: Dialect) -> str:
    return dialect.spelling(name) if isinstance(name, exp.Identifier) else ""
