"""What sort of value a resolved expression has, as far as the catalog and the text tell."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.catalog import Column
from policy.dialects import Dialect, ValueKind, words
from policy.dialects.words import word_set
from policy.sql.resolve.scope import OutputColumn, SourceColumn
from policy.sql.syntax.nodes import Call, Collation, Conversion, Items, Membership, Operation, Prefix, Word

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver


NUMERIC = frozenset({ValueKind.NUMBER, ValueKind.BOOLEAN, ValueKind.FLAG, ValueKind.BITS})

_TYPES = {
    **dict.fromkeys(word_set("enum set binary varbinary tinyblob mediumblob longblob"), ValueKind.TEXT),
    **dict.fromkeys(word_set("bool boolean"), ValueKind.BOOLEAN),
    **dict.fromkeys(
        word_set("date datetime timestamp timestamptz timestamp_s timestamp_ms timestamp_ns"), ValueKind.DATE
    ),
    **dict.fromkeys(word_set("time timetz"), ValueKind.TIME),
    **dict.fromkeys(word_set("signed unsigned dec year"), ValueKind.NUMBER),
}

TAKE_TEXT = word_set("btrim concat concat_ws lcase lower ltrim replace reverse rtrim trim ucase upper")
TAKE_NUMBERS = word_set("""abs acos asin atan atan2 avg bit_and bit_or bit_xor ceil ceiling cos cot degrees exp floor ln
    log log10 log2 mod pow power radians round sign sin sqrt sum tan truncate""")
# Each gives one of its arguments from the first of these positions to the second.
_CHOICES = {
    **dict.fromkeys(word_set("coalesce greatest ifnull least max min"), slice(None)),
    **dict.fromkeys(word_set("all any any_value first_value lag last_value lead nth_value nullif some"), slice(1)),
    **dict.fromkeys(word_set("if iif"), slice(1, None)),
    "unnest": slice(1),
}
_BITWISE = ("&", "|", "<<", ">>")
_RESULTS = {
    **dict.fromkeys(("||", "#>>", "->>"), ValueKind.TEXT),
    **dict.fromkeys(_BITWISE, ValueKind.NUMBER),
    **dict.fromkeys(TAKE_TEXT, ValueKind.TEXT),
    **dict.fromkeys(TAKE_NUMBERS, ValueKind.NUMBER),
    **dict.fromkeys(
        word_set("""bin char chr conv date_format dayname elt format from_base64 group_concat hex initcap insert
        json_extract_path_text json_extract_string json_quote json_type json_unquote jsonb_extract_path_text left lpad
        md5 mid monthname oct printf quote regexp_extract regexp_replace regexp_substr repeat right rpad sha1 sha2
        soundex space split_part strftime string_agg substr substring substring_index time_format to_base64 to_char
        translate typeof unhex"""),
        ValueKind.TEXT,
    ),
    **dict.fromkeys(
        word_set("""ascii bit_count bit_length char_length character_length count crc32 date_diff date_part datediff day
        dayofmonth dayofweek dayofyear dense_rank extract field hour json_array_length json_depth json_length julianday
        len length microsecond minute month ntile octet_length ord period_add period_diff pi quarter rand rank
        regexp_instr row_number second strcmp time_to_sec timestampdiff to_days to_seconds total unicode unix_timestamp
        unixepoch week weekday weekofyear year yearweek"""),
        ValueKind.NUMBER,
    ),
    **dict.fromkeys(
        word_set("""exists find_in_set instr isnull json_contains json_contains_path json_valid locate position
        strpos"""),
        ValueKind.FLAG,
    ),
    **dict.fromkeys(
        word_set("""adddate convert_tz curdate date date_add date_sub date_trunc datetime from_days from_unixtime
        last_day make_date makedate now str_to_date subdate sysdate timestamp timestampadd to_date to_timestamp today
        utc_date utc_timestamp"""),
        ValueKind.DATE,
    ),
    **dict.fromkeys(word_set("curtime maketime sec_to_time time timediff utc_time"), ValueKind.TIME),
}


def of_type(name: str, dialect: Dialect) -> ValueKind:
    name = name.lower().replace("[]", "")
    if name.startswith(dialect.flag_types):
        return ValueKind.FLAG
    column = Column("", name)
    if column.holds_text or column.holds_numbers:
        return ValueKind.TEXT if column.holds_text else ValueKind.NUMBER
    base = re.split(r"\W", name)[0]
    return dialect.type_kinds.get(base) or _TYPES.get(base, ValueKind.UNKNOWN)


def common(kinds: Iterable[ValueKind | None]) -> ValueKind | None:
    """The kind of a value that may be any of these. None is the kind of NULL and of an attribute, which fit all."""
    known = {kind for kind in kinds if kind}
    if len(known) < 2:
        return next(iter(known), None)
    if known <= NUMERIC:
        return ValueKind.NUMBER if ValueKind.NUMBER in known else ValueKind.FLAG
    return ValueKind.DATE if known == {ValueKind.TEXT, ValueKind.DATE} else ValueKind.UNKNOWN


def definitions(r: "Resolver", target: SourceColumn | OutputColumn) -> Iterator[Column | exp.Expr | None]:
    """The columns and expressions from which a name gets its values. None stands for any that cannot be traced."""
    pending = [target]
    while pending:
        r.budget.spend(1)
        item = pending.pop()
        if isinstance(item, OutputColumn):
            pending += item.twins
        if item.copy_of:
            pending.append(item.copy_of)
        elif isinstance(item, OutputColumn):
            yield item.node
        elif item.parts:
            pending += item.parts
        else:
            yield item.base[0].column(item.base[1]) if item.base else None


def operator_of(r: "Resolver", node: exp.Expr) -> words.Operator | None:
    """The first of an operation's operators, which all have one precedence."""
    second = node.expressions[1] if isinstance(node, Operation) and len(node.expressions) > 1 else None
    text = "IN" if isinstance(second, Membership) else "COLLATE" if isinstance(second, Collation) else None
    return r.dialect.operators.get(second.name if isinstance(second, Word) else text or "")


