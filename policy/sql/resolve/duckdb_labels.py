"""DuckDB labels a column with its own printing of the expression. This follows it for the usual expressions."""

from typing import ClassVar

from sqlglot import exp

from policy.dialects import Dialect, words
from policy.sql.limits import StepBudget
from policy.sql.syntax import nodes
from policy.sql.syntax.printer import Methods, Printer

# DuckDB quotes a name that is among its `duckdb_keywords()`.
KEYWORDS = words.word_set(
    """abort absolute access action add admin after aggregate all also alter always analyse analyze and anti any approx
    array as asc asof assertion assignment asymmetric at attach attribute authorization backward before begin
    between bigint binary bit boolean both by cache call called cascade cascaded case cast catalog centuries century
    chain char character characteristics check checkpoint class close cluster coalesce collate collation column
    columns comment comments commit committed compression concurrently configuration conflict connect connection
    constraint constraints content continue conversion copy cost create cross csv cube current cursor cycle data
    database day days deallocate dec decade decades decimal declare default defaults deferrable deferred definer
    delete delimiter delimiters depends desc describe destroy detach dictionary disable discard disconnect distance
    distinct do document domain double drop each else enable encoding encrypted end enum error escape event exact
    except exclude excluding exclusive execute exists explain export export_state extension extensions external
    extract false family fetch filter first float following for force foreign forward freeze from full function
    functions generated glob global grant granted group grouping grouping_id groups handler having header hold hour
    hours identity if ignore ilike immediate immutable implicit import in include including increment index indexes
    inherit inherits initially inline inner inout input insensitive insert install instead int integer intersect
    interval into invoker is isnull isolation join json key label lambda language large last lateral leading
    leakproof left level like limit listen load local location lock locked logged macro map mapping match matched
    materialized maxvalue merge method microsecond microseconds millennia millennium millisecond milliseconds minute
    minutes minvalue mode month months move name names national natural nchar nearest new next no none not nothing
    notify notnull nowait null nullif nulls numeric object of off offset oids old on only operator option options or
    order ordinality others out outer over overlaps overlay overriding owned owner parallel parser partial partition
    partitioned passing password percent persistent pivot pivot_longer pivot_wider placing plans policy position
    positional pragma preceding precision prepare prepared preserve primary prior privileges procedural procedure
    program publication qualify quarter quarters quote range read real reassign recheck recursive ref references
    referencing refresh register reindex relative release rename repeatable replace replica reset resource resources
    respect restart restrict returning returns revoke right role rollback rollup row rows rule sample savepoint
    schema schemas scope scroll search second seconds secret secure security select semi sequence sequences
    serializable server session set setof sets share show similar similarity simple skip smallint snapshot some
    sorted source sql stable standalone start statement statistics stdin stdout storage stored strict strip struct
    subscription substring summarize symmetric sysid system table tables tablesample tablespace target temp template
    temporary text then ties time timestamp to trailing transaction transform treat trigger trim true truncate
    trusted try_cast tuple type types unbounded uncommitted unencrypted union unique unknown unlisten unlogged
    unpack unpivot until update use user using vacuum valid validate validator value values varchar variable
    variadic varying verbose version view views virtual volatile week weeks when where whitespace window with within
    without work wrapper write xml xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse
    xmlpi xmlroot xmlserialize xmltable year years yes zone"""
)
_OPERATORS = {
    "<>": "!=",
    "==": "=",
    "ISNULL": "IS NULL",
    "NOTNULL": "IS NOT NULL",
    "GLOB": "~~~",
    "LIKE": "~~",
    "NOT LIKE": "!~~",
    "ILIKE": "~~*",
    "NOT ILIKE": "!~~*",
}
_GRAMMAR = {"coalesce": "COALESCE", "ifnull": "COALESCE", "exists": "EXISTS", "any": "ANY", "grouping": "GROUPING"}
_TYPES = {"INT": "INTEGER", "NUMERIC": "DECIMAL", "REAL": "FLOAT"}
_KEYWORD_TYPES = ("INT", "BIGINT", "SMALLINT", "REAL", "FLOAT", "DEC", "NUMERIC", "BOOLEAN", "VARCHAR", "TIME")
_LONGEST_REPEAT = 200  # characters of a CASE's subject, which its label repeats in every branch


