"""Say why there is no answer: what the database lacks, what must be chosen first, or what went wrong."""

from collections.abc import Sequence

from assistant.harness.context import Draft, QuestionState
from assistant.harness.prompting.remarks import missing_in, options_in
from assistant.harness.retrieval.bm25 import words
from assistant.harness.retrieval.corpus import spoken
from assistant.harness.types import NOT_IN_DATABASE, Answer

SEVERAL_READINGS = "The question can be read in more than one way. Choose a reading, or ask more exactly."
_CUT_OFF = "The model's reply was cut off. Ask more simply, or have an admin raise `draft.max_tokens`."
_NO_QUERY = "The model found no query for this question in this database. Ask about what its tables hold."


def no_answer(state: QuestionState, written: Sequence[Draft]) -> Answer:
    """`written` are the drafts that there are. Most replies held none, or none of them works."""
    for reply in state.declines if len(state.declines) >= len(written) else ():
        if options := options_in(reply):
            return Answer("unclear", "several_readings", SEVERAL_READINGS, options=options)
        if missing := missing_in(reply):
            return _not_in_database(missing)
    failed = [draft for draft in written if draft.error and not draft.refusal]
    for draft in failed:
        if missing := _invented_name(state, draft):
            return _not_in_database(missing, draft.error)
    if failed:
        return Answer(
            "unanswerable", "no_working_query", f"No draft worked. Try other words. The error: {failed[0].error}"
        )
    return Answer("unanswerable", "no_query", _CUT_OFF if state.was_cut_off else _NO_QUERY)


def _not_in_database(missing: str, error: str = "") -> Answer:
    return Answer("unanswerable", NOT_IN_DATABASE, f"This seems not to be in the database: {missing}. {error}".strip())


def _invented_name(state: QuestionState, draft: Draft) -> str:
    """A model that will not decline invents a name from the question's words instead."""
    asked = set(words(state.question.text))
    for miss in draft.verdict.unresolved:
        parts = [part for part in spoken(miss.name).split() if words(part)]
        if parts and asked.issuperset(words(miss.name)) and not all(map(state.tools.schema.index.scores, parts)):
            return " ".join(parts)
    return ""
