"""The one way from a case to an editor, a release or a report. Only what every role may know gets through."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from sqlglot import exp
from sqlglot.tokens import Tokenizer

from evolve.archive.records import RedactedCase
from evolve.datasets import Case
from evolve.privacy.shared import SharedVisibility
from evolve.scoring import Outcome, Scorer
from policy import Catalog

_WORD_OR_TEXT = re.compile(r"'(?:[^']|'')*(?:'|$)|\w+")
_SQL_WORDS = {word for phrase in (*Tokenizer.KEYWORDS, *exp.FUNCTION_BY_NAME) for word in phrase.casefold().split()}
_LONGEST_STEP, _MOST_STEPS = 200, 8


class Redactor:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._is_public = scorer.dataset.manifest.public
        self.visibility = cache(self._read_visibility)

    def shareable(self, case: Case) -> tuple[str, str] | None:
        """The question and its gold SQL, with invented values in the place of withheld ones; or None."""
        if self._is_public:
            return case.conversation, case.sql
        if case.is_private or case.expect:  # only gold SQL tells which of a question's words are stored values
            return None
        return self.visibility(case.database).scrub(case.conversation, case.sql)

    def redact(self, case: Case, rows: Sequence[Outcome], recalled: tuple[str, ...]) -> RedactedCase | None:
        if case.expect or not (shared := self.shareable(case)):
            return None
        row = min(rows, key=lambda row: (not row.failure, not row.should_allow))
        draft = self._draft(row)
        visibility = self.visibility(case.database)
        reader = visibility.reader(case.rows[row.caller].attributes)
        reads, verdict = reader.check(case.sql).reads, reader.check(draft)
        named = [name for name in reads if name.rpartition(".")[2].casefold() in draft.casefold()]
        read = verdict.reads if verdict.allowed else named
        unread = [name for name in reads if name not in read and "." in name]
        # A step's detail can quote stored values, which the caller could read and others cannot.
        steps = (
            f"{step.stage}: {step.detail}"[:_LONGEST_STEP] if self._is_public else step.stage for step in row.trace
        )
        return RedactedCase(
            database=case.database,
            question=shared[0],
            gold=shared[1],
            kind=row.failure and ("malformed" if row.usage.malformed and not draft else row.failure),
            draft=self.shown_draft(case, row),
            trace=tuple(steps)[:_MOST_STEPS],
            reads=tuple(reads),
            unread=tuple(unread) if row.failure else (),
            joins=tuple(ends for ends in _keys(visibility.catalog) if {*ends} <= {*reads} and {*ends} & {*unread}),
            recalled=recalled,
        )

    def shown_draft(self, case: Case, row: Outcome) -> str:
        """The SQL that was written for the row, as every role may see it."""
        draft = self._draft(row)
        return draft if self._is_public else _blanked(draft, self.visibility(case.database))

    def _draft(self, row: Outcome) -> str:
        """On private data, none that a skill wrote or steered: its very shape could spell the rows that it read."""
        steps = [*takewhile(lambda step: self._is_public or step.stage != "skill", row.trace)]
        drafted = (step.detail.partition(": ")[2] for step in steps if step.stage == "authorize")
        return row.query if row.query and len(steps) == len(row.trace) else next(drafted, "")

    def _read_visibility(self, name: str) -> SharedVisibility:
        database, policy, notes = self._scorer.open(name)
        with database:
            return SharedVisibility(database.catalog(), policy, notes)


def _blanked(draft: str, visibility: SharedVisibility) -> str:
    """A draft need not parse, so all is blanked that is not known to be a word of SQL or a name."""
    names = {name.casefold() for table in visibility.catalog.tables for name in (table.name, *table.column_names)}

    def kept(word: re.Match[str]) -> str:
        plain = word[0].casefold()
        return word[0] if plain in names or plain in _SQL_WORDS or re.fullmatch(r"t\d", plain) else "?"

    blanked = _WORD_OR_TEXT.sub(kept, draft)
    return "" if visibility.conceals(blanked) else blanked


def _keys(catalog: Catalog) -> list[tuple[str, str]]:
    return [
        (catalog.label(table, near), catalog.label(parent, far))
        for table in catalog.tables
        for key in table.foreign_keys
        if (parent := catalog.table(key.table, key.schema))
        for near, far in zip(key.columns, key.references, strict=False)
    ]
