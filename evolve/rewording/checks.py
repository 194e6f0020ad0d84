"""What can be told of a wording without a model."""

import re

import sqlglot
from sqlglot import exp

from assistant.harness.literals import DATE, LITERALS, says, words_in

_LIST_MARK = re.compile(r"^\s*(?:\d[.)]\s+|[-*•]\s+)")
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d+(?:\.\d+)?")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_SQL = re.compile(r"\bSELECT\b|\bGROUP BY\b|```")
_SHORTEST, _LONGEST = 6, 300
_TOTALS = exp.Count, exp.Sum, exp.Avg


def lines_of(reply: str) -> list[str]:
    """Without list marks, headings and repeats."""
    lines = (_LIST_MARK.sub("", line).strip() for line in reply.splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.endswith(":")))


def may_mean_the_same(wording: str, question: str, sql: str, dialect: str) -> bool:
    """It is a new question, with every number of the old one, and every value that the old one takes from its SQL."""
    if not (_SHORTEST <= len(wording) <= _LONGEST and wording.isprintable()) or _SQL.search(wording):
        return False
    texts = (node.name for node in sqlglot.parse_one(sql, dialect).find_all(*LITERALS) if node.is_string)
    values = [text for text in texts if _is_value(text) and says(question, text)]
    is_new = words_in(wording) != words_in(question)
    return is_new and _numbers(question) <= _numbers(wording) and all(says(wording, value) for value in values)


def aggregates_alike(gold: str, sql: str, dialect: str) -> bool:
    """Whether it counts, sums and averages as `gold` does: the month of most orders is often that of most sales too.

    A sum of a CASE may be a count, and a greatest value may be the first of a sorted list, so those are not compared.
    """
    wanted = (node for node in sqlglot.parse_one(gold, dialect).find_all(*_TOTALS) if not node.find(exp.Case))
    return set(map(type, wanted)) <= set(map(type, sqlglot.parse_one(sql, dialect).find_all(*_TOTALS)))


def _is_value(text: str) -> bool:
    """Not a date, which has many spellings, nor a unit such as the 'month' of DATE_TRUNC."""
    is_unit = re.fullmatch(r"(?i)(\d+ )?(year|quarter|month|week|day|hour)s?", text)
    return not (is_unit or DATE.match(text))


def _numbers(text: str) -> set[float]:
    """Of a date, the year alone, since its month may become a word."""
    plain = re.sub(rf"{DATE.pattern}|\d{{4}}/\d\d?/\d\d?", lambda date: date[0][:4], _THOUSANDS_COMMA.sub("", text))
    return set(map(float, _NUMBER.findall(plain)))
