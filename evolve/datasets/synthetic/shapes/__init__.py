"""The shapes of question, each with how many of a hundred questions have it."""

from collections.abc import Awaitable, Callable

from evolve.datasets.synthetic.composer import Candidate, Composer
from evolve.datasets.synthetic.shapes import analytic, follow_ups, relations, rows, totals, unanswerable

Shape = Callable[[Composer], Awaitable[Candidate]]

SHAPES: dict[Shape, float] = {
    rows.look_up: 7,
    rows.list_rows: 11,
    rows.top_rows: 6,
    rows.distinct_values: 2,
    relations.related: 5,
    relations.never: 2.5,
    rows.compared_rows: 2,
    totals.count: 9,
    totals.total: 8,
    totals.by_group: 7.5,
    totals.top_groups: 8,
    totals.by_period: 6.5,
    totals.having: 4.5,
    analytic.percentage: 3,
    analytic.share_by_group: 1.5,
    analytic.top_within_groups: 2,
    analytic.over_time: 2.5,
    analytic.average_of_groups: 1.5,
    analytic.comparison: 2,
    analytic.bands: 0.5,
    follow_ups.follow_up: 5.5,
    unanswerable.unanswerable: 2.5,
}
