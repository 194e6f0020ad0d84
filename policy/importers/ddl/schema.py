"""Replays the statements of a script that shape tables and views, and passes over the others."""

import re
from dataclasses import replace

from policy.catalog import Catalog, Column, ForeignKey, Table, TableKey, fold, other_keys
from policy.dialects import dialect_named
from policy.importers.ddl.definition import TableDefinition, read_collation, read_type
from policy.importers.ddl.generated import computed, names_in
from policy.importers.ddl.types import OwnTypes
from policy.importers.ddl.views import indexes_another_table, query_columns
from policy.importers.tokens import Clause, SqlScript

# Statements that shape no table. Any other first word is a typing error, which must not cost a table silently.
OTHER_VERBS = frozenset(
    {"ABORT", "ANALYZE", "ATTACH", "BEGIN", "CALL", "CHECKPOINT", "CLUSTER", "COMMIT", "COPY", "DEALLOCATE", "DELETE"}
    | {"DETACH", "DO", "END", "EXECUTE", "FLUSH", "GRANT", "INSERT", "INSTALL", "LOAD", "LOCK", "MERGE", "PRAGMA"}
    | {"PREPARE", "REASSIGN", "REFRESH", "REINDEX", "RELEASE", "REPLACE", "RESET", "RETURN", "REVOKE", "SAVEPOINT"}
    | {"SECURITY", "SELECT", "SET", "SHOW", "START", "TRUNCATE", "UNLOCK", "UPDATE", "VACUUM", "VALUES", "WITH"}
)
_MODIFIERS = ("OR REPLACE", "GLOBAL", "LOCAL", "UNLOGGED", "FOREIGN", "VIRTUAL", "MATERIALIZED", "RECURSIVE")
RELATIONS = ("TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE")
_AFTER_QUERY = re.compile(r" WITH ((NO )?DATA|((CASCADED|LOCAL) )?CHECK OPTION)$", re.IGNORECASE)


def read_ddl(ddl: str, dialect: str, schema: str | None = None, source: str = "DDL") -> Catalog:
    replay = _SchemaBuilder(dialect, schema)
    for statement in SqlScript(ddl, dialect, source).statements():
        replay.read(statement)
    return replay.catalog()


