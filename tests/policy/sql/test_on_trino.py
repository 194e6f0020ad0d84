"""The guard on a real Trino, with its file-based access control as the judge.

ROLESQL_CASES sets the number of random statements, and ROLESQL_SEED the seed.
"""

import json
import os
import re
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from random import Random

import pytest
from trino.exceptions import TrinoQueryError

from policy import Catalog, Guard, Policy
from policy.dialects.trino import TRINO
from policy.files import load_yaml
from tests.policy.sql import test_permissions, trino_shop, worlds
from tests.policy.sql.engines import POLICY, SCHEMA, Result, expect_none
from tests.policy.sql.queries import NUMBERS, TABLES
from tests.policy.sql.trino_queries import TrinoQueries
from tests.policy.sql.worlds import ATTRIBUTES
from tests.trino_server import HOME

pytestmark = pytest.mark.trino

CASES = int(os.environ.get("ROLESQL_CASES", "500"))
SEED = os.environ.get("ROLESQL_SEED", "0")
_PER_WORLD = 50
_DDL = worlds.ddl(TABLES).replace(" PRIMARY KEY", "")
_MASKS = {"nullify": "NULL", "redact": "'***'", "last4": "IF(length({0}) <= 4, '***', concat('***', substr({0}, -4)))"}


class Schema:
    """An empty schema, and a way to run statements in it as any user."""

    def __init__(self, server, catalog="memory", name=None):
        self.server, self.catalog, self.name = server, catalog, name or server.create_schema(catalog)

    def execute(self, script):
        self.server.execute(script, catalog=self.catalog, schema=self.name)

    def load(self, rows):
        self.execute(_DDL)
        for table, columns in TABLES.items():
            cells = (", ".join("NULL" if row[c] is None else repr(row[c]) for c in columns) for row in rows[table])
            self.execute(f"INSERT INTO {table} VALUES {', '.join(f'({row})' for row in cells)}")

    def guard(self, policy, ddl=_DDL):
        return Guard(Catalog.from_ddl(ddl, "trino", f"{self.catalog}.{self.name}"), Policy.from_yaml(policy))

    def reader(self, grants):
        """A user whom Trino itself limits to these grants."""
        return self.server.user([self._rule(grant) for grant in grants])

    def run(self, sql, user="admin", session=None):
        with closing(self.server.connect(user, self.catalog, self.name, session)) as connection:
            cursor = connection.cursor()
            try:
                rows = cursor.execute(sql).fetchall()
            except TrinoQueryError as error:
                is_refused = error.error_name == "PERMISSION_DENIED"
                return Result(error=f"{error.error_name} {error.message}", is_refused=is_refused)
            return Result(tuple(column.name for column in cursor.description), tuple(map(repr, rows)))

    def validate(self, sql, user="admin"):
        """Trino checks names and rights before it waits for workers. Failing there is cheaper than any EXPLAIN."""
        result = self.run(sql, user, {"required_workers_count": 2, "required_workers_max_wait_time": "1ms"})
        return Result() if "Insufficient active worker nodes" in (result.error or "") else result

    def _rule(self, grant):
        columns = denials(set(TABLES[grant.table]) - set(grant.columns))
        for name, kind in grant.masks.items():
            mask = f"CAST({_MASKS[kind].format(name)} AS {'INTEGER' if name in NUMBERS else 'VARCHAR(20)'})"
            columns.append({"name": name, "mask": mask})
        rule = {"schema": self.name, "table": grant.table, "columns": columns}
        if grant.rows:  # a filter reads with the policy's authority
            condition = grant.rows.replace(":teams", "1, 3").replace(":team", "2")
            rule |= {"filter": condition, "filter_environment": {"user": "admin"}}
        return rule


@pytest.fixture
def schema(trino):
    return Schema(trino)


