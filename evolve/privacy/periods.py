"""The periods that a question names, as "March 2022" or "last month", and the dates that bound them in its SQL."""

import re
from collections.abc import Collection
from datetime import date

from assistant.harness.periods import PERIOD, read_period

_PHRASE = re.compile(rf"(?<!\w)(?!since )(?:{PERIOD})(?![a-z0-9])", re.IGNORECASE)


def named_periods(question: str, literals: Collection[str], today: date) -> dict[str, set[str]]:
    """Each phrase that explains some of the literals, with those."""
    periods = {phrase[0]: read_period(phrase[0], today) for phrase in _PHRASE.finditer(question)}
    bounds = {phrase: {*map(str, period or ())} & {*literals} for phrase, period in periods.items()}
    return {phrase: found for phrase, found in bounds.items() if found}
