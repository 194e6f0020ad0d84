"""`rolesql notes import`. manifest.json is what dbt-core 1.10 wrote for a small project, less most keys."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from assistant.harness import Notes

MANIFEST = Path(__file__).with_name("manifest.json")
SHOP = """
CREATE TABLE raw_customers (id, name, country);
CREATE TABLE customers (customer_id INTEGER, name TEXT, country TEXT, deleted_at TEXT, active INTEGER);
CREATE TABLE orders (order_id INTEGER, customer_id INTEGER, ordered_on TEXT, status TEXT, amount INTEGER, cost INTEGER);
CREATE TABLE refunds (refund_id INTEGER, order_id INTEGER, customer_id INTEGER, amount INTEGER);
CREATE VIEW stg_orders AS SELECT * FROM orders;
INSERT INTO orders VALUES
    (1, 1, '', 'completed', 100, 60), (2, 1, '', 'returned', 50, 20), (3, 2, '', 'completed', 30, 10);
INSERT INTO refunds VALUES (1, 2, 1, 50), (2, 2, 1, 4);
"""
POLICY = """
version: 1
roles:
  analyst: {tables: {orders: "*", customers: "*", refunds: "*"}}
  rep: {tables: {orders: "*", customers: {columns: "*", rows: "name = :name"}}}
