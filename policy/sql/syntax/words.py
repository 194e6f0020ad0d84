"""The operators and keywords that an expression may hold.

A word is listed only for engines where it is a keyword in that place. Anywhere else, printing it would hand the engine
a name that nobody resolved.
"""

from dataclasses import dataclass


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Precedence is PostgreSQL's. It shapes the tree, and so DuckDB's column labels, but never the printed order.
OR, AND, NOT, IS, COMPARISON, MATCH, OTHER, SUM, PRODUCT, POWER, ZONE, COLLATE, UNARY = range(13)

_EVERYWHERE = {
    OR: "OR",
    AND: "AND",
    IS: "IS NULL,IS NOT NULL,IS TRUE,IS NOT TRUE,IS FALSE,IS NOT FALSE,IS DISTINCT FROM,IS NOT DISTINCT FROM",
    COMPARISON: "=,<>,!=,<,<=,>,>=",
    MATCH: "IN,NOT IN,BETWEEN,NOT BETWEEN,LIKE,NOT LIKE,ESCAPE",
    OTHER: "||,&,|,<<,>>,->,->>",
    SUM: "+,-",
    PRODUCT: "*,/,%",
    COLLATE: "COLLATE",
}
_POSTGRES_FAMILY = {
    IS: "ISNULL,NOTNULL,IS UNKNOWN,IS NOT UNKNOWN",
    MATCH: "ILIKE,NOT ILIKE,SIMILAR TO,NOT SIMILAR TO,BETWEEN SYMMETRIC,NOT BETWEEN SYMMETRIC",
    OTHER: "~,!~,~*,!~*,~~,!~~,~~*,!~~*,^@,@>,<@,&&",
    POWER: "^",
    ZONE: "AT TIME ZONE",
}
_OPERATORS = {
    "postgres": (_POSTGRES_FAMILY, {MATCH: "OVERLAPS", OTHER: "#,#>,#>>,#-,?,?|,?&,@@,@?,-|-"}),
    "duckdb": (_POSTGRES_FAMILY, {COMPARISON: "==", MATCH: "GLOB", PRODUCT: "//", POWER: "**"}),
    "sqlite": (
        {
            IS: "ISNULL,NOTNULL,NOT NULL,IS,IS NOT",
            COMPARISON: "==",
            MATCH: "GLOB,NOT GLOB,REGEXP,NOT REGEXP",
        },
    ),
    "mysql": (
        {
            OR: "XOR,||",
            AND: "&&",
            IS: "IS UNKNOWN,IS NOT UNKNOWN",
            COMPARISON: "<=>",
            MATCH: "REGEXP,NOT REGEXP,RLIKE,NOT RLIKE,SOUNDS LIKE",
            PRODUCT: "DIV,MOD",
            POWER: "^",
        },
    ),
}
_POSTFIX_ENDINGS = ("NULL", "TRUE", "FALSE", "UNKNOWN")


@dataclass(frozen=True)
class Operator:
    text: str
    precedence: int

    @property
    def is_postfix(self) -> bool:
        return self.text.endswith(_POSTFIX_ENDINGS)


OPERATORS = {
    dialect: {
        text: Operator(text, precedence)
        for table in (_EVERYWHERE, *tables)
        for precedence, texts in table.items()
        for text in texts.split(",")
    }
    for dialect, tables in _OPERATORS.items()
}

_SIGNS = {"NOT": NOT, "-": UNARY, "+": UNARY, "~": UNARY}
PREFIXES = {"postgres": _SIGNS, "duckdb": _SIGNS, "sqlite": _SIGNS, "mysql": {**_SIGNS, "!": UNARY, "BINARY": UNARY}}

_CLOCK = frozenset({"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"})
_LOCAL_CLOCK = _CLOCK | {"LOCALTIME", "LOCALTIMESTAMP"}
CLOCK = {"postgres": _LOCAL_CLOCK, "duckdb": _LOCAL_CLOCK, "mysql": _LOCAL_CLOCK, "sqlite": _CLOCK}

_UNITS = "YEAR MONTH DAY HOUR MINUTE SECOND"
_MORE_UNITS = f"{_UNITS} QUARTER WEEK MICROSECOND"
INTERVAL_UNITS = {
    "postgres": word_set(_UNITS),
    "duckdb": frozenset(unit + s for unit in f"{_MORE_UNITS} MILLISECOND DECADE".split() for s in ("", "S")),
    "mysql": word_set(f"{_MORE_UNITS} YEAR_MONTH DAY_HOUR DAY_MINUTE DAY_SECOND HOUR_MINUTE HOUR_SECOND MINUTE_SECOND"),
    "sqlite": frozenset[str](),
}

# Keywords that stand between a function's arguments, as in SUBSTRING(x FROM 1 FOR 2).
SEPARATORS = {
    "substring": ("FROM", "FOR"),
    "substr": ("FROM", "FOR"),
    "trim": ("FROM",),
    "extract": ("FROM",),
    "position": ("IN",),
    "overlay": ("PLACING", "FROM", "FOR"),
    "group_concat": ("SEPARATOR",),
}

_TYPES = "bigint boolean char date decimal double float int integer json numeric real smallint text time varchar"
_POSTGRES_TYPES = f"""{_TYPES} bit bool bpchar bytea character dec float4 float8 int2 int4 int8 interval timestamp
    timestamptz timetz uuid"""
TYPES = {
    "postgres": word_set(f"""{_POSTGRES_TYPES} cidr daterange inet int4range int8range jsonb jsonpath money numrange
    tsquery tsrange tstzrange tsvector"""),
    "duckdb": word_set(f"""{_POSTGRES_TYPES} blob datetime hugeint signed string timestamp_ms timestamp_ns timestamp_s
    tinyint map struct ubigint uhugeint uinteger usmallint utinyint"""),
    "mysql": word_set(f"{_TYPES} binary character datetime nchar signed timestamp unsigned year"),
}
TYPE_ENDINGS = ("PRECISION", "VARYING", "WITH TIME ZONE", "WITHOUT TIME ZONE")

# Types that may stand before a string, as in DATE '2025-01-01'.
LITERAL_TYPES = {
    **TYPES,
    "duckdb": TYPES["duckdb"] - {"map", "struct"},
    "mysql": frozenset({"date", "time", "timestamp"}),
    "sqlite": frozenset[str](),
}

# A statement that starts with one of these is recognised, and refused, without being parsed.
COMMANDS = word_set(
    """ABORT ALTER ANALYZE ATTACH BEGIN CALL CHECKPOINT CLOSE CLUSTER COMMENT COMMIT COPY CREATE DEALLOCATE DECLARE
    DELETE DESC DESCRIBE DETACH DISCARD DO DROP END EXECUTE EXPLAIN EXPORT FETCH FLUSH FORCE GRANT HANDLER IMPORT
    INSERT INSTALL KILL LISTEN LOAD LOCK MERGE NOTIFY OPTIMIZE PRAGMA PREPARE REFRESH REINDEX RELEASE RENAME REPAIR
    REPLACE RESET REVOKE ROLLBACK SAVEPOINT SET SHOW SHUTDOWN START TRUNCATE UNLOCK UPDATE USE VACUUM"""
)
