"""Reading SQL and tool calls out of a model's reply."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from assistant.harness.settings import ReplyFormat

DECLINE = "UNANSWERABLE"
ASK_BACK = "UNCLEAR"

INSTRUCTIONS: dict[ReplyFormat, str] = {
    "bare": "Reply with the query and nothing else.",
    "fenced": "Reply with the query in one ```sql block.",
    "tool": 'Reply with one call: <tool_call>{"name": "final_answer", "arguments": {"sql": "..."}}</tool_call>',
}

# The text before and after the SQL in a well-formed reply.
WRAPPERS: dict[ReplyFormat, tuple[str, str]] = {
    "bare": ("", ""),
    "fenced": ("```sql\n", "\n```"),
    "tool": ('<tool_call>{"name": "final_answer", "arguments": {"sql": "', '"}}</tool_call>'),
}

_FENCE = re.compile(r"```(?:\w*[ \t]*\n|sql\s)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_QUERY_START = r"[(\s]*(?:SELECT\b|VALUES\s*\(|WITH\s+(?:RECURSIVE\s+)?\S+?\s*(?:\([^()]*\)\s*)?AS\b)"
# Within a line only capitals start a query: "select" is an English word too. A line that ends in a colon is prose.
_QUERY = re.compile(rf"^(?!\s*.*:$)(?i:{_QUERY_START})|{_QUERY_START}", re.MULTILINE)
_GOES_ON = (
    "select|from|where|group|order|having|limit|offset|fetch|union|except|intersect|join|left|right|inner|full|cross"
    "|natural|on|using|and|or|not|window|qualify|asc|desc"
)
_SENTENCE = rf"\n\s*\n(?!(?i:{_GOES_ON})\b)[A-Z][a-z][^\n]*(?:[.:!?]\s*(?:\n|\Z)|[a-z][.:!?] )"
# A statement runs to a semicolon, or to a blank line and a sentence, outside quotes and comments.
_STATEMENT = re.compile(rf"""(?:'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?!{_SENTENCE})[^;])*""", re.DOTALL)
_INLINE_CODE = re.compile(r"[^`]*`(?!\w)")
_SET_OPERATOR = re.compile(r"\b(?i:union|except|intersect)(?i:\s+all|\s+distinct)?\Z")
# Models decline and go on to show the nearest query, or obey both instructions at once and select the word.
_DECLINED = re.compile(rf"\W*(?:{DECLINE}|{ASK_BACK})\b")
_SELECTS_DECLINE = re.compile(rf"""(?i:SELECT)\s+['"]?{DECLINE}\b[^'"]*['"]?(\s+(?i:AS)\s+\S+)?\s*""")
_WRITE = re.compile(r"(?:DELETE\s+FROM|INSERT\s+INTO|UPDATE\s+\S+\s+SET|CREATE\s+(?:TABLE|VIEW))\b")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_LITERAL = re.compile(r"(?<![\w'])'(?:[^'\n]|'')*'(?!\w)")
_TAGGED_CALL = re.compile(r"<function=(\w+)>(.*?)</function>", re.DOTALL)
_TAGGED_ARGUMENT = re.compile(r"<parameter=(\w+)>\s*(.*?)\s*</parameter>", re.DOTALL)


@dataclass(frozen=True)
class ParsedReply:
    sql: str | None
    """None when the model declined or asked back, or its reply holds no query."""
    form: Literal["exact", "repaired", "malformed"]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


def escape(sql: str, reply_format: ReplyFormat) -> str:
    return json.dumps(sql, ensure_ascii=False)[1:-1] if reply_format == "tool" else sql


def write_reply(sql: str, reply_format: ReplyFormat) -> str:
    opening, closing = WRAPPERS[reply_format]
    return opening + escape(sql, reply_format) + closing


def read_reply(text: str, reply_format: ReplyFormat) -> ParsedReply:
    """The query in a reply, in whichever format the model really used."""
    text = _after_thinking(text)
    if _DECLINED.match(text):
        return ParsedReply(None, "exact")
    call = read_tool_call(text)
    used: ReplyFormat | None
    if call and isinstance(call.arguments.get("sql"), str):
        sql, used = call.arguments["sql"], "tool" if call.name == "final_answer" else None
    elif blocks := [block for block in _fenced_blocks(text) if _QUERY.search(block)]:
        sql, used = blocks[-1], "fenced"
    elif start := _unfenced_query(text):
        if (sql := _whole_statement(text[: start.start()], text[start.start() :])) is None:
            return ParsedReply(None, "malformed")
        used = None if start.start() else "bare"
    else:
        return ParsedReply(None, "exact" if DECLINE in text else "malformed")
    sql = sql.strip()
    if _SELECTS_DECLINE.fullmatch(sql.removesuffix(";")):
        return ParsedReply(None, "repaired")
    return ParsedReply(sql.removesuffix(";"), "exact" if used == reply_format else "repaired")


def prose_of(text: str) -> str:
    """What a reply says outside its thinking and its fenced blocks."""
    text = _after_thinking(text)
    for fence in reversed(list(_FENCE.finditer(_markup(text)))):
        text = f"{text[: fence.start()]}\n{text[fence.end() :]}"
    return text


def read_tool_call(text: str) -> ToolCall | None:
    """The last call in a reply: JSON, or the tags that Qwen3.5 is trained to write."""
    text = _after_last("<tool_call>", _after_thinking(text))
    markup = _markup(text)
    if tagged := _TAGGED_CALL.search(markup):
        return ToolCall(tagged[1], dict(_TAGGED_ARGUMENT.findall(text[slice(*tagged.span(2))])))
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(text[markup.index("{") :])
    except (ValueError, RecursionError):
        return None
    match found:
        case {"name": str(name), "arguments": dict(arguments)}:
            texts = [name, *(value for value in arguments.values() if isinstance(value, str))]
            return None if any(map(_HALF_CHARACTER.search, texts)) else ToolCall(name, arguments)
    return None


def _after_thinking(text: str) -> str:
    # Chat templates often write the opening tag themselves, and a reply that is cut short lacks the closing one.
    text = _after_last("</think>", text)
    return text[: len(_markup(text).partition("<think>")[0])].strip()


def _after_last(tag: str, text: str) -> str:
    return text[len(text) - len(_markup(text).rpartition(tag)[2]) :]


def _markup(text: str) -> str:
    """The text with its SQL strings blanked, since a tag, a fence or a call within one is only a value."""
    return _LITERAL.sub(lambda literal: "'" + " " * (len(literal[0]) - 2) + "'", text)


def _fenced_blocks(text: str) -> list[str]:
    return [text[slice(*fence.span(1))] for fence in _FENCE.finditer(_markup(text))]


def _unfenced_query(text: str) -> re.Match[str] | None:
    """Not a part of a broken call or of a write, nor a query that is only mentioned on the way to declining."""
    start = None if "<tool_call>" in _markup(text) or _WRITE.match(text) else _QUERY.search(text)
    return None if start and start.start() and DECLINE in text else start


def _whole_statement(before: str, rest: str) -> str | None:
    """The statement that `rest` opens. None if it may be a part of a longer one, or if another follows it."""
    lead = before.rstrip()
    if _SET_OPERATOR.search(lead) or (lead and rest.lstrip().startswith("(") and lead[-1] not in ":.`"):
        return None
    match = (_INLINE_CODE if before.endswith("`") else _STATEMENT).match(rest)
    if match is None:
        return None
    sql, after = match[0].removesuffix("`") if before.endswith("`") else match[0], rest[match.end() :]
    return None if _QUERY.search(after.lstrip("; ").replace(sql.strip(), "")) else sql
