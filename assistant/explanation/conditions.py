"""Conditions as words."""

import re
from collections.abc import Iterator, Sequence

from sqlglot import exp

from assistant.explanation.phrases import Composite, bracketed, listed, quoted
from assistant.explanation.values import Values, function_name, operators, text_of, word
from policy.dialects import words as precedence
from policy.sql.syntax.nodes import Conversion, DottedName, Membership, Operation, Prefix, unwrap

_COMPARISONS = {
    "=": "is",
    "<>": "is not",
    "!=": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
}
_TIME_COMPARISONS = _COMPARISONS | {"<": "is before", "<=": "is not after", ">": "is after", ">=": "is on or after"}
_TESTS = {
    "IS NULL": "has no value",
    "IS NOT NULL": "has a value",
    "IS TRUE": "is true",
    "IS FALSE": "is false",
    "IS NOT TRUE": "is false or has no value",
    "IS NOT FALSE": "is true or has no value",
}
_PATTERNS = {
    ("%", "%"): ("contains", "does not contain"),
    ("", "%"): ("starts with", "does not start with"),
    ("%", ""): ("ends with", "does not end with"),
}
_PLAIN_PATTERN = re.compile(r"(%?)([^%_\\]+)(%?)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def condition(node: exp.Expr, values: Values) -> str:
    node = unwrap(node)
    if isinstance(node, Operation) and operators(node) in ({"AND"}, {"OR"}):
        return all_or_any(node.expressions[::2], word(node.expressions[1]).lower(), values)
    if isinstance(node, Prefix) and node.args["operator"] == "NOT":
        return _exists(unwrap(node.this), values, "no") or f"it is false that ({condition(node.this, values)})"
    if isinstance(node, DottedName):
        return f"{values.operand(node)} is true"
    told = _predicate(node.expressions, values) if isinstance(node, Operation) else _exists(node, values, "a")
    return told or values.scope.sql(node)


def all_or_any(nodes: Sequence[exp.Expr], conjunction: str, values: Values) -> str:
    told = [condition(node, values) for node in nodes]
    return Composite(f" {conjunction} ".join(map(bracketed, told))) if len(told) > 1 else told[0]


def conjuncts(node: exp.Expr) -> Iterator[exp.Expr]:
    node = unwrap(node)
    if isinstance(node, Operation) and operators(node) == {"AND"}:
        for part in node.expressions[::2]:
            yield from conjuncts(part)
    else:
        yield node


def _exists(node: exp.Expr, values: Values, article: str) -> str | None:
    if function_name(node) != "exists" or len(node.expressions) != 1:
        return None
    query = node.expressions[0]
    return f"there is {article} row in ({values.any_row(query, values.scope) or values.query(query, values.scope)})"


def _predicate(parts: Sequence[exp.Expr], values: Values) -> str | None:
    left, test, *rest = parts
    operator = word(test)
    if not all(_binds_tightly(part, values) for part in parts):
        return None
    if isinstance(test, Membership) and not rest and test.expressions:
        verb = _membership(left, test, values)
    elif operator in _TESTS and not rest:
        verb = _TESTS[operator]
    elif operator in _COMPARISONS and len(rest) == 1:
        verb = _comparison(left, operator, unwrap(rest[0]), values)
    elif operator in ("BETWEEN", "NOT BETWEEN") and len(rest) == 3:
        verb = "is" if operator == "BETWEEN" else "is not"
        verb += f" from {values.operand(rest[0])} to {_bound(left, rest[2], values)} inclusive"
    elif operator in ("LIKE", "NOT LIKE", "ILIKE", "NOT ILIKE") and len(rest) == 1:
        verb = _pattern(operator, rest[0], values)
    else:
        return None
    if verb is None:
        return None
    told = f"{values.operand(left)} {verb}"
    return Composite(told) if verb.endswith("or has no value") else told


def _binds_tightly(node: exp.Expr, values: Values) -> bool:
    """Whether every engine reads it as one operand. They differ on `a = b IS NULL`."""
    if isinstance(node, Prefix):
        return bool(node.args["operator"] != "NOT")
    if not isinstance(node, Operation) or word(node.expressions[0]) == "INTERVAL":
        return True
    operator = values.scope.catalog.rules.operators.get(word(node.expressions[1]))
    return operator is not None and operator.precedence >= precedence.OTHER


def _membership(left: exp.Expr, test: exp.Expr, values: Values) -> str | None:
    is_negated, members = test.args.get("negate"), test.expressions
    if len(members) == 1 and isinstance(members[0], exp.Query | exp.Placeholder):
        return f"{'is not' if is_negated else 'is'} among {values.operand(members[0])}"
    if any(word(unwrap(member)) == "NULL" or isinstance(unwrap(member), exp.Query) for member in members):
        return None
    told = listed((_bound(left, member, values) for member in members), "or")
    if len(members) == 1:
        return f"{'is not' if is_negated else 'is'} {told}"
    return f"is {'none' if is_negated else 'one'} of ({told})"


def _comparison(left: exp.Expr, operator: str, right: exp.Expr, values: Values) -> str | None:
    if "NULL" in (word(unwrap(left)), word(right)):
        return None  # it holds of no row, however it reads
    is_time = {values.kind(left), values.kind(right)} & {"date", "timestamp"}
    verb = (_TIME_COMPARISONS if is_time else _COMPARISONS)[operator]
    if (quantifier := function_name(right)) in ("any", "some", "all") and len(right.expressions) == 1:
        members = values.operand(right.expressions[0])
        if operator in ("<>", "!="):
            return f"is not among {members}" if quantifier == "all" else None
        return f"{verb} {'every one' if quantifier == 'all' else 'one'} of {members}"
    return f"{verb} {values.operand(right) if operator in ('<', '>=') else _bound(left, right, values)}"


def _bound(left: exp.Expr, right: exp.Expr, values: Values) -> str:
    """A day that is compared with a timestamp stands for its first instant, where a reader would take the whole day."""
    constant = right.this if isinstance(right, Conversion) else right
    is_day = _DAY.fullmatch(text_of(constant)) or values.kind(right) == "date"
    return f"{'the start of ' if is_day and values.kind(left) == 'timestamp' else ''}{values.operand(right)}"


def _pattern(operator: str, pattern: exp.Expr, values: Values) -> str | None:
    if function_name(pattern) in ("any", "some", "all"):
        return None
    is_negated, plain = operator.startswith("NOT"), _PLAIN_PATTERN.fullmatch(text_of(pattern))
    if plain and (verbs := _PATTERNS.get((plain[1], plain[3]))):
        verb = f"{verbs[is_negated]} {quoted(plain[2])}"
    else:
        verb = f"{'does not match' if is_negated else 'matches'} the pattern {values.operand(pattern)}"
    return f"{verb} in any letter case" if operator.endswith("ILIKE") else verb