def rounds(schema, cases, per_world, name):
    for number in range(cases // per_world):
        print(f"\r{name}: {number * per_world} of {cases}", end=" ", flush=True)
        random = Random(f"{SEED} {name} {number}")
        queries = TrinoQueries(random, schema.name)
        yield random, [queries.statement() for _ in range(per_world)]


def each(check, items):
    """Four at a time, since much of a small query's time is spent waiting."""
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(check, items))


def judged(schema, reader, sql, verdict):
    """How the guard's verdict compares with Trino's, and an error if it is wrong."""
    native = schema.validate(sql, reader)
    if native.is_refused and verdict.allowed:
        return "false allow", f"allowed, but Trino refuses: {sql}\n  {native.error}"
    if verdict.allowed:
        checked = schema.validate(verdict.sql, reader)
        if checked.error and not native.error:  # some errors in the original show only when it is planned
            native = schema.run(sql, reader)
        if checked.is_refused or (checked.error and not native.error):
            return "wrong rewrite", f"{sql}\n  {verdict.sql}\n  {checked.error}"
    if native.error:
        return "both refuse" if native.is_refused else "Trino finds an error", None
    if not verdict.allowed:
        print(f"\nonly the guard refuses: {sql}\n  {verdict.message}")
    return "both allow" if verdict.allowed else "false refusal", None


def compare_verdicts(schema, reader, guard, role, statements):
    return each(lambda sql: judged(schema, reader, sql, guard.check(sql, [role])), statements)


def expect_agreement(findings):
    counts = Counter(kind for kind, _ in findings)
    print(dict(counts))
    expect_none(error for _, error in findings)
    assert min(counts["both allow"], counts["both refuse"]) > len(findings) / 10
    assert counts["false refusal"] < (counts["both allow"] + counts["false refusal"]) / 100


def difference(schema, sql, verdict, user="admin"):
    """How the rewritten statement's result differs from what this user gets for the original, if it does."""
    native, checked = schema.run(sql, user), schema.run(verdict.sql or sql)
    is_same = native == checked if "ORDER BY" in sql else native.unordered == checked.unordered
    if native.error or not (is_same and verdict.allowed):
        return f"{sql}\n  {verdict.sql or verdict.message}\n  {native}\n  {checked}"
    return None


def test_random_verdicts_match_trinos_own_access_control(schema):
    schema.execute(_DDL)
    findings = []
    for random, statements in rounds(schema, CASES, _PER_WORLD, "verdicts"):
        grants = worlds.random_role(random, filters=0)
        guard = schema.guard(worlds.policy_text({"r": grants}))
        findings += compare_verdicts(schema, schema.reader(grants), guard, "r", statements)
        print(dict(Counter(kind for kind, _ in findings)), end=" ")
    expect_agreement(findings)


def test_the_other_engines_permission_cases(schema):
    ddl = re.sub(r"--.*| PRIMARY KEY", "", SCHEMA.partition("INSERT")[0]).replace("TEXT", "VARCHAR")
    schema.execute(ddl)
    guard, granted = schema.guard(POLICY, ddl), load_yaml(POLICY, "policy")["roles"]["analyst"]["tables"]
    withheld = {name: set(guard.catalog.table(name).column_names) - set(granted[name]) for name in granted}
    reader = schema.server.user([{"table": name.lower(), "columns": denials(withheld[name])} for name in granted])
    statements = {case["sql"] for case in test_permissions.CASES if case["role"] == "analyst"}
    statements |= {sql for sql, _, _ in test_permissions.variants("postgres")}
    queries = [sql for sql in sorted(statements) if re.match(r"[\s(]*(SELECT|WITH)", sql) and ";" not in sql]
    findings = compare_verdicts(schema, reader, guard, "analyst", queries)
    print(dict(Counter(kind for kind, _ in findings)))
    expect_none(error for _, error in findings)
    assert sum(kind == "both allow" for kind, _ in findings) > 100


def denials(columns):
    return [{"name": column.lower(), "allow": False} for column in columns]


