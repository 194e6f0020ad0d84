"""An ungranted view is no reason to deny what the caller's tables give, and never a way round what is withheld."""

import pytest

from policy import Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.harness.conftest import Company

SCHEMA = """
CREATE TABLE stores (id INTEGER PRIMARY KEY, city TEXT, rent INTEGER);
CREATE TABLE payments (id INTEGER PRIMARY KEY, store_id INTEGER REFERENCES stores (id), amount INTEGER, fee INTEGER);
CREATE TABLE audits (payment_id INTEGER REFERENCES payments (id));
CREATE TABLE closures (store_id INTEGER);
INSERT INTO stores VALUES (1, 'Oslo', 900);
INSERT INTO payments VALUES (1, 1, 10, 1), (2, 1, 20, 2);
CREATE VIEW by_rent AS SELECT s.rent, sum(p.amount) AS total
    FROM stores s JOIN payments p ON p.store_id = s.id GROUP BY s.rent;
CREATE VIEW audited AS SELECT amount FROM payments p JOIN audits a ON a.payment_id = p.id;
CREATE VIEW sales AS SELECT s.city || ', ' || s.rent AS store, s.rent, sum(p.amount) AS total
    FROM stores s JOIN payments p ON p.store_id = s.id GROUP BY s.id, s.city, s.rent;
CREATE VIEW revenue AS SELECT s.city || ', ' || s.id AS store, sum(p.amount) AS total
    FROM stores s JOIN payments p ON p.store_id = s.id GROUP BY s.id, s.city;
CREATE VIEW leases AS SELECT s.id, s.city || ', ' || s.rent AS lease, sum(p.amount) AS total
    FROM stores s JOIN payments p ON p.store_id = s.id GROUP BY s.id, s.city, s.rent;
CREATE VIEW waived AS SELECT amount FROM payments WHERE amount = fee;
CREATE VIEW twins AS SELECT a.city FROM stores a JOIN stores b USING (rent);
CREATE VIEW sites AS SELECT id, city, rent FROM stores;
CREATE VIEW receipts AS SELECT * FROM payments;
CREATE VIEW partly AS SELECT id, amount FROM payments;
CREATE VIEW costs AS SELECT id, amount * 0.6 AS cost FROM payments;
CREATE VIEW large AS SELECT amount FROM payments WHERE amount > 15;
CREATE VIEW closing AS SELECT amount FROM payments p JOIN closures c ON c.store_id = p.store_id
"""
POLICY = """
version: 1
hidden: [closures]
roles: {staff: {tables: {stores: [id, city], payments: "*", partly: [id]}}}
"""
VIEW = "SELECT store, total FROM revenue"
SAME = "SELECT store_id, sum(amount) FROM payments GROUP BY store_id"
OTHER = "SELECT store_id, sum(fee) FROM payments GROUP BY store_id"
VOTE = {"draft": {"samples": 2}, "verify": {"repairs": 0}}


@pytest.fixture
def chain(instance):  # noqa: F811
    instance.execute(SCHEMA)
    return Company(instance.database, Guard(instance.database.catalog(), Policy.from_yaml(POLICY)))


@on("sqlite", "duckdb", "postgres")
async def test_the_same_from_the_tables_is_an_answer(chain):
    for drafts in [VIEW, SAME], [SAME, VIEW]:
        assert await chain.rows(await chain.ask("Which?", drafts, stages=VOTE)) == [(1, 30)]
    assert await chain.rows(await chain.ask("Which?", [VIEW, SAME])) == [(1, 30)]
    first, second = chain.model.requests
    assert "Do not use revenue. Compute the same from the tables payments, stores." in second.messages[-1].content
    assert second.cache_salt == chain.clearance("staff").fingerprint != first.cache_salt
    assert await chain.rows(await chain.ask("Which?", ["SELECT city FROM sites", "SELECT city FROM stores"])) == [
        ("Oslo",)
    ]
    assert await chain.rows(await chain.ask("Which?", ["SELECT sum(amount) FROM receipts", SAME])) == [(1, 30)]


@on("sqlite", "postgres")
async def test_a_key_may_stand_for_a_label_unless_the_question_names_its_withheld_part(chain):
    for question, outcome in ("Revenue by store?", "answered"), ("Revenue and rent by store?", "denied"):
        assert (await chain.ask(question, ["SELECT store, total FROM sales", SAME])).outcome == outcome


@on("sqlite", "postgres")
async def test_a_key_does_not_stand_for_a_label_of_something_else_that_the_question_names(chain):
    for question, outcome in ("Revenue by store?", "answered"), ("What is the lease of the best store?", "denied"):
        assert (await chain.ask(question, ["SELECT lease, total FROM leases", SAME])).outcome == outcome


@on("duckdb")
async def test_a_star_that_replaces_a_column_is_not_that_column(instance):  # noqa: F811
    instance.execute(f"{SCHEMA}; CREATE VIEW halved AS SELECT * REPLACE (amount * 0.5 AS amount) FROM payments")
    chain = Company(instance.database, Guard(instance.database.catalog(), Policy.from_yaml(POLICY)))
    assert (await chain.ask("Which?", ["SELECT sum(amount) FROM halved", SAME])).outcome == "denied"


@on("sqlite", "postgres")
async def test_anything_else_is_denied(chain):
    for drafts in (
        [VIEW, OTHER],
        [VIEW, VIEW],
        [VIEW, "SELECT nothing FROM payments"],
        ["SELECT sum(amount) FROM receipts", OTHER],
    ):
        for stages in None, VOTE:
            assert (await chain.ask("Which?", drafts, stages=stages)).outcome == "denied", drafts


@on("sqlite", "postgres")
async def test_a_view_that_holds_more_than_the_tables_give_is_never_replaced(chain):
    everything = "SELECT city, amount, fee FROM stores JOIN payments ON store_id = stores.id"
    for view in (
        "SELECT rent FROM sites",
        "SELECT rent, total FROM sales",
        "SELECT store FROM sales",
        "SELECT total FROM by_rent",
        "SELECT amount FROM audited",
        "SELECT amount FROM partly",
        "SELECT cost FROM costs",
        "SELECT amount FROM large",
        "SELECT amount FROM waived",
        "SELECT city FROM twins",
        "SELECT amount FROM closing",
        "SELECT total, rent FROM revenue, stores",
    ):
        for stages, calls in (None, 1), (VOTE, 2):
            result = await chain.ask("Which?", [view, everything], stages=stages)
            assert (result.outcome, len(chain.model.requests)) == ("denied", calls), view
            assert "closures" not in repr(result)
