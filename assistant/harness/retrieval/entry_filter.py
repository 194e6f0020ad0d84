"""Who may be shown a verified query, an example, a metric or a lesson."""

import re
from functools import cached_property

from sqlglot import exp

from assistant.harness import literals
from assistant.harness.dates import validity_period
from assistant.harness.notes import AcceptedExample, Example, Lesson, Metric, PlaybookExample
from assistant.harness.repair.quoting import DATE_MODIFIER
from assistant.harness.retrieval.definitions import metric_query
from assistant.harness.schema import Name, names_in
from assistant.harness.toolbox import Toolbox
from policy import Verdict

_SEARCHED = 30
_LOOKUPS = 16
_QUOTED = re.compile(r"(?<!\w)'([^']+)'")


class EntryFilter:
    """Judges entries by the policy as it is now, so one that has narrowed takes them out of an earlier release."""

    def __init__(self, tools: Toolbox) -> None:
        self._tools = tools
        self._found: dict[tuple[Name, type, str], bool] = {}

    def excludes(self, example: Example) -> bool:
        return bool(self._tools.exclude and self._tools.exclude(example))

    async def admits(self, example: Example, said: str = "", *, is_foreign: bool = False) -> bool:
        """Whether the caller may run it, and learns no value from it. What they have `said`, they know.

        With `is_foreign`, another caller wrote it, who may read more. Each value is then judged, and saying a name or
        an id does not count: the example would confirm that there is such a row.
        """
        if self.excludes(example):
            return False
        verdict = await self._tools.verdict(example.sql)
        if isinstance(example, AcceptedExample):
            if verdict.allowed and example.is_cleared:
                return True
        elif validity_period(example.question, example.sql, self._tools.dialect) != "lasting":
            return False
        is_generic = _is_generic(example, verdict)
        if not (verdict.allowed or is_generic):
            return False
        if not (verdict.filtered or verdict.masked or is_generic or is_foreign):
            return True
        if (found := self._literals(verdict)) is None:
            return False
        if not said and literals.values_in(example.question, but=[literal.name for literal in found]):
            return False
        for literal in found:
            if not await self._is_known(literal, said, is_foreign=is_foreign):
                return False
        return True

    async def admits_metric(self, metric: Metric) -> bool:
        """Also if the caller may not run it, so that they are refused. Not if it holds text that they cannot read."""
        verdict = await self._tools.verdict(metric_query(metric, self._tools.dialect))
        if (
            not (verdict.allowed or verdict.withheld)
            or verdict.unresolved
            or (found := self._literals(verdict)) is None
        ):
            return False
        texts = [literal for literal in found if not literal.is_number]
        if texts and self.excludes(Example(question=metric.name, sql=verdict.query)):
            return False
        reads_whole = all(map(self._reads_whole, self._tools.schema.read_by(verdict)))
        return reads_whole or all([await self._is_known(literal, "") for literal in texts])

    async def admits_lesson(self, lesson: Lesson) -> bool:
        """Not if it quotes a value beside a column that the caller reads in part or not at all."""
        values = [value for value in _QUOTED.findall(lesson.text) if not self._is_published(value)]
        tables = self._tools.schema.index.search(lesson.text, _SEARCHED) if values else []
        guarded = [
            name
            for table in tables
            for name in names_in(table)
            if name.column and re.search(literals.mentions(name.column), lesson.text) and not self._reads_whole(name)
        ]
        for value in values if guarded else ():
            if not any([await self._sees(name, exp.Literal.string(value)) for name in guarded]):
                return False
        return True

    def _literals(self, verdict: Verdict) -> list[exp.Expr] | None:
        try:
            return list(literals.parsed(verdict, self._tools.schema).find_all(*literals.LITERALS))
        except Exception:  # sqlglot reads less than the guard does, and raises more than its own errors
            return None

    async def _is_known(self, literal: exp.Expr, said: str, *, is_foreign: bool = False) -> bool:
        text, compared = literal.name, literals.compared_with(literal, self._tools.schema)
        names = [name for name in compared if name]
        is_key = any(name.column in self._tools.schema.key_columns(name.table) for name in names)
        picks_rows = is_key or bool(compared and not (literal.is_number or literals.DATE.fullmatch(text)))
        if literals.shapes(literal) or (_is_said(text, said) and not (is_foreign and picks_rows)):
            return True
        if not is_key and (text in literals.TELL_NOTHING or self._is_published(text)):
            return True
        if literal.is_string and isinstance(literal.parent, exp.Func) and DATE_MODIFIER.fullmatch(text):
            return True
        if not compared:
            return literals.is_small_constant(literal)
        if names == compared and all(map(self._reads_whole, names)):
            return True
        return names == compared and len(names) == 1 and await self._sees(names[0], literal)

    def _is_published(self, value: str) -> bool:
        return bool(re.search(literals.mentions(value), self._published))

    @cached_property
    def _published(self) -> str:
        notes = self._tools.notes
        written = (*notes.descriptions.values(), *notes.glossary.values())
        return "\n".join(text for text in written if not self._tools.clearance.conceals(text))

    def _reads_whole(self, name: Name) -> bool:
        access, columns = self._tools.clearance.access(name.table), [name.column] if name.column else []
        return not (access.withheld(name.column) or access.is_filtered(columns) or any(map(access.is_masked, columns)))

    async def _sees(self, name: Name, literal: exp.Expr) -> bool:
        """Whether some cell of the column, as the caller sees it, holds the value or fits the pattern."""
        comparison = type(literal.parent) if isinstance(literal.parent, exp.Like | exp.ILike) else exp.EQ
        key = name, comparison, literal.sql(self._tools.dialect)
        if key not in self._found and len(self._found) < _LOOKUPS:
            self._found[key] = bool(await self._tools.holds(name, literal, comparison))
        return self._found.get(key, False)


def _is_generic(example: Example, verdict: Verdict) -> bool:
    """An example for every database, on another one's tables. It shows the form of an answer."""
    for_all = isinstance(example, PlaybookExample) and example.database is None
    return for_all and not verdict.reads and any(name.kind == "table" for name in verdict.unresolved)


def _is_said(text: str, said: str) -> bool:
    """A question that says "9,100" says 9100, and one that says 2020 says that year's bounds."""
    if literals.says(said, text) or literals.says(said.replace(",", ""), text):
        return True
    years = map(int, re.findall(r"(?<!\d)\d{4}(?!\d)", said))
    return any(text in (f"{year}-01-01", f"{year}-12-31", f"{year + 1}-01-01") for year in years)
