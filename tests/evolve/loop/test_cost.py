import json

import pytest

from evolve.archive.export import query
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from tests.evolve.loop.sums import pair
from tests.evolve.shop import write_lines

# The default sizes and a shard of Spider, each divided by four; and Spider's seven roles.
SIZES = {"learn": 125, "select": 150, "gate": 111}
ROLES = {f"r{n}": {"tables": {"staff": "*" if n < 4 else ["id"]}} for n in range(7)}


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
async def test_a_round_needs_at_most_a_fifth_of_the_calls_of_scoring_every_candidate_in_full(sums):
    config = sums.configure(hypotheses=8, questions={"diagnose": 25, "test": 1}, training={"samples": 3})
    (sums.folder / "policy.yaml").write_text(json.dumps({"version": 1, "roles": ROLES}))
    splits = [split for split, size in SIZES.items() for _ in range(size)]
    lines = [pair(n, "salary" if n % 2 else "id") | {"split": split} for n, split in enumerate(splits)]
    await build_dataset(read_own(write_lines(sums.folder / "sums.jsonl", lines), config, None, {}), sums.folder / "set")
    await sums.run(rounds=1)

    def total(sql):
        return query(sums.archive, sql)[1][0][0]

    assert total("SELECT verdict FROM decisions") == "promoted"
    spent = total("SELECT sum(model_calls) FROM costs WHERE round = 1")
    searching = total("SELECT sum(model_calls) FROM costs WHERE round = 1 AND step IN ('edit', 'inherit', 'select')")
    # What each candidate's rows asked for, cached or not, scaled from the questions that it lasted to all of them.
    in_full = f"""
        SELECT sum(calls / questions * {SIZES["select"]}) FROM scores
        WHERE round = 1 AND split = 'select' AND pair <> (SELECT current FROM openings WHERE round = 1)"""
    everything, children = (
        total(in_full),
        total(f"{in_full} AND pair.checkpoint IN (SELECT checkpoint FROM candidates)"),
    )
    print(
        f"\nThe round: {spent} of {everything:.0f}. Racing: {searching} of {children / len(ROLES):.0f}, roles sharing."
    )
    assert spent <= everything / 5
    # Roles sharing their drafts would do nearly that much alone, so racing is held to a fifth of what is left.
    assert searching <= children / len(ROLES) / 5
