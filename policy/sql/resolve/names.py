"""What a name in an expression stands for, by each engine's order of look-up."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.catalog import Column
from policy.dialects import ValueKind
from policy.dialects.functions import ROW_FUNCTIONS
from policy.sql.limits import MAX_QUOTED, unsupported
from policy.sql.resolve import kinds, tables
from policy.sql.resolve.scope import FromSource, OutputColumn, Scope, SourceColumn
from policy.sql.syntax.nodes import Call, DottedName, Member, Subscript, Word, unwrap
from policy.sql.syntax.printer import EXPRESSIONS
from policy.verdict import Unresolved

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_AFTER_GROUPING = frozenset({"select", "distinct", "having", "windows", "order"})
_WITH_FIELDS = re.compile(r"|json|variant|(struct|map|union|row) ?\(.*\)", re.IGNORECASE | re.DOTALL)


@dataclass(slots=True)
class NameMatch:
    target: SourceColumn | OutputColumn | FromSource  # a column, an alias of the select list, or a whole row
    scope: Scope
    rest: list[str]  # the parts left over: a struct's fields, or a function of the row


def value(r: "Resolver", node: DottedName) -> str:
    parts = spelled(r, node)
    if parameter := r.parameters and r.parameters.get(r.dialect.column_key(parts[0])):
        return with_fields(r, parameter, parts[1:])
    found = find(r, parts)
    if found is None:
        return _unmatched(r, node, parts)
    target, scope = found.target, found.scope
    if not (found.rest or isinstance(target, FromSource)):
        r.targets[id(node)] = (target,)
    if isinstance(target, OutputColumn):
        return with_fields(r, _alias(r, target, scope), found.rest)
    if isinstance(target, FromSource):
        row = whole_row(r, target, node)
        return f"pg_catalog.{found.rest[0]}({row})" if found.rest else row
    if scope.clause in _AFTER_GROUPING and not scope.open_aggregates:
        scope.ungrouped.append(target)
    sql = r.read(target, node)
    return with_fields(r, sql, found.rest) if found.rest else sql


def spelled(r: "Resolver", node: exp.Expr) -> list[str]:
    return list(map(r.dialect.spelling, node.expressions))


def find(r: "Resolver", parts: list[str]) -> NameMatch | None:
    """Look a name up from the innermost scope outward. Reads nothing."""
    dialect = r.dialect
    for scope in r.scopes():
        for length in range(min(len(parts) - 1, 3), 0, -1):
            rest = parts[length + 1 :]
            sources = sources_named(r, scope, parts[:length])
            if not sources or (rest and not dialect.has_fields):
                continue
            if column := column_of(r, sources, parts[length], parts[length - 1]):
                return NameMatch(column, scope, rest)
            if dialect.fields_are_calls and parts[-1] in ROW_FUNCTIONS:
                return NameMatch(sources[0], scope, parts[-1:])
            if dialect.stops_at_nearest_table:
                return None
        if (len(parts) == 1 or dialect.has_fields) and (target := _unqualified(r, scope, parts)):
            return NameMatch(target, scope, parts[1:])
    if dialect.whole_row == "record":  # a whole row is meant only when no scope has such a column
        return next(
            (NameMatch(source, scope, []) for scope in r.scopes() for source in sources_named(r, scope, parts)), None
        )
    return None


def _unqualified(r: "Resolver", scope: Scope, parts: list[str]) -> SourceColumn | OutputColumn | FromSource | None:
    key = r.dialect.column_key(parts[0])
    if scope.clause == "order" and not scope.open_aggregates and (output := _sorted_output(r, scope, parts[0])):
        return output
    alias = scope.aliases.get(key) if len(parts) == 1 and scope.clause in r.dialect.alias_clauses else None
    having = scope.clause == "having" and r.dialect.having_prefers_groups and not scope.open_aggregates
    if having and (grouped := next((column for column in scope.grouped if column.key == key), alias)):
        return grouped
    sources = scope.relation.sources
    column = only(r, [column for column in scope.relation.fields if column.key == key], parts[0])
    column = column or only(
        r, [column for source in sources for column in source.extras if column.key == key], parts[0]
    )
    if len(parts) > 1:  # DuckDB takes a struct's field, or where the column is no struct, an outer query's table
        is_table = column and any(sources_named(r, outer, parts[:1]) for outer in r.scopes() if outer is not scope)
        return None if column and is_table and not _may_have_fields(r, column) else column
    if column:
        return column
    if r.dialect.whole_row == "struct" and (rows := sources_named(r, scope, parts)):
        return rows[0]
    if known := (tables.row_id(r, sources[0], key) if len(sources) == 1 else None) or alias:
        return known
    if unlisted := _unlisted(r, sources, parts[0]):
        # Only the engine knows whether the source has it. If not, it would take an outer query's column.
        outer = (column for enclosing in r.scopes() for column in enclosing.relation.fields if column.key == key)
        return only(r, [unlisted, *outer], parts[0])
    return None


def _sorted_output(r: "Resolver", scope: Scope, name: str) -> OutputColumn | None:
    fold = r.dialect.column_key
    r.budget.spend(len(scope.sorted_outputs) // 5)
    matches = [output for output in scope.sorted_outputs if fold(output.label) == fold(name)]
    if len({output.sql for output in matches}) > 1:
        r.read_log.note(Unresolved("column", name[:MAX_QUOTED], ambiguous=True))
    return matches[0] if matches else None


def _may_have_fields(r: "Resolver", column: SourceColumn) -> bool:
    pending, seen = list(kinds.definitions(r, column)), set()
    while pending:
        definition = pending.pop()
        if isinstance(definition, Column):
            if _WITH_FIELDS.fullmatch(definition.type):
                return True
        elif id(definition) not in seen:
            seen.add(id(definition))
            if targets := r.targets.get(id(definition)):
                pending += kinds.definitions(r, targets[0])
            elif definition is None or kinds.KindInference(r).of(definition) is ValueKind.UNKNOWN:
                return True
    return False


def sources_named(r: "Resolver", scope: Scope, qualifier: list[str]) -> list[FromSource]:
    key = r.dialect.table_key
    name = key(qualifier[-1])
    sources = [source for source in scope.relation.sources if key(source.name) == name]
    if len(qualifier) == 1:
        return sources
    return [source for source in sources if source.table and tables.is_in(r, source.table, qualifier[:-1])]


def column_of(r: "Resolver", sources: list[FromSource], name: str, qualifier: str) -> SourceColumn | None:
    key = r.dialect.column_key(name)
    columns = [column for source in sources for column in source.fields + source.extras if column.key == key]
    return only(r, columns, name, qualifier) or tables.row_id(r, sources[0], key) or _unlisted(r, sources, name)


def only(r: "Resolver", columns: list[SourceColumn], name: str, qualifier: str | None = None) -> SourceColumn | None:
    """The one column that matches. Several are noted as ambiguous, and none of them is read."""
    if len(columns) > 1:
        r.read_log.note(Unresolved("column", name[:MAX_QUOTED], qualifier, ambiguous=True))
        return SourceColumn(name, columns[0].key, "NULL")
    return columns[0] if columns else None


def _unlisted(r: "Resolver", sources: list[FromSource], name: str) -> SourceColumn | None:
    source = next((source for source in sources if source.is_open), None)
    return SourceColumn(name, r.dialect.column_key(name), f"{source.alias}.{r.dialect.quote(name)}") if source else None


def _unmatched(r: "Resolver", node: DottedName, parts: list[str]) -> str:
    *qualifier, name = parts
    is_double_quoted = not qualifier and r.text[node.expressions[0].meta["start"]] == '"'
    if is_double_quoted and r.dialect.double_quotes == "name or else string" and r.permissions:
        # SQLite reads it as a string. Deciding that here makes a hidden column behave as if it were not there.
        # Never in the policy's own SQL, where a renamed column would turn a row filter into a constant.
        return r.dialect.string(name)
    if r.read_log.is_full:
        return "NULL"
    sources = [source for scope in r.scopes() for source in scope.relation.sources]
    if qualifier:
        named = next(filter(None, (sources_named(r, scope, qualifier) for scope in r.scopes())), None)
        if named is None:
            return r.unknown("table", qualifier[-1], (source.name for source in sources))
        sources = named
    candidates = (column.name for source in sources for column in source.fields)
    return r.unknown("column", name, candidates, qualifier[-1][:MAX_QUOTED] if qualifier else None)


def _alias(r: "Resolver", output: OutputColumn, scope: Scope) -> str:
    """Repeat the aliased expression, since the alias itself could be captured by a column that we do not know of."""
    if scope is not r.scope and output.has_aggregate:
        raise unsupported("An aggregate's alias inside a subquery")
    scope.aggregates_seen += output.has_aggregate
    is_outside_aggregates = scope is r.scope and not scope.open_aggregates
    if r.dialect.having_sees_only_outputs and is_outside_aggregates and scope.clause == "having":
        return r.dialect.quote(output.name)
    if scope is r.scope and scope.clause == "order" and output in scope.sorted_outputs:
        return r.dialect.quote(output.name)  # nothing comes before it there, and DISTINCT would refuse a repeat
    r.budget.spend(len(output.origins))
    r.read_log.shown += output.origins
    is_key = output in scope.grouped_outputs and is_outside_aggregates
    return f"{'MIN' * is_key}({r.copied(output.sql)})"


def with_fields(r: "Resolver", sql: str, fields: list[str]) -> str:
    for name in fields:
        sql = r.dialect.field_access.format(sql, string=r.dialect.string(name), name=r.dialect.quote(name))
    return sql


def whole_row(r: "Resolver", source: FromSource, at: exp.Expr, expanded: bool = False) -> str:
    """A row as one value, which reads every column. `expanded` is PostgreSQL's `t.*`, which ROW(...) spreads out."""
    columns = [(column.name, r.read(column, at)) for column in source.fields]
    if source.is_scalar:
        return columns[0][1]
    if source.is_open:
        return source.alias
    if r.dialect.whole_row == "struct":
        return "{" + ", ".join(f"{r.dialect.string(name)}: {sql}" for name, sql in columns) + "}"
    if not source.alias:
        raise unsupported("The whole row of a join")
    source.whole_row = True
    for scope in r.scopes():
        if source in scope.relation.sources and scope.clause in _AFTER_GROUPING and not scope.open_aggregates:
            scope.ungrouped_rows.append(source)
    # A bare alias would first be looked for among the columns.
    return f"{source.alias}.*" if expanded else f"COALESCE({source.alias}.*)"


