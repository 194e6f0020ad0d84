"""Random queries over three small tables. Columns, aliases and CTEs share a few names, so that they collide."""

TABLES = {
    "people": ("id", "name", "team", "pay", "note"),
    "teams": ("id", "name", "pay", "city"),
    "sales": ("id", "person", "team", "amount", "note"),
}
NUMBERS = ("id", "team", "pay", "person", "amount", "extra")
TEXTS = ("name", "note", "city", "secret")
ALIASES = ("a", "b", "c", "pay", "secret", "people", "teams")

# Each fails on some values only, and most quote the value.
_FAILING = {
    "postgres": ("CAST({text} AS INTEGER) > 0", "100 / ({number} - 3) > 0", "{text} LIKE 'x\\'", "'x' ~ {text}"),
    "duckdb": ("CAST({text} AS INTEGER) > 0", "CAST({number} * 30 AS TINYINT) > 0", "regexp_matches('x', {text})"),
    "sqlite": ("json_extract('{{}}', {text}) IS NULL", "abs(-9223372036854775805 - {number}) > 0", "json({text}) > 0"),
    "trino": ("CAST({text} AS INTEGER) > 0", "100 / ({number} - 3) > 0", "regexp_like('x', {text})"),
    "mysql": ("9223372036854775803 + {number} > 0", "exp({number} * 150) > 0", "'x' REGEXP {text}"),
}
# Inner queries that compute from an outer row, in no condition. `j` is an outer alias of a risky expression.
_COMPUTING = {
    "postgres": (
        "SELECT 1 FROM {source} LIMIT {number}",
        "SELECT 1 FROM {source} OFFSET {number}",
        "SELECT 1 FROM ((SELECT {key} FROM {source} ORDER BY 1) LIMIT CAST({text} AS INTEGER)) s",
        "SELECT 1 FROM ((SELECT {key} FROM {source} LIMIT 1) ORDER BY {key} + CAST({text} AS INTEGER)) s",
    ),
    "sqlite": ("SELECT 1 FROM (SELECT DISTINCT j FROM {source})", "SELECT j FROM {source} GROUP BY 1"),
    "mysql": (
        "SELECT {key} FROM {source} GROUP BY 1 HAVING {risky}",
        "SELECT DISTINCT {risky} FROM {source} LIMIT 1, 1",
    ),
    "duckdb": ("SELECT DISTINCT j FROM {source} OFFSET 1", "SELECT {key} FROM {source} ORDER BY {risky} LIMIT 1"),
}
# PostgreSQL and DuckDB read each as one query, and MySQL as two.
_ONE_QUERY = ("({} LIMIT {n}) {order}", "(({} {order} LIMIT {n})) OFFSET 1", "({} {order}) LIMIT {n}")
_TAILS = {"postgres": _ONE_QUERY, "duckdb": _ONE_QUERY, "mysql": ("({} {order} LIMIT 3) {order} LIMIT {n} OFFSET 1",)}


