"""The functions that any caller may use: those whose result comes from their arguments and the clock alone.

Nothing here reads a file, a setting or the system catalog, runs a string as SQL, sleeps, or changes state.
Nothing gives a catalog type either: beside `pg_typeof(1)`, PostgreSQL turns any number into the name of a table.
"""

from dataclasses import dataclass

from policy.sql.syntax.words import word_set


@dataclass(frozen=True)
class AllowedFunctions:
    syntax: frozenset[str]  # look like calls but are grammar, which no schema can qualify or capture
    scalar: frozenset[str]  # window functions too
    aggregate: frozenset[str]
    table: dict[str, tuple[str, ...]]  # with their columns; () is one column, named after the alias

    def __contains__(self, name: str) -> bool:
        return name in self.scalar or name in self.aggregate or name in self.syntax or name in self.table


# Aggregates that give a figure about a group, and none of its members' values.
STATISTICS = word_set("avg count sum stddev stddev_pop stddev_samp var_pop var_samp variance")

# PostgreSQL reads `t.f` as `f(t)`. These are the functions that may be called so.
ROW_FUNCTIONS = word_set("row_to_json to_json to_jsonb")

_COMMON = """abs acos asin atan atan2 ceil ceiling cos degrees exp floor ln log log10 mod pi pow power radians round
    sign sin sqrt tan concat concat_ws format length lower ltrim octet_length replace rtrim substr substring upper date
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number"""
_SERVERS = "ascii bit_length char_length character_length cot left lpad md5 now repeat reverse right rpad"
_AGGREGATES = "avg count max min sum"
_SERVER_AGGREGATES = f"{_AGGREGATES} bit_and bit_or bit_xor stddev stddev_pop stddev_samp var_pop var_samp variance"
_POSTGRES_FAMILY = """acosh age array_append array_cat array_length array_position array_prepend array_to_string asinh
    atanh cbrt chr cosh date_part date_trunc factorial gcd gen_random_uuid isfinite json_array_length lcm make_date
    make_time make_timestamp make_timestamptz random regexp_matches regexp_replace regexp_split_to_array row_to_json
    sinh split_part starts_with string_to_array strpos tanh timezone to_hex to_json to_timestamp translate trunc
    array_to_json cardinality decode encode sha256 generate_subscripts"""
_POSTGRES_FAMILY_AGGREGATES = f"""{_SERVER_AGGREGATES} array_agg bool_and bool_or corr covar_pop covar_samp mode
    percentile_cont percentile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy
    regr_syy string_agg"""
_JSON = "json_array json_extract json_object json_quote json_type json_valid"
_JSON_WALK = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")

