"""Descriptions and glossary entries for an admin to accept. They come from what every role may know."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from assistant.harness import Toolbox
from assistant.harness.literals import words_in
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import Name
from assistant.models import Message, Request
from assistant.state.proposals import NoteProposal
from evolve.datasets.source import SourceQuestion
from evolve.privacy.shared import SharedVisibility

_MOST = 10  # of each kind in a night, since a person has to read them
_SAMPLES, _LONGEST_SAMPLE, _MOST_COLUMNS = 5, 40, 30
_FEWEST_USES, _SHORTEST_TERM = 4, 4
_NEARLY_ALWAYS, _SELDOM = 0.9, 0.25
_SAYS_NOTHING = """column field table database record row entry value hold holds contain store stored represent indicate
specify list include including example such like each every associated specific individual respective given"""

_DESCRIBE = """\
You document a database. Say what the column holds in one short sentence, as in "The port that the voyage ends at." \
Give no unit, currency or meaning of a code unless its name or its values show it."""


class NoteProposer:
    """`entries` are composed ones. `known` holds the subjects that have been proposed before."""

    def __init__(self, visibility: SharedVisibility, entries: Sequence[SourceQuestion], known: Collection[str]) -> None:
        self._visibility, self._schema, self._known = visibility, visibility.schema, known
        self._entries = entries
        self._reads = {entry.sql: self._columns(entry) for entry in entries}
        self._uses = Counter(name for names in self._reads.values() for name in names)

    def undescribed(self) -> list[Name]:
        """The columns that composed queries read most."""
        names = (name for name, _ in self._uses.most_common() if not self._schema.describe(name))
        return [name for name in names if self._schema.label(name) not in self._known][:_MOST]

    async def descriptions(self, tools: Toolbox) -> list[NoteProposal]:
        found = await asyncio.gather(*(self._described(name, tools) for name in self.undescribed()))
        return [proposal for proposal in found if proposal]

    def terms(self, wordings: Mapping[str, Sequence[str]], glossary: Collection[str]) -> list[NoteProposal]:
        """Words that the editing model brought in, nearly always for one column. `wordings` are by SQL."""
        names = (self._schema.label(name) for name in self._uses)
        old = set(words_in(" ".join([*(entry.question for entry in self._entries), *names, *glossary, *self._known])))
        queries: dict[str, set[str]] = defaultdict(set)
        for sql, texts in wordings.items():
            for word in set(words_in(" ".join(texts))) - old:
                queries[word].add(sql)
        reworded = Counter(name for sql in wordings for name in self._reads[sql])

        def proposals() -> Iterator[NoteProposal]:
            for word, sqls in sorted(queries.items(), key=lambda item: (-len(item[1]), item[0])):
                together = Counter(name for sql in sqls for name in self._reads[sql])
                meant = [name for name, count in together.items() if count >= _NEARLY_ALWAYS * len(sqls)]
                is_term = word.isalpha() and len(word) >= _SHORTEST_TERM and len(sqls) >= _FEWEST_USES
                if is_term and len(meant) == 1 and reworded[meant[0]] <= _SELDOM * len(wordings):
                    label = self._schema.label(meant[0])
                    reason = f"The editing model used it for {together[meant[0]]:,} queries that read {label}."
                    yield NoteProposal(kind="glossary", subject=word, text=f"See {label}.", reason=reason)

        return list(proposals())[:_MOST]

    async def _described(self, name: Name, tools: Toolbox) -> NoteProposal | None:
        label, shown = self._schema.label(name), []
        if self._visibility.is_open(name):
            shown = [value[:_LONGEST_SAMPLE] for value in await tools.values(name, limit=_SAMPLES) or ()]
        lines = [
            f"Table: {name.table.name}({', '.join(name.table.column_names[:_MOST_COLUMNS])})",
            f"Column: {name.column}",
        ]
        lines += [f"Values: {', '.join(map(repr, shown))}"] * bool(shown)
        messages = Message("system", _DESCRIBE), Message("user", "\n".join(lines))
        (reply,) = (await tools.model.complete(Request(messages, max_tokens=48, stop=("\n",)))).completions
        text = reply.text.strip().strip('"')
        if not (reply.finished and text and text.isprintable()) or self._visibility.conceals(text):
            return None
        if not set(words(text)).difference(words(" ".join([label, *shown, _SAYS_NOTHING]))):
            return None
        reason = f"It has no description, and {self._uses[name]:,} composed queries read it. A model wrote this one."
        return NoteProposal(kind="description", subject=label, text=text, reason=reason)

    def _columns(self, entry: SourceQuestion) -> list[Name]:
        """Without keys, which mean nothing but a join."""
        names = self._schema.read_by(self._visibility.reader(entry.attributes).check(entry.sql))
        return [name for name in names if name.column and name.column not in self._schema.key_columns(name.table)]
