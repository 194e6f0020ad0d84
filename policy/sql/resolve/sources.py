"""What may stand in FROM: a table, a CTE, a subquery or a table function."""

from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.limits import MAX_QUOTED, Refusal, unsupported
from policy.sql.resolve import calls, ctes, labels, nested, queries, tables
from policy.sql.resolve.scope import FromSource, OutputColumn, Relation, Scope, SourceColumn
from policy.sql.syntax.nodes import Call, JsonColumns

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver


def single(r: "Resolver", node: exp.Expr, lateral: Scope) -> Relation:
    """`lateral` holds the sources to the left, which a function or a LATERAL subquery sees."""
    alias, inner = node.args.get("alias"), node.this
    if isinstance(node, exp.Table | exp.Lateral) and (isinstance(inner, Call) or node.args.get("rows_from")):
        with r.inside(lateral):
            return _function(r, node, alias)
    if isinstance(node, exp.Table) and isinstance(inner, exp.Identifier):
        return _named(r, node, alias)
    is_lateral = isinstance(node, exp.Lateral)
    if is_lateral:
        node = inner
    body = node.this if isinstance(node, exp.Subquery | exp.Table) else node
    with r.inside(lateral if is_lateral or r.dialect.is_always_lateral else r.scope):
        query = queries.query(r, body, in_from=True)
    return derived(r, f"{'LATERAL ' if is_lateral else ''}({query.sql})", query.outputs, alias, "unnamed_subquery")


def derived(
    r: "Resolver", sql: str | Callable[[], str], outputs: Sequence[OutputColumn], alias: exp.Expr | None, name: str
) -> Relation:
    """A source whose columns are a query's outputs."""
    source = _source(r, alias, name)
    r.budget.spend(3 * len(outputs))
    listed = [output for output in outputs if not output.is_open]
    source.is_open = len(listed) < len(outputs)
    if source.is_open and alias and alias.args.get("columns"):
        raise Refusal("unknown_column", "Columns that are not known beforehand cannot be given new names.")
    names = [output.label if r.dialect.keeps_repeated_labels else output.name for output in listed]
    printed = [output.name for output in listed]
    column_list = ""
    if alias and alias.args.get("columns"):
        names = _renamed(r, names, alias)
        printed = labels.unique(r.dialect, names)
        column_list = f"({', '.join(map(r.dialect.quote, printed))})"
    columns = zip(names, printed, listed, strict=True)
    source.fields = [_field(r, source, name, printed, output) for name, printed, output in columns]
    if source.is_open:
        source.extras, source.fields = source.fields, [SourceColumn("*", None, f"{source.alias}.*")]
    return Relation([source], list(source.fields), [lambda: _derived_sql(r, source, sql, column_list)])


def _derived_sql(r: "Resolver", source: FromSource, sql: str | Callable[[], str], column_list: str) -> str:
    sql = f"{sql if isinstance(sql, str) else sql()} AS {source.alias}{column_list}"
    is_counted = source.whole_row and r.dialect.whole_row == "struct"
    return f"(SELECT *, 1 AS {tables.PRESENCE} FROM {sql}) AS {source.alias}" if is_counted else sql


def _named(r: "Resolver", node: exp.Table, alias: exp.Expr | None) -> Relation:
    identifiers = [part for part in map(node.args.get, ("catalog", "db", "this")) if part is not None]
    if not all(isinstance(part, exp.Identifier) for part in identifiers):
        raise unsupported("This way of naming a table")
    parts = [r.dialect.spelling(part) for part in identifiers]
    if len(parts) == 1 and (cte := r.ctes.get(r.dialect.cte_key(parts[0]))):
        outputs = ctes.outputs(r, cte)
        if outputs is not None:
            return derived(r, cte.alias, outputs, alias, parts[0])
    source = _source(r, alias, parts[-1])
    table = source.table = tables.find_table(r, parts)
    if table is None:
        known = chain(map(r.catalog.label, r.catalog.tables), r.ctes)
        r.unknown("table", parts[-1], known, ".".join(parts[:-1])[:MAX_QUOTED] or None)
        source.is_open = True
        source.fields = [SourceColumn("*", None, "NULL")]
        return Relation([source], list(source.fields))
    r.budget.spend(10 + 2 * len(table.columns))
    r.read_log.read_table(table, identifiers[0])
    prefix, columns = f"{source.alias}.", table.column_names
    source.fields = [
        SourceColumn(name, key, prefix + quoted, (table, name))
        for name, key, quoted in zip(columns, *tables.spellings(r.dialect, columns), strict=True)
    ]
    if alias and alias.args.get("columns"):
        for column, name in zip(source.fields, _renamed(r, list(columns), alias), strict=True):
            column.name, column.key = name, r.dialect.column_key(name)
    only = bool(node.args.get("only")) and r.dialect.has_only
    is_sampled = node.args.get("sample") and r.dialect.samples_only_tables
    sample = f" TABLESAMPLE {r.sql(node.args.pop('sample'))}" if is_sampled else ""
    return Relation([source], list(source.fields), [lambda: tables.table_sql(r, source, table, only, sample)])


