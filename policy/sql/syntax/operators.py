"""The operator layer of the parser.

sqlglot's own builds a tree for translating between dialects: it turns `a NOT IN b` around, adds parentheses, and
rewrites JSON paths. Ours keeps every operator as written, so that printing cannot change what a statement means.
"""

from functools import cache

from sqlglot import exp
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from policy.dialects import Dialect, words
from policy.sql.syntax.nodes import Collation, Membership, Operation, Prefix, Stars, Word

_NO_WORDS = frozenset(kind for kind in TokenType if kind.name.endswith(("STRING", "IDENTIFIER", "SENTINEL")))


def word_of(token: Token) -> str:
    """A token's text in upper case, or "" when it is quoted and so no keyword, or lies past the end."""
    return "" if token.token_type in _NO_WORDS else token.text.upper()


@cache
def _beginnings(dialect: Dialect) -> frozenset[str]:
    return frozenset(text[:end] for text in dialect.operators for end in range(1, len(text) + 1))


class OperatorParser(Parser):
    engine: Dialect  # `dialect` is sqlglot's own

    def _operand(self) -> exp.Expr | None:
        raise NotImplementedError

    def _operation(self, weakest: int = words.OR) -> exp.Expr | None:
        """An expression, up to the first operator that binds more weakly than `weakest`."""
        first = self._prefixed()
        if first is None:
            return None
        parts, level = [first], None
        while operator := self._take_operator(weakest):
            if level not in (None, operator.precedence):
                parts = [Operation(expressions=parts)]
            level = operator.precedence
            parts += self._right_of(operator)
        return first if level is None else Operation(expressions=parts)

    def _required(self, weakest: int = words.OR) -> exp.Expr:
        return self._expect(self._operation(weakest), "an expression")

    def _expect(self, node: exp.Expr | None, what: str) -> exp.Expr:
        if node is None:
            raise self._make_error(f"Expected {what}")
        return node

    def _take(self, phrase: str) -> bool:
        """Step over these keywords or marks, if they come next."""
        if not phrase.startswith(self._curr.text.upper()):  # a quick test, which most calls fail
            return False
        wanted = phrase.split()
        if list(map(word_of, self._tokens[self._index : self._index + len(wanted)])) != wanted:
            return False
        self._advance(len(wanted))
        return True

    def _need(self, phrase: str) -> None:
        if not self._take(phrase):
            raise self._make_error(f"Expected {phrase}")

    def _prefixed(self) -> exp.Expr | None:
        word = word_of(self._curr)
        precedence = self.engine.prefixes.get(word)
        if precedence is None:
            return self._operand()
        self._advance()
        return Prefix(operator=word, this=self._required(precedence))

    def _take_operator(self, weakest: int) -> words.Operator | None:
        """The longest operator that the next tokens spell."""
        operators, beginnings = self.engine.operators, _beginnings(self.engine)
        found, length = None, 0
        text, end = word_of(self._curr), self._index + 1
        while text in beginnings:
            if text in operators:
                found, length = operators[text], end - self._index
            if end == self._tokens_size or not (following := word_of(self._tokens[end])):
                break
            touching = self._tokens[end].start == self._tokens[end - 1].end + 1
            text += following if touching else f" {following}"
            end += 1
        if found is None or found.precedence < weakest:
            return None
        self._advance(length)
        return found

    def _right_of(self, operator: words.Operator) -> list[exp.Expr]:
        word, stronger = Word(this=operator.text), operator.precedence + 1
        if operator.is_postfix:
            return [word]
        if operator.text in ("IN", "NOT IN"):
            if self.engine.bare_in == "list" and self._curr.token_type != TokenType.L_PAREN:
                return [word, self._required(stronger)]
            return [self._membership(negate=operator.text != "IN")]
        if "BETWEEN" in operator.text:
            low = self._required(stronger)
            self._need("AND")
            return [word, low, Word(this="AND"), self._required(stronger)]
        if operator.text == "COLLATE":
            return [Collation(this=self._expect(self._parse_id_var(), "a collation"))]
        return [word, self._required(stronger)]

    def _membership(self, negate: bool = False, labelled: bool = False) -> exp.Expr:
        if self.engine.bare_in == "table" and self._curr.token_type != TokenType.L_PAREN:
            everything = Stars(this=exp.Star().update_positions(self._curr))
            table = exp.From(this=self._parse_table_parts())
            return Membership(negate=negate, expressions=[exp.Select(expressions=[everything], from_=table)])
        self._need("(")
        members = self._parse_csv(self._parse_expression if labelled else self._argument)
        self._need(")")
        return Membership(negate=negate, expressions=members)

    def _argument(self) -> exp.Expr | None:
        """What may stand directly inside parentheses: an expression, or a query without parentheses of its own."""
        if word_of(self._curr) in ("SELECT", "WITH", "FROM", "VALUES", "TABLE"):
            return self._parse_select()
        return self._parse_set_operations(self._operation())

    # The places where sqlglot's clauses ask for an expression.

    def _parse_assignment(self) -> exp.Expr | None:
        return self._operation()

    def _parse_disjunction(self) -> exp.Expr | None:
        return self._operation()

    def _parse_bitwise(self) -> exp.Expr | None:
        return self._operation(words.OTHER)

    def _parse_term(self, parse_mod: bool = True) -> exp.Expr | None:
        if not parse_mod and self.engine.has_query_samples and word_of(self._next) == "%":
            after = self._tokens[self._index + 2 : self._index + 3]
            if not after or word_of(after[0]) in (")", "OFFSET"):
                return self._operand()  # LIMIT 10%
        return self._operation(words.OTHER)

    def _parse_column(self) -> exp.Expr | None:
        return self._operand()
