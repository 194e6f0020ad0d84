"""The operand layer of the parser: literals, names, calls and casts, each kept as written."""

import re
from collections.abc import Callable, Collection
from typing import Any

from sqlglot import exp
from sqlglot.helper import decode_unicode_escapes
from sqlglot.tokenizer_core import Token, TokenType

from policy.dialects import DIALECTS, words
from policy.sql.limits import unsupported
from policy.sql.syntax.nodes import (
    Braces,
    Call,
    Conversion,
    DottedName,
    Items,
    JsonColumns,
    Member,
    Named,
    Operation,
    Stars,
    Subscript,
    TextSearch,
    TypeName,
    Word,
    unwrap,
)
from policy.sql.syntax.operators import OperatorParser, word_of

NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+|x'[\da-f]*'|0b[01]+|b'[01]*'", re.IGNORECASE | re.ASCII)
_PLAIN = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_TYPE_WORDS = re.compile(r"[A-Z_]\w*( PRECISION| VARYING| INTEGER)?", re.ASCII)
_STRINGS = (
    TokenType.STRING,
    TokenType.BYTE_STRING,
    TokenType.HEREDOC_STRING,
    TokenType.NATIONAL_STRING,
    TokenType.UNICODE_STRING,
)
_NUMBERS = (TokenType.NUMBER, TokenType.HEX_STRING, TokenType.BIT_STRING)
# The words that may open an operand other than a name or a call.
_OPENING_WORDS = words.word_set("NULL TRUE FALSE CASE INTERVAL ARRAY MAP UNPACK ? @ @@ $ #").union(
    words.CLOCK, (name.upper() for dialect in DIALECTS.values() for name in dialect.literal_types)
)
_SEARCH_MODES = (
    "IN NATURAL LANGUAGE MODE WITH QUERY EXPANSION",
    "IN NATURAL LANGUAGE MODE",
    "IN BOOLEAN MODE",
    "WITH QUERY EXPANSION",
)
_NEVER_CALLS = frozenset({"AND", "OR", "FROM", "WHERE", "WHEN", "THEN", "ELSE", "SELECT", "VALUES", "ON", "AS", "IN"})


