"""Drafts that run and give a wrong figure, on real engines. Each is told with its fix, and the fix raises nothing."""

import pytest

from assistant.databases import QueryTimeout
from policy import Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.harness.conftest import Company

SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, first_name TEXT, last_name TEXT, country TEXT, referrer INTEGER);
CREATE TABLE products (id INTEGER PRIMARY KEY, price INTEGER, weight REAL, sold BIGINT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers (id), total INTEGER, placed TIMESTAMP, due DATE,
    noted TEXT
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY, order_id INTEGER REFERENCES orders (id), product_id INTEGER REFERENCES products (id),
    quantity INTEGER
);
CREATE TABLE payments (customer_id INTEGER, amount INTEGER);
CREATE TABLE invoices (id INTEGER PRIMARY KEY, order_id INTEGER REFERENCES orders (id));
INSERT INTO customers VALUES
    (1, 'Ann', 'Lee', 'Peru', NULL), (2, 'Bo', 'van Dam', 'Chad', 1), (3, 'Cy', 'Ng', 'Chad', 1);
INSERT INTO products VALUES (1, 5, 0.5, 7), (2, 7, 1.5, 8);
INSERT INTO orders VALUES
    (1, 1, 17, '2025-03-02 09:00:00', '2025-03-31', '2025-03-31T08:00:00'),
    (2, 1, 5, '2025-03-31 15:00:00', '2025-04-02', '2025-04-01T08:00:00'),
    (3, 2, 7, '2025-04-01 10:00:00', '2025-04-09', '2025-04-02T08:00:00');
INSERT INTO items VALUES (1, 1, 1, 2), (2, 1, 2, 1), (3, 2, 1, 1), (4, 3, 2, 1);
INSERT INTO payments VALUES (1, 10), (1, 10), (2, 7);
INSERT INTO invoices VALUES (1, 1), (2, 2);
"""
POLICY = """
version: 1
roles:
  staff: {tables: {"*": "*"}}
  clerk:
    tables:
      customers: {columns: [id, first_name, country, referrer], rows: "id > 1"}
      orders: {columns: "*", rows: "id = :dept"}
      items: "*"
