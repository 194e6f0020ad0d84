from decimal import Decimal
from itertools import permutations
from random import Random

import pytest

from evolve.scoring.grader import same_result


@pytest.mark.parametrize(
    ("gold", "found", "unordered", "ordered"),
    [
        ([], [], True, True),
        ([(1, "a"), (2, "b")], [("a", 1), ("b", 2)], True, True),
        ([(1, "a"), (2, "b")], [("b", 2), ("a", 1)], True, False),
        ([(1, "a"), (2, "b")], [(1, "b"), (2, "a")], False, False),
        ([(1, 2), (3, 4)], [(1, 2), (4, 3)], False, False),
        ([(1,), (1,), (2,)], [(1,), (2,), (2,)], False, False),
        ([(1,)], [(1, 1)], False, False),
        ([(1,)], [("1",)], False, False),
        ([(None,)], [(0,)], False, False),
        ([(1, Decimal("1.50"))], [(1.0, 1.5)], True, True),
        ([(float("nan"), [1, {"a": [2]}])], [(float("nan"), [1, {"a": [2]}])], True, True),
    ],
)
def test_results_are_multisets_of_rows_in_any_column_order(gold, found, unordered, ordered):
    assert same_result(gold, found, ordered=False) == unordered
    assert same_result(gold, found, ordered=True) == ordered


def test_it_agrees_with_trying_every_column_order():
    random = Random(0)
    verdicts = []
    for _ in range(1500):
        gold, found = ([tuple(random.choices((0, 1), k=3)) for _ in range(3)] for _ in range(2))
        orders = [[tuple(row[i] for i in order) for row in found] for order in permutations(range(3))]
        verdicts.append(sorted(gold) in map(sorted, orders))
        assert same_result(gold, found, ordered=False) == verdicts[-1]
        assert same_result(gold, found, ordered=True) == (gold in orders)
    assert 20 < sum(verdicts) < 1400


def test_many_equal_columns_do_not_multiply_the_search():
    assert not same_result([(0,) * 40 + (1,), (1,) * 40 + (2,)], [(1,) * 40 + (1,), (0,) * 40 + (2,)], ordered=False)
