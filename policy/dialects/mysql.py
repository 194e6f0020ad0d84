"""MySQL and MariaDB. Where they differ and the server is not known, a statement gets MariaDB's meaning."""

from dataclasses import replace

from policy.dialects import functions, words
from policy.dialects.dialect import Dialect, ValueKind, plain_string
from policy.dialects.functions import COMMON, JSON, SERVER_AGGREGATES, SERVERS, AllowedFunctions
from policy.dialects.scripts import BACKTICKED, ESCAPED_STRING, SPACE, ScriptRules
from policy.dialects.words import word_set

# Only names built into both MySQL and MariaDB: on a server without one, a stored function could take it.
_FUNCTIONS = AllowedFunctions(
    syntax=word_set("all any exists extract position row some"),
    scalar=word_set(
        f"""{COMMON} {SERVERS} {JSON} adddate addtime bin bit_count char coalesce conv convert convert_tz crc32
        curdate curtime date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear elt field
        find_in_set from_base64 from_days from_unixtime greatest hex hour if ifnull insert instr isnull
        json_contains json_contains_path json_depth json_insert json_keys json_length json_remove json_replace
        json_search json_set json_unquote json_value last_day lcase least locate log2 makedate maketime microsecond
        mid minute month monthname nullif oct ord period_add period_diff quarter quote rand regexp_instr
        regexp_replace regexp_substr sec_to_time second sha1 sha2 soundex space str_to_date strcmp subdate
        substring_index subtime sysdate time time_format time_to_sec timediff timestamp timestampadd timestampdiff
        to_base64 to_days to_seconds trim truncate ucase unhex unix_timestamp utc_date utc_time utc_timestamp uuid
        week weekday weekofyear year yearweek export_set inet6_aton inet6_ntoa inet_aton inet_ntoa is_ipv4
        is_ipv4_compat is_ipv4_mapped is_ipv6 json_array_append json_array_insert json_merge_patch json_merge_preserve
        json_overlaps json_pretty make_set sha"""
    ),
    aggregate=word_set(f"{SERVER_AGGREGATES} group_concat json_arrayagg json_objectagg std"),
    table={"json_table": ()},
    refused={
        functions.FILES: "load_file",
        functions.CHANGES: "get_lock release_lock release_all_locks nextval setval uuid_short",
        functions.WAITS: "sleep benchmark master_*_wait source_pos_wait wait_for_*",
        functions.SESSION: "user connection_id database schema found_rows row_count last_insert_id lastval",
        functions.SYSTEM: "version is_free_lock is_used_lock roles_graphml statement_digest* ps_* internal_*",
    },
)
_ONLY_MYSQL = word_set(
    """any_value bin_to_uuid format_bytes grouping is_uuid json_schema_valid json_storage_size regexp_like
    uuid_to_bin"""
)
_ONLY_MARIADB = word_set(
    """add_months chr json_compact json_detailed json_exists json_query lengthb median natural_sort_key nvl nvl2
    percentile_cont percentile_disc to_char"""
)
_MYSQL_FUNCTIONS = replace(_FUNCTIONS, scalar=_FUNCTIONS.scalar | _ONLY_MYSQL)
# MariaDB alone runs such a comment. It then finds a syntax error, and looks for no stored function of that name.
_MARIADB_FUNCTIONS = replace(_FUNCTIONS, scalar=_FUNCTIONS.scalar | _ONLY_MARIADB)
_EITHER_FUNCTIONS = replace(
    _MYSQL_FUNCTIONS, printed={name: f"{name}/*M! IS NOT IN MARIADB */" for name in _ONLY_MYSQL}
)
_OPERATORS = {
    words.OR: "XOR,||",
    words.AND: "&&",
    words.IS: "IS UNKNOWN,IS NOT UNKNOWN",
    words.COMPARISON: "<=>",
    words.MATCH: "REGEXP,NOT REGEXP,RLIKE,NOT RLIKE,SOUNDS LIKE,MEMBER OF",
    words.PRODUCT: "DIV,MOD",
    words.POWER: "^",
}
_UNITS = words.UNITS | word_set(
    "QUARTER WEEK MICROSECOND YEAR_MONTH DAY_HOUR DAY_MINUTE DAY_SECOND HOUR_MINUTE HOUR_SECOND MINUTE_SECOND"
)
_SCRIPT = ScriptRules(
    # mysqldump writes whole views inside /*!50001 ... */, so only those marks are passed over.
    space=SPACE + r"|#[^\n]*|/\*!(?!999999)\d*|\*/",
    string=ESCAPED_STRING + "|" + ESCAPED_STRING.replace("'", '"'),
    quoted_name=BACKTICKED,
    escapes_by_backslash=True,
    index_words=("KEY", "INDEX", "FULLTEXT", "SPATIAL", "VECTOR KEY", "VECTOR INDEX", "PARTITION", "SYSTEM VERSIONING"),
    places_columns=True,
    defines_beside_query=True,
)

