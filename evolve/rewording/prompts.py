"""The two requests. On a CPU a token read costs about as much as one written, so all but a line is a shared prefix."""

from collections.abc import Sequence

from assistant.models import Message, Request
from policy.dialects import DIALECTS

WAYS = 3

_REWORD = """\
You reword questions about a database as its users would type them. They do not know the names of tables and columns.
Reply with three numbered lines in {language}, and nothing else:
1. a plain question, in everyday words
2. a request, with other words for the things that it names
3. a few words, as typed in a hurry
Each line asks for exactly the same result. Keep every condition, grouping and order. Add nothing.
Copy names, values and numbers exactly, and never translate them.

For example, in English:
Question: What is the sum of freight charge of voyages for each port name, where vessel kind is Tanker, in 2019?
1. How much did Tanker voyages earn in freight at each port in 2019?
2. Break down 2019 freight income by port, for Tanker ships only.
3. total Tanker freight per port 2019

Question: Which 4 pilot names have the highest count of voyages?
1. Who are the 4 pilots with the most voyages?
2. Give me the names of our 4 busiest pilots, by trips made.
3. top 4 pilots by number of voyages"""

_WRITE_SQL = """\
Write one {dialect} query that answers the question. Reply with the query in one ```sql block.
Put all the given tables after FROM, with commas. They are joined for you, so write no join condition.

{schema}

{examples}"""

_WORDING_TOKENS = 160
_SQL_TOKENS = 320


def rewording_request(question: str, language: str, glossary: Sequence[str], seed: int) -> Request:
    terms = [f"Users say {entry}" for entry in glossary]
    asked = "\n".join([*terms, f"Question: {question}", *[f"In {language}:"] * (language.casefold() != "english")])
    messages = Message("system", _REWORD.format(language=language)), Message("user", asked)
    stop = (f"\n{WAYS + 1}.", "\nQuestion:")
    return Request(messages, "1.", temperature=0.7, max_tokens=_WORDING_TOKENS, stop=stop, seed=seed)


def sql_question(question: str, tables: Sequence[str], background: Sequence[str] = ()) -> str:
    """The tables are given, since it is the wording that is on trial, and not the model's search of the schema."""
    return "\n".join([*background, f"Tables: {', '.join(tables)}", f"Question: {question}"])


def sql_request(dialect: str, schema: str, examples: Sequence[str], asked: str, gold: str) -> Request:
    """A reply much longer than the `gold` SQL is seldom right, and is cut short."""
    system = _WRITE_SQL.format(dialect=DIALECTS[dialect].title, schema=schema, examples="\n\n".join(examples))
    messages = Message("system", system.strip()), Message("user", asked)
    return Request(messages, "```sql\n", max_tokens=min(_SQL_TOKENS, 40 + len(gold) // 2), stop=("```",))
