"""Joins and usual filters, from the queries that people have run and from the database's views."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from assistant.databases import Database, QueryError
from assistant.errors import BadRequest, SetupError
from assistant.harness.literals import DATE
from assistant.harness.notes import written_join
from assistant.harness.prompting.formats import needs_quotes
from assistant.harness.repair.scopes import conjuncts, scopes
from assistant.harness.schema import SchemaIndex
from assistant.notes.additions import Additions
from assistant.profile.joins import Join, joins_in
from assistant.profile.joins.names import LIKELY, candidates, keys_of
from policy import Table
from policy.catalog import fold
from policy.dialects import DIALECTS
from policy.dialects.words import COMMANDS
from policy.errors import error_at

_LEAST_QUERIES = 3
_USUAL_SHARE = 0.6
_MOST_STATEMENTS = 10_000
_MOST_CHARACTERS = 100_000

_FIRST_WORD = re.compile(r"(?:\s|/\*.*?\*/|--[^\n]*)*+(\w+|.)", re.DOTALL)
_QUOTES = r"""'(?:[^'{0}]|{1})*+'|"[^"]*+"|`[^`]*+`"""
_BETWEEN = r"(?P<comment>--[^\n]*|/\*.*?\*/)|\$(?P<tag>[a-z_]*)\$.*?\$(?P=tag)\$|(?P<end>;)|(?P<open>['\"`]|/\*)"
_LOGGED = re.compile(r"^.*?\bLOG: +(?:duration: \S+ ms +)?(?:statement|execute [^:\n]*): (.*(?:\n\t.*)*)", re.MULTILINE)


class LoggedQuery(NamedTuple):
    sql: str
    place: str
    calls: int = 1


def read_log(text: str, source: str, dialect: str) -> list[LoggedQuery]:
    """The queries in a script, in PostgreSQL's own log, or in a CSV file with a column named `query`."""
    if source.lower().endswith(".csv"):
        found = list(_from_csv(text, source))
    elif _LOGGED.search(text):
        found = list(_numbered(text, ((match.start(), match[1]) for match in _LOGGED.finditer(text))))
    else:
        found = list(_numbered(text, _statements(text, source, dialect)))
    queries = [query._replace(place=f"{source}, {query.place}") for query in found if _is_query(query.sql)]
    if not queries:
        raise error_at(
            source, 1, "it holds no query. Give SELECT statements that end with `;`, or dbt's manifest.json."
        )
    return queries


async def read_pg_stat_statements(database: Database) -> list[LoggedQuery]:
    if not DIALECTS[database.dialect].counts_statements:
        raise BadRequest(f"Only PostgreSQL has pg_stat_statements, not {database.dialect}. Give a file of SQL.")
    where = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_stat_statements'"
    try:
        [(schema,)] = (await database.run(where, max_rows=1, seconds=30)).rows
        counted = f"""
            SELECT left(query, {_MOST_CHARACTERS}), sum(calls) FROM {schema}.pg_stat_statements
            WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND query IS NOT NULL
            GROUP BY 1 ORDER BY 2 DESC, 1"""
        rows = (await database.run(counted, max_rows=_MOST_STATEMENTS, seconds=60)).rows
    except (ValueError, QueryError):
        raise SetupError(
            "Cannot read pg_stat_statements. Add it to the server's `shared_preload_libraries`, "
            "and run `CREATE EXTENSION pg_stat_statements` in this database."
        ) from None
    if any(sql == "<insufficient privilege>" for sql, _ in rows):
        raise SetupError(
            "This login may not read other users' queries. GRANT pg_read_all_stats to it for the import, "
            "or save `SELECT query, calls FROM pg_stat_statements` as a .csv file and import that."
        )
    ranked = enumerate(rows, 1)
    return [
        LoggedQuery(sql, f"pg_stat_statements, rank {n}", int(calls)) for n, (sql, calls) in ranked if _is_query(sql)
    ]


def add_views(additions: Additions) -> None:
    for view in additions.catalog.tables:
        for join in joins_in(view.view_sql, additions.catalog) if view.view_sql else ():
            _add_join(additions, join)


def add_queries(additions: Additions, queries: Iterable[LoggedQuery], advance: Callable[[], None]) -> int:
    """Returns how many of them could be read."""
    catalog = additions.catalog
    schema = SchemaIndex(catalog, {})
    joins: dict[object, Join] = {}
    uses: Counter[object] = Counter()
    # A query counts once towards a filter however often it ran, or one dashboard would decide what is usual.
    filters: defaultdict[Table, list[list[exp.Expr]]] = defaultdict(list)
    parsed: dict[str, list[Join] | None] = {}
    count = 0
    for query in queries:
        advance()
        if query.sql not in parsed:
            parsed[query.sql] = None
            with suppress(Exception):  # on odd SQL, sqlglot raises more than its own errors
                tree = sqlglot.parse_one(query.sql[:_MOST_CHARACTERS], catalog.dialect).assert_is(exp.Query)
                for table, conditions in _conditions(tree, schema).items():
                    filters[table].append(conditions)
                parsed[query.sql] = joins_in(query.sql, catalog)
        if (made := parsed[query.sql]) is None:
            additions.leave_out(f"queries that cannot be read as {catalog.dialect} SQL", query.place)
            continue
        count += 1
        for join in made:
            joins.setdefault(join.ends, join)
            uses[join.ends] += query.calls
    for ends, calls in uses.most_common():
        join = joins[ends]
        target = catalog.table(join.target[1], join.target[0])
        # Once may be a slip, as in `orders.id = customers.id`.
        is_named = all(map(_is_named_for, join.columns, join.references, [join.target[1]] * len(join.columns)))
        if calls > 1 or (target and is_named):
            _add_join(additions, join)
    for table, lists in filters.items():
        counts = Counter(condition for conditions in lists for condition in dict.fromkeys(conditions))
        least = max(_LEAST_QUERIES, _USUAL_SHARE * len(lists))
        if usual := [condition for condition, times in counts.items() if times >= least]:
            additions.add_filter(table, usual)
    return count


