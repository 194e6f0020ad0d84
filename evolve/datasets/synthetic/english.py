"""Names as people say them, and what everyday English knows of common ones. In a wording, {a|b} is one or the other."""

import re
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import inflection
import wordninja

from policy import Catalog


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STAFF = _set("employee staff manager rep representative agent clerk teacher instructor doctor salesperson worker")
PEOPLE = STAFF | _set("customer client user member person student patient guest author actor player driver contact")
PLACES = _set("country city state region territory district county province continent town location area")
CONTAINERS = _set("category subcategory genre department division team group store branch warehouse college")
QUALITIES = _set("type status language colour color level method gender class size format currency rating")
SELLERS = _set("vendor supplier seller shipper carrier store shop branch warehouse method")
JOBS = _set("job title position role occupation")

_ABBREVIATIONS = {"qty": "quantity", "amt": "amount", "pct": "percentage", "dept": "department", "desc": "description"}
_ABBREVIATIONS |= {"num": "number", "no": "number", "dob": "date of birth", "addr": "address", "cust": "customer"}
_SUFFIX = re.compile(r"(?<=[a-z]{3})(qty|ytd|bool|guid|(?<=end)date)$")
_SHORT_WORDS = _set("id to of on at by in is up")
_UNITS = _set("cm mm km kg lb lbs usd eur gbp cents ms sec seconds minutes days")
_NEUTRAL = _UNITS | _set("unit list annual yearly monthly base file in")
_UNCOUNTED = {"staff": "member", "inventory": "item", "stock": "item", "equipment": "item"}
_UNCOUNTED |= dict.fromkeys(_set("attendance history income data info information feedback payroll usage"), "record")

ACTIONS = {
    "rental": ("rent", "rented"),
    "order": ("order", "ordered"),
    "purchase": ("buy", "bought"),
    "sale": ("buy", "bought"),
    "invoice": ("buy", "bought"),
    "attendance": ("attend", "attended"),
    "booking": ("book", "booked"),
    "reservation": ("reserve", "reserved"),
    "loan": ("borrow", "borrowed"),
    "visit": ("visit", "visited"),
    "review": ("review", "reviewed"),
    "enrollment": ("take", "took"),
}
"""What somebody did, of which a table's row is the record."""

_PARTICIPLES = {"hire": "hired", "birth": "born", "birthdate": "born", "birthday": "born", "create": "created"}
_PARTICIPLES |= {"order": "placed", "payment": "made", "rental": "made", "invoice": "issued", "event": "held"}
_PARTICIPLES |= {"return": "returned", "ship": "shipped", "release": "released", "due": "due", "paid": "paid"}
_PARTICIPLES |= {"start": "started", "end": "ended", "signup": "registered", "registration": "registered"}
_PARTICIPLES |= {"delivery": "delivered", "join": "joined", "open": "opened", "close": "closed", "sold": "sold"}
INTRANSITIVE = {"started": "start", "ended": "end", "joined": "join", "signed up": "sign up"}


@dataclass(frozen=True)
class Scale:
    """How a quantity is spoken of without its name. `more` and `less` follow a plural subject."""

    most: str
    least: str
    more: str
    less: str
    question: str


_PRICE = Scale("most expensive", "cheapest", "cost more than", "cost less than", "How much {does <n> cost|is <n>}?")
_PAY = Scale("{highest|best} paid", "lowest paid", "earn more than", "earn less than", "How much does <n> {earn|make}?")
_LENGTH = Scale("longest", "shortest", "are longer than", "are shorter than", "How long is <n>?")
_SIZE = Scale("{largest|biggest}", "smallest", "are larger than", "are smaller than", "How big is <n>?")
SCALES = {
    **dict.fromkeys(("price", "cost"), _PRICE),
    **dict.fromkeys(("salary", "wage", "pay"), _PAY),
    **dict.fromkeys(("length", "duration", "runtime", "milliseconds"), _LENGTH),
    **dict.fromkeys(("amount", "total", "size", "bytes"), _SIZE),
    "weight": Scale("heaviest", "lightest", "weigh more than", "weigh less than", "How much does <n> weigh?"),
    "height": Scale("tallest", "shortest", "are taller than", "are shorter than", "How tall is <n>?"),
    "age": Scale("oldest", "youngest", "are older than", "are younger than", "How old is <n>?"),
}
SYNONYMS = {
    "email": ("email address",),
    "phone": ("phone number",),
    "phone number": ("phone",),
    "postal code": ("zip code", "postcode"),
    "salary": ("pay",),
    "unit price": ("price",),
    "list price": ("price",),
    "birth date": ("date of birth",),
    "milliseconds": ("length", "duration"),
    "length": ("duration",),
    "bytes": ("size",),
    "gender": ("sex",),
    "customer": ("client",),
    "employee": ("staff member",),
    "staff member": ("employee",),
    "vendor": ("supplier",),
    "supplier": ("vendor",),
    "product": ("item",),
    "film": ("movie",),
    "movie": ("film",),
    "track": ("song",),
    "store": ("shop",),
    "inventory item": ("copy",),
    "reports to": ("manager", "boss"),
    "manager": ("boss",),
}


