"""Whether a result is the gold one."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

_Table = Sequence[Sequence[Any]]
_Column = tuple[Hashable, ...]
_NAN = object()


def same_result(gold: _Table, found: _Table, *, ordered: bool) -> bool:
    """Row order counts only when `ordered`. Values are compared exactly: 1 equals 1.0, and not "1"."""
    same_width = all(len(wanted) == len(offered) for wanted, offered in zip(gold[:1], found[:1], strict=False))
    return same_width and contains_result(gold, found, ordered=ordered)


def contains_result(gold: _Table, found: _Table, *, ordered: bool) -> bool:
    """Whether some of the columns found are the same result as the gold one."""
    if len(gold) != len(found):
        return False
    wanted, offered = _columns(gold), _columns(found)
    if Counter(wanted) <= Counter(offered):
        return True
    if ordered:
        return False
    # Only a column with the same values can stand for a gold one, which leaves few of even a wide result.
    needed = Counter(map(_values, wanted))
    candidates = [column for column in offered if _values(column) in needed]
    start = [0] * len(gold)
    return needed <= Counter(map(_values, candidates)) and _can_pair(wanted, Counter(candidates), start, start)


def _values(column: _Column) -> Hashable:
    return frozenset(Counter(column).items())


def _can_pair(wanted: list[_Column], offered: Counter[_Column], gold_rows: list[int], found_rows: list[int]) -> bool:
    """Pair columns one at a time, going on only while the rows so far, each held as a number, are the same multiset."""
    if not wanted:
        return True
    numbers: dict[tuple[int, Hashable], int] = {}
    gold_rows = [numbers.setdefault(row, len(numbers)) for row in zip(gold_rows, wanted[0], strict=True)]
    expected = Counter(gold_rows)
    for column in offered:
        rows = [numbers.get(row, -1) for row in zip(found_rows, column, strict=True)]
        if Counter(rows) == expected and _can_pair(wanted[1:], offered - Counter([column]), gold_rows, rows):
            return True
    return False


def _columns(table: _Table) -> list[_Column]:
    return [tuple(map(_hashable, column)) for column in zip(*table, strict=True)]


def _hashable(cell: Any) -> Hashable:
    if isinstance(cell, list | tuple):
        return tuple(map(_hashable, cell))
    if isinstance(cell, dict):
        return frozenset((key, _hashable(value)) for key, value in cell.items())
    if not isinstance(cell, Hashable):
        return repr(cell)
    return cell if cell == cell else _NAN
