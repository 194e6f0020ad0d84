"""WITH. Every CTE is checked, used or not, and printed under a name that no table has."""

from typing import TYPE_CHECKING

from sqlglot import exp

from policy.sql.limits import Refusal
from policy.sql.resolve import labels, queries
from policy.sql.resolve.scope import Cte, OutputColumn
from policy.sql.syntax.printer import cte_keywords

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver


def declare(r: "Resolver", node: exp.Expr) -> str:
    """Resolve the CTEs of a WITH, leave them visible, and give its SQL."""
    seen, is_recursive = r.dialect.ctes_see, bool(node.args.get("recursive"))
    own: dict[str, Cte] = {}
    for definition in node.expressions:
        name = r.dialect.spelling(definition.args["alias"].this)
        key = r.dialect.cte_key(name)
        if key in own:
            raise Refusal("syntax_error", f"WITH defines {name[:40]!r} twice. Rename one.")
        own[key] = Cte(definition, r.new_alias(name), r.scope)
    everything, earlier = r.ctes | own, r.ctes
    for key, cte in own.items():
        r.budget.spend(len(everything) // 10)
        with_itself = earlier | {key: cte}
        if seen == "all" or (is_recursive and seen == "all if recursive"):
            cte.visible = everything
        else:
            cte.visible = with_itself if is_recursive else earlier
        earlier = with_itself
    for cte in own.values():
        outputs(r, cte)
    r.ctes = everything
    return f"WITH {'RECURSIVE ' * is_recursive}{', '.join(cte.sql for cte in own.values())}"


def outputs(r: "Resolver", cte: Cte) -> list[OutputColumn] | None:
    """A CTE's columns. None where DuckDB takes its name for a table's: before the UNION that makes it recursive."""
    if not cte.started:
        _resolve(r, cte)
    if cte.outputs is None and not r.dialect.cte_may_read_namesake:
        name = cte.node.args["alias"].name[:40]
        raise Refusal("syntax_error", f"The CTE {name!r} reads itself before a UNION. Rename it, or make it recursive.")
    return cte.outputs


def _resolve(r: "Resolver", cte: Cte) -> None:
    cte.started = True
    listed = labels.listed(r.dialect, cte.node.args["alias"])

    def learn(first: list[OutputColumn]) -> None:
        if not listed:
            cte.outputs = first
            return
        if any(output.is_open for output in first):
            if not r.read_log.unresolved:
                raise Refusal("unknown_column", "Columns that are not known beforehand cannot be given new names.")
            cte.outputs = first
            return
        names = labels.renamed([output.label for output in first], listed)
        columns = zip(names, labels.unique(r.dialect, names), first, strict=True)
        cte.outputs = [
            OutputColumn(label, "", name, origins=output.origins, copy_of=output) for label, name, output in columns
        ]

    outer, r.ctes = r.ctes, cte.visible
    with r.inside(cte.scope):
        query = queries.query(r, cte.node.this, on_first=learn)
    r.ctes = outer
    learn(query.outputs)
    column_list = f"({', '.join(r.dialect.quote(output.name) for output in cte.outputs or ())})" if listed else ""
    cte.sql = f"{cte.alias}{column_list}{cte_keywords(cte.node)} ({query.sql})"
