import pytest

from policy.tools import diff, review, summary
from tests.policy.rules.company import CATALOG, policy


def one(tables: str, head: str = ""):
    return policy(f"{head}\nroles: {{r: {{tables: {{{tables}}}}}}}")


def filtered(rows: str) -> str:
    return f'customers: {{columns: [id], rows: "{rows}"}}'


def masked(mask: str) -> str:
    return f"customers: {{columns: [email], masks: {{email: {mask}}}}}"


def directions(old, new) -> set[str]:
    return {change.direction for change in diff(old, new, CATALOG)}


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (one("customers: []"), one("")),
        (one("customers: [id, name]"), one("customers: [id]")),
        (one("departments: '*'"), one("departments: [id, name]")),
        (one("customers: '*'"), one("customers: {except: [email]}")),
        (one("customers: '*'"), one("customers: {except: [typo]}")),
        (one("main.*: '*'"), one("main.*: {except: [payroll]}")),
        (one("customers: [id, typo]"), one("customers: [id]")),
        (one("customers: [id]"), one(filtered("id = 1"))),
        (one(filtered("id > 1")), one(filtered("(id > 1) AND country = :country"))),
        (one(filtered("id = 1 OR id > 5 AND name = 'a'")), one(filtered("name = 'a' AND id > 5"))),
        (one(filtered("country IN ('KR', 'PT')")), one(filtered("country = 'KR'"))),
        (one("customers: [email]"), one(masked("{sql: name}"))),
        (one(masked("last4")), one(masked("redact"))),
        (one(masked("{sql: name}")), one(masked("nullify"))),
        (one("", "functions: [f]"), one("")),
        (one(""), one("", "hidden: [payroll]")),
        (one("", "hidden: [payroll.gross]"), one("", "hidden: [payroll]")),
    ],
)
def test_narrowing_is_only_a_loss_and_its_reverse_only_a_gain(wide, narrow):
    assert directions(wide, narrow) == {"loses"}
    assert directions(narrow, wide) == {"gains"}


@pytest.mark.parametrize(
    ("one_way", "other"),
    [
        (filtered("country = 'KR'"), filtered("country = 'kr'")),
        (filtered("country = :a"), filtered("country = :A")),
        (filtered("country NOT IN ('KR')"), filtered("country NOT IN ('KR', 'PT')")),
        (filtered("NOT (id = 1 AND id = 2)"), filtered("NOT (id = 1)")),
        (masked("last4"), masked("{sql: email}")),
    ],
)
def test_what_is_not_shown_to_be_narrower_counts_as_a_gain(one_way, other):
    assert "gains" in directions(one(one_way), one(other))
    assert "gains" in directions(one(other), one(one_way))


def test_rewording_changes_nothing():
    assert diff(one("Customers: [NAME, id]"), one("main.customers: [id, name]"), CATALOG) == []


def test_a_change_reaches_the_roles_that_inherit_it():
    body = (
        "roles: {staff: {tables: {employees: [%s]}}, sales: {inherits: [staff]}, hr: {tables: {employees: [salary]}}}"
    )
    assert list(map(str, diff(policy(body % "id"), policy(body % "id, salary"), CATALOG))) == [
        "staff gains employees.salary",
        "sales gains employees.salary",
    ]


def test_a_mask_that_spreads_to_another_grants_rows_is_a_gain():
    body = """
        roles:
          kr: {tables: {customers: {columns: [email], rows: country = 'KR', masks: {email: last4}}}}
          r: {inherits: [kr], tables: {customers: {columns: [email], rows: country = 'PT', masks: {email: %s}}}}"""
    assert directions(policy(body % "{sql: name}"), policy(body % "last4")) == {"gains"}


def test_a_summary_has_one_line_for_a_table_on_the_same_terms():
    new = one("departments: '*', customers: {columns: [id, name, email], rows: id = 1, masks: {email: redact}}")
    assert summary(diff(one("payroll: []"), new, CATALOG)) == [
        "r loses payroll",
        "r gains departments: id, name, columns added later",
        "r gains customers: id, name (rows where id = 1)",
        "r gains customers.email (rows where id = 1, masked with redact)",
    ]


FAILING_TEST = "tests: [{roles: [r], sql: SELECT name FROM customers, expect: allow}]"


@pytest.mark.parametrize(
    ("old", "new", "accepted"),
    [
        (None, one("customers: [id]"), True),
        (None, one("customers: [typo]"), False),
        (one("customers: [id]"), one("customers: [id], pay_grades: '*'"), True),
        (one("customers: [id]"), one("customers: [id]", FAILING_TEST), False),
        (one("customers: [id, name]"), one("customers: [id, nam]"), False),
        (one("customers: [id, name]"), one("customers: [id, email]", FAILING_TEST), False),
        (one("customers: [id, name]"), one("customers: [id]", FAILING_TEST), True),
        (one("customers: [id, name], dropped: '*'"), one("customers: [id], dropped: '*'"), True),
        (one("customers: [name]", FAILING_TEST), policy(f"roles: {{}}\n{FAILING_TEST}"), True),
    ],
)
def test_only_an_edit_that_takes_rights_away_gets_past_errors(old, new, accepted):
    assert review(old, new, CATALOG).accepted is accepted


def test_all_rows_is_all_that_is_said_of_a_role_that_also_has_some():
    both = f"roles: {{r: {{inherits: [s], tables: {{{filtered('id = 1')}}}}}, s: {{tables: {{customers: [id]}}}}}}"
    assert "r gains customers: id" in summary(diff(one(""), policy(both), CATALOG))
