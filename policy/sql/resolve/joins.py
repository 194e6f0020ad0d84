"""The FROM clause. NATURAL and USING are written out as ON, and read the columns on both sides."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import DIALECTS
from policy.sql.limits import unsupported
from policy.sql.resolve import labels, names, pivots, sources
from policy.sql.resolve.scope import FromShape, FromSource, JoinCondition, Relation, Scope, SourceColumn
from policy.sql.syntax.nodes import DottedName
from policy.sql.syntax.printer import is_comma

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_ENGINE_SPECIFIC = frozenset().union(*(dialect.join_words for dialect in DIALECTS.values()))


class FromClause:
    """It is read in the scope around its SELECT. Throughout, `left` is what stands earlier in the same FROM."""

    def __init__(self, r: "Resolver"):
        self._r = r
        self._waiting: list[Callable[[], None]] = []
        self.shape = FromShape()

    def read(self, first: exp.Expr, joins: Sequence[exp.Expr] = ()) -> Relation:
        return self._joined(first, joins, Relation())

    def finish(self) -> None:
        """Call this in the SELECT's own scope: in SQLite, an ON sees every table and the select list's aliases."""
        for resolve in self._waiting:
            resolve()

    def _joined(self, first: exp.Expr, joins: Sequence[exp.Expr], left: Relation) -> Relation:
        done, current = Relation(), self._item(first, left)
        for join in (*(first.args.get("joins") or ()), *joins):
            right = self._joined(join.this, (), self._beside(left, done, current))
            if join.this.args.get("joins"):
                right.text = ["(", *right.text, ")"]
            if is_comma(join) and not self._r.dialect.comma_is_join:
                done, current = self._beside(done, current, Relation(text=[", "])), right
            else:
                current = self._join(join, current, right, self._beside(left, done))
        return self._beside(done, current) if done.sources else current

    def _item(self, node: exp.Expr, left: Relation) -> Relation:
        self.shape.picks_rows |= any(map(node.args.get, ("sample", "pivots")))
        if isinstance(node, exp.Subquery) and _is_table(node.this):
            relation = self._parenthesised(node, left)
        else:
            relation = sources.single(self._r, node, Scope(self._r.scope, left))
            self.shape.sources += relation.sources
        if sample := node.args.get("sample"):
            relation.text.append(f" TABLESAMPLE {self._r.sql(sample)}")
        for pivot in node.args.get("pivots") or ():
            relation = pivots.clause(self._r, pivot, relation)
        return relation

    def _parenthesised(self, node: exp.Subquery, left: Relation) -> Relation:
        dialect, alias = self._r.dialect, node.args.get("alias")
        if any(node.args.get(key) for key in ("with_", "order", "limit", "offset")):
            raise unsupported("ORDER BY or LIMIT on a join")
        relation = self._joined(node.this, (), left)
        if node.this.args.get("joins"):
            relation.text = ["(", *relation.text, ")"]
        if alias is None or alias.this is None:
            return relation
        new_names = labels.renamed([column.name for column in relation.fields], labels.listed(dialect, alias))
        fields = [
            SourceColumn(name, column.key and dialect.column_key(name), column.sql, parts=(column,))
            for name, column in zip(new_names, relation.fields, strict=True)
        ]
        return Relation([FromSource(dialect.spelling(alias.this), "", fields)], list(fields), relation.text)

    def _beside(self, *relations: Relation) -> Relation:
        both = Relation()
        for relation in relations:
            both.sources += relation.sources
            both.fields += relation.fields
            both.text += relation.text
        self._r.budget.spend(1 + (len(both.fields) + len(both.text)) // 20)
        return both

    def _join(self, join: exp.Expr, first: Relation, second: Relation, left: Relation) -> Relation:
        r = self._r
        method, side, kind = (join.text(key).upper() for key in ("method", "side", "kind"))
        written = filter(None, (method.replace("NATURAL", ""), side, kind, "JOIN"))
        keywords = " ".join(written).replace("_JOIN JOIN", "_JOIN")
        if _ENGINE_SPECIFIC.intersection((method, side, kind)) - r.dialect.join_words:
            raise unsupported(keywords)
        both = self._beside(first, Relation(text=[", " if is_comma(join) else f" {keywords} "]), second)
        self.shape.has_outer_join |= bool(side)
        self.shape.picks_rows |= method not in ("", "NATURAL") or kind in ("SEMI", "ANTI")
        restricted = {"": both.sources, "LEFT": second.sources, "RIGHT": first.sources}.get(side, [])[:]
        if method == "NATURAL" or join.args.get("using"):
            both.fields, condition = self._merge(join, first, second, restricted)
            both.text.append(f" ON {condition}")
            if r.dialect.using_hides_columns:
                both.sources = self._without_shared(both.sources, self._shared(join, first, second))
            if alias := join.args.get("alias"):  # PostgreSQL's name for the shared columns, which come first
                both.sources.append(FromSource(r.dialect.spelling(alias), "", both.fields[: len(join.args["using"])]))
        elif on := join.args.get("on"):
            both.text.append(self._condition(on, both, left))
            self.shape.conditions.append(JoinCondition(on, restricted))
        if kind in ("SEMI", "ANTI"):
            both.sources, both.fields = first.sources, first.fields
        return both

    def _condition(self, on: exp.Expr, both: Relation, left: Relation) -> Callable[[], str]:
        r, printed = self._r, []
        if r.dialect.on_sees_whole_select:
            self._waiting.append(lambda: printed.append(r.sql(on)))
        else:
            with r.inside(Scope(Scope(r.scope, left) if r.dialect.is_always_lateral else r.scope, both)):
                printed.append(r.sql(on))
        return lambda: f" ON {printed[0]}"

    def _merge(
        self, join: exp.Expr, first: Relation, second: Relation, restricted: list[FromSource]
    ) -> tuple[list[SourceColumn], str]:
        """The columns of a join on shared names, and its condition."""
        r, side = self._r, join.text("side").upper()
        if any(source.is_open for source in (*first.sources, *second.sources)):
            if r.read_log.unresolved:
                return first.fields + second.fields, ""
            raise unsupported("USING or NATURAL beside a PIVOT")
        if r.dialect.mirrors_right_join and side == "RIGHT":
            first, second, side = second, first, "LEFT"
        merged: dict[SourceColumn, SourceColumn] = {}
        dropped, conditions = set(), []
        for name, at in self._shared(join, first, second):
            one, other = self._column(first, name), self._column(second, name)
            conditions.append([r.read(one, at), "=", r.read(other, at)])
            self.shape.conditions.append(JoinCondition((one, other), restricted))
            sql = {"RIGHT": other.sql, "FULL": f"COALESCE({one.sql}, {other.sql})"}.get(side, one.sql)
            merged[one] = SourceColumn(one.name, one.key, sql, parts=(one, other)) if side in ("RIGHT", "FULL") else one
            dropped.add(other)
        if conditions and join.text("method").upper() == "ASOF":
            conditions[-1][1] = ">="
        rest = [column for column in second.fields if column not in dropped]
        condition = " AND ".join(map(" ".join, conditions)) or "1 = 1"
        if r.dialect.using_columns == "in place":
            return [merged.get(column, column) for column in first.fields] + rest, condition
        is_as_listed = r.dialect.using_columns == "first"
        order = merged if is_as_listed else [column for column in first.fields if column in merged]
        own = [column for column in first.fields if column not in merged]
        return [merged[column] for column in order] + own + rest, condition

    def _shared(self, join: exp.Expr, first: Relation, second: Relation) -> list[tuple[str, exp.Expr]]:
        if using := join.args.get("using"):
            if not all(isinstance(name, DottedName) and len(name.expressions) == 1 for name in using):
                raise unsupported("Anything but a plain column in USING")
            return [(self._r.dialect.spelling(name.expressions[0]), name) for name in using]
        keys = {column.key for column in second.fields}
        return [(name, join) for name in dict.fromkeys(column.name for column in first.fields if column.key in keys)]

    def _without_shared(self, joined: list[FromSource], shared: list[tuple[str, exp.Expr]]) -> list[FromSource]:
        keys = {self._r.dialect.column_key(name) for name, _ in shared}
        self._r.budget.spend(2 * len(joined))
        return [
            replace(source, fields=[column for column in source.fields if column.key not in keys]) for source in joined
        ]

    def _column(self, relation: Relation, name: str) -> SourceColumn:
        r, key = self._r, self._r.dialect.column_key(name)
        r.budget.spend(1 + len(relation.fields) // 20)
        matches = [column for column in relation.fields if column.key == key]
        column = names.only(r, matches[:1] if r.dialect.using_takes_first_match else matches, name)
        return column or SourceColumn(name, key, r.unknown("column", name, (column.name for column in relation.fields)))


def _is_table(node: exp.Expr) -> bool:
    """Whether parentheses hold tables, as in `(a JOIN b)`, and not a query."""
    if isinstance(node, exp.Subquery):
        return any(node.args.get(key) for key in ("alias", "joins", "pivots")) or _is_table(node.this)
    return isinstance(node, exp.Table | exp.Lateral) or (isinstance(node, exp.Values) and bool(node.args.get("alias")))
