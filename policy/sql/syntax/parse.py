"""Read one query, within the limits. sqlglot supplies the tokens and the clauses; expressions are our own layers'."""

import re
import threading
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from sqlglot import Dialect as SqlglotDialect
from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from policy.dialects import DIALECTS, words
from policy.sql import limits
from policy.sql.limits import Refusal, StepBudget, not_read_only, too_deep
from policy.sql.syntax.nodes import Compound, Operation, PivotClause, Stars, Word
from policy.sql.syntax.operands import NOT_TEXT, OperandParser
from policy.sql.syntax.operators import word_of

_NESTING = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
_BRACKETS = {TokenType.L_BRACKET: 1, TokenType.L_BRACE: 1, TokenType.R_BRACKET: -1, TokenType.R_BRACE: -1}
_SET_OPERATORS = ("UNION", "INTERSECT", "EXCEPT")
_AFTER_JOINS = frozenset({"", ")", "WHERE", "GROUP BY", "ORDER BY", "LIMIT", "ON", *_SET_OPERATORS})
_IS_UNPIVOT = {"PIVOT": False, "PIVOT_WIDER": False, "UNPIVOT": True, "PIVOT_LONGER": True}
_DIRECTIONS = ("ASC", "DESC", "USING <", "USING >", "NULLS FIRST", "NULLS LAST")


def parse_query(sql: str, dialect: str) -> exp.Expr:
    """Raises Refusal unless `sql` is exactly one query."""
    return _parse(sql, dialect, lambda parser: parser._parse_statement())


def parse_expression(sql: str, dialect: str) -> exp.Expr:
    return _parse(sql, dialect, lambda parser: parser._parse_disjunction())


def _parse(sql: str, dialect: str, rule: Callable[[Any], exp.Expr | None]) -> exp.Expr:
    tokens = _tokens(sql, dialect)
    try:
        trees: list[exp.Expr | None] = _parser_class(dialect)(dialect=_sqlglot_dialect(dialect))._parse(
            rule, tokens, sql
        )
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_deep() from None
        raise _syntax_error(error) from None
    if not trees or trees[0] is None:
        raise Refusal("syntax_error", "This is not a query. A query starts with SELECT or WITH.")
    return trees[0]


def _tokens(sql: str, dialect: str) -> list[Token]:
    if len(sql) > limits.MAX_CHARACTERS:
        raise Refusal("too_large", f"The statement is longer than {limits.MAX_CHARACTERS:,} characters. Shorten it.")
    if NOT_TEXT.search(sql):
        raise Refusal("syntax_error", "The statement holds a NUL character or broken Unicode. Remove it.")
    try:
        # A space takes a byte order mark's place, so that positions still count in the caller's text.
        tokens = _tokenizers.of(dialect).tokenize(" " + sql[1:] if sql.startswith("\ufeff") else sql)
    except TokenError:
        raise Refusal("syntax_error", "The statement has an unclosed or malformed quote or comment.") from None
    if len(tokens) > limits.MAX_TOKENS:
        raise Refusal("too_large", f"The statement has more than {limits.MAX_TOKENS:,} tokens. Shorten it.")
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise Refusal("syntax_error", "The statement is empty.")
    depth = brackets = 0
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise Refusal("several_statements", "Only a single query is allowed. Send one at a time.", "denied")
        if token.comments:
            token.comments = []
        if step := _NESTING.get(token.token_type):
            depth = max(0, depth + step)
        elif step := _BRACKETS.get(token.token_type):
            brackets = max(0, brackets + step)
        if step and (depth > limits.MAX_DEPTH or brackets > limits.MAX_BRACKET_DEPTH):
            raise too_deep()
    return tokens


def _syntax_error(error: ParseError) -> Refusal:
    if not error.errors:
        return Refusal("syntax_error", "Syntax error.")
    place = error.errors[0]
    near = place["highlight"]
    # sqlglot's other descriptions show its classes and tokens, which would tell a reader nothing.
    expected = re.match(r"Expect(?:ed|ing) (.+?)(?: but got|$)", place["description"])
    hint = f": expected {expected[1]}" if expected and "<" not in expected[1] else ""
    column = max(1, place["col"] - len(near) + 1)
    return Refusal("syntax_error", f"Syntax error at line {place['line']}, column {column}, near {near[:40]!r}{hint}.")


