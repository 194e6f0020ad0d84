"""A small schema with Trino's nested types, in two catalogs, and the statements of tests/permissions/trino.txt."""

import re

from policy import Catalog, Guard, Policy
from tests.policy.sql.engines import PERMISSIONS

SCHEMA = """
CREATE TABLE memory.shop.orders (
    id integer, total integer, placed date, margin integer, tags array(varchar), notes array(varchar),
    items array(row(sku varchar, qty integer)), prices map(varchar, integer),
    address row(city varchar, geo row(lat double, "a, (b" double)), card row(city varchar)
);
CREATE TABLE archive.shop.orders (id integer, total integer)
"""
ROWS = """
INSERT INTO memory.shop.orders VALUES
    (1, 30, DATE '2025-01-31', 9, ARRAY['a', 'b'], ARRAY['x'], ARRAY[('p', 1), ('q', 2)], map(ARRAY['a'], ARRAY[2]),
        ('Oslo', (59.9e0, 1e0)), ROW('Lima')),
    (2, 10, DATE '2025-03-01', 3, ARRAY[], NULL, ARRAY[('p', 5)], NULL, ('Seoul', NULL), NULL),
    (3, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO archive.shop.orders VALUES (7, 70)
"""
WITHHELD = {("memory", "orders"): ["margin", "notes", "card"], ("archive", "orders"): ["total"]}
POLICY = """
version: 1
roles:
  reader:
    tables:
      memory.shop.orders: {columns: "*", except: [margin, notes, card]}
      archive.shop.orders: [id]
      tpch.tiny.*: "*"
"""
_NATION = "CREATE TABLE tpch.tiny.nation (n_nationkey bigint, n_name varchar(25))"
_CHOICE = re.compile(r"\[\[(.*?)\|(.*?)\]\]")


def shop_guard(policy=POLICY):
    return Guard(Catalog.from_ddl(f"{SCHEMA}; {_NATION}", "trino", "memory.shop"), Policy.from_yaml(policy))


def statements():
    """Each, with the outcomes that it may have."""
    for line in (PERMISSIONS / "trino.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("!"):
            yield line[2:], {"invalid", "denied"}
        elif line and not line.startswith("#"):
            yield _CHOICE.sub(r"\1", line), {"allowed"}
            if _CHOICE.search(line):
                yield _CHOICE.sub(r"\2", line), {"denied"}
