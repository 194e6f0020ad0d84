"""Cuts a SQL script into statements of tokens.

A dump is not all SQL (psql commands, COPY data, DELIMITER), and most of its SQL is beyond any one parser. Reading
tokens lets us take the few clauses that matter and pass over the rest.
"""

import re
from collections.abc import Container, Iterator
from functools import cache
from typing import NamedTuple, NoReturn

from policy.dialects import Dialect, dialect_named
from policy.dialects.scripts import ScriptRules
from policy.errors import error_at
from policy.files import clean

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": ""}
_CLIENT_COMMAND = re.compile(r"(?:\\|\.[a-z]|source\s)[^\n]*|DELIMITER[ \t]+(?P<delimiter>\S+)[^\n]*", re.IGNORECASE)
_END_OF_COPY = re.compile(r"^\\\.$", re.MULTILINE)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    kind: str  # word, quoted, string or mark
    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        """A keyword in upper case, or a mark. Quoted text is never either."""
        return self.text.upper() if self.kind in ("word", "mark") else ""

    @property
    def value(self) -> str:
        """The text without its quotes."""
        text = self.text
        if self.kind == "quoted":
            return text[1:-1] if text[0] == "[" else text[1:-1].replace(text[0] * 2, text[0])
        if self.kind == "string" and text[0] == "$":
            tag = text.index("$", 1) + 1
            return text[tag:-tag]
        return text[text.index(text[-1]) + 1 : -1].replace(text[-1] * 2, text[-1]) if self.kind == "string" else text

    def name(self, dialect: Dialect) -> str:
        return dialect.stored_name(self.value, self.kind != "word")


class SqlScript:
    def __init__(self, text: str, dialect: str, source: str) -> None:
        self.text = clean(text)
        self.dialect = dialect_named(dialect)
        self.rules = self.dialect.script
        self.source = source

    def fail(self, position: int, message: str) -> NoReturn:
        raise error_at(self.source, self.text.count("\n", 0, position) + 1, message)

    def statements(self) -> Iterator["Clause"]:
        text, pattern = self.text, _token_pattern(self.rules)
        tokens: list[Token] = []
        position, delimiter = 0, ";"
        while position < len(text):
            if not tokens and (command := _CLIENT_COMMAND.match(text, position)):
                position, delimiter = command.end(), command["delimiter"] or delimiter
            elif text.startswith(delimiter, position):
                position += len(delimiter)
                if tokens:
                    position = self._after_data(tokens, position)
                    yield Clause(self, tokens)
                    tokens = []
            else:
                match = pattern.match(text, position)
                kind = match and match.lastgroup
                if match is None or kind is None or kind == "unclosed":
                    self.fail(position, "a quote that opens here is never closed. Close it.")
                end = self._comment_end(position) if kind == "comment" else match.end()
                if kind == "word" and delimiter in match[0]:  # END$$
                    end = position + match[0].index(delimiter)
                if kind not in ("space", "comment"):
                    tokens.append(Token(kind, text[position:end], position, end))
                position = end
        if tokens:
            yield Clause(self, tokens)

    def _comment_end(self, start: int) -> int:
        nests, depth = self.rules.nests_comments, 1
        for edge in _COMMENT_EDGE.finditer(self.text, start + 2):
            depth += -1 if edge[0] == "*/" else nests
            if depth == 0:
                return edge.end()
        return self.fail(start, "a comment that opens here is never closed. Close it with */.")

    def _after_data(self, statement: list[Token], position: int) -> int:
        if statement[0].word != "COPY" or all(token.word != "STDIN" for token in statement):
            return position
        end = _END_OF_COPY.search(self.text, position)
        return end.end() if end else self.fail(position, "the data of this COPY does not end with a line of \\.")


@cache
def _token_pattern(rules: ScriptRules) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<space>{rules.space})|(?P<comment>/\*)|(?P<string>{rules.string})|(?P<quoted>{rules.quoted_name})"
        r"""|(?P<word>[\w\x80-\U0010ffff][\w$\x80-\U0010ffff]*)|(?P<unclosed>['"])|(?P<mark>.)""",
        re.DOTALL,
    )


