"""Trino. Its tables have three-part names, so a table's `schema` is "catalog.schema"."""

from policy.dialects import functions, words
from policy.dialects.dialect import Dialect, ValueKind
from policy.dialects.functions import AllowedFunctions
from policy.dialects.words import word_set

_FUNCTIONS = AllowedFunctions(
    syntax=word_set(
        """all any coalesce exists extract format grouping if json_array json_exists json_query json_value listagg
        normalize nullif position row some trim try unnest"""
    )
    # Trino takes IGNORE NULLS only after these bare names.
    | word_set("first_value lag last_value lead nth_value"),
    scalar=word_set(
        """abs acos all_match any_match array_distinct array_except array_histogram array_intersect array_join array_max
        array_min array_position array_remove array_sort array_union arrays_overlap asin at_timezone atan atan2 beta_cdf
        bit_count bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor cardinality cbrt
        ceil ceiling chr codepoint combinations concat concat_ws contains contains_sequence cos cosh cosine_similarity
        crc32 cume_dist date date_add date_diff date_format date_parse date_trunc day day_of_month day_of_week
        day_of_year degrees dense_rank dow doy e element_at exp filter first_value flatten floor format_datetime
        format_number from_base from_base64 from_hex from_iso8601_date from_iso8601_timestamp from_unixtime from_utf8
        greatest hamming_distance hour human_readable_seconds infinity inverse_beta_cdf inverse_normal_cdf is_finite
        is_infinite is_json_scalar is_nan json_array_contains json_array_get json_array_length json_extract
        json_extract_scalar json_format json_parse json_size lag last_day_of_month last_value lead least length
        levenshtein_distance ln log log10 log2 lower lpad ltrim luhn_check map map_concat map_entries map_filter
        map_from_entries map_keys map_values map_zip_with md5 millisecond minute mod month multimap_from_entries nan
        ngrams none_match normal_cdf now nth_value ntile parse_datetime parse_duration percent_rank pi pow power quarter
        radians rand random rank reduce regexp_count regexp_extract regexp_extract_all regexp_like regexp_position
        regexp_replace regexp_split repeat replace reverse round row_number rpad rtrim second sequence sha1 sha256
        sha512 shuffle sign sin sinh slice soundex split split_part split_to_map split_to_multimap sqrt starts_with
        strpos substr substring tan tanh timezone_hour timezone_minute to_base to_base64 to_hex to_iso8601
        to_milliseconds to_unixtime to_utf8 transform transform_keys transform_values translate trim_array truncate
        typeof upper url_decode url_encode url_extract_fragment url_extract_host url_extract_parameter url_extract_path
        url_extract_port url_extract_protocol url_extract_query uuid week week_of_year width_bucket
        wilson_interval_lower wilson_interval_upper with_timezone word_stem xxhash64 year year_of_week yow zip
        zip_with"""
    ),
    aggregate=word_set(
        """any_value approx_distinct approx_most_frequent approx_percentile approx_set arbitrary array_agg avg
        bitwise_and_agg bitwise_or_agg bool_and bool_or checksum corr count count_if covar_pop covar_samp every
        geometric_mean histogram kurtosis listagg map_agg map_union max max_by merge min min_by multimap_agg
        numeric_histogram reduce_agg regr_intercept regr_slope skewness stddev stddev_pop stddev_samp sum var_pop
        var_samp variance"""
    ),
    table={"unnest": ()},
    refused={functions.SESSION: "current_groups current_path", functions.SYSTEM: "version"},
)
_LACKED = word_set("& | << >> -> ->> COLLATE") | {"IS TRUE", "IS NOT TRUE", "IS FALSE", "IS NOT FALSE"}
_TYPES = (words.TYPES - {"float", "numeric", "text"}) | word_set("interval ipaddress timestamp tinyint uuid varbinary")
_NESTED_TYPES = word_set("array map row")
_RESERVED = word_set(
    """alter and as between by case cast constraint create cross cube current_catalog current_date current_path
    current_role current_schema current_time current_timestamp current_user deallocate delete describe distinct drop
    else end escape except execute exists extract false for from full group grouping having in inner insert intersect
    into is join json_array json_exists json_object json_query json_table json_value left like listagg localtime
    localtimestamp natural normalize not null on or order outer prepare recursive right rollup select skip table then
    trim true uescape union unnest using values when where with"""
)

TRINO = Dialect(
    name="trino",
    title="Trino",
    functions=_FUNCTIONS,
    operators={
        text: operator
        for text, operator in words.operators({words.ZONE: "AT TIME ZONE"}).items()
        if text not in _LACKED
    },
    prefixes={"NOT": words.NOT, "-": words.UNARY, "+": words.UNARY},
    types=_TYPES | _NESTED_TYPES,
    nested_types=_NESTED_TYPES,
    literal_types=_TYPES - {"interval"},
    reserved=_RESERVED,
    column_key=str.lower,  # in quotes too
    table_key=str.lower,
    has_arrays=True,
    has_bare_brackets=False,
    has_fields=True,
    field_access="({}).{name}",
    has_arrow_lambdas=True,
    offset_precedes_limit=True,
    default_schema="",
    has_catalogs=True,
    spans_server=True,
    ctes_see="earlier",
    using_hides_columns=True,
    unnests_by_type=True,
    # SYSTEM takes whole files, and so all or nothing of a table that has one, or that is read through JDBC.
    sample_clause="TABLESAMPLE BERNOULLI ({percent})",
    sample_scans=True,
    sorts_by_outputs_first=True,
    sorts_union_by_expression=True,
    labels="position",
    keeps_repeated_labels=True,
    values_column=("", 0),
    type_kinds={"varbinary": ValueKind.UNKNOWN},
    result_kinds=dict.fromkeys(("md5", "sha1", "repeat", "from_base64"), ValueKind.UNKNOWN),  # bytes, or an array
    needs_typed_moments=True,
    builtins=("system", "builtin"),
    values_form="aliased",
    samples_only_tables=True,
    # No predicate passes a LIMIT. But the planner drops one above a view of few rows, and hands one to a connector,
    # which may merge the predicates on both sides of it. Above an UNNEST it can do neither.
    fence_join=" CROSS JOIN UNNEST(ARRAY[1])",
    optimizer_fence="LIMIT 4611686018427387903",
    last4="{stars} || SUBSTR(CAST({cell} AS VARCHAR), -4)",
    text_type="VARCHAR",
    json_as_text="json_format",
)
