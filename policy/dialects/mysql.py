"""MySQL and MariaDB. Where they differ, a statement gets MariaDB's meaning."""

from policy.dialects import words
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
        week weekday weekofyear year yearweek"""
    ),
    aggregate=word_set(f"{SERVER_AGGREGATES} group_concat json_arrayagg json_objectagg std"),
    table={},
)
_OPERATORS = {
    words.OR: "XOR,||",
    words.AND: "&&",
    words.IS: "IS UNKNOWN,IS NOT UNKNOWN",
    words.COMPARISON: "<=>",
    words.MATCH: "REGEXP,NOT REGEXP,RLIKE,NOT RLIKE,SOUNDS LIKE",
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

MYSQL = Dialect(
    name="mysql",
    title="MySQL",
    script=_SCRIPT,
    functions=_FUNCTIONS,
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
    interval_amount="expression",
    unit_arguments={"timestampadd": 0, "timestampdiff": 0},
    type_arguments={"convert": 1},
    default_schema="",  # the database is the schema, and a dump need not name it
    spans_server=True,
    alias_clauses=word_set("group having order"),
    having_sees_only_outputs=True,
    using_columns="first in table order",
    mirrors_right_join=True,
    sorts_by_label="only alias",
    sorts_union_by_expression=True,
    sorts_by_whole_group_keys=True,
    key_dependence="through joins",
    labels="trimmed text",
    values_column=("column_", 0),
    type_kinds={
        **dict.fromkeys(word_set("blob uuid inet4 inet6"), ValueKind.TEXT),
        "bit": ValueKind.BITS,
        "json": ValueKind.JSON,
    },
    result_kinds={
        "json_value": ValueKind.TEXT,
        "uuid": ValueKind.TEXT,
        "json_extract": ValueKind.JSON,
        "->": ValueKind.JSON,
    },
    flag_types=("tinyint(1)",),
    mixed_comparison="as numbers",
    coerces_operands=True,
    drops_utc_offsets=True,  # MariaDB does
    sends_bits_as_bytes=True,
    values_form="union",  # MySQL and MariaDB write them differently, and name their columns differently
    in_empty_list="IN (SELECT NULL FROM DUAL WHERE 1 = 0)",
    not_in_empty_list="NOT IN (SELECT NULL FROM DUAL WHERE 1 = 0)",
    optimizer_fence="LIMIT 18446744073709551615",
    filters_as_it_scans=True,
    casts_compared_cells=False,
    weak_operators=frozenset({"||", "XOR"}),
    last4="CONCAT({stars}, RIGHT({cell}, 4))",
    text_type="CHAR",
    length_function="CHAR_LENGTH",
)
