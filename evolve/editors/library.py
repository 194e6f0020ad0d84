"""Every skill that a candidate has had, found by description; and the editor that reuses and deletes them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from assistant.harness import Harness
from assistant.harness.retrieval.bm25 import Index
from assistant.harness.skills.skill import Skill, path_of
from evolve.archive import Archive
from evolve.archive.records import Candidate, Evidence, Idea
from evolve.editors.base import EditFailed
from evolve.editors.smoke import smoke_checked

_MOST_REUSED = 3
_SPOILED = ("skill_fault", "timeout")


@dataclass(frozen=True)
class LibraryEntry:
    skill: Skill
    gain: float
    """Of the candidate that brought it."""
    targets: tuple[str, ...]
    needs: Mapping[str, str]
    """The files of the skills that it imports, as they were beside it."""


class Library:
    """Of each name it keeps the version that gained most. A skill stays here when harnesses delete it."""

    def __init__(self, archive: Archive, candidates: Iterable[Candidate]) -> None:
        self.entries: dict[str, LibraryEntry] = {}
        for candidate in candidates:
            if candidate.child and candidate.gain is not None:
                base, child = archive.harness(candidate.hypothesis.base), archive.harness(candidate.child)
                for name in base.skills.keys() - self.entries.keys():  # a person wrote it
                    self._add(base, name, 0, ())
                for name in changed_skills(base, child):
                    self._add(child, name, candidate.gain, candidate.hypothesis.ideas[0].targets)
        self.entries = dict(sorted(self.entries.items()))
        self._index = Index((entry, name, entry.skill.description) for name, entry in self.entries.items())

    def find(self, text: str) -> list[LibraryEntry]:
        """Those whose descriptions share a word with the text, best first."""
        return self._index.search(text, len(self.entries))

    def files(self, name: str) -> dict[str, str]:
        """What a harness needs in order to use the skill."""
        return {**self.entries[name].needs, path_of(name): self.entries[name].skill.source}

    def _add(self, harness: Harness, name: str, gain: float, targets: tuple[str, ...]) -> None:
        if name not in self.entries or gain > self.entries[name].gain:
            self.entries[name] = LibraryEntry(harness.skills[name], gain, targets, _imported(harness, name))


@dataclass
class LibraryEditor:
    """It needs no model."""

    library: Library
    name: str = "library"

    def ideas(self, base: Harness, evidence: Evidence) -> Iterator[Idea]:
        by_gain = sorted(self.library.entries.values(), key=lambda entry: -entry.gain)
        ranked = {entry.skill.name: entry for entry in (*self.library.find(failure_text(evidence)), *by_gain)}
        wanted = [entry for name, entry in ranked.items() if entry.gain >= 0 and name not in base.skills]
        for entry in wanted[:_MOST_REUSED]:
            yield Idea(editor=self.name, part=path_of(entry.skill.name), change="reuse", targets=entry.targets)
        needed = {used for skill in base.skills.values() for used in skill.uses}
        for name in sorted(base.skills.keys() - needed):
            aims = self.library.entries[name].targets if name in self.library.entries else ()
            yield Idea(editor=self.name, part=path_of(name), change="delete", targets=(*_SPOILED, *aims[:1]))

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        if idea.change == "delete":
            return await smoke_checked({name: text for name, text in base.files.items() if name != idea.part}, base)
        if skill_name(idea) not in self.library.entries:
            raise EditFailed(f"{idea.part} is not in the library.")
        return await smoke_checked({**self.library.files(skill_name(idea)), **base.files}, base)


def skill_name(idea: Idea) -> str:
    """Of the skill that an idea changes. Empty if that is yet to be written."""
    return idea.part.partition("/")[2].removesuffix(".py")


def changed_skills(base: Harness, child: Harness) -> list[str]:
    return [name for name in child.skills if child.files[path_of(name)] != base.files.get(path_of(name))]


def failure_text(evidence: Evidence, kinds: tuple[str, ...] = ()) -> str:
    """The words to look for skills by: failed questions, their right queries and how they failed."""
    failed = (case for case in evidence.sightings if case.kind and (case.kind in kinds or not kinds))
    return " ".join(f"{case.kind} {case.question} {case.gold}" for case in failed)


def _imported(harness: Harness, name: str) -> dict[str, str]:
    files: dict[str, str] = {}
    waiting = list(harness.skills[name].uses)
    while waiting:
        if path_of(used := waiting.pop()) not in files:
            files[path_of(used)] = harness.skills[used].source
            waiting += harness.skills[used].uses
    return files
