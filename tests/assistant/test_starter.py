import json
import re

import pytest

from assistant import starter
from assistant.checkpoint import ADAPTER_WEIGHTS
from assistant.harness import Harness
from assistant.harness.release import configured_release
from assistant.models import ModelSettings, open_model
from tests.assistant.server.installation import Installation


def test_it_is_the_release_of_a_configuration_that_names_no_model():
    for settings in ModelSettings(), ModelSettings(dtype="float32"):
        release = configured_release(settings)
        assert (release.checkpoint.adapter, release.harness.id) == (starter.ADAPTER, Harness.load("starter").id)
    named = ModelSettings(name=starter.BASE)
    assert (named.adapter, named.revision, named.harness) == (None, None, None)


async def test_it_is_asked_in_the_words_that_it_was_trained_on(tmp_path):
    """Its weights cannot follow a change of these lines."""
    site = Installation(tmp_path)
    site.configure(model={"name": "scripted", "harness": "starter"})
    async with site.client() as client:
        await client.ask("Who joined my team last month?", roles=["staff"])
    system, question = (message.content for message in site.model.requests[0].messages)
    assert system.startswith("Write one SQLite query that answers the question, or UNANSWERABLE. Tables:\n")
    assert re.sub(r"is \w+day", "is Monday", re.sub(r"\d", "0", question)).splitlines() == [
        "Today is Monday 0000-00-00.",
        'Only where the question says "my" or "me", use the asker\'s own :dept.',
        "last month: >= '0000-00-00' AND < '0000-00-00'",
        "",
        "Who joined my team last month?",
    ]


@pytest.mark.model
@pytest.mark.slow
async def test_it_answers_a_plain_question(tmp_path):
    site = Installation(tmp_path)
    site.configure(model={})
    async with site.client(opener=open_model) as client:
        counted = await client.ask("How many employees are there?", roles=["staff"], execute=True)
    assert counted.rows == [(3,)]


def test_its_weights_are_those_of_its_lineage_and_its_card():
    checkpoint = configured_release(ModelSettings()).checkpoint
    assert json.loads((starter.ADAPTER / "lineage.json").read_bytes())["id"] == checkpoint.id
    assert checkpoint.id in starter.ADAPTER.with_name("README.md").read_text(encoding="utf-8")
    assert (starter.ADAPTER / ADAPTER_WEIGHTS).stat().st_size <= 20_000_000