class DuckDbLabels(Printer):
    methods: ClassVar[Methods] = Printer.methods | {
        nodes.Word: lambda self, node: self.word(node),
        nodes.Operation: lambda self, node: self.operation(node),
        nodes.Call: lambda self, node: self.call(node),
        nodes.TypeName: lambda self, node: self.type_name(node),
        nodes.Items: lambda self, node: self.items(node),
        nodes.Braces: lambda self, node: self.braces(node),
        exp.Tuple: lambda self, node: f'"row"({self.listed(node.expressions)})',
        exp.Paren: lambda self, node: self.sql(node.this),
        exp.Case: lambda self, node: self.case(node),
    }

    def __init__(self, dialect: Dialect, budget: StepBudget):
        super().__init__(dialect)
        self._budget = budget

    def sql(self, node: exp.Expr) -> str:
        self._budget.spend(3)  # a subquery is printed again for each select list around it
        return super().sql(node)

    def listed(self, items: list[exp.Expr]) -> str:
        return ", ".join([self.sql(item) for item in items])

    def identifier(self, node: exp.Expr) -> str:
        return self.name(node.name)

    def name(self, name: str) -> str:
        is_plain = name.isascii() and name.isidentifier() and name.lower() not in KEYWORDS
        return name if is_plain else self.dialect.quote(name)

    def word(self, node: nodes.Word) -> str:
        return node.name.lower() if node.name in ("TRUE", "FALSE", *self.dialect.clock) else node.name

    def type_name(self, node: nodes.TypeName) -> str:
        base, mark, rest = node.name.partition("(")
        return _TYPES.get(base, base) + mark + rest if base.startswith(_KEYWORD_TYPES) else str(node.args["written"])

    def conversion(self, node: nodes.Conversion) -> str:
        keyword = "TRY_CAST" if node.args["form"] == "TRY_CAST" else "CAST"
        return f"{keyword}({self.sql(node.this)} AS {self.sql(node.args['to'])})"

    def prefix(self, node: nodes.Prefix) -> str:
        operator, operand = node.args["operator"], self.sql(node.this)
        if operator == "NOT":
            return f"(NOT {operand})"
        return f"-{operand}" if operator == "-" and operand[0].isdigit() else f"({operator}({operand}))"

    def items(self, node: nodes.Items) -> str:
        items = self.listed(node.expressions)
        return f"(ARRAY[{items}])" if node.args.get("keyword") else f"list_value({items})"

    def braces(self, node: nodes.Braces) -> str:
        pairs = [(self.name(pair.expressions[0].name), self.sql(pair.expressions[-1])) for pair in node.expressions]
        return f"struct_pack({', '.join(map(' := '.join, pairs))})"

    def case(self, node: exp.Case) -> str:
        subject, text = node.this and self.sql(node.this)[:_LONGEST_REPEAT], "CASE "
        for branch in node.args["ifs"]:
            test = f"({subject} = {self.sql(branch.this)})" if subject else self.sql(branch.this)
            text += f" WHEN ({test}) THEN ({self.sql(branch.args['true'])})"
        return f"{text} ELSE {self.sql(node.args['default']) if node.args.get('default') else 'NULL'} END"

    def call(self, node: nodes.Call) -> str:
        match node.function, node.expressions:
            case "count", [] | [nodes.Word(name="*")]:
                return "count()" if isinstance(node.parent, exp.Window) else "count_star()"
            case "extract", [nodes.Operation(expressions=[field, _, value])]:
                return f"date_part('{field.name}', {self.sql(value)})"
            case "position", [nodes.Operation(expressions=[needle, _, text])]:
                return f'"position"({self.listed([text, needle])})'
            case "substring", [nodes.Operation(expressions=[_, nodes.Word(name="FROM"), *_] as parts)]:
                return f'"substring"({self.listed(parts[::2])})'
        return f"{_GRAMMAR.get(node.function) or self.name(node.function)}({self.listed(node.expressions)})"

    def operation(self, node: nodes.Operation) -> str:
        texts = [self.sql(part) for part in node.expressions]
        match node.expressions:
            case [nodes.Word(name="INTERVAL"), _]:
                return f"CAST({texts[1]} AS INTERVAL)"
            case [nodes.Word(name="INTERVAL"), _, unit]:
                return f"to_{unit.name.lower().rstrip('s')}s(CAST(trunc(CAST({texts[1]} AS DOUBLE)) AS INTEGER))"
            case [_, nodes.Membership(), *_]:
                precedence = words.MATCH
            case [_, nodes.Word(name=name), *_] if name in self.dialect.operators:
                precedence = self.dialect.operators[name].precedence
            case _:
                return ("" if isinstance(node.parent, nodes.Subscript) else " ").join(texts)
        if texts[1].startswith(("NOT IN", "NOT BETWEEN")):
            return f"(NOT ({' '.join([texts[0], texts[1].removeprefix('NOT '), *texts[2:]])}))"
        texts[1::2] = [_OPERATORS.get(text, text) for text in texts[1::2]]
        if precedence in (words.AND, words.OR, words.IS, words.MATCH):
            return f"({' '.join(texts)})"
        steps = [f" {mark} {operand})" for mark, operand in zip(texts[1::2], texts[2::2], strict=False)]
        return "(" * len(steps) + texts[0] + "".join(steps)
