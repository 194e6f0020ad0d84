"""Expressions as words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from assistant.explanation import functions
from assistant.explanation.phrases import Composite, bracketed, listed, name_words, quoted
from assistant.explanation.scope import Kind, Scope, has_only
from policy.sql.syntax.nodes import Call, Conversion, DottedName, Operation, Prefix, Word, unwrap

_CONSTANTS = {"NULL": "no value", "TRUE": "true", "FALSE": "false", **functions.CLOCK}
_ARITHMETIC = {"+": "plus", "-": "minus", "*": "times", "/": "divided by", "%": "modulo"}
_DIRECTIONS: dict[Kind, tuple[str, str]] = {
    "number": ("lowest first", "highest first"),
    "text": ("A to Z", "Z to A"),
    "date": ("earliest first", "latest first"),
    "timestamp": ("earliest first", "latest first"),
    "other": ("ascending", "descending"),
}
_NULLS = {"": "", "NULLS FIRST": ", missing values first", "NULLS LAST": ", missing values last"}


@dataclass(frozen=True)
class Values:
    """Expressions hold conditions and queries, whose modules are above this one. So they lend their functions."""

    scope: Scope
    condition: Callable[[exp.Expr, "Values"], str]
    query: Callable[[exp.Expr, Scope], str]
    any_row: Callable[[exp.Expr, Scope], str | None]
    """FROM and WHERE alone, if only they decide whether the query has a row."""

    def words(self, node: exp.Expr) -> str:
        return self._words(unwrap(node)) or self._sql(node)

    def operand(self, node: exp.Expr) -> str:
        return bracketed(self.words(node))

    def kind(self, node: exp.Expr) -> Kind:
        node = unwrap(node)
        name = function_name(node)
        if name in ("min", "max") and len(node.expressions) == 1:
            return self.kind(node.expressions[0])
        if name in ("count", "sum", "avg", "round"):
            return "number"
        if name == "date_trunc":
            return "timestamp"
        return "date" if name == "date" or word(node) == "CURRENT_DATE" else self.scope.kind(node)

    def sort_key(self, ordered: exp.Expr, words: str, kind: Kind) -> str:
        direction = word(ordered.args.get("desc"))
        nulls = _NULLS.get(direction.removeprefix("ASC").removeprefix("DESC").strip())
        if nulls is None:
            return self.scope.sql(ordered)
        return f"{bracketed(words)} ({_DIRECTIONS[kind][direction.startswith('DESC')]}{nulls})"

    def _sql(self, node: exp.Expr) -> str:
        return self.scope.sql(unwrap(node))

    def _words(self, node: exp.Expr) -> str | None:
        match node:
            case DottedName():
                return self.scope.name(node)
            case exp.Literal():
                return quoted(node.name) if node.is_string else node.name
            case Word():
                return _CONSTANTS.get(node.name) or (node.name if is_number(node) else None)
            case exp.Placeholder():
                return f"the asker's {name_words(node.name)}"
            case Prefix() if node.args["operator"] == "-" and is_number(node.this):
                return f"-{node.this.name}"
            case Operation() if word(node.expressions[0]) == "INTERVAL":
                return _interval(node.expressions[1:])
            case Operation() if operators(node) <= _ARITHMETIC.keys() or operators(node) == {"||"}:
                return self._chain(node)
            case Operation() | Prefix():
                condition = self.condition(node, self)
                return None if condition == self._sql(node) else Composite(f"whether {bracketed(condition)}")
            case Conversion():
                return self._cast(node)
            case exp.Case():
                return self._case(node)
            case Call():
                return self._call(function_name(node), node.expressions)
            case exp.Filter():
                condition = self.condition(node.expression.this, self)
                return Composite(f"{self.operand(node.this)}, taking only rows where {condition}")
            case exp.Window():
                return self._window(node)
            case exp.Query():
                return Composite(self.query(node, self.scope))
        return None

    def _chain(self, node: exp.Expr) -> str | None:
        first, *rest = node.expressions
        for part in node.expressions:
            is_chain = isinstance(part, Operation) and word(part.expressions[0]) != "INTERVAL"
            # Engines differ on how tightly anything but arithmetic binds.
            if is_chain and not (operators(node) | operators(part)) <= _ARITHMETIC.keys():
                return None
        steps = (
            f" {_ARITHMETIC.get(operator.name, 'followed by')} {self.operand(operand)}"
            for operator, operand in zip(rest[::2], rest[1::2], strict=True)
        )
        return Composite(self.operand(first) + "".join(steps))

    def _cast(self, node: exp.Expr) -> str | None:
        to, text = node.args["to"].name, text_of(node.this)
        if node.args["form"] == "TRY_CAST":
            return None
        if to in ("DATE", "TIMESTAMP") and self.scope.catalog.rules.has_time_types:
            if text and (to == "TIMESTAMP" or len(text) == len("2025-01-31")):
                return quoted(text)
            if to == "DATE":
                return f"the date of {self.operand(node.this)}"
        return Composite(f"{self.operand(node.this)} as {functions.CASTS.get(to, f'`{to}`')}")

    def _case(self, node: exp.Expr) -> str | None:
        if node.this and node.this.find(exp.Case):  # it is told once for each branch, so nesting would multiply it
            return None

        def test(branch: exp.Expr) -> exp.Expr:
            if node.this is None:
                return unwrap(branch.this)
            sides = [exp.Paren(this=side.copy()) for side in (node.this, branch.this)]
            return Operation(expressions=[sides[0], Word(this="="), sides[1]])

        return self._choice([(test(branch), branch.args["true"]) for branch in node.args["ifs"]], node.args["default"])

    def _choice(self, branches: Sequence[tuple[exp.Expr, exp.Expr]], default: exp.Expr | None) -> str:
        told = (f"if {self.condition(test, self)} then {self.operand(result)}" for test, result in branches)
        return Composite(f"{', else '.join(told)}, otherwise {self.operand(default) if default else 'no value'}")

    def _call(self, name: str, arguments: Sequence[exp.Expr]) -> str | None:
        if len(arguments) == 1 and (name == "count" or name in functions.AGGREGATES):
            return self._aggregate(name, arguments[0])
        if name in ("if", "iif") and len(arguments) == 3:
            return self._choice([(arguments[0], arguments[1])], arguments[2])
        if name == "date" and list(map(text_of, arguments)) == ["now"]:
            return "today"
        if name in ("substr", "substring") and len(arguments) == 3:
            start, length = (int(number) if number.isdecimal() else 0 for number in map(word, arguments[1:]))
            told = f"the characters {start} to {start + length - 1} of {self.operand(arguments[0])}"
            return told if start and length else None
        if part := self._date_part(name, arguments):
            return part
        if any(map(_has_keywords, arguments)):
            return None
        if template := functions.PREFIXED.get((name, len(arguments))):
            return template.format(*map(self.operand, arguments))
        template = functions.COMPOSITE.get((name, len(arguments)))
        return Composite(template.format(*map(self.operand, arguments))) if template else None

    def _aggregate(self, name: str, argument: exp.Expr) -> str | None:
        if name == "count" and (word(argument) == "*" or is_number(argument)):
            return "the number of rows"
        parts = argument.expressions if isinstance(argument, Operation) else []
        is_distinct = len(parts) == 2 and word(parts[0]) == "DISTINCT"
        if is_distinct:
            argument = parts[1]
        elif _has_keywords(argument):
            return None
        words = replace(self, scope=replace(self.scope, aliases_compete=False)).operand(argument)
        if name == "count":
            return f"the number of different values of {words}" if is_distinct else f"the count of {words}"
        is_time = self.kind(argument) in ("date", "timestamp")
        adjective = (functions.TIME_AGGREGATES.get(name) if is_time else None) or functions.AGGREGATES[name]
        if is_distinct:
            return f"the {adjective} of the different values of {words}"
        is_plain = isinstance(argument, DottedName) and not words.startswith(("the ", "(", "`"))
        return f"the {adjective} {words}" if is_plain and adjective not in words else f"the {adjective} of {words}"

    def _date_part(self, name: str, arguments: Sequence[exp.Expr]) -> str | None:
        if name == "extract" and len(parts := arguments[0].expressions) == 3:
            unit, value = word(parts[0]).lower(), parts[2]
        elif len(arguments) == 2:
            constant, value = reversed(arguments) if text_of(arguments[1]) and not text_of(arguments[0]) else arguments
            if template := functions.DATE_FORMATS.get(name, {}).get(text_of(constant)):
                return template.format(self.operand(value))
            unit = text_of(constant).lower()
        else:
            return None
        if name == "date_trunc" and unit in functions.PERIODS:
            return f"{functions.PERIOD_START}{unit} of {self.operand(value)}"
        if name in ("extract", "date_part") and unit in functions.PERIODS and (unit, 1) in functions.PREFIXED:
            return functions.PREFIXED[unit, 1].format(self.operand(value))
        return None

    def _window(self, node: exp.Expr) -> str | None:
        if not has_only(node, "this", "over", "partition_by", "order", "spec"):
            return None
        name, arguments = function_name(node.this), node.this.expressions
        order, frame, partition = (node.args.get(key) for key in ("order", "spec", "partition_by"))
        keys = (
            [self.sort_key(key, self.words(key.this), self.kind(key.this)) for key in order.expressions]
            if order
            else []
        )
        by = f" by {', then '.join(keys)}" if keys else ""
        within = f" with the same {listed(map(self.operand, partition))}" if partition else ""
        if name in functions.RANKS and not (frame or arguments):
            return Composite(f"{functions.RANKS[name]}{by} among all rows{within}")
        if name in functions.NEIGHBOURS and len(arguments) == 1 and not (frame or _has_keywords(arguments[0])):
            row = f"the {functions.NEIGHBOURS[name]} row{within}"
            return Composite(f"{self.operand(arguments[0])} in {row}{by and ','}{by}")
        if (name != "count" and name not in functions.AGGREGATES) or not (total := self._words(node.this)):
            return None
        if frame:
            return Composite(f"{total} over {self.scope.sql(frame)} of all rows{within}{by and ','}{by}")
        return Composite(f"{total} over all rows{within}{by and ' up to this one and its ties,'}{by}")


def word(node: exp.Expr | None) -> str:
    """The keyword, operator or number that it is, if any."""
    return node.name if isinstance(node, Word) else ""


def text_of(node: exp.Expr) -> str:
    return node.name if isinstance(node, exp.Literal) and node.is_string else ""


def is_number(node: exp.Expr) -> bool:
    return isinstance(node, Word | exp.Literal) and not node.is_string and node.name.replace(".", "").isdecimal()


def function_name(node: exp.Expr) -> str:
    """Empty for a name with a schema, which may be anybody's function."""
    is_plain = isinstance(node, Call) and len(node.this.expressions) == 1 and has_only(node, "this", "expressions")
    return node.function if is_plain and isinstance(node, Call) else ""


def operators(node: exp.Expr) -> set[str]:
    """What stands between an Operation's operands. Anything but a binary operator is there as ""."""
    parts = node.expressions
    return {word(part) for part in parts[1::2]} if len(parts) % 2 else {""}


def _has_keywords(argument: exp.Expr) -> bool:
    """As in `DISTINCT x`, `x ORDER BY y` or `BOTH 'x' FROM y`."""
    keywords = ("DISTINCT", "ALL", "BOTH", "LEADING", "TRAILING", "FROM", "IGNORE NULLS", "RESPECT NULLS")
    parts = argument.expressions if isinstance(argument, Operation) else []
    return any(word(part) in keywords or isinstance(part, exp.Order) for part in parts)


def _interval(parts: Sequence[exp.Expr]) -> str | None:
    amount, *unit = parts
    text = " ".join([text_of(amount) or word(amount), *map(word, unit)]).lower()
    number, _, period = text.partition(" ")
    if not number.isdecimal() or (period := period.removesuffix("s")) not in functions.PERIODS:
        return None
    return f"{number} {period}{'' if number == '1' else 's'}"