def operands(r: "Resolver", node: exp.Expr) -> list[exp.Expr]:
    operators = r.dialect.operators
    return [part for part in node.expressions if not (isinstance(part, Word) and part.name in operators)]


def is_arithmetic(operator: words.Operator) -> bool:
    return words.SUM <= operator.precedence <= words.POWER or operator.text in _BITWISE


def is_interval(node: exp.Expr) -> bool:
    return isinstance(node, Operation) and isinstance(first := node.expressions[0], Word) and first.name == "INTERVAL"


def choices(node: exp.Expr) -> list[exp.Expr]:
    """The expressions of which this one takes a value as it is."""
    match node:
        case exp.Paren() | exp.Window() | exp.Filter():
            return [node.this]
        case exp.Case():
            return [branch.args["true"] for branch in node.args["ifs"]] + list(filter(None, [node.args.get("default")]))
        case Items() | Membership():
            return node.expressions
        case Call() if node.function in _CHOICES:
            return node.expressions[_CHOICES[node.function]]
        case Operation() if isinstance(node.expressions[-1], Collation):
            return node.expressions[:1]
    return []


class KindInference:
    """For one statement that `r` has resolved."""

    def __init__(self, r: "Resolver") -> None:
        self._r = r
        self._known: dict[tuple[int, int], ValueKind | None] = {}

    def of(self, node: exp.Expr, position: int = 0) -> ValueKind | None:
        """`position` picks a column, where the expression is a row or a query."""
        self._r.budget.spend(1)
        key = id(node), position
        if key not in self._known:
            self._known[key] = None  # what a recursive CTE reads of itself adds nothing
            self._known[key] = self._infer(node, position)
        return self._known[key]

    def of_target(self, target: SourceColumn | OutputColumn) -> ValueKind | None:
        return common(map(self._of_definition, definitions(self._r, target)))

    def _of_definition(self, definition: Column | exp.Expr | None) -> ValueKind | None:
        if isinstance(definition, Column):
            return of_type(definition.type, self._r.dialect)
        return ValueKind.UNKNOWN if definition is None else self.of(definition)

    def _infer(self, node: exp.Expr, position: int) -> ValueKind | None:
        dialect = self._r.dialect
        if options := choices(node):
            return common(self.of(option, position) for option in options)
        if targets := self._r.targets.get(id(node)):
            return self.of_target(targets[position]) if position < len(targets) else ValueKind.UNKNOWN
        match node:
            case exp.Placeholder():
                return None
            case exp.Literal():
                return ValueKind.TEXT
            case exp.Tuple() if position < len(node.expressions):
                return self.of(node.expressions[position])
            case Word():
                return _of_word(node.name)
            case Conversion():
                return of_type(node.args["to"].name, dialect)
            case Prefix():
                return {"NOT": ValueKind.BOOLEAN, "!": ValueKind.BOOLEAN, "BINARY": ValueKind.TEXT}.get(
                    node.text("operator"), ValueKind.NUMBER
                )
            case Call() if node.function in dialect.type_arguments and node.expressions:
                return of_type(node.expressions[-1].name, dialect)
            case Call():
                return dialect.result_kinds.get(node.function) or _RESULTS.get(node.function, ValueKind.UNKNOWN)
            case Operation() if operator := operator_of(self._r, node):
                return self._of_operation(node, operator)
        return ValueKind.UNKNOWN

    def _of_operation(self, node: exp.Expr, operator: words.Operator) -> ValueKind:
        dialect = self._r.dialect
        if operator.precedence <= words.MATCH:
            return ValueKind.BOOLEAN
        if operator.precedence == words.OTHER:
            last = node.expressions[-2].name
            return dialect.result_kinds.get(last) or _RESULTS.get(last, ValueKind.UNKNOWN)
        if not is_arithmetic(operator):
            return ValueKind.UNKNOWN
        parts = operands(self._r, node)
        if dialect.coerces_operands:
            return ValueKind.DATE if any(map(is_interval, parts)) else ValueKind.NUMBER
        return ValueKind.NUMBER if common(map(self.of, parts)) in NUMERIC else ValueKind.UNKNOWN


def _of_word(text: str) -> ValueKind | None:
    if text == "NULL":
        return None
    if text in ("TRUE", "FALSE", "0", "1"):
        return ValueKind.FLAG if text.isdecimal() else ValueKind.BOOLEAN
    if text.startswith(("CURRENT_", "LOCAL")):
        return ValueKind.DATE if "DATE" in text or "STAMP" in text else ValueKind.TIME
    return ValueKind.NUMBER if re.fullmatch(r"[\d.]+([eE].*)?", text) else ValueKind.UNKNOWN
