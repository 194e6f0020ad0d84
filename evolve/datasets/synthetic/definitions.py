"""The measures, conditions and computed columns that people have defined: in notes, verified queries and views."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from assistant.harness import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.repair.scopes import SelectScope, conjuncts, scopes
from assistant.profile import ColumnProfile
from evolve.datasets.synthetic.english import in_words
from evolve.datasets.synthetic.entities import OWNER, Attribute, Entity
from evolve.datasets.synthetic.graph import Graph, Route

_IN_WORDS = re.compile(r"(?:the )?(sum|total|average|number|count) of (?:the )?(.+?)(?: where (.+))?", re.IGNORECASE)
_FUNCTIONS = {"sum": "SUM", "total": "SUM", "average": "AVG", "number": "COUNT", "count": "COUNT"}
_PLAIN_ALIAS = re.compile(r"(total|sum|count|avg|average|number|cnt|value|amount|min|max|\w{1,2})")


@dataclass(frozen=True)
class Metric:
    root: Entity
    sql: str
    where: tuple[str, ...]


@dataclass
class Definitions:
    metrics: dict[Metric, list[str]] = field(default_factory=dict)
    """Each with its names."""
    conditions: list[tuple[Entity, str, str]] = field(default_factory=list)
    """Each with its term and its SQL."""

    def defines(self, term: str) -> bool:
        return any(term in name.casefold() for names in self.metrics.values() for name in names)


class DefinitionReader:
    """What it cannot read as SQL over known entities, it leaves out."""

    def __init__(self, graph: Graph, writer: SchemaWriter) -> None:
        self._graph, self._writer, self._dialect = graph, writer, writer.schema.catalog.dialect
        self._entities = {entity.table.key: entity for entity in graph.entities}
        self._found = Definitions()

    def read(self, notes: Notes) -> Definitions:
        """Also gives the graph its usual filters, and the entities their computed columns and more weight."""
        for label, text in notes.filters.items():
            if (name := self._writer.schema.named(label)) and (entity := self._entities.get(name.table.key)):
                scope = self._scope(f"SELECT {text} FROM {entity.sql}")
                if scope and (sql := self._rewritten(scope.select.selects[0], scope)):
                    self._graph.usual_filters[entity] = sql
        written = [(metric.names, metric.sql) for metric in notes.metrics]
        for names, text in (*written, *(((term,), meaning) for term, meaning in notes.glossary.items())):
            if not self._writer.conceals(" ".join([*names, text])) and (scope := self._scope(self._as_query(text))):
                self._define(names, scope)
        views = (table.view_sql for table in self._writer.schema.catalog.tables if table.view_sql)
        used: list[Entity] = []
        for sql in (*(example.sql for example in notes.verified), *views):
            if not self._writer.conceals(sql) and (scope := self._scope(sql)):
                used += self._sources(scope) * (len(scope.sources) > 1)
                for output in scope.select.selects:
                    alias = in_words(output.alias, self._writer.schema.catalog) if output.alias else "total"
                    if isinstance(output.unalias(), exp.Sum) and not (
                        _PLAIN_ALIAS.fullmatch(alias) or self._found.defines(alias)
                    ):
                        self._add_metric([alias], output.unalias(), scope)
        for entity in self._graph.entities:
            has_metric = any(metric.root is entity for metric in self._found.metrics)
            entity.weight *= (1 + min(used.count(entity), 3) / 6) * (1.5 if has_metric else 1)
        return self._found

    def _as_query(self, text: str) -> str:
        text, where = text.strip().rstrip("."), ""
        if re.match(r"(select|with)\b", text, re.IGNORECASE):
            return text
        if found := _IN_WORDS.fullmatch(text):
            text, where = f"{_FUNCTIONS[found[1].lower()]}({found[2]})", f" WHERE {found[3]}" * bool(found[3])
            if (name := self._writer.schema.named(found[2])) and not name.column:
                return f"SELECT COUNT(*) FROM {self._writer.table_name(name.table)}{where}"
        named = (
            entity.sql
            for entity in self._graph.entities
            if re.search(rf"(?<!\w){re.escape(entity.table.name)}[\"`]?\.", text + where, re.IGNORECASE)
        )
        return f"SELECT {text} FROM {', '.join(named)}{where}"

    def _scope(self, sql: str) -> SelectScope | None:
        """Of a single SELECT."""
        try:
            tree = sqlglot.parse_one(sql, self._dialect)
        except (SqlglotError, RecursionError):
            return None
        for nested in list(tree.find_all(exp.Subquery)):  # PostgreSQL prints a view's joins in brackets
            if isinstance(tree, exp.Select) and not isinstance(nested.unnest(), exp.Select):
                tables = list(tree.find_all(exp.Table))
                tree.set(
                    "joins",
                    [exp.Join(this=exp.table_(t.this, t.args.get("db"), alias=t.alias or None)) for t in tables[1:]],
                )
                tree.from_(
                    exp.table_(tables[0].this, tables[0].args.get("db"), alias=tables[0].alias or None), copy=False
                )
                break
        found = list(scopes(tree, self._writer.schema))
        return found[0] if len(found) == 1 and found[0].select.selects else None

    def _sources(self, scope: SelectScope) -> list[Entity]:
        return [self._entities[source.table.key] for source in scope.sources if source.table.key in self._entities]

    def _define(self, names: Sequence[str], scope: SelectScope) -> None:
        meaning, sources = scope.select.selects[-1].unalias(), self._sources(scope)
        if meaning.find(exp.AggFunc):
            self._add_metric(names, meaning, scope)
        elif len(sources) == 1 and (sql := self._rewritten(meaning, scope)):
            if isinstance(meaning, exp.Predicate | exp.Connector | exp.Not):
                self._found.conditions.append((sources[0], names[0], sql))
            elif isinstance(meaning, exp.Add | exp.Sub | exp.Mul | exp.Div):
                sources[0].attributes.append(Attribute(sql, list(names), "number", ColumnProfile("number")))

    def _add_metric(self, names: Sequence[str], meaning: exp.Expr, scope: SelectScope) -> None:
        """Its root is the table from which all that it reads is reached without repeating a row."""
        where = scope.select.args.get("where")
        parts = [meaning, *conjuncts(where.this if where else None)]
        if any(part.find(exp.Placeholder, exp.Window) for part in parts):
            return
        measured = {name.table.key for column in meaning.find_all(exp.Column) if (name := scope.name_of(column))}
        for root in self._sources(scope):
            if root.table.key in measured or (not measured and len(scope.sources) == 1):
                sql, *conditions = (self._rewritten(part, scope, root) for part in parts)
                if sql and all(conditions):
                    self._found.metrics.setdefault(Metric(root, sql, tuple(conditions)), []).extend(names)
                    return

    def _rewritten(self, part: exp.Expr, scope: SelectScope, root: Entity | None = None) -> str:
        """With its columns as the graph writes them from `root`, or else as their owner's. Empty if it cannot be."""
        copy = exp.paren(part)
        for column, twin in zip(part.find_all(exp.Column), list(copy.find_all(exp.Column)), strict=True):
            if not (name := scope.name_of(column)) or not name.column:
                return ""
            sql = f"{OWNER}.{self._writer.identifier(name.column)}"
            if root:
                if not (route := next((route for route in self._reach(root) if route.end.table == name.table), None)):
                    return ""
                sql = self._graph.column(route, sql)
            twin.replace(exp.var(sql))
        return (copy if isinstance(part, exp.Or) else copy.this).sql(self._dialect, comments=False)

    def _reach(self, root: Entity) -> Iterator[Route]:
        yield Route(root)
        yield from (route for route in self._graph.routes(root) if not route.to_many)
