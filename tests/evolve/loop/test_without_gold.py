from evolve.archive.records import GateDecision, Score
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from tests.evolve.loop.sums import SIZES


async def test_a_round_is_promoted_on_a_set_with_unanswerable_and_ambiguous_questions(sums):
    await sums.build()
    with (source := sums.folder / "sums.jsonl").open("a") as file:
        for split in SIZES:
            for expect in ("unanswerable", "unclear"):
                file.write(f'{{"question": "Is {split} {expect}?", "expect": "{expect}", "split": "{split}"}}\n')
    await build_dataset(read_own(source, sums.folder / "rolesql.yaml", None, {"country": "KR"}), sums.folder / "set")
    await sums.run(rounds=1)
    assert [decision.verdict for decision in sums.archive.all(GateDecision)] == ["promoted"]
    on_gate = [score.scores for score in sums.archive.all(Score) if score.split == "gate"]
    assert {(scores.unanswerable_answered, scores.asked_back) for scores in on_gate} == {(0, 0)}
