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
}
_CELLS = {"C": "right", "W": "wrong", "OR": "unanswered", "V": "wrongly answered", "PR": "rightly refused"}


def compare(
    against: str, split: str, cases: Sequence[Case], old: Sequence[Outcome], new: Sequence[Outcome], redactor: Redactor
) -> Comparison:
    """An answer has changed if it is judged otherwise, or is wrong by other SQL. Two right ones give the same rows."""
    by_id, earlier = {case.id: case for case in cases}, {(row.question_id, row.caller): row for row in old}
    pairs = [(earlier[row.question_id, row.caller], row) for row in new]
    changed = [(was, now) for was, now in pairs if was.cell != now.cell or (now.cell == "W" and was.query != now.query)]
    listed: list[ChangedAnswer] = []
    for was, now in sorted(changed, key=lambda pair: _is_right(pair[1]) - _is_right(pair[0])):
        case = by_id[now.question_id]
        if len(listed) < _MOST_LISTED and (shared := redactor.shareable(case)):
            drafts = (redactor.shown_draft(case, row) for row in (was, now))
            listed.append(ChangedAnswer(shared[0], now.role, _CELLS[was.cell], _CELLS[now.cell], *drafts))
    before, after = summarize(old), summarize(new)
    return Comparison(
        against,
        split,
        questions=len(cases),
        synthetic=sum(case.synthetic for case in cases),
        scores=tuple(
            ScoreChange(name, getattr(before, score), getattr(after, score))
            for score, name in _SCORES.items()
            if getattr(after, score) is not None
        ),
        changed=tuple(listed),
        unlisted=len(changed) - len(listed),
    )


def _is_right(row: Outcome) -> bool:
    return row.cell in ("C", "PR")