def fill(random: Random, wording: str, **slots: object) -> str:
    """Each <slot> is filled last, so that no name or value is read as part of a wording."""
    count = 1
    while count:
        wording, count = re.subn(r"\{([^{}]*)\}", lambda choice: random.choice(choice[1].split("|")), wording)
    return " ".join(re.sub(r"<(\w+)>", lambda slot: str(slots[slot[1]]), wording).split())


def in_words(name: str, catalog: Catalog) -> str:
    """Words that are run together are parted only in a database that is named that way, since it is guesswork."""
    return _in_words(name, _runs_words_together(catalog))


@lru_cache(16)
def _runs_words_together(catalog: Catalog) -> bool:
    names = [name for table in catalog.tables if not table.is_view for name in table.column_names]
    return sum("_" in inflection.underscore(name) or " " in name for name in names) < 0.1 * len(names)


@lru_cache(20_000)
def _in_words(name: str, run_together: bool) -> str:
    """
    >>> [_in_words(name, True) for name in ("UnitPrice", "orderqty", "invoiceid", "kundennummer")]
    ['unit price', 'order quantity', 'invoice id', 'kundennummer']
    """
    words = _SUFFIX.sub(r" \1", inflection.underscore(name).replace("_", " ")).split()
    words = [word for run in words for word in _parted(run)] if run_together else words
    return " ".join(_ABBREVIATIONS.get(word, word) for word in words) or name


def _parted(run: str) -> list[str]:
    words: list[str] = wordninja.split(run) if len(run) > 5 and run.isascii() and run.isalnum() else [run]
    words = ["".join(words[:2]), *words[2:]] if words[0] == "in" else words
    return words if all(len(word) > 2 or word in _SHORT_WORDS or word.isdigit() for word in words) else [run]


def noun_of(table_words: str) -> str:
    """
    >>> [noun_of(words) for words in ("dim countries", "staff", "sales order header", "order details", "bonus")]
    ['country', 'staff member', 'sales order', 'order line', 'bonus']
    """
    words = re.sub(r"^(dim|fact|fct|tbl|mart|vw?) | header$", "", table_words)
    if not words.endswith(("us", "ia", "ta")):
        words = inflection.singularize(words)
    words = re.sub(r"(?<=order )detail$", "line", words)
    return f"{words} {_UNCOUNTED.get(head(words), '')}".strip()


@lru_cache(16)
def nouns_in(catalog: Catalog) -> frozenset[str]:
    return frozenset(noun_of(in_words(table.name, catalog)) for table in catalog.tables)


def plural(noun: str) -> str:
    first, of, rest = noun.partition(" of ")
    if not first.isascii():
        return noun
    return (f"{first}es" if first.endswith(("us", "hero")) else inflection.pluralize(first)) + of + rest


def head(words: str) -> str:
    return words.rpartition(" ")[2]


def with_article(noun: str) -> str:
    return f"{'an' if re.match('[aeio]|u(?!ni|s)', noun) else 'a'} {noun}"


def without_unit(words: str) -> str:
    return words.rpartition(" ")[0].removesuffix(" in") if " " in words and head(words) in _UNITS else words


def scale_word(words: str) -> str:
    """The key in SCALES that a column's name may be."""
    return " ".join(word for word in words.split() if word not in _NEUTRAL)


def participle(words: str) -> str:
    """
    >>> [participle(words) for words in ("hire date", "date received", "created at", "sell by date")]
    ['hired', 'received', 'created', '']
    """
    rest = " ".join(word for word in words.split() if word not in ("date", "time", "year", "at", "on", "of"))
    return _PARTICIPLES.get(rest) or (rest if re.fullmatch(r"\w+ed( up)?", rest) else "")


def synonym_in(description: str) -> str:
    """A description's first clause, where that is just another name.

    >>> [synonym_in(text) for text in ("The sales representative", "Selling price.", "yearly, in dollars")]
    ['sales representative', 'selling price', '']
    """
    found = re.match(r"(?:(?:the|an?) ([a-z ]+)(?:[,.;]|$)|([a-z ]+)(?:\.|$))", description.strip().lower())
    words = (found[1] or found[2]).split() if found else []
    joining = _set("a an the of in for to or and by per if is are what when who we with from key id table lookup")
    return " ".join(words) if 0 < len(words) <= 3 and joining.isdisjoint(words) else ""
