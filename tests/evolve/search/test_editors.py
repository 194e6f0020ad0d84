from dataclasses import replace

import pytest

from assistant.errors import Unavailable
from assistant.harness import Harness
from assistant.harness.notes import Lesson, PlaybookExample
from evolve.archive.records import Credit, Evidence, RedactedCase
from evolve.editors import EditFailed, MemoryEditor, PromptEditor, StructureEditor
from evolve.editors.memory import entries_of, entry_id, with_entries
from evolve.search.diagnosis import diagnose
from tests.evolve.gate.simulated import case
from tests.evolve.loop.sums import BARE
from tests.evolve.scoring.outcomes import outcome
from tests.scripted import ScriptedModel


def evidence(*sightings, **fields) -> Evidence:
    return Evidence(**{"round": 1, "public": False, "same_databases": True, "sightings": sightings} | fields)


def failed(question, gold="SELECT 1", **fields) -> RedactedCase:
    return RedactedCase(**{"database": "shop", "question": question, "gold": gold, "kind": "wrong_columns"} | fields)


async def children(editor, base, seen) -> dict[str, Harness]:
    return {str(idea): await editor.edit(base, idea, seen, 0) for idea in editor.ideas(base, seen)}


@pytest.mark.parametrize("name", ["compact", "tool-loop"])
async def test_every_structural_idea_gives_another_valid_harness(name):
    base = Harness.load(name)
    made = await children(StructureEditor(), base, evidence())
    assert len({base.stages, *(child.stages for child in made.values())}) == len(made) + 1 > 8
    if name == "compact":
        assert "$format" in made["draft.reply_format: fenced"].files["prompts/system.txt"]


@pytest.mark.parametrize("part", ["verify", "draft.samples"])
async def test_the_same_stages_are_the_same_harness_in_whatever_order_they_were_reached(part):
    editor = StructureEditor()
    first, second = [idea for idea in editor.ideas(BARE, evidence()) if idea.part in (part, "evidence")]

    async def after(first, second):
        return await editor.edit(await editor.edit(BARE, first, evidence(), 0), second, evidence(), 0)

    assert (await after(first, second)).id == (await after(second, first)).id
    with pytest.raises(EditFailed, match="does not apply"):
        await after(first, first)


async def test_voting_begins_by_refusing_whenever_a_draft_is_blocked():
    made = await children(StructureEditor(), BARE, evidence())
    assert made["draft.samples: 5"].stages.vote.refuse_above == 0


async def test_where_synthetic_questions_judge_a_check_can_be_added_and_none_taken_away():
    editor = StructureEditor(moves_thresholds=False)
    assert {"evidence: on", "draft.samples: 5"} <= set(await children(editor, BARE, evidence()))
    made = await children(editor, starter := Harness.load("starter"), evidence())
    for child in made.values():
        assert (child.stages.evidence, child.stages.vote) == (starter.stages.evidence, starter.stages.vote)
    assert {"link.descriptions: 5", "link.value_tokens: 300"} <= set(made) and "link.periods: off" not in made


async def test_memory_learns_examples_terms_and_joins_for_their_own_database():
    salary = {"reads": ("staff.salary",), "unread": ("staff.salary",)}
    seen = evidence(
        failed("Top pay overall?", "SELECT max(salary) FROM staff", **salary),
        failed("Mean pay overall?", "SELECT avg(salary) FROM staff", **salary),
        failed("Headcount overall?", "SELECT count(*) FROM staff", kind=None),
        failed("Who is where?", joins=(("staff.team_id", "teams.id"),)),
    )
    made = await children(MemoryEditor(), BARE.with_stages({"link": None}), seen)
    examples, terms, lessons = map(entries_of, made.values())
    assert [(entry.question[:3], entry.database) for entry in examples] == [
        (start, "shop") for start in ("Top", "Mea", "Who")
    ]
    assert terms == [Lesson(text="pay: staff.salary", database="shop")]
    assert lessons == [Lesson(text="Join staff to teams on staff.team_id = teams.id.", database="shop")]
    assert all(child.stages.link.recall for child in made.values())

    elsewhere = seen.model_copy(update={"public": True, "same_databases": False})
    [child] = (await children(MemoryEditor(), BARE, elsewhere)).values()
    assert {entry.database for entry in entries_of(child)} == {None}


