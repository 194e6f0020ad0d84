"""Tell a question that asks for a column from one that only has its name as a word.

"List their emails" and "whose email ends in .org" ask for `email`. "Our email campaign" does not.
"""

import re

from assistant.harness.retrieval.bm25 import words


def _any_of(listed: str) -> str:
    return f"(?:{'|'.join(listed.split())})"


_ASKING = _any_of(
    r"""list show give tell find get(?=\ me) return display compute calculate compare what which whose much many their
    his her its s each every and with without have has had having no average avg mean median total sum minimum
    min maximum max top high low higher lower highest lowest largest smallest biggest greatest least most best
    worst latest oldest same ascending descending"""
)
_BETWEEN = _any_of("me us is are was were all of the a an any our my distinct different unique")
_SORTING = _any_of(r"sort\w* order\w* rank\w* group\w* top")
_BEFORE = re.compile(rf"(?:^|[,:.?]|\b{_ASKING}|\b{_SORTING}\b.*\bby)(?: {_BETWEEN})* ?$")
_LEFT_OUT = re.compile(  # "without their email" leaves it out, but "without an email" asks who has none
    r"\b(?:(?:without|but not|except)(?= (?:the|their|his|her|its)$)|excluding|omit\w*|leav\w+ out|ignor\w+"
    r"|(?:regardless|irrespective) of|(?:not|don . t|without|no need to) (?:show|list|display|includ|need)\w*)"
    r"(?: (?:me|us|the|their|his|her|its|any))*$"
)
_COMPARING = _any_of(
    r"above below over under between greater less more higher lower bigger smaller larger exceed\w* equal\w* [<>=]"
)
_MEASURED = re.compile(rf"(?:(?:is|are|was|were) )?{_COMPARING}(?: |$)")
# After any other word the name describes that word, and is not itself the thing that is spoken of.
_ENDING = _any_of(
    r"""a all along an and are as at across among but by did do does each for from has have had in is not of on or per
    please that than the this last next to was we were what when where which who whose with since during like paid
    contains? containing starts? starting ends? ending begins? address(?:es)? numbers? values? amounts? figures?
    levels? ranges? details information \w+ed \d+ [^\w-]"""
)
_AFTER = re.compile(rf"$|{_ENDING}(?: |$)")
_ENGLISH = re.compile(rf"\b{_any_of('the what which who whom how list show should our we')}\b", re.IGNORECASE)
_NEARBY = 12


def asks_for(question: str, phrase: list[str]) -> bool:
    """By English wording. `phrase` is the name's stems."""
    tokens = re.findall(r"\w+|[^\w\s]", question)
    stems = [set(words(token)) for token in tokens]
    for start in (index for index, found in enumerate(stems) if found and found <= set(phrase)):
        ends = range(start + 1, min(start + _NEARBY, len(tokens)) + 1)
        if end := next((end for end in ends if set().union(*stems[start:end]) == set(phrase)), None):
            before = " ".join(tokens[max(start - _NEARBY, 0) : start]).lower()
            after = " ".join(tokens[end : end + _NEARBY]).lower()
            if _LEFT_OUT.search(before) and not _MEASURED.match(after):
                continue
            is_owned = re.search(r"\bthe$", before) and after.startswith("of ")
            if is_owned or _MEASURED.match(after) or (_BEFORE.search(before) and _AFTER.match(after)):
                return True
    return False


def is_english(question: str) -> bool:
    return bool(_ENGLISH.search(question))
