"""Check one statement: parse it, print it, resolve it, and decide on what it reads."""

import logging
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from traceback import format_tb

from policy.access import Permissions, Withheld
from policy.dialects import DIALECTS, Dialect
from policy.dialects.functions import SESSION_WORDS
from policy.nearest import nearest
from policy.sql.limits import Refusal, too_deep, unsupported
from policy.sql.resolve import queries, slots
from policy.sql.resolve.reads import MAX_UNRESOLVED, ReadLog
from policy.sql.resolve.resolver import Resolver
from policy.sql.resolve.scope import Read
from policy.sql.syntax.parse import parse_query
from policy.sql.syntax.printer import Printer
from policy.verdict import Outcome, Reference, Unresolved, Verdict

_NAMED_IN_MESSAGE = 5

_log = logging.getLogger(__name__)


def check(sql: str, permissions: Permissions) -> Verdict:
    """A verdict for any string."""
    try:
        return _check(sql, permissions)
    except Exception as error:
        # Its text may quote the statement, which has no place in a log.
        _log.error("the guard failed with %s\n%s", type(error).__name__, "".join(format_tb(error.__traceback__)))
        return Verdict("invalid", "internal_error", "The guard could not read this statement. Write it another way.")


def _check(sql: str, permissions: Permissions) -> Verdict:
    catalog = permissions.catalog
    resolver = Resolver(sql, catalog, permissions)
    query = ""
    try:
        tree = parse_query(sql, catalog.dialect)
        query = Printer(DIALECTS[catalog.dialect]).sql(tree)
        runnable = queries.query(resolver, tree, is_top=True).sql
        if resolver.placeholders:
            resolver = Resolver(sql, catalog, permissions, permissions.attributes, slots.find(resolver))
            runnable = queries.query(resolver, parse_query(sql, catalog.dialect), is_top=True).sql
        if resolver.omits_fences and len(resolver.selects) > 1:  # inner queries were printed before that was known
            resolver = Resolver(sql, catalog, permissions, resolver.attribute_values, resolver.slots)
            resolver.omits_fences = True
            runnable = queries.query(resolver, parse_query(sql, catalog.dialect), is_top=True).sql
        _refuse_truth_aliases(resolver)
    except (Refusal, RecursionError) as error:
        refusal = error if isinstance(error, Refusal) else too_deep()
        # Listing all that such a statement had read so far could take as long again.
        read_log = ReadLog() if refusal.reason == "too_complex" else resolver.read_log
        verdict = _verdict(sql, query, None, read_log, permissions)
        return replace(verdict, outcome=refusal.outcome, reason=refusal.reason, message=str(refusal))
    return _verdict(sql, query, runnable, resolver.read_log, permissions)


def _refuse_truth_aliases(resolver: Resolver) -> None:
    """In SQLite an alias named TRUE or FALSE takes the word's place in every subquery, a row filter included."""
    read_log = resolver.read_log
    restricted = resolver.dialect.truths_may_be_columns and (read_log.filtered or read_log.masked)
    if restricted and any(label.lower() in ("true", "false") for label in read_log.labels):
        raise unsupported("A column named TRUE or FALSE, beside a row filter or a mask,")


def _verdict(sql: str, query: str, runnable: str | None, read_log: ReadLog, permissions: Permissions) -> Verdict:
    label = permissions.catalog.label
    with_columns = {table.key for table, column in read_log.reads if column is not None}
    reads = [(table, column) for table, column in read_log.reads if column is not None or table.key not in with_columns]
    withheld = {read: why for read in reads if (why := permissions.access(read[0]).withheld(read[1]))}
    missing = sorted(read_log.attributes - permissions.attributes.keys())
    unresolved = read_log.unresolved + [
        Unresolved("attribute", name, nearest=nearest(name, permissions.attribute_names))
        for name in missing[:MAX_UNRESOLVED]
        if name not in permissions.attribute_names
    ]
    outcome, reason, message = _decision(unresolved, withheld, missing, permissions)
    if withheld:
        rules = {str(why.rule) for why in withheld.values() if why.rule}
    else:
        rules = {str(grant.rule) for table, column in reads for grant in permissions.access(table).granting(column)}
    runs = outcome == "allowed" and runnable is not None
    return Verdict(
        outcome,
        reason,
        message,
        query,
        runnable if runs else None,
        reads=sorted(label(*read) for read in reads),
        withheld=sorted(label(*read) for read in withheld),
        references=_references(sql, read_log, withheld, permissions),
        rules=sorted(rules),
        filtered=sorted(map(label, read_log.filtered)) if runs else [],
        masked=sorted(label(*read) for read in read_log.masked) if runs else [],
        unresolved=unresolved,
    )


def _decision(
    unresolved: list[Unresolved], withheld: dict[Read, Withheld], missing: list[str], permissions: Permissions
) -> tuple[Outcome, str | None, str]:
    if unresolved:
        first = unresolved[0]
        reason = "function_not_allowed" if first.kind == "function" else f"unknown_{first.kind}"
        message = " ".join(describe(name, permissions.catalog.rules) for name in unresolved[:_NAMED_IN_MESSAGE])
        return "invalid", "ambiguous_column" if first.ambiguous else reason, message
    if withheld:
        label = permissions.catalog.label
        names = {label(table, column if permissions.can_read(table) else None) for table, column in withheld}
        why = next(iter(withheld.values()))
        return "denied", why.reason, f"Your roles may not read {_listed(sorted(names))}. {why.detail}".rstrip()
    if missing:
        return "denied", "attribute_missing", f"The query needs attributes that the caller lacks: {_listed(missing)}."
    return "allowed", None, ""


def describe(unresolved: Unresolved, dialect: Dialect) -> str:
    name = repr(f"{unresolved.qualifier}.{unresolved.name}" if unresolved.qualifier else unresolved.name)
    if unresolved.ambiguous:
        return f"The column {name} is ambiguous. Say which table it belongs to."
    last = unresolved.name.lower().rpartition(".")[2]
    is_call = unresolved.kind == "function" or (
        unresolved.kind == "column" and not unresolved.qualifier and last in SESSION_WORDS
    )
    if is_call and (why := dialect.functions.refusal(last)):
        return f"The function {name} is not allowed: {why}."
    problem = (
        f"The function {name} is unknown or not allowed."
        if unresolved.kind == "function"
        else f"There is no {unresolved.kind} {name}."
    )
    return problem + (f" Did you mean {unresolved.nearest!r}?" if unresolved.nearest else "")


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMED_IN_MESSAGE
    return ", ".join(names[:_NAMED_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")


def _references(
    sql: str, read_log: ReadLog, withheld: dict[Read, Withheld], permissions: Permissions
) -> list[Reference]:
    if not withheld:
        return []
    line_starts = [0, *accumulate(len(line) + 1 for line in sql.split("\n"))]
    references = []
    for read, why in withheld.items():
        name, rule = permissions.catalog.label(*read), str(why.rule) if why.rule else None
        for offset in read_log.reads[read]:
            line = bisect_right(line_starts, offset)
            references.append(Reference(name, line, offset - line_starts[line - 1] + 1, rule))
    return sorted(references, key=lambda reference: (reference.line, reference.column, reference.name))
