import sqlglot
from sqlglot import exp

from assistant.databases import open_database
from policy import Catalog, ForeignKey, Guard, Policy
from tests.assistant.databases.conftest import on


def test_tables_views_types_and_keys(instance):
    instance.execute(
        """CREATE TABLE shelves (aisle INTEGER, bay INTEGER, 이름 VARCHAR(20), PRIMARY KEY (bay, aisle));
        CREATE TABLE items (id INTEGER PRIMARY KEY, price DECIMAL(8,2), a INTEGER, b INTEGER,
            FOREIGN KEY (b, a) REFERENCES shelves (bay, aisle));
        CREATE VIEW cheap AS SELECT id AS item FROM items WHERE price < 1"""
    )
    catalog = instance.database.catalog()
    assert catalog.dialect == instance.dialect
    assert {table.name for table in catalog.tables if table.schema == catalog.schema} == {"shelves", "items", "cheap"}
    assert instance.dialect == "mysql" or len(catalog.tables) == 3
    assert not catalog.schemas & {"mysql", "sys", "information_schema", "performance_schema"}
    shelves, items, cheap = map(catalog.table, ("shelves", "items", "cheap"))
    assert (shelves.column_names, shelves.primary_key) == (("aisle", "bay", "이름"), ("bay", "aisle"))
    assert items.column("price").type.endswith("(8,2)")
    assert items.foreign_keys == (ForeignKey(("b", "a"), catalog.schema, "shelves", ("bay", "aisle")),)
    assert (cheap.is_view, items.is_view, cheap.column_names, cheap.comment) == (True, False, ("item",), "")
    query = sqlglot.parse_one(cheap.view_sql, instance.dialect)
    assert isinstance(query, exp.Select) and query.find(exp.Table).name == "items"


def test_a_change_is_seen_and_no_change_gives_the_same_object(instance):
    instance.execute("CREATE TABLE t (a INTEGER, b INTEGER)")
    assert instance.database.catalog() is instance.database.catalog()
    instance.execute("ALTER TABLE t DROP COLUMN a; ALTER TABLE t ADD COLUMN c INTEGER")
    assert instance.database.catalog().table("t").column_names == ("b", "c")


@on("postgres", "duckdb", "mysql")
async def test_other_schemas_and_comments(instance):
    # In DuckDB this schema has the name of the file, which would make `shop.pay` ambiguous.
    if instance.dialect == "mysql":
        instance.execute("CREATE SCHEMA shop; CREATE TABLE shop.pay (gross INT COMMENT '세전') COMMENT 'Monthly'")
    else:
        table = "shop.shop.pay" if instance.dialect == "duckdb" else "shop.pay"
        instance.execute(
            f"""CREATE SCHEMA shop; CREATE TABLE {table} (gross INT);
            COMMENT ON TABLE {table} IS 'Monthly'; COMMENT ON COLUMN {table}.gross IS '세전'"""
        )
    pay = instance.database.catalog().table("pay", "shop")
    rows = await instance.rows("SELECT gross FROM shop.pay")
    if instance.dialect == "mysql":
        instance.execute("DROP SCHEMA shop")
    assert (pay.comment, pay.columns[0].comment, rows) == ("Monthly", "세전", [])


@on("postgres")
def test_postgres_leaves_out_partitions_and_follows_the_search_path(instance):
    instance.execute(
        f"""CREATE SCHEMA app; CREATE TABLE app."Events" (day INT PRIMARY KEY) PARTITION BY RANGE (day);
        CREATE TABLE app.early PARTITION OF app."Events" FOR VALUES FROM (0) TO (9);
        CREATE TABLE app.notes (day INT REFERENCES app."Events");
        CREATE MATERIALIZED VIEW app.days AS SELECT day FROM app.notes;
        ALTER DATABASE {instance.url.rpartition("/")[2]} SET search_path = app"""
    )
    catalog = instance.database.catalog()
    assert (catalog.schema, [table.name for table in catalog.tables]) == ("app", ["Events", "days", "notes"])
    assert [key.table for key in catalog.table("notes").foreign_keys] == ["Events"]
    assert "app.notes" in catalog.table("days").view_sql


