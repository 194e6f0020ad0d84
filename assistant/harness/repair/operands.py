"""Operations that run, and mean nothing: a sum of identifiers, or a column compared with itself."""

from collections.abc import Iterator

from sqlglot import exp

from assistant.harness.repair.scopes import scopes
from assistant.harness.retrieval.bm25 import words
from assistant.harness.schema import SchemaIndex


def meaningless_operands(tree: exp.Expr, schema: SchemaIndex, question: str) -> Iterator[str]:
    dialect, asked = schema.catalog.dialect, set(words(question))
    for scope in scopes(tree, schema):
        for column in scope.columns:
            parent, written = column.parent, column.sql(dialect)
            if isinstance(parent, exp.EQ) and parent.left is column and parent.right == column:
                yield f"{written} is compared with itself. Give the two tables different aliases."
            elif isinstance(parent, exp.Sum | exp.Avg) and (name := scope.name_of(column)):
                is_identifier = name.column in schema.key_columns(name.table) and "id" in words(column.name)
                if is_identifier and "id" not in asked:
                    yield f"{written} is an identifier, so {parent.key.upper()} means nothing. Count rows instead."
