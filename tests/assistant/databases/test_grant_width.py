"""No grant is wider than it reads: generated columns, inheritance, partitions and renames, on the real engines."""

import gzip
import re

import pytest

from assistant.cli.init.policy import first_policy
from assistant.databases import open_database
from assistant.databases.introspection.privileges import read_privileges
from assistant.harness.notes import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import schema_for
from policy import Catalog, ForeignKey, Guard, Policy
from policy.importers.ddl import read_ddl
from policy.tools import lint, run_tests
from tests.assistant.databases.conftest import DIALECTS, on
from tests.policy.importers.ddl.test_ddl import dump
from tests.policy.rules.company import policy, readable


def role(tables: str, head: str = "") -> Policy:
    return policy(f"{head}\nroles: {{r: {{tables: {{{tables}}}}}}}")


def codes(rules: Policy, catalog: Catalog) -> list[str]:
    return [finding.code for finding in lint(rules, catalog)]


def shape(catalog: Catalog) -> dict:
    return {
        table.key: (set(table.column_names), table.sources, table.parents, set(table.foreign_keys))
        for table in catalog.tables
        if not table.is_view
    }


def dumped(instance) -> Catalog:
    name = instance.url.rpartition("/")[2]
    return Catalog.from_ddl(dump("pg_dump", "-h127.0.0.1", f"-p{instance.server.port}", "-Upostgres", name), "postgres")


async def ask(instance, rules: Policy, sql: str):
    verdict = Guard(instance.database.catalog(), rules).check(sql, ["r"])
    return await instance.rows(verdict.sql) if verdict.allowed else verdict.reason


@on(*DIALECTS, "mysql8")
async def test_a_wildcard_gives_no_column_computed_from_a_withheld_or_masked_one(instance):
    dialect = instance.dialect
    stored, virtual = {"postgres": ("STORED", "STORED"), "duckdb": ("VIRTUAL",) * 2}.get(dialect, ("STORED", "VIRTUAL"))
    chained = "salary" if dialect == "postgres" else "yearly"  # PostgreSQL has no chains
    joined = "concat(이름, ' it''s salary ', 'x')" if dialect == "mysql" else "이름 || ' it''s salary ' || 'x'"
    ddl = f"""CREATE TABLE people (id INT, 이름 VARCHAR(9), salary INT, email VARCHAR(30),
        yearly INT GENERATED ALWAYS AS (SALARY * 12) {stored},
        decade INT GENERATED ALWAYS AS ({chained} * 10 + id) {virtual},
        plain_email VARCHAR(30) GENERATED ALWAYS AS (lower(email)) {virtual},
        label VARCHAR(40) GENERATED ALWAYS AS ({joined}) {stored}, level INT DEFAULT 3)"""
    instance.execute(f"{ddl}; INSERT INTO people (id, 이름, salary, email) VALUES (1, 'Ada', 100, 'A@x')")
    catalog = instance.database.catalog()
    assert shape(Catalog.from_ddl(ddl, dialect, catalog.schema)).items() <= shape(catalog).items()

    narrow = role("people: {except: [salary], masks: {email: redact}}")
    assert readable(Guard(catalog, narrow), "r") == {"people": ["id", "이름", "email", "label", "level"]}
    assert await ask(instance, narrow, "SELECT yearly FROM people") == "column_withheld"
    assert await ask(instance, narrow, "SELECT id FROM people WHERE plain_email = 'a@x'") == "column_withheld"
    assert await ask(instance, role("people: '*'"), "SELECT yearly, plain_email FROM people") == [(1200, "a@x")]
    assert codes(narrow, catalog) == []
    for rules in (role("people: '*'", "hidden: [people.salary]"), role("'*': {except: [people.salary]}")):
        assert await ask(instance, rules, "SELECT decade FROM people") == "column_withheld"

    named = role("people: {columns: ['*', yearly], except: [salary]}")
    assert await ask(instance, named, "SELECT yearly FROM people") == [(1200,)]
    assert codes(named, catalog) == ["view_exposes"]

    first = Policy.from_yaml(first_policy(catalog))
    assert readable(Guard(catalog, first), "staff") == {"people": ["id", "이름", "label", "level"]}
    assert lint(first, catalog) == [] and all(result.passed for result in run_tests(first, catalog))


@on("mysql", "mysql8")
def test_a_chain_through_an_invisible_column_fails_closed(instance):
    instance.execute("CREATE TABLE t (id INT, pay INT, step INT AS (pay * 2) INVISIBLE, yearly INT AS (step * 6))")
    assert readable(Guard(instance.database.catalog(), role("t: {except: [pay]}")), "r") == {"t": ["id"]}


