import pytest

from assistant.profile.joins import joins_in
from policy import Catalog

CATALOG = Catalog.from_ddl(
    """CREATE TABLE clients (id INT PRIMARY KEY, region TEXT, boss INT);
    CREATE TABLE sales (no INT PRIMARY KEY, buyer INT, region TEXT);
    CREATE TABLE lines (no INT, n INT, PRIMARY KEY (no, n)); CREATE TABLE returns (sale INT, line INT)""",
    "postgres",
)
BUYER = ["sales.buyer > clients.id"]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 1 FROM clients c JOIN sales s ON c.id = s.buyer AND c.region = s.region", BUYER),
        ("SELECT 1 FROM Clients, SALES WHERE (Buyer = id) AND no > 3", BUYER),
        ("SELECT 1 FROM ((sales s LEFT JOIN clients c ON ((s.buyer)::text = (c.id)::text)))", BUYER),
        ("SELECT 1 FROM sales WHERE buyer IN (SELECT id FROM clients)", BUYER),
        ("SELECT 1 FROM clients c WHERE EXISTS (SELECT 1 FROM sales WHERE buyer = c.id)", BUYER),
        ("WITH s (who) AS (SELECT buyer FROM sales) SELECT 1 FROM s JOIN (SELECT * FROM clients) c ON who = id", BUYER),
        ("SELECT 1 FROM sales JOIN lines USING (no)", ["lines.no > sales.no"]),
        ("SELECT 1 FROM lines JOIN returns ON no = sale AND line = n", ["returns.sale+line > lines.no+n"]),
        ("SELECT 1 FROM clients a JOIN clients b ON a.id = b.boss", ["clients.boss > clients.id"]),
        ("SELECT 1 FROM clients a JOIN clients b ON a.id = b.id WHERE a.id = a.boss", []),
        ("SELECT 1 FROM clients JOIN sales ON id = buyer OR id = no", []),
        ("SELECT 1 FROM clients JOIN sales ON id = buyer + 1", []),
        ("WITH sales AS (SELECT 1 AS buyer) SELECT 1 FROM clients JOIN sales ON id = buyer", []),
        ("SELECT 1 FROM clients JOIN nowhere n ON n.a = id", []),
        ("SELECT FROM JOIN (", []),
    ],
)
def test_the_joins_of_a_query(sql, expected):
    found = [
        f"{join.table[1]}.{'+'.join(join.columns)} > {join.target[1]}.{'+'.join(join.references)}"
        for join in joins_in(sql, CATALOG)
    ]
    assert found == expected
