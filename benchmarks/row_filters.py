"""Pages read under a row filter, against PostgreSQL's own row security: python -m benchmarks.row_filters [ROWS...]"""

import sys
from collections import Counter

import psycopg

from assistant.databases import open_database
from policy import Guard, Policy
from tests.servers import Postgres

SCHEMA = """
CREATE TABLE customers AS SELECT n AS id, n % 10 AS tenant, 'customer ' || n AS name
    FROM generate_series(1, {rows} / 10) n;
CREATE TABLE orders AS SELECT n AS id, n % 10 AS tenant, 1 + (n - 1) % ({rows} / 10) AS customer_id,
    DATE '2020-01-01' + n / 100 AS day, (n * 7919::bigint % 100000 / 100.0)::numeric(8, 2) AS total,
    md5(n::text) AS note FROM generate_series(1, {rows}) n;
CREATE TABLE tenants AS SELECT n AS id, n = 3 AS is_own FROM generate_series(0, 9) n;
ALTER TABLE customers ADD PRIMARY KEY (id); ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX ON orders (customer_id); CREATE INDEX ON orders (day); CREATE INDEX ON orders (total);
GRANT SELECT ON customers, orders, tenants TO clerk;
ALTER TABLE customers ENABLE ROW LEVEL SECURITY; ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON customers USING (true); CREATE POLICY own ON orders USING (true)
"""
FILTERS = ("tenant = 3", "tenant IN (SELECT id FROM tenants WHERE is_own)")
JOINED = "FROM orders o JOIN customers c ON c.id = o.customer_id"
QUERIES = {
    "look-up by key": "SELECT total FROM orders WHERE id = 12343",
    "IN list": "SELECT total FROM orders WHERE id IN (13, 1233, 45673, 99993, 150003)",
    "date range": "SELECT sum(total) FROM orders WHERE day BETWEEN '2021-03-01' AND '2021-03-07'",
    "top five": "SELECT id, total FROM orders ORDER BY total DESC LIMIT 5",
    "join on a key": f"SELECT c.name, o.total {JOINED} WHERE c.id = 4323",
    "join, top five": f"SELECT c.name, o.total {JOINED} ORDER BY o.total DESC, o.id LIMIT 5",
    "join, by month": f"SELECT date_trunc('month', o.day), sum(o.total * 1.1) {JOINED} WHERE c.id = 4323 GROUP BY 1",
    "range and LIKE": "SELECT id FROM orders WHERE day = '2021-03-01' AND note LIKE '%a%'",
    "join and LIKE": f"SELECT o.id {JOINED} WHERE c.id = 4323 AND o.note LIKE '%a%'",
    "top five in a CTE": "WITH t AS (SELECT total FROM orders ORDER BY 1 DESC LIMIT 5) SELECT sum(total) FROM t",
    "join in a CTE": f"WITH own AS (SELECT o.total {JOINED} WHERE c.id = 4323) SELECT sum(total) FROM own",
    "EXISTS on a key": """SELECT name FROM customers c
        WHERE id = 4323 AND EXISTS (SELECT 1 FROM orders WHERE customer_id = c.id)""",
    "IN a subquery": "SELECT total FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE id = 4323)",
}


def pages(connection: psycopg.Connection[tuple], sql: str) -> int:
    """Of the second run, since the first also reads the catalog."""
    for _ in range(2):
        [([explained],)] = connection.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}")
    return int(explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"])


def report(server: Postgres, rows: int) -> None:
    url = server.create_database().replace("+psycopg", "")
    with (
        psycopg.connect(url, autocommit=True) as owner,
        psycopg.connect(url, autocommit=True, options="-c role=clerk") as clerk,
        open_database(url) as database,
    ):
        owner.execute(SCHEMA.format(rows=rows))
        owner.execute("VACUUM ANALYZE")
        for condition in FILTERS:
            owner.execute(
                ";".join(f"ALTER POLICY own ON {table} USING ({condition})" for table in ("customers", "orders"))
            )
            grant = f"{{columns: '*', rows: {condition}}}"
            policy = Policy.from_yaml(
                f"{{version: 1, roles: {{clerk: {{tables: {{customers: {grant}, orders: {grant}}}}}}}}}"
            )
            guard = Guard(database.catalog(), policy)
            print(f"\n{rows:,} rows, {condition}\n{'':20}{'rolesql':>9}{'own':>9}{'ratio':>9}")
            for name, sql in QUERIES.items():
                checked = guard.check(sql, ["clerk"], {}).sql or ""
                # Ties may give other rows, but the same last column.
                results = [Counter(row[-1] for row in run) for run in (owner.execute(checked), clerk.execute(sql))]
                assert results[0] == results[1] != Counter(), name
                ours, own = pages(owner, checked), pages(clerk, sql)
                print(f"{name:20}{ours:9,}{own:9,}{ours / own:9.2f}", flush=True)


if __name__ == "__main__":
    with Postgres() as postgres:
        postgres.execute("CREATE ROLE clerk")
        for count in map(int, sys.argv[1:] or ("200000", "2000000")):
            report(postgres, count)
