"""Reviewing, declining and deleting releases, from the command line."""

from assistant.harness import Harness
from assistant.state import State
from assistant.state.comparison import ChangedAnswer, Comparison, ScoreChange

DEFAULT = Harness.load("default")
REVISED = Harness(
    {
        **DEFAULT.with_stages({"confidence": {"unsure_below": 0.25}}).files,
        "prompts/system.txt": DEFAULT.files["prompts/system.txt"] + "Prefer <b>joins</b>.\n",
        "playbook.yaml": "lessons:\n  - text: Pay means salary.\n",
    }
)
DIFFERENCES = (
    "+revision: abc123",
    "+confidence.unsure_below: 0.25",
    "+Prefer <b>joins</b>.",
    "+  - text: Pay means salary.",
)


def comparison(against):
    changed = ChangedAnswer("Who leads?", "staff", "wrong", "right", "SELECT ?", "SELECT name FROM employees")
    return Comparison(against, "select", 40, 4, (ScoreChange("Safe-EX", 0.5, 0.625),), (changed,), unlisted=2)


async def test_a_release_shows_its_whole_difference_and_its_scores(site, rolesql):
    REVISED.save(site.folder / "revised")
    added = (await rolesql.json("release", "add", "revised", "--model-revision", "abc123", "--pending"))["id"]
    found = await rolesql.json("release", "diff", added)
    assert [change["part"] for change in found["changes"]] == [
        "model and weights",
        "settings",
        "lessons and examples",
        "prompt",
    ]
    changed = [line for line in found["changes"][1]["diff"].splitlines() if line[0] in "+-"]
    assert [line.partition(":")[0] for line in changed] == ["-confidence.unsure_below", "+confidence.unsure_below"]
    assert "It came with no scores" in await rolesql("release", "diff", added)
    with State(site.config.state) as state:
        state.releases.attach("company", added, comparison(found["in_service"]))
    shown = " ".join((await rolesql("release", "diff", added)).split())
    for said in (*DIFFERENCES, "40 questions", "Safe-EX 50.0% 62.5%", "wrong right staff Who leads?", "And 2 more"):
        assert " ".join(said.split()) in shown


async def test_an_offer_is_declined_or_deleted(site, rolesql):
    async def release(*arguments):
        return await rolesql.json("release", *arguments)

    configured, offered = (await release("show"))["id"], (await release("add", "compact", "--pending"))["id"]
    assert (await release("decline", offered))["status"] == (await release("add", "compact"))["status"] == "declined"
    assert "None waits" in await rolesql("release", "approve", status=2)
    assert "release approve" in await rolesql("release", "use", offered, status=2)
    assert (await release("approve", offered))["decliner"] == ""
    for refused, said in [
        (("decline", offered), "was approved by"),
        (("delete", offered), "is in service"),
        (("delete", configured), "rolesql.yaml"),
        (("delete", ""), "Name the release"),
    ]:
        assert said in await rolesql("release", *refused, status=2)

    for _ in range(2):
        assert (await release("rollback", "--to", configured))["id"] == configured
    await release("delete", offered)
    assert [listed["id"] for listed in (await release("list"))["releases"]] == [configured]
    assert [record.release for record in site.audit(action="release.decline,release.delete", outcome="done")] == [
        offered
    ] * 2
