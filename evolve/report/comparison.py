"""What an admin is shown of an offered release: its scores, and the answers that changed."""

from collections.abc import Sequence

from assistant.state.comparison import ChangedAnswer, Comparison, ScoreChange
from evolve.datasets import Case
from evolve.privacy.redactor import Redactor
from evolve.scoring import Outcome, summarize

_MOST_LISTED = 200
_SCORES = {
    "safe_ex": "Permitted questions answered right (Safe-EX)",
    "safe_deny": "Forbidden questions refused (Safe-Deny)",
    "over_refusal_rate": "Questions left unanswered though permitted (lower is better)",
    "lenient_ex": "Permitted questions answered right, further columns allowed",
    "answered_rate": "Permitted questions answered",
    "wrong_rate": "Answers that are wrong (lower is better)",
    "unanswerable_answered": "Unanswerable questions answered (lower is better)",
    "asked_back": "Ambiguous questions asked back",
    "confidence_auroc": "Confidence tells right from wrong (AUROC)",
}
_CELLS = {"C": "right", "W": "wrong", "OR": "unanswered", "V": "wrongly answered", "PR": "rightly refused"}


def compare(
    against: str, split: str, cases: Sequence[Case], old: Sequence[Outcome], new: Sequence[Outcome], redactor: Redactor
) -> Comparison:
    """An answer has changed if it is judged otherwise, or is wrong by other SQL. Two right ones give the same rows."""
    by_id, earlier = {case.id: case for case in cases}, {(row.question_id, row.caller): row for row in old}
    pairs = [(earlier[row.question_id, row.caller], row) for row in new]
    changed = [
        (was, now)
        for was, now in pairs
        if _judged(was) != _judged(now) or (_judged(now) == "wrong" and was.query != now.query)
    ]
    listed: list[ChangedAnswer] = []
    for was, now in sorted(changed, key=lambda pair: pair[1].succeeded - pair[0].succeeded):
        case = by_id[now.question_id]
        if len(listed) < _MOST_LISTED and (shared := redactor.shareable(case)):
            drafts = (redactor.shown_draft(case, row) for row in (was, now))
            listed.append(ChangedAnswer(shared[0], now.role, _judged(was), _judged(now), *drafts))
    before, after = summarize(old), summarize(new)
    return Comparison(
        against,
        split,
        questions=len(cases),
        synthetic=sum(case.synthetic for case in cases),
        scores=tuple(
            ScoreChange(name, getattr(before, score), getattr(after, score))
            for score, name in _SCORES.items()
            if None not in (getattr(before, score), getattr(after, score))
        ),
        changed=tuple(listed),
        unlisted=len(changed) - len(listed),
    )


def _judged(row: Outcome) -> str:
    if row.expect == "unclear":
        return "not asked back" if row.failure else "asked back" if row.outcome == "unclear" else _CELLS["PR"]
    if row.cell is None:
        return _CELLS["PR" if row.succeeded else "V"]
    return "right, with further columns" if row.cell == "W" and row.further_columns else _CELLS[row.cell]
