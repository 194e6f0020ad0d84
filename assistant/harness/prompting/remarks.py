"""What a model says beside a query, or in place of one: an assumption, what is missing, or a question back."""

import re
from itertools import filterfalse

from assistant.harness.prompting.replies import ASK_BACK, DECLINE, prose_of

_ASSUMPTION = re.compile(r"^\W*ASSUMED\W+(.+)|((?:^|(?<=[.!] ))(?:I|We)(?: \w+|['’]\w+)? assum\w+ .+)", re.MULTILINE)
_MISSING = re.compile(rf"{DECLINE}\W*?:\W*(\w.*)")
_OPTIONS = re.compile(rf"{ASK_BACK}\W*?:(.*)", re.DOTALL)
_QUESTION = re.compile(r"[^\W\d_][^.!?？\n]*[?？]")
_COURTESY = re.compile(r"\b(?:anything else|(?:help|assist) you|I (?:help|assist))\b", re.IGNORECASE)


def assumptions_in(reply: str) -> tuple[str, ...]:
    """
    >>> assumptions_in("I assumed that revenue means payment.amount.\\n```sql\\nSELECT 'I assume so'\\n```")
    ('I assumed that revenue means payment.amount.',)
    """
    return tuple(dict.fromkeys((marked or said).strip() for marked, said in _ASSUMPTION.findall(prose_of(reply))))


def missing_in(reply: str) -> str:
    """
    >>> missing_in("**UNANSWERABLE**: the age of a customer."), missing_in("UNANSWERABLE")
    ('the age of a customer', '')
    """
    found = _MISSING.search(prose_of(reply))
    return found[1].rstrip(" .;") if found else ""


def options_in(reply: str) -> tuple[str, ...]:
    """Of a reply that has no query.

    >>> options_in("UNCLEAR: Best by revenue? | Best by rentals?"), options_in("By revenue, or by rentals?")
    (('Best by revenue?', 'Best by rentals?'), ('By revenue, or by rentals?',))
    """
    prose = prose_of(reply)
    if marked := _OPTIONS.search(prose):
        return tuple(filter(None, (option.strip(" -*") for option in re.split(r"[|\n]", marked[1]))))
    return () if DECLINE in prose else tuple(filterfalse(_COURTESY.search, _QUESTION.findall(prose)))
