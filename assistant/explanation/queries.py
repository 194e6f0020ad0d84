"""Queries as words, clause by clause, in the order in which they take effect."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from assistant.explanation.conditions import condition
from assistant.explanation.functions import PERIOD_START
from assistant.explanation.joins import can_word, joined
from assistant.explanation.phrases import bracketed, listed, name_words, singular
from assistant.explanation.scope import Kind, Scope, has_only
from assistant.explanation.sources import output_keys, output_name, read_sources, step_label
from assistant.explanation.values import Values, is_number, word
from policy.sql.syntax.nodes import Compound, DottedName, Stars, Word, unwrap

_TAIL = ("order", "limit", "offset")
_CLAUSES = ("with_", "expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify", *_TAIL)
_SET_OPERATIONS = {
    "UNION": ("the rows of {}", " together with {}", ", without duplicates"),
    "UNION ALL": ("the rows of {}", " together with {}", ""),
    "INTERSECT": ("the rows of {}", " that are also in {}", ", without duplicates"),
    "EXCEPT": ("the rows of {}", " that are not in {}", ", without duplicates"),
}
_REPEATED_CHARS = 60  # longer words for an output are given once, and then referred to

_Key = Callable[[exp.Expr], tuple[str, Kind]]


@dataclass(frozen=True)
class _Output:
    words: str
    reference: str
    """What later clauses call it."""
    name: exp.Expr | None
    kind: Kind
    is_column: bool
    shows_name: bool

    def __str__(self) -> str:
        words = bracketed(self.words)
        return f"{words} as {step_label(self.name)}" if self.name and self.shows_name else words


def sentences(tree: exp.Expr, scope: Scope) -> str:
    """One for each CTE, and one for the query."""
    weak = scope.catalog.rules.weak_operators
    if weak and any(node.name in weak for node in tree.find_all(Word)):  # the tree has PostgreSQL's precedence
        return f"The result of {scope.sql(tree)}."
    steps, scope = _steps(tree, scope)
    told = _body(tree, scope, is_top=True)
    if told is None:
        return f"The result of {scope.sql(tree)}."
    return " ".join(
        [*(f"Step {step}." for step in steps), f"Result: {told}." if steps else f"{told[0].upper()}{told[1:]}."]
    )


def _query(node: exp.Expr, scope: Scope, *, names_outputs: bool = False) -> str:
    steps, inner = _steps(node, scope)
    told = _body(node, inner, names_outputs=names_outputs)
    return (
        "; ".join([*(f"step {step}" for step in steps), f"result: {told}" if steps else told])
        if told
        else scope.sql(node)
    )


def _table_query(node: exp.Expr, scope: Scope) -> str:
    """One whose columns another query reads by their names."""
    return _query(node, scope, names_outputs=True)


def _steps(node: exp.Expr, scope: Scope) -> tuple[list[str], Scope]:
    steps = []
    ctes = node.args["with_"].expressions if node.args.get("with_") else []
    names = [scope.key(cte.args["alias"].this) for cte in ctes]
    for index, cte in enumerate(ctes):
        alias = cte.args["alias"]
        read = {scope.key(table.this) for table in cte.find_all(exp.Table) if isinstance(table.this, exp.Identifier)}
        if alias.args.get("columns") or read.intersection(names[index:]):  # it may be recursive
            told, columns = scope.sql(cte), None
        else:
            told, columns = _table_query(cte.this, scope), output_keys(cte.this, scope)
        steps.append(f"{step_label(alias.this)}: {told}")
        scope = replace(scope, ctes={**scope.ctes, names[index]: columns})
    return steps, scope


def _body(node: exp.Expr, scope: Scope, *, is_top: bool = False, names_outputs: bool = False) -> str | None:
    if isinstance(node, exp.Subquery) and has_only(node, "this"):
        return _query(node.this, scope, names_outputs=names_outputs)
    if isinstance(node, Compound):
        return _set_operation(node, scope, names_outputs)
    values = _values(node, scope)
    return _select(node, values, is_top, names_outputs) if values and node.expressions else None


def _values(select: exp.Expr, outer: Scope) -> Values | None:
    """For the expressions of a SELECT. None if it has a clause that has no words."""
    if not isinstance(select, exp.Select) or not has_only(select, *_CLAUSES):
        return None
    joins = select.args.get("joins") or []
    nodes = [clause.this for clause in (select.args.get("from_"), *joins) if clause]
    nested = (node.this if isinstance(node, exp.Subquery) else node for node in nodes)
    if not can_word(joins) or any(node.args.get("joins") and not isinstance(node, exp.Select) for node in nested):
        return None
    scope = Scope(outer.catalog, outer if outer.sources or outer.outer else None, outer.ctes)
    return Values(replace(scope, sources=read_sources(nodes, scope, _table_query)), condition, _query, _any_row)


def _any_row(select: exp.Expr, outer: Scope) -> str | None:
    is_plain = all(isinstance(output, Stars | Word | DottedName | exp.Literal) for output in select.expressions)
    if not (is_plain and select.args.get("from_") and has_only(select, "expressions", "from_", "joins", "where")):
        return None
    values = _values(select, outer)
    return _rows(select, values) if values else None


def _rows(select: exp.Expr, values: Values) -> str:
    told = joined(select.args.get("joins") or [], values) if values.scope.sources else "one row"
    where = select.args.get("where")
    return f"{told}{',' if select.args.get('joins') else ''} where {condition(where.this, values)}" if where else told


def _select(select: exp.Expr, values: Values, is_top: bool, names_outputs: bool) -> str:
    outputs, values = _outputs(select, values, names_outputs)
    late = replace(values, scope=replace(values.scope, aliases_compete=True))
    has_star = any(isinstance(output, Stars) for output in select.expressions)

    def key(node: exp.Expr, *, sorts: bool = True) -> tuple[str, Kind]:
        if isinstance(unwrap(node), Word | exp.Literal):
            if has_star or not word(node).isdecimal() or not 0 < int(node.name) <= len(outputs):
                return values.scope.sql(node), "other"
            return outputs[int(node.name) - 1].reference, outputs[int(node.name) - 1].kind
        if sorts and isinstance(node, DottedName) and len(node.expressions) == 1:
            name = values.scope.key(node.expressions[0])
            named = [output for output in outputs if output.name and values.scope.key(output.name) == name]
            if len(named) == 1:
                return named[0].reference, named[0].kind
        words = (late if sorts else values).words(node)
        return next((output.reference for output in outputs if output.words == words), words), values.kind(node)

    group, shown, each, lists_keys = select.args.get("group"), outputs, "", False
    if group and _is_plain_grouping(group):
        keys = [key(node, sorts=False)[0] for node in group.expressions]
        each = f"for each {listed(map(_group_name, keys))}, "
        if is_top and not select.args.get("distinct"):
            shown = [output for output in outputs if output.words not in keys] or outputs
        lists_keys = [str(output) for output in outputs] == keys
    if lists_keys:
        clauses = [f"each {listed(map(_group_name, keys))} in {_rows(select, values)}"]
    else:
        clauses = [each + _head(select, shown, values)]
    if group and not each:
        clauses.append(f"grouped as {values.scope.sql(group)}")
    if having := select.args.get("having"):
        clauses.append(f"keeping only groups where {condition(having.this, late)}")
    if qualify := select.args.get("qualify"):
        clauses.append(f"then keeping only rows where {condition(qualify.this, late)}")
    return ", ".join([*clauses, *_tail(select, values, key)])


def _head(select: exp.Expr, outputs: Sequence[_Output], values: Values) -> str:
    told, sources = listed(map(str, outputs)), values.scope.sources
    if outputs[0].is_column and told[0].isalpha() and not told.startswith("the "):
        told = f"the {told}"
    if not (sources or select.args.get("where")):
        return told
    if told != "the number of rows":
        return f"{told} from {_rows(select, values)}"
    is_plural = len(sources) == 1 and sources[0].table and singular(sources[0].label) != sources[0].label
    return f"the number of {'' if is_plural else 'rows in '}{_rows(select, values)}"


def _outputs(select: exp.Expr, values: Values, names_outputs: bool) -> tuple[list[_Output], Values]:
    outputs = []
    aliases: dict[str, str] = {}
    # Some engines let an output use the aliases before it, so they are added one by one.
    values = replace(values, scope=replace(values.scope, aliases=aliases))
    for position, output in enumerate(select.expressions, 1):
        name, has_alias = output_name(output), isinstance(output, exp.Alias)
        node = output.this if has_alias else output
        words = _star(node, values.scope) if isinstance(node, Stars) else values.words(node)
        is_long = len(words) > _REPEATED_CHARS
        reference = (
            words if not is_long else step_label(name) if name and has_alias else f"column {position} of the result"
        )
        is_renamed = name is not None and has_alias and name_words(name.name) != words
        shows_name = is_renamed and (names_outputs or is_long)
        outputs.append(_Output(words, reference, name, values.kind(node), isinstance(node, DottedName), shows_name))
        if name and has_alias:
            is_repeated = values.scope.key(name) in aliases
            aliases[values.scope.key(name)] = values.scope.sql(name) if is_repeated else reference
    return outputs, values


def _star(star: exp.Expr, scope: Scope) -> str:
    if not has_only(star.this):
        return scope.sql(star)
    if not star.expressions:
        return "all columns"
    owners = [source for source in scope.sources if source.alias == scope.key(star.expressions[-1])]
    return f"all columns of {owners[0].label}" if len(owners) == 1 else scope.sql(star)


def _is_plain_grouping(group: exp.Expr) -> bool:
    sets = exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple
    return has_only(group, "expressions") and not any(isinstance(key, sets) for key in group.expressions)


def _group_name(words: str) -> str:
    return bracketed(words).removeprefix(PERIOD_START).removeprefix("the ")


def _set_operation(compound: exp.Expr, scope: Scope, names_outputs: bool) -> str | None:
    parts = compound.expressions
    operators = {word(part).removesuffix(" DISTINCT") for part in parts[1::2]}
    # Engines differ on the order in which they apply several kinds.
    if len(operators) != 1 or not (templates := _SET_OPERATIONS.get(operators.pop())):
        return None
    start, more, end = templates
    names_outputs = names_outputs or bool(compound.args.get("order"))
    first, *others = (f"({_query(part, scope, names_outputs=names_outputs)})" for part in parts[::2])

    def key(node: exp.Expr) -> tuple[str, Kind]:
        if isinstance(node, DottedName) and len(node.expressions) == 1:
            return name_words(node.expressions[0].name), "other"
        return f"column {node.name}" if word(node).isdecimal() else scope.sql(node), "other"

    told = start.format(first) + " and".join(map(more.format, others)) + end
    return ", ".join([told, *_tail(compound, Values(scope, condition, _query, _any_row), key)])


def _tail(query: exp.Expr, values: Values, key: _Key) -> Iterator[str]:
    distinct, order, limit, offset = (query.args.get(name) for name in ("distinct", *_TAIL))
    distinct_on = distinct.args.get("on") if distinct else None
    if distinct and not distinct_on:
        yield "without duplicates"
    if order:
        keys = (values.sort_key(ordered, *key(ordered.this)) for ordered in order.expressions)
        yield f"sorted by {', then '.join(keys)}"
    if distinct_on:
        nodes = distinct_on.expressions if isinstance(distinct_on, exp.Tuple) else [unwrap(distinct_on)]
        each = listed(_group_name(key(node)[0]) for node in nodes)
        yield f"keeping {'the first' if order else 'any one'} row for each {each}"
    if offset:
        yield f"skipping {count}" if (count := _count(offset)) else f"with {values.scope.sql(offset)}"
    if limit and not (count := _count(limit)):
        yield f"with {values.scope.sql(limit)}"
    elif limit and order:
        yield f"only the {'next' if offset else 'first'}{'' if count == '1' else f' {count}'}"
    elif limit:
        yield f"only {count} of them, in no set order"


def _count(clause: exp.Expr) -> str:
    """The number of rows in a plain LIMIT or OFFSET."""
    number = clause.args.get("expression")
    return number.name if number and has_only(clause, "expression") and is_number(number) else ""
