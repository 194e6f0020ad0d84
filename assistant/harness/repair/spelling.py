"""When two spellings are one word."""

import re
import unicodedata

# Only on Latin and Greek letters. Elsewhere a mark makes another letter, as in Cyrillic, kana, Thai and Devanagari.
_ACCENTED = re.compile("([a-z\u03b1-\u03c9])([\u0300-\u036f]*)")


def plain(text: str) -> str:
    """Without letter case, padding and accents.

    >>> plain(" São Paulo "), plain("Maße"), plain("мой") == plain("мои"), plain("バス") == plain("ハス")
    ('sao paulo', 'maße', False, False)
    """
    return text.strip().lower() if text.isascii() else _ACCENTED.sub(r"\1", _decomposed(text))


def is_respelling(written: str, stored: str) -> bool:
    """An accent may be left out. Another accent in its place makes another word.

    >>> is_respelling("ha noi", "Hà Nội"), is_respelling("Hùng", "Hưng")
    (True, False)
    """
    if plain(written) != plain(stored):
        return False
    letters = zip(_ACCENTED.findall(_decomposed(written)), _ACCENTED.findall(_decomposed(stored)), strict=True)
    accents = [({*ours}, {*theirs}) for (_, ours), (_, theirs) in letters]
    return all(ours <= theirs for ours, theirs in accents) or all(ours >= theirs for ours, theirs in accents)


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text.strip().lower())
