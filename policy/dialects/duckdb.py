"""DuckDB."""

from policy.dialects import functions, words
from policy.dialects.dialect import Dialect, ascii_lower
from policy.dialects.functions import (
    COMMON,
    JSON,
    JSON_WALK,
    POSTGRES_FAMILY,
    POSTGRES_FAMILY_AGGREGATES,
    SERVERS,
    AllowedFunctions,
)
from policy.dialects.scripts import DOLLAR_STRINGS, ScriptRules
from policy.dialects.words import word_set

_FUNCTIONS = AllowedFunctions(
    syntax=word_set("all any array coalesce exists extract grouping grouping_id ifnull position some try unnest"),
    scalar=word_set(
        f"""{COMMON} {SERVERS} {POSTGRES_FAMILY} {JSON} array_concat array_contains array_extract array_has
        array_slice array_sort century concat contains date_add date_diff date_sub datediff datepart datesub
        datetrunc day dayname dayofmonth dayofweek dayofyear decade editdist3 element_at ends_with epoch epoch_ms
        even flatten from_base64 get_current_time get_current_timestamp current_localtime current_localtimestamp
        greatest hash hex hour if instr isinf isnan isodow isoyear jaccard jaro_similarity jaro_winkler_similarity
        json json_contains json_exists json_extract_string json_keys json_value julian last_day lcase least len
        levenshtein list_append list_avg list_concat list_contains list_count list_distinct list_element
        list_extract list_filter list_has_all list_has_any list_intersect list_max list_min list_position
        list_prepend list_reduce list_reverse list_reverse_sort list_slice list_sort list_sum list_transform
        list_unique list_value list_zip log2 map map_entries map_extract map_keys map_values microsecond millisecond
        minute month monthname nullif prefix printf quarter regexp_extract regexp_extract_all regexp_full_match
        round_even row second sha1 str_split strftime string_split string_split_regex strip_accents strlen strptime
        struct_extract struct_insert struct_pack suffix time_bucket to_base64 to_days to_hours to_minutes to_months
        to_seconds to_weeks to_years today trim try_strptime typeof ucase unicode uuid week weekday weekofyear xor
        year yearweek apply array_filter array_transform array_unique array_value bar bit_count damerau_levenshtein
        epoch_us fdiv fmod format_bytes gamma hamming list_aggregate list_apply list_first list_last list_median
        list_string_agg mismatches nfc_normalize ord regexp_split_to_table split to_base add ago array_apply
        array_cosine_distance array_cosine_similarity array_distance array_distinct array_dot_product array_has_all
        array_has_any array_indexof array_inner_product array_intersect array_pop_back array_pop_front
        array_push_back array_push_front array_reduce array_reverse array_reverse_sort array_zip base64 bin
        days_in_month divide epoch_ns equi_width_bins era fill filter from_hex json_extract_path
        json_extract_path_text json_insert json_merge_patch json_pretty json_remove json_replace json_set
        json_strip_nulls json_structure left_grapheme length_grapheme lgamma list_any_value list_bool_and
        list_bool_or list_cat list_cosine_distance list_cosine_similarity list_distance list_dot_product
        list_grade_up list_has list_histogram list_indexof list_inner_product list_mode list_pack list_product
        list_resize list_select list_stddev_pop list_stddev_samp list_var_pop list_var_samp list_where
        make_timestamp_ms make_timestamp_ns map_concat map_contains map_extract_value map_from_entries md5_number
        millennium multiply nanosecond overlay rank_dense reduce regexp_escape right_grapheme roundbankers signbit
        str_split_regex struct_concat struct_keys struct_update struct_values substring_grapheme subtract
        timezone_hour timezone_minute to_centuries to_decades to_microseconds to_milliseconds to_quarters
        transaction_timestamp unhex url_decode url_encode uuidv4 uuidv7 array_cross_product array_grade_up
        array_resize array_select array_where binom bit_position from_binary get_bit grade_up greatest_common_divisor
        least_common_multiple list_approx_count_distinct list_entropy list_kurtosis list_mad list_sem list_skewness
        map_contains_entry map_contains_value nextafter parse_dirname parse_dirpath parse_filename parse_path set_bit
        struct_contains struct_position to_binary to_millennia unbin union_extract union_tag uuid_extract_timestamp
        uuid_extract_version"""
    ),
    aggregate=word_set(
        f"""{POSTGRES_FAMILY_AGGREGATES} any_value approx_count_distinct approx_quantile arbitrary arg_max
        arg_max_null arg_min arg_min_null argmax argmin count_if count_star countif entropy favg first fsum geomean
        group_concat histogram json_group_array json_group_object kurtosis last list listagg mad max_by mean median
        min_by product quantile quantile_cont quantile_disc skewness weighted_avg approx_top_k geometric_mean
        histogram_exact kahan_sum kurtosis_pop reservoir_quantile sem sumkahan wavg"""
    ),
    table={"generate_series": (), "range": (), "unnest": (), "json_each": JSON_WALK, "json_tree": JSON_WALK},
    refused={
        functions.FILES: "read_* parquet_* *_scan glob sniff_csv getenv",
        functions.RUNS_TEXT: "query query_table json_execute_serialized_sql json_serialize_* histogram_values",
        functions.CHANGES: "nextval setval setseed *checkpoint enable_* disable_* write_log",
        functions.WAITS: "sleep_ms pg_sleep",
        functions.SESSION: "user current_database current_schemas current_query currval getvariable",
        functions.STATISTICS_OF_ALL: "stats",
        functions.SYSTEM: "current_setting version duckdb_* pragma_* pg_* has_*_privilege which_secret enum_*",
    },
)
_OPERATORS = {words.COMPARISON: "==", words.MATCH: "GLOB", words.PRODUCT: "//", words.POWER: "**"}
_TYPES = words.POSTGRES_TYPES | word_set(
    """blob datetime hugeint signed string timestamp_ms timestamp_ns timestamp_s tinyint ubigint uhugeint uinteger
    usmallint utinyint"""
)
_UNITS = words.UNITS | word_set("QUARTER WEEK MICROSECOND MILLISECOND DECADE")
# These are names like any other, which a column or a caller's alias would capture, even in a row filter.
_CLOCK_CALLS = {
    "CURRENT_DATE": "system.main.current_date()",
    "CURRENT_TIME": "system.main.get_current_time()",
    "CURRENT_TIMESTAMP": "system.main.get_current_timestamp()",
    "LOCALTIME": "system.main.current_localtime()",
    "LOCALTIMESTAMP": "system.main.current_localtimestamp()",
}

