import asyncio
import re
from pathlib import Path

import pytest

from assistant.databases import open_database
from assistant.errors import SetupError
from assistant.harness import Notes, Toolbox
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceQuestion
from evolve.privacy.shared import SharedVisibility
from evolve.rewording import Reworder, WordingStore, reword, untried, with_wordings
from evolve.rewording.proposals import NoteProposer
from policy import Policy
from tests.evolve.shop import POLICY, make_database
from tests.scripted import ScriptedModel

NOTES = Notes(glossary={"pay": "the salary of staff", "war chest": "the budget of teams"})


def entry(question, sql, index=0, synthetic=True):
    record = SourceRecord(Path("synthetic"), index, index + 1, {})
    return SourceQuestion(record, "shop", question, sql, synthetic=synthetic, split="learn")


ADA = entry("What is the salary of staff named Ada?", "SELECT salary FROM staff WHERE name = 'Ada'")
COUNT = entry("What is the count of staff?", "SELECT count(*) FROM staff", 1)
HIDDEN = entry("What is the count of teams?", "SELECT count(*) FROM teams", 2)
REAL = entry("Who works here?", "SELECT name FROM staff", 3, synthetic=False)


def editor(request):
    asked = request.messages[-1].content
    if request.prefill == "1.":
        name = re.search(r"named (\w+)", asked)
        if not name:
            return " 직원은 몇 명인가요?" if "In Korean" in asked else " How many work here?\n2. headcount of teams"
        return f" What does {name[1]} earn?\n2. Where is {name[1]} based?\n3. What does she earn?"
    if name := re.search(r"(does|is) (\w+) (earn|based)", asked):
        return f"SELECT id, {'salary' if name[3] == 'earn' else 'country'} FROM staff WHERE name = '{name[2]}';"
    return "SELECT count(id) FROM staff"


@pytest.fixture
def shop(tmp_path):
    with open_database(f"sqlite:///{make_database(tmp_path / 'shop.sqlite')}") as database:
        visibility = SharedVisibility(database.catalog(), Policy.from_yaml(POLICY), NOTES)
        yield database, visibility.guard.clearance(["boss"], {"country": "KR"}), visibility


async def test_only_wordings_that_lead_back_are_kept_and_the_model_sees_nothing_withheld(shop, tmp_path):
    entries, model, store = [ADA, COUNT, HIDDEN, REAL], ScriptedModel(editor), WordingStore(tmp_path / "kept")
    await reword(reworder := Reworder(*shop, NOTES, entries), model, store, ["English"], 60, 2)
    worded = with_wordings(entries, store, ["English"])
    assert [(new.question, new.sql, new.split) for new in worded[4:]] == [
        ("What does Ada earn?", ADA.sql, "learn"),
        ("How many work here?", COUNT.sql, "learn"),
    ]
    assert len({new.id for new in worded}) == 6
    assert reworder.counts == {"kept": 2, "changed": 2, "other_result": 1}
    shown = "\n".join(message.content for request in model.requests for message in request.messages)
    assert '"pay" for: the salary' in shown
    assert not re.search(r"\bAda\b|teams|war chest|Who works here", shown)


async def test_the_next_night_does_only_what_is_new_even_after_a_kill(shop, tmp_path):
    reworder, path, languages = Reworder(*shop, NOTES, [COUNT]), tmp_path / "kept", ["English", "Korean"]
    await reword(reworder, ScriptedModel(editor), WordingStore(path), languages[:1], 60, 2)
    path.write_text(path.read_text() + '\n{"version":1,"key":"cut')
    assert untried([COUNT], WordingStore(path), languages) == [(COUNT, "Korean")]
    await reword(reworder, ScriptedModel(editor), WordingStore(path), languages, 60, 2)
    worded = with_wordings([COUNT], WordingStore(path), languages)
    assert [new.question for new in worded[1:]] == ["How many work here?", "직원은 몇 명인가요?"]
    path.write_text('{"version":2,"key":"","wordings":[]}')
    with pytest.raises(SetupError, match="Upgrade"):
        WordingStore(path)