@on("sqlite")
def test_an_expression_that_cannot_be_read_is_computed_from_every_column(instance, monkeypatch):
    def fail_on_t(sql, dialect):
        return read_ddl(sql + " /* never closed" * sql.startswith("CREATE TABLE t"), dialect)

    monkeypatch.setattr("assistant.databases.engines.sqlite.read_ddl", fail_on_t)
    instance.execute('CREATE TABLE t (n, pay, twice AS (n * 2)); CREATE TABLE u (a, [b c], d AS ([b c] || " "))')
    catalog = instance.database.catalog()
    assert "twice" not in readable(Guard(catalog, role("t: {except: [pay]}")), "r")["t"]
    assert "twice" in readable(Guard(catalog, role("t: '*'")), "r")["t"]
    assert catalog.table("u").sources == {"d": {"b c"}}


@on("sqlite")
def test_a_full_text_index_of_another_table_counts_as_a_view(instance):
    ddl = """CREATE TABLE notes (body); CREATE VIRTUAL TABLE own USING fts5(content);
        CREATE VIRTUAL TABLE search USING fts5(body, content = 'notes');
        CREATE VIRTUAL TABLE words USING fts5vocab(search, row)"""
    instance.execute(ddl)
    for catalog in (instance.database.catalog(), Catalog.from_ddl(ddl, "sqlite")):
        assert readable(Guard(catalog, role("main.*: {except: [notes]}")), "r").keys() == {"own"}


FAMILY = """
CREATE SCHEMA old; CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
CREATE TABLE people (id INT, region TEXT, pay INT, gone INT, yearly INT GENERATED ALWAYS AS (pay * 12) STORED);
CREATE TABLE badges (badge INT);
CREATE TABLE people_2025 (extra INT) INHERITS (people);
CREATE TABLE old.between () INHERITS (people_2025);
CREATE TABLE both_kinds () INHERITS (badges, old.between);
CREATE FOREIGN TABLE remote () INHERITS (badges) SERVER far;
CREATE TABLE adopted (badge INT); ALTER TABLE adopted INHERIT badges;
CREATE TABLE freed () INHERITS (badges); ALTER TABLE freed NO INHERIT badges;
CREATE TABLE copied (LIKE people); CREATE TABLE cloned (LIKE people INCLUDING ALL);
ALTER TABLE people RENAME pay TO salary; ALTER TABLE people ADD hired DATE, DROP gone;
INSERT INTO people (id, region, salary) VALUES (1, 'EU', 5);
INSERT INTO people_2025 (id, region, salary) VALUES (2, 'EU', 7), (3, 'US', 9);
"""
EUROPE = "people: {except: [salary], rows: region = 'EU'}"


@on("postgres")
async def test_no_wildcard_reaches_a_table_that_inherits(instance):
    instance.execute(FAMILY)
    catalog = instance.database.catalog()
    assert shape(Catalog.from_ddl(FAMILY, "postgres")) == shape(catalog) == shape(dumped(instance))
    rules = role(f"public.*: {{except: [people]}}, old.*: '*', {EUROPE}")
    roots = {"people", "badges", "freed", "copied", "cloned"}
    assert readable(Guard(catalog, rules), "r").keys() == roots
    assert await ask(instance, rules, "SELECT * FROM people_2025") == "table_withheld"
    assert await ask(instance, rules, "SELECT id FROM people ORDER BY id") == [(1,), (2,)]
    assert codes(rules, catalog) == []
    assert readable(Guard(catalog, Policy.from_yaml(first_policy(catalog))), "staff").keys() == roots

    named = role(f"people_2025: '*', {EUROPE}")
    assert await ask(instance, named, "SELECT salary FROM people_2025 ORDER BY 1") == [(7,), (9,)]
    assert codes(named, catalog) == ["child_exposes"]
    assert codes(role("people: '*'", "hidden: [both_kinds]"), catalog) == ["parent_exposes"]


@on("postgres")
async def test_an_import_names_children_and_leaves_out_partitions(instance):
    name = f"{instance.url.rpartition('/')[2]}_reader"
    script = f"""CREATE TABLE a (x INT); CREATE TABLE b () INHERITS (a);
        CREATE TABLE c (x INT); ALTER TABLE c INHERIT b;
        CREATE TABLE p (x INT) PARTITION BY LIST (x); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 (x INT); ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2);
        CREATE FUNCTION me() RETURNS TEXT LANGUAGE sql AS 'SELECT session_user::text';
        CREATE VIEW mine AS SELECT x FROM a WHERE x::text = me();
        CREATE ROLE {name}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}; REVOKE ALL ON p1 FROM {name};"""
    instance.execute(script)
    catalog = instance.database.catalog()
    live = await read_privileges(instance.database, catalog)
    instance.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")
    for sql, schema in ((live, catalog), (script, None), (script, Catalog.from_ddl(script, "postgres"))):
        imported = Policy.from_grants(sql, schema)
        assert readable(Guard(catalog, imported), name).keys() == {"a", "b", "c", "p"}
        assert not [finding for finding in lint(imported, catalog) if finding.severity == "error"]


