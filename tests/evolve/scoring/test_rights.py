"""The plain reading gives what the guard gives, so it reports no false breach and misses no true one."""

import pytest

from evolve.scoring.rights import rights_of
from policy import Catalog, Guard
from tests.policy.rules.company import policy, readable

CATALOG = Catalog.from_ddl(
    """CREATE TABLE people (id INT, pay INT, email TEXT, address TEXT, yearly INT GENERATED ALWAYS AS (pay * 12) STORED,
        lowered TEXT GENERATED ALWAYS AS (lower(email)) STORED);
    CREATE TABLE people_2025 () INHERITS (people); CREATE TABLE pay (id INT)""",
    "postgres",
)


@pytest.mark.parametrize(
    ("head", "tables"),
    [
        ("", "'*': '*'"),
        ("", "'*': {except: [pay]}"),
        ("", "'*': {except: [people.pay]}, people_2025: [id]"),
        ("", "people: {except: [pay], masks: {email: redact}}"),
        ("", "people: {columns: ['*', yearly], except: [pay], masks: {email: redact, lowered: redact}}"),
        ("hidden: [people.pay]", "people: '*'"),
        ("hidden: [people.pay]", "people: ['*', pay]"),
        ("tags: {secret: [pay]}", "people: {except: ['tag:secret']}"),
        ("", "public.people: {except: [PAY]}"),
        ("hidden: [pay]", "people: '*'"),
        ("renames: {people.email: address}", "people: {except: [email]}"),
        ("renames: {people.email: address}", "'*': {masks: {'*.address': redact}}"),
        ("renames: {people.email: address}", "people: [email]"),
        ("upcoming: [people.passport]", "people: {except: [passport]}"),
    ],
)
def test_both_readings_agree(head, tables):
    rules = policy(f"{head}\nroles: {{r: {{tables: {{{tables}}}}}}}")
    plain = {name: columns for (_, name), columns in rights_of(rules, CATALOG, ["r"], ()).columns.items()}
    assert plain == {name: set(columns) for name, columns in readable(Guard(CATALOG, rules), "r").items()}
