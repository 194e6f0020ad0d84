"""A guess, from names and types alone, at what is sensitive. It errs towards withholding."""

import re

from policy.catalog import Column, Table

# Short words count only when they stand alone.
# Even a yes or no gives these away.
_TRAITS = re.compile(r"gender|religio|ethnic|diagnos|medical|\b(sex|race)\b|성별")
# A key may be one of these itself, or stand for it, as a pay grade's does.
_SECRETS = re.compile(
    r"salar|pay ?(roll|slip|hist|rate|grade|scale|check|stub)|(employee|base|gross|net) ?pay(?!ment)|hourly|wage|bonus"
    r"|commission|compensation|remunerat|earnings|income|passw|secret|token|credential|api ?key|private ?key"
    r"|social ?sec|national ?id|passport|licen[cs]e ?n|tax ?id|account ?n|birth"
    r"|\b(pay|pwd|hash|salt|pin|ssn|rrn|iban|cvv|dob)\b|급여|연봉|월급|시급|상여|비밀번호|주민|여권|계좌|생년|생일"
)
# The number of a row that holds one of these says nothing.
_DETAILS = re.compile(
    r"credit ?card|e ?mail|phone|mobile|address|street|postal|postcode|picture|photo|portrait|avatar|selfie|signature"
    r"|\b(card|fax|tel|zip|ip|image|img)\b|카드|이메일|전화|휴대|연락처|주소|사진"
)
_STAFF = re.compile(r"employee|staff|worker|contractor|\bemp\b|직원|사원")
_WORD_BREAK = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])")
_FLAG_TYPE = re.compile(r"bool(ean)?|bit|(bit|tinyint)\(1\)", re.IGNORECASE)
_FLAG_NAME = re.compile(r"^(is|has) |flag$|여부$")
_FILE_TYPE = re.compile(r"bytea|\w*blob|image", re.IGNORECASE)


def is_sensitive_table(table: Table) -> bool:
    return any(pattern.search(_words(table.name)) for pattern in (_TRAITS, _SECRETS, _DETAILS))


def is_sensitive_column(table: Table, name: str) -> bool:
    """Also a column that is computed from a sensitive one."""
    columns = map(table.column, (name, *table.sources.get(name, ())))
    return any(column is None or _is_sensitive(table, column) for column in columns)


def _is_sensitive(table: Table, column: Column) -> bool:
    words = _words(column.name)
    if _TRAITS.search(words):
        return True
    if _FLAG_TYPE.fullmatch(column.stored_type) or _FLAG_NAME.search(words):
        return False
    if _SECRETS.search(words) or (re.search(r"\brate\b", words) and _STAFF.search(_words(table.name))):
        return True
    if _FILE_TYPE.fullmatch(column.stored_type):  # a picture or a document, unless it is a binary key
        return not re.search(r"\b(uu|gu)?id$", words)
    # As text, `email_id` is often the address itself.
    is_key = words.endswith("id") and (column.holds_numbers or column.stored_type.lower() == "uuid")
    return not is_key and bool(_DETAILS.search(words))


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower().strip()
