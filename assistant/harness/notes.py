"""What people have written down about a database (`notes.yaml`), and what a harness has learned (`playbook.yaml`)."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from assistant.harness.retrieval.bm25 import Index
from assistant.profile.joins import Join
from policy import Catalog, Table
from policy.dialects import DIALECTS
from policy.files import load_yaml, read_text, validate

SLOT = re.compile(r"\{([A-Za-z_]\w*)\}", re.ASCII)
"""Where a parameter stands in a verified question."""

_MOST_TEXT_PARAMETERS = 4
_QUERY = re.compile(r"\b(select|from)\b", re.IGNORECASE)

Text = Annotated[str, Field(min_length=1)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Example(_Entry):
    question: Text
    sql: Text

    @property
    def wordings(self) -> tuple[str, ...]:
        return (self.question,)


class AcceptedExample(Example):
    """Accepted feedback whose dates still hold, as it stands to one asker. Its question is its sender's to know."""

    is_asked: bool
    """Whether it is about the very conversation that is being answered."""
    has_same_roles: bool
    other_attributes: Mapping[str, Any]
    """Those of its sender's attributes that the asker does not share."""
    is_own: bool
    """Whether it was sent with the asker's roles and attributes."""
    is_cleared: bool
    """Whether the asker may know its values: they sent it, or have the rights that its sender had."""
    passed_question: str
    """Its question in words that an admin has passed for every role, if one has."""

    @property
    def wordings(self) -> tuple[str, ...]:
        return self.question, self.passed_question


class Parameter(_Entry):
    """Written short as its type, or for text as its column."""

    type: Literal["text", "number", "date", "period"] = "text"
    column: str = ""
    synonyms: dict[str, tuple[Text, ...]] = {}
    """By stored value: what else a question may call it."""

    @model_validator(mode="before")
    @classmethod
    def _from_short(cls, written: object) -> object:
        return {"column" if "." in written else "type": written} if isinstance(written, str) else written

    @model_validator(mode="after")
    def _has_column(self) -> Self:
        if self.type == "text" and "." not in self.column:
            raise ValueError("text needs the column that stores its values. Write it as in customers.country.")
        if self.type != "text" and (self.column or self.synonyms):
            raise ValueError("only text has a column and synonyms. Remove them.")
        return self

    def placeholders(self, name: str) -> tuple[str, ...]:
        return (f"{name}_start", f"{name}_end") if self.type == "period" else (name,)


class VerifiedQuery(Example):
    paraphrases: tuple[Text, ...] = ()
    parameters: dict[str, Parameter] = {}

    @property
    def wordings(self) -> tuple[str, ...]:
        return self.question, *self.paraphrases

    @model_validator(mode="after")
    def _uses_its_parameters(self) -> Self:
        """A parameter that the question or the SQL lacks would be ignored, and the answer be for something else."""
        used = set(re.findall(r"(?<!:):(\w+)", self.sql))
        for wording in self.wordings:
            slots = SLOT.findall(wording)
            for name in slots:
                if name not in self.parameters and (self.parameters or name in used):
                    raise ValueError(f"{{{name}}} has no type. Add it under `parameters`.")
            for name in self.parameters:
                if slots.count(name) != 1:
                    raise ValueError(f"the question and each paraphrase must hold {{{name}}} once.")
        for name, parameter in self.parameters.items():
            placeholders = parameter.placeholders(name)
            if used.isdisjoint(placeholders):
                raise ValueError(f"the SQL does not use {{{name}}}. Write :{' and :'.join(placeholders)} in it.")
            includes_end = rf"(<=|between\s+\S+\s+and)\s*:{name}_end\b(?!\s*-)"
            if parameter.type == "period" and re.search(includes_end, self.sql, re.IGNORECASE):
                raise ValueError(f":{name}_end is the first day after the period. Compare with < :{name}_end.")
        if sum(parameter.type == "text" for parameter in self.parameters.values()) > _MOST_TEXT_PARAMETERS:
            raise ValueError(f"it has more than {_MOST_TEXT_PARAMETERS} text parameters. Split it.")
        return self


