"""The operators and keywords that an expression may hold.

A word is listed only for engines where it is a keyword in that place. Anywhere else, printing it would hand the engine
a name that nobody resolved.
"""

from collections.abc import Mapping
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
POSTGRES_OPERATORS = {
    IS: "ISNULL,NOTNULL,IS UNKNOWN,IS NOT UNKNOWN",
    MATCH: "ILIKE,NOT ILIKE,SIMILAR TO,NOT SIMILAR TO,BETWEEN SYMMETRIC,NOT BETWEEN SYMMETRIC",
    OTHER: "~,!~,~*,!~*,~~,!~~,~~*,!~~*,^@,@>,<@,&&",
    POWER: "^",
    ZONE: "AT TIME ZONE",
}
_POSTFIX_ENDINGS = ("NULL", "TRUE", "FALSE", "UNKNOWN")


@dataclass(frozen=True)
class Operator:
    text: str
    precedence: int

    @property
    def is_postfix(self) -> bool:
        return self.text.endswith(_POSTFIX_ENDINGS)


def operators(*own: Mapping[int, str]) -> dict[str, Operator]:
    """Those of every engine, and these, which are listed by precedence."""
    return {
        text: Operator(text, precedence)
        for table in (_EVERYWHERE, *own)
        for precedence, texts in table.items()
        for text in texts.split(",")
    }


SIGNS = {"NOT": NOT, "-": UNARY, "+": UNARY, "~": UNARY}
CLOCK = word_set("CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP")
UNITS = word_set("YEAR MONTH DAY HOUR MINUTE SECOND")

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

TYPES = word_set(
    "bigint boolean char date decimal double float int integer json numeric real smallint text time varchar"
)
POSTGRES_TYPES = TYPES | word_set(
    "bit bool bpchar bytea character dec float4 float8 int2 int4 int8 interval timestamp timestamptz timetz uuid"
)
TYPE_ENDINGS = ("PRECISION", "VARYING", "WITH TIME ZONE", "WITHOUT TIME ZONE")

RESERVED = word_set(
    """all and as case check collate constraint create default deferrable distinct else except foreign from group having
    in intersect into isnull join limit not notnull null on or order primary references returning select table then to
    union unique using when where"""
)

# A statement that starts with one of these is recognised, and refused, without being parsed.
COMMANDS = word_set(
    """ABORT ALTER ANALYZE ATTACH BEGIN CALL CHECKPOINT CLOSE CLUSTER COMMENT COMMIT COPY CREATE DEALLOCATE DECLARE
    DELETE DESC DESCRIBE DETACH DISCARD DO DROP END EXECUTE EXPLAIN EXPORT FETCH FLUSH FORCE GRANT HANDLER IMPORT
    INSERT INSTALL KILL LISTEN LOAD LOCK MERGE NOTIFY OPTIMIZE PRAGMA PREPARE REFRESH REINDEX RELEASE RENAME REPAIR
    REPLACE RESET REVOKE ROLLBACK SAVEPOINT SET SHOW SHUTDOWN START TRUNCATE UNLOCK UPDATE USE VACUUM"""
)
