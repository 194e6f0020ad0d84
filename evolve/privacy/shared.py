"""What every role of a database may know. A release serves them all, so it may hold no more than that."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from sqlglot import exp

from assistant.harness import Example, Notes
from assistant.harness.dates import is_relative
from assistant.harness.literals import (
    LITERALS,
    TELL_NOTHING,
    compared_with,
    mentions,
    parsed,
    says,
    shapes,
    values_in,
    words_in,
)
from assistant.harness.schema import Name, schema_of
from evolve.privacy.periods import named_periods
from evolve.privacy.substitute import Pseudonymizer
from policy import Catalog, Clearance, Guard, Policy, Table
from policy.rules.policy import GrantRule, Role, SourceText

_READER = " reader"  # no policy file can name it
_COMMENT = re.compile(r"--|/\*|#")


def may_hold_comment(text: str) -> bool:
    """A comment is free text, which no check of literals reads. This errs towards yes, since a draft need not parse."""
    return bool(_COMMENT.search(text))


class SharedVisibility:
    def __init__(self, catalog: Catalog, policy: Policy, notes: Notes | None = None) -> None:
        self.guard = Guard(catalog, policy)
        self._nobody = self.guard.clearance(())
        self.catalog = self._nobody.catalog
        """The names that are hidden from nobody."""
        self.schema = schema_of(self.catalog, notes or Notes())
        self._any_attributes = dict.fromkeys(policy.attribute_names, "")
        self._roles = [self.guard.clearance([role], self._any_attributes) for role in policy.roles]
        written = [*notes.descriptions.values(), *notes.glossary.values()] if notes else []
        self._published = "\n".join(text for text in written if not self.conceals(text))

        functions = frozenset().union(*(role.functions for role in policy.roles.values()))
        reader = Role(_READER, 0, grants=tuple(map(self._grant, self.catalog.tables)), functions=functions)
        self._reading = Guard(catalog, replace(policy, roles={**policy.roles, _READER: reader}))

    def reader(self, attributes: Mapping[str, Any]) -> Clearance:
        """A caller who knows just those names, and may read them all. Drafts ignore the role, so it stands for any."""
        return self._reading.clearance([_READER], {**self._any_attributes, **attributes})

    def conceals(self, text: str) -> bool:
        """Whether free text mentions a name that is hidden from some role."""
        return self._nobody.conceals(text)

    def scrub(self, question: str, sql: str) -> tuple[str, str] | None:
        """The pair with invented literals in place of those that some role cannot read. None if it must be left out."""
        query = self.reader({}).check(sql).query
        pseudonymizer = self.pseudonymizer(question, query)
        return (pseudonymizer(question), pseudonymizer(query)) if pseudonymizer else None

    def is_shared(self, example: Example) -> bool:
        """Whether it is fit for every role as it stands."""
        if may_hold_comment(example.sql):
            return False
        pseudonymizer = self.pseudonymizer(example.question, example.sql)
        texts = (example.question, example.sql)
        return pseudonymizer is not None and all(pseudonymizer(text) == text for text in texts)

    def covers(self, caller: Clearance) -> bool:
        """Whether every role reads, whole, all that this caller's grants give, void ones too."""
        for table in caller.catalog.tables:
            access = caller.access(table)
            granted = access.columns.union(*(grant.columns for grant in access.lapsed))
            if not all(self.is_open(Name(table, column)) for column in granted):
                return False
        return True

    def pseudonymizer(self, question: str, *queries: str, today: date | None = None) -> Pseudonymizer | None:
        """What makes a question and its queries fit for every role, or None if nothing does.

        Nothing does when they name something hidden; when the question gives a secret value in other words than the
        SQL, as "Korea" for 'KR'; or when a secret word is also a name or a LIMIT, which must not change with it.
        Comments are not read, so what is kept must have none, as a verdict's `query` has none.

        Give `today` only for a synthetic question. Its periods are then moved to an invented year, and keep their
        months, which in a person's question could be a secret too.
        """
        verdicts = list(map(self.reader({}).check, queries))
        if not all(verdict.allowed for verdict in verdicts) or self.conceals("\n".join([question, *queries])):
            return None
        reads = [label for verdict in verdicts for label in verdict.reads]
        trees, names = [parsed(verdict, self.schema) for verdict in verdicts], set(words_in(" ".join(reads)))
        literals = [literal for tree in trees for literal in tree.find_all(*LITERALS)]
        values = [literal for literal in literals if not shapes(literal)]
        reads_openly = all(self.is_open(self.schema.named(label)) for label in reads)
        secrets = [] if reads_openly else [literal.name for literal in values if self._is_secret(literal)]
        periods = named_periods(question, [literal.name for literal in values], today) if today else {}
        bounds = {bound for found in periods.values() for bound in found}
        times = {*bounds, *re.findall(r"\d{4}", " ".join(periods))} if bounds.intersection(secrets) else set()
        secrets = [secret for secret in secrets if secret not in bounds]
        kept = [literal.name for literal in literals if literal.name not in {*secrets, *bounds}]
        # A question can hold a secret that its SQL does not: "Does Ada really earn 9,100?"
        words = [word for secret in secrets for word in words_in(secret)]
        undated = re.sub("|".join(map(re.escape, sorted(periods, key=len, reverse=True))) or "(?!)", " ", question)
        loose = [word for word in values_in(undated, but=kept) if word not in names and word not in words]
        if loose and not all(literal in TELL_NOTHING or says(question, literal) for literal in kept):
            return None  # they may be one value in two spellings, as "5k" and 5000, and only one would change
        if not all(says(question, secret) for secret in secrets):
            return None
        for literal in values:
            literal.replace(None if isinstance(literal, exp.JSONPathKey) else exp.Null())
        frames = "\n".join(tree.sql(self.catalog.dialect) for tree in trees)
        pseudonymizer = Pseudonymizer(words + loose, question, times, is_relative(" ".join(periods)))
        if today and bounds:  # a leap day, or a secret word in a period's name, can part the two
            moved = set(map(pseudonymizer, bounds))
            named = named_periods(pseudonymizer(question), moved, pseudonymizer.moved(today))
            if moved.difference(*named.values()):
                return None
        is_covered = all(pseudonymizer.covers(verdict.query) for verdict in verdicts)
        return pseudonymizer if pseudonymizer(frames) == frames and is_covered else None

    def _grant(self, table: Table) -> GrantRule:
        columns = tuple(SourceText(column, 0) for column in table.column_names)
        return GrantRule(_READER, SourceText(self.catalog.label(table), 0), columns)

    def _is_secret(self, literal: exp.Expr) -> bool:
        """Unless it is compared with nothing but open columns, it may be a value of any column that is read."""
        if literal.name in TELL_NOTHING or (literal.is_string and re.search(mentions(literal.name), self._published)):
            return False
        columns = compared_with(literal, self.schema)
        return not columns or not all(map(self.is_open, columns))

    def is_open(self, name: Name | None) -> bool:
        """Whether every role reads it, on every row and unmasked."""
        if name is None:
            return False
        columns = [name.column] if name.column else []
        return all(
            not (access.withheld(name.column) or access.is_filtered(columns) or any(map(access.is_masked, columns)))
            for access in (role.access(name.table) for role in self._roles)
        )