_EITHER = Dialect(
    name="mysql",
    title="MySQL",
    script=_SCRIPT,
    functions=_EITHER_FUNCTIONS,
    operators=words.operators(_OPERATORS),
    prefixes=words.SIGNS | {"!": words.UNARY, "BINARY": words.UNARY},
    types=words.TYPES | word_set("binary character datetime nchar signed timestamp unsigned year"),
    literal_types=word_set("date time timestamp"),
    interval_units=_UNITS,
    join_words=word_set("STRAIGHT_JOIN"),
    quote_mark="`",
    column_key=str.lower,
    table_key=str,  # tables are files
    string=lambda text: plain_string(text.replace("\\", "\\\\").replace("\0", "\\0")),
    double_quotes="string",
    strings_may_hold_nul=True,
    has_dual=True,
    has_text_search=True,
    has_json_table=True,
    interval_amount="expression",
    unit_arguments={"timestampadd": 0, "timestampdiff": 0},
    type_arguments={"convert": 1},
    default_schema="",  # the database is the schema, and a dump need not name it
    spans_server=True,
    alias_clauses=word_set("group having order"),
    having_sees_only_outputs=True,
    using_columns="first in table order",
    mirrors_right_join=True,
    sorts_by_label="first computed alias",
    sorts_union_by_expression=True,
    sorts_by_whole_group_keys=True,
    key_dependence="through joins",
    checks_merged_subqueries=False,
    labels="trimmed text",
    values_column=("column_", 0),
    has_function_column_lists=False,
    type_kinds={
        **dict.fromkeys(word_set("blob uuid inet4 inet6"), ValueKind.TEXT),
        "bit": ValueKind.BITS,
        "json": ValueKind.JSON,
    },
    result_kinds={
        **dict.fromkeys(word_set("json_value uuid bin_to_uuid uuid_to_bin inet_ntoa inet6_ntoa sha"), ValueKind.TEXT),
        **dict.fromkeys(word_set("regexp_like grouping json_overlaps"), ValueKind.FLAG),
        "json_extract": ValueKind.JSON,
        "->": ValueKind.JSON,
    },
    flag_types=("tinyint(1)",),
    mixed_comparison="as numbers",
    coerces_operands=True,
    drops_utc_offsets=True,  # MariaDB does
    sends_bits_as_bytes=True,
    instant_type="timestamp",
    values_form="union",  # MySQL and MariaDB write them differently, and name their columns differently
    in_empty_list="IN (SELECT NULL FROM DUAL WHERE 1 = 0)",
    not_in_empty_list="NOT IN (SELECT NULL FROM DUAL WHERE 1 = 0)",
    optimizer_fence="LIMIT 18446744073709551615",
    unindexed_member="COALESCE({})",
    filters_as_it_scans=True,
    delays_calls=True,
    swaps_equal_texts=True,
    loses_nested_conditions=True,
    casts_compared_cells=False,
    weak_operators=frozenset({"||", "XOR"}),
    last4="CONCAT({stars}, RIGHT({cell}, 4))",
    text_type="CHAR",
    length_function="CHAR_LENGTH",
)
_MYSQL = replace(
    _EITHER,
    functions=_MYSQL_FUNCTIONS,
    ctes_see="earlier",
    checks_merged_subqueries=True,
    loses_nested_conditions=False,
)

MYSQL = replace(
    _EITHER,
    flavors={
        "mysql": replace(_MYSQL, ctes_heed_case=True),
        "mysql with lower_case_table_names": _MYSQL,
        "mariadb": replace(_EITHER, functions=_MARIADB_FUNCTIONS, unindexed_member="{}", swaps_equal_texts=False),
    },
)
