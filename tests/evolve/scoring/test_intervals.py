from random import Random
from statistics import NormalDist, median_high

import pytest

from evolve.scoring.intervals import clustered_auroc, clustered_median


def test_the_auroc_is_the_share_of_pairs_in_order_with_ties_as_half():
    random = Random(0)
    rows = [(str(n), random.randrange(5), random.random() < 0.6) for n in range(60)]
    pairs = [(a > b) + (a == b) / 2 for _, a, right in rows if right for _, b, other in rows if not other]
    assert clustered_auroc(rows)[0] == pytest.approx(sum(pairs) / len(pairs))
    assert clustered_auroc([row for row in rows if row[2]]) is None


def test_more_roles_asking_the_same_do_not_narrow_the_auroc():
    random = Random(0)
    rows = [(str(n), random.gauss(n % 2, 1), bool(n % 2)) for n in range(60)]
    assert clustered_auroc(rows * 7)[1] == pytest.approx(clustered_auroc(rows)[1])
    assert clustered_auroc([("a", 1, True), ("b", 1, True), ("c", 0, False)])[1][0] < 0.5


def test_the_aurocs_interval_holds_the_truth_about_19_times_in_20():
    random, truth, held, widths = Random(0), NormalDist().cdf(1.2 / 2**0.5), 0, 0
    for _ in range(300):
        questions = [(str(n), random.random() < 0.75) for n in range(60)]
        rows = [(name, random.gauss(1.2 * right, 1), right) for name, right in questions]
        low, high = clustered_auroc([row for row in rows for _ in range(random.randint(1, 4))])[1]
        held, widths = held + (low <= truth <= high), widths + high - low
    assert held / 300 >= 0.93
    assert widths / 300 < 0.3


def test_the_median_is_one_of_the_counts_and_is_sure_only_where_most_agree():
    random = Random(0)
    for size in range(1, 30):
        calls = random.choices((1, 2, 5), k=size)
        middle, (low, high) = clustered_median([{count: 3} for count in calls])
        assert low <= middle == median_high(calls) <= high
    assert clustered_median([{1: 1}] * 10 + [{2: 1}] * 80 + [{9: 1}] * 10) == (2, (2, 2))
    assert clustered_median([{1: 1}] * 52 + [{3: 1}] * 48) == (1, (1, 3))
    assert clustered_median([]) is None
