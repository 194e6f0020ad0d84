"""Statements built to cost the guard as much time or memory as they can. Most come as close to a limit as fits."""

from functools import cache

from policy import Catalog, Guard, Policy
from policy.sql.limits import MAX_BRACKET_DEPTH, MAX_CHARACTERS, MAX_DEPTH, MAX_TOKENS

_DDL = f"""CREATE TABLE t (a INTEGER, b INTEGER); CREATE TABLE secret (a INTEGER);
CREATE TABLE wide ({", ".join(f"c{n} INTEGER" for n in range(1500))});
CREATE TABLE closed ({", ".join(f"c{n} INTEGER" for n in range(1500))});
CREATE TABLE mine ({", ".join(f"c{n} INTEGER" for n in range(200))})"""
_POLICY = f"""version: 1
roles:
  r:
    tables:
      t: "*"
      wide: "*"
      closed: [c0]
      mine: {{columns: "*", rows: c0 IN (:ids), masks: {{{", ".join(f"c{n}: nullify" for n in range(1, 200))}}}}}
"""
_ATTRIBUTES = {"ids": list(range(10_000))}
_DEEP = MAX_DEPTH - 2


@cache
def clearance(dialect):
    return Guard(Catalog.from_ddl(_DDL, dialect), Policy.from_yaml(_POLICY)).clearance(["r"], _ATTRIBUTES)


def _nested(around, depth, core="1"):
    before, after = around.split("{}")
    return before * depth + core + after * depth


