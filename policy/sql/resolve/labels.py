"""Column labels. The printed SQL differs from the caller's, so each column is given the label that theirs would get."""

from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import Dialect
from policy.sql.limits import Refusal, unsupported
from policy.sql.resolve.duckdb_labels import DuckDbLabels
from policy.sql.resolve.scope import SourceColumn
from policy.sql.syntax import nodes
from policy.sql.syntax.nodes import unwrap

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_MYSQL_LABEL, _MYSQL_COLUMN = 255, 64  # characters
_POSTGRES_TYPES = {
    "int": "int4",
    "integer": "int4",
    "bigint": "int8",
    "smallint": "int2",
    "boolean": "bool",
    "real": "float4",
    "float": "float8",
    "double": "float8",
    "decimal": "numeric",
    "dec": "numeric",
    "char": "bpchar",
    "character": "bpchar",
}
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}


def before(r: "Resolver", item: exp.Expr) -> str:
    """The label as far as the text alone gives it."""
    node = unwrap(item)
    if r.dialect.labels == "reprinted":
        is_name = isinstance(node, nodes.DottedName)
        return node.expressions[-1].name if is_name else r.copied(DuckDbLabels(r.dialect, r.budget).sql(item))
    if r.dialect.labels == "position":  # which `queries` gives to a column without a name
        return _last_name(node)
    text: str = item.meta["text"]
    if r.dialect.labels != "trimmed text":
        return text
    if isinstance(node, nodes.DottedName):
        return str(node.expressions[-1].name)
    text = node.name if node.is_string or (isinstance(node, nodes.Word) and node.name[0] in ".0123456789NTF") else text
    return "".join(mark if "\0" < mark <= "\uffff" else "?" for mark in text[:_MYSQL_LABEL]).lstrip()


def after(r: "Resolver", item: exp.Expr, label: str) -> str:
    """The label once the item is resolved, which leaves the names of its columns and subqueries to be found."""
    if r.dialect.labels == "last name":
        return _postgres(r.dialect, item)[0]
    node = unwrap(item)
    if isinstance(node, nodes.DottedName) and r.dialect.labels not in ("trimmed text", "position"):
        [target] = r.targets.get(id(node), [None])
        return target.name if isinstance(target, SourceColumn) else label
    return str(node.meta.get("label", label)) if isinstance(node, exp.PositionalColumn) else label


def _last_name(node: exp.Expr) -> str:
    """Of `a.b` or `(a).b`, and "" for anything that is computed."""
    if isinstance(node, nodes.Member) and _last_name(unwrap(node.this)):
        return str(node.expression.name)
    return str(node.expressions[-1].name) if isinstance(node, nodes.DottedName) else ""


def _postgres(dialect: Dialect, node: exp.Expr) -> tuple[str, bool]:
    """A label, and whether it is strong: a cast or a CASE keeps a strong one, and replaces any other."""
    match node:
        case exp.Subquery() | exp.Select() if "label" in node.meta:
            return node.meta["label"], True
        case exp.Paren() | exp.Window() | exp.Filter() | exp.WithinGroup() | nodes.Subscript():
            return _postgres(dialect, node.this)
        case nodes.DottedName() | nodes.Stars() if node.expressions:
            return dialect.spelling(node.expressions[-1]), True
        case nodes.Member():
            return dialect.spelling(node.expression), True
        case nodes.Call() if node.function == "trim":
            first = node.expressions[0].expressions[:1] if node.expressions else []
            return _TRIMS.get(first[0].name, "btrim") if first else "btrim", True
        case nodes.Call():
            return dialect.spelling(node.this.expressions[-1]), True
        case nodes.Items() | exp.Tuple():
            return "array" if isinstance(node, nodes.Items) else "row", True
        case nodes.Word() if node.name.startswith(("CURRENT_", "LOCALTIME")):
            return node.name.partition("(")[0].lower(), True
        case nodes.Conversion():
            inner = _postgres(dialect, node.this)
            return inner if inner[1] else (_postgres_type(node.args["to"]), False)
        case exp.Case():
            inner = _postgres(dialect, node.args.get("default") or exp.Null())
            return inner if inner[1] else ("case", False)
        case nodes.Operation(expressions=[nodes.Word(name="INTERVAL"), *_]):
            return "interval", False
        case nodes.Operation(expressions=[first, *_, nodes.Collation()]):
            return _postgres(dialect, first)
        case nodes.Operation(expressions=[_, nodes.Word(name="AT TIME ZONE" | "OVERLAPS" as operator), *_]):
            return "overlaps" if operator == "OVERLAPS" else "timezone", True
    return "?column?", False


def _postgres_type(node: exp.Expr) -> str:
    if own := node.args.get("own_name"):
        return str(own)
    base: str = node.args["bases"]
    if "VARYING" in node.name:
        return "varbit" if base == "bit" else "varchar"
    return f"{base}tz" if "WITH TIME" in node.name else _POSTGRES_TYPES.get(base, base)


def unique(dialect: Dialect, labels: list[str]) -> list[str]:
    """Names for a subquery's columns: its labels, with a number after each repeat, as SQLite and DuckDB give one."""
    names, taken = [], dict[str, int]()
    for position, label in enumerate(labels, 1):
        is_unfit = len(label) > _MYSQL_COLUMN or label.strip() != label or not label
        name = f"Name_exp_{position}" if is_unfit and dialect.labels == "trimmed text" else label
        name = name or (f"#{position}" if dialect.labels == "position" else "")
        while (key := dialect.column_key(name)) in taken:
            taken[key] += 1
            name = dialect.repeated_label.format(name=name, position=position, count=taken[key])
        taken[key] = 0
        names.append(name)
    return names


def listed(dialect: Dialect, alias: exp.Expr | None) -> list[str]:
    """The names in `t(a, b)`."""
    columns = (alias.args.get("columns") or ()) if alias else ()
    if not all(isinstance(column, exp.Identifier) for column in columns):
        raise unsupported("A type in a list of column aliases")
    return [dialect.spelling(column) for column in columns]


def renamed(names: list[str], new: list[str]) -> list[str]:
    if len(new) > len(names):
        raise Refusal("syntax_error", f"An alias lists {len(new)} columns for a table that has {len(names)}.")
    return new + names[len(new) :]
