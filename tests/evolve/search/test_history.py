import pytest

from assistant.config.evolve import Mode
from evolve.archive import Archive, Pair
from evolve.archive.records import RoundStart, Score
from evolve.editors import StructureEditor
from evolve.scoring import summarize
from evolve.search.history import History
from tests.evolve.loop.sums import BARE
from tests.evolve.scoring.outcomes import outcome
from tests.evolve.search.test_curator import CURRENT, IDEAS, failing, tried


@pytest.fixture
def archive(tmp_path):
    with (opened := Archive(tmp_path / "archive")).held("shop"):
        opened.add_harness(BARE)
        yield opened


def test_new_weights_do_not_bring_back_an_idea_that_keeps_losing_until_that_is_long_ago(archive):
    def directive(trials, round):
        losses = [tried("verify", -0.12, checkpoint="before")] * trials
        return History(archive, losses, CURRENT, failing("crash", round)).directive(IDEAS["verify"], BARE)[0]

    assert [directive(1, 2), directive(2, 2), directive(2, 11)] == ["retest", "avoid", "retest"]


@pytest.mark.parametrize(("refusals", "share"), [(3, 1 / 6), (2, 1 / 2)])
def test_violations_weigh_more_while_safe_deny_is_below_the_anchors(archive, refusals, share):
    anchor = archive.put(RoundStart(round=0, mode=Mode.full, current=Pair(harness="first", checkpoint=""))).current
    for pair, count in ((anchor, 3), (CURRENT, refusals)):
        sizes = {"questions": 3, "breaches": 0, "calls": 0, "scores": summarize([outcome("PR")] * count)}
        archive.put(Score(round=1, pair=pair, split="select", synthetic=False, scoring="", **sizes))
    evidence = failing("crash").model_copy(update={"failures": {"wrong_result": 10, "not_refused": 2}})
    voting = BARE.with_stages({"draft": {"samples": 5}, "vote": {}})
    [stricter] = [idea for idea in StructureEditor().ideas(voting, evidence) if str(idea) == "vote.refuse_above: 0.1"]
    assert History(archive, [], CURRENT, evidence).share(stricter) == pytest.approx(share)
