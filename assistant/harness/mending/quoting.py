"""SQLite reads a name in double quotes that matches nothing as text. Find those that can only be meant as columns."""

from collections.abc import Iterable

from sqlglot import exp

from policy.catalog import fold

_TAKES_A_COLUMN = (exp.Select, exp.Group, exp.Ordered, exp.Distinct, exp.Add, exp.Sub, exp.Mul, exp.Div)


def missing_column(tree: exp.Expr, read: Iterable[str]) -> str | None:
    """The first such name. `read` has the columns that the guard found."""
    known = {"rowid", *map(fold, read), *(fold(alias.alias) for alias in tree.find_all(exp.Alias))}
    known.update(fold(column.name) for alias in tree.find_all(exp.TableAlias) for column in alias.columns)

    def is_text(node: exp.Expr) -> bool:
        is_quoted = isinstance(node, exp.Column) and not node.table and node.this.args.get("quoted")
        return bool(is_quoted) and node.name.replace(" ", "_").isidentifier() and fold(node.name) not in known

    for column in filter(is_text, tree.find_all(exp.Column)):
        around = column.find_ancestor(exp.Predicate, exp.Select)
        compares_constants = isinstance(around, exp.Predicate) and all(
            map(is_text, around.find_all(exp.Column, exp.AggFunc, exp.Placeholder, exp.Select))
        )
        is_aggregated = isinstance(column.parent, exp.AggFunc) and column.arg_key == "this"
        if compares_constants or is_aggregated or isinstance(column.parent, _TAKES_A_COLUMN):
            return column.name
    return None
