"""Adds, updates, deletes or leaves the playbook's examples, glossary entries and lessons."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from assistant.harness import Harness
from assistant.harness.notes import Lesson, PlaybookExample
from assistant.harness.retrieval.bm25 import words
from evolve.archive.records import Credit, Evidence, Idea, RedactedCase
from evolve.digest import digest
from evolve.editors.base import EditFailed
from policy.files import dump_yaml

PLAYBOOK = "playbook.yaml"
MOST_ENTRIES = 300
_MOST_ADDED = 30
_WRONG = ("wrong_columns", "wrong_result", "empty_result", "wrongly_denied", "not_refused")

Entry = Lesson | PlaybookExample


class MemoryEditor:
    name = "memory"

    def ideas(self, base: Harness, evidence: Evidence) -> Iterator[Idea]:
        for change, _, targets in _playbooks(entries_of(base), evidence):
            yield Idea(editor=self.name, part=PLAYBOOK, change=change, targets=targets)

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        for change, entries, _ in _playbooks(entries_of(base), evidence):
            if change == idea.change:
                if not (base.stages.link and base.stages.link.recall):
                    base = base.with_stages({"link": {"recall": 3}}).with_stages({})
                return with_entries(base, entries)
        raise EditFailed(f"{idea} has nothing to work on.")


def entry_id(entry: Entry) -> str:
    return digest(entry.model_dump())


def entries_of(harness: Harness) -> list[Entry]:
    return [*harness.playbook.lessons, *harness.playbook.examples]


def with_entries(harness: Harness, entries: Sequence[Entry]) -> Harness:
    files = {name: text for name, text in harness.files.items() if name != PLAYBOOK}
    if entries:
        kinds = {"lessons": Lesson, "examples": PlaybookExample}
        content = {
            name: [entry.model_dump() for entry in entries if isinstance(entry, kind)] for name, kind in kinds.items()
        }
        files[PLAYBOOK] = dump_yaml({"version": 1, **content})
    return Harness(files)


def _playbooks(entries: list[Entry], evidence: Evidence) -> Iterator[tuple[str, list[Entry], tuple[str, ...]]]:
    """Each change that would make a difference, the entries after it, and its targets. The rest are left alone."""
    failed = [case for case in evidence.sightings if case.kind]

    def credit(entry: Entry) -> Credit:
        return evidence.credits.get(entry_id(entry), Credit())

    def is_harmless(entry: Entry) -> bool:
        return credit(entry).harmed <= credit(entry).helped

    def added(new: Sequence[Entry]) -> list[Entry]:
        fresh = [entry for entry in dict.fromkeys(new) if entry not in entries and is_harmless(entry)]
        return entries + fresh[: max(0, min(_MOST_ADDED, MOST_ENTRIES - len(entries)))]

    def updated(entry: Entry) -> Entry:
        """An entry that has done harm gives way to what a question that it failed can teach."""
        for case in failed:
            if credit(entry).harmed and entry_id(entry) in case.recalled:
                better = _lessons([case]) if isinstance(entry, Lesson) else [_example(case, evidence)]
                return next((new for new in better if new not in entries), entry)
        return entry

    local = evidence.same_databases
    changes = [
        ("delete what harms", list(filter(is_harmless, entries)), _WRONG),
        ("add examples", added([_example(case, evidence) for case in failed]), (*_WRONG, "wrongly_unanswerable")),
        ("add glossary entries", added(_glossary(evidence.sightings) if local else []), ("wrong_columns",)),
        ("add lessons", added(_lessons(failed) if local else []), ("wrong_columns", "wrongly_unanswerable")),
        ("update what misleads", list(dict.fromkeys(map(updated, entries))), _WRONG),
    ]
    return (change for change in changes if change[1] != entries)


def _example(case: RedactedCase, evidence: Evidence) -> PlaybookExample:
    everywhere = evidence.public and not evidence.same_databases
    database = None if everywhere else case.database
    return PlaybookExample(question=case.question, sql=case.gold, database=database)


def _lessons(failed: Sequence[RedactedCase]) -> list[Entry]:
    """The joins that drafts missed."""
    return [
        Lesson(
            text=f"Join {near.rpartition('.')[0]} to {far.rpartition('.')[0]} on {near} = {far}.",
            database=case.database,
        )
        for case in failed
        for near, far in case.joins
    ]


def _glossary(cases: Sequence[RedactedCase]) -> list[Entry]:
    """Words that name nothing, and go with a column that drafts missed: in two queries or more, and never without."""
    uses: dict[tuple[str, str], list[RedactedCase]] = defaultdict(list)
    for case in cases:
        named = set(words(case.gold))
        for word in dict.fromkeys(re.findall(r"[^\W\d_]{2,}", case.question.casefold())):
            if words(word) and named.isdisjoint(words(word)):
                uses[case.database, word].append(case)
    return [
        Lesson(text=f"{word}: {column}", database=database)
        for (database, word), found in uses.items()
        for column in sorted({column for case in found for column in case.unread})
        if len({case.gold for case in found if column in case.unread}) > 1
        and all(column in case.reads for case in found)
    ]
