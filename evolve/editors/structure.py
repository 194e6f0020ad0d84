"""Switches stages on and off, and moves their parameters. It needs no model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args

from assistant.errors import SetupError
from assistant.harness import Harness
from assistant.harness.settings import DraftSettings, ReplyFormat, SchemaFormat, Stages
from evolve.archive.records import Evidence, Idea
from evolve.editors.base import EditFailed

_BROKEN = ("wrongly_unanswerable", "query_fails")
_MISREAD = ("wrong_columns", "wrongly_denied", "not_refused")
_MISTAKEN = ("wrong_result", "empty_result")
_MALFORMED = ("malformed",)
_TOO_CAREFUL = ("wrongly_denied", "wrongly_unclear")
_TOO_BOLD = ("not_refused",)
_TOO_LONG = ("crash", "timeout")
_DOUBTING = ("vote", "confidence", "evidence", "draft.samples", "draft.temperature")


@dataclass(frozen=True)
class _StageEdit:
    """One change to the stages."""

    part: str
    """A stage, whose `value` is its parameters or None, or one parameter, as stage.name."""
    value: Any
    targets: tuple[str, ...]
    needs: dict[str, dict[str, Any]] = field(default_factory=dict)
    adds_check: bool = False

    @property
    def change(self) -> str:
        if "." in self.part and not isinstance(self.value, bool):
            return str(self.value) or "none"
        return "off" if self.value in (None, False) else "on"

    def apply(self, base: Harness) -> Harness:
        stage, _, name = self.part.partition(".")
        changes = self.needs | {stage: self.needs.get(stage, {}) | {name: self.value} if name else self.value}
        # Written out twice, so that equal stages are one text and one id, by whatever moves they were reached.
        return _with_prompts_for(self, base).with_stages(changes).with_stages({})


@dataclass
class StructureEditor:
    name = "structure"
    moves_thresholds: bool = True
    """Not where synthetic questions judge: a model is far surer of them, so every doubt would look needless.

    A check may still be added there.
    """

    def ideas(self, base: Harness, evidence: Evidence) -> Iterator[Idea]:
        for edit in _stage_edits(base.stages):
            if self.moves_thresholds or edit.adds_check or not edit.part.startswith(_DOUBTING):
                yield Idea(editor=self.name, part=edit.part, change=edit.change, targets=edit.targets)

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        for edit in _stage_edits(base.stages):
            if (edit.part, edit.change) == (idea.part, idea.change):
                with suppress(SetupError):
                    return edit.apply(base)
        raise EditFailed(f"{idea} does not apply to this harness.")


def _stage_edits(stages: Stages) -> Iterator[_StageEdit]:
    """`link`, its `periods` and `draft.today` are never switched off: they serve what a data set may lack."""
    draft, drafting = stages.draft, stages.act is None
    if (vote := stages.vote) and draft.samples > 1:  # first, since it costs no model call. One draft has no share
        yield from _steps("vote.refuse_above", vote.refuse_above, (0, 0.1, 0.2, 0.35, 0.5), _TOO_BOLD, _TOO_CAREFUL)
    if not drafting:
        yield _StageEdit("act", None, _MALFORMED + _MISREAD + _BROKEN)
    if drafting and not draft.grammar:
        yield _StageEdit("draft.grammar", True, _BROKEN + _MALFORMED)
    if stages.verify is None:
        yield _StageEdit("verify", {"repairs": 0}, _BROKEN)
    if stages.evidence is None:
        yield _StageEdit("evidence", {}, _MISTAKEN + _MISREAD, adds_check=True)
    if drafting and draft.samples == 1:
        # More drafts are more chances to answer what should be refused, so voting begins at its most careful.
        careful = {"vote": {"refuse_above": 0}}
        yield _StageEdit("draft.samples", 5, _BROKEN + _MISTAKEN + _TOO_BOLD, careful, adds_check=True)
    if (link := stages.link) is None:
        yield _StageEdit("link", {}, _TOO_LONG)
    else:
        yield from _steps("link.value_tokens", link.value_tokens, (0, 100, 300, 600), _TOO_LONG, _MISTAKEN + _MISREAD)
    yield from _formats(draft, drafting)
    yield from _tuning(stages)
    if stages.verify:
        yield _StageEdit("verify", None, _TOO_LONG)
    if stages.evidence:
        yield _StageEdit("evidence", None, _TOO_CAREFUL)


def _formats(draft: DraftSettings, drafting: bool) -> Iterator[_StageEdit]:
    for schema in get_args(SchemaFormat):
        if schema != draft.schema_format:
            yield _StageEdit("draft.schema_format", schema, _MISREAD + _BROKEN)
    if drafting:
        begun = "" if draft.prefill else "SELECT"
        yield _StageEdit("draft.prefill", begun, _MALFORMED, {"draft": {"reply_format": "bare"}})
        for reply in get_args(ReplyFormat):
            if reply != draft.reply_format:
                yield _StageEdit("draft.reply_format", reply, _MALFORMED, {"draft": {"prefill": ""}})
    yield _StageEdit("draft.lower_case", not draft.lower_case, _BROKEN)


def _tuning(stages: Stages) -> Iterator[_StageEdit]:
    draft = stages.draft
    if (vote := stages.vote) and draft.samples > 1:
        yield from _steps("draft.samples", draft.samples, (1, 3, 5, 8, 12), _TOO_LONG, _BROKEN + _MISTAKEN)
        yield from _steps("vote.confident", vote.confident, (0.3, 0.5, 0.7, 0.9), _TOO_CAREFUL, _MISTAKEN + _TOO_BOLD)
        yield from _steps("draft.temperature", draft.temperature, (0.4, 0.6, 0.8, 1.0), _TOO_CAREFUL, _BROKEN)
    if verify := stages.verify:
        yield _StageEdit("verify.rules", not verify.rules, _MISREAD if verify.rules else _BROKEN)
        if stages.act is None:
            yield from _steps("verify.repairs", verify.repairs, (0, 1, 2, 3), _TOO_BOLD + _TOO_LONG, _BROKEN)
    if evidence := stages.evidence:
        yield _StageEdit("evidence.mentions", not evidence.mentions, _TOO_CAREFUL if evidence.mentions else _TOO_BOLD)
        yield _StageEdit("evidence.literals", not evidence.literals, _MISTAKEN)
        yield _StageEdit("evidence.joins", not evidence.joins, _MISTAKEN)
    if link := stages.link:
        yield from _steps("link.recall", link.recall, (1, 3, 6), ("wrong_columns",), _MISTAKEN)
        if not link.periods:
            yield _StageEdit("link.periods", True, _MISTAKEN)
        if draft.schema_format == "compact":  # the others show every description
            yield from _steps("link.descriptions", link.descriptions, (0, 2, 5), _TOO_LONG, _MISREAD)
        sizes = (750, 1500, 3000, 6000, 12000)
        yield from _steps("link.schema_tokens", link.schema_tokens, sizes, _TOO_LONG, _TOO_LONG + _MISREAD)
    yield from _steps("draft.max_tokens", draft.max_tokens, (128, 256, 512, 1024), _TOO_LONG, _MALFORMED)
    if draft.grammar:
        yield _StageEdit("draft.grammar", False, _TOO_BOLD)


def _steps(
    part: str, value: float, scale: tuple[float, ...], down_for: tuple[str, ...], up_for: tuple[str, ...]
) -> Iterator[_StageEdit]:
    """To the next mark of the scale, in each direction."""
    if higher := [mark for mark in scale if mark > value]:
        yield _StageEdit(part, higher[0], up_for)
    if lower := [mark for mark in scale if mark < value]:
        yield _StageEdit(part, lower[-1], down_for)


def _with_prompts_for(edit: _StageEdit, base: Harness) -> Harness:
    files, system, repair = dict(base.files), "prompts/system.txt", "prompts/repair.txt"
    if needed := {"act": system, "verify.repairs": repair}.get(edit.part):
        files.setdefault(needed, Harness.load("default").files[needed])
    if edit.part == "draft.reply_format" and "$format" not in files[system]:
        files[system] = f"$format\n{files[system]}"
    return Harness(files)
