import pytest

from assistant.config.evolve import Mode
from assistant.errors import Unavailable
from evolve.loop import weights

pytestmark = pytest.mark.usefixtures("undrawn")
SMALL = {"learn": 3, "select": 3, "gate": 3}


async def test_a_training_that_was_cut_off_goes_on_with_its_own_rows(sums, monkeypatch):
    def cut_off(_, data, start, out, recipe):
        begun.append((data, out))
        raise Unavailable("A machine was lost.")

    begun = []
    monkeypatch.setattr(weights.CheckpointBuilder, "_train", cut_off)
    for sizes in SMALL, SMALL | {"learn": 5}:  # as each night's data set differs
        await sums.build(sizes)
        with pytest.raises(Unavailable):
            await sums.run(rounds=1, mode=Mode.model_only)
    assert begun[0] == begun[1]


async def test_a_machine_that_cannot_be_reached_stops_the_run_before_any_scoring(sums):
    await sums.build(SMALL, training={"machines": ["false"]})
    with pytest.raises(Unavailable, match="Training machine 1 cannot be used"):
        await sums.run()
    assert not sums.models
