"""Print a tree as it was written. These tables are also the allow-list: what cannot be printed is refused."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from sqlglot import exp

from policy.dialects import Dialect
from policy.sql.limits import not_read_only, unsupported
from policy.sql.syntax import nodes

# For each node, its allowed arguments in order, with the text around each. An argument that is not set prints nothing.
# "" is no argument and always prints. None marks an argument that means nothing to the engine.
Template = Mapping[str, str | None]
Methods = dict[type[exp.Expr], Callable[[Any, Any], str]]  # each takes the printer and the node

_TAIL: Template = {"order": " {}", "limit": " {}", "offset": " {}"}
_ALIAS: Template = {"alias": " AS {}"}
_FROM_ITEM: Template = {**_ALIAS, "sample": " TABLESAMPLE {}", "pivots": " {}", "joins": "{}"}

# Nodes that hold no name of a table or column themselves, and so print alike before and after resolution.
EXPRESSIONS: dict[type[exp.Expr], Template] = {
    nodes.Membership: {"negate": "NOT ", "": "IN (", "expressions": "{}", " ": ")"},
    nodes.Named: {"this": "{}", "expression": " := {}"},
    nodes.Collation: {"this": "COLLATE {}"},
    nodes.Subscript: {"this": "{}", "expression": "[{}]"},
    nodes.Items: {"keyword": "ARRAY", "": "[", "expressions": "{}", " ": "]"},
    nodes.Braces: {"map": "MAP ", "": "{", "expressions": "{}", " ": "}"},
    nodes.TextSearch: {"expressions": "MATCH ({})", "this": " AGAINST ({}", "mode": " {}", "": ")"},
    exp.Paren: {"this": "({})"},
    exp.Tuple: {"": "(", "expressions": "{}", " ": ")"},
    exp.Case: {"": "CASE", "this": " {}", "ifs": " {}", "default": " ELSE {}", " ": " END"},
    exp.If: {"this": "WHEN {}", "true": " THEN {}"},
    exp.Filter: {"this": "{}", "expression": " FILTER ({})"},
    exp.WithinGroup: {"this": "{}", "expression": " WITHIN GROUP ({})"},
    exp.IgnoreNulls: {"this": "{} IGNORE NULLS"},
    exp.RespectNulls: {"this": "{} RESPECT NULLS"},
    exp.Where: {"this": "WHERE {}"},
    exp.Having: {"this": "HAVING {}"},
    exp.Qualify: {"this": "QUALIFY {}"},
    exp.Distinct: {"": "DISTINCT", "on": " ON {}"},
    exp.Rollup: {"": "ROLLUP (", "expressions": "{}", " ": ")"},  # without parentheses it would be a column's name
    exp.Cube: {"": "CUBE (", "expressions": "{}", " ": ")"},
    exp.GroupingSets: {"": "GROUPING SETS (", "expressions": "{}", " ": ")"},
    exp.Order: {"expressions": "ORDER BY {}"},
    exp.Ordered: {"this": "{}", "desc": " {}"},
    exp.Limit: {"skipped": "{} ", "expression": "LIMIT {}", "limit_options": " {}"},
    exp.Offset: {"expression": "OFFSET {}"},
    exp.Fetch: {"offset": "{} ROWS ", "": "FETCH FIRST", "direction": None, "count": " {}", "limit_options": " {}"},
}

SELECT: Template = {
    "with_": "{} ",
    "": "SELECT",
    "distinct": " {}",
    "expressions": " {}",
    "from_": " {}",
    "joins": "{}",
    **dict.fromkeys(("where", "group", "having"), " {}"),
    "windows": " WINDOW {}",
    "qualify": " {}",
    "sample": " USING SAMPLE {}",
    **_TAIL,
}

# Nodes that the resolver must replace with its own text.
REFERENCES: dict[type[exp.Expr], Template] = {
    nodes.Stars: {"expressions": "{}.", "this": "{}"},
    nodes.Call: {"unpack": "*", "this": "{}", "": "(", "expressions": "{}", " ": ")"},
    nodes.Member: {"this": "{}", "expression": ".{}"},
    nodes.Compound: {"with_": "{} ", "expressions": "{}", **_TAIL},
    nodes.PivotClause: {"keyword": "{}", "values": " ({}", "keys": " FOR {}", "group": " {}", "": ")", **_ALIAS},
    exp.PositionalColumn: {"this": "#{}"},
    exp.Star: {
        "": "*",
        "except_": " EXCLUDE ({})",
        "replace": " REPLACE ({})",
        "rename": " RENAME ({})",
        "ilike": " ILIKE {}",
    },
    exp.Alias: {"this": "{}", **_ALIAS},
    exp.Select: SELECT,
    exp.Subquery: {"with_": "{} ", "this": "({})", **_FROM_ITEM, **_TAIL},
    exp.With: {"": "WITH", "recursive": " RECURSIVE", "expressions": " {}"},
    exp.From: {"this": "FROM {}"},
    exp.Table: {
        "only": "ONLY ",
        "catalog": "{}.",
        "db": "{}.",
        "this": "{}",
        "rows_from": "ROWS FROM ({})",
        "ordinality": " WITH ORDINALITY",
        **_FROM_ITEM,
    },
    exp.Lateral: {"this": "LATERAL {}", "ordinality": " WITH ORDINALITY", **_ALIAS},
    exp.TableAlias: {"this": "{}", "columns": "({})"},
    exp.ColumnDef: {"this": "{}", "kind": " {}"},
    exp.Describe: {"this": "DESCRIBE {}"},
    exp.Summarize: {"this": "SUMMARIZE {}", "table": None},
    exp.UnpivotColumns: {"this": "INTO NAME {}", "expressions": " VALUE {}"},
}

_FRAME: Template = {"start": "{}", "start_side": " {}", "end": " AND {}", "end_side": " {}", "exclude": " EXCLUDE {}"}
_SEPARATORS: dict[tuple[type, str], str] = {
    (nodes.Compound, "expressions"): " ",
    (nodes.PivotClause, "keys"): " ",
    (exp.Case, "ifs"): " ",
    (nodes.Stars, "expressions"): ".",
    **{(kind, "joins"): "" for kind in (exp.Select, exp.Subquery, exp.Table)},
}
# sqlglot keeps these keywords as plain text.
_KEYWORDS = re.compile(
    "ALL|NATURAL|ASOF|POSITIONAL|LEFT|RIGHT|FULL|INNER|OUTER|CROSS|SEMI|ANTI|ROWS|RANGE|GROUPS|UNBOUNDED|PRECEDING"
    "|FOLLOWING|CURRENT ROW|GROUP|TIES|NO OTHERS|STRAIGHT_JOIN|SYSTEM|BERNOULLI|RESERVOIR"
    "|PIVOT|UNPIVOT( (IN|EX)CLUDE NULLS)?"
)
_WRITES = {"into": "SELECT INTO", "locks": "a query that locks rows"}
_DECIMAL = re.compile(r"[0-9]+(\.[0-9]+)?")
_BARE = re.compile(r"\w[\w$]*")


class Printer:
    templates: ClassVar[Mapping[type[exp.Expr], Template]] = EXPRESSIONS | REFERENCES
    methods: ClassVar[Methods] = {
        nodes.Word: lambda _, node: node.args["this"],
        nodes.TypeName: lambda _, node: node.args["this"],
        nodes.JsonColumns: lambda _, node: node.args["this"],
        nodes.DottedName: lambda self, node: ".".join(map(self.sql, node.args["expressions"])),
        nodes.Operation: lambda self, node: " ".join(map(self.sql, node.args["expressions"])),
        nodes.Prefix: lambda self, node: self.prefix(node),
        nodes.Conversion: lambda self, node: self.conversion(node),
        exp.Identifier: lambda self, node: self.identifier(node),
        exp.Literal: lambda self, node: self.literal(node),
        exp.Var: lambda self, node: self.keyword(node.name),
        exp.Placeholder: lambda _, node: f":{node.name}",
        exp.Lambda: lambda self, node: self.lambda_(map(self.sql, node.expressions), self.sql(node.this)),
        exp.Window: lambda self, node: self.window(node),
        exp.WindowSpec: lambda self, node: self.frame(node),
        exp.LimitOptions: lambda self, node: self.fetch_options(node),
        exp.TableSample: lambda self, node: self.sample(node),
        exp.Group: lambda self, node: self.fill(node, group_template(node)),
        exp.Join: lambda self, node: self.join(node),
        exp.CTE: lambda self, node: self.cte(node),
        exp.Values: lambda self, node: self.values(node),
        exp.Pivot: lambda self, node: self.pivot(node),
    }

    def __init__(self, dialect: Dialect):
        self.dialect = dialect

    def sql(self, node: exp.Expr) -> str:
        kind = type(node)
        if method := self.methods.get(kind):
            return method(self, node)
        if kind not in self.templates:
            raise unsupported(_readable(node.key))
        return self.fill(node, self.templates[kind])

    def fill(self, node: exp.Expr, template: Template, **printed: str) -> str:
        """Print a node by its template. `printed` holds the text of arguments that were printed beforehand."""
        arguments = node.args
        if not arguments.keys() <= template.keys():
            for key, value in arguments.items():
                if value and key not in template:
                    raise not_read_only(_WRITES[key]) if key in _WRITES else unsupported(_readable(key))
        text = ""
        for key, around in template.items():
            if around is None:
                continue
            if key in printed:
                text += printed[key] and around.format(printed[key])
            elif value := arguments.get(key):
                text += around if value is True else around.format(self.value(node, key, value))
            elif key in ("", " "):
                text += around
        return text

    def value(self, node: exp.Expr, key: str, value: Any) -> str:
        if isinstance(value, list):
            return _SEPARATORS.get((type(node), key), ", ").join(map(self.sql, value))
        return self.keyword(value) if isinstance(value, str) else self.sql(value)

    def keyword(self, text: str) -> str:
        if not _KEYWORDS.fullmatch(text.upper()):
            raise unsupported(repr(text[:40]))
        return text.upper()

    def identifier(self, node: exp.Expr) -> str:
        name: str = node.args["this"]
        if not name and not self.dialect.strings_may_be_names:
            raise unsupported("An empty name")
        return name if not node.args.get("quoted") and _BARE.fullmatch(name) else self.dialect.quote(name)

    def literal(self, node: exp.Literal) -> str:
        # A number here is one that sqlglot's clauses read themselves, as in FETCH FIRST 3 ROWS.
        if node.is_string:
            return self.dialect.string(node.this)
        return node.name if _DECIMAL.fullmatch(node.name) else self.keyword(node.name)

    def prefix(self, node: nodes.Prefix) -> str:
        operator: str = node.args["operator"]
        # Two signs that touch would be another operator, or a comment.
        apart = operator.isalpha() or isinstance(node.this, nodes.Prefix | nodes.Stars | exp.PositionalColumn)
        operand = self.sql(node.this)
        return f"{operator} {operand}" if apart or operand[0] in "*:-" else operator + operand

    def conversion(self, node: nodes.Conversion) -> str:
        value, to, form = self.sql(node.this), self.sql(node.args["to"]), node.args["form"]
        return {"::": f"{value}::{to}", "literal": f"{to} {value}"}.get(form, f"{form}({value} AS {to})")

    def lambda_(self, parameters: Iterable[str], body: str) -> str:
        listed = ", ".join(parameters)
        return f"({listed}) -> {body}" if self.dialect.has_arrow_lambdas else f"lambda {listed}: {body}"

    def window(self, node: exp.Window) -> str:
        inside: Template = {"alias": " {}", "partition_by": " PARTITION BY {}", "order": " {}", "spec": " {}"}
        definition = self.fill(node, {**inside, "this": None, "over": None}).lstrip()
        if not node.args.get("over"):
            return f"{self.sql(node.this)} AS ({definition})"
        only_a_name = node.args.get("alias") and "partition_by" not in node.args
        return f"{self.sql(node.this)} OVER {definition if only_a_name else f'({definition})'}"

    def frame(self, node: exp.WindowSpec) -> str:
        return self.fill(node, {"kind": "{} BETWEEN " if node.args.get("end") else "{} ", **_FRAME})

    def fetch_options(self, node: exp.LimitOptions) -> str:
        if isinstance(node.parent, exp.Limit):
            return self.fill(node, {"percent": "%"} if self.dialect.has_query_samples else {})
        return self.fill(node, {"rows": None, "with_ties": "ROWS WITH TIES"}) or "ROWS ONLY"

    def sample(self, node: exp.TableSample) -> str:
        percent = " ({} PERCENT)" if self.dialect.has_query_samples else " ({})"
        return self.fill(node, {"method": "{}", "percent": percent, "size": " ({} ROWS)", "seed": " REPEATABLE ({})"})

    def join(self, node: exp.Join) -> str:
        if is_comma(node):
            return self.fill(node, {"this": ", {}"})
        kind: Template = {"method": " {}", "side": " {}", "kind": " {}"}
        table = " {}" if node.kind == "STRAIGHT_JOIN" else " JOIN {}"
        return self.fill(node, {**kind, "this": table, "on": " ON {}", "using": " USING ({})", **_ALIAS})

    def cte(self, node: exp.CTE) -> str:
        return self.fill(node, {"alias": "{}", "": cte_keywords(node), "materialized": None, "this": " ({})"})

    def values(self, node: exp.Values) -> str:
        is_table = isinstance(node.parent, exp.From | exp.Join | exp.Lateral | exp.Table)
        rows = "(VALUES {})" if is_table else "VALUES {}"
        return self.fill(node, {"expressions": rows, **_ALIAS, **_TAIL})

    def pivot(self, node: exp.Pivot) -> str:
        head: Template = {"with_": "{} ", "": "UNPIVOT" if node.args.get("unpivot") else "PIVOT", "unpivot": None}
        rest: Template = {"this": " {}", "expressions": " ON {}", "into": " {}", "using": " USING {}", "group": " {}"}
        return self.fill(node, {**head, **rest, **_TAIL})


def is_comma(join: exp.Expr) -> bool:
    return not any(join.args.get(key) for key in ("method", "side", "kind", "on", "using"))


def group_template(group: exp.Expr) -> Template:
    keywords = "GROUP BY DISTINCT" if group.args.get("all") is False else "GROUP BY"
    return {"": keywords, "all": " ALL", "expressions": " {}", "rollup": " WITH ROLLUP"}


def cte_keywords(cte: exp.Expr) -> str:
    return {None: " AS", True: " AS MATERIALIZED", False: " AS NOT MATERIALIZED"}[cte.args.get("materialized")]


def _readable(key: str) -> str:
    return f"The syntax {key.strip('_').replace('_', ' ').upper()!r}"
