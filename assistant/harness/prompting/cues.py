"""Whether a question needs to be told the date, or the asker's attributes. A model that is told tends to use them."""

import re

from assistant.harness.dates import is_relative

_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|“[^”]*”)""")
MONTHS = "january|february|march|april|(?-i:May)|june|july|august|september|october|november|december"
_OPEN_TIME = re.compile(
    rf"""\b(?: {MONTHS} | q[1-4] | (?:mon|tues|wednes|thurs|fri|satur|sun)day
          | spring | summer | autumn | winter | christmas )\b (?!.*\d{{4}})
    | \b(?: since | ages? | aged | how\ old | tenure | expir\w+ | due | future | past | yet
          | (?:within|over|than) \ \w+ \ (?:day|week|month|year)s? )\b
    | 나이 | 근속 | 만료 | (?<!년)(?<!년\ )(?<!\d)\d\d?월""",
    re.IGNORECASE | re.VERBOSE,
)
_PERIOD = re.compile(
    rf"\b(?:{MONTHS}|when|dates?|(?:day|week|month|quarter|year)(?:s|ly)?|daily)\b"
    r"|(?<!\d)(?:19|20)\d\d(?!\d)|\d[년월年月]|언제",
    re.IGNORECASE,
)
# "Show me" and "I want" only open a request.
_REQUEST = re.compile(
    r"""\b(?: (?:show|give|tell|get|find|let|help|send|list|bring|fetch) \ me | (?:can|could|may|how\ do) \ I
    | I (?: \ (?:want|need|would|wonder|am\ looking) | ['’]d | ['’]m\ looking ) | (?:zeig|gib|sag|nenn)\w* \ mir )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_FIRST_PERSON = re.compile(
    r"""\b(?!(?-i:M[AEI]\b)) (?: (?<!type\ )(?<!phase\ )(?<!class\ )(?-i:I) | (?:do|did|have|am)\ i
      | i\ (?:have|had|am|was|\w+ed) | my | me | mine | myself
      | m[ií]s? | yo | m[ií][oa]s? | meus? | minhas? | eu | mon | ma | mes | je | j['’]ai | ich | mir | mich | mein\w*
      | miei | mie | mijn | ik | я | мне | меня | мо(?:й|я|ё|е|и\w*|его|ей|ю) | tôi | saya )\b
    | (?<![가-힣]) (?: [내제] 가? | [나저] (?:의|는|를|한테|에게|랑|와|보다) | 본인\w*
      | 우리\ ?(?:팀|부서|지역|매장)\w* ) (?![가-힣])
    | [私僕我] (?![们們]) | 自分""",
    re.IGNORECASE | re.VERBOSE,
)
_TEAM = re.compile(
    r"\b(?:we|(?-i:[Uu]s)|ours?|here|this(?! (?:week|month|quarter|year)))\b|우리|저희|여기", re.IGNORECASE
)


def needs_today(question: str) -> bool:
    """
    >>> needs_today("Orders in March"), needs_today("Orders in March 2024"), needs_today("Orders in each status")
    (True, False, False)
    """
    question = _QUOTED.sub(" ", question)
    return is_relative(question) or bool(_OPEN_TIME.search(question))


def speaks_of_time(question: str) -> bool:
    return needs_today(question) or bool(_PERIOD.search(_QUOTED.sub(" ", question)))


def speaks_of_asker(question: str) -> bool:
    """
    >>> speaks_of_asker("Show me the orders"), speaks_of_asker("Show me my orders"), speaks_of_asker("내 주문")
    (False, True, True)
    """
    return bool(_FIRST_PERSON.search(_REQUEST.sub(" ", question)))


def speaks_of_asker_or_team(question: str) -> bool:
    """Whether it may mean other rows when somebody else asks.

    >>> [speaks_of_asker_or_team(text) for text in ("Our sales", "Sales of this store", "US sales this year")]
    [True, True, False]
    """
    return speaks_of_asker(question) or bool(_TEAM.search(_REQUEST.sub(" ", question)))