class Clause:
    """A statement or a part of one, read from the left."""

    def __init__(self, script: SqlScript, tokens: list[Token], position: int = 0) -> None:
        self.script = script
        self._tokens = tokens
        self._index = 0
        self._position = tokens[0].start if tokens else position

    def __bool__(self) -> bool:
        return self._index < len(self._tokens)

    @property
    def rest(self) -> list[Token]:
        return self._tokens[self._index :]

    @property
    def text(self) -> str:
        """What is left, without comments and with single spaces."""
        tokens = self.rest
        return "".join(" " * (i > 0 and t.start > tokens[i - 1].end) + t.text for i, t in enumerate(tokens))

    def fail(self, message: str) -> NoReturn:
        self.script.fail(self._tokens[self._index].start if self else self._position, message)

    def peek(self, ahead: int = 0) -> str:
        index = self._index + ahead
        return self._tokens[index].word if index < len(self._tokens) else ""

    def take(self, *phrases: str) -> str:
        """Pass over the first of these phrases that comes next, and return it. Else return ""."""
        for phrase in phrases:
            words = phrase.split()
            if all(self.peek(ahead) == word for ahead, word in enumerate(words)):
                self._index += len(words)
                return phrase
        return ""

    def expect(self, *phrases: str) -> str:
        return self.take(*phrases) or self.unexpected(" or ".join(phrases))

    def expect_end(self) -> None:
        if self:
            self.unexpected("a semicolon")

    def seek(self, *phrases: str) -> str:
        """Move past the next of these phrases outside brackets, and return it. With none, stay and return ""."""
        start = self._index
        while self:
            if found := self.take(*phrases):
                return found
            self.skip()
        self._index = start
        return ""

    def has(self, *phrases: str) -> bool:
        return bool(Clause(self.script, self.rest).seek(*phrases))

    def advance(self) -> None:
        """Pass over one token, even if it opens a bracket."""
        self._index += 1

    def skip(self) -> None:
        """Pass over one token, or a whole bracket."""
        start, depth = self._index, 0
        while self:
            word = self.peek()
            depth += (word in ("(", "[")) - (word in (")", "]"))
            self._index += 1
            if depth <= 0:
                return
        if depth:
            self.script.fail(self._tokens[start].start, "a bracket that opens here is never closed. Close it.")

    def until(self, words: Container[str]) -> "Clause":
        """What comes before the first of these words outside brackets."""
        start = self._index
        while self and self.peek() not in words:
            self.skip()
        return Clause(self.script, self._tokens[start : self._index], self._position)

    def bracket(self) -> "Clause":
        if self.peek() != "(":
            self.unexpected("(")
        start = self._index
        self.skip()
        return Clause(self.script, self._tokens[start + 1 : self._index - 1], self._position)

    def split(self) -> Iterator["Clause"]:
        """The parts between commas."""
        while self:
            if part := self.until((",",)):
                yield part
            self.take(",")

    def token(self, what: str = "a name") -> Token:
        if not self or self._tokens[self._index].kind == "mark":
            self.unexpected(what)
        self._index += 1
        return self._tokens[self._index - 1]

    def string(self) -> str:
        token = self.token("a string")
        if token.kind == "string" and (self.script.rules.escapes_by_backslash or token.text[0] in "Ee"):
            return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token.value, flags=re.DOTALL)
        return "" if token.word == "NULL" else token.value

    def name(self) -> str:
        """A name as the engine stores it."""
        return self.token().name(self.script.dialect)

    def names(self) -> tuple[str, ...]:
        """The first name of each part of a bracket, which leaves out DESC, COLLATE and a key's length."""
        return tuple(part.name() for part in self.bracket().split())

    def dotted_name(self) -> list[str]:
        parts = [self.name()]
        while self.take("."):
            parts.append(self.name())
        return parts

    def unexpected(self, what: str) -> NoReturn:
        # A string is not quoted back: it may be a password.
        token = self._tokens[self._index] if self else None
        found = "the end" if token is None else "a string" if token.kind == "string" else repr(token.text[:60])
        dialect = self.script.dialect.name
        self.fail(f"expected {what} and found {found}. Check the statement, and that it is {dialect} SQL.")