class _SchemaBuilder:
    def __init__(self, dialect: str, schema: str | None) -> None:
        self._dialect = dialect_named(dialect)
        self._rules = self._dialect.script
        self._default = self._current = self._dialect.default_schema if schema is None else schema
        self._tables: dict[TableKey, TableDefinition] = {}
        self._types = OwnTypes(dialect)

    def read(self, statement: Clause) -> None:
        if statement.take("CREATE"):
            self._create(statement)
        elif statement.take("ALTER"):
            if statement.take(*RELATIONS):
                self._alter(statement)
            elif statement.take("TYPE", "DOMAIN"):
                self._types.alter(statement, self._current)
        elif statement.take("DROP"):
            self._drop(statement)
        elif statement.take("COMMENT ON"):
            self._comment(statement)
        elif statement.take("RENAME TABLE"):
            for pair in statement.split():
                table = self._existing(pair)
                pair.expect("TO")
                self._move(table, self._table_name(pair))
        elif statement.take("USE"):
            self._current = self._dialect.schema_named(statement.dotted_name(), self._current)
            self._default = self._default or self._current
        elif statement.take("SET SEARCH_PATH TO", "SET SEARCH_PATH ="):
            path = (part.name() for part in statement.split())
            self._current = next((name for name in path if name not in ("$user", "default", "")), self._default)
        elif statement.peek() not in OTHER_VERBS:
            statement.fail(f"{statement.rest[0].text[:40]!r} starts no statement that a schema holds. Check it.")

    def catalog(self) -> Catalog:
        # SQLite lets a view come before what it reads.
        pending = [view for view in self._tables.values() if view.view_sql and not view.columns]
        while pending:
            for view in pending:
                view.columns = self._query_columns(view.view_sql or "")
            unresolved = [view for view in pending if not view.columns]
            pending = unresolved if len(unresolved) < len(pending) else []
        # A caller who names the schema as it was typed means the one that the engine folded.
        schemas = {table.schema for table in self._tables.values()}
        alike = [schema for schema in schemas if fold(schema) == fold(self._default)]
        default = alike[0] if len(alike) == 1 else self._default
        # As in a live database's catalog, a partition is left out, and its foreign keys are the whole table's.
        keys: dict[TableDefinition, list[ForeignKey]] = {}
        for table in self._tables.values():
            keys.setdefault(table.whole, []).extend(table.foreign_keys)
        foreign = [table for table in self._tables.values() if table.is_foreign]
        tables = (
            self._finished(table, keys[table], table.is_foreign or any(part.descends_from(table) for part in foreign))
            for table in self._tables.values()
            if not table.is_partition
        )
        return Catalog(self._dialect.name, tables, default)

    def _create(self, statement: Clause) -> None:
        modifiers = set(iter(lambda: statement.take(*_MODIFIERS), ""))
        if statement.peek() in ("ALGORITHM", "DEFINER", "SQL"):
            statement.until(("VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"))
        kind = statement.take("TABLE", "VIEW")
        if not kind:
            self._check_ended(statement)
            if statement.take("TYPE", "DOMAIN"):
                self._types.create(statement, self._current)
            elif statement.take("UNIQUE INDEX"):
                self._create_unique_index(statement)
            return
        may_exist = statement.take("IF NOT EXISTS")
        table = TableDefinition(*self._table_name(statement), is_foreign="FOREIGN" in modifiers)
        if table.name.lower().startswith(self._rules.internal_prefixes):
            return
        if self._key(table.schema, table.name) in self._tables and "OR REPLACE" not in modifiers:
            if may_exist:
                return
            statement.fail(f"{table.name!r} is created twice. Remove one, or drop the first.")
        self._check_ended(statement)
        if "VIRTUAL" in modifiers:
            table.view_sql = "" if indexes_another_table(f"CREATE VIRTUAL {statement.text}") else None
            statement.until(("(",))
            arguments = statement.bracket().split() if statement else ()
            table.columns = [Column(part.name()) for part in arguments if not part.has("=") and part.peek() != "+"]
        elif kind == "VIEW" or (
            statement.has("AS") and not (self._rules.defines_beside_query and statement.peek() == "(")
        ):
            self._define_by_query(table, statement, is_view=kind == "VIEW")
        else:
            self._define(table, statement)
        self._tables[self._key(table.schema, table.name)] = table

    def _create_unique_index(self, statement: Clause) -> None:
        statement.take("CONCURRENTLY")
        statement.take("IF NOT EXISTS")
        name = "" if statement.peek() == "ON" else statement.dotted_name()[-1]
        if statement.seek("ON ONLY", "ON") and (table := self._tables.get(self._key(*self._table_name(statement)))):
            table.add_unique_key(name, statement)

    def _check_ended(self, statement: Clause) -> None:
        is_routine = statement.has("BEGIN") or statement.peek() in ("SCHEMA", "PROCEDURE", "EVENT")
        if not is_routine and statement.has("CREATE TABLE", "CREATE VIEW"):
            statement.until(("CREATE",))
            statement.fail("a semicolon is missing before this CREATE. Add it.")

    def _define(self, table: TableDefinition, statement: Clause) -> None:
        if statement.take("LIKE"):
            table.columns = self._copied_columns(statement)
            return
        if statement.take("PARTITION OF"):
            table.parents, table.is_partition = [self._existing(statement)], True
            for item in statement.bracket().split() if statement.peek() == "(" else ():
                table.add(item, self._table_name)
            table.columns = []  # those in the bracket only carry constraints
            table.inherit(table.parents[0].columns)
            return
        for item in statement.bracket().split():
            if self._rules.has_like and item.take("LIKE"):
                table.columns += self._copied_columns(item)
            else:
                table.add(item, self._table_name)
        if statement.take("INHERITS"):
            table.parents = [self._existing(parent) for parent in statement.bracket().split()]
            inherited = [column for parent in table.parents for column in parent.columns]
            table.inherit(inherited)
            order = [column.name for column in inherited + table.columns]
            table.columns.sort(key=lambda column: order.index(column.name))
        if statement.seek("COMMENT =", "COMMENT"):
            table.comment = statement.string()

    def _copied_columns(self, like: Clause) -> list[Column]:
        columns = self._existing(like).columns
        if not self._rules.like_copies_generated and not like.has("INCLUDING ALL", "INCLUDING GENERATED"):
            return [replace(column, computed_from=()) for column in columns]
        return list(columns)

    def _define_by_query(self, table: TableDefinition, statement: Clause, is_view: bool) -> None:
        names = statement.names() if statement.peek() == "(" else ()
        statement.until(("AS",))
        statement.expect("AS")
        sql = _AFTER_QUERY.sub("", statement.text)
        columns = self._query_columns(sql)
        named = [Column(name, columns[i].type if i < len(columns) else "") for i, name in enumerate(names)]
        table.columns = named + columns[len(names) :]
        table.view_sql = sql if is_view else None

    def _query_columns(self, sql: str) -> list[Column]:
        def columns_of(parts: list[str]) -> list[Column] | None:
            table = self._tables.get(self._key(*self._qualified(parts)))
            return table.columns if table else None

        unique: dict[str, Column] = {}
        for column in query_columns(sql, self._dialect, columns_of):
            unique.setdefault(column.name, column)
        return list(unique.values())

    def _alter(self, statement: Clause) -> None:
        statement.take("IF EXISTS")
        only = bool(statement.take("ONLY"))
        # pg_dump says ALTER TABLE of sequences too, and with --clean alters tables before it creates them.
        table = self._tables.get(self._key(*self._table_name(statement)))
        statement.take("*")
        self._check_ended(statement)
        for action in statement.split():
            if table is not None:
                before = list(table.columns)
                self._act(table, action)
                self._pass_down(table, before, only)
            elif action.peek() == "ADD":
                action.fail("this alters a table that has not been created. Put its CREATE TABLE first.")

    def _act(self, table: TableDefinition, action: Clause) -> None:
        if verb := action.take("ADD COLUMN", "ADD"):
            for item in action.bracket().split() if action.peek() == "(" else [action]:
                (table.add if verb == "ADD" else table.add_column)(item, self._table_name)
        elif action.take("INHERIT"):
            self._link(action, table, self._existing(action))
        elif action.take("ATTACH PARTITION"):
            self._link(action, partition := self._existing(action), table)
            partition.is_partition, partition.inherited = True, {column.name for column in partition.columns}
        elif action.take("NO INHERIT"):
            self._unlink(table, self._existing(action))
        elif action.take("DETACH PARTITION"):
            self._unlink(self._tables.get(self._key(*self._table_name(action))), table)
        elif action.take("DROP PRIMARY KEY"):
            table.primary_key = ()
        elif action.take("DROP CONSTRAINT", "DROP FOREIGN KEY") or (
            self._rules.index_words and action.take("DROP INDEX", "DROP KEY")
        ):
            action.take("IF EXISTS")
            table.drop_constraint(action.name())
        elif action.take("RENAME CONSTRAINT") or (
            self._rules.index_words and action.peek(1) in ("INDEX", "KEY", "CHECK", "PARTITION")
        ):
            return
        elif action.take("DROP COLUMN", "DROP"):
            may_lack, name = action.take("IF EXISTS"), action.name()
            if table.spelling(name) or not may_lack:
                del table.columns[table.position(action, name)]
        elif action.take("RENAME TO", "RENAME AS"):
            *schema, name = action.dotted_name()
            self._move(table, (schema[-1] if schema else table.schema, name))
        elif action.take("RENAME COLUMN", "RENAME"):
            old = action.name()
            if action.take("TO"):
                table.change(action, old, name=(new := action.name()))
                self._follow_rename(table, old, new)
            else:
                self._move(table, (table.schema, old))
        elif action.take("SET SCHEMA"):
            self._move(table, (action.name(), table.name))
        elif verb := action.take("CHANGE COLUMN", "CHANGE", "MODIFY COLUMN", "MODIFY"):
            old = action.name() if verb.startswith("CHANGE") else Clause(action.script, action.rest).name()
            del table.columns[position := table.position(action, old)]
            self._follow_rename(table, old, table.add_column(action, self._table_name, position))
        elif action.take("ALTER COLUMN", "ALTER"):
            name = action.name()
            if action.take("SET DATA TYPE", "TYPE"):
                table.change(action, name, type=read_type(action), collation=read_collation(action))
            elif verb := action.take("SET EXPRESSION AS", "DROP EXPRESSION"):
                table.change(action, name, computed_from=names_in(action) if verb.startswith("SET") else ())
        elif action.take("COMMENT =", "COMMENT"):
            table.comment = action.string()

    def _link(self, clause: Clause, child: TableDefinition, parent: TableDefinition) -> None:
        if parent is child or parent.descends_from(child):
            clause.fail(f"{child.name!r} would inherit from itself. Remove this.")
        child.parents.append(parent)

    def _unlink(self, child: TableDefinition | None, parent: TableDefinition) -> None:
        if child is None or parent not in child.parents:
            return
        if child.is_partition:  # it keeps the keys that it had as a part
            child.primary_key = child.primary_key or parent.whole.primary_key
            child.foreign_keys += parent.whole.foreign_keys
        child.parents.remove(parent)
        child.is_partition = False
        child.inherited &= {column.name for ancestor in child.parents for column in ancestor.columns}

    def _pass_down(self, table: TableDefinition, before: list[Column], only: bool) -> None:
        """Does to a table's descendants what one action did to its columns."""
        if table.columns == before or not self._rules.alters_descendants:
            return
        for child in [other for other in self._tables.values() if table in other.parents]:
            its_before = list(child.columns)
            if len(table.columns) > len(before):
                child.inherit(table.columns[len(before) :])
            elif len(table.columns) < len(before):
                gone = child.inherited - {column.name for parent in child.parents for column in parent.columns}
                child.inherited -= gone
                child.columns = [column for column in child.columns if only or column.name not in gone]
            else:
                changed = {old.name: new for old, new in zip(before, table.columns, strict=True) if old != new}
                child.columns = [replace(changed.get(own.name, own), comment=own.comment) for own in child.columns]
                for old, new in changed.items():
                    self._follow_rename(child, old, new.name)
            self._pass_down(child, its_before, only=False)

    def _drop(self, statement: Clause) -> None:
        kind = statement.take(*RELATIONS, "SCHEMA", "INDEX CONCURRENTLY", "INDEX")
        statement.take("IF EXISTS")
        for part in statement.split() if kind else ():
            if kind.startswith("INDEX"):
                schema, name = self._table_name(part)
                holder = self._tables.get(self._key(*self._table_name(part))) if part.take("ON") else None
                for table in [holder] if holder else self._tables.values():
                    if holder or table.schema == schema:
                        table.unique_keys.pop(name, None)
            elif kind == "SCHEMA":
                schema = self._key(part.name(), "")[0]
                self._tables = {key: table for key, table in self._tables.items() if key[0] != schema}
            elif dropped := self._tables.pop(self._key(*self._table_name(part)), None):
                for key in [key for key, table in self._tables.items() if table.descends_from(dropped)]:
                    del self._tables[key]

    def _comment(self, statement: Clause) -> None:
        kind = statement.take(*RELATIONS, "COLUMN")
        if not kind:
            return
        parts = statement.dotted_name()
        column = parts.pop() if kind == "COLUMN" and len(parts) > 1 else None
        statement.expect("IS")
        table = self._tables.get(self._key(*self._qualified(parts)))
        if table and column is None:
            table.comment = statement.string()
        elif table and column is not None and table.spelling(column):
            table.change(statement, column, comment=statement.string())

    def _move(self, table: TableDefinition, to: TableKey) -> None:
        old = self._key(table.schema, table.name)
        table.schema, table.name = to
        self._tables = {self._key(*to) if key == old else key: other for key, other in self._tables.items()}
        for other in self._tables.values():
            other.foreign_keys = [
                replace(key, schema=to[0], table=to[1]) if self._key(key.schema, key.table) == old else key
                for key in other.foreign_keys
            ]

    def _follow_rename(self, table: TableDefinition, old: str, new: str) -> None:
        def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new if fold(name) == fold(old) else name for name in names)

        table.columns = [replace(column, computed_from=renamed(column.computed_from)) for column in table.columns]
        table.inherited = set(renamed(tuple(table.inherited)))
        table.primary_key = renamed(table.primary_key)
        table.unique_keys = {name: renamed(key) for name, key in table.unique_keys.items()}
        table.foreign_keys = [replace(key, columns=renamed(key.columns)) for key in table.foreign_keys]
        for other in self._tables.values():
            other.foreign_keys = [
                replace(key, references=renamed(key.references)) if self._target(key) is table else key
                for key in other.foreign_keys
            ]

    def _finished(self, table: TableDefinition, foreign_keys: list[ForeignKey], is_foreign: bool) -> Table:
        """With keys in their true spelling. A key to something that is not there is left out."""
        keys = []
        for key in foreign_keys:
            if target := self._target(key):
                whole = target.whole
                columns = _spelled(table, key.columns)
                references = _spelled(whole, key.references or target.primary_key or whole.primary_key)
                if columns and len(columns) == len(references):
                    keys.append(ForeignKey(columns, whole.schema, whole.name, references))
        own = [self._types.described(column, table.schema) for column in table.columns]
        primary_key = _spelled(table, table.primary_key)
        return Table(
            table.schema,
            table.name,
            tuple(computed(column, column.computed_from, own) if column.computed_from else column for column in own),
            primary_key,
            tuple(dict.fromkeys(keys)),
            table.comment,
            table.view_sql or None,
            is_view=table.view_sql is not None,
            parents=tuple((parent.schema, parent.name) for parent in table.parents),
            unique_keys=other_keys((_spelled(table, key) for key in table.unique_keys.values()), primary_key),
            is_foreign=is_foreign,
        )

    def _target(self, key: ForeignKey) -> TableDefinition | None:
        return self._tables.get(self._key(key.schema, key.table))

    def _existing(self, clause: Clause) -> TableDefinition:
        schema, name = self._table_name(clause)
        return self._tables.get(self._key(schema, name)) or clause.fail(f"{name!r} is not there. Create it first.")

    def _table_name(self, clause: Clause) -> TableKey:
        return self._qualified(clause.dotted_name())

    def _qualified(self, parts: list[str]) -> TableKey:
        return self._dialect.schema_named(parts[:-1], self._current), parts[-1]

    def _key(self, schema: str, name: str) -> TableKey:
        """Equal for names that the engine takes for the same table."""
        return self._dialect.table_key(schema), self._dialect.table_key(name)


def _spelled(table: TableDefinition, names: tuple[str, ...]) -> tuple[str, ...]:
    spellings = tuple(spelling for name in names if (spelling := table.spelling(name)))
    return spellings if len(spellings) == len(names) else ()
