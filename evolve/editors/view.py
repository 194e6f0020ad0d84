"""The files that a coding agent may read. They are written from records that hold `learn` alone, already scrubbed."""

from collections.abc import Sequence

from evolve.archive import Archive
from evolve.archive.records import Candidate, Evidence
from evolve.editors.advice import listed
from evolve.editors.library import Library

_ROUNDS = 12

_README = """\
# What is known so far

| path | holds |
|---|---|
| `questions/ROUND.jsonl` | A question a line, with the `gold` query, the `draft`, and the `kind` of failure if any |
| `library/NAME.py` | A skill that an editor has written. Copy it into `skills/`, or write `from skills import NAME` |
| `edits/ROUND-SLOT.diff` | An earlier edit, after a line on what came of it |

## The library

{library}
"""


def view(archive: Archive, round: int, earlier: Sequence[Candidate], library: Library) -> dict[str, str]:
    """Of this round, and of the latest ones that the `earlier` candidates come from."""
    recent = [one for one in earlier if one.round > round - _ROUNDS]
    lines = (f"{name}: {one.skill.description} ({one.gain * 100:+.1f})" for name, one in library.shelved.items())
    files = {"README.md": _README.format(library=listed(lines) or "It is empty.")}
    files |= {f"library/{name}.py": one.skill.source for name, one in library.shelved.items()}
    for number in {round, *(one.round for one in recent)}:
        if evidence := archive.get(Evidence, number):
            files[f"questions/{number}.jsonl"] = "".join(f"{one.model_dump_json()}\n" for one in evidence.sightings)
    for one in recent:
        patch = archive.diff(one.hypothesis.base, one.child) if one.child else ""
        files[f"edits/{one.key}.diff"] = f"{one.hypothesis}. {one.result}\n{patch}"
    return files
