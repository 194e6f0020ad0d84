"""SQLite."""

from policy.dialects import functions, words
from policy.dialects.dialect import Dialect, ValueKind, ascii_lower
from policy.dialects.functions import AGGREGATES, COMMON, JSON, JSON_WALK, AllowedFunctions
from policy.dialects.scripts import BACKTICKED, DOUBLE_QUOTED, ScriptRules
from policy.dialects.words import word_set

_FUNCTIONS = AllowedFunctions(
    syntax=word_set("exists"),
    scalar=word_set(
        f"""{COMMON} {JSON} acosh asinh atanh char coalesce cosh datetime glob hex ifnull iif instr json
        json_array_length json_insert json_patch json_remove json_replace json_set julianday like likelihood likely
        log2 nullif printf quote random sinh strftime tanh time timediff trim trunc typeof unhex unicode unixepoch
        unlikely soundex"""
    ),
    aggregate=word_set(f"{AGGREGATES} group_concat json_group_array json_group_object string_agg total"),
    table={"json_each": JSON_WALK, "json_tree": JSON_WALK},
    refused={
        functions.FILES: "load_extension readfile writefile fsdir",
        functions.CHANGES: "fts3_tokenizer optimize",
        functions.SESSION: "changes total_changes last_insert_rowid",
        functions.STATISTICS_OF_ALL: "bm25 matchinfo",
        functions.SYSTEM: "sqlite_* pragma_*",
    },
)
_OPERATORS = {
    words.IS: "ISNULL,NOTNULL,NOT NULL,IS,IS NOT",
    words.COMPARISON: "==",
    words.MATCH: "GLOB,NOT GLOB,REGEXP,NOT REGEXP",
}
_RESERVED = words.RESERVED | word_set(
    "add alter between commit delete drop escape exists index insert is set transaction update values"
)

SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    script=ScriptRules(
        quoted_name=rf"{DOUBLE_QUOTED}|{BACKTICKED}|\[[^\]]*\]", internal_prefixes=("sqlite_",), has_like=False
    ),
    functions=_FUNCTIONS,
    operators=words.operators(_OPERATORS),
    types=frozenset(),
    literal_types=frozenset(),
    clock=words.CLOCK - {"LOCALTIME", "LOCALTIMESTAMP"},
    interval_units=frozenset(),
    reserved=_RESERVED,
    column_key=ascii_lower,
    table_key=ascii_lower,
    double_quotes="name or else string",
    strings_may_be_names=True,
    has_trim_sides=False,
    bare_in="table",
    row_locator="rowid",
    default_schema="main",
    ctes_see="all",
    comma_is_join=True,
    alias_clauses=word_set("on where group having order"),
    row_ids=word_set("rowid _rowid_ oid"),
    truths_may_be_columns=True,
    on_sees_whole_select=True,
    having_prefers_groups=False,
    using_columns="in place",
    using_takes_first_match=True,
    table_star_takes_merged=True,
    sorts_by_label="first alias",
    sorts_leniently=True,
    allows_ungrouped_columns=True,
    labels="text",
    repeated_label="{name}:{count}",
    has_function_column_lists=False,
    result_kinds={"->>": ValueKind.UNKNOWN},
    mixed_comparison="by affinity",
    coerces_operands=True,
    has_untyped_columns=True,
    has_time_types=False,
    in_empty_list="IN ()",
    not_in_empty_list="NOT IN ()",
    optimizer_fence="LIMIT -1 OFFSET 0",
    limit_fence="LIMIT {} OFFSET 0",
    filters_as_it_scans=True,
    casts_compared_cells=False,
    last4="{stars} || SUBSTR({cell}, -4)",
)
