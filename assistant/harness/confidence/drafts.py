"""The signals that the drafts give: their agreement, and the winner's likelihood, findings, result and size."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal

from sqlglot import exp

from assistant.databases import Rows
from assistant.harness.confidence.model import Signal, surprise
from assistant.harness.context import Draft
from assistant.harness.repair.scopes import parse
from assistant.harness.schema import SchemaIndex

AGREEMENT: tuple[Signal, ...] = ("agreement", "dissent")

_MOST = 2  # a third finding, doubt or repair says little more
_PARTS = (exp.Select, exp.Join, exp.Group, exp.Having, exp.Window, exp.Case, exp.Div, exp.And, exp.Or)


def draft_signals(winner: Draft, drafts: Sequence[Draft | None], schema: SchemaIndex) -> dict[Signal, float]:
    """`drafts` include the winner. With no others, there is neither agreement nor dissent."""
    others = len(drafts) - 1
    agreeing = sum(draft is not None and draft.usable and _agree(winner, draft) for draft in drafts) - 1
    tree = parse(winner, schema)
    return {
        "bias": 1,
        "agreement": agreeing / max(others, 1),
        "dissent": (others - agreeing) / max(others, 1),
        **_likelihood(winner.logprobs),
        "findings": min(len(winner.findings), _MOST),
        "doubts": min(len(winner.doubts), _MOST),
        "repairs": min(winner.repairs, _MOST),
        "empty": float(winner.result is not None and _is_empty(winner.result)),
        "size": math.log(max(len(list(tree.find_all(*_PARTS))), 1)) if tree else 0,
    }


def _likelihood(logprobs: Sequence[float]) -> dict[Signal, float]:
    if not logprobs:
        return {"no_likelihood": 1}
    total = sum(logprobs)
    return {
        "surprise": surprise(total),
        "mean_surprise": surprise(total / len(logprobs)),
        "peak_surprise": surprise(min(logprobs)),
    }


def _agree(first: Draft, second: Draft) -> bool:
    """Whether they give the same rows, but for their order and further columns. Wrong queries often find nothing."""
    if first.verdict.query == second.verdict.query:
        return True
    if first.result is None or second.result is None:
        return False
    if _is_empty(first.result) and set(first.verdict.reads) != set(second.verdict.reads):
        return False
    ours, theirs = _columns(first.result), _columns(second.result)
    return len(first.result.rows) == len(second.result.rows) and (ours <= theirs or theirs <= ours)


def _columns(result: Rows) -> set[Hashable]:
    return {frozenset(Counter(map(_cell, column)).items()) for column in zip(*result.rows, strict=True)}


def _cell(value: object) -> str:
    """Sums in another order differ in their last digits."""
    return f"{float(value):.10g}" if isinstance(value, int | float | Decimal) else repr(value)


def _is_empty(result: Rows) -> bool:
    """No rows, or the null or zero that an aggregate makes of none."""
    return len(result.rows) <= 1 and all(cell is None or cell == 0 for row in result.rows for cell in row)
