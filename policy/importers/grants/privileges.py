"""Who holds SELECT on what, as PostgreSQL would record it after a script."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from policy.catalog import Catalog, TableKey
from policy.importers.grants.functions import Function
from policy.importers.grants.row_security import RowPolicy

PUBLIC = "public"  # PostgreSQL lets no role have this name


@dataclass
class DatabaseRole:
    """A role, with what was granted to it directly."""

    spellings: dict[str, None] = field(default_factory=dict)
    inherits: bool = True
    bypasses_row_security: bool = False
    # True or False where the grant says WITH INHERIT; None leaves it to the role.
    member_of: dict[str, bool | None] = field(default_factory=dict)
    tables: dict[TableKey, None] = field(default_factory=dict)
    columns: dict[TableKey, dict[str, None]] = field(default_factory=dict)
    whole_schemas: dict[str, set[str]] = field(default_factory=dict)  # each with the tables that are left out

    @property
    def parents(self) -> list[str]:
        return [name for name, inherit in self.member_of.items() if (self.inherits if inherit is None else inherit)]

    def has_whole(self, table: TableKey) -> bool:
        schema, name = table
        return table in self.tables or (schema in self.whole_schemas and name not in self.whole_schemas[schema])


class Privileges:
    def __init__(self, catalog: Catalog | None) -> None:
        self.catalog = catalog
        self.roles: dict[str, DatabaseRole] = {}
        self.search_path: list[str] = []
        self.usage: dict[str, set[str]] = {"public": {PUBLIC}}
        self.speaks_of_usage = False
        self.row_security: dict[TableKey, bool] = {}
        self.row_policies: dict[TableKey, dict[str, RowPolicy]] = {}
        self.views: dict[TableKey, str] = {}  # that the script creates, each with its query
        self.invoker_views: set[TableKey] = set()
        self.functions: set[str] = set()  # that the script creates
        self.nullary_functions: dict[TableKey, Function] = {}
        self.public_may_execute = True  # a new function
        self.partitions: set[TableKey] = set()
        self.children: set[TableKey] = set()  # that inherit a table
        self.speaks_of_roles = False
        self.notes: dict[str, None] = {}
        # Written without a schema, and with nothing to say which is meant. They are kept under `public`.
        self.bare: set[TableKey] = set()

    def role(self, name: str) -> DatabaseRole:
        return self.roles.setdefault(name, DatabaseRole())

    def note(self, text: str) -> None:
        self.notes[text] = None

    def table(self, parts: list[str]) -> TableKey:
        name = parts[-1]
        if self.catalog is not None:
            path = parts[-2:-1] or self.search_path or [self.catalog.schema]
            for schema in path:
                alike = self.catalog.tables_like(name, schema)
                if table := self.catalog.table(name, schema) or (alike[0] if len(alike) == 1 else None):
                    return table.key
            return path[0], name
        if len(parts) > 1:
            return parts[-2], name
        if len(self.search_path) > 1:
            self.note("The search_path has several schemas. Tables without a schema are taken to be in its first.")
        if self.search_path:
            return self.search_path[0], name
        self.bare.add(("public", name))
        return "public", name

    def schema(self, name: str) -> str:
        known = self.catalog.schemas if self.catalog else frozenset()
        alike = [schema for schema in known if schema.lower() == name]
        return alike[0] if len(alike) == 1 else name

    def function_keys(self, parts: list[str]) -> list[TableKey]:
        """What a function's name may mean, in the order of the search_path."""
        home = self.catalog.schema if self.catalog else "public"
        return [(schema, parts[-1]) for schema in parts[-2:-1] or self.search_path or [home]]

    def function(self, parts: list[str]) -> Function | None:
        return next(filter(None, map(self.nullary_functions.get, self.function_keys(parts))), None)

    def is_granted(self, table: TableKey) -> bool:
        return any(role.has_whole(table) or table in role.columns for role in self.roles.values())

    def restricted_by(self, table: TableKey) -> list[TableKey]:
        """The tables that a restriction on this one narrows.

        If nobody was granted the table, the script may have run under another search_path. Then `t` and `hr.t` are one.
        """
        if not self.bare or self.is_granted(table):
            return [table]
        if table in self.bare:
            others = [(schema, table[1]) for schema in self.schemas()]
        else:
            others = [other for other in self.bare if other[1] == table[1]]
        guessed = sorted(filter(self.is_granted, others))
        if guessed:
            self.note(
                f"The schema of {table[1]!r} is unclear, so what restricts it applies in every schema that may hold "
                "it. To be exact, import with the database's schema (--ddl)."
            )
        return [table, *guessed]

    def schemas(self) -> set[str]:
        """The schemas in which something is granted."""
        roles = self.roles.values()
        named = {schema for role in roles for schema, _ in (*role.tables, *role.columns)}
        return named.union(*(role.whole_schemas for role in roles))

    def grant(self, role: DatabaseRole, table: TableKey, columns: Iterable[str] | None) -> None:
        if columns is None:
            role.tables[table] = None
        else:
            role.columns.setdefault(table, {}).update(dict.fromkeys(columns))

    def revoke(self, role: DatabaseRole, table: TableKey, columns: Iterable[str] | None) -> None:
        if columns is None:
            role.tables.pop(table, None)
            role.columns.pop(table, None)
            role.whole_schemas.get(table[0], set()).add(table[1])
            return
        if role.has_whole(table):
            self.note(f"Revoking columns of {table[1]!r} leaves a grant of the whole table in force, as in PostgreSQL.")
        for column in columns:
            role.columns.get(table, {}).pop(column, None)
        if not role.columns.get(table):
            role.columns.pop(table, None)

    def grant_schema(self, role: DatabaseRole, schema: str) -> None:
        if self.catalog is None:
            role.whole_schemas[schema] = set()
            self.note(f"ALL TABLES IN SCHEMA {schema!r} became a wildcard, which also grants tables created later.")
        else:
            role.tables.update(dict.fromkeys(table.key for table in self.catalog.tables if table.schema == schema))

    def revoke_schema(self, role: DatabaseRole, schema: str) -> None:
        doubtful = set() if schema in self.schemas() else self.bare
        role.whole_schemas.pop(schema, None)
        for table in [*role.tables, *role.columns]:
            if table[0] == schema or table in doubtful:
                self.revoke(role, table, None)
