"""Random rows and policies for the tables of `queries`, and an account of what is visible that is not the guard's."""

import json
from dataclasses import dataclass

from tests.policy.sql.queries import NUMBERS, TABLES

_TEXTS = ("1", "22", "333", "ada", "bo", "x(", "xy*[", "long value", "$.a", None)
# The cells of teams.name are loaded in upper case, so its collation decides what they equal, and no two of them tie.
_COLLATIONS = {
    "postgres": {("teams", "name"): '"C"', ("sales", "note"): '"POSIX"'},  # to compare these two is an error
    "mysql": {("teams", "name"): "utf8mb4_bin"},
    "sqlite": {("teams", "name"): "NOCASE"},
    "duckdb": {("teams", "name"): "NOCASE"},
}
ATTRIBUTES = {"team": 2, "teams": [1, 3]}


def _in_bo(rows):
    return {row["id"] for row in rows["teams"] if row["city"] == "bo"}


# Each filter's SQL, and its meaning. They read only FILTER_COLUMNS.
_BY_TEAM = {
    "team = :team": lambda row, rows: row["team"] == 2,
    "team IN (:teams)": lambda row, rows: row["team"] in (1, 3),
    "team < 3 OR team IS NULL": lambda row, rows: row["team"] is None or row["team"] < 3,
    "team <> 2": lambda row, rows: row["team"] not in (2, None),  # no index serves it, so SQLite tests it late
    "team IN (SELECT id FROM teams WHERE city = 'bo')": lambda row, rows: row["team"] in _in_bo(rows),
}
FILTERS = {
    "people": _BY_TEAM,
    "sales": _BY_TEAM,
    "teams": {"id = :team": lambda row, rows: row["id"] == 2, "id > 2": lambda row, rows: row["id"] > 2},
}
FILTER_COLUMNS = {"people": {"team"}, "sales": {"team"}, "teams": {"id", "city"}}


@dataclass
class Grant:
    table: str
    columns: tuple[str, ...]
    rows: str | None
    masks: dict[str, str]

    def shows(self, row, rows):
        return self.rows is None or FILTERS[self.table][self.rows](row, rows)


def random_cell(random, column):
    return random.choice((1, 2, 3, 4, 5, -1, None) if column in NUMBERS else _TEXTS)


def random_rows(random, tables=TABLES):
    return {
        table: [{column: random_cell(random, column) for column in columns} | {"id": n} for n in range(1, 7)]
        for table, columns in tables.items()
    }


def random_role(random, filters=0.5, masks=0.0):
    grants = []
    for table, columns in TABLES.items():
        if random.random() < 0.95:
            granted = tuple(column for column in columns if random.random() < 0.88) or columns[:1]
            rows = random.choice(list(FILTERS[table])) if random.random() < filters else None
            kinds = {column: ("nullify", "redact", "last4")[: 1 if column in NUMBERS else 3] for column in granted}
            chosen = {column: random.choice(kinds[column]) for column in granted if random.random() < masks}
            grants.append(Grant(table, granted, rows, chosen))
    return grants


def policy_text(roles, hidden=()):
    def written(grant):
        columns = "*" if grant.columns == TABLES[grant.table] else list(grant.columns)
        return {"columns": columns, "masks": grant.masks} | ({"rows": grant.rows} if grant.rows else {})

    tables = {role: {"tables": {grant.table: written(grant) for grant in grants}} for role, grants in roles.items()}
    return json.dumps({"version": 1, "hidden": list(hidden), "roles": tables})


def change_unseen(random, rows, grants, resize=False):
    """Other rows, which differ only in what these grants do not show and no filter or mask reads.

    With `resize`, unseen rows also come and go, which the filters do read.
    """
    changed = {table: [] for table in rows}
    for table, own in rows.items():
        for row in own:
            holding = [grant for grant in grants if grant.table == table and grant.shows(row, rows)]
            seen = {c for grant in holding for c in grant.columns if grant.masks.get(c) in (None, "last4")}
            # Between two masks the stricter wins, but last4 still reads its column.
            kept = seen | FILTER_COLUMNS[table] | {"id"}
            new = {column: value if column in kept else random_cell(random, column) for column, value in row.items()}
            is_free = resize and not holding and table != "teams"
            copies = random.choice((0, 1, 3)) if is_free else 1
            changed[table] += [new | {"id": row["id"] + 10 * n} for n in range(copies)]
    return changed


def ddl(tables, dialect=None):
    def typed(table, column):
        collation = _COLLATIONS.get(dialect, {}).get((table, column))
        constraint = f" COLLATE {collation}" if collation else " PRIMARY KEY" * (column == "id")
        return f"{column} {'INTEGER' if column in NUMBERS else 'VARCHAR(20)'}{constraint}"

    return ";".join(f"CREATE TABLE {t} ({', '.join(typed(t, c) for c in columns)})" for t, columns in tables.items())


def _literal(table, column, value):
    text = "NULL" if value is None else repr(value)
    return text.upper() if (table, column) == ("teams", "name") else text


def load(engine, tables, rows, collated=False):
    cascade = " CASCADE" * (engine.dialect == "postgres")
    script = [
        *(f"DROP TABLE IF EXISTS {table}{cascade}" for table in (*TABLES, "vault")),
        ddl(tables, engine.dialect if collated else None),
    ]
    for table, columns in tables.items():
        cells = (", ".join(_literal(table, c, row[c]) for c in columns) for row in rows[table])
        script += [f"INSERT INTO {table} VALUES {', '.join(f'({row})' for row in cells)}"] * bool(rows[table])
    if engine.dialect != "trino":  # so that conditions inside a fence are served by indexes, which meet hidden rows
        script += ["CREATE INDEX by_pay ON people (pay)", "CREATE INDEX by_person ON sales (person)"]
    if engine.dialect == "postgres":
        script.append("SET enable_seqscan = off")  # or it would scan tables this small
    # With statistics, the planner itself handles hidden values.
    engine.execute(";".join(script + [f"ANALYZE {', '.join(tables)}"] * (engine.dialect == "postgres")))
