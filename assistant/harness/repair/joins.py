"""Find the joins that do not follow a key."""

from collections.abc import Iterator

from sqlglot import exp

from assistant.harness.repair.scopes import scopes
from assistant.harness.schema import Name, SchemaIndex
from policy.catalog import fold


def off_key_joins(tree: exp.Expr, schema: SchemaIndex) -> Iterator[tuple[Name, Name]]:
    """The two sides of each `ON a = b` that equates a key column with something that is not the same key.

    Two plain columns are left alone: joining on a city or a date is deliberate.
    """
    for scope in scopes(tree, schema):
        for join in scope.joins:
            match join.args.get("on"):
                case exp.EQ(this=exp.Column() as left, expression=exp.Column() as right):
                    near, far = scope.name_of(left), scope.name_of(right)
                    if near and far and _is_off_key(schema, near, far):
                        yield near, far


def is_key(schema: SchemaIndex, name: Name) -> bool:
    """As far as the schema says. Any other column may still be a key that nobody declared."""
    return len(_same_key(schema, name)) > 1 or name.table.primary_key == (name.column,)


def describe_join(schema: SchemaIndex, near: Name, far: Name) -> str:
    declared = " AND ".join(
        f"{schema.label(Name(key.near, ours))} = {schema.label(Name(key.far, theirs))}"
        for key in schema.path([near.table], far.table) or []
        for ours, theirs in key.pairs
    )
    finding = f"The join of {schema.label(near)} with {schema.label(far)} follows no declared key."
    return f"{finding} Did you mean {declared}?" if declared else finding


def _is_off_key(schema: SchemaIndex, near: Name, far: Name) -> bool:
    if near.table == far.table:
        return False
    ours, theirs = _same_key(schema, near), _same_key(schema, far)
    return not ours & theirs and len(ours | theirs) > 2 and not _named_alike(near, far)


def _named_alike(near: Name, far: Name) -> bool:
    """Schemas often leave a key undeclared, and then its name tells; but every table has an `id` of its own."""
    return fold(near.column or "") == fold(far.column or "") and fold(near.column or "") != "id"


def _same_key(schema: SchemaIndex, name: Name) -> set[Name]:
    keys = schema.keys(name.table)
    return {name, *(Name(key.far, far) for key in keys for near, far in key.pairs if near == name.column)}
