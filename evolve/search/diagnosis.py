"""What goes wrong with a pair on `learn`, and what each entry of its playbook does for it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from assistant.harness import Harness
from assistant.harness.retrieval.bm25 import words
from evolve.archive.records import Credit, Evidence
from evolve.datasets import Case
from evolve.editors.memory import MOST_ENTRIES, Entry, entry_id
from evolve.privacy.redactor import Redactor
from evolve.scoring.outcomes import Outcome, by_question, timr


def diagnose(
    blank: Evidence,
    harness: Harness,
    cases: Sequence[Case],
    outcomes: Sequence[Outcome],
    without_playbook: Sequence[Outcome],
    redactor: Redactor,
) -> Evidence:
    """`blank`, filled in. The credits that it brings from earlier rounds are added to."""
    rows, unaided = by_question(outcomes), by_question(without_playbook)
    credits, redacted_cases = dict(blank.credits), []
    for case in cases:
        recalled = tuple(map(entry_id, _recalled(harness, case)))
        change = _failures(unaided[case.id]).total() - _failures(rows[case.id]).total()
        for entry in recalled if change else ():
            before = credits.get(entry, Credit())
            credits[entry] = Credit(helped=before.helped + (change > 0), harmed=before.harmed + (change < 0))
        if redacted := redactor.redact(case, rows[case.id], recalled):
            redacted_cases.append(redacted)
    found = {
        "rows": len(outcomes),
        "failures": dict(_failures(outcomes)),
        "timr": timr(outcomes),
        "sightings": tuple(redacted_cases),
        "credits": credits,
    }
    return blank.model_copy(update=found)


def _failures(rows: Iterable[Outcome]) -> Counter[str]:
    """A reply that could not be read is told apart from a query that did not work."""
    return Counter(
        "malformed" if row.failure == "wrongly_unanswerable" and row.usage.malformed else row.failure
        for row in rows
        if row.failure
    )


def _recalled(harness: Harness, case: Case) -> list[Entry]:
    """The entries that `link` puts before this question."""
    most, playbook, asked = harness.stages.link.recall if harness.stages.link else 0, harness.playbook, case.question
    lessons = playbook.lesson_index.search(asked, MOST_ENTRIES)
    examples = playbook.example_index.search(asked, MOST_ENTRIES)
    others = [example for example in examples if words(example.question) != words(asked) and example.sql != case.sql]
    here = (None, case.database)
    lessons_here = [lesson for lesson in lessons if lesson.database in here]
    examples_here = [example for example in others if example.database in here]
    return [*lessons_here[:most], *examples_here[:most]]
