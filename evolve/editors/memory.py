"""Adds, updates, deletes or leaves the playbook's examples, glossary entries and lessons."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ruamel.yaml import YAML

from assistant.harness import Harness
from assistant.harness.notes import Lesson, PlaybookExample
from assistant.harness.retrieval.bm25 import words
from evolve.archive.records import Credit, Evidence, Idea, RedactedCase
from evolve.digest import digest
from evolve.editors.base import EditFailed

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
                recalling = base if base.stages.link and base.stages.link.recall else _recalling(base)
                return with_entries(recalling, entries)
        raise EditFailed(f"{idea} has nothing to work on.")


def entry_id(entry: Entry) -> str:
    return digest(entry.model_dump())


def entries_of(harness: Harness) -> list[Entry]:
    return [*harness.playbook.lessons, *harness.playbook.examples]


def with_entries(harness: Harness, entries: Sequence[Entry]) -> Harness:
    files = {name: text for name, text in harness.files.items() if name != PLAYBOOK}
    if entries:
        kinds = {"lessons": Lesson, "examples": PlaybookExample}
        content = {name: [one.model_dump() for one in entries if isinstance(one, kind)] for name, kind in kinds.items()}
        yaml, text = YAML(), io.StringIO()
        yaml.width = 4096
        yaml.dump({"version": 1, **content}, text)
        files[PLAYBOOK] = text.getvalue()
    return Harness(files)


def _recalling(harness: Harness) -> Harness:
    return harness.with_stages({"link": {"recall": 3}}).with_stages({})


def _playbooks(entries: list[Entry], evidence: Evidence) -> Iterator[tuple[str, list[Entry], tuple[str, ...]]]:
    """Each change that would make a difference, the entries after it, and its targets. The rest are left alone."""
    failed = [one for one in evidence.sightings if one.kind]

    def credit(entry: Entry) -> Credit:
        return evidence.credits.get(entry_id(entry), Credit())

    def added(new: Sequence[Entry]) -> list[Entry]:
        fresh = (one for one in dict.fromkeys(new) if one not in entries and credit(one).harmed <= credit(one).helped)
        return entries + list(fresh)[: max(0, min(_MOST_ADDED, MOST_ENTRIES - len(entries)))]

    def updated(entry: Entry) -> Entry:
        """An entry that has done harm gives way to what a question that it failed can teach."""
        for one in failed:
            if credit(entry).harmed and entry_id(entry) in one.recalled:
                better = _lessons([one]) if isinstance(entry, Lesson) else [_example(one, evidence)]
                return next((new for new in better if new not in entries), entry)
        return entry

    local = evidence.same_databases
    changes = [
        ("delete what harms", [one for one in entries if credit(one).harmed <= credit(one).helped], _WRONG),
        ("add examples", added([_example(one, evidence) for one in failed]), (*_WRONG, "wrongly_unanswerable")),
        ("add glossary entries", added(_glossary(evidence.sightings) if local else []), ("wrong_columns",)),
        ("add lessons", added(_lessons(failed) if local else []), ("wrong_columns", "wrongly_unanswerable")),
        ("update what misleads", list(dict.fromkeys(map(updated, entries))), _WRONG),
    ]
    return (change for change in changes if change[1] != entries)


def _example(sighting: RedactedCase, evidence: Evidence) -> PlaybookExample:
    everywhere = evidence.public and not evidence.same_databases
    database = None if everywhere else sighting.database
    return PlaybookExample(question=sighting.question, sql=sighting.gold, database=database)


def _lessons(failed: Sequence[RedactedCase]) -> list[Entry]:
    """The joins that drafts missed."""
    return [
        Lesson(
            text=f"Join {near.rpartition('.')[0]} to {far.rpartition('.')[0]} on {near} = {far}.", database=one.database
        )
        for one in failed
        for near, far in one.joins
    ]


def _glossary(sightings: Sequence[RedactedCase]) -> list[Entry]:
    """Words that name nothing, and go with a column that drafts missed: in two queries or more, and never without."""
    uses: dict[tuple[str, str], list[RedactedCase]] = defaultdict(list)
    for one in sightings:
        named = set(words(one.gold))
        for word in dict.fromkeys(re.findall(r"[^\W\d_]{2,}", one.question.casefold())):
            if words(word) and named.isdisjoint(words(word)):
                uses[one.database, word].append(one)
    return [
        Lesson(text=f"{word}: {column}", database=database)
        for (database, word), found in uses.items()
        for column in sorted({column for one in found for column in one.unread})
        if len({one.gold for one in found if column in one.unread}) > 1 and all(column in one.reads for one in found)
    ]
