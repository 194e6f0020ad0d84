import pytest

from assistant.errors import SetupError
from evolve.archive.records import Round, Score
from evolve.loop.context import RunContext


async def test_a_round_diagnoses_questions_that_no_earlier_one_has_trained_on(sums):
    await sums.build({"learn": 14, "select": 1, "gate": 6}, questions={"warm_start": 2, "diagnose": 2, "adapt": 4})
    with (archive := sums.archive).held("shop"):
        context = RunContext(sums.plan(), archive)
        learned = context.sampler.learn(0, 2) + context.sampler.learn(1, 4)
        context.ledger.settle(context.ledger.spend("a test"), passed=True)
    for round in (2, 3):
        assert not [case for case in context.sampler.learn(round, 2) if case in learned]
        learned += context.sampler.learn(round, 4)
    assert len({case.id for case in learned}) == 14


@pytest.mark.usefixtures("undrawn")
async def test_an_archive_that_has_lost_its_ledger_does_not_make_another(sums):
    await sums.build({"learn": 1, "select": 1})
    await sums.run(rounds=0)
    (sums.archive.folder / "ledger.json").unlink()
    with pytest.raises(SetupError, match=r"ledger\.json is missing"):
        await sums.run(rounds=1)


@pytest.mark.usefixtures("undrawn")
async def test_a_round_that_resumes_on_a_rebuilt_data_set_keeps_no_score_of_the_old_one(sums):
    await sums.build({"learn": 1, "select": 3})
    await sums.run(rounds=0)
    await sums.build({"learn": 1, "select": 2})
    with (archive := sums.archive).held("shop"):
        context = RunContext(sums.plan(), archive)
        await context.evaluator.score("select", archive.get(Round, 0).best, context.sampler.select())
    assert [score.questions for score in archive.all(Score)] == [2]