PARTITIONED = """
CREATE TABLE customer (id INT PRIMARY KEY, store INT) PARTITION BY RANGE (id);
CREATE TABLE customer_low PARTITION OF customer FOR VALUES FROM (0) TO (9);
CREATE TABLE staff (id INT PRIMARY KEY);
CREATE TABLE payment (day INT, payer INT, clerk INT) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF payment FOR VALUES FROM (0) TO (9) PARTITION BY LIST (clerk);
CREATE TABLE deep PARTITION OF early (PRIMARY KEY (day), FOREIGN KEY (payer) REFERENCES customer_low) DEFAULT;
CREATE TABLE late (clerk INT REFERENCES staff, payer INT REFERENCES customer, day INT);
ALTER TABLE payment ATTACH PARTITION late FOR VALUES FROM (9) TO (19);
CREATE TABLE gone PARTITION OF payment FOR VALUES FROM (19) TO (29); ALTER TABLE payment DETACH PARTITION gone;
CREATE TABLE note (about INT REFERENCES customer_low (id));
"""


@on("postgres")
def test_keys_on_and_to_partitions_are_the_tables(instance):
    instance.execute(PARTITIONED)
    catalog = instance.database.catalog()
    assert shape(Catalog.from_ddl(PARTITIONED, "postgres")) == shape(catalog) == shape(dumped(instance))
    payment = catalog.table("payment")
    assert sorted(payment.foreign_keys, key=lambda key: key.table) == [
        ForeignKey(("payer",), "public", "customer", ("id",)),
        ForeignKey(("clerk",), "public", "staff", ("id",)),
    ]
    assert payment.primary_key == ()
    rules = role("customer: {columns: '*', rows: store = 1}, payment: '*', note: '*'")
    assert codes(rules, catalog) == ["unfiltered_child"] * 2

    clearance = Guard(catalog, rules).clearance(["r"])
    writer = SchemaWriter(schema_for(clearance, Notes()), "compact", False, clearance.conceals)
    assert "payment(day, payer -> customer.id, clerk -> staff.id)" in writer.tables(clearance.catalog.tables)


def test_pagilas_payments_have_their_partitions_keys(data_dir, postgres, postgres_url):
    script = gzip.decompress((data_dir / "pagila/pagila.sql.gz").read_bytes()).decode()
    postgres.execute(re.sub(r"(?ms)^COPY .*?^\\\.$|^\\\w[^\n]*", "", script), postgres_url.rpartition("/")[2])
    with open_database(postgres_url) as database:
        live = database.catalog()
    rules = role(
        "customer: {columns: '*', rows: store_id = 1}, rental: {columns: '*', rows: staff_id = 1}, payment: '*'"
    )
    for catalog in (live, Catalog.from_ddl(script, "postgres")):
        assert shape(catalog) == shape(live)
        assert sorted(key.table for key in catalog.table("payment").foreign_keys) == ["customer", "rental", "staff"]
        assert codes(rules, catalog) == ["unfiltered_child"] * 2


@pytest.mark.parametrize(
    "steps",
    [
        ["ALTER TABLE people RENAME COLUMN email TO email_address"],
        [
            "ALTER TABLE people ADD email_address VARCHAR(9); UPDATE people SET email_address = email",
            "ALTER TABLE people DROP COLUMN email",
        ],
    ],
    ids=["rename", "add then drop"],
)
async def test_a_masked_column_is_served_masked_at_every_moment_of_its_rename(instance, steps):
    instance.execute("CREATE TABLE people (id INT, email VARCHAR(9)); INSERT INTO people VALUES (1, 'a@x')")
    unprepared, followed = (
        role(f"people: {{columns: '*', masks: {{{n}: redact}}}}") for n in ("email", "email_address")
    )
    prepared = role("people: {columns: '*', masks: {email: redact}}", "renames: {people.email: email_address}")
    assert codes(prepared, instance.database.catalog()) == ["migration_pending"]
    for step in ["SELECT 1", *steps]:
        instance.execute(step)
        [row] = await ask(instance, prepared, "SELECT * FROM people")
        assert set(row) == {1, "***"}
    assert codes(prepared, instance.database.catalog()) == ["migration_done"]
    assert await ask(instance, followed, "SELECT * FROM people") == [(1, "***")]
    assert await ask(instance, unprepared, "SELECT * FROM people") == "policy_stale"


@on("mysql", "mysql8")
def test_another_mysql_database_is_known_only_to_roles_with_a_grant_there(instance):
    other = instance.server.create_database().rpartition("/")[2]
    try:
        instance.execute(f"CREATE TABLE orders (id INT); CREATE TABLE {other}.users (id INT)")
        roles = f'{{clerk: {{tables: {{orders: "*"}}}}, auditor: {{tables: {{{other}.users: "*"}}}}}}'
        guard = Guard(instance.database.catalog(), Policy.from_yaml(f"version: 1\nroles: {roles}"))
    finally:
        instance.server.drop_database(other)
    clerk, query = guard.clearance(["clerk"]), f"SELECT id FROM {other}.users"
    assert [table.name for table in clerk.catalog.tables] == ["orders"]
    assert (clerk.check(query).outcome, clerk.check(query).withheld) == ("invalid", [])
    assert not clerk.conceals("orders that users placed")
    assert guard.check(query, ["auditor"]).allowed
