"""The texts that a query compares with its columns, and a toolbox that takes them for stored ones.

A served prompt says how the question's values are stored. A value that some role cannot read is in no shared profile,
so without this a training row would lack that line, and the model would not learn to copy from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from assistant.harness import Toolbox
from assistant.harness.literals import DATE, compared_with, parsed
from assistant.harness.schema import Name, SchemaIndex
from assistant.profile import Profile, ValueMatch, VisibleProfile
from assistant.profile.terms import question_terms, value_terms
from policy import Clearance, Verdict

ColumnValue = tuple[Name, str]


def compared_values(verdict: Verdict, schema: SchemaIndex) -> list[ColumnValue]:
    """Those that must equal a bare column's value, or differ from it. A pattern or a date is no stored value."""
    found = []
    for literal in parsed(verdict, schema).find_all(exp.Literal) if verdict.allowed else ():
        comparison, text = literal.parent, literal.name
        is_compared = isinstance(comparison, exp.EQ | exp.NEQ | exp.In) and isinstance(comparison.this, exp.Column)
        if is_compared and literal.is_string and any(map(str.isalpha, text)) and not DATE.match(text):
            found += [(name, text) for name in compared_with(literal, schema)[:1] if name]
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class ToolboxWithValues(Toolbox):
    extra_values: Sequence[ColumnValue] = ()
    """They are found where a question spells them out. Each must be fit for every role, as an invented one is."""

    @cached_property
    def profile(self) -> VisibleProfile:
        if not self.extra_values:
            return super().profile
        return _ProfileWithValues(self.stored_profile, self.clearance, self.extra_values)


class _ProfileWithValues(VisibleProfile):
    def __init__(self, profile: Profile, clearance: Clearance, values: Sequence[ColumnValue]) -> None:
        super().__init__(profile, clearance)
        self._values = values

    @cached_property
    def scope(self) -> str:
        """Not empty even where no column is read by every role, since no value would then be looked for."""
        return super().scope or "values"

    def find_values(self, text: str, limit: int = 50) -> list[ValueMatch]:
        places = dict(question_terms(text))
        spelled = [
            ValueMatch(table, name.column or "", value, 1, frozenset(places[term]))
            for name, value in self._values
            if (term := value_terms(value)[0]) in places and (table := self._table(name.table.key))
        ]
        return [*spelled, *super().find_values(text, limit)][:limit]