"""
ENGINES = on("sqlite", "duckdb", "postgres")
ITEMS = "orders o JOIN items i ON i.order_id = o.id"
ORDERS = "customers c JOIN orders o ON o.customer_id = c.id"
PAID = "JOIN payments p ON p.customer_id = c.id"


@pytest.fixture
def shop(instance):  # noqa: F811
    instance.execute(SCHEMA)
    return Company(instance.database, Guard(instance.database.catalog(), Policy.from_yaml(POLICY)))


async def expect(shop, told, role="staff"):
    """`told` has the message of each draft, or of each question and draft."""
    got = {}
    for key in told:
        question, sql = ("Which?", key) if isinstance(key, str) else key
        result = await shop.ask(question, sql, role)
        assert result.verdict.query == shop.clearance(role).check(sql).query, result.message
        got[key] = result.message
    assert got == told


@ENGINES
async def test_a_join_that_repeats_rows(shop):
    repeats = "The join with items repeats rows of orders in"
    await expect(
        shop,
        {
            f"SELECT SUM(o.total) FROM {ITEMS}": f"{repeats} SUM(o.total): remove that join, or use EXISTS.",
            "SELECT SUM(total) FROM items JOIN orders o ON o.id = order_id": (
                f"{repeats} SUM(total): remove that join, or use EXISTS."
            ),
            f"SELECT AVG(total) FROM {ITEMS} WHERE quantity > 0": f"{repeats} AVG(total): test it with EXISTS instead.",
            f"WITH t AS (SELECT customer_id AS who, SUM(total) AS n, SUM(quantity) FROM {ITEMS} GROUP BY 1) "
            "SELECT n FROM t": f"{repeats} SUM(total): aggregate orders in a subquery of its own, before the join.",
            ("How many orders have items?", f"SELECT COUNT(*) FROM {ITEMS}"): (
                f"{repeats} COUNT(*): use COUNT(DISTINCT o.id)."
            ),
            f"SELECT c.id, SUM(p.amount) FROM {ORDERS} {PAID} GROUP BY c.id": (
                "The join with orders repeats rows of payments in SUM(p.amount): remove that join, or use EXISTS."
            ),
            f"SELECT c.id, COUNT(o.id), MAX(p.amount), SUM(DISTINCT p.amount) FROM {ORDERS} {PAID} GROUP BY c.id": (
                "The join with payments repeats rows of orders in COUNT(o.id): use COUNT(DISTINCT o.id)."
            ),
            "SELECT SUM(t.n) FROM (SELECT customer_id, SUM(amount) AS n FROM payments GROUP BY 1) t "
            "JOIN orders USING (customer_id)": (
                "The join with orders repeats rows of t in SUM(t.n): remove that join, or use EXISTS."
            ),
        }
        | dict.fromkeys(
            [
                "SELECT SUM(price) FROM items i JOIN products p ON p.id = i.product_id",
                "SELECT SUM(quantity * price) FROM items i JOIN products p ON p.id = i.product_id",
                f"SELECT country, SUM(total) FROM {ORDERS} GROUP BY country",
                f"SELECT product_id, SUM(total) FROM {ITEMS} GROUP BY product_id",
                f"SELECT SUM(total) FROM {ITEMS} WHERE product_id = 1",
                "SELECT SUM(total) FROM orders o JOIN invoices v ON v.order_id = o.id",
                f"SELECT SUM(CASE WHEN c.country = 'Peru' THEN 1 ELSE 0 END) FROM {ORDERS}",
                f"SELECT c.id, SUM(p.amount) FROM customers c {PAID} GROUP BY c.id",
                ("How many orders has each customer?", f"SELECT c.id, COUNT(c.id) FROM {ORDERS} GROUP BY c.id"),
                (
                    "What do all items cost, one of each?",
                    "SELECT SUM(price) FROM products p JOIN items i ON product_id = p.id",
                ),
                ("How many order items are there?", f"SELECT COUNT(*) FROM {ITEMS}"),
                ("How many orders have items?", f"SELECT COUNT(DISTINCT o.id) FROM {ITEMS}"),
            ],
            "",
        ),
    )


@on("sqlite")
async def test_keys_and_types_decide_where_a_probe_is_too_slow(shop, monkeypatch):
    async def slow(*_, **__):
        raise QueryTimeout("too slow")

    monkeypatch.setattr(type(shop.database), "run", slow)
    for sql, told in {
        f"SELECT SUM(total) FROM {ITEMS}": True,
        f"SELECT SUM(total) FROM {ITEMS} WHERE product_id = 1": False,
        "SELECT id FROM orders WHERE placed <= '2025-03-31'": True,
        "SELECT id FROM orders WHERE due <= '2025-03-31'": False,
    }.items():
        assert bool((await shop.ask("Which?", sql)).message) == told, sql


@ENGINES
async def test_integer_division(shop):
    def told(fix, engines=("sqlite", "postgres")):
        text = f"Dividing whole numbers drops the fraction: write `{fix}`."
        return text * (shop.database.dialect in engines)

    await expect(
        shop,
        {
            "SELECT SUM(total) / COUNT(*) FROM orders": told("SUM(total) * 1.0 / COUNT(*)"),
            "SELECT SUM(sold) / COUNT(*) FROM products": told("SUM(sold) * 1.0 / COUNT(*)", ["sqlite"]),
            "WITH t AS (SELECT COUNT(*) AS n FROM orders) SELECT (n + 1) / n FROM t": told("(n + 1) * 1.0 / n"),
            "SELECT SUM(total) * 1.0 / COUNT(*), 100.0 * COUNT(*) / 7, AVG(total) / 3 FROM orders": "",
            "SELECT weight / price, CAST(price AS REAL) / sold FROM products": "",
            "SELECT total / 10 * 10, total / 60, total % 60 FROM orders": "",
            "SELECT total / 5, COUNT(*) FROM orders GROUP BY 1": "",
        },
    )


@ENGINES
async def test_not_in_over_nulls(shop):
    outside = "SELECT id FROM customers WHERE id NOT IN"
    told = "NOT IN matches no row, since referrer has NULLs: add `referrer IS NOT NULL` to its subquery."
    await expect(
        shop,
        {
            f"{outside} (SELECT referrer FROM customers)": told,
            f"WITH t AS (SELECT referrer FROM customers) {outside} (SELECT referrer FROM t)": told,
            f"{outside} (SELECT referrer FROM customers WHERE id <> :dept)": told,
            f"{outside} (SELECT referrer FROM customers WHERE referrer IS NOT NULL)": "",
            f"{outside} (SELECT customer_id FROM orders)": "",
        },
    )


@ENGINES
async def test_a_day_that_is_cut_off(shop):
    def told(column, fix):
        return f"{column} has times of day, so '2025-03-31' means its midnight and loses that day: write `{fix}`."

    orders = "SELECT id FROM orders WHERE"
    march = "placed >= '2025-03-01' AND placed < '2025-04-01'"
    await expect(
        shop,
        {
            f"{orders} placed BETWEEN '2025-03-01' AND '2025-03-31'": told("placed", march),
            f"{orders} placed = '2025-03-31'": told("placed", "placed >= '2025-03-31' AND placed < '2025-04-01'"),
            f"{orders} noted <= '2025-03-31'": told("noted", "noted < '2025-04-01'"),
            f"{orders} {march}": "",
            f"{orders} placed BETWEEN '2025-03-01' AND '2025-04-01'": "",
            f"{orders} date(placed) <= '2025-03-31'": "",
            f"{orders} due <= '2025-03-31'": "",
        },
    )


@ENGINES
async def test_a_value_that_is_not_stored(shop):
    absent, customers = "There is no such value in customers", "SELECT id FROM customers WHERE"
    two = "It is stored in two columns: use `customers.first_name = 'Bo' AND customers.last_name = 'van Dam'`."
    await expect(
        shop,
        {
            f"{customers} lower(country) = 'Peru'": f"{absent}.country: 'Peru'. Did you mean 'Peru'?",
            f"{customers} upper(country) = upper('Chat')": f"{absent}.country: 'Chat'. Did you mean 'Chad'?",
            f"{customers} country LIKE '%Perou%'": f"{absent}.country: '%Perou%'. Did you mean 'Peru'?",
            f"{customers} last_name = 'Bo Van Dam'": f"{absent}.last_name: 'Bo Van Dam'. {two}",
            "SELECT id FROM orders WHERE due >= '2024-01-01' AND due < '2025-01-01'": (
                "Nothing in orders.due is in that period: it runs from 2025-03-31 to 2025-04-09."
            ),
            f"{customers} lower(country) = 'peru' OR country LIKE 'Ch%'": "",
        },
    )


@on("duckdb", "postgres")
async def test_an_element_that_is_not_stored(instance):  # noqa: F811
    instance.execute("CREATE TABLE films (id INT, extras TEXT[])")
    instance.execute("INSERT INTO films VALUES (1, ARRAY['Deleted Scenes'])")
    policy = Policy.from_yaml('{version: 1, roles: {staff: {tables: {films: "*"}}}}')
    films = Company(instance.database, Guard(instance.database.catalog(), policy))
    for form in "'{}' = ANY(extras)", "extras @> ARRAY['{}']":
        result = await films.ask("Which?", f"SELECT id FROM films WHERE {form.format('deleted scenes')}")
        assert (await films.rows(result), result.message) == ([(1,)], "Read 'deleted scenes' as 'Deleted Scenes'.")
        result = await films.ask("Which?", f"SELECT id FROM films WHERE {form.format('Deleted Scene')}")
        assert result.message.endswith("'Deleted Scene'. Did you mean 'Deleted Scenes'?")


@on("sqlite")
async def test_rows_and_columns_out_of_sight_raise_nothing(shop):
    await expect(
        shop,
        {
            f"SELECT SUM(total) FROM {ITEMS}": "",
            "SELECT id FROM customers WHERE id NOT IN (SELECT referrer FROM customers)": "",
            "SELECT id FROM orders WHERE placed <= '2025-03-31' OR id > 0": "",
            "SELECT id FROM orders WHERE due < '2025-04-05'": (
                "Nothing in what you may read of orders.due is in that period: it runs from 2025-04-09 to 2025-04-09."
            ),
            "SELECT id FROM customers WHERE first_name = 'Cy Ng'": (
                "There is no such value in what you may read of customers.first_name: 'Cy Ng'."
            ),
        },
        "clerk",
    )


@on("sqlite")
async def test_a_sum_of_identifiers_and_a_comparison_with_itself_are_told(shop):
    itself = "SELECT id FROM orders WHERE total > (SELECT avg(total) FROM orders WHERE orders.due = orders.due)"
    await expect(
        shop,
        {
            "SELECT avg(customer_id) FROM orders": (
                "customer_id is an identifier, so AVG means nothing. Count rows instead."
            ),
            ("What is the mean customer id?", "SELECT avg(customer_id) FROM orders"): "",
            "SELECT avg(total) FROM orders": "",
            itself: "orders.due is compared with itself. Give the two tables different aliases.",
        },
    )
