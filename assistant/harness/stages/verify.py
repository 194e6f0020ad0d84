"""Make sure that a draft's names resolve and that it runs. Names are repaired by rule where only one can be meant."""

import re
from dataclasses import replace

from assistant.databases import QueryError, QueryTimeout
from assistant.databases.errors import BAD_VALUE, MIXED_TYPES, NO_FUNCTION
from assistant.harness.context import Draft, PromptContext, QuestionState, refusal_of, revise
from assistant.harness.repair.edits import edited
from assistant.harness.repair.grouping import varying_column
from assistant.harness.repair.misplaced import explain_misplaced
from assistant.harness.repair.missing_joins import locate_tables, missing_joins
from assistant.harness.repair.mistypes import describe_types
from assistant.harness.repair.names import repair_names
from assistant.harness.repair.quoting import missing_column
from assistant.harness.repair.scopes import parse
from assistant.harness.schema import Name
from policy.dialects import DIALECTS
from policy.nearest import suggestion

_PASSES = 2  # a repaired table can bring to light the errors in its columns
_MOST_TABLES = 3
_QUOTES_OR_GROUPS = re.compile(r'["`\[(]|GROUP BY')  # without these, a query need not be parsed for strictness


async def repair_by_rule(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    settings, schema = state.harness.stages.verify, state.tools.schema
    if settings is None or not settings.rules:
        return draft
    for _ in range(_PASSES):
        if draft.verdict.outcome != "invalid" or (tree := parse(draft, schema)) is None:
            break
        repair_names(tree, draft.verdict, schema, state.question.said)
        if (sql := edited(draft.verdict.query, tree, state.tools.dialect)) is None:
            break
        state.note("verify", f"repaired by rule: {draft.error}")
        draft = await revise(state, draft, sql)
    return explain_misplaced(state.tools, _locate_columns(state, context, locate_tables(state, draft)))


def _locate_columns(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    """Say where a missing column is. If it is withheld wherever it is, a repair could only find a substitute."""
    tools = state.tools
    for miss in draft.verdict.unresolved:
        if miss.kind != "column" or miss.ambiguous:
            continue
        candidates = [Name(table, column.name) for table in context.tables for column in table.columns_like(miss.name)]
        if candidates and not any(map(tools.can_read, candidates)):
            draft = replace(draft, refusal=draft.refusal or refusal_of(state, candidates[0]))
        elif candidates:
            labels = " and ".join(map(tools.schema.label, candidates[:_MOST_TABLES]))
            draft = replace(draft, error=f"{draft.error} The schema has {labels}.")
            tree = parse(draft, tools.schema) if len(candidates) == 1 else None
            joins = missing_joins(tree, tools.schema, candidates[0], tools.can_read) if tree else ""
            if joins and joins not in draft.error:
                draft = replace(draft, error=f"{draft.error} Add {joins}, and take the column from there.")
    return draft


async def check_sqlite_strictly(state: QuestionState, draft: Draft) -> Draft:
    """The errors that other engines give, and SQLite does not. So they do not depend on the harness's stages."""
    schema = state.tools.schema
    is_lenient = DIALECTS[state.tools.dialect].allows_ungrouped_columns
    if (
        not (draft.usable and is_lenient and _QUOTES_OR_GROUPS.search(draft.verdict.query))
        or (tree := parse(draft, schema)) is None
    ):
        return draft
    read = schema.read_by(draft.verdict)
    if column := missing_column(tree, (name.column for name in read if name.column)):
        nearest = suggestion(column, {other for name in read for other in name.table.column_names})
        error = f"There is no column {column!r}.{nearest} Text goes in single quotes."
    elif column := await varying_column(state.tools, tree):
        error = f"The column {column!r} is neither grouped nor aggregated. Add it to GROUP BY, or aggregate it."
    else:
        return draft
    state.note("verify", f"failed: {error}")
    return replace(draft, error=error)


async def probe(state: QuestionState, draft: Draft) -> Draft:
    """Run a draft under the caller's rights. One that needs something withheld never runs."""
    if state.harness.stages.verify is None or state.tools.database is None or not draft.usable:
        return draft
    try:
        result = await state.tools.probe(draft.verdict)
    except QueryTimeout:
        state.note("verify", "too slow to probe")  # slow is not wrong
        return draft
    except QueryError as error:
        state.note("verify", f"failed: {error}")
        tree = parse(draft, state.tools.schema) if str(error) in (NO_FUNCTION, MIXED_TYPES, BAD_VALUE) else None
        return replace(draft, error=f"{error}{describe_types(tree, state.tools.schema) if tree else ''}")
    state.note("verify", "runs" if result.rows else "runs, and finds nothing")
    return replace(draft, result=result)