def row_named(r: "Resolver", node: exp.Expr) -> FromSource | None:
    """The source whose whole row this expression is, if it is one."""
    node = unwrap(node)
    if not isinstance(node, DottedName) or r.dialect.column_key(node.expressions[0].name) in r.parameters:
        return None
    found = find(r, spelled(r, node))
    return found.target if found and isinstance(found.target, FromSource) and not found.rest else None


def member(r: "Resolver", node: Member) -> str:
    part = node.expression
    if r.dialect.has_method_calls and isinstance(method := _called(part), Call):
        method.set("expressions", [node.this, *method.expressions])
        return r.sql(part)
    if not isinstance(part, exp.Identifier):
        raise unsupported("This use of a dot")
    name = r.dialect.spelling(part)
    if r.dialect.has_fields:
        return _row_field(r, node, name) or with_fields(r, r.sql(node.this), [name])
    # PostgreSQL reads `(x).f` as `f(x)` when x has no such field, and the catalog lists no composite's fields.
    call = unwrap(node.this)
    fields = r.dialect.functions.table.get(call.function, ()) if isinstance(call, Call) else ()
    if len(fields) > 1 and name in fields:
        return f"({r.sql(call)}).{r.dialect.quote(name)}"
    if (source := row_named(r, node.this)) is None:
        raise unsupported("A field of a composite value")
    whole_row(r, source, node)
    return _row_field(r, node, name)