@cache
def _sqlglot_dialect(dialect: str) -> SqlglotDialect:
    return SqlglotDialect.get_or_raise(dialect)


class _Tokenizers(threading.local):
    """A tokenizer is slow to make, and holds the text that it is reading."""

    def __init__(self) -> None:
        self.of: Callable[[str], Tokenizer] = cache(lambda dialect: _sqlglot_dialect(dialect).tokenizer())


_tokenizers = _Tokenizers()


@cache
def _parser_class(dialect: str) -> Any:
    bases = (_QueryParser, _sqlglot_dialect(dialect).parser_class)
    literal = {"engine": DIALECTS[dialect], "ADD_JOIN_ON_TRUE": False, "JOINS_HAVE_EQUAL_PRECEDENCE": False}
    return type(f"{dialect.title()}QueryParser", bases, literal)


class _QueryParser(OperandParser):
    """Overrides those of sqlglot's clauses that lose or add something."""

    def reset(self) -> None:
        super().reset()
        self._budget = StepBudget(limits.PARSE_STEPS, "it can be read in too many ways, as with many a JOIN without ON")

    def _retreat(self, index: int) -> None:
        # Parsing is linear but for going back, so counting that bounds it.
        if index != self._index:
            self._budget.spend(abs(self._index - index))
            self._advance(index - self._index)

    def _parse_statement(self) -> exp.Expr | None:
        word = word_of(self._curr).partition(" ")[0]
        if self.engine.has_pivot and word in _IS_UNPIVOT:
            self._advance()
            return self._parse_simplified_pivot(_IS_UNPIVOT[word])
        if self.engine.has_describe and word in ("DESCRIBE", "DESC"):
            self._advance()
            return self._parse_describe()
        if word in words.COMMANDS:
            raise not_read_only(word)
        follows_ctes = self._prev.token_type == TokenType.R_PAREN
        query = self._parse_select(nested=True, parse_subquery_alias=False)
        query = self._parse_query_modifiers(self._parse_set_operations(query))
        # sqlglot's VALUES has no place for a WITH.
        return Compound(expressions=[query]) if follows_ctes and isinstance(query, exp.Values) else query

    def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> exp.Pivot:
        pivot = super()._parse_simplified_pivot(is_unpivot)
        for key, parse in (("order", self._parse_order), ("limit", self._parse_limit), ("offset", self._parse_offset)):
            pivot.set(key, parse())
        return pivot

    def _parse_unpivot_columns(self) -> exp.UnpivotColumns | None:
        if not self._take("INTO NAME"):
            return None
        key = self._expect(self._operand(), "a name")
        if not self._take("VALUES"):
            self._need("VALUE")
        return exp.UnpivotColumns(this=key, expressions=self._parse_csv(self._operand))

    def _parse_describe(self) -> exp.Describe:
        return exp.Describe(this=self._parse_select() or self._expect(self._parse_table(), "a table or a query"))

    def _parse_projections(self) -> tuple[list[exp.Expr], None]:
        if self.engine.allows_empty_select and word_of(self._curr) in ("FROM", "WHERE"):
            return [], None
        items = self._parse_csv(self._projection)
        self._expect(items[0] if items else None, "a column or an expression")
        return items, None

    def _projection(self) -> exp.Expr | None:
        first = self._curr
        item = self._parse_expression()
        if item is not None:
            item.meta["text"] = self._source(first, self._prev)  # its label in SQLite and MySQL
        elif not self.engine.allows_trailing_comma:
            raise self._make_error("Expected a column or an expression")
        return item

    def _parse_alias(self, this: exp.Expr | None, explicit: bool = False) -> exp.Expr | None:
        return None if this is None else super()._parse_alias(this, explicit)

    def _parse_select_query(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        first = self._curr
        query = super()._parse_select_query(*arguments, **options)
        select = query.expressions[0] if isinstance(query, Compound) else query
        if isinstance(select, exp.Select) and any(type(item) is exp.Star for item in select.expressions[:1]):
            # The star that `TABLE t` and a lone `FROM t` imply.
            select.set("expressions", [Stars(this=exp.Star().update_positions(first))])
        return query

    def _parse_set_operations(self, this: exp.Expr | None) -> exp.Expr | None:
        if this is None or word_of(self._curr) not in _SET_OPERATORS:
            return this
        parts = [this]
        while (operator := word_of(self._curr)) in _SET_OPERATORS:
            self._advance()
            operator += "".join(f" {word}" for word in ("ALL", "DISTINCT", "BY NAME") if self._take(word))
            query = self._parse_select(nested=True, parse_subquery_alias=False, parse_set_operation=False)
            parts += [Word(this=operator), self._expect(query, "a query")]
        compound = Compound(expressions=parts)
        for key in ("order", "limit", "offset"):
            compound.set(key, parts[-1].args.pop(key, None))
        return self._parse_query_modifiers(compound)

    def _parse_query_modifiers(self, this: exp.Expr | None) -> exp.Expr | None:  # type: ignore[override]
        query: exp.Expr | None = super()._parse_query_modifiers(this)
        if query is None or not (limit := query.args.get("limit")) or not query.args.get("offset"):
            return query
        if isinstance(limit, exp.Fetch):
            limit.set("offset", query.args.pop("offset"))  # OFFSET precedes FETCH everywhere
        elif self.engine.offset_precedes_limit:
            limit.set("skipped", query.args.pop("offset"))
        return query

    def _values_to_select(self, values: exp.Values) -> Any:
        return values

    def _parse_ordered(self, parse_method: Callable[[], exp.Expr | None] | None = None) -> Any:
        key = Word(this="ALL") if self.engine.has_star_options and self._take("ALL") else self._required()
        direction = [word for word in _DIRECTIONS if self._take(word)]
        return exp.Ordered(this=key, desc=Word(this=" ".join(direction)) if direction else None)

    def _parse_ordered_with_all(self) -> Any:
        return self._parse_ordered()

    def _parse_join(
        self,
        skip_join_token: bool = False,
        parse_bracket: bool = False,
        alias_tokens: Collection[TokenType] | None = None,
    ) -> exp.Join | None:
        if self._take(","):
            comma = exp.Join(this=self._expect(self._parse_table(alias_tokens=alias_tokens), "a table"))
            if self.engine.comma_is_join:
                comma.set("on", self._required() if self._take("ON") else None)
                comma.set("using", self._parse_using_identifiers() if self._take("USING") else None)
            return comma
        first = word_of(self._curr)
        if first in _AFTER_JOINS:
            return None
        join = super()._parse_join(skip_join_token, parse_bracket, alias_tokens)
        if join is not None and join.kind == "CROSS" and first == "JOIN":
            join.set("kind", "INNER")  # in SQLite, CROSS would fix the order of the tables
        if join is not None and self.engine.has_using_alias and join.args.get("using") and self._take("AS"):
            join.set("alias", self._expect(self._parse_id_var(), "a name"))
        return join

    def _parse_function_parameter(self) -> exp.Expr | None:
        """A column of an alias, with the type that PostgreSQL needs for a function that gives records."""
        name = self._parse_id_var()
        if name is None or not self.engine.has_rows_from or word_of(self._curr) in (",", ")"):
            return name
        return exp.ColumnDef(this=name, kind=self._type_name())

    def _parse_unnest(self, with_alias: bool = True) -> None:
        """It is a table function like any other."""

    def _parse_in(self, this: exp.Expr | None, alias: bool = False) -> Any:
        return Operation(expressions=[self._expect(this, "a column"), self._membership(labelled=True)])

    def _parse_pivot(self) -> Any:
        if not self.engine.has_pivot:
            return None
        forms = ("PIVOT", "UNPIVOT", "UNPIVOT INCLUDE NULLS", "UNPIVOT EXCLUDE NULLS")
        keyword = next((form for form in forms if self._take(f"{form} (")), None)
        if keyword is None:
            return None
        values = self._parse_csv(self._parse_expression)
        self._need("FOR")
        keys = []
        while (key := self._operand()) is not None:
            self._need("IN")
            keys.append(self._parse_in(key))
        group = self._parse_group()
        self._need(")")
        pivot = PivotClause(keyword=keyword, values=values, keys=keys, group=group, alias=self._parse_table_alias())
        return self.expression(pivot)