class Metric(_Entry):
    name: Text
    synonyms: tuple[Text, ...] = ()
    description: str = ""
    sql: Text
    """A query, or an expression whose columns are written with their tables."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.synonyms

    @model_validator(mode="after")
    def _names_a_table(self) -> Self:
        if not (_QUERY.search(self.sql) or re.search(r"\.[^\d\s]", self.sql)):
            raise ValueError("its SQL names no table. Write a query, or columns as in SUM(orders.amount).")
        return self


def join_pairs(text: str) -> list[tuple[str, str]]:
    """The labels on the two sides of each equality."""
    pairs = [tuple(map(str.strip, part.split("="))) for part in re.split(r"\s+(?:AND|and)\s+(?=[^=]*\.)", text)]
    if not all(len(pair) == 2 and all("." in label for label in pair) for pair in pairs):
        raise ValueError("write a join as in orders.customer_id = customers.id, with AND between several columns.")
    return [(near, far) for near, far in pairs]


def read_join(text: str, catalog: Catalog) -> Join | None:
    """None unless its columns are all in the catalog, and all lead from one table to one other."""
    nears, fars = zip(*([_column(label, catalog) for label in pair] for pair in join_pairs(text)), strict=True)
    if not all(nears + fars) or any(len({table for table, _ in side}) > 1 for side in (nears, fars)):
        return None
    columns, references = (tuple(column for _, column in side) for side in (nears, fars))
    return Join(nears[0][0].key, columns, fars[0][0].key, references, "notes")


def written_join(join: Join, catalog: Catalog) -> str:
    near, far = (name if schema == catalog.schema else f"{schema}.{name}" for schema, name in (join.table, join.target))
    pairs = zip(join.columns, join.references, strict=True)
    return " AND ".join(f"{near}.{column} = {far}.{reference}" for column, reference in pairs)


def _column(label: str, catalog: Catalog) -> tuple[Table, str] | None:
    *qualifier, name, column = label.split(".")
    schema = DIALECTS[catalog.dialect].schema_named(qualifier, catalog.schema)
    for table in [catalog.table(name, schema), *catalog.tables_like(name, schema)]:
        if table and (found := table.column(column) or next(iter(table.columns_like(column)), None)):
            return table, found.name
    return None


JoinText = Annotated[str, AfterValidator(lambda text: join_pairs(text) and text)]


class Notes(_Entry):
    """Descriptions and the glossary are for every role. `recall` decides who sees the rest."""

    version: Literal[1] = 1
    descriptions: dict[str, str] = {}
    glossary: dict[str, str] = {}
    metrics: tuple[Metric, ...] = ()
    joins: tuple[JoinText, ...] = ()
    rejected_joins: tuple[JoinText, ...] = ()
    filters: dict[str, Text] = {}
    """By table: the condition that queries on it usually have."""
    verified: tuple[VerifiedQuery, ...] = ()
    _accepted: tuple[AcceptedExample, ...] = PrivateAttr(())

    @classmethod
    def load(cls, path: Path | None) -> "Notes":
        return cls() if path is None else cls.from_yaml(read_text(path), str(path))

    @classmethod
    def from_yaml(cls, text: str, source: str) -> "Notes":
        data = load_yaml(text, source)
        if isinstance(data, dict):
            for key in [key for key, section in data.items() if section is None and key in cls.model_fields]:
                del data[key]  # a heading with nothing under it yet
        return validate(cls, data, source)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def accepted(self) -> tuple[AcceptedExample, ...]:
        return self._accepted

    def with_accepted(self, accepted: Iterable[AcceptedExample]) -> "Notes":
        """A copy for one question, with the feedback that may help it, most binding first."""
        copy = self.model_copy(update={"fingerprint": self.fingerprint})
        copy._accepted = tuple(accepted)
        return copy

    def amended(
        self, descriptions: Mapping[str, str], rejected_joins: Iterable[str], glossary: Iterable[tuple[str, str]] = ()
    ) -> "Notes":
        written = {name: getattr(self, name) for name in Notes.model_fields}
        written["descriptions"] = {**self.descriptions, **descriptions}
        written["glossary"] = {**self.glossary, **dict(glossary)}
        written["rejected_joins"] = (*self.rejected_joins, *rejected_joins)
        return Notes(**written)

    def added_joins(self, catalog: Catalog) -> list[Join]:
        return [join for text in self.joins if (join := read_join(text, catalog))]

    def dropped_joins(self, catalog: Catalog) -> list[Join]:
        return [join for text in self.rejected_joins if (join := read_join(text, catalog))]


class Lesson(_Entry):
    text: Text
    database: str | None = None
    """The one database that it applies to, or None for all."""


class PlaybookExample(Example):
    database: str | None = None


class Playbook(_Entry):
    version: Literal[1] = 1
    lessons: tuple[Lesson, ...] = ()
    examples: tuple[PlaybookExample, ...] = ()

    @cached_property
    def lesson_index(self) -> Index[Lesson]:
        return Index((lesson, lesson.text, "") for lesson in self.lessons)

    @cached_property
    def example_index(self) -> Index[PlaybookExample]:
        return Index((example, example.question, "") for example in self.examples)
