"""Random queries with what only Trino has: full names, lambdas, UNNEST and the fields of rows."""

from tests.policy.sql.queries import NUMBERS, TABLES, TEXTS, Queries


class TrinoQueries(Queries):
    """Parameters, fields and unnested columns take the names of columns and tables, so that they collide."""

    def __init__(self, random, schema, failing=False):
        super().__init__(random, "trino", failing)
        self.schema = schema

    def source(self, scope, outer, depth, name=None):
        sql = super().source(scope, outer, depth, name)
        table = sql.partition(" ")[0]
        if self.tables.get(table) is TABLES.get(table, ()) and self.chance(0.2):
            return self.random.choice((f"{self.schema}.", f"memory.{self.schema}.", f'"MEMORY".{self.schema}.')) + sql
        return sql

    def from_clause(self, outer, depth, first):
        pick = self.random.choice
        sql, scope = super().from_clause(outer, depth, first)
        if self.chance(0.1):
            number, text, place = pick(NUMBERS), pick(TEXTS), pick(NUMBERS)
            cells = self.column([scope], NUMBERS), self.column([scope], TEXTS)
            arrays = pick(("ARRAY[{}], ARRAY[{}]", "ARRAY[ROW({}, {})]", "map(ARRAY[coalesce({}, 0)], ARRAY[{}])"))
            columns = (number, text, place) if place != number and self.chance(0.3) else (number, text)
            ordinality = " WITH ORDINALITY" * (len(columns) == 3)
            sql += f"{pick((',', ' CROSS JOIN'))} UNNEST({arrays.format(*cells)}){ordinality} u({', '.join(columns)})"
            scope.append(("u", columns))
        return sql, scope

    def value(self, scopes, kind, depth):
        if self.chance(0.85):
            return super().value(scopes, kind, depth)
        name, inner, column = self.random.choice(kind), self.column(scopes, kind), self.column(scopes, kind)
        row = f"CAST(ROW({column}) AS ROW({name} {'INTEGER' if kind is NUMBERS else 'VARCHAR'}))"
        alias = self.random.choice(scopes[0])[0]
        return self.random.choice(
            (
                f"transform(ARRAY[{column}], {name} -> coalesce({name}, {inner}))[1]",
                f"transform(ARRAY[{row}], {alias} -> {alias}.{name})[1]",
                f"zip_with(ARRAY[{column}], ARRAY[1], ({name}, x) -> {inner})[1]",
                f"try({row}.{name})",
            )
        )
