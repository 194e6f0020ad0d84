"""Writes a dbt metric as SQL. One that needs a join or a time window is refused, not approximated."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from assistant.harness.prompting.formats import needs_quotes
from assistant.notes.manifest import DbtMetric, Element, MetricInput, SemanticModel
from policy import Catalog, Table
from policy.sql.table_nodes import short_name

_AGGREGATES = {
    "sum": "SUM({})",
    "sum_boolean": "SUM(CASE WHEN {} THEN 1 ELSE 0 END)",
    "min": "MIN({})",
    "max": "MAX({})",
    "average": "AVG({})",
    "count": "COUNT({})",
    "count_distinct": "COUNT(DISTINCT {})",
}
_MOST_DEPTH = 10
_CALL = re.compile(r"""\{\{\s*(?:Dimension|Entity)\(\s*['"](?:(\w+?)__)?(\w+)['"]\s*\)\s*\}\}""")


class Untranslatable(Exception):
    """Its text completes "metrics that"."""


class _Aggregate(NamedTuple):
    sql: str
    tables: tuple[Table, ...]
    """With one table, `sql` is to be selected from it. With more, it has a subquery for each."""


class MetricTranslator:
    def __init__(
        self, catalog: Catalog, models: Sequence[tuple[SemanticModel, Table]], metrics: Iterable[DbtMetric]
    ) -> None:
        self._catalog = catalog
        self._models = models
        self._metrics = {metric.name: metric for metric in metrics}

    def translate(self, metric: DbtMetric) -> tuple[str, tuple[Table, ...]]:
        """A query, and the tables that it reads."""
        try:
            aggregate = self._metric(metric, [], 0)
        except SqlglotError:
            raise Untranslatable(f"cannot be read as {self._catalog.dialect} SQL") from None
        return self._select(aggregate), aggregate.tables

    def _metric(self, metric: DbtMetric, conditions: list[str], depth: int) -> _Aggregate:
        parameters, conditions = metric.type_params, [*conditions, *metric.conditions]
        if metric.type == "simple" and (given := parameters.measure):
            measures = ((m, model, table) for model, table in self._models for m in model.measures)
            found = next((entry for entry in measures if entry[0].name == given.name), None)
            conditions += given.conditions
        elif metric.type == "simple" and (inline := parameters.metric_aggregation_params):
            measure = Element(name=metric.name, expr=parameters.expr, **inline.model_dump())
            found = next(((measure, *entry) for entry in self._models if entry[0].name == inline.semantic_model), None)
        elif metric.type == "ratio" and parameters.numerator and parameters.denominator:
            inputs = {"a": parameters.numerator, "b": parameters.denominator}
            return self._formula("1.0 * a / NULLIF(b, 0)", inputs, conditions, depth)
        elif metric.type == "derived" and parameters.metrics:
            inputs = {given.alias or given.name: given for given in parameters.metrics}
            return self._formula(parameters.expr, inputs, conditions, depth)
        else:
            raise Untranslatable("are cumulative, conversions, or from before dbt 1.6")
        if found is None:
            raise Untranslatable("read what the database does not have")
        return self._measure(*found, conditions)

    def _measure(self, measure: Element, model: SemanticModel, table: Table, conditions: list[str]) -> _Aggregate:
        if measure.agg not in _AGGREGATES or measure.non_additive_dimension:
            raise Untranslatable("are percentiles or balances")
        value = measure.sql
        if conditions:
            parts = (self._parse(self._rendered(condition, model)) for condition in conditions)
            value = f"CASE WHEN {self._sql(exp.and_(*parts))} THEN {value} END"
        # The sum of no rows is NULL, where a count is meant.
        counts_rows = measure.agg == "sum" and measure.sql == "1"
        tree = self._parse(_AGGREGATES["count" if counts_rows else measure.agg].format(value))
        for column in tree.find_all(exp.Column):
            if not table.columns_like(column.name):
                raise Untranslatable("read what the database does not have")
            column.set("table", self._identifier(table.name))
        return _Aggregate(self._sql(tree), (table,))

    def _formula(self, formula: str, inputs: dict[str, MetricInput], conditions: list[str], depth: int) -> _Aggregate:
        if any(given.offset_window or given.offset_to_grain for given in inputs.values()):
            raise Untranslatable("compare periods")
        tree = exp.paren(self._parse(formula))
        used = {column.name for column in tree.find_all(exp.Column)}
        if depth > _MOST_DEPTH or used - inputs.keys() or any(g.name not in self._metrics for g in inputs.values()):
            raise Untranslatable("use a metric that the manifest lacks")
        parts = {
            alias: self._metric(self._metrics[given.name], [*conditions, *given.conditions], depth + 1)
            for alias, given in inputs.items()
        }
        tables = tuple(dict.fromkeys(table for part in parts.values() for table in part.tables))
        for column in list(tree.find_all(exp.Column)):
            # A join of the tables would repeat the rows of one.
            part = self._parse(f"({self._select(parts[column.name])})" if len(tables) > 1 else parts[column.name].sql)
            column.replace(exp.paren(part) if isinstance(part, exp.Binary | exp.Unary) else part)
        return _Aggregate(self._sql(tree.this), tables)

    def _rendered(self, template: str, model: SemanticModel) -> str:
        own = {"", model.primary_entity, *(entity.name for entity in model.entities if entity.type != "foreign")}
        elements = {element.name: element.sql for element in [*model.entities, *model.dimensions]}

        def sql(call: re.Match[str]) -> str:
            found = elements.get(call[2]) if (call[1] or "") in own else None
            return call[0] if found is None else found if found.isidentifier() else f"({found})"

        if "{{" in (rendered := _CALL.sub(sql, template)) or "{%" in rendered:
            raise Untranslatable("filter by time or by another model")
        return rendered

    def _select(self, aggregate: _Aggregate) -> str:
        table, *others = aggregate.tables
        source = ".".join(self._sql(self._identifier(part)) for part in short_name(table, self._catalog))
        return f"SELECT {aggregate.sql}" + ("" if others else f" FROM {source}")

    def _identifier(self, name: str) -> exp.Identifier:
        return exp.to_identifier(name, quoted=needs_quotes(name, self._catalog.dialect))

    def _parse(self, sql: str) -> exp.Expr:
        return sqlglot.parse_one(sql, self._catalog.dialect)

    def _sql(self, tree: exp.Expr) -> str:
        return tree.sql(self._catalog.dialect, comments=False)