FUNCTIONS = {
    "postgres": AllowedFunctions(
        syntax=word_set("all any array coalesce exists extract greatest grouping least nullif position row some trim"),
        scalar=word_set(
            f"""{_COMMON} {_SERVERS} {_POSTGRES_FAMILY} array_dims array_lower array_ndims array_positions array_remove
            array_replace array_upper btrim clock_timestamp date_bin daterange div initcap int4range isempty
            json_build_array json_build_object json_extract_path json_extract_path_text json_object json_strip_nulls
            json_typeof jsonb_array_length jsonb_build_array jsonb_build_object jsonb_extract_path
            jsonb_extract_path_text jsonb_insert jsonb_object jsonb_path_exists jsonb_path_query_array
            jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof justify_days justify_hours
            justify_interval make_interval num_nonnulls num_nulls numrange overlay plainto_tsquery
            quote_ident quote_literal regexp_count regexp_instr regexp_like regexp_match regexp_substr scale
            statement_timestamp text to_char to_date to_jsonb to_number to_tsquery to_tsvector transaction_timestamp
            trim_scale ts_rank tsrange tstzrange websearch_to_tsquery width_bucket acosd array_fill asind atan2d atand
            bit_count bool convert_from convert_to cosd cotd float4 float8 int2 int4 int8 int8range jsonb_path_match
            jsonb_set_lax lower_inc lower_inf min_scale normalize phraseto_tsquery quote_nullable range_merge setweight
            sha224 sha384 sha512 sind tand timestamptz to_ascii trim_array ts_headline ts_rank_cd upper_inc upper_inf"""
        ),
        aggregate=word_set(
            f"""{_POSTGRES_FAMILY_AGGREGATES} any_value every json_agg json_object_agg jsonb_agg jsonb_object_agg
            range_agg range_intersect_agg"""
        ),
        table={
            **dict.fromkeys(word_set("generate_series unnest regexp_split_to_table string_to_table"), ()),
            **dict.fromkeys(word_set("generate_subscripts json_object_keys jsonb_object_keys jsonb_path_query"), ()),
            **dict.fromkeys(word_set("json_to_record json_to_recordset jsonb_to_record jsonb_to_recordset"), ()),
            **dict.fromkeys(word_set("json_each json_each_text jsonb_each jsonb_each_text"), ("key", "value")),
            **{f"{json}_array_elements{text}": ("value",) for json in ("json", "jsonb") for text in ("", "_text")},
        },
    ),
    "duckdb": AllowedFunctions(
        syntax=word_set("all any array coalesce exists extract grouping grouping_id ifnull position some try unnest"),
        scalar=word_set(
            f"""{_COMMON} {_SERVERS} {_POSTGRES_FAMILY} {_JSON} array_concat array_contains array_extract array_has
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
            transaction_timestamp unhex url_decode url_encode uuidv4 uuidv7"""
        ),
        aggregate=word_set(
            f"""{_POSTGRES_FAMILY_AGGREGATES} any_value approx_count_distinct approx_quantile arbitrary arg_max
            arg_max_null arg_min arg_min_null argmax argmin count_if count_star countif entropy favg first fsum geomean
            group_concat histogram json_group_array json_group_object kurtosis last list listagg mad max_by mean median
            min_by product quantile quantile_cont quantile_disc skewness weighted_avg approx_top_k geometric_mean
            histogram_exact kahan_sum kurtosis_pop reservoir_quantile sem sumkahan wavg"""
        ),
        table={"generate_series": (), "range": (), "unnest": (), "json_each": _JSON_WALK, "json_tree": _JSON_WALK},
    ),
    "sqlite": AllowedFunctions(
        syntax=word_set("exists"),
        scalar=word_set(
            f"""{_COMMON} {_JSON} acosh asinh atanh char coalesce cosh datetime glob hex ifnull iif instr json
            json_array_length json_insert json_patch json_remove json_replace json_set julianday like likelihood likely
            log2 nullif printf quote random sinh strftime tanh time timediff trim trunc typeof unhex unicode unixepoch
            unlikely soundex"""
        ),
        aggregate=word_set(f"{_AGGREGATES} group_concat json_group_array json_group_object string_agg total"),
        table={"json_each": _JSON_WALK, "json_tree": _JSON_WALK},
    ),
    # Only names built into both MySQL and MariaDB: on a server without one, a stored function could take it.
    "mysql": AllowedFunctions(
        syntax=word_set("all any exists extract position row some"),
        scalar=word_set(
            f"""{_COMMON} {_SERVERS} {_JSON} adddate addtime bin bit_count char coalesce conv convert convert_tz crc32
            curdate curtime date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear elt field
            find_in_set from_base64 from_days from_unixtime greatest hex hour if ifnull insert instr isnull
            json_contains json_contains_path json_depth json_insert json_keys json_length json_remove json_replace
            json_search json_set json_unquote json_value last_day lcase least locate log2 makedate maketime microsecond
            mid minute month monthname nullif oct ord period_add period_diff quarter quote rand regexp_instr
            regexp_replace regexp_substr sec_to_time second sha1 sha2 soundex space str_to_date strcmp subdate
            substring_index subtime sysdate time time_format time_to_sec timediff timestamp timestampadd timestampdiff
            to_base64 to_days to_seconds trim truncate ucase unhex unix_timestamp utc_date utc_time utc_timestamp uuid
            week weekday weekofyear year yearweek"""
        ),
        aggregate=word_set(f"{_SERVER_AGGREGATES} group_concat json_arrayagg json_objectagg std"),
        table={},
    ),
}
