import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from assistant.databases import Database, open_database
from assistant.harness import Harness, Notes, Question, Toolbox, answer
from assistant.harness.retrieval.encoder import load_encoder
from assistant.profile import NO_PROFILE, Profile
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from policy import Guard, Policy
from tests.scripted import ScriptedModel

NOW = datetime(2026, 3, 14, tzinfo=UTC)
ONE_DRAFT = Harness.load("default").with_stages({"draft": {"samples": 1, "reply_format": "bare"}, "confidence": None})

COMPANY = """
CREATE TABLE departments (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE employees (
    id INTEGER PRIMARY KEY, name TEXT, dept_id INTEGER REFERENCES departments (id), title TEXT, salary INTEGER,
    passport TEXT
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, employee_id INTEGER REFERENCES employees (id), code TEXT, order_date TEXT, ship_date TEXT,
    total INTEGER
);
CREATE TABLE layoffs (employee_id INTEGER REFERENCES employees (id), reason TEXT);
INSERT INTO departments VALUES (1, 'Engineering', 'Seoul'), (2, 'Marketing', 'Lisbon'), (3, 'Support', 'Seoul');
INSERT INTO employees VALUES
    (1, 'Ada Venn', 1, 'Director', 987654, 'MARKER-A'), (2, 'Bo Quill', 2, 'Writer', 70000, 'MARKER-B'),
    (3, 'Ada Vann', 3, 'Agent', 45000, 'MARKER-C');
INSERT INTO orders VALUES
    (1, 2, 'INV-1001', '2026-01-30', '2026-02-02', 140), (2, 3, 'INV-1003', '2026-02-11', '2026-02-12', 920);
INSERT INTO layoffs VALUES (2, 'MARKER-D');
"""

POLICY = """
version: 1
hidden: [layoffs]
roles:
  staff:
    tables: {departments: "*", employees: [id, name, dept_id, title], orders: "*"}
  lead:
    tables:
      departments: "*"
      employees: {columns: [id, name, dept_id, title], rows: "dept_id = :dept"}
  hr:
    tables: {departments: "*", employees: "*", orders: "*", layoffs: "*"}
"""


@dataclass
class Company:
    """Asks questions of a real SQLite database, with a scripted model."""

    database: Database
    guard: Guard
    model: ScriptedModel = field(init=False)
    profile: Profile = NO_PROFILE

    async def profiled(self, folder):
        plan = plan_profile(self.guard.catalog, self.guard.policy)
        self.profile = await collect(self.database, plan, folder / f"profile-{id(self)}.sqlite")
        return self

    async def ask(self, text, replies, role="staff", *, stages=None, harness=None, notes=None, turns=(), **tools):
        """`replies` has one entry a model call, and the last is repeated."""
        remaining = [replies] if isinstance(replies, str) else list(replies)
        self.model = ScriptedModel(lambda _: remaining.pop(0) if len(remaining) > 1 else remaining[0])
        harness = harness or ONE_DRAFT
        tools.setdefault("stored_profile", self.profile)
        toolbox = Toolbox(self.model, self.clearance(role), self.database, notes or Notes(), **tools)
        return await answer(harness.with_stages(stages) if stages else harness, Question(text, NOW, turns), toolbox)

    def clearance(self, role):
        return self.guard.clearance([role], {"dept": 3})

    async def rows(self, answered):
        assert answered.outcome == "answered", answered
        return sorted((await self.database.run(answered.verdict.sql, max_rows=100, seconds=5)).rows)

    @property
    def prompt(self):
        return "\n".join(message.content for message in self.model.requests[0].messages)


@pytest.fixture
def company_from(tmp_path):
    opened = []

    def make(script, policy):
        path = tmp_path / f"{len(opened)}.sqlite"
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"BEGIN; {script} COMMIT;")
        opened.append(open_database(f"sqlite:///{path}"))
        return Company(opened[-1], Guard(opened[-1].catalog(), Policy.from_yaml(policy)))

    yield make
    for database in opened:
        database.close()


@pytest.fixture
def embedding_model(monkeypatch):
    monkeypatch.delenv("ROLESQL_EMBEDDING_MODEL")
    assert load_encoder(), "the embedding model cannot be loaded"


@pytest.fixture
def company(company_from):
    return company_from(COMPANY, POLICY)
