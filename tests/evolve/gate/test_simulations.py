"""The whole gate, ledger and all, on 500 questions of select and four shards of 500. `-s` prints the rates."""

import pytest

from tests.evolve.gate.simulated import World

RUNS = [40, pytest.param(600, marks=pytest.mark.slow)]


async def share(name, runs, promotes):
    promoted = sum([await promotes(World(seed)) for seed in range(runs)])
    print(f"\n{name}: {promoted} of {runs} promoted")
    return promoted / runs


async def promoted(world, challenger, round=1):
    return (await world.decide(challenger, round)).verdict == "promoted"


@pytest.mark.parametrize("runs", RUNS)
async def test_ten_rounds_of_candidates_that_are_no_better_seldom_promote_any(runs):
    async def promotes(world):
        best = [world.best([world.candidate() for _ in range(8)]) for _ in range(10)]
        return any([await promoted(world, pair, round) for round, pair in enumerate(best)])

    assert await share("no better, best of eight in each of ten rounds", runs, promotes) <= 0.05


@pytest.mark.slow
async def test_nor_when_select_is_so_overfitted_that_every_shard_is_spent():
    async def promotes(world):
        passed = [await promoted(world, world.flattered(world.candidate()), round) for round in range(5)]
        assert [bool(shard.spent_on) for shard in world.ledger.shards] == [True] * 4
        return any(passed)

    assert await share("no better, and all four shards spent", 600, promotes) <= 0.05


@pytest.mark.parametrize("runs", RUNS)
async def test_a_true_gain_of_five_points_passes_at_the_first_try(runs):
    decisions = [await (world := World(seed)).decide(world.candidate(safe_ex=0.05)) for seed in range(runs)]
    tested = [decision.verdict for decision in decisions if decision.shard]
    print(f"\nfive points: {len(tested)} of {runs} tested, {tested.count('promoted')} promoted")
    assert tested.count("promoted") >= 0.8 * len(tested) >= 0.8 * 0.75 * runs
    if runs > 100:  # enough of them to hold it to the same rate with those that select kept from being tested
        assert tested.count("promoted") >= 0.8 * runs


@pytest.mark.parametrize("runs", RUNS)
async def test_a_gain_that_comes_of_refusing_less_is_stopped_even_if_select_misses_it(runs):
    def promotes(world):
        return promoted(world, world.flattered(world.candidate(safe_ex=0.1, safe_deny=-0.1)))

    assert await share("ten points up, by refusing ten points less", runs, promotes) == 0
