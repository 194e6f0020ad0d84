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
        self.shelved: dict[str, LibraryEntry] = {}
        for one in candidates:
            if one.child and one.gain is not None:
                base, child = archive.harness(one.hypothesis.base), archive.harness(one.child)
                for name in base.skills.keys() - self.shelved.keys():  # a person wrote it
                    self._shelve(base, name, 0, ())
                for name in changed_skills(base, child):
                    self._shelve(child, name, one.gain, one.hypothesis.ideas[0].targets)
        self.shelved = dict(sorted(self.shelved.items()))
        self._index = Index((one, name, one.skill.description) for name, one in self.shelved.items())

    def find(self, text: str) -> list[LibraryEntry]:
        """Those whose descriptions share a word with the text, best first."""
        return self._index.search(text, len(self.shelved))

    def files(self, name: str) -> dict[str, str]:
        """What a harness needs in order to use the skill."""
        return {**self.shelved[name].needs, path_of(name): self.shelved[name].skill.source}

    def _shelve(self, harness: Harness, name: str, gain: float, targets: tuple[str, ...]) -> None:
        if name not in self.shelved or gain > self.shelved[name].gain:
            self.shelved[name] = LibraryEntry(harness.skills[name], gain, targets, _imported(harness, name))


@dataclass
class LibraryEditor:
    """It needs no model."""

    library: Library
    name: str = "library"

    def ideas(self, base: Harness, evidence: Evidence) -> Iterator[Idea]:
        by_gain = sorted(self.library.shelved.values(), key=lambda one: -one.gain)
        ranked = {one.skill.name: one for one in (*self.library.find(troubles(evidence)), *by_gain)}
        wanted = [one for name, one in ranked.items() if one.gain >= 0 and name not in base.skills]
        for one in wanted[:_MOST_REUSED]:
            yield Idea(editor=self.name, part=path_of(one.skill.name), change="reuse", targets=one.targets)
        needed = {other for skill in base.skills.values() for other in skill.uses}
        for name in sorted(base.skills.keys() - needed):
            aims = self.library.shelved[name].targets if name in self.library.shelved else ()
            yield Idea(editor=self.name, part=path_of(name), change="delete", targets=(*_SPOILED, *aims[:1]))

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        if idea.change == "delete":
            return await smoke_checked({name: text for name, text in base.files.items() if name != idea.part}, base)
        if name_in(idea) not in self.library.shelved:
            raise EditFailed(f"{idea.part} is not in the library.")
        return await smoke_checked({**self.library.files(name_in(idea)), **base.files}, base)


def name_in(idea: Idea) -> str:
    """Of the skill that an idea changes. Empty if that is yet to be written."""
    return idea.part.partition("/")[2].removesuffix(".py")


def changed_skills(base: Harness, child: Harness) -> list[str]:
    return [name for name in child.skills if child.files[path_of(name)] != base.files.get(path_of(name))]


def troubles(evidence: Evidence, kinds: tuple[str, ...] = ()) -> str:
    """The words to look for skills by: failed questions, their right queries and how they failed."""
    failed = (one for one in evidence.sightings if one.kind and (one.kind in kinds or not kinds))
    return " ".join(f"{one.kind} {one.question} {one.gold}" for one in failed)


def _imported(harness: Harness, name: str) -> dict[str, str]:
    files: dict[str, str] = {}
    waiting = list(harness.skills[name].uses)
    while waiting:
        if path_of(other := waiting.pop()) not in files:
            files[path_of(other)] = harness.skills[other].source
            waiting += harness.skills[other].uses
    return files
