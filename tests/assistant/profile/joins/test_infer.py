import pytest

from assistant.harness import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import schema_for
from assistant.profile.joins import JoinEvidence, infer_joins, measure, measure_joins
from policy import Catalog, Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(20));
CREATE TABLE nations (iso VARCHAR(2) PRIMARY KEY);
CREATE TABLE coupons (id INTEGER PRIMARY KEY);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, coupon_id INTEGER, sent_to VARCHAR(2), boxes INTEGER);
CREATE TABLE wishes (customer_id INTEGER, thing INTEGER, gifted_customer INTEGER, num_customers INTEGER);
CREATE VIEW wished AS SELECT w.customer_id AS who FROM wishes w JOIN orders o ON o.id = w.thing;
INSERT INTO customers VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
INSERT INTO nations VALUES ('KR'), ('PT'), ('JP'), ('US');
INSERT INTO coupons VALUES (1), (2);
INSERT INTO orders VALUES (1, 4, 70, 'KR', 1), (2, 4, 80, 'PT', 2), (3, 3, 90, 'JP', 3);
INSERT INTO wishes VALUES (1, 1, 3, 1), (2, 1, 3, 2)
"""
POLICY = """
version: 1
hidden: [wished]
roles:
  all: {tables: {"*": "*", wished: "*"}}
  filtered: {tables: {customers: "*", nations: "*", coupons: "*", orders: {columns: "*", rows: id = 1}}}
  masked: {tables: {nations: "*", coupons: "*", orders: {columns: "*", masks: {sent_to: redact, coupon_id: nullify}}}}
  withheld: {tables: {orders: "*"}}
"""


async def evidence_of(database, catalog, may_read=lambda table, column: True, queries=None):
    async def run(sql, max_rows):
        (queries if queries is not None else []).append(sql)
        return await database.run(sql, max_rows=max_rows, seconds=30)

    measured = await measure_joins(catalog, run, may_read)
    assert JoinEvidence.model_validate_json(measured.model_dump_json()) == measured
    return measured


def written(joins):
    return {f"{join.table[1]}.{'+'.join(join.columns)} > {join.target[1]}" for join in joins}


@pytest.mark.parametrize(
    ("ddl", "expected"),
    [
        (
            "categories (id INT PRIMARY KEY, parent_id INT); items (CategoryID INT)",
            "categories.parent_id items.categoryid",
        ),
        ("address (addressid INT PRIMARY KEY); sale (shiptoaddressid INT, address_count INT)", "sale.shiptoaddressid"),
        ("고객 (고객번호 INT PRIMARY KEY); 주문 (주문번호 INT PRIMARY KEY, 고객번호 INT)", "주문.고객번호"),
        ("film (film_id INT PRIMARY KEY); film_text (film_id INT PRIMARY KEY)", "film_text.film_id"),
        ("a (id INT PRIMARY KEY); b (id INT PRIMARY KEY)", ""),
        ("city (id INT PRIMARY KEY); shop (city TEXT)", ""),
        ("x.users (id INT PRIMARY KEY); y.users (id INT PRIMARY KEY); posts (user_id INT)", ""),
        ("users (id INT PRIMARY KEY); staff (id INT PRIMARY KEY); posts (user_id INT REFERENCES staff)", ""),
    ],
)
def test_what_names_alone_tell(ddl, expected):
    catalog = Catalog.from_ddl("CREATE TABLE " + ddl.replace("; ", "; CREATE TABLE "), "postgres")
    assert [f"{join.table[1]}.{join.columns[0]}" for join in infer_joins(catalog, JoinEvidence())] == expected.split()


def test_models_without_keys_join_within_their_layer():
    tables = ("customers (customer_id INT)", "orders (order_id INT, customer_id INT)")
    ddl = ";".join(f"CREATE TABLE {layer}{table}" for layer in ("", "stg_") for table in tables)
    joins = infer_joins(Catalog.from_ddl(ddl, "duckdb"), JoinEvidence())
    assert written(joins) == {"orders.customer_id > customers", "stg_orders.customer_id > stg_customers"}


@pytest.mark.parametrize("key_rows", [10_000, 3])
async def test_values_find_confirm_and_refute_joins(instance, monkeypatch, key_rows):  # noqa: F811
    monkeypatch.setattr(measure, "_KEY_ROWS", key_rows)  # values are looked up in a larger key
    instance.execute(SHOP)
    catalog = instance.database.catalog()
    joins = infer_joins(catalog, await evidence_of(instance.database, catalog))
    found = {(join.table[1], *join.columns): (join.target[1], join.source, join.repeats) for join in joins}
    assert found == {
        ("orders", "customer_id"): ("customers", "names", True),
        ("orders", "sent_to"): ("nations", "values", False),
        ("wishes", "customer_id"): ("customers", "names", False),
        ("wishes", "gifted_customer"): ("customers", "values", True),
        ("wishes", "thing"): ("orders", "view", None),
    }


@on("sqlite")
async def test_no_cell_that_a_caller_cannot_read_changes_their_prompt(instance):  # noqa: F811
    instance.execute(SHOP)
    catalog = instance.database.catalog()
    guard = Guard(catalog, Policy.from_yaml(POLICY))

    async def prompts(notes=Notes()):  # noqa: B008
        evidence, found = await evidence_of(instance.database, catalog), {}
        for role in ("all", "filtered", "masked", "withheld"):
            schema = schema_for(guard.clearance([role]), notes, evidence)
            found[role] = SchemaWriter(schema, "compact", False, lambda _: False).tables(schema.catalog.tables)
        return found

    before = await prompts()
    assert "sent_to -> nations.iso" in before["all"] and "coupon_id ->" not in before["all"]
    assert "thing -> orders.id" in before["all"] and "thing ->" not in before["masked"]  # the view is hidden
    noted = Notes(joins=["orders.boxes = coupons.id"], rejected_joins=["customers.id = orders.customer_id"])
    assert (
        "orders(id, customer_id, coupon_id, sent_to -> nations.iso, boxes -> coupons.id)"
        in (await prompts(noted))["all"]
    )

    instance.execute("UPDATE orders SET sent_to = 'x' || id, coupon_id = 1 WHERE id > 1")
    after = await prompts()
    assert [role for role in before if before[role] != after[role]] == ["all"]
    assert "coupon_id -> coupons.id" in after["all"] and "sent_to ->" not in after["all"]


@on("sqlite")
async def test_only_permitted_columns_are_read_and_a_failed_table_costs_no_other(instance):  # noqa: F811
    instance.execute(SHOP)
    catalog, queries = instance.database.catalog(), []
    instance.execute("DROP VIEW wished; DROP TABLE wishes")
    evidence = await evidence_of(instance.database, catalog, lambda table, column: column != "sent_to", queries)
    assert not any("sent_to" in sql for sql in queries)
    assert {overlap.side[1] for overlap in evidence.overlaps} == {("customer_id",), ("coupon_id",)}
