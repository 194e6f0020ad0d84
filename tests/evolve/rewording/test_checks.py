import pytest

from evolve.rewording.checks import lines_of, may_mean_the_same

QUESTION = "Which 5 ports had over 1,000 Tanker voyages in each month since 2019-03-01?"
SQL = (
    "SELECT port FROM voyages WHERE kind = 'Tanker' AND day >= '2019-03-01' "
    "GROUP BY port, DATE_TRUNC('month', day) HAVING COUNT(*) > 1000 LIMIT 5"
)


@pytest.mark.parametrize(
    ("wording", "may"),
    [
        ("top 5 harbours with 1000+ tanker trips monthly since March 2019", True),
        ("2019년 3월부터 매달 Tanker가 1,000번 넘게 온 항구 5곳은?", True),
        ("top harbours with 1000+ tanker trips monthly since March 2019", False),
        ("top 5 harbours with 1000+ oil ship trips monthly since March 2019", False),
        ("top 5 harbours with 1000+ tanker trips monthly since March 2018", False),
        (QUESTION.lower(), False),
        (SQL, False),
        ("top 5 harbours\x1b with 1000+ tanker trips monthly since March 2019", False),
    ],
)
def test_a_wording_is_new_and_keeps_every_value_and_number(wording, may):
    assert may_mean_the_same(wording, QUESTION, SQL, "postgres") == may


def test_a_day_with_slashes_may_be_spelled_out():
    sql = "SELECT port FROM voyages WHERE day >= '2019-09-04' AND day < '2019-09-05'"
    assert may_mean_the_same("harbours used on September 4, 2019", "Ports of voyages on 2019/9/4", sql, "postgres")


def test_a_reply_is_read_without_marks_headings_and_repeats():
    assert lines_of("Here they are:\n1. Who?\n\n2) 3.5 or more\n- Who?") == ["Who?", "3.5 or more"]