def test_trinos_own_forms_keep_their_rows_and_labels(trino):
    for catalog in ("memory", "archive"):
        trino.execute(f"DROP SCHEMA IF EXISTS {catalog}.shop CASCADE; CREATE SCHEMA {catalog}.shop")
    trino.execute(f"{trino_shop.SCHEMA}; {trino_shop.ROWS}")
    rules = [{"catalog": c, "table": t, "columns": denials(names)} for (c, t), names in trino_shop.WITHHELD.items()]
    schema, guard, reader = (
        Schema(trino, name="shop"),
        trino_shop.shop_guard(),
        trino.user([*rules, {"catalog": "tpch"}]),
    )

    def check(statement):
        sql, outcomes = statement
        if outcomes == {"allowed"}:
            return difference(schema, sql, guard.check(sql, ["reader"]), reader)
        native = outcomes == {"denied"} and schema.validate(sql, reader)
        return native and not native.is_refused and f"{sql}\n  Trino does not deny it: {native.error}"

    expect_none(each(check, trino_shop.statements()))


def test_each_function_is_found_where_the_guard_pins_it(trino):
    functions = TRINO.functions
    kinds = {(name, kind) for name, _, _, kind, *_ in trino.execute("SHOW FUNCTIONS")}
    assert {(name, "aggregate") for name in functions.aggregate} <= kinds
    assert functions.scalar <= {name for name, kind in kinds if kind != "aggregate"}
    schema = Schema(trino, name="default")
    words = sorted(TRINO.reserved)
    assert [
        word
        for word, result in zip(words, each(schema.validate, map("SELECT 1 AS {}".format, words)), strict=True)
        if not result.error
    ] == []


