"""DuckDB's PIVOT and UNPIVOT.

They take in every column that they are given, and allow no qualified name. So each is printed over a subquery of just
the columns that it was seen to read.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.limits import unsupported
from policy.sql.resolve import joins, labels, sources, stars
from policy.sql.resolve.scope import OutputColumn, Relation, ResolvedQuery, Scope, SourceColumn
from policy.sql.syntax.nodes import DottedName, Membership, Operation, PivotClause, Stars, unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver


def statement(r: "Resolver", node: exp.Pivot) -> ResolvedQuery:
    """`PIVOT t ON ... USING ...` or `UNPIVOT t ON ... INTO ...`."""
    relation = joins.FromClause(r).read(node.this)
    if not node.args.get("unpivot"):
        return _pivot(r, node, relation, node.expressions or [], node.args.get("using") or [])
    into = node.args.get("into")
    key, values = (_new_name(into.this), list(map(_new_name, into.expressions))) if into else ("name", ["value"])
    result = _unpivot(r, "UNPIVOT", relation, node.expressions or [], key, values, None)
    outputs = [
        OutputColumn(column.name, r.read(column, node), column.name, n) for n, column in enumerate(result.fields, 1)
    ]
    return ResolvedQuery(f"SELECT * FROM {result.sql()}", outputs)


def clause(r: "Resolver", node: PivotClause, relation: Relation) -> Relation:
    """`t PIVOT (... FOR ... IN (...))` or `t UNPIVOT (...)`."""
    keyword, values, keys, alias = node.args["keyword"], node.args["values"], node.args["keys"], node.args.get("alias")
    if keyword == "PIVOT":
        query = _pivot(r, node, relation, keys, values)
        return sources.derived(r, f"({query.sql})", query.outputs, alias, "unnamed_pivot")
    if len(keys) > 1 or node.args.get("group"):
        raise unsupported("This form of UNPIVOT")
    key, columns = keys[0].expressions
    names = [_new_name(name) for value in values for name in _members(value)]
    return _unpivot(r, keyword, relation, columns.expressions, _new_name(key), names, alias)


def _pivot(
    r: "Resolver", node: exp.Expr, relation: Relation, keys: list[exp.Expr], values: list[exp.Expr]
) -> ResolvedQuery:
    group, shown = node.args.get("group"), len(r.read_log.shown)
    with _naming(r, relation) as named:
        clauses = {"ON": [_key(r, key) for key in keys], "USING": [_aliased(r, value) for value in values]}
        consumed = len(named)
        if group:
            clauses["GROUP BY"] = [r.sql(key) for key in group.expressions]
        else:
            for column in [column for column in relation.fields if column not in named]:
                r.read(column, node)  # it groups by all the others
    origins = frozenset(r.read_log.shown[shown:])
    outputs = [
        OutputColumn(column.name, "", column.name, n, origins=origins) for n, column in enumerate(named[consumed:], 1)
    ]
    outputs.append(OutputColumn("*", "", "*", is_open=True, origins=origins))
    sql = "".join(f" {keyword} {', '.join(items)}" for keyword, items in clauses.items() if items)
    return ResolvedQuery(f"PIVOT {_narrowed(r, relation, named)}{sql}", outputs)


def _unpivot(
    r: "Resolver",
    keyword: str,
    relation: Relation,
    columns: Sequence[exp.Expr],
    key: str,
    values: list[str],
    alias: exp.Expr | None,
) -> Relation:
    if not values or not columns:
        raise unsupported("This form of UNPIVOT")
    shown, quote = len(r.read_log.shown), r.dialect.quote
    with _naming(r, relation) as named:
        turned = [sql for column in columns for sql in _turned(r, column)]
    others = [column for column in relation.fields if column not in named]
    names = labels.unique(r.dialect, [*(column.name for column in others), key, *values])
    key, *values = names[len(others) :]
    outputs = [OutputColumn(name, "", name) for name in names]
    for output in outputs[-len(values) :]:
        output.origins = frozenset(r.read_log.shown[shown:])
    tail = f" {keyword} (({', '.join(map(quote, values))}) FOR {quote(key)} IN ({', '.join(turned)}))"

    def sql() -> str:
        return _narrowed(r, relation, [*(column for column in others if column.used), *named]) + tail

    # The alias's names count all of the table's columns, and the engine gets only some. So they are not printed.
    new_names = labels.renamed(names, labels.listed(r.dialect, alias))
    result = sources.derived(r, sql, outputs, alias and exp.TableAlias(this=alias.this.copy()), "unnamed_pivot")
    for field, name in zip(result.fields, labels.unique(r.dialect, new_names), strict=True):
        field.name, field.key = name, r.dialect.column_key(name)
    for passed, column in zip(result.fields, others, strict=False):
        passed.parts = (column,)  # read only if the query goes on to use it
    return result


def _turned(r: "Resolver", item: exp.Expr) -> list[str]:
    """What one item of an UNPIVOT's list gives: a column, a row of them, or each column of a star."""
    for member in _members(item.unalias()):
        if isinstance(member, exp.Literal) and member.is_string:  # here a string is a column's name
            name = exp.Identifier(this=member.name, quoted=True).update_positions(member)
            column = member.replace(DottedName(expressions=[name]))
            item = column if item is member else item
    if not isinstance(item, Stars):
        return [_aliased(r, item)] if item.alias else list(stars.each(r, item))
    if any(value for option, value in item.this.args.items() if option != "except_"):
        raise unsupported("This form of UNPIVOT")
    outputs = list(stars.outputs(r, item))
    r.read_log.shown += (origin for output in outputs for origin in output.origins)
    return [output.sql for output in outputs]


