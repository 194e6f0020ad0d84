"""Find a NOT IN whose list holds a NULL, and which is therefore true of no row."""

from sqlglot import exp

from assistant.harness.repair.scopes import with_ctes
from assistant.harness.toolbox import Toolbox

_MOST_PROBES = 3


async def not_in_nulls(tools: Toolbox, tree: exp.Expr) -> list[str]:
    found = []
    for query in [query for node in tree.walk() if (query := _excluded(node))][:_MOST_PROBES]:
        if len(query.selects) != 1 or query.is_star:
            continue
        listed = query.copy()
        label = listed.selects[0].alias_or_name if isinstance(listed.selects[0], exp.Alias) else "listed"
        value = listed.selects[0].unalias()
        listed.selects[0].replace(exp.alias_(value.copy(), label))
        probe = exp.select("1").from_(listed.subquery("excluded")).where(exp.column(label).is_(exp.Null()))
        if await tools.finds(with_ctes(probe, query)):
            text = value.sql(tools.dialect)
            found.append(f"NOT IN matches no row, since {text} has NULLs: add `{text} IS NOT NULL` to its subquery.")
    return found


def _excluded(node: exp.Expr) -> exp.Query | None:
    match node:
        case exp.Not() if isinstance(test := node.this.unnest(), exp.In):
            query = test.args.get("query")
        case exp.NEQ(expression=exp.All(this=query)):
            pass
        case _:
            return None
    inner = query and query.unnest()
    return inner if isinstance(inner, exp.Query) else None
