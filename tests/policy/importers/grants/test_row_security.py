"""Row security that calls a function or leans on another table's, with a real PostgreSQL as the judge."""

import pytest

from assistant.databases import open_database
from assistant.databases.introspection.privileges import read_privileges
from policy import Catalog, Guard, Policy
from tests.policy.importers.grants.test_against_postgres import as_role

SETTING = "current_setting('app.store_id')"
CUSTOMER = """CREATE TABLE customer (id INT, store_id INT); INSERT INTO customer VALUES (1, 1), (2, 2), (3, 1);"""
SECURED = """CREATE ROLE rls_clerk; GRANT SELECT ON customer TO rls_clerk;
    ALTER TABLE customer ENABLE ROW LEVEL SECURITY;
    CREATE FUNCTION app_store_id() RETURNS integer LANGUAGE sql STABLE
        AS $$ SELECT NULLIF(current_setting('app.store_id', true), '')::int $$;
    CREATE POLICY own ON customer USING (store_id = app_store_id());"""
NUMBER = f"RETURNS int LANGUAGE sql AS $$ SELECT {SETTING}::int $$"
REVOKED = f"{NUMBER}; REVOKE ALL ON FUNCTION F() FROM PUBLIC"

# Each is the rest of `CREATE FUNCTION F()`, and a condition on the table T, whose ids are 1, 2 and 3.
IMPORTED = [
    (NUMBER, "id = F()"),
    (NUMBER, "id = (SELECT public.F()) + 1"),
    (f"RETURNS bigint AS $x$ BEGIN RETURN {SETTING}; END; $x$ LANGUAGE plpgsql", "id > F()"),
    (f"RETURNS int STABLE RETURN {SETTING}::int + 1", "id = F() * 1"),
    ("RETURNS text LANGUAGE sql AS 'SELECT current_setting(''app.store_id'') AS store;'", "id::text = F()"),
    (f"{NUMBER} SECURITY DEFINER SET search_path TO 'public', 'pg_temp'", "id = F()"),
    (f"{REVOKED}; GRANT EXECUTE ON FUNCTION F() TO rls_clerk", "id = F()"),
    (NUMBER, "id IN (SELECT id FROM customer)"),
    (NUMBER, "EXISTS (SELECT 1 FROM public.customer c WHERE c.id = T.id) AND id > F()"),
    (NUMBER, "id IN (SELECT customer.id FROM customer JOIN customer AS b ON b.id = customer.id + 2)"),
]
LEFT_OUT = [
    (REVOKED, "id = F()"),
    (f"{NUMBER} SET app.store_id = '2'", "id = F()"),
    (f"{NUMBER}; ALTER FUNCTION F() SET app.store_id = '2'", "id = F()"),
    ("RETURNS text LANGUAGE sql SECURITY DEFINER AS $$ SELECT current_user::text $$", "F() = 'rls_clerk'"),
    ("RETURNS int LANGUAGE sql AS $$ SELECT max(id) FROM customer $$", "id = F()"),
    ("RETURNS int LANGUAGE sql AS $$ SELECT 1; SELECT 2 $$", "id = F()"),
    ("RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT 2; END", "id = F()"),
    ("RETURNS int LANGUAGE sql AS $$ SELECT pg_backend_pid() $$", "id < F()"),
    ("RETURNS char(2) LANGUAGE sql AS $$ SELECT '12' $$", "id::text = F()"),
    (NUMBER, "id NOT IN (SELECT id FROM customer)"),
    (NUMBER, "NOT EXISTS (SELECT 1 FROM customer c WHERE c.id = T.id)"),
    (NUMBER, "id IN (SELECT count(*) FROM customer)"),
    (NUMBER, "(SELECT id = 1 FROM customer WHERE id = 1)"),
    (NUMBER, "(id IN (SELECT id FROM customer)) IS FALSE"),
]


def table(number, function, condition):
    ddl = f"CREATE TABLE t{number} (id INT); INSERT INTO t{number} VALUES (1), (2), (3);"
    grants = f"""GRANT SELECT ON t{number} TO rls_clerk; ALTER TABLE t{number} ENABLE ROW LEVEL SECURITY;
        CREATE FUNCTION F() {function}; CREATE POLICY p ON t{number} USING ({condition});"""
    return ddl, grants.replace("F()", f"f{number}()").replace("T.id", f"t{number}.id")


async def test_the_rows_are_postgresqls_or_the_table_is_left_out(postgres_url):
    import psycopg

    cases = [*IMPORTED, *LEFT_OUT]
    tables, grants = zip(*(table(number, *case) for number, case in enumerate(cases)), strict=True)
    ddl, script = CUSTOMER + "".join(tables), SECURED + "".join(grants)
    with psycopg.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute(f"{ddl} {script} SET app.store_id = '1'")
        with open_database(postgres_url) as database:
            catalog = database.catalog()
            live = await read_privileges(database, catalog)
        for source in script, live:
            guard = Guard(catalog, Policy.from_grants(source, catalog))
            for number, case in enumerate(cases):
                sql = f"SELECT id FROM t{number} ORDER BY 1"
                verdict = guard.check(sql, ["rls_clerk"], {"app_store_id": 1})
                assert verdict.allowed == (case in IMPORTED), (case, verdict.message, guard.policy.text)
                if verdict.allowed:
                    rows = connection.execute(verdict.sql).fetchall()
                    assert rows == as_role(connection, "rls_clerk", sql), case
                    assert 0 < len(rows) < 3
        connection.execute("DROP OWNED BY rls_clerk; DROP ROLE rls_clerk")


@pytest.mark.parametrize(
    "later",
    [
        "CREATE OR REPLACE FUNCTION app_store_id() RETURNS int LANGUAGE sql AS 'SELECT 0'",
        "DROP FUNCTION IF EXISTS other(int, text), app_store_id CASCADE",
        "REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC",
        "DROP POLICY own ON customer; CREATE POLICY own ON customer USING (id IN (SELECT id FROM customer))",
    ],
)
def test_a_later_statement_can_take_the_rows_away(later):
    def allowed(script):
        guard = Guard(Catalog.from_ddl(CUSTOMER, "postgres"), Policy.from_grants(script))
        return guard.check("SELECT id FROM customer", ["rls_clerk"], {"app_store_id": 1}).allowed

    assert allowed(f"{SECURED} ALTER FUNCTION app_store_id() OWNER TO postgres")
    assert not allowed(SECURED + later)