class Queries:
    """A scope is a list of (alias, columns). A name keeps its type wherever it is used, so most queries run."""

    def __init__(self, random, dialect, failing=False):
        self.random, self.dialect, self.failing = random, dialect, failing

    def chance(self, share):
        return self.random.random() < share

    def statement(self):
        self.tables = dict(TABLES)
        if self.failing and self.dialect in _COMPUTING and self.chance(0.1):
            return self.computing_inner_query()
        if self.dialect in _TAILS and self.chance(0.04):
            return self.tail_outside_parentheses()
        if self.chance(0.4):
            return self.look_up()
        if self.chance(0.2):
            name = self.random.choice(("people", "teams", "vault", "t"))
            sql, self.tables[name] = self.select([], 1)
            return f"WITH {name} AS ({sql}) {self.select([], 1, first=name)[0]}"
        if self.chance(0.1):
            kinds = [self.random.choice((NUMBERS, TEXTS))]
            operator = self.random.choice(("UNION", "UNION ALL", "EXCEPT", "INTERSECT"))
            return f" {operator} ".join(self.select([], 1, kinds, ordered=False)[0] for _ in range(2))
        if self.chance(0.04) and self.dialect != "sqlite":
            sql, names = self.select([], 1, [NUMBERS], ordered=False)
            key = self.random.choice((*names, self.random.choice(NUMBERS)))
            return f"({sql} LIMIT 99999) ORDER BY {key}{self.random.choice(('', ' + 1'))}"
        return self.select([], 2)[0]

    def computing_inner_query(self):
        """Its conditions are all leakproof, and the OR keeps the engine from making a join of the EXISTS."""
        pick, scope = self.random.choice, []
        outer = self.source(scope, [], 0)
        both = list(scope)
        source, key = self.source(both, [], 0), self.column([both[1:]], NUMBERS, 1)
        number, text = (self.column([scope], kind, 1) for kind in (NUMBERS, TEXTS))
        form = pick(_COMPUTING[self.dialect])
        inner = form.format(source=source, key=key, number=number, text=text, risky=self.risky(scope))
        selected = f"{self.risky(scope)} AS j" if " j " in form else number
        name = scope[0][0]
        where = f"({name}.id = {pick(range(1, 7))} AND EXISTS ({inner})) OR {name}.id = {pick(range(1, 7))}"
        return f"SELECT {selected} FROM {outer} WHERE {where}"

    def tail_outside_parentheses(self):
        pick, scope = self.random.choice, []
        source = self.source(scope, [], 0)
        where = f" WHERE {self.leakproof(scope)}" * self.chance(0.5)
        sql = f"SELECT {self.column([scope], pick((NUMBERS, TEXTS)), 1)} AS v0 FROM {source}{where}"
        return pick(_TAILS[self.dialect]).format(sql, n=pick((1, 2)), order=f"ORDER BY 1{pick(('', ' DESC'))}")

    def look_up(self):
        """A SELECT of the kind that is let inside a fence, whole or in part, with failing expressions around it."""
        pick, scope = self.random.choice, []
        sql = self.source(scope, [], 0)
        for _ in range(pick((0, 0, 1, 1, 2))):
            source = self.source(scope, [], 0)
            kind = TEXTS if self.chance(0.3) else NUMBERS  # texts may differ in their collation
            on = " = ".join(self.column([side], kind, 1) for side in (scope[:-1], scope[-1:]))
            join = pick(("JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "JOIN" if self.dialect == "mysql" else "FULL JOIN"))
            sql += f" {join} {source} ON {' AND '.join([on, *self.comparisons(scope, pick((0, 0, 1)))])}"
        if where := self.comparisons(scope, pick((0, 1, 1, 2))):
            sql += f" WHERE {' AND '.join(where)}"
        values = [self.column([scope], pick((NUMBERS, TEXTS)), 1) for _ in range(pick((1, 2)))]
        if self.chance(0.3):
            values[0] = f"CASE WHEN {self.risky(scope)} THEN 1 ELSE 0 END"
        if self.chance(0.2):
            total = f"{pick(('max', 'min', 'count'))}({values.pop(0)})"
            having = f" HAVING {pick((total + ' IS NOT NULL', 'count(*) > 1'))}" * self.chance(0.3)
            sql, values = sql + " GROUP BY 1" * len(values) + having, [*values, total]
        if self.chance(0.5):  # by every column, so that no tie is left to chance
            order = ", ".join(f"{n}{pick(('', ' DESC'))}" for n in range(1, len(values) + 1))
            skipped = " OFFSET 1" * (self.dialect != "trino" and self.chance(0.3))
            sql += f" ORDER BY {order} LIMIT {pick((1, 2, 3))}{skipped}"
        sql = f"SELECT {', '.join(f'{value} AS v{n}' for n, value in enumerate(values))} FROM {sql}"
        if self.chance(0.25):
            return f"SELECT * FROM ({sql}) c" + pick(("", " WHERE v0 IS NOT NULL"))
        return sql

    def comparisons(self, scope, count):
        return [self.risky(scope) if self.chance(0.15) else self.leakproof(scope) for _ in range(count)]

    def risky(self, scope):
        number, text = self.column([scope], NUMBERS, 1), self.column([scope], TEXTS, 1)
        forms = _FAILING[self.dialect] if self.failing else ("{number} + 1 > 3", "length({text}) > 2")
        return self.random.choice(forms).format(number=number, text=text)

    def leakproof(self, scope):
        pick, number, text = self.random.choice, self.column([scope], NUMBERS, 1), self.column([scope], TEXTS, 1)
        if self.chance(0.15):
            return pick(("({} OR {})", "NOT ({} AND {})")).format(self.leakproof(scope), self.leakproof(scope))
        if self.chance(0.15) and len(scope) < 4:
            inner = list(scope)
            source, key = self.source(inner, [], 0), self.column([inner[-1:]], NUMBERS, 1)
            where = " AND ".join(self.comparisons(inner, 1))
            form = pick(
                ("EXISTS (SELECT 1 FROM {0} WHERE {1} = {2} AND {3})", "{2} IN (SELECT {1} FROM {0} WHERE {3})")
            )
            return pick(("", "NOT ")) + form.format(source, key, number, where)
        n, other = pick(range(1, 6)), self.column([scope], NUMBERS, 1)
        numbers = (f"= {n}", f"<> {n}", f"> {n}", f"BETWEEN 2 AND {n}", f"IN (1, {n})", f"NOT IN ({n})", f"<= {other}")
        texts = ("= 'x('", "< 'b'", "IN ('ada', '22')", "IS NULL", "IS NOT NULL")
        return f"{number} {pick(numbers)}" if self.chance(0.65) else f"{text} {pick(texts)}"

    def select(self, outer, depth, kinds=None, first=None, ordered=True):
        """A SELECT and its columns' names. `kinds` fixes the number and the types of its columns."""
        pick = self.random.choice
        from_clause, scope = self.from_clause(outer, depth, first)
        scopes = [scope, *outer]
        where = f" WHERE {self.condition(scopes, depth)}" if self.chance(0.6) else ""
        if kinds is None and self.chance(0.12):
            alias, columns = pick(scope)
            return f"SELECT {pick(('*', f'{alias}.*'))} FROM {from_clause}{where}", columns
        kinds = kinds or [pick((NUMBERS, TEXTS)) for _ in range(pick((1, 1, 2)))]
        values = [self.value(scopes, kind, depth) for kind in kinds]
        names = [pick(kind) for kind in kinds]
        items = [f"{value} AS {name}" for value, name in zip(values, names, strict=True)]
        if values[0].rpartition(".")[2] in kinds[0] and self.chance(0.6):
            items[0], names[0] = values[0], values[0].rpartition(".")[2]
        tail = ""
        if self.chance(0.2):
            keys = [pick((str(n), value)) for n, value in enumerate(values, 1)]
            # Elsewhere, a name that turns out to be another column's would leave the result to chance.
            keys[0] = pick((keys[0], names[0])) if self.dialect in ("postgres", "duckdb") else keys[0]
            tail = f" GROUP BY {', '.join(keys)}"
            if self.chance(0.5):
                tail += f" HAVING {pick(('count', 'max', 'sum'))}({self.column([scope], NUMBERS)}) > {pick(range(3))}"
        elif ordered and self.chance(0.3):
            key = pick((pick(names), f"({pick(names)})", self.value(scopes, NUMBERS, 0)))
            tail = f" ORDER BY {key}{pick(('', ' DESC'))}"
        distinct = "DISTINCT " if not tail and self.chance(0.1) else ""
        return f"SELECT {distinct}{', '.join(items)} FROM {from_clause}{where}{tail}", tuple(names)

    def from_clause(self, outer, depth, first):
        pick, scope = self.random.choice, []
        sql = self.source(scope, outer, depth, first)
        for _ in range(pick((0, 0, 0, 1, 1, 2))):
            source, before = self.source(scope, outer, depth), {name for _, names in scope[:-1] for name in names}
            shared = sorted(before.intersection(scope[-1][1]))
            join = pick(("JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "JOIN" if self.dialect == "mysql" else "FULL JOIN"))
            if self.chance(0.15):
                sql += f", {source}"
            elif self.chance(0.1) and self.dialect != "trino":
                sql += f" NATURAL {join} {source}"
            elif shared and self.chance(0.3):
                sql += f" {join} {source} USING ({pick(shared)})"
            else:
                sides = self.column([scope[:-1]], NUMBERS, 0.9), self.column([scope[-1:]], NUMBERS, 0.9)
                sql += f" {join} {source} ON {' = '.join(sides)}"
        return sql, scope

    def source(self, scope, outer, depth, name=None):
        taken = [alias for alias, _ in scope]
        alias = self.random.choice([alias for alias in ALIASES if alias not in taken])
        if name is None and depth and self.chance(0.15):
            is_lateral = self.dialect in ("postgres", "duckdb", "trino") and scope and self.chance(0.4)
            sql, columns = self.select([list(scope), *outer] if is_lateral else [], depth - 1)
            scope.append((alias, columns))
            return f"{'LATERAL ' * bool(is_lateral)}({sql}) {alias}"
        name = name or ("vault" if self.chance(0.01) else self.random.choice(list(self.tables)))
        is_bare = name not in taken and self.chance(0.3)
        scope.append((name if is_bare else alias, self.tables.get(name, ("id",))))
        return name if is_bare else f"{name} {alias}"

    def column(self, scopes, kind, qualified=0.5):
        if self.chance(0.04):
            return self.random.choice(kind)  # perhaps an alias, an outer column, a hidden one, or nothing
        scope = scopes[0] if self.chance(0.75) else self.random.choice(scopes)
        columns = [(alias, name) for alias, names in scope for name in names if name in kind]
        if not columns:
            return "(1 + 1)" if kind is NUMBERS else "lower('X')"
        alias, name = self.random.choice(columns)
        is_shared = sum(other == name for _, other in columns) > 1
        name = name.upper() if self.chance(0.05) else name
        name = f'"{name}"' if self.dialect == "sqlite" and self.chance(0.1) else name
        return f"{alias}.{name}" if self.chance(0.93 if is_shared else qualified) else name

    def value(self, scopes, kind, depth):
        pick, column = self.random.choice, self.column(scopes, kind)
        if self.chance(0.65):
            return column
        if depth and self.chance(0.3):
            from_clause, scope = self.from_clause(scopes, 0, None)
            where = self.condition([scope, *scopes], depth - 1)
            return f"(SELECT max({self.column([scope], kind, 0.9)}) FROM {from_clause} WHERE {where})"
        if depth == 2 and self.chance(0.1):
            return f"max({column}) OVER (PARTITION BY {self.column(scopes, NUMBERS)})"
        if self.chance(0.2):
            return f"CASE WHEN {self.condition(scopes, 0)} THEN {column} END"
        if kind is TEXTS and self.dialect in ("postgres", "duckdb") and self.chance(0.3):
            return f"CAST({pick(scopes[0])[0]} AS TEXT)"
        if kind is TEXTS:
            return pick((f"upper({column})", f"coalesce({column}, {self.column(scopes, kind)})"))
        return pick((f"{column} + 1", f"-{column}", f"length({self.column(scopes, TEXTS)})", f"coalesce({column}, 0)"))

    def condition(self, scopes, depth):
        pick, number, text = self.random.choice, self.column(scopes, NUMBERS), self.column(scopes, TEXTS)
        if self.failing and self.chance(0.35):
            return pick(_FAILING[self.dialect]).format(number=number, text=text)
        if depth and self.chance(0.3):
            sql = self.select(scopes, depth - 1, [NUMBERS], ordered=False)[0]
            return pick((f"EXISTS ({sql})", f"NOT EXISTS ({sql})", f"{number} IN ({sql})", f"{number} NOT IN ({sql})"))
        if self.chance(0.15):
            return f"{self.condition(scopes, 0)} {pick(('AND', 'OR', 'AND NOT'))} {self.condition(scopes, 0)}"
        other = self.column(scopes, NUMBERS)
        return pick((f"{number} > {pick(range(4))}", f"{number} <= {other}", f"{text} IS NOT NULL", f"{text} > 'b'"))