DUCKDB = Dialect(
    name="duckdb",
    title="DuckDB",
    script=ScriptRules(string=DOLLAR_STRINGS, nests_comments=True),
    functions=_FUNCTIONS,
    operators=words.operators(words.POSTGRES_OPERATORS, _OPERATORS),
    types=_TYPES | {"map", "struct"},
    nested_types=word_set("map struct"),
    literal_types=_TYPES,
    interval_units=_UNITS | {f"{unit}S" for unit in _UNITS},
    join_words=word_set("FULL ASOF POSITIONAL SEMI ANTI"),
    column_key=ascii_lower,
    table_key=ascii_lower,
    has_colon_casts=True,
    has_arrays=True,
    has_named_arguments=True,
    has_fields=True,
    has_structs=True,
    has_method_calls=True,
    has_lambda_keyword=True,
    has_star_options=True,
    has_pivot=True,
    has_describe=True,
    has_query_samples=True,
    allows_trailing_comma=True,
    bare_in="list",
    interval_amount="operand",
    row_locator="rowid",
    default_schema="main",
    has_database_qualifier=True,
    unnamed_database="memory",
    system_databases=("system", "temp"),
    ctes_see="earlier",
    cte_may_read_namesake=True,
    is_always_lateral=True,
    alias_clauses=word_set("select distinct where group having windows qualify order"),
    whole_row="struct",
    using_columns="in place",
    sorts_by_label="last alias",
    sorts_leniently=True,
    sorts_union_by_expression=True,
    outer_order_sees_tables=True,
    labels="reprinted",
    repeated_label="{name}_{count}",
    values_column=("col", 0),
    keeps_function_column_name=True,
    mixed_comparison="casts the string",
    builtins=("system", "main"),
    clock_calls=_CLOCK_CALLS,
    optimizer_fence="LIMIT 4611686018427387903",
    weak_operators=frozenset({"->"}),
    # Its planner prunes by the least and greatest of all cells, hidden ones too. No such range passes through TRY.
    opaque_result="TRY({})",
)
