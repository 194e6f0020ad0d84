"""PostgreSQL."""

from policy.dialects import functions, words
from policy.dialects.dialect import Dialect, ValueKind, ascii_lower, plain_string
from policy.dialects.functions import COMMON, POSTGRES_FAMILY, POSTGRES_FAMILY_AGGREGATES, SERVERS, AllowedFunctions
from policy.dialects.scripts import DOLLAR_STRINGS, ScriptRules
from policy.dialects.words import word_set

_NAME_BYTES = 63

_FUNCTIONS = AllowedFunctions(
    syntax=word_set("all any array coalesce exists extract greatest grouping least nullif position row some trim"),
    scalar=word_set(
        f"""{COMMON} {SERVERS} {POSTGRES_FAMILY} array_dims array_lower array_ndims array_positions array_remove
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
        sha224 sha384 sha512 sind tand timestamptz to_ascii trim_array ts_headline ts_rank_cd upper_inc upper_inf
        array_to_tsvector broadcast datemultirange get_bit get_byte host hostmask int4multirange int8multirange
        json_to_tsvector jsonb_to_tsvector masklen multirange netmask network nummultirange numnode pg_size_pretty
        point set_bit set_byte set_masklen ts_delete ts_filter tsmultirange tstzmultirange tsvector_to_array unistr"""
    ),
    aggregate=word_set(
        f"""{POSTGRES_FAMILY_AGGREGATES} any_value every json_agg json_object_agg jsonb_agg jsonb_object_agg
        range_agg range_intersect_agg"""
    ),
    table={
        **dict.fromkeys(word_set("generate_series unnest regexp_split_to_table string_to_table"), ()),
        **dict.fromkeys(word_set("generate_subscripts json_object_keys jsonb_object_keys jsonb_path_query"), ()),
        **dict.fromkeys(word_set("json_to_record json_to_recordset jsonb_to_record jsonb_to_recordset"), ()),
        **dict.fromkeys(word_set("json_each json_each_text jsonb_each jsonb_each_text"), ("key", "value")),
        **{f"{json}_array_elements{text}": ("value",) for json in ("json", "jsonb") for text in ("", "_text")},
    },
    refused={
        functions.FILES: "pg_read_* pg_ls_* pg_stat_file lo_* loread lowrite dblink*",
        functions.RUNS_TEXT: "*_to_xml* ts_stat ts_rewrite crosstab*",
        functions.CHANGES: "nextval setval set_config setseed pg_*advisory* pg_notify pg_*_backend txid_*",
        functions.WAITS: "pg_sleep*",
        functions.SESSION: "current_database current_schemas current_query currval lastval inet_client_* inet_server_*",
        functions.STATISTICS_OF_ALL: "pg_*_size pg_stat_*",
        functions.SYSTEM: "current_setting version pg_* has_*_privilege to_reg* format_type *_description enum_*",
    },
)
_TYPES = words.POSTGRES_TYPES | word_set(
    """box cidr circle daterange inet int4range int8range jsonb jsonpath macaddr money numrange point polygon tsquery
    tsrange tstzrange tsvector varbit"""
)
_RESERVED = words.RESERVED | word_set(
    """analyze any array asc authorization binary both cast column cross desc do end false fetch for full grant inner is
    leading left like natural offset only outer overlaps right similar some trailing true user verbose window with"""
)
# For a catalog that was read from DDL, which lists no functions.
_CITEXT = word_set(
    """max min regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table replace split_part
    strpos translate"""
)


def _stored_name(written: str, is_quoted: bool) -> str:
    """Folded unless it was quoted, and cut to length."""
    name = written if is_quoted else ascii_lower(written)
    return name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")


def _string(text: str) -> str:
    return "E" + plain_string(text.replace("\\", "\\\\")) if "\\" in text else plain_string(text)


POSTGRES = Dialect(
    name="postgres",
    title="PostgreSQL",
    script=ScriptRules(
        string=DOLLAR_STRINGS, nests_comments=True, like_copies_generated=False, alters_descendants=True
    ),
    functions=_FUNCTIONS,
    operators=words.operators(
        words.POSTGRES_OPERATORS, {words.MATCH: "OVERLAPS", words.OTHER: "#,#>,#>>,#-,?,?|,?&,@@,@?,-|-"}
    ),
    types=_TYPES,
    has_own_types=True,
    lists_privileges=True,
    counts_statements=True,
    literal_types=_TYPES,
    reserved=_RESERVED,
    stored_name=_stored_name,
    column_key=str,
    table_key=str,
    string=_string,
    has_colon_casts=True,
    has_arrays=True,
    has_named_arguments=True,
    has_rows_from=True,
    has_only=True,
    has_using_alias=True,
    allows_empty_select=True,
    sample_clause="TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0)",
    default_schema="public",
    has_database_qualifier=True,
    whole_row="record",
    stops_at_nearest_table=True,
    fields_are_calls=True,
    outer_order_sees_tables=True,
    key_dependence="own table",
    sums_bigints_as_decimals=True,
    labels="last name",
    keeps_repeated_labels=True,
    result_kinds=dict.fromkeys(("&", "|", "<<", ">>"), ValueKind.UNKNOWN),  # they also take ranges and networks
    builtins=("pg_catalog",),
    usual_overloads=_CITEXT,
    samples_only_tables=True,
    in_empty_list="= ANY('{}')",
    not_in_empty_list="<> ALL('{}')",
    optimizer_fence="OFFSET 0",
    filters_as_it_scans=True,
    casts_compared_cells=False,
    opaque_cell="COALESCE({})",  # or the planner tries the caller's operators on statistics of hidden rows
)