"""
JOINED = "FROM orders o JOIN customers c ON c.customer_id = o.customer_id"
USUAL = "c.deleted_at IS NULL AND active = 1 AND o.status <> 'test; -- x' AND c.country = 'MARKER'"
LOG = [f"SELECT {column} {JOINED} WHERE {USUAL} AND ordered_on > '2025-01-01'" for column in ("name", "cost", "amount")]
FILTERS = {"orders": "status <> 'test; -- x'", "customers": "deleted_at IS NULL AND active = 1"}


@pytest.fixture
def notes(site):
    site.alter(SHOP)
    site.policy.write_text(POLICY)
    site.configure(database={"notes": "notes.yaml"})
    return site.folder / "notes.yaml"


def value_of(site, metric):
    with closing(sqlite3.connect(site.folder / "company.db")) as connection:
        return connection.execute(metric.sql).fetchone()[0]


async def test_a_dbt_project_gives_descriptions_joins_and_metrics_that_compute_the_right_numbers(site, local, notes):
    said = await local("notes", "import", MANIFEST)
    assert "+  - orders.customer_id = customers.customer_id" in said
    assert not notes.exists()

    await local("notes", "import", MANIFEST, "--yes")
    found = Notes.load(notes)
    assert found.descriptions == {
        "orders": "One row for each order",
        "orders.status": "Where the order is in its life. One of: placed, completed, returned",
        "orders.amount": "In dollars",
        "customers": "One row for each customer",
        "customers.country": "ISO code: two letters",
    }
    assert found.joins == (
        "orders.customer_id = customers.customer_id",
        "refunds.order_id = orders.order_id",
        "refunds.customer_id = customers.customer_id",
    )
    assert {metric.names: value_of(site, metric) for metric in found.metrics} == {
        ("net revenue", "Net sales"): 130,
        ("order count",): 3,
        ("order cost",): 90,
        ("large share",): 2 / 3,
        ("profit",): 40,
        ("buyers",): 2,
    }
    assert found.glossary == {"revenue growth": "Against the month before"}
    for left_out in ("customers.dropped", "stg_orders", "korean_revenue", "running_total", "of: customers.country"):
        assert left_out in said
    assert "KR" not in said
    assert "nothing to add" in await local("notes", "import", MANIFEST, "--yes")
    assert "notes.yaml" not in await local("policy", "lint")


async def test_a_metric_on_its_model_and_one_of_two_tables(site, local, notes):
    manifest = json.loads(MANIFEST.read_text())
    inline = {"expr": "amount", "metric_aggregation_params": {"semantic_model": "refunds", "agg": "sum"}}
    inputs = {"expr": "net_revenue - refunded", "metrics": [{"name": "net_revenue"}, {"name": "refunded"}]}
    manifest["metrics"]["a"] = {"name": "refunded", "type": "simple", "type_params": inline}
    manifest["metrics"]["b"] = {"name": "kept", "type": "derived", "type_params": inputs}
    (site.folder / "target").mkdir()
    (site.folder / "target/manifest.json").write_text(json.dumps(manifest).replace('"main"', '"dbt_ada"'))
    await local("notes", "import", site.folder, "--yes")
    assert [value_of(site, metric) for metric in Notes.load(notes).metrics[-2:]] == [54, 76]


def quoted(sql):
    return '"' + sql + '"'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.sql", "-- it's Monday\nSET x = 1;\n" + ";\n".join(sql.replace(" WHERE", "\nWHERE") for sql in LOG)),
        ("log.txt", "\r\n".join(LOG)),
        ("log.csv", "Exported\ncalls;Query\n" + "".join(f"2;{quoted(sql)}\n" for sql in LOG)),
        ("pg.log", "".join(f"12:00 [7] LOG:  statement: {sql}\n".replace(" WHERE", "\n\tWHERE") for sql in LOG)),
    ],
)
async def test_a_log_gives_joins_and_usual_filters_but_no_private_value(site, local, notes, name, text):
    (site.folder / name).write_bytes(text.encode("utf-8-sig"))
    said = await local("notes", "import", name, "--yes")
    found = Notes.load(notes)
    assert (found.joins, found.filters) == (("orders.customer_id = customers.customer_id",), FILTERS)
    assert "MARKER" not in said + notes.read_text()


async def test_two_columns_that_point_at_a_third_table_are_not_taken_for_a_key(site, local, notes):
    joined = "SELECT 1 FROM refunds JOIN orders USING (customer_id)"
    site.alter(f"CREATE VIEW v AS {joined}")
    (site.folder / "log.sql").write_text(f"{joined};\n{joined};\n{LOG[0]};")
    said = await local("notes", "import", "log.sql", "--yes")
    assert Notes.load(notes).joins == ("orders.customer_id = customers.customer_id",)
    assert "repeat rows on both sides: refunds.customer_id = orders.customer_id" in said


async def test_views_give_joins_and_a_slip_or_a_rejected_join_does_not(site, local, notes):
    site.alter("CREATE VIEW v AS SELECT 1 FROM refunds JOIN orders USING (order_id)")
    notes.write_text("rejected_joins: [customers.customer_id = orders.customer_id]")
    slip = "SELECT 1 FROM orders JOIN refunds ON cost = refund_id"
    (site.folder / "log.sql").write_text(f"{LOG[0]};\n{slip};\nSELECT 'MARKER' FROM WHERE (;")
    said = await local("notes", "import", "log.sql", "--yes")
    assert Notes.load(notes).joins == ("refunds.order_id = orders.order_id",)
    assert "cannot be read as sqlite SQL: log.sql, line 3." in said
    assert "MARKER" not in said


@pytest.mark.parametrize(
    "written",
    [
        "# ours\ndescriptions:\n    orders.amount: 'before tax'  # agreed\n\n# next\njoins: []  # none\nmetrics:\n",
        "descriptions:\r\n  orders.amount: >-\r\n    before\r\n    tax\r\n\r\njoins:\r\n- a.b = c.d",
        "---\ndescriptions: {orders.amount: before tax,}\nglossary: {}\n...\n",
        '{"descriptions": {"orders.amount": "before tax"}, "joins": []}',
    ],
)
async def test_what_an_admin_wrote_stays_to_the_letter(local, notes, written):
    notes.write_bytes(written.encode())
    assert "already say otherwise" in await local("notes", "import", MANIFEST, "--yes")
    after = iter(notes.read_bytes().decode())
    assert all(character in after for character in written.replace(" []  #", "  #").replace(" {}", ""))
    found = Notes.load(notes)
    assert (found.descriptions["orders.amount"], len(found.descriptions), len(found.metrics)) == ("before tax", 5, 6)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.json", MANIFEST.read_text()[:3000], "not valid JSON"),
        ("catalog.json", '{"nodes": {}}', "not a dbt manifest"),
        ("manifest.json", MANIFEST.read_text().replace('"columns": {}', '"columns": 3'), "> columns"),
        ("log.sql", "SELECT 1;\nSELECT 'MARKER;", "log.sql, line 2: a ' is never closed"),
        ("log.sql", "-- Monday\nBEGIN;\n", "holds no query"),
        ("log.sql", "Dear Ada\n", "line 1: this is not sqlite SQL"),
        ("log.sql", "\nSELECT FROM WHERE ('MARKER';", "log.sql, line 2: this is not sqlite SQL"),
        ("log.csv", "sql\nSELECT 1\n", "no column named `query`"),
        ("log.csv", "query\nSELECT a, b FROM c\n", "line 2: this is not CSV"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_file_that_cannot_be_read_changes_nothing(site, local, notes, name, text, message):
    notes.write_text("# ours\n")
    (site.folder / name).write_text(text)
    said = await local("notes", "import", MANIFEST, name, "--yes", status=2)
    assert message in said
    assert "MARKER" not in said
    assert notes.read_text() == "# ours\n"


async def test_pg_stat_statements(site, local, notes, postgres, postgres_url):
    database = postgres_url.rpartition("/")[2]
    postgres.execute(SHOP.replace("(id, name, country)", "(id int)"), database)
    site.configure(database={"url": postgres_url, "notes": "notes.yaml"})
    assert "CREATE EXTENSION" in await local("notes", "import", "--pg-stat-statements", status=2)

    postgres.execute("CREATE SCHEMA tools; CREATE EXTENSION pg_stat_statements SCHEMA tools", database)
    postgres.execute(";".join(LOG), database)
    await local("notes", "import", "--pg-stat-statements", "--yes")
    found = Notes.load(notes)
    assert found.joins == ("orders.customer_id = customers.customer_id",)
    assert found.filters == {"customers": "deleted_at IS NULL"}

    postgres.execute("CREATE ROLE log_reader LOGIN PASSWORD 'p'; GRANT USAGE ON SCHEMA tools TO log_reader", database)
    site.configure(database={"url": postgres_url.replace("postgres@", "log_reader:p@"), "notes": "notes.yaml"})
    assert "pg_read_all_stats" in await local("notes", "import", "--pg-stat-statements", status=2)
