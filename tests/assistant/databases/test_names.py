"""With a live catalog, the guard finds tables and types where the server does."""

import pytest

from assistant.databases.errors import QueryError
from policy import Catalog, Guard, Policy
from tests.assistant.databases.conftest import on

SHADOWED = """CREATE SCHEMA app; CREATE SCHEMA elsewhere; CREATE TABLE elsewhere.far AS SELECT 0 AS id;
CREATE TABLE public.film AS SELECT 1 AS id; CREATE TABLE public.pay AS SELECT 2 AS id"""
TYPES = """
CREATE TYPE public.mpaa_rating AS ENUM ('G', 'PG'); CREATE TYPE public."Mood Now" AS ENUM ('up');
CREATE TYPE public.diagnosis AS ENUM ('flu'); CREATE TYPE public.unused AS ENUM ('x');
CREATE FUNCTION public.fails(n int) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / (n - 7) IS NOT NULL';
CREATE DOMAIN public.year AS integer CHECK (public.fails(VALUE)); CREATE DOMAIN public."Name" AS character varying(3);
CREATE DOMAIN public.mild AS public.mpaa_rating; CREATE DOMAIN public.relation AS regclass;
CREATE DOMAIN public."boolean" AS regclass;
CREATE TABLE public.film (rating public.mpaa_rating, moods public."Mood Now"[], made public.year, title public."Name",
    kind public.mild, source public.relation, illness public.diagnosis)"""


def set_path(instance):
    instance.execute(f"ALTER DATABASE {instance.url.rpartition('/')[2]} SET search_path = app, public")


def checker(catalog, tables, hidden="[]"):
    policy = Policy.from_yaml(f"version: 1\nhidden: {hidden}\nroles: {{reader: {{tables: {tables}}}}}")
    return Guard(catalog, policy).clearance(["reader"], {}).check


async def result(instance, sql):
    found = await instance.database.run(sql, max_rows=9, seconds=60)
    return found.columns, found.rows


@on("postgres")
async def test_a_bare_name_follows_the_search_path(instance):
    instance.execute(f"{SHADOWED}; CREATE TABLE app.pay AS SELECT 3 AS id")
    set_path(instance)
    catalog = instance.database.catalog()
    check = checker(catalog, '{"*": "*", "public.*": "*", "elsewhere.*": "*"}')
    for sql in ("SELECT public.film.id FROM FILM", "TABLE pay", "SELECT * FROM film, pay, public.pay p"):
        assert await result(instance, check(sql).sql) == await result(instance, sql)
    assert check("TABLE far").reason == "unknown_table"
    assert checker(catalog, '{"public.*": "*"}')("TABLE pay").reason == "table_withheld"

    checked = check("TABLE film")
    instance.execute("CREATE TABLE app.film AS SELECT 4 AS id")
    assert (checked.reads, await instance.rows(checked.sql)) == (["public.film.id"], [(1,)])


@on("postgres")
async def test_a_hidden_table_shadows_nothing(instance):
    instance.execute(f"{SHADOWED}; CREATE TABLE app.pay AS SELECT 3 AS id")
    set_path(instance)
    whole = instance.database.catalog()
    without = whole.with_tables(table for table in whole.tables if table.key != ("app", "pay"))
    verdict = checker(whole, '{"public.*": "*"}', hidden="[pay]")("TABLE pay")
    assert verdict == checker(without, '{"public.*": "*"}')("TABLE pay")
    assert await instance.rows(verdict.sql) == [(2,)]


@on("postgres")
def test_a_row_filter_does_not_pass_to_a_namesake_further_along_the_path(instance):
    instance.execute(SHADOWED)
    set_path(instance)
    tables = '{public.film: {columns: "*", rows: "id IN (SELECT id FROM %s)"}}'
    catalog = instance.database.catalog()
    assert checker(catalog, tables % "pay")("TABLE film").reason == "policy_stale"
    assert checker(catalog, tables % "public.pay")("TABLE film").allowed


@on("postgres")
async def test_casts_to_the_types_of_readable_columns(instance):
    instance.execute(f"CREATE SCHEMA app; {TYPES}; CREATE TYPE app.mild AS ENUM ('other')")
    set_path(instance)
    casts = """'PG'::mpaa_rating > 'G', 'PG'::public.mpaa_rating, CAST('{G}' AS MPAA_RATING[]), 'up'::"Mood Now",
        2006::year + 1, '2006'::year, 'abcdef'::public."Name", 'G'::public.mild"""
    for catalog in (instance.database.catalog(), Catalog.from_ddl(TYPES, "postgres")):
        check = checker(catalog, "{public.film: [rating, moods, made, title, kind, source]}")
        assert await result(instance, check(f"SELECT {casts}").sql) == await result(instance, f"SELECT {casts}")
        assert await instance.rows(check("SELECT 7::year").sql) == [(7,)]
        for name in ("diagnosis", "unused", "absent", "film", "relation", '"boolean"', "app.mpaa_rating", '"int int"'):
            assert check(f"SELECT 'x'::{name}").message.startswith("A cast to the type"), name
    with pytest.raises(QueryError, match="zero"):  # the domain's CHECK, which the guard's SQL did not run
        await instance.rows("SELECT 7::year")


@on("mysql", "mysql8")
def test_the_catalog_knows_which_server_it_is(instance, request):
    is_mysql = request.node.callspec.params["instance"] == "mysql8"
    assert instance.database.catalog().flavor == ("mysql" if is_mysql else "mariadb")
