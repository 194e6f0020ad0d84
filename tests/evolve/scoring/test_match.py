from decimal import Decimal
from itertools import permutations
from random import Random

import pytest

from evolve.scoring.matching import contains_result, same_result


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


def test_further_columns_agree_with_trying_every_choice_of_columns():
    random = Random(0)
    verdicts = []
    for _ in range(600):
        gold, found = ([tuple(random.choices((0, 1), k=width)) for _ in range(4)] for width in (2, 4))
        choices = [[tuple(row[i] for i in choice) for row in found] for choice in permutations(range(4), 2)]
        verdicts.append(sorted(gold) in map(sorted, choices))
        assert contains_result(gold, found, ordered=False) == verdicts[-1]
        assert contains_result(gold, found, ordered=True) == (gold in choices)
    assert 50 < sum(verdicts) < 550


def test_further_columns_excuse_no_missing_column_and_no_further_row():
    assert not contains_result([(1, "a")], [(1,)], ordered=False)
    assert not contains_result([("a",)], [("a", 1), ("a", 2)], ordered=False)


def test_a_wide_result_is_not_searched_by_every_choice_of_columns():
    found = [tuple(row * 300 + column for column in range(300)) for row in range(50)]
    gold = [row[::-15] for row in reversed(found)]
    assert contains_result(gold, found, ordered=False)
    gold[:2] = [(*gold[0][:-1], gold[1][-1]), (*gold[1][:-1], gold[0][-1])]
    assert not contains_result(gold, found, ordered=False)