@on("sqlite")
def test_sloppy_sqlite(instance):
    instance.execute(
        """CREATE TABLE Owner (Id INTEGER PRIMARY KEY AUTOINCREMENT, twice GENERATED ALWAYS AS (Id * 2));
        CREATE TABLE pet (a REFERENCES OWNER (ID), b REFERENCES owner, c REFERENCES nowhere (id),
            d REFERENCES Owner (nothing_), e REFERENCES pet, FOREIGN KEY (A) REFERENCES Owner (Id));
        CREATE VIEW broken AS SELECT x FROM gone;
        CREATE VIEW "as it was" /* as */ ([as]) AS SELECT a FROM pet;
        CREATE VIRTUAL TABLE letters USING fts5(body)"""
    )
    catalog = instance.database.catalog()
    assert [table.name for table in catalog.tables] == ["Owner", "pet", "as it was", "letters"]
    assert catalog.table("pet").foreign_keys == tuple(ForeignKey((name,), "main", "Owner", ("Id",)) for name in "ab")
    assert catalog.table("Owner").column_names == ("Id", "twice")
    assert catalog.table("letters").column_names == ("body",)
    assert catalog.table("as it was").view_sql == "SELECT a FROM pet"


@on("sqlite")
def test_an_old_sqlite_hides_shadow_tables_too(instance, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))  # as on RHEL 9
    instance.execute("create virtual table letters using fts5(body); CREATE TABLE plain (a)")
    assert [table.name for table in instance.database.catalog().tables] == ["letters", "plain"]


def test_every_public_sqlite_file_gives_keys_that_lead_somewhere(data_dir):
    keys = 0
    for path in data_dir.rglob("*.sqlite"):
        with open_database(f"sqlite:///{path}") as database:
            catalog = database.catalog()
        for table in catalog.tables:
            for key in table.foreign_keys:
                keys += 1
                assert all(map(table.column, key.columns)) and all(map(catalog.table(key.table).column, key.references))
    assert keys > 500


_OWN_ROWS = Policy.from_yaml("{version: 1, roles: {r: {tables: {'*': {rows: own = 1}}}}}")


@on("sqlite")
async def test_a_join_under_a_row_filter_keeps_its_collation(instance):
    instance.execute(
        """CREATE TABLE t (own INTEGER, code TEXT); CREATE TABLE u (id INTEGER, own INTEGER, code TEXT COLLATE NOCASE);
        INSERT INTO t VALUES (1, 'ab'); INSERT INTO u VALUES (1, 1, 'AB')"""
    )
    catalog = instance.database.catalog()
    assert [catalog.table(name).column("code").collation for name in "tu"] == ["", "NOCASE"]
    sql = "SELECT t.code FROM u JOIN t ON u.code = t.code WHERE u.id = 1 AND t.own + 0 > 0"
    assert await instance.rows(Guard(catalog, _OWN_ROWS).check(sql, ["r"]).sql) == [("ab",)]


@on("postgres")
def test_a_table_with_rows_on_another_server_keeps_its_fence(instance):
    ddl = """CREATE FOREIGN DATA WRAPPER wrapper; CREATE SERVER far FOREIGN DATA WRAPPER wrapper;
        CREATE TABLE near (own INTEGER); CREATE FOREIGN TABLE remote (own INTEGER) SERVER far;
        CREATE TABLE sharded (own INTEGER) PARTITION BY LIST (own);
        CREATE FOREIGN TABLE shard PARTITION OF sharded FOR VALUES IN (1) SERVER far"""
    instance.execute(ddl)
    for catalog in (instance.database.catalog(), Catalog.from_ddl(ddl, "postgres")):
        guard = Guard(catalog, _OWN_ROWS)
        verdicts = [guard.check(f"SELECT own FROM {t} ORDER BY 1 / own", ["r"]) for t in ("near", "remote", "sharded")]
        assert ["OFFSET 0" in verdict.sql for verdict in verdicts] == [False, True, True]
