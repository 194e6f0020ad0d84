"""What kind of value belongs where each `:attribute` stands, so that the engine has nothing to coerce."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlglot import exp

from policy.dialects import ValueKind, words
from policy.dialects.words import word_set
from policy.sql.resolve import kinds
from policy.sql.resolve.kinds import NUMERIC, KindInference
from policy.sql.resolve.reads import offset
from policy.sql.syntax.nodes import Call, Compound, Conversion, Membership, Operation, Prefix

if TYPE_CHECKING:
    from policy.sql.resolve.resolver import Resolver

_EQUALITY = frozenset(
    {"=", "==", "<>", "!=", "<=>", "IN", "NOT IN", "IS", "IS NOT", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"}
)
_MATCH_ARGUMENTS = word_set("""array_contains array_has array_position contains field list_contains list_has
    list_position nullif""")
_SORT_ARGUMENTS = word_set("greatest least max min")
_SEARCH_TEXT = word_set("find_in_set strcmp")


@dataclass(frozen=True)
class AttributeSlot:
    kind: ValueKind | None = None  # None where any value will do
    is_compared: bool = False
    is_ordered: bool = False  # compared by < and its kin, for which '10' comes before '9'
    is_mismatched: bool = False  # part of a text that is compared with a number, or the reverse


def find(r: "Resolver") -> dict[int, AttributeSlot]:
    """The slots of the statement that `r` has resolved, by their offsets in its text."""
    finder = _SlotFinder(r)
    return {offset(node): finder.slot(node) for node in r.placeholders}


class _SlotFinder:
    def __init__(self, r: "Resolver") -> None:
        self._r = r
        self._kinds = KindInference(r)
        self._known: dict[tuple[int, int], AttributeSlot] = {}

    def slot(self, node: exp.Expr, position: int = 0) -> AttributeSlot:
        """`position` picks a column, where the expression is a row or a query."""
        self._r.budget.spend(1)
        key = id(node), position
        if key not in self._known:
            self._known[key] = AttributeSlot()  # what a recursive CTE does with its own column adds nothing
            self._known[key] = self._find(node, position)
        return self._known[key]

    def _find(self, node: exp.Expr, position: int) -> AttributeSlot:
        parent, role = node.parent, node.arg_key
        if isinstance(parent, exp.If) and role == "true" and parent.parent:
            parent = parent.parent
        match parent:
            case None:
                return AttributeSlot()
            case exp.Where() | exp.Having() | exp.Qualify() | exp.Join():
                return AttributeSlot(ValueKind.BOOLEAN)
            case exp.If() if parent.parent and (subject := parent.parent.this):
                return self._compared([subject])
            case exp.If():
                return AttributeSlot(ValueKind.BOOLEAN)
            case exp.Case() if role == "this":
                return self._compared([branch.this for branch in parent.args["ifs"]])
            case exp.Tuple() if isinstance(parent.parent, exp.Values):
                return AttributeSlot(ValueKind.UNKNOWN, is_compared=True)
            case exp.Tuple():
                return self.slot(parent, node.index or 0)
            case exp.Alias() | exp.Select():
                return self._selected(node)
            case exp.Subquery() | Compound():
                return self.slot(parent, position)
            case Call():
                return self._argument(node, parent, position)
            case Operation() if not kinds.choices(parent):
                return self._operand(node, parent, position)
            case Prefix() | Conversion():
                kind = self._kinds.of(parent)
                return self._within(parent, kind if kind in NUMERIC or isinstance(parent, Prefix) else None)
        return self._chosen(parent, position) if kinds.choices(parent) else AttributeSlot()

    def _compared(self, others: list[exp.Expr], position: int = 0, is_ordered: bool = False) -> AttributeSlot:
        kind = kinds.common(self._kinds.of(other, position) for other in others)
        return AttributeSlot(kind or (ValueKind.NUMBER if is_ordered else ValueKind.TEXT), True, is_ordered)

    def _within(self, whole: exp.Expr, kind: ValueKind | None) -> AttributeSlot:
        """The slot of a part from which `whole` computes its value."""
        return AttributeSlot(kind, is_mismatched=self._is_mismatched(whole))

    def _is_mismatched(self, node: exp.Expr, position: int = 0) -> bool:
        slot = self.slot(node, position)
        pair = {slot.kind, self._kinds.of(node, position)} if slot.is_compared else set()
        return slot.is_mismatched or (ValueKind.TEXT in pair and not pair.isdisjoint(NUMERIC))

    def _chosen(self, choice: exp.Expr, position: int) -> AttributeSlot:
        """The slot of a value that COALESCE, CASE or the like passes on."""
        outer = self.slot(choice, position)
        kind = (
            outer.kind
            if outer.kind not in (None, ValueKind.UNKNOWN)
            else self._kinds.of(choice, position) or outer.kind
        )
        is_list = isinstance(choice, Membership)  # whose members are each compared on their own
        is_mismatched = outer.is_mismatched if is_list else self._is_mismatched(choice, position)
        return AttributeSlot(outer.kind if is_list else kind, outer.is_compared, outer.is_ordered, is_mismatched)

    def _argument(self, node: exp.Expr, call: Call, position: int) -> AttributeSlot:
        function = call.function
        self._r.budget.spend(len(call.expressions) // 10)
        others = [argument for argument in call.expressions if argument is not node]
        if others and (function in _MATCH_ARGUMENTS or function in _SORT_ARGUMENTS):
            slot = self._compared(others, is_ordered=function in _SORT_ARGUMENTS)
            return AttributeSlot(slot.kind, True, slot.is_ordered, self._is_mismatched(call))
        if function in ("if", "iif") and node.index == 0:
            return AttributeSlot(ValueKind.BOOLEAN)
        if function in ("all", "any", "some") and isinstance(node, exp.Placeholder):
            return AttributeSlot()  # an array, as text
        if any(option is node for option in kinds.choices(call)):
            return self._chosen(call, position)
        if function in kinds.TAKE_NUMBERS or (function == "convert" and self._kinds.of(call) in NUMERIC):
            return self._within(call, ValueKind.NUMBER)
        return self._within(call, ValueKind.TEXT if function in kinds.TAKE_TEXT or function in _SEARCH_TEXT else None)

    def _operand(self, node: exp.Expr, operation: exp.Expr, position: int) -> AttributeSlot:
        r = self._r
        operator = kinds.operator_of(r, operation)
        if operator is None:  # an INTERVAL, or an argument with its keywords
            return AttributeSlot(ValueKind.NUMBER) if kinds.is_interval(operation) else self.slot(operation)
        if operator.precedence <= words.AND or operator.text.endswith(("TRUE", "FALSE")):
            return AttributeSlot(ValueKind.BOOLEAN)
        if operator.is_postfix:
            return AttributeSlot()
        r.budget.spend(len(operation.expressions) // 10)
        first, *rest = parts = kinds.operands(r, operation)
        if operator.text in _EQUALITY or operator.precedence == words.COMPARISON or "BETWEEN" in operator.text:
            return self._compared(rest if node is first else [first], position, operator.text not in _EQUALITY)
        if operator.precedence == words.MATCH or (operator.text == "||" and r.dialect.coerces_operands):
            return self._within(operation, ValueKind.TEXT)
        if not kinds.is_arithmetic(operator):
            return self._within(operation, None)
        if any(map(kinds.is_interval, parts)):
            return AttributeSlot(ValueKind.DATE if r.dialect.coerces_operands else None)
        return self._within(operation, ValueKind.NUMBER if self._kinds.of(operation) is ValueKind.NUMBER else None)

    def _selected(self, node: exp.Expr) -> AttributeSlot:
        """An item of a select list has the slots of every name and subquery that gives its value."""
        r = self._r
        slots = []
        for user in node.root().walk():
            r.budget.spend(1)
            for position, target in enumerate(r.targets.get(id(user), ())):
                if any(definition is node for definition in kinds.definitions(r, target)):
                    slots.append(self.slot(user, position))
        return AttributeSlot(
            kinds.common(slot.kind for slot in slots),
            any(slot.is_compared for slot in slots),
            any(slot.is_ordered for slot in slots),
            any(slot.is_mismatched for slot in slots),
        )
