"""The select list, with stars and DuckDB's COLUMNS written out as the columns that the caller may know of."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pydantic_core import SchemaError, SchemaValidator, core_schema
from sqlglot import exp

from policy.sql.limits import Refusal, unsupported
from policy.sql.resolve import labels, names, nested, tables
from policy.sql.resolve.scope import FromSource, OutputColumn, Relation, SourceColumn
from policy.sql.syntax.nodes import Call, DottedName, Items, Membership, Operation, Prefix, Stars, Word, unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_MAX_PATTERN = 200
_PATTERN_STEPS = 30_000  # compiling the worst pattern takes tens of milliseconds
_PATTERN_OPERATORS = ("LIKE", "ILIKE", "GLOB", "SIMILAR TO")
_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "contains": str.__contains__,
    **dict.fromkeys(("starts_with", "prefix"), str.startswith),
    **dict.fromkeys(("ends_with", "suffix"), str.endswith),
}


def select_all(table: exp.Expr) -> exp.Select:
    star = exp.Star().update_positions(table.this)
    return exp.Select(expressions=[Stars(this=star)], from_=exp.From(this=table))


def outputs(r: "Resolver", item: exp.Expr) -> Iterator[OutputColumn]:
    """The columns that one item of a select list gives."""
    node = item.this if isinstance(item, exp.Alias) else item
    alias = r.dialect.spelling(item.args["alias"]) if isinstance(item, exp.Alias) else None
    if _is_star(unwrap(node)):
        for label, column in _starred(r, unwrap(node)):
            yield _output(r, column, unwrap(node), label)
    elif picks := _picks(r, node):
        if alias and re.search(r"\\[1-9]", alias):
            raise unsupported("A pattern's group in an alias")
        for column in _picking(r, picks):
            output = _output(r, node, node, column.name if alias is None else alias.replace("\\0", column.name))
            output.node = None
            yield output
    else:
        label = labels.before(r, item) if alias is None else alias
        output = _output(r, node, node, label)
        output.is_aliased = alias is not None
        if alias is None:
            output.label = labels.after(r, item, label)
        yield output


def _output(r: "Resolver", value: SourceColumn | exp.Expr, at: exp.Expr, label: str) -> OutputColumn:
    scope, shown = r.scope, len(r.read_log.shown)
    assert scope
    aggregates = scope.aggregates_seen
    if isinstance(value, SourceColumn):
        scope.ungrouped.append(value)
        output = OutputColumn(label, r.read(value, at), is_open=value.key is None, copy_of=value)
    else:
        output = OutputColumn(label, r.sql(value), node=value, has_aggregate=scope.aggregates_seen > aggregates)
    output.origins = frozenset(r.read_log.shown[shown:])
    del r.read_log.shown[shown:]
    return output


def as_value(r: "Resolver", node: Stars) -> str:
    """A star inside an expression: PostgreSQL's `ROW(t.*)`, or DuckDB's `count(t.*)`."""
    is_count = r.dialect.whole_row == "struct" and isinstance(node.parent, Call) and node.parent.function == "count"
    if not (is_count or r.dialect.whole_row == "record") or not node.expressions or any(node.this.args.values()):
        raise unsupported("A star inside an expression")
    if (source := _source(r, node)) is None:
        return "NULL"
    row = names.whole_row(r, source, node, expanded=True)
    if not is_count:
        return row
    _require_listed(r, source.fields)
    source.whole_row = True
    return f"{source.alias}.{tables.PRESENCE}"


def _is_star(node: exp.Expr) -> bool:
    return isinstance(node, Stars) or (isinstance(node, Operation) and isinstance(node.expressions[0], Stars))


def _source(r: "Resolver", node: exp.Expr) -> FromSource | None:
    qualifier = names.spelled(r, node)
    source = next((source for scope in r.scopes() for source in names.sources_named(r, scope, qualifier)), None)
    if source is None:
        r.unknown("table", qualifier[-1], (source.name for scope in r.scopes() for source in scope.relation.sources))
    return source


def _starred(r: "Resolver", node: exp.Expr) -> list[tuple[str, SourceColumn | exp.Expr]]:
    """What a star stands for, after DuckDB's EXCLUDE, REPLACE, RENAME and LIKE."""
    stars, *pattern = node.expressions if isinstance(node, Operation) else [node]
    columns = _all_columns(r, stars)
    options = stars.this.args
    if options.get("ilike"):
        pattern = [Word(this="ILIKE"), options["ilike"]]
    if pattern or any(options.values()):
        _require_listed(r, columns)
    if pattern:
        columns = list(filter(_matcher(r, pattern), columns))
    excluded = {column for name in options.get("except_") or () for column in _mentioned(r, name, columns)}
    replaced = {
        column: item.this
        for item in options.get("replace") or ()
        for column in _mentioned(r, item.args.get("alias"), columns)
    }
    renamed = {
        column: item.alias for item in options.get("rename") or () for column in _mentioned(r, item.this, columns)
    }
    r.budget.spend(8 * len(columns))
    kept = [
        (renamed.get(column) or column.name, replaced.get(column, column))
        for column in columns
        if column not in excluded
    ]
    if not kept and not r.read_log.unresolved:
        raise Refusal("unknown_column", "The star matches no column.")
    return kept