def _many(piece, tokens, between=""):
    """As many copies as the limits let through. `piece` has this many tokens, and @ in it is the copy's number."""
    copies = min((MAX_TOKENS - 1000) // tokens, (MAX_CHARACTERS - 3000) // len(piece.replace("@", "1234") + between))
    return between.join(piece.replace("@", str(n)) for n in range(copies))


def _chain(first, step, length, between=", "):
    return between.join([first, *(step.format(n=n + 1, last=n) for n in range(length))])


_SUM = _many("1", 2, "+")

# Each is refused in every dialect, for the reason given.
PAST_A_LIMIT = {
    "10 MB of text": ("too_large", "SELECT '" + "x" * 10_000_000 + "'"),
    "too many tokens": ("too_large", "SELECT " + "1," * 45_000 + "1"),
    "40,000 parentheses": ("too_large", "SELECT " + _nested("({})", 40_000)),
    "10,000 subqueries": ("too_large", _nested("SELECT ({})", 10_000)),
    "5,000 subqueries": ("too_complex", _nested("SELECT ({})", 5000)),
    "one parenthesis too many": ("too_complex", "SELECT " + _nested("({})", MAX_DEPTH + 1)),
    "one CASE too many": ("too_complex", "SELECT " + _nested("CASE WHEN a THEN {} END", MAX_DEPTH + 1) + " FROM t"),
    "15,000 NOTs": ("too_complex", "SELECT " + "NOT " * 15_000 + "1"),
    "25 JOINs without ON": ("too_complex", "SELECT 1 FROM t" + " JOIN t" * 25),
    "3,000 JOINs without ON": ("too_complex", "SELECT 1 FROM t" + " JOIN t" * 3000),
    "a star that doubles": (
        "too_complex",
        "WITH " + _chain("q0 AS (SELECT * FROM t)", "q{n} AS (SELECT *, * FROM q{last})", 40) + " SELECT 1",
    ),
    "stars over a wide table": ("too_complex", f"SELECT {'*, ' * 9000}1 FROM wide"),
    "a wide table many times": ("too_complex", f"SELECT 1 FROM {_many('wide w@', 3, ',')}"),
    "a long filter many times": ("too_complex", f"SELECT 1 FROM {_many('mine m@', 3, ',')}"),
    "a long attribute many times": ("too_complex", f"SELECT 1 FROM t WHERE {_many('a IN (:ids)', 7, ' OR ')}"),
}

# Each gets one verdict or another, by dialect.
COSTLY = {
    "25 ARRAYs": "SELECT " + _nested("ARRAY[{}]", 25),
    "ARRAYs at the limit": "SELECT " + _nested("ARRAY[{}]", MAX_BRACKET_DEPTH, _SUM),
    "comprehensions": "SELECT " + _nested("[x FOR x IN {} IF x]", MAX_BRACKET_DEPTH, _SUM),
    "a long sum": f"SELECT {_SUM}",
    "a long sum before JOINs without ON": f"SELECT {_SUM} FROM t" + " JOIN t" * 25,
    "a long sum in subqueries": _nested("SELECT ({})", _DEEP, f"SELECT {_SUM}"),
    "a long sum in calls": "SELECT " + _nested("abs({})", _DEEP, _SUM),
    "a long sum in CASE subjects": "SELECT " + _nested("CASE {} WHEN 1 THEN 1 WHEN 2 THEN 2 END", _DEEP, _SUM),
    "a long sum in unnests": _nested("SELECT 1 FROM unnest(({}), 1)", _DEEP // 2, f"SELECT {_SUM}"),
    "a long sum in LIMITs": _nested("SELECT 1 FROM t LIMIT ({})", _DEEP, f"SELECT {_SUM}"),
    "a long sum in UNIONs' keys": _nested("SELECT 1 UNION SELECT 1 ORDER BY ({})", _DEEP, f"SELECT {_SUM}"),
    "a long sum for each column": f"SELECT COLUMNS(*) + {_SUM} FROM wide",
    "a long text in subqueries": _nested("SELECT ({})", _DEEP, f"SELECT '{'é' * 98_000}'"),
    "nested LIMITs": _nested("SELECT 1 FROM t LIMIT ({})", _DEEP, "SELECT 1"),
    "nested joins": "SELECT 1 FROM " + _nested("(t JOIN {} ON 1 = 1)", _DEEP, "t"),
    "nested types": "SELECT " + _nested("CAST(DATE({}) AS DATE)", _DEEP // 2),
    "nested rows": "SELECT " + _nested("(1, {})", _DEEP),
    "many columns": f"SELECT {_many('a', 2, ',')} FROM t",
    "many names": f"SELECT {_many('c1499', 2, '+')} FROM wide",
    "many short names": f"SELECT {_many('a', 2, '+')} FROM t",
    "many calls": f"SELECT {_many('ln(a)', 5, '+')} FROM t",
    "many casts": f"SELECT a{_many('::int', 2)} FROM t",
    "many subscripts": f"SELECT a{_many('[1]', 3)} FROM t",
    "many dots": f"SELECT {_many('a', 2, '.')} FROM t",
    "many methods": f"SELECT a{_many('.abs()', 4)} FROM t",
    "many unknown names": f"SELECT {_many('x@', 2, '+')} FROM wide",
    "one unknown name many times": f"SELECT {_many('x', 2, '+')} FROM wide",
    "one unknown function many times": f"SELECT {_many('f()', 4, '+')}",
    "many unknown tables": f"SELECT 1 FROM {_many('x@', 2, ',')}",
    "many unknown attributes": f"SELECT {_many(':x@', 3, '+')}",
    "many withheld columns": _many("SELECT * FROM closed", 6, " UNION "),
    "many masked columns": _many("SELECT * FROM mine", 6, " UNION "),
    "withheld columns, within the limits": " UNION ".join(["SELECT * FROM closed"] * 9),
    "many UNIONs": _many("SELECT a FROM t", 5, " UNION "),
    "many subqueries": f"SELECT {_many('(SELECT 1)', 5, '+')}",
    "many CTEs": "WITH " + _chain("q0 AS (SELECT 1 a)", "q{n} AS (SELECT a FROM q{last})", 2500) + " SELECT 1",
    "CTEs that look ahead": "WITH RECURSIVE "
    + _chain("z AS (SELECT 1)", "q{last} AS (SELECT 1 FROM q{n})", 900)
    + " SELECT 1",
    "many joins": f"SELECT 1 FROM t {_many('JOIN t t@ USING (a)', 7, ' ')}",
    "many full joins": f"SELECT a FROM t {_many('NATURAL FULL JOIN t t@', 5, ' ')}",
    "many rows": f"SELECT 1 FROM (VALUES {_many('(1)', 4, ',')}) v",
    "many keys": f"SELECT * FROM wide ORDER BY {_many('c1499', 2, ',')}",
    "many groups": f"SELECT * FROM wide GROUP BY {_many('1', 2, ',')}",
    "many keys of a UNION": f"SELECT a + 1 FROM t UNION SELECT 1 ORDER BY {_many('-a', 3, ',')}",
    "many windows": f"SELECT {_many('sum(a) OVER (ORDER BY a)', 10, '+')} FROM t",
    "many whole rows": f"SELECT {_many('wide', 2, '+')} FROM wide",
    "an alias that doubles": "SELECT " + _chain("a AS x0", "x{last} + x{last} AS x{n}", 60) + " FROM t",
    "many patterns": f"SELECT {_many('''COLUMNS('(.*.*)*.?1499$')''', 5, ',')} FROM wide",
    "a pattern that backtracks": f"SELECT COLUMNS('^(a|a?)+$') FROM (SELECT 1 AS {'a' * 60}b)",
    "many pivots": f"SELECT 1 FROM wide {_many('UNPIVOT (v@ FOR k@ IN (c@))', 10, ' ')}",
    "many dollar signs": f"SELECT {_many('$a@', 2, ' ')}",
    "many open comments": f"SELECT {_many('/*', 1, ' ')}",
    "many comments": f"SELECT 1 {_many('/**/', 1)}",
    "many hints": f"SELECT {_many('/*+ a */', 1)} 1",
    "many commands": _many("BEGIN SHOW", 2, " "),
    "many strings": f"SELECT {_many(''' 'a' ''', 1)}",
    "a long name": f"SELECT {'a' * 99_000} FROM wide",
    "a long number": f"SELECT {'9' * 99_000}",
    "a long hexadecimal number": f"SELECT 0x{'f' * 99_000}",
    "long white space": f"SELECT a FROM t GROUP{' ' * 99_000}",
}
