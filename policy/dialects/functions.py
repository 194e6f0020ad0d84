"""The functions that any caller may use: those whose result comes from their arguments and the clock alone.

Nothing here reads a file, a setting or the system catalog, runs a string as SQL, sleeps, or changes state.
Nothing gives a catalog type either: beside `pg_typeof(1)`, PostgreSQL turns any number into the name of a table.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from policy.dialects.words import word_set

# Why a function is refused on purpose.
FILES = "it reaches files or other servers"
RUNS_TEXT = "it runs a query or a function that is named in a string, which cannot be checked"
CHANGES = "it changes the database or the session, or takes a lock"
WAITS = "it only uses up the server's time"
SESSION = "it describes the service's own login or session, not the caller. Use an attribute for who is asking"
SYSTEM = "it reads the server's settings or its system catalog, which may name what is hidden"
STATISTICS_OF_ALL = "it reads figures about all of a table's rows, withheld ones too"

# These are called without parentheses.
SESSION_WORDS = word_set("current_catalog current_role current_schema current_user session_user system_user")


@dataclass(frozen=True)
class AllowedFunctions:
    syntax: frozenset[str]  # look like calls but are grammar, which no schema can qualify or capture
    scalar: frozenset[str]  # window functions too
    aggregate: frozenset[str]
    table: dict[str, tuple[str, ...]]  # with their columns; () is one column, named after the alias
    refused: dict[str, str] = field(default_factory=dict)  # each reason, with the names or `*` patterns that it is for
    printed: dict[str, str] = field(default_factory=dict)  # where a call needs more than its name to be pinned

    def refusal(self, name: str) -> str | None:
        """Why this function is left out, if that is on purpose."""
        if name in self:
            return None
        patterns = ((reason, pattern) for reason, names in self.refused.items() for pattern in names.split())
        usual = SESSION if name in SESSION_WORDS else None
        return next((reason for reason, pattern in patterns if fnmatchcase(name, pattern)), usual)

    def __contains__(self, name: str) -> bool:
        return name in self.scalar or name in self.aggregate or name in self.syntax or name in self.table


# Aggregates that give a figure about a group, and none of its members' values.
STATISTICS = word_set("avg count sum stddev stddev_pop stddev_samp var_pop var_samp variance")

# PostgreSQL reads `t.f` as `f(t)`. These are the functions that may be called so.
ROW_FUNCTIONS = word_set("row_to_json to_json to_jsonb")

# What several engines share.
COMMON = """abs acos asin atan atan2 ceil ceiling cos degrees exp floor ln log log10 mod pi pow power radians round
    sign sin sqrt tan concat concat_ws format length lower ltrim octet_length replace rtrim substr substring upper date
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number"""
SERVERS = "ascii bit_length char_length character_length cot left lpad md5 now repeat reverse right rpad"
AGGREGATES = "avg count max min sum"
SERVER_AGGREGATES = f"{AGGREGATES} bit_and bit_or bit_xor stddev stddev_pop stddev_samp var_pop var_samp variance"
POSTGRES_FAMILY = """acosh age array_append array_cat array_length array_position array_prepend array_to_string asinh
    atanh cbrt chr cosh date_part date_trunc factorial gcd gen_random_uuid isfinite json_array_length lcm make_date
    make_time make_timestamp make_timestamptz random regexp_matches regexp_replace regexp_split_to_array row_to_json
    sinh split_part starts_with string_to_array strpos tanh timezone to_hex to_json to_timestamp translate trunc
    array_to_json cardinality decode encode sha256 generate_subscripts"""
POSTGRES_FAMILY_AGGREGATES = f"""{SERVER_AGGREGATES} array_agg bool_and bool_or corr covar_pop covar_samp mode
    percentile_cont percentile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy
    regr_syy string_agg"""
JSON = "json_array json_extract json_object json_quote json_type json_valid"
JSON_WALK = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
