"""A plant nursery, in SQL that every engine takes, with notes and a policy under which little is shared."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from random import Random

from assistant.databases import open_database
from assistant.harness import Notes
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from evolve.datasets.readers.collected import is_learnable
from evolve.datasets.synthetic import SyntheticQuestion, synthesize
from evolve.privacy.shared import SharedVisibility
from policy import Guard, Policy

TABLES = {
    "countries": "id INT PRIMARY KEY, name VARCHAR(20)",
    "employees": "id INT PRIMARY KEY, name VARCHAR(20), title VARCHAR(20), salary INT, hire_date DATE, manager_id INT, "
    "FOREIGN KEY (manager_id) REFERENCES employees (id)",
    "customers": "id INT PRIMARY KEY, first_name VARCHAR(20), last_name VARCHAR(20), is_active BOOLEAN, "
    "country_id INT, FOREIGN KEY (country_id) REFERENCES countries (id)",
    "plants": "id INT PRIMARY KEY, name VARCHAR(20), category VARCHAR(20), price INT, cost INT, last_update DATE",
    "tags": "id INT PRIMARY KEY, name VARCHAR(20)",
    "plant_tags": "plant_id INT, tag_id INT, FOREIGN KEY (plant_id) REFERENCES plants (id), "
    "FOREIGN KEY (tag_id) REFERENCES tags (id)",
    # Its keys are not declared.
    "orders": "id INT PRIMARY KEY, customer_id INT, plant_id INT, order_date DATE, ship_date DATE, "
    "status VARCHAR(20), quantity INT, amount INT",
}
SURNAMES = [
    "Abara",
    "Brandt",
    "Castell",
    "Dufort",
    "Eklund",
    "Ferro",
    "Galvin",
    "Hoshino",
    "Iversen",
    "Jurado",
    "Kovac",
    "Lindt",
]
PLANTS = [
    "Aster",
    "Begonia",
    "Clematis",
    "Dahlia",
    "Erica",
    "Fuchsia",
    "Gentian",
    "Hosta",
    "Iris",
    "Juniper",
    "Kalmia",
    "Lupin",
]
NOTES = """
descriptions:
  orders.status: settled, void or open
  plants.price: The asking price.
glossary:
  takings: the sum of orders.amount where status = 'settled'
  markup: plants.price - plants.cost
  bulk order: orders.quantity > 1
metrics:
  - {name: stock value sold, sql: SUM(orders.quantity * plants.cost)}
filters:
  orders: status <> 'void'
"""
POLICY = """
version: 1
roles:
  owner: {tables: {"*": "*"}}
  gardener: {tables: {plants: [id, name, category, price], tags: "*", plant_tags: "*"}}
"""


def script(backwards: bool = False) -> str:
    random = Random(0)
    days = [date(1996, 1, 1) + timedelta(random.randrange(900)) for _ in range(200)]
    rows = {
        "countries": list(enumerate(["Norway", "Peru", "Kenya", "Nepal"])),
        "employees": [
            (n, f"Sam {name}", ["Grower", "Driver"][n % 2], 900 * n + 20000, days[n], None)
            for n, name in enumerate(SURNAMES[:6])
        ],
        "customers": [(n, ["Ines", "Olav"][n % 2], name, n % 3 > 0, n % 7 % 4) for n, name in enumerate(SURNAMES)],
        "plants": [
            (n, name, ["Shrub", "Bulb", "Climber"][n % 5 % 3], 20 + 7 * n % 25, 3 + n, days[0])
            for n, name in enumerate(PLANTS)
        ],
        "tags": list(enumerate(["Hardy", "Scented", "Shade", "Shade"])),
        "plant_tags": [(n, tag) for n in range(11) for tag in ([2, 3] if n < 4 else [n % 2])],
        "orders": [
            (
                n,
                *random.choices(range(10), k=2),
                day,
                day + timedelta(n % 9),
                random.choice(["settled", "settled", "void", "open"]),
                n % 4 + 1,
                random.randrange(20, 900),
            )
            for n, day in enumerate(days)
        ],
    }

    def written(cell) -> str:
        return "NULL" if cell is None else f"'{cell}'" if isinstance(cell, str | date) else str(cell)

    statements = []
    for table, columns in TABLES.items():
        values = (f"({', '.join(map(written, row))})" for row in rows[table][:: -1 if backwards else 1])
        statements += [f"CREATE TABLE {table} ({columns})", f"INSERT INTO {table} VALUES {', '.join(values)}"]
    return ";\n".join([*statements, "UPDATE employees SET manager_id = 2 WHERE id <> 2;"])


def in_sqlite(path: Path, backwards: bool = False) -> str:
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script(backwards)}")
    return f"sqlite:///{path}"


async def composed(url: str, folder: Path, count: int, **options) -> list[SyntheticQuestion]:
    policy, notes = Policy.from_yaml(POLICY), Notes.from_yaml(NOTES, "notes")
    with open_database(url) as database:
        guard = Guard(database.catalog(), policy)
        profile = await collect(database, plan_profile(guard.catalog, policy), folder / "profile.sqlite")
        learnable = partial(is_learnable, SharedVisibility(guard.catalog, policy, notes))
        reader = guard.clearance(["owner"], {})
        return await synthesize(guard, reader, database, notes, profile, count, 0, is_learnable=learnable, **options)
