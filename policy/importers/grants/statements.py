"""Replays one statement on the privileges. One that could take a right away, and is not understood, is refused."""

from dataclasses import replace

from policy.catalog import TableKey
from policy.dialects.postgres import POSTGRES
from policy.importers.ddl.schema import OTHER_VERBS, RELATIONS
from policy.importers.grants.functions import Function, read_body
from policy.importers.grants.privileges import PUBLIC, Privileges
from policy.importers.grants.row_security import RowPolicy, read_condition
from policy.importers.tokens import Clause

_REFUSED = (
    *("DO", "CALL", "EXECUTE", "ROLLBACK", "ABORT", "DROP OWNED", "ALTER POLICY", "ALTER GROUP"),
    *("SET ROLE", "SET LOCAL ROLE", "SET SESSION ROLE", "SET SESSION AUTHORIZATION", "SET LOCAL SESSION AUTHORIZATION"),
)
_ROLE = ("ROLE", "USER", "GROUP")
_FUNCTION = ("FUNCTION", "ROUTINE")
_OTHER_OBJECTS = (
    *("DATABASE", "DOMAIN", "FOREIGN", "FUNCTION", "LANGUAGE", "LARGE OBJECT", "PARAMETER", "PROCEDURE", "ROUTINE"),
    *("SEQUENCE", "TABLESPACE", "TYPE", "ALL SEQUENCES", "ALL FUNCTIONS", "ALL PROCEDURES", "ALL ROUTINES"),
)
_PRIVILEGES = (
    *("ALL PRIVILEGES", "ALL", "SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "TRIGGER", "MAINTAIN"),
    *("USAGE", "CREATE", "CONNECT", "TEMPORARY", "TEMP", "EXECUTE", "SET", "ALTER SYSTEM"),
)
# What may follow CREATE, ALTER and DROP. Anything else may be a misspelt restriction.
_OBJECT_WORDS = frozenset(
    {"ACCESS", "AGGREGATE", "CAST", "COLLATION", "CONSTRAINT", "CONVERSION", "DATABASE", "DEFAULT", "DOMAIN", "EVENT"}
    | {"EXTENSION", "FOREIGN", "FUNCTION", "INDEX", "LANGUAGE", "LARGE", "MATERIALIZED", "OPERATOR", "OR", "PROCEDURAL"}
    | {"PROCEDURE", "PUBLICATION", "RECURSIVE", "ROUTINE", "RULE", "SCHEMA", "SEQUENCE", "SERVER", "STATISTICS"}
    | {"SUBSCRIPTION", "SYSTEM", "TABLE", "TABLESPACE", "TEMP", "TEMPORARY", "TEXT", "TRANSFORM", "TRIGGER", "TRUSTED"}
    | {"TYPE", "UNIQUE", "UNLOGGED", "USER", "VIEW"}
)
_USE_LIVE = "Run the script on PostgreSQL, and import from there with `rolesql policy import`."


def replay(statement: Clause, privileges: Privileges) -> None:
    if refused := statement.take(*_REFUSED):
        statement.fail(f"what {refused} does to the privileges cannot be told from the text. {_USE_LIVE}")
    if statement.take("ALTER DEFAULT PRIVILEGES"):
        privileges.note("Default privileges are left out: a table that is created later is not granted.")
        if statement.has("REVOKE") and statement.has("FUNCTIONS", "ROUTINES"):
            privileges.public_may_execute = False
        return
    verb = statement.take("GRANT", "REVOKE", "CREATE", "ALTER", "DROP")
    if statement.has("REVOKE", "CREATE POLICY", "ALTER TABLE", "GRANT SELECT", "GRANT ALL"):
        statement.fail("a semicolon is missing at the end of this statement. Add it.")
    if verb in ("GRANT", "REVOKE"):
        (_on_objects if statement.has("ON") else _membership)(statement, privileges, granted=verb == "GRANT")
    elif verb and statement.peek(1) != "MAPPING" and statement.take(*_ROLE):
        (_drop_roles if verb == "DROP" else _role_options)(statement, privileges)
    elif verb and statement.take("POLICY"):
        (_drop_policy if verb == "DROP" else _create_policy)(statement, privileges)
    elif verb:
        if statement.peek() not in _OBJECT_WORDS:
            statement.unexpected("a kind of object, such as TABLE or POLICY,")
        {"CREATE": _create, "ALTER": _alter, "DROP": _drop}[verb](statement, privileges)
    elif statement.take("SET SEARCH_PATH", "SET LOCAL SEARCH_PATH", "SET SESSION SEARCH_PATH", "RESET SEARCH_PATH"):
        statement.take("TO", "=")
        path = (part.name() for part in statement.split())
        privileges.search_path = [privileges.schema(name) for name in path if name not in ("$user", "default", "")]
    elif statement.peek() not in (*OTHER_VERBS, "COMMENT"):
        statement.fail(f"{statement.rest[0].text[:40]!r} starts no statement of PostgreSQL. Check it.")


def _roles(clause: Clause, privileges: Privileges) -> list[str]:
    """A list of roles, which also come to be known under the spelling that they have here."""
    names: list[str] = []
    while not names or clause.take(","):
        clause.take("GROUP")
        token = clause.token("a role")
        if token.kind == "string" or token.word in ("CURRENT_USER", "SESSION_USER", "CURRENT_ROLE"):
            clause.fail("a role must be given by its name, as in PostgreSQL's GRANT ... TO analyst.")
        names.append(name := token.name(POSTGRES))
        privileges.role(name).spellings[PUBLIC if name == PUBLIC else token.value] = None
    return names


def _on_objects(statement: Clause, privileges: Privileges, granted: bool) -> None:
    only_option = statement.take("GRANT OPTION FOR")
    wanted = [(part.expect(*_PRIVILEGES), part.names() if part else None) for part in statement.until(("ON",)).split()]
    statement.expect("ON")
    objects = statement.until(("TO", "FROM"))
    statement.expect("TO" if granted else "FROM")
    grantees = _roles(statement, privileges)
    _finish(statement)
    # A table may be called `language` or `type`: then no name follows the word.
    is_kind = len(objects.rest) > 1 and objects.peek(1) not in (",", ".")
    if only_option:
        return
    if is_kind and (other := objects.take(*_OTHER_OBJECTS)):
        for function in _functions(other, objects, privileges):
            (function.callers.update if granted else function.callers.difference_update)(grantees)
        return
    selects = [columns for name, columns in wanted if name in ("SELECT", "ALL", "ALL PRIVILEGES")]
    kind = objects.take("SCHEMA", "ALL TABLES IN SCHEMA", "TABLE") if is_kind else ""
    for part in objects.split():
        name = part.dotted_name()
        part.expect_end()
        if kind == "SCHEMA":
            if selects or ("USAGE", None) in wanted:
                privileges.speaks_of_usage = True
                users = privileges.usage.setdefault(privileges.schema(name[-1]), set())
                (users.update if granted else users.difference_update)(grantees)
        elif kind == "ALL TABLES IN SCHEMA":
            if any(selects):
                part.fail("columns cannot be named for ALL TABLES. Name each table.")
            change = privileges.grant_schema if granted else privileges.revoke_schema
            for grantee in grantees if selects else ():
                change(privileges.role(grantee), privileges.schema(name[-1]))
        else:
            _on_table(privileges, privileges.table(name), grantees, selects, granted)


def _functions(kind: str, objects: Clause, privileges: Privileges) -> list[Function]:
    """Those without arguments among the objects of a statement."""
    if kind in ("ALL FUNCTIONS", "ALL ROUTINES"):
        objects.expect("IN SCHEMA")
        schemas = {part.name() for part in objects.split()}
        return [function for (schema, _), function in privileges.nullary_functions.items() if schema in schemas]
    found = []
    for part in objects.split() if kind in _FUNCTION else ():
        function = privileges.function(part.dotted_name())
        if function and not (part.peek() == "(" and part.bracket()):
            found.append(function)
    return found


def _on_table(
    privileges: Privileges, table: TableKey, grantees: list[str], selects: list[tuple[str, ...] | None], granted: bool
) -> None:
    change = privileges.grant if granted else privileges.revoke
    for meant in [table] if granted else privileges.restricted_by(table):
        for grantee in grantees:
            for columns in selects:
                change(privileges.role(grantee), meant, columns)


def _membership(statement: Clause, privileges: Privileges, granted: bool) -> None:
    option = statement.take("ADMIN OPTION FOR", "SET OPTION FOR", "INHERIT OPTION FOR")
    privileges.speaks_of_roles = True
    groups = _roles(statement, privileges)
    statement.expect("TO" if granted else "FROM")
    members = _roles(statement, privileges)
    inherit = _finish(statement)
    for member in map(privileges.role, members):
        for group in groups:
            if granted and inherit is None:
                member.member_of.setdefault(group, None if member.inherits else False)
            elif granted:
                member.member_of[group] = inherit
            elif option in ("", "INHERIT OPTION FOR"):
                member.member_of.pop(group, None)


def _finish(statement: Clause) -> bool | None:
    """Reads what may follow the grantees, and returns what it says of inheritance."""
    inherit = None
    while statement.take("WITH", ","):
        option, value = (
            statement.expect("GRANT", "ADMIN", "INHERIT", "SET"),
            statement.expect("OPTION", "TRUE", "FALSE"),
        )
        if option == "INHERIT":
            inherit = value != "FALSE"
    if statement.take("GRANTED BY"):
        statement.name()
    statement.take("CASCADE", "RESTRICT")
    statement.expect_end()
    return inherit


def _role_options(statement: Clause, privileges: Privileges) -> None:
    if statement.has("SET", "RESET"):
        return
    if statement.has("RENAME"):
        statement.fail(f"renaming a role is not followed. {_USE_LIVE}")
    privileges.speaks_of_roles = True
    name = _roles(statement, privileges)[0]
    role = privileges.role(name)
    while statement:
        if option := statement.take("INHERIT", "NOINHERIT"):
            role.inherits = option == "INHERIT"
        elif option := statement.take("BYPASSRLS", "NOBYPASSRLS"):
            role.bypasses_row_security = option == "BYPASSRLS"
        elif statement.take("SUPERUSER"):
            privileges.note(f"{name!r} is a superuser. Here it reads only what it was granted.")
        elif statement.take("IN ROLE", "IN GROUP"):
            role.member_of.update(dict.fromkeys(_roles(statement, privileges)))
        elif statement.take("ROLE", "USER", "ADMIN"):
            for member in _roles(statement, privileges):
                privileges.role(member).member_of.setdefault(name, None)
        else:
            statement.skip()


def _drop_roles(statement: Clause, privileges: Privileges) -> None:
    statement.take("IF EXISTS")
    for name in _roles(statement, privileges):
        privileges.roles.pop(name, None)
        for role in privileges.roles.values():
            role.member_of.pop(name, None)


def _create_policy(statement: Clause, privileges: Privileges) -> None:
    name = statement.name()
    statement.expect("ON")
    table = privileges.table(statement.dotted_name())
    is_restrictive = statement.take("AS RESTRICTIVE", "AS PERMISSIVE") == "AS RESTRICTIVE"
    command = statement.expect("ALL", "SELECT", "INSERT", "UPDATE", "DELETE") if statement.take("FOR") else "ALL"
    roles = _roles(statement, privileges) if statement.take("TO") else [PUBLIC]
    condition = read_condition(statement.bracket(), privileges.function) if statement.take("USING") else None
    if statement.take("WITH CHECK"):
        statement.bracket()
    statement.expect_end()
    policies = privileges.row_policies.setdefault(table, {})
    if name in policies:
        statement.fail(f"the policy {name!r} is created twice on this table. Remove one.")
    if condition is None or command not in ("ALL", "SELECT"):
        return
    if privileges.search_path and any(len(read.parts) == 1 for read in condition.tables):
        condition = replace(condition, obstacle="a table in it has no schema, and the search_path was changed")
    policies[name] = RowPolicy(name, frozenset(roles), is_restrictive, condition)


def _drop_policy(statement: Clause, privileges: Privileges) -> None:
    statement.take("IF EXISTS")
    name = statement.name()
    statement.expect("ON")
    privileges.row_policies.get(privileges.table(statement.dotted_name()), {}).pop(name, None)


def _create(statement: Clause, privileges: Privileges) -> None:
    replaces = statement.take("OR REPLACE")
    statement.take("UNLOGGED", "RECURSIVE")
    if statement.take("FUNCTION"):
        name = statement.dotted_name()
        privileges.functions.add(name[-1])
        if statement.take("( )"):
            new = Function(None, {PUBLIC} if privileges.public_may_execute else set())
            privileges.nullary_functions.setdefault(privileges.function_keys(name)[0], new).body = read_body(statement)
    elif kind := statement.take(*RELATIONS):
        may_exist = statement.take("IF NOT EXISTS")
        table = privileges.table(statement.dotted_name())
        if statement.take("PARTITION OF"):
            privileges.partitions.add(table)
        elif statement.has("INHERITS ("):
            privileges.children.add(table)
        _view_options(statement.until(("AS",)), privileges, table)
        if kind == "VIEW":
            privileges.views[table] = statement.text
        # What is created after ALL TABLES was not among them.
        for role in () if replaces or may_exist else privileges.roles.values():
            privileges.revoke(role, table, None)


def _alter(statement: Clause, privileges: Privileges) -> None:
    if statement.take(*_FUNCTION) and not statement.has("OWNER TO"):
        _forget_functions(statement, privileges)
        return
    kind = statement.take(*RELATIONS, "SCHEMA")
    if kind and privileges.schemas() and statement.has("RENAME", "SET SCHEMA", "DROP COLUMN"):
        statement.fail(f"renaming, moving or dropping after a GRANT is not followed. {_USE_LIVE}")
    if kind in RELATIONS:
        statement.take("IF EXISTS")
        statement.take("ONLY")
        table = privileges.table(statement.dotted_name())
        for action in statement.split():
            if verb := action.take("ATTACH PARTITION", "DETACH PARTITION"):
                change = privileges.partitions.add if verb == "ATTACH PARTITION" else privileges.partitions.discard
                change(privileges.table(action.dotted_name()))
            elif action.take("INHERIT"):
                privileges.children.add(table)
            elif action.has("ROW", "RLS"):
                switch = action.expect("ENABLE", "DISABLE", "FORCE", "NO FORCE")
                action.expect("ROW LEVEL SECURITY")
                action.expect_end()
                if switch in ("ENABLE", "DISABLE"):
                    privileges.row_security[table] = switch == "ENABLE"
            _view_options(action, privileges, table)


def _view_options(clause: Clause, privileges: Privileges, view: TableKey) -> None:
    for option in clause.bracket().split() if clause.seek("WITH", "SET") and clause.peek() == "(" else ():
        if option.name() == "security_invoker" and not (option.take("=") and option.name() in ("false", "off", "0")):
            privileges.invoker_views.add(view)


def _forget_functions(statement: Clause, privileges: Privileges) -> None:
    statement.take("IF EXISTS")
    changed = _functions("FUNCTION", statement.until(("SET", "RESET")), privileges)
    for function in changed:
        function.body = None
    # A later function of the same name is another one.
    privileges.nullary_functions = {
        key: function for key, function in privileges.nullary_functions.items() if function not in changed
    }


def _drop(statement: Clause, privileges: Privileges) -> None:
    if statement.take(*_FUNCTION):
        _forget_functions(statement, privileges)
    kind = statement.take(*RELATIONS, "SCHEMA")
    statement.take("IF EXISTS")
    for part in statement.split() if kind else ():
        name = part.dotted_name()
        if kind != "SCHEMA":
            privileges.partitions.discard(privileges.table(name))
            privileges.children.discard(privileges.table(name))
        for role in privileges.roles.values():
            if kind == "SCHEMA":
                privileges.revoke_schema(role, privileges.schema(name[-1]))
            elif role.has_whole(table := privileges.table(name)) or table in role.columns:
                privileges.revoke(role, table, None)
