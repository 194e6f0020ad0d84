import json

import pytest

from assistant import starter
from assistant.checkpoint import ADAPTER_WEIGHTS
from assistant.harness import Harness
from assistant.harness.release import configured_release
from assistant.models import ModelSettings
from tests.assistant.server.installation import Installation


def test_it_is_the_release_of_a_configuration_that_names_no_model():
    for settings in ModelSettings(), ModelSettings(dtype="float32"):
        release = configured_release(settings)
        assert (release.checkpoint.adapter, release.harness.id) == (starter.ADAPTER, Harness.load("starter").id)
    named = ModelSettings(name=starter.BASE)
    assert (named.adapter, named.revision, named.harness) == (None, None, None)


@pytest.mark.parametrize(("harness", "told"), [("starter", False), ("default", True)])
async def test_it_is_not_told_of_attributes_which_it_never_learned(tmp_path, harness, told):
    site = Installation(tmp_path)
    site.configure(model={"name": "scripted", "harness": harness})
    async with site.client() as client:
        await client.ask("Who works in my team?", roles=["staff"])
    assert (":dept" in site.model.requests[0].messages[-1].content) == told


def test_its_weights_are_those_of_its_lineage_and_its_card():
    checkpoint = configured_release(ModelSettings()).checkpoint
    assert json.loads((starter.ADAPTER / "lineage.json").read_bytes())["id"] == checkpoint.id
    assert checkpoint.id in starter.ADAPTER.with_name("README.md").read_text(encoding="utf-8")
    assert (starter.ADAPTER / ADAPTER_WEIGHTS).stat().st_size <= 20_000_000
