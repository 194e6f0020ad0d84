"""The code editor with a model as its coder, and the library."""

import pytest

from assistant.harness.skills.guide import EXAMPLE
from evolve.archive import Archive
from evolve.archive.records import Candidate, Evidence, Hypothesis, Idea, RedactedCase
from evolve.editors import EditFailed
from evolve.editors.code import ATTEMPTS, CodeEditor, ModelCoder
from evolve.editors.library import Library, LibraryEditor
from tests.evolve.loop.sums import BARE
from tests.scripted import ScriptedModel
from tests.skills import needs_sandbox, skill, with_skills

pytestmark = needs_sandbox

SEEN = Evidence(
    round=2,
    failures={"wrong_result": 1},
    sightings=(
        RedactedCase(database="a", question="How many different cities?", gold="SELECT 1", kind="wrong_result"),
    ),
    public=True,
    same_databases=False,
    principles=("Be brief.",),
)
SORTS = skill("return None", "Put rows in alphabetical order.")
BORROWS = skill("return distinct.revise(question, draft, tools)", "Count again.") + "from skills import distinct\n"


@pytest.fixture
def library(tmp_path):
    """Made from (gain, skills) of the children of one bare harness."""

    def made(*children: tuple[float | None, dict[str, str]]) -> Library:
        idea = Idea(editor="code", part="skills", change="write", targets=("wrong_result",))
        hypothesis = Hypothesis(base=archive.add_harness(BARE), ideas=(idea,), directive="explore", reason="")
        candidates = []
        for gain, skills in children:
            child = with_skills(BARE, **skills)
            fields = {"hypothesis": hypothesis, "child": archive.add_harness(child), "gain": gain}
            candidates.append(Candidate(round=1, slot=0, checkpoint="", **fields))
        return Library(archive, candidates)

    with (archive := Archive(tmp_path / "archive")).held("shop"):
        yield made


def coding(library: Library, *replies: str) -> tuple[CodeEditor, ScriptedModel]:
    async def editor_model():
        return model

    model = ScriptedModel(lambda _: replies[min(len(model.requests), len(replies)) - 1])
    return CodeEditor(ModelCoder(editor_model), library), model


def fenced(source: str) -> str:
    return f"Here it is.\n```python\n{source}```\nAnd so:\n```\nSELECT 1\n```"


async def test_the_model_is_told_what_the_smoke_check_found_and_repairs_it(library):
    broken = EXAMPLE.replace("exp.Count", "exp.Cuont").replace("Count distinct", "Tally distinct")
    editor, model = coding(library(), "I would rather not.", fenced(broken), fenced(EXAMPLE))
    [idea] = editor.ideas(BARE, SEEN)
    child = await editor.edit(BARE, idea, SEEN, 0)
    assert dict(child.files) == {**BARE.files, "skills/count_distinct_values.py": EXAMPLE}
    first, second, third = (request.messages for request in model.requests)
    assert all(part in first[0].content for part in ("How many different cities?", "- Be brief.", "wrong_result"))
    assert "no finished ```python block" in second[-1].content
    assert (broken in third[1].content, "Cuont" in third[2].content) == (True, True)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("def revise(:\n", "line 1"),
        (EXAMPLE.replace("from sqlglot", "import os\nfrom sqlglot"), "cannot import os"),
        (EXAMPLE.replace('"different" not in', '"different" in'), "fails its example"),
    ],
    ids=["syntax", "import", "example"],
)
async def test_it_gives_up_after_a_few_attempts(library, source, problem):
    editor, model = coding(library(), fenced(source))
    with pytest.raises(EditFailed, match=problem):
        await editor.edit(BARE, next(editor.ideas(BARE, SEEN)), SEEN, 0)
    assert len({request.seed for request in model.requests}) == ATTEMPTS


async def test_it_is_shown_the_librarys_skills_by_description_and_can_import_one(library):
    editor, model = coding(library((0.1, {"distinct": EXAMPLE}), (0.2, {"sorts": SORTS})), fenced(BORROWS))
    child = await editor.edit(BARE, next(editor.ideas(BARE, SEEN)), SEEN, 0)
    assert set(child.skills) == {"count_again", "distinct"}
    task = model.requests[0].messages[0].content
    assert ("- distinct: Count distinct values" in task, "sorts" in task) == (True, False)


async def test_it_revises_the_skill_whose_description_fits_the_failures(library):
    base, better = with_skills(BARE, distinct=EXAMPLE, sorts=SORTS), f"{EXAMPLE}# Better.\n"
    editor, model = coding(library(), fenced(better))
    _, idea = editor.ideas(base, SEEN)
    assert dict((await editor.edit(base, idea, SEEN, 0)).files) == {**base.files, "skills/distinct.py": better}
    assert model.requests[0].messages[0].content.count(EXAMPLE) == 2  # in the guide, and as the file to revise


async def test_the_best_version_of_a_skill_is_reused_with_what_it_imports_and_can_be_deleted(library):
    editor = LibraryEditor(
        library(
            (0.2, {"sorts": SORTS}),
            (0.1, {"distinct": EXAMPLE}),
            (0.05, {"distinct": f"{EXAMPLE}# Worse.\n", "borrows": BORROWS}),
            (-0.1, {"harms": SORTS}),
            (None, {"breaks": SORTS}),
        )
    )
    ideas = {idea.part: idea for idea in editor.ideas(BARE, SEEN)}
    assert list(ideas) == ["skills/distinct.py", "skills/sorts.py", "skills/borrows.py"]
    assert (await editor.edit(BARE, ideas["skills/distinct.py"], SEEN, 0)).skills["distinct"].source == EXAMPLE
    both = await editor.edit(BARE, ideas["skills/borrows.py"], SEEN, 0)
    assert set(both.skills) == {"borrows", "distinct"}
    [deletion] = [idea for idea in editor.ideas(both, SEEN) if idea.change == "delete"]
    assert set((await editor.edit(both, deletion, SEEN, 0)).skills) == {"distinct"}
