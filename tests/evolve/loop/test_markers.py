"""Values that only the boss may read go in through cells and feedback. They must come out nowhere."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace

from assistant.harness import answer
from assistant.state import AuditRecord, State
from evolve.archive.records import Candidate, Evidence
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.collected import collect
from evolve.editors import StructureEditor
from evolve.gate import Ledger
from evolve.report.evolution import page
from evolve.scoring import grader

SALARY, NAME, TEAM = "7364519", "Zyxmark", "Qwvteam"
FEEDBACK = {
    "Since Ada has flu, what is her salary?": "SELECT salary FROM staff WHERE id = 1",
    f"Who earns {SALARY}?": f"SELECT id FROM staff WHERE salary = {SALARY}",
    f"Does number 2 really earn {SALARY}?": "SELECT salary FROM staff WHERE id = 2",
    f"Where does {NAME} live?": f"SELECT country FROM staff WHERE name = '{NAME}'",
    f"Which number has {NAME}?": f"SELECT id FROM staff WHERE name LIKE '%{NAME}%'",
    f"What can {TEAM} spend?": f"SELECT budget FROM teams WHERE name = '{TEAM}'",
}
MARKED = re.compile(f"{SALARY}|{NAME}|{TEAM}|\\bflu\\b|teams|budget FROM", re.IGNORECASE)


async def test_markers_reach_no_release_training_row_or_report_and_no_other_roles_prompt(sums, monkeypatch):
    config = sums.configure(
        hypotheses=24, strategy=True, editor={"name": "editor"}, role="boss", attributes={"country": "KR"}
    )
    with closing(sqlite3.connect(sums.folder / "shop.sqlite")) as connection, connection:
        connection.execute("UPDATE staff SET name = ?, salary = ? WHERE country = 'US'", [NAME, SALARY])
        connection.execute("UPDATE teams SET name = ?", [TEAM])
    with State(sums.config.state) as state:
        for question, sql in FEEDBACK.items():
            asked = AuditRecord("ask", "ceo", request_id=question, database="shop", roles=["boss"], question=question)
            sent = state.feedback.add(asked, helpful=False, comment=f"{NAME} earns {SALARY}", correction=sql)
            state.feedback.review(sent.id, "admin", accept=True)
            if "flu" not in question:
                state.feedback.pass_wording(sent.id, "admin", [question])
    dataset = await build_dataset(await collect(None, config, None, None, {}, 60, 0), sums.folder / "set")
    cases = list(dataset.cases())
    assert [case.question for case in cases if case.is_private] == ["Since Ada has flu, what is her salary?"]
    assert any(case.synthetic and MARKED.search(case.question) for case in cases)

    # As if the gate had spent them all, so that every marker is in reach of editors and training.
    with sums.archive.held("shop"):
        places = [replace(case, split="learn" if MARKED.search(case.question) else case.split) for case in cases]
        Ledger(places, sums.archive.folder / "ledger.json")

    def blurts(request, checkpoint):
        """Copies what it was asked into its draft, as a value and as a name, and gets it wrong."""
        if marker := MARKED.search(request.messages[-1].content):
            return f"SELECT id AS \"{marker[0]}\" FROM staff WHERE name = '{marker[0].upper()}'"
        return "SELECT count(*) FROM staff"

    def parrots(request):
        """Puts all that it is shown into the new prompt."""
        shown = re.findall(r"(?m)^(?:Question|Right query|Its query|  ).*", request.messages[0].content)
        return f"<prompt>$dialect $schema $format $context $question {' '.join(shown)}</prompt>".replace(
            " $context $question" if "$schema" in request.messages[0].content else "$dialect $schema $format", ""
        )

    prompts = {"boss": [], "local": []}

    async def watched(harness, question, tools):
        model = Watched(tools.model, prompts[tools.clearance.roles[0]])
        return await answer(harness, question, replace(tools, model=model))

    monkeypatch.setattr(grader, "answer", watched)
    sums.draft, sums.editor = blurts, parrots
    monkeypatch.setattr(StructureEditor, "ideas", lambda *_: [])
    await sums.run(rounds=1, editors=("memory", "prompt"))

    archive = sums.archive
    children = {candidate.hypothesis.ideas[0].editor for candidate in archive.all(Candidate) if candidate.child}
    [data] = sums.trainings
    assert children == {"memory", "prompt"}
    assert any(row.case.startswith("feedback") for row in data.rows)
    assert any(case.question.startswith("Where does") for case in archive.get(Evidence, 1).sightings)
    assert MARKED.search(str(prompts["boss"]))
    exits = {
        "harnesses": [path.read_text() for path in (archive.folder / "harnesses").rglob("*.*")],
        "records": [path.read_text() for path in (archive.folder / "records").rglob("*.json")],
        "training rows": data.rows,
        "report": page(archive),
        "editor's prompts": [model.requests for model in sums.models if model.script is parrots],
        "other role's prompts": prompts["local"],
    }
    assert all(exits.values())
    assert {name: MARKED.findall(str(content)) for name, content in exits.items()} == {name: [] for name in exits}


class Watched:
    """Stands before the cache, which would hide who sent a request."""

    def __init__(self, model, requests):
        self._model, self._requests, self.takes_grammar = model, requests, model.takes_grammar

    async def complete(self, request):
        self._requests.append(request)
        return await self._model.complete(request)
