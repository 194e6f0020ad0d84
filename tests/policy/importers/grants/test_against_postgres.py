"""Random scripts run on a real PostgreSQL. Each role reads there what it reads under the imported policy.

ROLESQL_GRANT_SCRIPTS sets how many.
"""

import os
import random

import pytest

from assistant.databases import open_database
from assistant.databases.introspection.privileges import read_privileges
from policy import Catalog, Guard, Policy

TABLES = ["open", "public.notes", "hr.pay", 'hr."Desks"']
COLUMNS = ["id", "owner", '"Amount"']
ROLES = ["imp_a", "Imp_B", '"imp C"', "imp_d"]
NAMES = ["imp_a", "imp_b", "imp C", "imp_d"]
CONDITIONS = ["id > 1", '"Amount" IN (10, 30)', "owner = current_user", "id = current_setting('app.desk')::int", "true"]
DDL = "CREATE SCHEMA hr;" + "".join(
    f"""CREATE TABLE {table} (id INT, owner TEXT, "Amount" INT);
    INSERT INTO {table} VALUES (1, 'imp_a', 10), (2, 'imp_b', 20), (3, 'imp C', 30), (4, 'imp_a', 40);"""
    for table in TABLES
)


def script(chance: random.Random) -> str:
    pick = chance.choice
    lines = [f"CREATE ROLE {role} {pick(['', '', '', 'NOINHERIT', 'BYPASSRLS'])}" for role in ROLES]
    lines.append(f"GRANT USAGE ON SCHEMA hr TO {pick([*ROLES, 'PUBLIC'])}, {pick(ROLES)}")
    for number in range(chance.randint(5, 25)):
        verb, to = pick([("GRANT", "TO")] * 3 + [("REVOKE", "FROM")])
        grantee, table = pick([*ROLES, *ROLES, "PUBLIC"]), pick(TABLES)
        group, member = (ROLES[index] for index in sorted(chance.sample(range(len(ROLES)), 2)))
        policy = f"{pick(['', '', 'AS RESTRICTIVE'])} {pick(['', 'FOR SELECT', 'FOR DELETE'])} TO {grantee}"
        choices = [
            f"{verb} {pick(['SELECT', 'ALL', 'INSERT'])} ON {table} {to} {grantee}",
            f"{verb} SELECT ({', '.join(chance.sample(COLUMNS, chance.randint(1, 2)))}) ON {table} {to} {grantee}",
            f"{verb} SELECT ON ALL TABLES IN SCHEMA {pick(['hr', 'public'])} {to} {grantee}",
            f"{verb} USAGE ON SCHEMA {pick(['hr', 'public'])} {to} {grantee}",
            f"{verb} {group} {to} {member}",
            f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; "
            f"CREATE POLICY p{number} ON {table} {policy} USING ({pick(CONDITIONS)})",
        ]
        lines.append(pick(choices))
    return ";\n".join(lines) + ";"


@pytest.fixture
def connection(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute(f"{DDL} SET app.desk = '3'")
        yield connection


def as_role(connection, role: str, sql: str) -> list | None:
    from psycopg.errors import InsufficientPrivilege, UndefinedTable

    try:
        with connection.transaction():
            return connection.execute(f"SET LOCAL ROLE {role}").execute(sql).fetchall()
    except (InsufficientPrivilege, UndefinedTable):  # without USAGE, a schema drops out of the search path
        return None


async def test_imported_policies_give_the_same_cells(connection, postgres_url):
    catalog = Catalog.from_ddl(DDL, "postgres")
    queries = [f"SELECT {item} FROM {table} ORDER BY 1" for table in TABLES for item in ("count(*)", *COLUMNS)]
    allowed = 0
    with open_database(postgres_url) as database:
        for seed in range(int(os.environ.get("ROLESQL_GRANT_SCRIPTS", 4))):
            grants = script(random.Random(seed))
            connection.execute(grants)
            live = await read_privileges(database, database.catalog())
            policies = [
                Policy.from_grants(grants),
                Policy.from_grants(grants, catalog),
                Policy.from_grants(live, catalog),
            ]
            guards = [Guard(catalog, policy) for policy in policies]
            for role, name in zip(ROLES, NAMES, strict=True):
                for sql in queries:
                    expected = as_role(connection, role, sql)
                    allowed += expected is not None
                    for guard in guards:
                        verdict = guard.check(sql, [name], {"user_name": name, "app_desk": 3})
                        found = connection.execute(verdict.sql).fetchall() if verdict.allowed else None
                        # With no catalog, a restriction on `open` may mean `hr.open`. That guess fails closed.
                        if verdict.reason == "policy_stale" and "'open' is unclear" in guard.policy.text:
                            continue
                        assert found == expected, f"{seed}: {name}: {sql}\n{grants}\n{guard.policy.text}"
            connection.execute(
                f"""DROP SCHEMA hr CASCADE; DROP TABLE open, notes; DROP OWNED BY {", ".join(ROLES)};
                DROP ROLE {", ".join(ROLES)}; GRANT USAGE ON SCHEMA public TO PUBLIC; {DDL}"""
            )
    assert allowed
