"""A live PostgreSQL's privileges, as the statements that would set them up."""

from assistant.databases.database import Database
from assistant.errors import BadRequest, SetupError
from policy.catalog import Catalog
from policy.dialects import DIALECTS

_MAX_STATEMENTS = 2_000_000
_MAX_BYTES = 1 << 30
_SECONDS = 120

# One query, so that it sees one moment. It reads only what every login may read.
_STATEMENTS = r"""
    WITH role AS (
        SELECT oid, quote_ident(rolname) AS name, rolname NOT LIKE 'pg\_%' AS is_own,
            rolinherit, rolbypassrls, rolsuper,
            rolcanlogin AND NOT has_database_privilege(oid, current_database(), 'CONNECT') AS is_locked_out
        FROM pg_roles
    ), grantee AS (
        SELECT oid, name FROM role WHERE is_own UNION ALL SELECT 0, 'PUBLIC'
    ), relation AS (
        SELECT c.*, nspname, format('%I.%I', nspname, relname) AS name
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'f', 'v', 'm')
    ), policy_function AS (
        SELECT oid, coalesce(proacl, acldefault('f', proowner)) AS acl, pg_get_functiondef(oid) AS definition
        FROM pg_proc WHERE pronargs = 0 AND prokind = 'f'
            AND oid IN (SELECT refobjid FROM pg_depend
                WHERE classid = 'pg_policy'::regclass AND refclassid = 'pg_proc'::regclass)
    )
    SELECT 1 AS step, NULL::name AS schema, NULL::name AS relation, concat('CREATE ROLE ', name,
        CASE WHEN NOT rolinherit THEN ' NOINHERIT' END, CASE WHEN rolbypassrls OR rolsuper THEN ' BYPASSRLS' END,
        CASE WHEN rolsuper THEN ' SUPERUSER' END) AS statement
    FROM role WHERE is_own
    UNION ALL SELECT 2, NULL, NULL, concat('GRANT ', parent.name, ' TO ', child.name,
        ' WITH INHERIT ' || (to_jsonb(m) ->> 'inherit_option'))
    FROM pg_auth_members m JOIN role parent ON parent.oid = roleid JOIN role child ON child.oid = member
    WHERE child.is_own
    UNION ALL SELECT 2, NULL, NULL, definition FROM policy_function WHERE definition !~ 'BEGIN ATOMIC'
    UNION ALL SELECT 3, NULL, NULL, format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', oid::regprocedure)
    FROM policy_function
    UNION ALL SELECT 4, NULL, NULL, format('GRANT EXECUTE ON FUNCTION %s TO %s', f.oid::regprocedure, g.name)
    FROM policy_function f CROSS JOIN aclexplode(f.acl) granted JOIN grantee g ON g.oid = granted.grantee
    UNION ALL SELECT 3, NULL, NULL, 'REVOKE USAGE ON SCHEMA public FROM PUBLIC'
    UNION ALL SELECT 4, NULL, NULL, format('GRANT USAGE ON SCHEMA %I TO %s', nspname, g.name)
    FROM pg_namespace CROSS JOIN aclexplode(coalesce(nspacl, acldefault('n', nspowner))) acl
    JOIN grantee g ON g.oid = acl.grantee WHERE privilege_type = 'USAGE'
    UNION ALL SELECT 5, nspname, relname, format('GRANT SELECT ON TABLE %s TO %s', r.name, g.name)
    FROM relation r CROSS JOIN aclexplode(coalesce(relacl, acldefault('r', relowner))) acl
    JOIN grantee g ON g.oid = acl.grantee WHERE privilege_type = 'SELECT'
    UNION ALL SELECT 5, nspname, relname, format('GRANT SELECT (%s) ON TABLE %s TO %s',
        string_agg(quote_ident(attname), ', ' ORDER BY attnum), r.name, g.name)
    FROM relation r JOIN pg_attribute ON attrelid = r.oid CROSS JOIN aclexplode(attacl) acl
    JOIN grantee g ON g.oid = acl.grantee WHERE privilege_type = 'SELECT' AND attnum > 0 AND NOT attisdropped
    GROUP BY nspname, relname, r.name, g.name
    UNION ALL SELECT 6, nspname, relname, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name)
    FROM relation WHERE relrowsecurity
    UNION ALL SELECT 6, nspname, relname, format('CREATE POLICY %I ON %s AS %s TO %s USING (%s)', polname, r.name,
        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        (SELECT string_agg(coalesce(role.name, 'PUBLIC'), ', ')
            FROM unnest(polroles) id LEFT JOIN role ON role.oid = id),
        pg_get_expr(polqual, polrelid))
    FROM pg_policy JOIN relation r ON r.oid = polrelid
    WHERE relrowsecurity AND polcmd IN ('r', '*') AND polqual IS NOT NULL
    UNION ALL SELECT 6, nspname, relname, format('ALTER VIEW %s SET (security_invoker)', name)
    FROM relation CROSS JOIN pg_options_to_table(reloptions)
    WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END
    UNION ALL SELECT 7, NULL, NULL, 'DROP ROLE ' || name FROM role WHERE is_own AND is_locked_out
    ORDER BY 1, 2, 3, 4"""


async def read_privileges(database: Database, catalog: Catalog) -> str:
    """A script for `Policy.from_grants`, about the tables of this catalog."""
    if not DIALECTS[database.dialect].lists_privileges:
        raise BadRequest(f"Privileges can be read from PostgreSQL only, not {database.dialect}. Give a file of GRANTs.")
    result = await database.run(_STATEMENTS, max_rows=_MAX_STATEMENTS, max_bytes=_MAX_BYTES, seconds=_SECONDS)
    if result.truncated:  # the restrictions come last
        raise SetupError(f"The database has over {_MAX_STATEMENTS:,} grants. Import a file with those that matter.")
    return "".join(
        f"{statement};\n"
        for _, schema, table, statement in result.rows
        if table is None or catalog.table(table, schema)
    )
