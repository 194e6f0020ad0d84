"""Writes each role's rights as a policy file."""

from collections.abc import Iterable, Iterator

from policy.catalog import TableKey
from policy.files import yaml_scalar
from policy.importers.grants.privileges import PUBLIC, Privileges
from policy.importers.grants.rights import RoleRights, rights_by_role
from policy.rules.names import written_form
from policy.rules.reader import VERSION


def write_policy(privileges: Privileges) -> str:
    rights = rights_by_role(privileges)
    if rights.get(PUBLIC) == RoleRights():
        del rights[PUBLIC]
    roles = [line for name in rights for line in _role(privileges, name, rights)]
    notes = [f"# {note}" for note in privileges.notes]
    return "\n".join([*notes, f"version: {VERSION}", "roles:", *roles, ""])


def _role(privileges: Privileges, name: str, all_rights: dict[str, RoleRights]) -> Iterator[str]:
    rights = all_rights[name]
    # Here a child cannot narrow its parent, as a restrictive policy can. Such a role gets its rights written out.
    parents = [
        parent
        for parent in dict.fromkeys([*privileges.role(name).parents, PUBLIC])
        if name not in (parent, PUBLIC) and parent in all_rights and rights.covers(all_rights[parent])
    ]
    tables = list(_tables(privileges, rights, [all_rights[parent] for parent in parents]))
    yield f"  {yaml_scalar(name)}:" + ("" if parents or tables else " {}")
    if parents:
        yield f"    inherits: {_list(parents)}"
    if tables:
        yield "    tables:"
        yield from (f"      {line}" for line in tables)
    # Role names are exact in a policy, while PostgreSQL folds Analyst to analyst. Callers may use either.
    for spelling in privileges.role(name).spellings:
        if spelling not in privileges.roles:
            yield f"  {yaml_scalar(spelling)}: {{inherits: {_list([name])}}}  # the same role, as the script spells it"


def _tables(privileges: Privileges, rights: RoleRights, inherited: list[RoleRights]) -> Iterator[str]:
    for schema, left_out in rights.whole_schemas.items():
        if not any(parent.has_schema(schema, left_out) for parent in inherited):
            excepted = _list(map(written_form, sorted(left_out)))
            grant = f'{{columns: "*", except: {excepted}}}' if left_out else '"*"'
            yield f"{yaml_scalar(written_form(schema) + '.*')}: {grant}"
    for table, right in rights.tables.items():
        if not any(parent.has(table, right) for parent in inherited):
            key = yaml_scalar(_table_name(privileges, table))
            columns = '"*"' if right.columns is None else _list(map(written_form, right.columns))
            if right.rows is None:
                yield f"{key}: {columns}"
            else:
                yield from (f"{key}:", f"  columns: {columns}", f"  rows: {yaml_scalar(right.rows.sql)}")


def _table_name(privileges: Privileges, table: TableKey) -> str:
    is_home = table in privileges.bare or (privileges.catalog is not None and privileges.catalog.schema == table[0])
    return written_form(table[1]) if is_home else written_form(*table)


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(yaml_scalar, names))}]"
