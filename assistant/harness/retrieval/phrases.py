"""The parts of a question that may each stand for one name or one value."""

import re
import unicodedata
from itertools import pairwise

from assistant.harness.retrieval.bm25 import words

# These say what to do with rows, and never which rows are meant.
_OPERATION_WORDS = """about above after already also among amount average been before below best between both but
calculate came can come compare could count currently date day different display distinct down during earliest ever
every fewer fewest first five four get go got greater had he her highest his identify if include into its just know
largest last latest least less like longest lowest made make maximum mention minimum month more most name need never
next no not number off often one only other out over per percent percentage please provide quarter ratio really return
same see seen share she should smallest so some sort still such sum take taken tell ten than them these they this
those three through time today took top total two under up us use used very want week went whether will within without
would year yesterday you"""
OPERATIONS = frozenset(words(_OPERATION_WORDS))

_HAN = "\u4e00-\u9fff"
# Japanese writes its grammar in hiragana, which therefore parts the words.
_WORD = re.compile(rf"[{_HAN}]+|[\u30a0-\u30ff]+|[\uac00-\ud7a3]+|[^\W_\u3040-\ud7a3]+(?:[&.-][^\W_\u3040-\ud7a3]+)*")
_PARTICLE = re.compile(r"(?<=[가-힣]{2})들?(에서|에게|으로|[은는이가을를의에로와과인별])[는의]?$")
_MOST_PHRASES = 24


def phrases(question: str) -> list[str]:
    """Its words that carry meaning, and each two of them in a row, in their own letter case.

    >>> phrases("How many science fiction films are in the US?"), phrases("미국에 사는")
    (['science', 'fiction', 'films', 'US', 'science fiction', 'fiction films'], ['미국', '사는', '미국 사는'])
    """
    found = [word if _carries(word) else "" for word in _split(unicodedata.normalize("NFKC", question))]
    pairs = [f"{left} {right}" for left, right in pairwise(found) if left and right]
    return list(dict.fromkeys([*filter(None, found), *pairs]))[:_MOST_PHRASES]


def _split(text: str) -> list[str]:
    found = []
    for word in _WORD.findall(text):
        if re.match(f"[{_HAN}]{{4}}", word):  # Chinese has no spaces, and most of its words have two characters
            found += [part for pair in pairwise(word) for part in ("".join(pair), "")]
        else:
            found.append(_PARTICLE.sub("", word))
    return found


def _carries(word: str) -> bool:
    if len(word) > 1 and word.isupper():
        return True
    return len(word) > word.isascii() and any(not (stem in OPERATIONS or stem.isdigit()) for stem in words(word))
