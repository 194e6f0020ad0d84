"""PostgreSQL's schema."""

from typing import Any

import psycopg

from assistant.databases.engines import CATALOG_SECONDS, CONNECT_SECONDS
from assistant.databases.introspection.listing import SchemaListing

# A partition would show its parent's rows without the parent's row filter. An extension's tables, such as
# pg_stat_statements, are not the customer's data.
_RELATIONS = r"""
    WITH relation AS (
        SELECT c.oid, n.nspname, c.relname, c.relkind FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT c.relispartition
        AND n.nspname NOT LIKE 'pg\_%' AND n.nspname <> 'information_schema'
        AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'))"""
_DESCRIPTION = "LEFT JOIN pg_description d ON d.objoid = r.oid AND d.classoid = 'pg_class'::regclass AND d.objsubid"
_TABLES = f"""{_RELATIONS}
    SELECT nspname, relname, description, relkind IN ('v', 'm'),
        CASE WHEN relkind IN ('v', 'm') THEN btrim(pg_get_viewdef(r.oid), ' ;') END
    FROM relation r {_DESCRIPTION} = 0 ORDER BY 1, 2"""
_COLUMNS = f"""{_RELATIONS}
    SELECT nspname, relname, attname, format_type(atttypid, atttypmod), description
    FROM relation r JOIN pg_attribute ON attrelid = r.oid {_DESCRIPTION} = attnum
    WHERE attnum > 0 AND NOT attisdropped ORDER BY r.oid, attnum"""
# A foreign key on a partition, or to one, is the whole table's. A partition's primary key is not: it may repeat.
_KEYS = """
    SELECT n.nspname, c.relname, k.oid::text,
        (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, own)),
        fn.nspname, fc.relname, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, other))
    FROM pg_constraint k CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair (own, other, position)
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(conrelid), conrelid)
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_class fc ON fc.oid = coalesce(pg_partition_root(confrelid), confrelid)
    LEFT JOIN pg_namespace fn ON fn.oid = fc.relnamespace
    WHERE (contype = 'f' OR contype = 'p' AND c.oid = conrelid) AND conparentid = 0 AND n.nspname <> 'pg_catalog'
    ORDER BY conrelid, conname, position"""
# The stored tree of an expression gives its columns by number. A partition may have an expression of its own.
_GENERATED = r"""
    SELECT nspname, relname, own.attname, array_agg(DISTINCT source.attname::text ORDER BY source.attname::text)
    FROM pg_attrdef JOIN pg_attribute own ON (own.attrelid, own.attnum) = (adrelid, adnum)
    CROSS JOIN regexp_matches(adbin::text, ':varattno (\d+)', 'g') AS used (number)
    JOIN pg_attribute source ON (source.attrelid, source.attnum) = (adrelid, number[1]::int)
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(adrelid), adrelid)
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE own.attgenerated <> '' GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
_PARENTS = f"""{_RELATIONS}
    SELECT r.nspname, r.relname, n.nspname, parent.relname FROM relation r JOIN pg_inherits ON inhrelid = r.oid
    JOIN pg_class parent ON parent.oid = inhparent JOIN pg_namespace n ON n.oid = parent.relnamespace
    ORDER BY r.oid, inhseqno"""
_OVERLOADS = """
    SELECT proname, bool_and(objid IS NOT NULL) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    LEFT JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    WHERE nspname = ANY(%s::text[]) AND nspname <> 'pg_catalog'
    AND EXISTS (SELECT FROM pg_proc b WHERE b.proname = p.proname AND b.pronamespace = 'pg_catalog'::regnamespace)
    GROUP BY 1 HAVING count(objid) > 0 ORDER BY 1"""


def read_listing(connection: psycopg.Connection[Any]) -> SchemaListing:
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    [(schema, name)] = connection.execute("SELECT pg_catalog.current_schema(), pg_catalog.current_database()")
    [(path,)] = connection.execute("SELECT pg_catalog.current_schemas(false)::pg_catalog.text[]")
    # With nothing else on the path, a view's query comes back with its tables and functions qualified.
    connection.execute("SET LOCAL search_path = pg_catalog; SET LOCAL jit = off")
    connection.execute(f"SET LOCAL statement_timeout = '{CATALOG_SECONDS}s'")
    connection.execute(f"SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'")  # a view waits for a migration's locks
    queries = (_TABLES, _COLUMNS, _KEYS, _GENERATED, _PARENTS)
    tables, columns, keys, generated, parents = (connection.execute(query).fetchall() for query in queries)
    overloads = dict(connection.execute(_OVERLOADS, [path]).fetchall())
    return SchemaListing(schema or "public", name, tables, columns, keys, generated, parents, overloads)