def _function(r: "Resolver", node: exp.Expr, alias: exp.Expr | None) -> Relation:
    """A function, or several side by side in PostgreSQL's ROWS FROM."""
    members = node.args.get("rows_from") or ()
    if members and (not r.dialect.has_rows_from or not all(map(_is_bare_call, members))):
        raise unsupported("This form of ROWS FROM")
    shown = len(r.read_log.shown)
    called = [pair for member in members or [node] for pair in _calls(r, member)]
    function, sql = called[0]
    source = _source(r, alias, function)
    known = r.dialect.functions.table
    if len(called) > 1:
        sql = f"ROWS FROM ({', '.join(text for _, text in called)})"
    names = [column for name, _ in called for column in known.get(name) or [name if called[1:] else source.name]]
    listed = (alias.args.get("columns") or ()) if alias else ()
    if r.dialect.has_json_table and function == "json_table":
        defined = node.this.expressions[-1]
        assert isinstance(defined, JsonColumns)
        names = list(defined.args["names"])
    if r.dialect.unnests_by_type and function == "unnest":  # an alias lists all of them, or the engine refuses it
        names = [] if listed else [name for array in node.this.expressions for name in nested.unnested(r, array)]
    types = [f" {r.sql(column.args['kind'])}" for column in listed if isinstance(column, exp.ColumnDef)]
    if node.args.get("ordinality"):
        sql += " WITH ORDINALITY"
        names.append("" if r.dialect.unnests_by_type else "ordinality")
    if types and len(types) == len(listed):
        names = [r.dialect.spelling(column.this) for column in listed]
    else:
        if function not in known or (function == "unnest" and (r.dialect.has_rows_from or r.dialect.unnests_by_type)):
            names += [function] * (len(listed) - len(names))  # only the alias says how many columns it has
        names = _renamed(r, names, alias)
    source.is_scalar = len(names) == 1 and not types
    printed = labels.unique(r.dialect, names)
    source.fields = [_field(r, source, *pair) for pair in zip(names, printed, strict=True)]
    if r.dialect.keeps_function_column_name and not known.get(function) and names[0] != function:
        source.extras = [_field(r, source, function, printed[0])]
    # Listing the columns makes sure that they exist: PostgreSQL would read a missing `t.f` as the call `f(t)`.
    columns = [r.dialect.quote(name) + kind for name, kind in zip_longest(printed, types, fillvalue="")]
    column_list = f"({', '.join(columns)})" if r.dialect.has_function_column_lists else ""
    may_have_more = bool(column_list and not types) and any(
        name not in r.dialect.functions
        or (name == "unnest" and r.dialect.has_rows_from and calls.may_take_own_type(r, node, r.read_log.shown[shown:]))
        for name, _ in called
    )

    def text() -> str:
        if not (may_have_more and any(column.used for column in source.fields)):
            return _derived_sql(r, source, sql, column_list)
        # The catalog lists no composite's fields and no function's columns. A UNION fails where a list would drop some.
        nothing = f"SELECT {', '.join(['NULL'] * len(columns))} WHERE 1 = 0"
        counted = f"LATERAL (SELECT * FROM {sql} AS {source.alias} UNION ALL {nothing})"
        return _derived_sql(r, source, counted, column_list)

    return Relation([source], list(source.fields), [text])


def _is_bare_call(node: exp.Expr) -> bool:
    given = {key for key, value in node.args.items() if value}
    return isinstance(node, exp.Table) and isinstance(node.this, Call) and given <= {"this", "db"}


def _calls(r: "Resolver", node: exp.Expr) -> list[tuple[str, str]]:
    """The function's name and the call's SQL. PostgreSQL's unnest of several arrays is one call for each."""
    call: Call = node.this
    call.this.set("expressions", [*filter(None, map(node.args.get, ("catalog", "db"))), *call.this.expressions])
    if not all(isinstance(part, exp.Identifier) for part in call.this.expressions):
        raise unsupported("This way of naming a function")
    function, functions = call.function, r.dialect.functions
    name, takes_any = calls.function_name(r, call), r.dialect.has_rows_from
    if function not in functions.table and function in functions and (not takes_any or function in functions.syntax):
        raise unsupported(f"{function}() as a table")
    if function == "unnest" and takes_any and len(call.expressions) > 1:
        return [(function, f"{name}({r.sql(array)})") for array in call.expressions]
    return [(function, calls.applied(r, call, name))]


def _source(r: "Resolver", alias: exp.Expr | None, name: str) -> FromSource:
    name = r.dialect.spelling(alias.this) if alias and alias.this else name
    return FromSource(name, r.new_alias(name))


def _field(
    r: "Resolver", source: FromSource, name: str, printed: str, output: OutputColumn | None = None
) -> SourceColumn:
    sql, origins = f"{source.alias}.{r.dialect.quote(printed)}", output.origins if output else frozenset()
    return SourceColumn(name, r.dialect.column_key(name), sql, origins=origins, copy_of=output)


def _renamed(r: "Resolver", names: list[str], alias: exp.Expr | None) -> list[str]:
    return labels.renamed(names, labels.listed(r.dialect, alias))
