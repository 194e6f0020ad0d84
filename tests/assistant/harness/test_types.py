"""Enums, domains and keys, from the database to the prompt and to the errors that go back to the model."""

import pytest

from assistant.harness import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import schema_for
from policy import Catalog, Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.harness.conftest import Company

SCHEMA = """
CREATE TYPE grade AS ENUM ('G', 'PG-13', 'it''s', 'vault'); CREATE DOMAIN flag AS boolean; CREATE DOMAIN word AS text;
CREATE TABLE vault (n INT);
CREATE TABLE films (
    year INT, n INT, title word UNIQUE, rating grade, is_out flag, pin INT, PRIMARY KEY (year, n), UNIQUE (n, pin)
);
CREATE TABLE shows (year INT, film INT, FOREIGN KEY (year, film) REFERENCES films);
CREATE VIEW titles AS SELECT title FROM films
"""
POLICY = "{version: 1, hidden: [vault, films.pin], roles: {staff: {tables: {films: '*'}}}}"
SHOWN = {
    "ddl": """CREATE TABLE films (
  year INT,
  n INT,
  title text UNIQUE,
  rating grade, -- one of 'G', 'PG-13', 'it''s'
  is_out boolean,
  PRIMARY KEY (year, n)
);
CREATE TABLE shows (
  year INT,
  film INT,
  FOREIGN KEY (year, film) REFERENCES films(year, n)
);
CREATE VIEW titles (
  title text
);""",
    "outline": """# films
- year
- n
- title (text)
- rating: one of 'G', 'PG-13', 'it''s'
- is_out (boolean)
primary key: (year, n)
# shows
- year
- film
(year, film) -> films(year, n)
# titles (view)
- title (text)""",
    "compact": "films(year, n, title, rating, is_out)\nshows(year -> films.year, film -> films.n)\ntitles(title)",
}


def shown(ddl, dialect, schema_format):
    clearance = Guard(Catalog.from_ddl(ddl, dialect), Policy.from_yaml(POLICY)).clearance(["staff"])
    writer = SchemaWriter(schema_for(clearance, Notes()), schema_format, False, clearance.conceals)
    return writer.tables(clearance.catalog.tables)


@pytest.mark.parametrize("schema_format", SHOWN)
def test_the_prompt_has_labels_base_types_keys_and_views_but_nothing_hidden(schema_format):
    assert shown(SCHEMA, "postgres", schema_format) == SHOWN[schema_format]


def test_labels_that_a_type_spells_out_are_shown_once_and_never_when_hidden():
    ddl = "CREATE TABLE vault (n INT); CREATE TABLE films (rating ENUM('G', 'vault'), pin INT)"
    assert shown(ddl, "mysql", "ddl") == "CREATE TABLE films (\n  rating ENUM -- one of 'G'\n);"


@on("postgres")
async def test_an_error_names_the_column_its_type_and_its_labels(instance):  # noqa: F811
    instance.execute(f"{SCHEMA}; INSERT INTO films VALUES (2001, 1, 'Sci-Fi', 'G', true, 7)")
    company = Company(instance.database, Guard(instance.database.catalog(), Policy.from_yaml(POLICY)))
    for condition, told in {
        "rating = 'PG13'": "films.rating has the type public.grade, with the labels 'G', 'PG-13', 'it''s'.",
        "is_out = 1": "films.is_out has the type boolean.",
        "upper(n) = 'A'": "films.n has the type integer.",
    }.items():
        await company.ask("Which?", [f"SELECT title FROM films WHERE {condition}", "SELECT 1"])
        assert f". {told}\n" in company.model.requests[1].messages[-1].content + "\n"
    answered = await company.ask("Is sci-fi out?", "SELECT is_out FROM films WHERE title = 'sci-fi'")
    assert await company.rows(answered) == [(True,)]