def _add_join(additions: Additions, join: Join) -> None:
    """The model is shown it as a foreign key, so not one whose target is no key and points at a third table."""
    catalog = additions.catalog
    target = catalog.table(join.target[1], join.target[0])
    if target and set(join.references) not in map(set, keys_of(target)):
        named = candidates(catalog).get((join.target, join.references), ())
        if any(key.columns == join.references for key in target.foreign_keys) or any(
            candidate.strength >= LIKELY for candidate in named
        ):
            additions.leave_out("joins that repeat rows on both sides", written_join(join, catalog))
            return
    additions.add_join(join)


def _is_named_for(column: str, reference: str, target: str) -> bool:
    return fold(column) != "id" and (fold(column) == fold(reference) or fold(target)[:4] in fold(column))


def _is_query(sql: str) -> bool:
    """Not a command, nor one of rolesql's own, which qualify built-in functions and hold the policy's row filters."""
    first = _FIRST_WORD.match(sql)
    return first is not None and first[1].upper() not in COMMANDS and "pg_catalog." not in sql


def _conditions(tree: exp.Expr, schema: SchemaIndex) -> dict[Table, list[exp.Expr]]:
    """For each table that is read: the conditions on it alone that would hold on any day, with bare column names."""
    found: dict[Table, list[exp.Expr]] = {}
    for scope in scopes(tree, schema):
        for source in scope.sources:
            found.setdefault(source.table, [])
        where = scope.select.args.get("where")
        for clause in [where and where.this, *(join.args.get("on") for join in scope.joins)]:
            for condition in conjuncts(clause):
                columns = list(condition.find_all(exp.Column))
                names = [name for column in columns if (name := scope.name_of(column)) and name.column]
                holders = {source.alias for column in columns for source in scope.holders(column)}
                is_fixed = not condition.find(exp.Query, exp.Parameter, exp.Placeholder) and not any(
                    DATE.match(literal.name) for literal in condition.find_all(exp.Literal)
                )
                if is_fixed and len(names) == len(columns) and len(holders) == 1:
                    bare = condition.copy()
                    for column, name in zip(list(bare.find_all(exp.Column)), names, strict=True):
                        quoted = needs_quotes(str(name.column), schema.catalog.dialect)
                        column.args = exp.column(str(name.column), quoted=quoted).args
                    found.setdefault(names[0].table, []).append(bare.copy())
    return found


def _statements(text: str, source: str, dialect: str) -> Iterator[tuple[int, str]]:
    """Each with its offset. A file with no `;` has one query a line or a paragraph."""
    quotes = _QUOTES.format(*((r"\\", r"\\.") if DIALECTS[dialect].script.escapes_by_backslash else ("", "''")))
    escaped = r"(?<!\w)[eE]" + _QUOTES.format(r"\\", r"\\.")
    ends = []
    for token in re.finditer(f"{escaped}|{quotes}|{_BETWEEN}", text, re.DOTALL):
        if token["open"]:
            line = text.count("\n", 0, token.start()) + 1
            raise error_at(source, line, f"a {token['open']} is never closed. Look for a missing one here or above.")
        if token["end"]:
            ends.append((token.start(), token.end()))
    if not ends:
        starts = r"(?im)\n\s*\n(?=select|with)|\n(?=(?:select|with)\b.*\bfrom\b)"
        ends = [match.span() for match in re.finditer(starts, text)]
    for start, end in zip([0, *(end for _, end in ends)], [*(start for start, _ in ends), len(text)], strict=True):
        sql = text[start:end].lstrip()
        yield end - len(sql), sql.rstrip()


def _numbered(text: str, statements: Iterable[tuple[int, str]]) -> Iterator[LoggedQuery]:
    line, counted = 1, 0
    for offset, sql in statements:
        line, counted = line + text.count("\n", counted, offset), offset
        yield LoggedQuery(sql, f"line {line}")


def _from_csv(text: str, source: str) -> Iterator[LoggedQuery]:
    heading = re.search(r'(?im)^(?:[^\n]*?([,;\t]))? *"?query"? *(?:([,;\t])|$)', text)
    if heading is None:
        raise error_at(source, 1, "it has no column named `query`. Name the one that holds the SQL so.")
    skipped = text.count("\n", 0, heading.start())
    rows = csv.reader(io.StringIO(text[heading.start() :]), delimiter=heading[1] or heading[2] or ",", strict=True)
    try:
        names = [name.strip().lower() for name in next(rows)]
        for cells in rows:
            row = dict(zip(names, cells, strict=False))
            if len(cells) > len(names) and any(cells[len(names) :]):
                raise csv.Error("it has more cells than the heading")
            calls = re.sub(r"\D", "", row.get("calls", ""))[:18]
            yield LoggedQuery(row.get("query", ""), f"line {skipped + rows.line_num}", int(calls or 1))
    except csv.Error as error:
        raise error_at(source, skipped + rows.line_num, f"this is not CSV ({error}). Check its quotes.") from None
