"""Replays the statements of a script that shape tables and views, and passes over the others."""

import re
from dataclasses import replace

from policy.catalog import Catalog, Column, ForeignKey, Table, TableKey, default_schema, fold
from policy.ddl.definition import Definition, read_type
from policy.ddl.script import Clause, Script
from policy.ddl.views import query_columns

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
    replay = _Replay(dialect, schema)
    for statement in Script(ddl, dialect, source).statements():
        replay.read(statement)
    return replay.catalog()


class _Replay:
    def __init__(self, dialect: str, schema: str | None) -> None:
        self._dialect = dialect
        usual = default_schema(dialect)
        self._default = self._current = usual if schema is None else schema
        self._tables: dict[TableKey, Definition] = {}

    def read(self, statement: Clause) -> None:
        if statement.take("CREATE"):
            self._create(statement)
        elif statement.take("ALTER"):
            if statement.take(*RELATIONS):
                self._alter(statement)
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
            self._current = statement.dotted_name()[-1]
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
        return Catalog(self._dialect, map(self._finished, self._tables.values()), default)

    def _create(self, statement: Clause) -> None:
        modifiers = set(iter(lambda: statement.take(*_MODIFIERS), ""))
        if statement.peek() in ("ALGORITHM", "DEFINER", "SQL"):
            statement.until(("VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"))
        kind = statement.take("TABLE", "VIEW")
        if not kind:
            self._check_ended(statement)
            return
        may_exist = statement.take("IF NOT EXISTS")
        table = Definition(*self._table_name(statement))
        if self._dialect == "sqlite" and table.name.lower().startswith("sqlite_"):
            return
        if self._key(table.schema, table.name) in self._tables and "OR REPLACE" not in modifiers:
            if may_exist:
                return
            statement.fail(f"{table.name!r} is created twice. Remove one, or drop the first.")
        self._check_ended(statement)
        if "VIRTUAL" in modifiers:
            statement.until(("(",))
            arguments = statement.bracket().split() if statement else ()
            table.columns = [Column(part.name()) for part in arguments if not part.has("=") and part.peek() != "+"]
        elif kind == "VIEW" or (statement.has("AS") and (self._dialect != "mysql" or statement.peek() != "(")):
            self._define_by_query(table, statement, is_view=kind == "VIEW")
        else:
            self._define(table, statement)
        self._tables[self._key(table.schema, table.name)] = table

    def _check_ended(self, statement: Clause) -> None:
        is_routine = statement.has("BEGIN") or statement.peek() in ("SCHEMA", "PROCEDURE", "EVENT")
        if not is_routine and statement.has("CREATE TABLE", "CREATE VIEW"):
            statement.until(("CREATE",))
            statement.fail("a semicolon is missing before this CREATE. Add it.")

    def _define(self, table: Definition, statement: Clause) -> None:
        if statement.take("LIKE", "PARTITION OF"):
            table.columns = list(self._existing(statement).columns)
            return
        for item in statement.bracket().split():
            if self._dialect != "sqlite" and item.take("LIKE"):
                table.columns += self._existing(item).columns
            else:
                table.add(item, self._table_name)
        if statement.take("INHERITS"):
            inherited = [column for parent in statement.bracket().split() for column in self._existing(parent).columns]
            table.columns = list({column.name: column for column in inherited + table.columns}.values())
        if statement.seek("COMMENT =", "COMMENT"):
            table.comment = statement.string()

    def _define_by_query(self, table: Definition, statement: Clause, is_view: bool) -> None:
        names = statement.names() if statement.peek() == "(" else ()
        statement.until(("AS",))
        statement.expect("AS")
        sql = _AFTER_QUERY.sub("", statement.text)
        columns = self._query_columns(sql)
        named = [Column(name, columns[i].type if i < len(columns) else "") for i, name in enumerate(names)]
        table.columns = named + columns[len(names) :]
        table.view_sql = sql if is_view else None

    def _query_columns(self, sql: str) -> list[Column]:
        def columns_of(schema: str, name: str) -> list[Column] | None:
            table = self._tables.get(self._key(schema or self._current, name))
            return table.columns if table else None

        unique: dict[str, Column] = {}
        for column in query_columns(sql, self._dialect, columns_of):
            unique.setdefault(column.name, column)
        return list(unique.values())

    def _alter(self, statement: Clause) -> None:
        statement.take("IF EXISTS")
        statement.take("ONLY")
        # pg_dump says ALTER TABLE of sequences too, and with --clean alters tables before it creates them.
        table = self._tables.get(self._key(*self._table_name(statement)))
        statement.take("*")
        self._check_ended(statement)
        for action in statement.split():
            if table is not None:
                self._act(table, action)
            elif action.peek() == "ADD":
                action.fail("this alters a table that has not been created. Put its CREATE TABLE first.")

    def _act(self, table: Definition, action: Clause) -> None:
        is_mysql = self._dialect == "mysql"
        if verb := action.take("ADD COLUMN", "ADD"):
            for item in action.bracket().split() if action.peek() == "(" else [action]:
                (table.add if verb == "ADD" else table.add_column)(item, self._table_name)
        elif action.take("DROP PRIMARY KEY"):
            table.primary_key = ()
        elif action.take("DROP CONSTRAINT", "DROP FOREIGN KEY"):
            action.take("IF EXISTS")
            table.drop_constraint(action.name())
        elif action.take("RENAME CONSTRAINT") or (
            is_mysql and action.peek(1) in ("INDEX", "KEY", "CHECK", "PARTITION")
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
                self._rename_in_keys(table, old, new)
            else:
                self._move(table, (table.schema, old))
        elif action.take("SET SCHEMA"):
            self._move(table, (action.name(), table.name))
        elif verb := action.take("CHANGE COLUMN", "CHANGE", "MODIFY COLUMN", "MODIFY"):
            old = action.name() if verb.startswith("CHANGE") else Clause(action.script, action.rest).name()
            del table.columns[position := table.position(action, old)]
            self._rename_in_keys(table, old, table.add_column(action, self._table_name, position))
        elif action.take("ALTER COLUMN", "ALTER"):
            name = action.name()
            if action.take("SET DATA TYPE", "TYPE"):
                table.change(action, name, type=read_type(action))
        elif action.take("COMMENT =", "COMMENT"):
            table.comment = action.string()

    def _drop(self, statement: Clause) -> None:
        kind = statement.take(*RELATIONS, "SCHEMA")
        statement.take("IF EXISTS")
        for part in statement.split() if kind else ():
            if kind == "SCHEMA":
                schema = self._key(part.name(), "")[0]
                self._tables = {key: table for key, table in self._tables.items() if key[0] != schema}
            else:
                self._tables.pop(self._key(*self._table_name(part)), None)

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

    def _move(self, table: Definition, to: TableKey) -> None:
        old = self._key(table.schema, table.name)
        table.schema, table.name = to
        self._tables = {self._key(*to) if key == old else key: other for key, other in self._tables.items()}
        for other in self._tables.values():
            other.foreign_keys = [
                replace(key, schema=to[0], table=to[1]) if self._key(key.schema, key.table) == old else key
                for key in other.foreign_keys
            ]

    def _rename_in_keys(self, table: Definition, old: str, new: str) -> None:
        def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new if fold(name) == fold(old) else name for name in names)

        table.primary_key = renamed(table.primary_key)
        table.foreign_keys = [replace(key, columns=renamed(key.columns)) for key in table.foreign_keys]
        for other in self._tables.values():
            other.foreign_keys = [
                replace(key, references=renamed(key.references)) if self._target(key) is table else key
                for key in other.foreign_keys
            ]

    def _finished(self, table: Definition) -> Table:
        """With keys in their true spelling. A key to something that is not there is left out."""
        keys = []
        for key in table.foreign_keys:
            if target := self._target(key):
                columns, references = (
                    _spelled(table, key.columns),
                    _spelled(target, key.references or target.primary_key),
                )
                if columns and len(columns) == len(references):
                    keys.append(ForeignKey(columns, target.schema, target.name, references))
        return Table(
            table.schema,
            table.name,
            tuple(table.columns),
            _spelled(table, table.primary_key),
            tuple(dict.fromkeys(keys)),
            table.comment,
            table.view_sql,
            is_view=table.view_sql is not None,
        )

    def _target(self, key: ForeignKey) -> Definition | None:
        return self._tables.get(self._key(key.schema, key.table))

    def _existing(self, clause: Clause) -> Definition:
        schema, name = self._table_name(clause)
        return self._tables.get(self._key(schema, name)) or clause.fail(f"{name!r} is not there. Create it first.")

    def _table_name(self, clause: Clause) -> TableKey:
        return self._qualified(clause.dotted_name())

    def _qualified(self, parts: list[str]) -> TableKey:
        return parts[-2] if len(parts) > 1 else self._current, parts[-1]

    def _key(self, schema: str, name: str) -> TableKey:
        """Equal for names that the engine takes for the same table."""
        return (schema, name) if self._dialect in ("postgres", "mysql") else (schema.lower(), name.lower())


def _spelled(table: Definition, names: tuple[str, ...]) -> tuple[str, ...]:
    spellings = tuple(spelling for name in names if (spelling := table.spelling(name)))
    return spellings if len(spellings) == len(names) else ()