def test_filters_and_masks_match_trinos_own(schema):
    schema.load(worlds.random_rows(Random(SEED)))
    errors, counts = [], Counter()
    for random, statements in rounds(schema, CASES // 2, 25, "rows"):
        grants = worlds.random_role(random, filters=0.7, masks=0.2)
        guard, reader = schema.guard(worlds.policy_text({"r": grants})), schema.reader(grants)
        allowed = {sql: verdict for sql in statements if (verdict := guard.check(sql, ["r"], ATTRIBUTES)).allowed}
        natives = each(partial(schema.run, user=reader), allowed)
        pairs = [
            (verdict, native) for verdict, native in zip(allowed.values(), natives, strict=True) if not native.error
        ]
        for (verdict, native), checked in zip(
            pairs, each(schema.run, [verdict.sql for verdict, _ in pairs]), strict=True
        ):
            counts.update(
                compared=1, filtered=bool(verdict.filtered), masked=bool(verdict.masked), rows=bool(native.rows)
            )
            if checked.unordered != native.unordered:
                errors.append(f"{verdict.query}\n  {verdict.sql}\n  {native}\n  {checked}")
    print(dict(counts))
    expect_none(errors)
    assert min(counts.values()) > CASES / 100


def test_the_queries_of_tpch_keep_their_rows_and_labels(trino):
    """They are read from the server's own library. The 15th makes a view, which here is a CTE."""
    schema, tables = Schema(trino, "tpch", "tiny"), [name for (name,) in trino.execute("SHOW TABLES FROM tpch.tiny")]
    ddl = ";".join(trino.execute(f"SHOW CREATE TABLE tpch.tiny.{name}")[0][0] for name in tables)
    guard = schema.guard("version: 1\nroles: {r: {tables: {'*': '*'}}}", ddl)
    with zipfile.ZipFile(next(HOME.glob("plugin/tpch/tpch-*.jar"))) as jar:
        texts = [jar.read(f"io/trino/tpch/queries/q{number}.sql").decode() for number in range(1, 23)]
    view = re.compile(r"CREATE OR REPLACE VIEW (\w+) AS(.*?);", re.DOTALL)
    queries = [view.sub(r"WITH \1 AS (\2)", text).strip().removesuffix(";") for text in texts]
    expect_none(each(lambda sql: difference(schema, sql, guard.check(sql, ["r"])), queries))


_FAILING = (
    "SELECT n FROM t WHERE CAST(n AS INTEGER) > 0",
    "SELECT n FROM t WHERE 100 / (id - 2) <> 0 AND id > 0",
    "SELECT n FROM (SELECT id, n FROM t LIMIT 3) WHERE 100 / (id - 2) <> 0",
    "SELECT n FROM t JOIN (VALUES 1, 5) v(x) ON CAST(n AS INTEGER) = v.x",
)
_ROWS = "SELECT * FROM (VALUES (1, '1', 2), (2, 'x', 3), (3, '5', 2)) v(id, n, team)"
_VIEW = "CREATE TABLE {other}.t AS {rows}; CREATE VIEW t AS SELECT * FROM {other}.t ORDER BY id LIMIT 9"


@pytest.mark.parametrize(
    ("catalog", "script", "needed"),
    [
        ("memory", "CREATE TABLE t AS {rows}", TRINO.optimizer_fence),
        ("lake", "CREATE TABLE t WITH (partitioning = ARRAY['n']) AS {rows}", TRINO.optimizer_fence),
        ("warehouse", "CREATE TABLE t AS {rows}", TRINO.fence_join),
        ("memory", _VIEW, TRINO.fence_join),
    ],
    ids=["memory", "iceberg", "postgresql", "view"],
)
def test_no_expression_fails_on_a_hidden_row(trino, catalog, script, needed):
    """The filters are dearer than the caller's expressions. Without the `needed` part of the fence, one would fail."""
    schema, statements = Schema(trino, catalog), []
    schema.execute(script.format(rows=_ROWS, other=f"warehouse.{trino.create_schema('warehouse')}"))
    for condition in (" + ".join(["team"] * 9) + " = 18", "team NOT IN (SELECT x FROM UNNEST(sequence(3, 9)) u(x))"):
        policy = {"version": 1, "roles": {"r": {"tables": {"t": {"columns": "*", "rows": condition}}}}}
        guard = schema.guard(json.dumps(policy), "CREATE TABLE t (id INTEGER, n VARCHAR, team INTEGER)")
        statements += [guard.check(sql, ["r"]).sql for sql in _FAILING]
    for sql, result in zip(statements, each(schema.run, statements), strict=True):
        assert (result.error, sorted(result.rows)) == (None, ["['1']", "['5']"]), sql
    assert any(schema.run(sql.replace(needed, "")).error for sql in statements)


def test_what_the_caller_cannot_see_changes_no_result_or_error(trino):
    errors, counts = [], Counter()
    for number in range(CASES // 250):
        random, schemas = Random(f"{SEED} unseen {number}"), [Schema(trino), Schema(trino)]
        grants, rows = worlds.random_role(random, filters=1, masks=0.15), worlds.random_rows(random)
        guard, queries = (
            schemas[0].guard(worlds.policy_text({"r": grants})),
            TrinoQueries(random, schemas[0].name, True),
        )
        statements = [sql for _ in range(60) if (sql := guard.check(queries.statement(), ["r"], ATTRIBUTES).sql)]
        results = []
        for schema, content in zip(schemas, (rows, worlds.change_unseen(random, rows, grants)), strict=True):
            schema.load(content)
            results.append(each(schema.run, [sql.replace(schemas[0].name, schema.name) for sql in statements]))
        for sql, before, after in zip(statements, *results, strict=True):
            counts["errors" if before.error else "results"] += 1
            # Which of two visible cells fails first is a race, so only the presence of an error is compared.
            if (before.unordered[:2], bool(before.error)) != (after.unordered[:2], bool(after.error)):
                errors.append(f"{sql}\n  {before}\n  {after}")
    print(dict(counts))
    expect_none(errors)
    assert min(counts["results"], counts["errors"]) > 0
