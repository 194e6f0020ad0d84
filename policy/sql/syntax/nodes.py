"""Nodes that keep an expression as it was written, where sqlglot's own would translate it."""

# ruff: noqa: RUF012 (`arg_types` is declared as sqlglot declares it)

from sqlglot import exp


class Word(exp.Expression):
    """Keywords, an operator or a number. Printed as it is, so only ever made from a fixed list or a strict pattern."""

    arg_types = {"this": True}
    is_primitive = True


class Operation(exp.Expression):
    """Operands and words, in order. It is printed without new parentheses, so the engine's own precedence holds."""

    arg_types = {"expressions": True}


class Prefix(exp.Expression):
    arg_types = {"operator": True, "this": True}


class Membership(exp.Expression):
    """The `[NOT] IN (...)` that follows an operand."""

    arg_types = {"negate": False, "expressions": False}


class DottedName(exp.Expression):
    """Dotted identifiers. Whether they name a column, a table or a struct's field is for the resolver to say."""

    arg_types = {"expressions": True}


class Stars(exp.Expression):
    """`*` or `table.*`; `this` holds DuckDB's EXCLUDE, REPLACE and RENAME."""

    arg_types = {"expressions": False, "this": True}


class Call(exp.Expression):
    """A function under the name it was called by. `unpack` is the star of DuckDB's `*COLUMNS(...)`."""

    arg_types = {"this": True, "expressions": False, "unpack": False}

    @property
    def function(self) -> str:
        """The name in lower case, without its qualifiers."""
        return str(self.this.expressions[-1].name).lower()


class Named(exp.Expression):
    """A named argument: `name := value`."""

    arg_types = {"this": True, "expression": True}


class TypeName(exp.Expression):
    """`bases` has the first word of it and of each type within, for the allow-list.

    `written`, and `own_name`, the last part of a quoted or qualified name, are only for labels.
    """

    arg_types = {"this": True, "bases": True, "written": True, "own_name": False}
    is_primitive = True


class JsonColumns(exp.Expression):
    """JSON_TABLE's path and COLUMNS (...), which hold only constants, as they are printed. `names` are the columns'."""

    arg_types = {"this": True, "names": True}
    is_primitive = True


class TextSearch(exp.Expression):
    """`MATCH (expressions) AGAINST (this mode)`."""

    arg_types = {"expressions": True, "this": True, "mode": False}


class Conversion(exp.Expression):
    """A cast; `form` is CAST, TRY_CAST, `::`, or "literal" for `DATE '2025-01-01'`."""

    arg_types = {"this": True, "to": True, "form": True}


class Collation(exp.Expression):
    arg_types = {"this": True}


class Member(exp.Expression):
    """`(value).field`, or DuckDB's `value.method()`."""

    arg_types = {"this": True, "expression": True}


class Subscript(exp.Expression):
    arg_types = {"this": True, "expression": True}


class Items(exp.Expression):
    """`ARRAY[...]` or `[...]`."""

    arg_types = {"keyword": False, "expressions": False}


class Braces(exp.Expression):
    """DuckDB's `{'key': value}` and `MAP {key: value}`."""

    arg_types = {"map": False, "expressions": False}


class Compound(exp.SetOperation):
    """Queries with a Word such as UNION ALL between each two. Flat, so that hundreds of them need no recursion."""

    arg_types = {"expressions": True, "with_": False, "order": False, "limit": False, "offset": False}


class PivotClause(exp.Expression):
    """`PIVOT (values FOR keys ...)` or `UNPIVOT (...)` after a table. Each key is an Operation ending in IN (...)."""

    arg_types = {"keyword": True, "values": True, "keys": True, "group": False, "alias": False}


def unwrap(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node
