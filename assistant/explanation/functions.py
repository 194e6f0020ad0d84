"""The words for functions, by name and number of arguments. Only what means the same on every engine is listed."""

# Each follows "the".
AGGREGATES = {"sum": "total", "avg": "average", "median": "median", "min": "lowest", "max": "highest"}
TIME_AGGREGATES = {"min": "earliest", "max": "latest"}

CLOCK = {"CURRENT_DATE": "today", "CURRENT_TIMESTAMP": "now", "LOCALTIMESTAMP": "now"}

# These end with their argument, so they need no brackets.
PREFIXED = {
    ("now", 0): "now",
    ("today", 0): "today",
    ("curdate", 0): "today",
    ("abs", 1): "the absolute value of {}",
    ("length", 1): "the length of {}",
    ("lower", 1): "lower-case {}",
    ("upper", 1): "upper-case {}",
    ("trim", 1): "trimmed {}",
    ("date", 1): "the date of {}",
    ("year", 1): "the year of {}",
    ("quarter", 1): "the quarter number of {}",
    ("month", 1): "the month number of {}",
    ("day", 1): "the day of the month of {}",
    ("hour", 1): "the hour of the day of {}",
}
COMPOSITE = {
    ("round", 1): "{} rounded",
    ("round", 2): "{} rounded to {} decimals",
    ("floor", 1): "{} rounded down",
    ("ceil", 1): "{} rounded up",
    ("ceiling", 1): "{} rounded up",
    ("coalesce", 2): "{}, or {} if that has no value",
    ("ifnull", 2): "{}, or {} if that has no value",
    ("nullif", 2): "{}, or no value if that is {}",
    ("greatest", 2): "the greater of {} and {}",
    ("least", 2): "the lesser of {} and {}",
}

PERIODS = frozenset({"year", "quarter", "month", "week", "day", "hour", "minute"})
PERIOD_START = "the start of the "

_PERCENT_FORMATS = {
    "%Y": "the year of {}",
    "%m": "the month number of {}",
    "%d": "the day of the month of {}",
    "%Y-%m": "the year and month of {}",
    "%Y-%m-%d": "the date of {}",
}
DATE_FORMATS = {
    "strftime": _PERCENT_FORMATS,
    "date_format": _PERCENT_FORMATS,
    "to_char": dict(zip(("YYYY", "MM", "DD", "YYYY-MM", "YYYY-MM-DD"), _PERCENT_FORMATS.values(), strict=True)),
}

RANKS = {"row_number": "the position", "rank": "the rank", "dense_rank": "the rank without gaps"}
NEIGHBOURS = {"lag": "previous", "lead": "next"}

CASTS = {
    **dict.fromkeys(("REAL", "FLOAT", "DOUBLE", "DOUBLE PRECISION"), "a decimal number"),
    **dict.fromkeys(("INT", "INTEGER", "BIGINT"), "a whole number"),
    **dict.fromkeys(("TEXT", "VARCHAR"), "text"),
}