async def test_what_the_budget_cuts_off_stays_to_be_tried(shop, tmp_path):
    class Stuck(ScriptedModel):
        async def complete(self, request):
            await asyncio.Event().wait()

    store = WordingStore(tmp_path / "kept")
    await reword(Reworder(*shop, NOTES, [COUNT]), Stuck(editor), store, ["English"], 0.05, 2)
    assert untried([COUNT], store, ["English"]) == [(COUNT, "English")]


async def test_notes_are_proposed_once_and_from_nothing_withheld(shop):
    database, reader, visibility = shop
    sums = [
        entry(f"{column} plus {number}", f"SELECT {column} + {number} FROM staff")
        for column, count in (("salary", 4), ("name", 6), ("country", 6))
        for number in range(count)
    ]
    proposer, model = NoteProposer(visibility, sums, {"staff.country"}), ScriptedModel(lambda request: "A fact.")
    described = await proposer.descriptions(Toolbox(model, reader, database, NOTES))
    assert [(note.subject, note.text) for note in described] == [("staff.name", "A fact."), ("staff.salary", "A fact.")]
    assert not any("Ada" in request.messages[-1].content for request in model.requests)
    wordings = {old.sql: ["show " + old.question.replace("salary", "wage")] for old in sums}
    assert [(note.subject, note.text) for note in proposer.terms(wordings, ())] == [("wage", "See staff.salary.")]
    assert not proposer.terms(wordings, ["Wage"])


async def test_a_round_trip_is_given_the_joins_and_values_and_is_not_passed_by_luck(shop):
    pairs = "FROM staff AS T1 JOIN staff AS T2 ON T1.team_id = T2.team_id"
    asked = entry(
        "Which country has most colleagues of Ada?",
        f"SELECT T2.country {pairs} WHERE T1.name = 'Ada' GROUP BY 1 ORDER BY COUNT(*) DESC, 1 LIMIT 1",
    )

    def script(request):
        text = request.messages[-1].content
        if request.prefill == "1.":
            name = re.search(r"of (\w+)\?", text)[1]
            return f" Where are most of {name}'s mates?\n2. Where are {name}'s mates paid most?"
        total = "SUM(T2.salary)" if "paid" in text else "COUNT(*)"
        return asked.sql.replace("COUNT(*)", total).replace("'Ada'", re.search(r"staff.name has ('\w+')", text)[1])

    wordings = await Reworder(*shop, NOTES, [asked]).wordings(ScriptedModel(script), asked, "English")
    assert wordings == ["Where are most of Ada's mates?"]


@pytest.mark.parametrize("large", [False, True])
async def test_the_model_need_not_write_a_join(shop, monkeypatch, large):
    monkeypatch.setattr("evolve.rewording.reworder._SCHEMA_BYTES", 0 if large else 5000)
    database = shop[0]
    visibility = SharedVisibility(database.catalog(), Policy.from_yaml(POLICY.replace("hidden: [teams]\n", "")))
    joined = "FROM staff JOIN teams ON staff.team_id = teams.id"
    entries = [
        entry("What is the count of staff by team name?", f"SELECT teams.name, COUNT(*) {joined} GROUP BY 1"),
        entry("List staff and teams.", f"SELECT staff.name, teams.name {joined}", 1),
    ]
    replies = {"1.": " How big is each team?", "```sql\n": "SELECT teams.name, COUNT(*) FROM staff, teams GROUP BY 1"}
    model = ScriptedModel(lambda request: replies[request.prefill])
    reworder = Reworder(database, visibility.guard.clearance(["boss"]), visibility, Notes(), entries)
    assert await reworder.wordings(model, entries[0], "English") == ["How big is each team?"]
    system, user = (message.content for message in model.requests[-1].messages)
    assert "teams.name FROM staff, teams\n" in system and ("teams(id" in user) == large


@pytest.mark.parametrize(
    ("text", "is_proposed"),
    [
        ('The column "salary" holds the salaries of each of the staff in the database.', False),
        ("What a member of staff is paid in a year.", True),
    ],
)
async def test_a_description_must_say_more_than_the_name(shop, text, is_proposed):
    database, reader, visibility = shop
    proposer = NoteProposer(visibility, [entry("Pay?", "SELECT salary FROM staff")], ())
    proposed = await proposer.descriptions(Toolbox(ScriptedModel(lambda request: text), reader, database, NOTES))
    assert bool(proposed) == is_proposed