def _all_columns(r: "Resolver", node: exp.Expr) -> list[SourceColumn]:
    if not node.expressions:
        return r.scope.relation.fields if r.scope else []
    qualifier = names.spelled(r, node)
    if r.dialect.has_fields and not any(names.sources_named(r, scope, qualifier) for scope in r.scopes()):
        found = names.find(r, qualifier)
        if found and isinstance(struct := found.target, SourceColumn):
            if r.dialect.unnests_by_type:
                return _row_fields(r, node, struct, found.rest)
            if not found.rest:  # the catalog lists no struct's fields
                return [SourceColumn("*", None, f"UNNEST({struct.sql})", parts=(struct,))]
    source = _source(r, node)
    if source and r.scope and r.dialect.table_star_takes_merged and source in r.scope.relation.sources:
        return _with_merged(r, source, r.scope.relation)
    return source.fields if source else []


def _with_merged(r: "Resolver", source: FromSource, relation: Relation) -> list[SourceColumn]:
    """In SQLite, `t.*` takes the merged column where a later RIGHT or FULL JOIN shares one of t's by USING."""
    r.budget.spend(len(relation.fields) // 5)
    later = {column for other in relation.sources[relation.sources.index(source) + 1 :] for column in other.fields}
    merged = {}
    for column in relation.fields:
        first = column
        while first.parts:
            first = first.parts[0]
        if len(column.parts) == 2 and column.parts[1] in later and first not in later:
            merged[column.key] = column
    return [merged.get(column.key, column) for column in source.fields]


def _row_fields(r: "Resolver", star: exp.Expr, column: SourceColumn, path: list[str]) -> list[SourceColumn]:
    fields = nested.fields(r, DottedName(expressions=[part.copy() for part in star.expressions]))
    if not fields:
        raise unsupported("A star after a value that is no row of named fields in the catalog")
    return [
        SourceColumn(name, name, names.with_fields(r, column.sql, [*path, name]), parts=(column,)) for name in fields
    ]


def _require_listed(r: "Resolver", columns: list[SourceColumn]) -> None:
    if any(column.key is None for column in columns) and not r.read_log.unresolved:
        raise unsupported("Choosing among the columns of a PIVOT or a struct by a star")


def _mentioned(r: "Resolver", node: exp.Expr | None, columns: list[SourceColumn]) -> list[SourceColumn]:
    """The columns that an item of EXCLUDE, REPLACE or RENAME names. Naming one there does not read it."""
    if not isinstance(node, DottedName | exp.Identifier):
        raise unsupported("Anything but a column's name in EXCLUDE, REPLACE or RENAME")
    parts = names.spelled(r, node) if isinstance(node, DottedName) else [node.name]
    r.budget.spend(len(columns) // 5)
    found = names.find(r, parts) if len(parts) > 1 else None
    key = r.dialect.column_key(parts[-1])
    matches = [
        column for column in columns if column.key == key and (len(parts) == 1 or (found and found.target is column))
    ]
    if not matches:
        r.unknown("column", parts[-1], (column.name for column in columns))
    return matches


def _matcher(r: "Resolver", parts: list[exp.Expr]) -> Callable[[SourceColumn], bool]:
    """A test of a column's name, such as `LIKE '%id'`, `<> 'id'` or `IN ('id', 'name')`."""
    first, *values = parts
    is_list = isinstance(first, Membership) and not values
    operator = "IN" if is_list else first.name.removeprefix("NOT ")
    is_negated = bool(first.args.get("negate")) or first.name.startswith(("NOT", "!=", "<>"))
    values = first.expressions if is_list else values
    if not all(value.is_string for value in values) or (len(values) != 1 and not is_list):
        raise unsupported("This test of a column's name")
    if operator in ("IN", "=", "!=", "<>"):
        wanted = {value.name for value in values}
        return lambda column: (column.name in wanted) != is_negated
    if operator not in _PATTERN_OPERATORS or (operator == "GLOB" and "[" in values[0].name):
        raise unsupported("This test of a column's name")
    pattern = parts[1].name
    if operator != "SIMILAR TO":
        wildcards = {"*": ".*", "?": "."} if operator == "GLOB" else {"%": ".*", "_": "."}
        pattern = "".join(wildcards.get(mark) or f"\\x{{{ord(mark):x}}}" for mark in pattern)
    search = _searcher(r, f"(?s{'i' * (operator == 'ILIKE')})^(?:{pattern})$", len(parts[1].name))
    return lambda column: search(column.name) != is_negated


def _searcher(r: "Resolver", pattern: str, length: int) -> Callable[[str], bool]:
    """pydantic's engine runs in linear time, as DuckDB's own does. Python's would let a pattern stall the process."""
    if length > _MAX_PATTERN or re.search(r"\{\d", pattern.replace("\\x{", "")):
        raise unsupported(f"A column pattern with a counted repeat, or of over {_MAX_PATTERN} characters,")
    r.budget.spend(_PATTERN_STEPS)
    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        raise Refusal("syntax_error", "The pattern for columns is not a valid regular expression.") from None
    return lambda name: validator.isinstance_python(r.copied(name))


def _is_columns(node: exp.Expr) -> bool:
    return isinstance(node, Call) and node.function == "columns" and len(node.this.expressions) == 1


def _picks(r: "Resolver", node: exp.Expr, unpack: bool = False) -> dict[int, list[SourceColumn]]:
    """The columns that each COLUMNS(...) in an expression stands for."""
    if not r.dialect.has_star_options or not r.mentions_columns:
        return {}
    found = []
    for inner in node.walk(prune=lambda inner: isinstance(inner, exp.Query) or _is_columns(inner)):
        r.budget.spend(3)
        if _is_columns(inner) and bool(inner.args.get("unpack")) == unpack and id(inner) not in r.picked:
            found.append(inner)
    picks = {id(call): _chosen(r, call) for call in found}
    if picks:
        r.budget.spend(5 * sum(1 for _ in node.walk()) * max(map(len, picks.values())))
    return picks


def _chosen(r: "Resolver", call: exp.Expr) -> list[SourceColumn]:
    argument = call.expressions[0] if len(call.expressions) == 1 else call
    everything = r.scope.relation.fields if r.scope else []
    _require_listed(r, everything)
    if _is_star(argument):
        starred = _starred(r, argument)
        columns = [column for label, column in starred if isinstance(column, SourceColumn) and label == column.name]
        if len(columns) < len(starred):
            raise unsupported("REPLACE or RENAME inside COLUMNS")
    elif argument.is_string:
        search = _searcher(r, argument.name, len(argument.name))
        columns = [column for column in everything if search(column.name)]
    elif isinstance(argument, exp.Lambda) and len(argument.expressions) == 1:
        r.budget.spend(len(everything) * sum(1 for _ in argument.walk()) // 10)
        columns = list(filter(_test(r, argument.this, argument.expressions[0].name), everything))
    elif isinstance(argument, Items) and all(item.is_string for item in argument.expressions):
        wanted = {
            column
            for item in argument.expressions
            for column in _mentioned(r, exp.to_identifier(item.name), everything)
        }
        columns = [column for column in everything if column in wanted]
    else:
        raise unsupported("COLUMNS with anything but a star, a pattern, a list of names or a lambda")
    if not columns and not r.read_log.unresolved:
        raise Refusal("unknown_column", "COLUMNS matches no column.")
    return columns or [SourceColumn("", "", "NULL")]


def _test(r: "Resolver", node: exp.Expr, parameter: str) -> Callable[[SourceColumn], bool]:
    """The body of a lambda in COLUMNS: tests of the name, joined by AND, OR and NOT."""
    match node := unwrap(node):
        case Prefix() if node.args["operator"] == "NOT":
            negated = _test(r, node.this, parameter)
            return lambda column: not negated(column)
        case Operation(expressions=[_, Word(name="AND" | "OR" as operator), *_]):
            tests = [_test(r, part, parameter) for part in node.expressions[::2]]
            return lambda column: (all if operator == "AND" else any)(test(column) for test in tests)
        case Operation(expressions=[DottedName(expressions=[subject]), *rest]) if subject.name == parameter:
            return _matcher(r, rest)
        case Call(expressions=[DottedName(expressions=[subject]), text]) if (
            subject.name == parameter and text.is_string
        ):
            if len(node.this.expressions) == 1 and (holds := _TEXT_TESTS.get(node.function)):
                return lambda column: holds(column.name, text.name)
    raise unsupported("This test of a column's name")


def _picking(r: "Resolver", picks: dict[int, list[SourceColumn]]) -> Iterator[SourceColumn]:
    """Let every COLUMNS(...) stand for its first column, then for its second, and so on."""
    if len({len(columns) for columns in picks.values()}) > 1:
        raise unsupported("COLUMNS of different lengths in one expression")
    outer = r.picked
    for columns in zip(*picks.values(), strict=True):
        r.picked = outer | dict(zip(picks, columns, strict=True))
        yield columns[0]
    r.picked = outer


def each(r: "Resolver", node: exp.Expr, unpack: bool = False) -> list[str]:
    """An expression, once for each column that its COLUMNS(...) stands for."""
    picks = _picks(r, node, unpack)
    return [r.copied(r.sql(node)) for _ in _picking(r, picks)] if picks else [r.sql(node)]


def listed(r: "Resolver", items: list[exp.Expr]) -> str:
    """A function's arguments or a list's items, among which DuckDB's `*COLUMNS(...)` spreads out."""
    return ", ".join(
        [sql for item in items for sql in (each(r, item, unpack=True) if _is_columns(item) else (r.sql(item),))]
    )