class OperandParser(OperatorParser):
    def _operand(self) -> exp.Expr | None:
        node = self._primary()
        while node is not None:
            kind = self._curr.token_type
            if kind == TokenType.DCOLON and self.engine.has_colon_casts:
                self._advance()
                node = Conversion(this=node, to=self._type_name(), form="::")
            elif kind == TokenType.L_BRACKET:
                node = Subscript(this=node, expression=self._index_or_slice())
            elif kind == TokenType.DOT:
                self._advance()
                node = self._member(node)
            else:
                break
        return node

    def _primary(self) -> exp.Expr | None:
        token, word = self._curr, word_of(self._curr)
        kind = token.token_type
        if kind == TokenType.VAR and word not in _OPENING_WORDS:
            return self._name_or_call()  # the commonest operand
        if kind in _STRINGS and not (self.engine.strings_may_be_names and self._next.token_type == TokenType.DOT):
            return self._string()
        if kind in _NUMBERS or (kind == TokenType.DOT and self._next.token_type == TokenType.NUMBER):
            return self._number()
        if kind == TokenType.L_PAREN:
            return self._parse_paren()
        if word in ("NULL", "TRUE", "FALSE") or word in self.engine.clock:
            return self._constant(word)
        if self._take("CASE"):
            return self._parse_case()
        if kind == TokenType.COLON and _PLAIN.fullmatch(word_of(self._next)):
            self._advance(2)
            return exp.Placeholder(this=self._source(self._prev)).update_positions(token)
        if kind == TokenType.STAR:
            return self._stars([])
        if word in ("?", "@", "@@", "$"):
            raise unsupported(f"A parameter or variable ({word})")
        return self._interval() or self._collection() or self._typed_literal() or self._name_or_call()

    def _parse_id_var(self, any_token: bool = True, tokens: Collection[TokenType] | None = None) -> exp.Expr | None:
        token = self._curr
        if token.token_type != TokenType.VAR or not (any_token or tokens is None or TokenType.VAR in tokens):
            return super()._parse_id_var(any_token, tokens)
        self._advance()  # a plain name, for which sqlglot's way is slow
        return exp.Identifier(this=token.text, quoted=False).update_positions(token)

    def _source(self, first: Token, last: Token | None = None) -> str:
        return self.sql[first.start : (last or first).end + 1]

    def _string(self) -> exp.Expr:
        first, text = self._curr, self._curr.text
        if self._curr.token_type == TokenType.UNICODE_STRING:
            try:
                text = decode_unicode_escapes(text, "\\", strict=True)
            except ValueError:
                raise self._make_error("Expected valid Unicode escapes") from None
        self._advance()
        # Neighbouring strings are one string, except in SQLite, where the second is an alias.
        while not self.engine.strings_may_be_names and self._match(TokenType.STRING):
            text += self._prev.text
        if NOT_TEXT.search(text.replace("\0", "") if self.engine.strings_may_hold_nul else text):
            raise unsupported("An escape for NUL or for half a character")
        return exp.Literal(this=text, is_string=True).update_positions(first)

    def _number(self) -> exp.Expr:
        first = self._curr
        if not first:
            raise self._make_error("Expected a number")
        self._advance(2 if first.token_type == TokenType.DOT else 1)
        text = self._source(first, self._prev).replace("_", "")
        if not _NUMBER.fullmatch(text) or self.sql[self._prev.end + 1 : self._prev.end + 2].isalpha():
            raise self._make_error("Malformed number", first)
        return Word(this=text)

    def _constant(self, word: str) -> exp.Expr:
        self._advance()
        if word in self.engine.clock and self._take("("):
            word += "" if self._curr.token_type == TokenType.R_PAREN else f"({self._number().name})"
            self._need(")")
        return Word(this=word)

    def _stars(self, qualifier: list[exp.Expr]) -> exp.Expr:
        self._advance()
        if not self.engine.has_star_options:
            return Stars(expressions=qualifier, this=exp.Star().update_positions(self._prev))
        if word_of(self._curr) == "COLUMNS" and self._next.token_type == TokenType.L_PAREN:
            return self._unpacked()
        return Stars(expressions=qualifier, this=self._parse_star_ops())

    def _unpacked(self) -> exp.Expr:
        self._need("COLUMNS")
        columns = self._call([exp.Identifier(this="COLUMNS").update_positions(self._prev)])
        columns.set("unpack", True)
        return columns

    def _interval(self) -> exp.Expr | None:
        if word_of(self._curr) != "INTERVAL" or not self.engine.interval_units:
            return None
        # Where the word is not reserved, it is a column's name unless a literal follows.
        form = self.engine.interval_amount
        starts = _STRINGS if form == "string" else (*_STRINGS, TokenType.NUMBER, TokenType.L_PAREN)
        if form != "expression" and self._next.token_type not in starts:
            return None
        self._advance()
        amount = self._required(words.OTHER) if form == "expression" else self._expect(self._primary(), "an amount")
        parts = [Word(this="INTERVAL"), amount]
        if word_of(self._curr) in self.engine.interval_units:
            parts.append(self._unit())
            if self._take("TO"):
                parts += [Word(this="TO"), self._unit()]
        return Operation(expressions=parts)

    def _unit(self) -> exp.Expr:
        if word_of(self._curr) not in self.engine.interval_units:
            raise self._make_error("Expected a unit of time")
        self._advance()
        return Word(this=word_of(self._prev))

    def _collection(self) -> exp.Expr | None:
        if not self.engine.has_arrays:
            return None
        if (keyword := self._take("ARRAY [")) or (self.engine.has_bare_brackets and self._take("[")):
            items = self._parse_csv(self._operation)
            is_comprehension = self.engine.has_lambda_keyword and len(items) == 1 and self._take("FOR")
            value = self._comprehension(items[0]) if is_comprehension else Items(keyword=keyword, expressions=items)
            self._need("]")
            return value
        if self.engine.has_structs and ((is_map := self._take("MAP {")) or self._take("{")):
            pairs = self._parse_csv(lambda: self._pair(is_map))
            self._need("}")
            return Braces(map=is_map, expressions=pairs)
        if not self.engine.has_star_options:
            return None
        if self._take("UNPACK ("):
            columns = self._unpacked()
            self._need(")")
            return columns
        if self._take("#"):
            return exp.PositionalColumn(this=self._number()).update_positions(self._prev)
        return None

    def _comprehension(self, item: exp.Expr) -> exp.Expr:
        """`[item FOR x IN list IF condition]`, as the calls that DuckDB makes of it."""
        parameter = self._expect(self._parse_id_var(), "a name")
        self._need("IN")
        values = self._required()
        steps = [("list_filter", self._required())] if self._take("IF") else []
        for function, body in (*steps, ("list_transform", item)):
            name = DottedName(expressions=[exp.to_identifier(function)])
            values = Call(this=name, expressions=[values, exp.Lambda(expressions=[parameter.copy()], this=body)])
        return values

    def _pair(self, is_map: bool) -> exp.Expr:
        key = self._required() if is_map else exp.Literal.string(self._expect(self._parse_id_var(), "a key").name)
        self._need(":")
        return Operation(expressions=[key, Word(this=":"), self._required()])

    def _index_or_slice(self) -> exp.Expr:
        self._need("[")
        parts: list[exp.Expr] = []
        if self._curr.token_type != TokenType.COLON:
            parts.append(self._required())
        while self._take(":"):
            parts += filter(None, (Word(this=":"), self._operation()))
        self._need("]")
        return parts[0] if len(parts) == 1 else Operation(expressions=parts)

    def _member(self, value: exp.Expr) -> exp.Expr:
        if self._curr.token_type == TokenType.STAR and isinstance(row := unwrap(value), DottedName):
            return self._stars(row.expressions)
        name = self._expect(self._parse_id_var(), "a name")
        return Member(this=value, expression=self._call([name]) if self._curr.token_type == TokenType.L_PAREN else name)

    def _typed_literal(self) -> exp.Expr | None:
        if word_of(self._curr).partition(" ")[0].lower() not in self.engine.literal_types:
            return None
        if self._next.token_type != TokenType.STRING and word_of(self._next) not in ("WITH", "WITHOUT"):
            return None
        start, to = self._index, self._type_name()
        if self._curr.token_type == TokenType.STRING:
            return Conversion(this=self._string(), to=to, form="literal")
        self._retreat(start)
        return None

    def _type_name(self) -> exp.Expr:
        first, text = self._curr, word_of(self._curr)
        is_quoted_or_foreign = first.token_type in (TokenType.IDENTIFIER, TokenType.VAR) and not _PLAIN.fullmatch(text)
        if self.engine.has_own_types and (is_quoted_or_foreign or self._next.token_type == TokenType.DOT):
            return self._own_type()
        if not _TYPE_WORDS.fullmatch(text):
            raise self._make_error("Expected a type")
        base = bases = text.partition(" ")[0].lower()
        self._advance()
        if base == "interval" and word_of(self._curr) in self.engine.interval_units:
            text += f" {self._unit().name}" + (f" TO {self._unit().name}" if self._take("TO") else "")
        if base in self.engine.nested_types and self._take("("):
            members = self._parse_csv(lambda: self._member_type(is_named=base in ("struct", "row")))
            text += f"({', '.join(member.name for member in members)})"
            bases = " ".join([base, *(member.args["bases"] for member in members)])
            self._need(")")
        elif self._take("("):
            text += f"({', '.join(size.name for size in self._parse_csv(self._number))})"
            self._need(")")
        text += next((f" {ending}" for ending in words.TYPE_ENDINGS if self._take(ending)), "")
        while self._take("[ ]"):
            text += "[]"
        return TypeName(this=text, bases=bases, written=self._source(first, self._prev))

    def _own_type(self) -> exp.Expr:
        """A quoted or qualified name. Its quotes keep it from passing for a listed type: `"integer"` is not one."""
        first, parts = self._curr, [self._expect(self._parse_id_var(), "a type")]
        if self._match(TokenType.DOT):
            parts.append(self._expect(self._parse_id_var(), "a type"))
        names = list(map(self.engine.spelling, parts))
        text = ".".join(map(self.engine.quote, names))
        bases = "_".join(text.split())
        while self._take("[ ]"):
            text += "[]"
        return TypeName(this=text, bases=bases, written=self._source(first, self._prev), own_name=names[-1])

    def _member_type(self, is_named: bool) -> exp.Expr:
        has_name = is_named and word_of(self._next) not in (",", "(", ")")
        name = self._expect(self._parse_id_var(), "a field's name").name if has_name else None
        member = self._type_name()
        if name is not None:
            member.set("this", f"{self.engine.quote(name)} {member.name}")
        return member

    def _name_or_call(self) -> exp.Expr | None:
        word, called = word_of(self._curr), self._next.token_type == TokenType.L_PAREN
        if called and word in ("CAST", "TRY_CAST"):
            self._advance(2)
            value = self._required()
            self._need("AS")
            cast = Conversion(this=value, to=self._type_name(), form=word)
            self._need(")")
            return cast
        if called and word == "TABLE":  # as in TABLE(system.query('...')), which runs any text in another database
            raise unsupported("A table function")
        if called and word == "MATCH" and self.engine.has_text_search:
            return self._text_search()
        if called and word not in _NEVER_CALLS and _PLAIN.fullmatch(word):
            self._advance()
            return self._call([exp.Identifier(this=self._source(self._prev)).update_positions(self._prev)])
        first = self._parse_id_var(any_token=False) or self._parse_string_as_identifier()
        if first is None:
            return None
        parts = [first]
        while self._match(TokenType.DOT):
            if self._curr.token_type == TokenType.STAR:
                return self._stars(parts)
            parts.append(self._expect(self._parse_id_var(), "a name"))
        return self._call(parts) if self._curr.token_type == TokenType.L_PAREN else DottedName(expressions=parts)

    def _text_search(self) -> exp.Expr:
        self._need("MATCH (")
        columns = self._parse_csv(lambda: self._expect(self._name_or_call(), "a column"))
        self._need(") AGAINST (")
        sought = self._required(words.OTHER)
        mode = next((Word(this=mode) for mode in _SEARCH_MODES if self._take(mode)), None)
        self._need(")")
        return TextSearch(expressions=columns, this=sought, mode=mode)

    def _json_columns(self, names: list[str]) -> str:
        """A path and its COLUMNS (...), whose names are added to `names`."""
        path = self._constant_string()
        self._need("COLUMNS (")
        columns = [self._json_column(names)]
        while self._take(","):
            columns.append(self._json_column(names))
        self._need(")")
        return f"{path} COLUMNS ({', '.join(columns)})"

    def _json_column(self, names: list[str]) -> str:
        if self._take("NESTED PATH") or (self._next.token_type == TokenType.STRING and self._take("NESTED")):
            return f"NESTED PATH {self._json_columns(names)}"
        names.append(self._expect(self._parse_id_var(), "a column's name").name)
        parts = [self.engine.quote(names[-1])]
        if self._take("FOR ORDINALITY"):
            return f"{parts[0]} FOR ORDINALITY"
        parts += [self._type_name().name, *(word for word in ("UNSIGNED", "EXISTS") if self._take(word))]
        self._need("PATH")
        parts += ["PATH", self._constant_string()]
        while response := next((word for word in ("NULL", "ERROR", "DEFAULT") if self._take(word)), None):
            parts += [response, self._constant_string()] if response == "DEFAULT" else [response]
            event = "ON EMPTY" if word_of(self._next) == "EMPTY" else "ON ERROR"
            self._need(event)
            parts.append(event)
        return " ".join(parts)

    def _constant_string(self) -> str:
        if self._curr.token_type != TokenType.STRING:
            raise self._make_error("Expected a string")
        return self.engine.string(self._string().name)

    def _call(self, name: list[exp.Expr]) -> exp.Expr:
        self._need("(")
        arguments = self._arguments(name[-1].name.lower())
        self._need(")")
        return self._expect(
            self._parse_window(Call(this=DottedName(expressions=name), expressions=arguments)), "a call"
        )

    def _arguments(self, function: str) -> list[exp.Expr]:
        if function == "json_table" and self.engine.has_json_table:
            document, names = self._required(), list[str]()
            self._need(",")
            text = self._json_columns(names)
            return [document, JsonColumns(this=text, names=tuple(names))]
        if function == "count" and self._next.token_type == TokenType.R_PAREN and self._take("*"):
            return [Word(this="*")]
        if self._curr.token_type == TokenType.R_PAREN:
            return []
        arguments: list[exp.Expr] = []
        while not arguments or self._take(","):
            parts = self._argument_parts(function, len(arguments))
            arguments.append(parts[0] if len(parts) == 1 else Operation(expressions=parts))
        return arguments

    def _argument_parts(self, function: str, position: int) -> list[exp.Expr]:
        """One argument with the keywords around it, as in `DISTINCT x ORDER BY y` or `BOTH 'x' FROM y`."""
        if self.engine.unit_arguments.get(function) == position:
            return [self._unit()]
        if self.engine.type_arguments.get(function) == position:
            return [self._type_name()]
        has_sides = function == "trim" and self.engine.has_trim_sides
        leading = ("BOTH", "LEADING", "TRAILING") if has_sides else ("DISTINCT", "ALL")
        parts: list[exp.Expr] = [Word(this=word) for word in leading if position == 0 and self._take(word)]
        if function == "extract" and _PLAIN.fullmatch(word_of(self._curr)) and word_of(self._next) == "FROM":
            parts.append(Word(this=word_of(self._curr)))
            self._advance()
        elif function == "position":
            parts.append(self._required(words.OTHER))
        elif function != "trim" or word_of(self._curr) != "FROM":
            parts.append(self._named() or self._lambda() or self._expect(self._argument(), "an argument"))
        parts += [Word(this=phrase) for phrase in ("IGNORE NULLS", "RESPECT NULLS") if self._take(phrase)]
        if order := self._parse_order():
            parts.append(order)
        for separator in words.SEPARATORS.get(function, ()):
            if self._take(separator):
                parts += [Word(this=separator), self._required()]
        return parts

    def _named(self) -> exp.Expr | None:
        if not self.engine.has_named_arguments or word_of(self._next) not in (":=", "=>"):
            return None
        name = self._expect(self._parse_id_var(), "a name")
        self._advance()
        return Named(this=name, expression=self._required())

    def _lambda(self) -> exp.Expr | None:
        if self.engine.has_arrow_lambdas:
            return self._arrow_lambda()
        if not self.engine.has_lambda_keyword or not _PLAIN.fullmatch(word_of(self._next)) or not self._take("LAMBDA"):
            return None
        parameters = self._parse_csv(self._parse_id_var)
        self._need(":")
        return exp.Lambda(expressions=parameters, this=self._required())

    def _arrow_lambda(self) -> exp.Expr | None:
        """`x -> ...` or `(x, y) -> ...`. It looks ahead for the arrow, so that no token is read twice."""
        is_listed, arrow = self._curr.token_type == TokenType.L_PAREN, self._index + 1
        if is_listed:
            arrow += 1
            while self._word_at(arrow) == ",":
                arrow += 2
            arrow += 1
        if self._word_at(arrow) != "->" or (is_listed and self._word_at(arrow - 1) != ")"):
            return None
        self._take("(")
        parameters = self._parse_csv(lambda: self._expect(self._parse_id_var(), "a name"))
        self._need(") ->" if is_listed else "->")
        return exp.Lambda(expressions=parameters, this=self._required())

    def _word_at(self, index: int) -> str:
        return word_of(self._tokens[index]) if index < self._tokens_size else ""

    def _parse_function(
        self,
        functions: dict[str, Callable[..., Any]] | None = None,
        anonymous: bool = False,
        optional_parens: bool = True,
        any_token: bool = False,
    ) -> exp.Expr | None:
        """A function in FROM, which sqlglot's clauses ask for."""
        return self._name_or_call() if self._next.token_type == TokenType.L_PAREN else None

    def _parse_placeholder(self) -> exp.Expr | None:
        """sqlglot takes a parameter wherever it takes a name. An attribute is only ever a value."""
        return None
