import asyncio
from dataclasses import replace

import pytest

from assistant.errors import SetupError
from evolve.datasets import Dataset
from evolve.privacy.checks import check_wording
from tests.evolve.shop import POLICY, rolesql

OPEN = POLICY.replace(', rows: "country = :country"', "")
SIZES = {"learn": 1, "select": 1}

pytestmark = pytest.mark.usefixtures("undrawn")


def night(sums, policy: str | None = None, *, rebuild: bool = True) -> None:
    """`policy` is saved in the store, as the console does it, and the file stays as it was."""
    if policy:
        (sums.folder / "edit.yaml").write_text(policy)
        rolesql("policy", "apply", "edit.yaml")
    if rebuild:
        rolesql("dataset", "build", "own", "--from", "sums.jsonl", "--out", "set", "--attribute", "country=KR")
    asyncio.run(sums.run(rounds=0))


@pytest.fixture(autouse=True)
def _first_night(sums, undrawn):
    asyncio.run(sums.build(SIZES))
    night(sums, OPEN)


def test_cases_are_judged_by_the_policy_that_servers_enforce(sums):
    assert (sums.folder / "set/databases/shop.policy.yaml").read_text() == OPEN != POLICY
    with pytest.raises(SetupError, match="policy of shop has changed"):
        night(sums, OPEN.replace(", except: [salary]", ""), rebuild=False)
    night(sums)

    (sums.folder / "policy.yaml").write_text(f"{OPEN}# not applied\n")
    with pytest.raises(SetupError, match="servers still enforce revision 2"):
        night(sums)


@pytest.mark.parametrize(
    ("policy", "lost"),
    [
        (OPEN.replace("[salary]", "[salary, name]"), "staff.name"),
        (POLICY, "staff.country, staff.id, staff.name, staff.team_id"),
        (OPEN.replace("[teams]", "[teams, staff.salary]"), "staff.salary"),
        (f"{OPEN}  guest:\n    tables: {{staff: [id, name, team_id]}}\n", "staff.country"),
    ],
    ids=["withheld", "filtered", "hidden", "new role"],
)
def test_an_archive_stops_once_what_it_may_have_learned_is_no_longer_for_every_role(sums, policy, lost):
    with pytest.raises(SetupError, match=f"Not every role may see {lost} any longer"):
        night(sums, policy)
    (sums.archive.folder / "common.json").unlink()
    night(sums)


def test_an_archive_from_before_wording_was_passed_stops_until_it_is(sums):
    path = sums.archive.folder / "common.json"
    case = replace(next(Dataset.load(sums.folder / "set").cases()), file="feedback")
    check_wording(sums.archive, [case])
    path.write_text(path.read_text().replace(',"wording_checked":true', ""))
    with pytest.raises(SetupError, match="wording no admin has passed"):
        check_wording(sums.archive, [case])
    check_wording(sums.archive, [replace(case, wording_cleared=True)])