def called_field(r: "Resolver", node: Call) -> str | None:
    """PostgreSQL reads `name(t)` as `(t).name` when the row has such a column."""
    parts = spelled(r, node.this)
    source = row_named(r, node.expressions[0]) if len(parts) == len(node.expressions) == 1 else None
    if source is None or source.is_open or (column := column_of(r, [source], parts[0], source.name)) is None:
        return None
    whole_row(r, source, node)
    return r.read(column, node)


def _called(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Window | exp.Filter):
        node = node.this
    return node


def subscript(r: "Resolver", node: Subscript) -> str:
    index = node.expression
    column = _row_field(r, node, index.name) if r.dialect.has_structs and index.is_string else ""
    return column or r.fill(node, EXPRESSIONS[Subscript])


def _row_field(r: "Resolver", node: exp.Expr, name: str) -> str:
    """The column that `row['name']` or `(row).name` takes, or "" when it is not taken from a row."""
    if (source := row_named(r, node.this)) is None:
        return ""
    if column := column_of(r, [source], name, source.name):
        return r.read(column, node)
    return r.unknown("column", name, (column.name for column in source.fields), source.name)


def positional(r: "Resolver", node: exp.PositionalColumn) -> SourceColumn:
    """DuckDB's `#2`: the second column of the FROM clause."""
    sources = r.scope.relation.sources if r.scope else []
    r.budget.spend(sum(len(source.fields) for source in sources) // 10)
    columns = [column for source in sources for column in source.fields]
    position = ordinal(node.this)
    if not 1 <= position <= len(columns) or any(source.is_open for source in sources):
        return SourceColumn("", None, r.unknown("column", f"#{node.this.name}", ()))
    node.meta["label"] = columns[position - 1].name
    return columns[position - 1]


def ordinal(node: exp.Expr) -> int:
    """The position that a whole number stands for, or 0 for anything else."""
    return int(node.name) if isinstance(node, Word) and node.name.isdecimal() and len(node.name) < 10 else 0
