"""The archive's edits as training data for an editor: what it was shown, what it did, and what that gained."""

from collections.abc import Iterator
from typing import Literal

from evolve.archive.archive import Archive
from evolve.archive.records import Candidate, Curation, Evidence, Hypothesis, Plain


class Edit(Plain):
    """One line of an export. Like all that editors see, it holds questions of `learn` only, and those scrubbed."""

    version: Literal[1] = 1
    subject: str
    round: int
    slot: int
    evidence: Evidence
    hypothesis: Hypothesis
    base: dict[str, str]
    """The files of the harness that was edited."""
    edit: dict[str, str | None]
    """Each file that changed, as it is afterwards. None for one that was deleted."""
    diff: str
    gain: float | None
    """In merit, over the base, under `checkpoint`, on so many `questions` of `select`. None if it failed."""
    questions: int
    checkpoint: str
    error: str


def edits(archive: Archive) -> Iterator[Edit]:
    """Oldest first, with those that failed, and without those that wait to be scored."""
    candidates = [one for one in archive.all(Candidate) if one.is_edit]
    for curation in archive.all(Curation):
        if not (evidence := archive.get(Evidence, curation.round)):
            continue
        for one in sorted((one for one in candidates if one.round == curation.round), key=lambda one: one.slot):
            if one.error or one.gain is not None:
                yield _edit(archive, one, curation.briefing(evidence))


def _edit(archive: Archive, one: Candidate, evidence: Evidence) -> Edit:
    base, child = one.hypothesis.base, one.child or one.hypothesis.base
    old, new = archive.harness(base).files, archive.harness(child).files
    return Edit(
        subject=archive.subject,
        evidence=evidence,
        base=dict(old),
        edit={name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)},
        diff=archive.diff(base, child),
        **one.model_dump(include={"round", "slot", "hypothesis", "gain", "questions", "checkpoint", "error"}),
    )
