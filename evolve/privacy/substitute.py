"""Replaces the secret values in a question and its SQL with invented ones."""

import re
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from random import Random
from typing import TypeVar

from assistant.harness.literals import DATE, mentions

Day = TypeVar("Day", bound=date)

_INVENTED_YEARS = range(2010, 2031)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt])")


class Pseudonymizer:
    """An invented word is of its word's kind, and a number keeps its count of digits. Nothing else shows through."""

    def __init__(
        self, words: Iterable[str], context: str, times: Collection[str] = (), moves_today: bool = False
    ) -> None:
        """`times` are years and ISO dates that move together, the earliest to an invented year."""
        self._words = sorted({*words, *times}, key=lambda word: (-len(word), word))
        self._pattern = re.compile("|".join(f"({mentions(word)})" for word in self._words) or "(?!)")
        # Seeded by the text around the words: from the words themselves, a guess could be checked.
        random = Random(self._pattern.sub("", context))
        years = random.choice(_INVENTED_YEARS) - int(min(times)[:4]) if times else 0
        self._years_today = years if moves_today else 0
        self._invented = {time: f"{int(time[:4]) + years}{time[4:]}" for time in times}
        for match in self._pattern.finditer(context):
            if (word := self._word(match)) not in self._invented:
                self._invented[word] = _invent(word, random)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(self._replacement, text)

    def moved(self, today: Day) -> Day:
        """The day on which "last month" means the invented dates."""
        if not self._years_today:
            return today
        return today.replace(year=today.year + self._years_today, day=min(today.day, 28))

    def restore(self, text: str, original: str) -> str:
        """The text with the real words back in the place of invented ones, as `original` spells them."""
        real = {self._replacement(match).lower(): match[0] for match in self._pattern.finditer(original)}
        return re.sub("|".join(map(mentions, real)) or "(?!)", lambda match: real.get(match[0].lower(), match[0]), text)

    def covers(self, text: str) -> bool:
        """False if an escape, as in a tool call's JSON, would carry a word through unreplaced."""
        plain = _ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), self._pattern.sub(" ", text))
        return not self._pattern.search(plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

    def _word(self, match: re.Match[str]) -> str:
        return self._words[(match.lastindex or 1) - 1]

    def _replacement(self, match: re.Match[str]) -> str:
        invented = self._invented.get(self._word(match), "x")
        return invented.upper() if match[0].isupper() else invented.title() if match[0][0].isupper() else invented


def _invent(word: str, random: Random) -> str:
    if DATE.fullmatch(word):
        invented = str(date(2000, 1, 1) + timedelta(random.randrange(9000)))
    elif word.isdigit():
        invented = str(random.randrange(10 ** (len(word) - 1), 10 ** len(word)))
    else:
        invented = "".join(random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(3))
    return _invent(word, random) if invented == word else invented