def _members(node: exp.Expr) -> list[exp.Expr]:
    return list(node.expressions) if isinstance(node, exp.Tuple) else [unwrap(node)]


@contextmanager
def _naming(r: "Resolver", relation: Relation) -> Iterator[list[SourceColumn]]:
    """Within this, names see only the pivoted table, are printed bare, and are collected."""
    keys = [column.key for column in relation.fields]
    if (None in keys or len(set(keys)) < len(keys)) and not r.read_log.unresolved:
        raise unsupported("A PIVOT over another, or over two columns of one name,")
    r.budget.spend(len(keys) ** 2 // 20)
    named: list[SourceColumn] = []
    r.pivoting = named
    with r.inside(Scope(None, relation)):
        yield named
    r.pivoting = None


def _narrowed(r: "Resolver", relation: Relation, columns: list[SourceColumn]) -> str:
    cells = ", ".join(f"{column.sql} AS {r.dialect.quote(column.name)}" for column in dict.fromkeys(columns))
    return f"(SELECT {cells} FROM {relation.sql()})"


def _key(r: "Resolver", key: exp.Expr) -> str:
    if not isinstance(key, Operation) or not isinstance(listed := key.expressions[-1], Membership):
        return r.sql(key)
    for item in listed.expressions:
        if isinstance(value := item.unalias(), DottedName):
            value.replace(exp.Literal.string(_new_name(value)))  # a bare name among the values is a string
    subject = " ".join([r.sql(part) for part in key.expressions[:-1]])
    return f"{subject} IN ({', '.join([_aliased(r, item) for item in listed.expressions])})"


def _aliased(r: "Resolver", node: exp.Expr) -> str:
    return f"{r.sql(node.this)} AS {r.dialect.quote(node.alias)}" if isinstance(node, exp.Alias) else r.sql(node)


def _new_name(node: object) -> str:
    if isinstance(node, exp.Literal) and node.is_string and node.name:
        return node.name
    if not isinstance(node, DottedName) or len(node.expressions) != 1:
        raise unsupported("This form of PIVOT or UNPIVOT")
    return str(node.expressions[0].name)
