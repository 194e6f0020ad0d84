"""How to write a skill, in few enough words for a prompt."""

from assistant.sandbox.forkserver import MODULES

EXAMPLE = '''\
"""Count distinct values when the question asks how many different ones there are."""

from sqlglot import exp, parse_one

TABLES = {"singer": [{"name": "Ada", "country": "KR"}, {"name": "Bo", "country": "KR"}]}
EXAMPLES = [
    {
        "question": "How many different countries do singers come from?",
        "draft": "SELECT COUNT(country) FROM singer",
        "expect": "SELECT COUNT(DISTINCT country) FROM singer",
    },
    {"question": "How many singers have a country?", "draft": "SELECT COUNT(country) FROM singer", "expect": None},
]


def revise(question, draft, tools):
    if draft.error or "different" not in question.text.lower():
        return None
    tree = parse_one(draft.sql, tools.dialect)
    for count in tree.find_all(exp.Count):
        if isinstance(count.this, exp.Column):
            count.set("this", exp.Distinct(expressions=[count.this]))
    return tree.sql(tools.dialect)
'''

GUIDE = f"""\
A skill is one Python file, skills/NAME.py. Its `revise` gets the chosen SQL, and returns better SQL or None.
It needs a docstring, and EXAMPLES that pass on the invented rows in TABLES.

```python
{EXAMPLE}```

It can use question.text, draft.sql, draft.error, draft.rows, tools.tables(), tools.check(sql).allowed,
tools.probe(sql).rows, tools.values(table, column) and tools.complete(prompt).
It has no files and no network, and can import only other skills and {", ".join(MODULES[1:])}.
"""
