"""What only a real vLLM can show. Run by `make test-vllm`."""

import asyncio
from dataclasses import replace

import psutil
import pytest

from assistant import starter
from assistant.checkpoint import Checkpoint
from assistant.client import AsyncClient
from assistant.errors import SetupError, Unavailable
from assistant.harness.release import configured_release
from assistant.models import Message, ModelSettings, Request, open_model
from assistant.server.serve import serving
from assistant.state import State
from tests.assistant.models.conftest import SMOLLM2, cpu_vllm
from tests.assistant.server.installation import Installation

pytestmark = [pytest.mark.vllm, pytest.mark.asyncio(loop_scope="session")]

ASK = Request(
    (Message("system", "Write one SQLite query. Tables: shop(id, name)"), Message("user", "How many shops?")),
    prefill="SELECT",
    max_tokens=6,
    logprobs=True,
)


async def greedy(model, request=ASK):
    return (await model.complete(request)).completions[0]


def assert_same(first, second):
    assert first.text == second.text
    assert first.logprobs == pytest.approx(second.logprobs, abs=0.1)


async def test_agrees_with_the_embedded_back_end(real_vllm, smollm2):
    model = await open_model(cpu_vllm(SMOLLM2))
    assert_same(await greedy(model), await greedy(smollm2))
    # Under a grammar only the text agrees: vLLM's log-probabilities are those among the tokens that it allows.
    held = replace(ASK, grammar='root ::= " name FROM shop" (" LIMIT 1")?\n', max_tokens=12)
    assert (await greedy(model, held)).text == (await greedy(smollm2, held)).text
    await model.close()


async def test_swaps_adapters_live_and_again_after_a_crash(real_vllm, tiny, smollm2, tmp_path):
    settings = cpu_vllm(SMOLLM2)
    checkpoints = [
        Checkpoint(SMOLLM2, adapter=tiny.save_adapter(SMOLLM2, tmp_path / str(seed), seed=seed)) for seed in (1, 2)
    ]
    old, new = [await open_model(settings, checkpoint) for checkpoint in checkpoints]
    before, after = await asyncio.gather(greedy(old), greedy(new))
    assert before.logprobs != pytest.approx(after.logprobs, abs=0.01)
    embedded = await open_model(ModelSettings(dtype="float32"), checkpoints[1])
    assert_same(after, await greedy(embedded))
    await asyncio.gather(old.close(), embedded.close())

    (watchdog,) = (child for child in psutil.Process().children() if SMOLLM2 in child.cmdline())
    processes = watchdog.children(recursive=True)
    watchdog.children()[0].kill()
    async with asyncio.timeout(900):
        await asyncio.to_thread(psutil.wait_procs, processes, 60)
        with pytest.raises(Unavailable):
            await greedy(new)
        while not await new.healthy():
            await asyncio.sleep(2)
    assert_same(await greedy(new), after)
    await new.close()


async def test_refuses_an_adapter_without_effect(real_vllm, tiny, tmp_path):
    with pytest.raises(SetupError, match="no effect"):
        await open_model(
            cpu_vllm(SMOLLM2), Checkpoint(SMOLLM2, adapter=tiny.save_adapter(SMOLLM2, tmp_path, strength=0))
        )


async def test_serves_the_starters_adapter_and_swaps_it_in_under_questions(tmp_path):
    installation, tuned = Installation(tmp_path), configured_release(ModelSettings())
    tuned.harness.with_stages({"draft": {"samples": 1, "max_tokens": 16}}).save(tmp_path / "brief")
    vllm = cpu_vllm(starter.BASE).model_dump(mode="json", exclude_unset=True)
    installation.configure(model=vllm | {"revision": starter.REVISION, "harness": "brief"})

    def ask():
        return client.ask("How many employees are there?", roles=["staff"], execute=True)

    with State(installation.config.state) as state:
        state.releases.add("company", tuned, "admin")
        async with (
            serving(installation.config, "127.0.0.1:0") as address,
            AsyncClient(address, timeout=900, config_folder=installation.folder) as client,
        ):
            stock = reply = await ask()
            state.releases.commit(state.releases.plan_use("company", tuned.id), "admin", "release.use")
            async with asyncio.timeout(900):
                while reply.release == stock.release:
                    reply = await ask()
    assert (reply.release, reply.rows) == (tuned.id, [(3,)])


async def test_serves_a_fully_tuned_checkpoint(smollm2, tmp_path):
    from evolve.training.recipe import Recipe
    from evolve.training.run import train
    from evolve.training.sampling import TrainingRow, TrainingSet

    data = TrainingSet((TrainingRow(ASK.messages, ASK.prefill, " 42", "", "gold"),), "", "", public=True)
    checkpoint = train(data, Checkpoint(SMOLLM2), tmp_path / "tuned", Recipe(method="full", epochs=6))
    served = await open_model(cpu_vllm(checkpoint.base), checkpoint)
    try:
        assert (await greedy(served)).text == " 42" != (await greedy(smollm2)).text
    finally:
        await served.close()
