"""Say which columns' types a failed draft may have mistaken. The engine's own message is never passed on."""

import re

from sqlglot import exp

from assistant.harness.prompting.formats import listed_labels
from assistant.harness.repair.scopes import scopes
from assistant.harness.schema import Name, SchemaIndex
from policy import Column

_MOST_COLUMNS = 6
_TRUTHS = re.compile(r"t(rue)?|f(alse)?|y(es)?|no?|on|off|[01]", re.IGNORECASE)


def describe_types(tree: exp.Expr, schema: SchemaIndex) -> str:
    """The columns that are compared with a constant of another type, or else all that something is computed from."""
    operands: dict[Name, bool] = {}
    for scope in scopes(tree, schema):
        for node in scope.columns:
            name = scope.name_of(node)
            column = name and name.table.column(name.column or "")
            if name and column and column.type and isinstance(node.parent, exp.Condition | exp.Func | exp.Distinct):
                constants = node.parent.iter_expressions() if isinstance(node.parent, exp.Predicate) else ()
                operands[name] = operands.get(name, False) or any(_misfits(column, other) for other in constants)
    suspects = [name for name, misfits in operands.items() if misfits] or list(operands)
    return "".join(f" {describe_type(schema, name)}" for name in suspects[:_MOST_COLUMNS])


def describe_type(schema: SchemaIndex, name: Name) -> str:
    column = name.table.column(name.column or "")
    assert column
    labels = f", with the labels {listed_labels(column)}" if column.labels else ""
    return f"{schema.label(name)} has the type {column.base_type or column.type_name}{labels}."


def _misfits(column: Column, constant: exp.Expr) -> bool:
    is_boolean = column.stored_type.lower() in ("bool", "boolean")
    if isinstance(constant, exp.Boolean):
        return not is_boolean
    if constant.is_string and column.labels:
        return constant.name not in column.labels
    if constant.is_string:
        is_number = re.fullmatch(r"\s*[-+]?[\d.]+\s*", constant.name)
        return (column.holds_numbers and not is_number) or (is_boolean and not _TRUTHS.fullmatch(constant.name))
    return constant.is_number and not column.holds_numbers
