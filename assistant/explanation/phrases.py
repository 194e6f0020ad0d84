"""Names, texts and lists as words."""

import re
from collections.abc import Iterable

_PLAIN_NAME = re.compile(r"[^\W\d][\w ]*")
_WORD_BREAK = re.compile(r"[_ ]+|(?<=[a-z])(?=[A-Z][a-z]|ID$)")
_PLURAL = re.compile(
    r"(?<!mov)(?<!ook)(?<!ser)(?<!pec)ies$|(?<=ss|ch|sh|.x)es$|(?<=..[^sui])(?<!new)(?<!serie)(?<!specie)s$"
)


class Composite(str):
    """Words that need brackets inside a longer phrase, or a reader could not tell where they end."""

    __slots__ = ()


def bracketed(words: str) -> str:
    return f"({words})" if isinstance(words, Composite) else words


def name_words(name: str) -> str:
    """
    >>> name_words("order_date"), name_words("UnitPrice"), name_words("Cost (%)")
    ('order date', 'unit price', '"Cost (%)"')
    """
    words = _WORD_BREAK.sub(" ", name).strip().lower()
    return words if words and _PLAIN_NAME.fullmatch(name) else quoted(name, '"')


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def singular(words: str) -> str:
    """
    >>> [singular(noun) for noun in ("orders", "categories", "addresses", "movies", "status", "film")]
    ['order', 'category', 'address', 'movie', 'status', 'film']
    """
    if found := _PLURAL.search(words):
        return words[: found.start()] + ("y" if found[0] == "ies" else "")
    return words


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {conjunction} {last}" if first else last
