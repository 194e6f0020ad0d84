"""Find what the question names and a draft does not read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from assistant.harness.context import Draft, PromptContext, QuestionState
from assistant.harness.repair.phrasing import asks_for, is_english
from assistant.harness.repair.scopes import parse
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name, SchemaIndex, names_in

# A question uses these to say what to do, so a column of such a name is not thereby named.
_OPERATIONS = frozenset(
    words("amount average count number total sum order sort maximum minimum high low most least first last time return")
)
_QUOTED = re.compile(r"""(?<!\w)(['"]).+?\1(?!\w)""")
_LABEL = re.compile(r"\w+(?:\.\w+)+")


@dataclass(frozen=True)
class Mention:
    names: tuple[Name, ...]
    """What the word could mean."""
    plain: bool
    """Whether it names a fact about the rows that the draft reads. Questions often name a table only in passing."""
    needed: bool
    """Whether the question asks for that fact, so that the draft leaves it out or answers from a substitute."""


def unread_mentions(state: QuestionState, context: PromptContext, draft: Draft) -> list[Mention]:
    schema = state.tools.schema
    question = _QUOTED.sub(" ", state.question.text)
    asked = words(question)
    read = set(schema.read_by(draft.verdict))
    read |= {Name(name.table) for name in read}
    glossed = [
        (words(term), name)
        for term, meaning in context.glossary
        for label in _LABEL.findall(meaning)
        if (name := schema.named(label))
    ]
    nearby = dict.fromkeys(table for name in read for table in [name.table, *schema.neighbours(name.table)])
    phrases = [(phrase, name) for table in nearby for name in names_in(table) for phrase in _phrases(schema, name)]
    phrases += glossed

    covered = {word for phrase, name in phrases if name in read for word in phrase}
    covered |= _OPERATIONS | set(words(" ".join(match[0] for match in _QUOTED.finditer(draft.verdict.query))))
    spelled = " ".join(schema.label(name) for name in read).lower()

    meanings: defaultdict[str, dict[Name, bool]] = defaultdict(dict)
    needed: set[Name] = set()
    for phrase, name in phrases:
        if phrase and set(phrase) <= set(asked):
            plain = (phrase, name) in glossed or (_in_a_row(phrase, asked) and _is_a_fact(schema, name, read))
            if plain and asks_for(question, phrase):
                needed.add(name)
            for word in phrase:
                if word not in covered and word not in spelled:
                    meanings[word][name] = plain or meanings[word].get(name, False)
    substitutes = bool(meanings) and not is_english(question) and _has_substitute(schema, draft, read, asked)
    return [
        Mention(
            tuple(sorted(names, key=lambda name: (name not in needed, not names[name], schema.label(name)))),
            plain=any(names.values()),
            needed=any(plain and (substitutes or name in needed) for name, plain in names.items()),
        )
        for _, names in sorted(meanings.items())
    ]


def _has_substitute(schema: SchemaIndex, draft: Draft, read: set[Name], asked: list[str]) -> bool:
    """Whether the draft sorts by, or sums up, a column that the question does not name."""
    tree = parse(draft, schema)
    measures = tree.find_all(exp.Ordered, exp.Sum, exp.Avg, exp.Min, exp.Max) if tree else ()
    measured = {column.name.casefold() for measure in measures for column in measure.find_all(exp.Column)}
    return any(
        not any(set(phrase) <= set(asked) for phrase in _phrases(schema, name))
        for name in read
        if name.column and name.column.casefold() in measured
    )


def _phrases(schema: SchemaIndex, name: Name) -> Iterator[list[str]]:
    """The ways in which a question can name a table or a column."""
    yield words(name.column or name.table.name)
    # Korean questions meet English names through a description that opens with a translation, as in "연봉 (USD)".
    title = re.split(r"[.,;:(]", schema.describe(name), maxsplit=1)[0]
    if len(title.split()) <= 2 and not title.isascii():
        yield words(title)


def _in_a_row(phrase: list[str], asked: list[str]) -> bool:
    return any(set(asked[start : start + len(phrase)]) == set(phrase) for start in range(len(asked)))


def _is_a_fact(schema: SchemaIndex, name: Name, read: set[Name]) -> bool:
    """Whether the column says something about the rows that the draft reads, rather than standing for them.

    "The players from Duke" needs no `player` column, and "the names of cities" no `name` column.
    """
    table = name.table
    keys = schema.key_columns(table)
    facts = [column for column in table.column_names if column not in keys]
    if Name(table) not in read or name.column not in facts:
        return False
    stems = words(name.column)
    is_label = stems == ["name"] or (name.column == facts[0] and name.is_text and len(stems) == 1)
    return not (is_label and any(Name(table, column) in read for column in facts))
