"""Give a plain question on one table the shape that its words ask for: a count, a commonest value or a sorted list."""

import re

TABLES = {"pet": [{"pet_name": "Rex", "kind": "dog", "age": 3}]}
EXAMPLES = [
    {"question": "How many pets are there?", "draft": "SELECT kind FROM zoo", "expect": 'SELECT COUNT(*) FROM "pet"'},
    {
        "question": "Show the most common kind of pet.",
        "draft": "SELECT kind FROM pet",
        "expect": 'SELECT "kind" FROM "pet" GROUP BY "kind" ORDER BY COUNT(*) DESC LIMIT 1',
    },
    {
        "question": "List the names of pets in descending order of age.",
        "draft": "SELECT * FROM pet",
        "expect": 'SELECT "pet_name" FROM "pet" ORDER BY "age" DESC',
    },
    {"question": "How many pets are older than 2?", "draft": "SELECT COUNT(*) FROM pet WHERE age > 2", "expect": None},
]

COUNT = r"(?:how many|.* number of) (distinct |different )?(.+?)(?: are there.*| do we have)?\W*"
COMMONEST = r".* most (?:common|frequent) (.+)"
SORTED = r"(.+?),? (?:in|by) (asc|desc)ending (?:alphabetical )?order(?: of (.+))?\W*"


def stems(text):
    return [re.sub("ie$", "y", word.removesuffix("s")) for word in re.findall("[a-z0-9]+", text.lower())]


def named(text, table):
    """The table's columns that the text names, in its order. A name need not repeat its table's."""
    said, found = stems(text), []
    for column in table.columns:
        words = [word for word in stems(column.name) if word not in stems(table.name)]
        if words and all(word in said for word in words):
            found.append((said.index(words[0]), f'"{column.name}"'))
    return [name for _, name in sorted(found)]


def shaped(text, table):
    source = f'FROM "{table.name}"'
    if asked := re.fullmatch(COUNT, text):
        if asked[1] and len(columns := named(asked[2], table)) == 1:
            return f"SELECT COUNT(DISTINCT {columns[0]}) {source}"
        if stems(asked[2]) == stems(table.name):
            return f"SELECT COUNT(*) {source}"
    elif (asked := re.fullmatch(COMMONEST, text)) and (columns := named(asked[1], table)):
        return f"SELECT {columns[0]} {source} GROUP BY {columns[0]} ORDER BY COUNT(*) DESC LIMIT 1"
    elif asked := re.fullmatch(SORTED, text):
        columns, keys = named(asked[1], table), named(asked[3] or asked[1], table)
        if columns and keys:
            return f"SELECT {', '.join(columns)} {source} ORDER BY {keys[0]} {asked[2].upper()}"
    return None


def revise(question, draft, tools):
    text = question.text.lower()
    if re.search(r"\d|\b(each|whose|who|that|than|not|with)\b", text):
        return None  # it has a condition or a grouping
    tables = sorted(tools.tables(), key=lambda table: not {*stems(table.name)} <= {*stems(text)})
    return next(filter(None, (shaped(text, table) for table in tables)), None)