async def test_memory_deletes_what_harms_updates_what_misleads_and_leaves_the_rest():
    good, mixed, bad, unused = (PlaybookExample(question=name, sql="SELECT 1", database="shop") for name in "gmbu")
    counts = {good: Credit(helped=2), mixed: Credit(helped=1, harmed=1), bad: Credit(harmed=1)}
    credits = {entry_id(entry): credit for entry, credit in counts.items()}
    seen = evidence(failed("new", recalled=(entry_id(good), entry_id(mixed))), credits=credits)
    made = await children(MemoryEditor(), with_entries(BARE, [good, mixed, bad, unused]), seen)
    assert entries_of(made["playbook.yaml: delete what harms"]) == [good, mixed, unused]
    assert [entry.question for entry in entries_of(made["playbook.yaml: update what misleads"])] == [
        "g",
        "new",
        "b",
        "u",
    ]
    assert not await children(MemoryEditor(), BARE, evidence(failed("b"), credits=credits))


def test_an_entry_is_credited_with_what_changes_when_the_playbook_is_taken_away():
    class Nothing:
        def redact(self, *_):
            return None

    apples, pears, foreign = Lesson(text="apples"), Lesson(text="pears"), Lesson(text="apples!", database="other")
    cases = [replace(case(n, "learn"), question=word) for n, word in enumerate(["apples", "pears", "pears"])]
    right, wrong = (
        [outcome(cell, n, failure=kind) for n in range(3)] for cell, kind in (("C", None), ("W", "wrong_result"))
    )
    earlier = evidence(credits={entry_id(apples): Credit(helped=4)})
    harness = with_entries(BARE, [apples, pears, foreign])
    found = diagnose(earlier, harness, cases, [right[0], wrong[1], wrong[2]], [wrong[0], right[1], wrong[2]], Nothing())
    assert found.credits == {entry_id(apples): Credit(helped=5), entry_id(pears): Credit(harmed=1)}
    assert found.failures == {"wrong_result": 2}


async def rewritten(script) -> tuple[Harness, ScriptedModel]:
    async def editor_model():
        return model

    model, editor = ScriptedModel(script), PromptEditor(editor_model)
    seen = evidence(*(failed(f"Bad {n}") for n in range(20)), *(failed(f"Good {n}", kind=None) for n in range(20)))
    return await editor.edit(BARE, next(editor.ideas(BARE, seen)), seen, 0), model


async def test_the_prompt_editor_reads_failures_and_a_few_successes_and_rewrites_one_text():
    reply = "<prompt>a first try</prompt></think>Between <prompt> tags: <prompt>$dialect $format $schema</prompt>"
    child, model = await rewritten(lambda request: reply)
    assert dict(child.files) == {**BARE.files, "prompts/system.txt": "$dialect $format $schema\n"}
    read = model.requests[0].messages[0].content
    assert (read.count("Question: Bad"), read.count("Question: Good")) == (6, 2)


def down(request):
    raise Unavailable("It is down.")


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("<think>Perhaps <prompt>$dialect $format $schema</prompt>", "has no <prompt>"),
        ("<prompt>Write $dialect. $format</prompt>", r"lacks \$schema"),
        ("<prompt>$dialect $format $schema $permissions</prompt>", "may use only"),
        ("<prompt>$dialect $format $schema costs $5</prompt>", "may use only"),
        (f"<prompt>$dialect $format $schema {'blah ' * 900}</prompt>", "may have 4,000"),
        (None, "It is down"),
    ],
    ids=["cut short", "field lost", "field added", "dollar", "long", "outage"],
)
async def test_a_bad_reply_is_a_failed_edit(reply, error):
    with pytest.raises(EditFailed, match=error):
        await rewritten((lambda request: reply) if reply else down)
