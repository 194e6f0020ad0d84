"""The built-in masks, as SQL for each dialect."""

from policy.catalog import Column
from policy.dialects import DIALECTS
from policy.rules.policy import MaskRule

_STARS = "'***'"


def mask_sql(rule: MaskRule, column: Column, dialect: str) -> tuple[str, str]:
    """What stands in for the cell, and the cell itself in a type that fits beside that."""
    engine = DIALECTS[dialect]
    cell = engine.quote(column.name)
    if rule.sql:
        return rule.sql.text, cell
    if rule.kind == "last4":
        cell = cell if column.holds_text else f"CAST({cell} AS {engine.text_type})"
        tail = engine.last4.format(stars=_STARS, cell=cell)
        # A value of four characters or fewer would be shown whole.
        return f"CASE WHEN {engine.length_function}({cell}) <= 4 THEN {_STARS} ELSE {tail} END", cell
    if rule.kind == "redact" and (column.holds_text or (engine.has_untyped_columns and not column.type)):
        return _STARS, cell
    # A bare NULL would lose the column's type, and with it every comparison that the caller writes.
    return f"CASE WHEN 1 = 0 THEN {cell} END", cell
