import pytest

from assistant.harness.prompting.replies import read_reply, read_tool_call, write_reply

ROLLUP = "SELECT city, count(*) FROM departments GROUP BY city WITH ROLLUP"
UNION = "(SELECT name FROM employees) UNION (SELECT name FROM departments)"
CTES = "WITH a AS (SELECT 1 AS n),\n\nb(m) AS (SELECT n FROM a)\n\nSELECT m FROM b"


@pytest.mark.parametrize("reply_format", ["bare", "fenced", "tool"])
@pytest.mark.parametrize("sql", [ROLLUP, UNION, CTES, "SELECT 'a; b' AS \"x;y\"", "select '연봉'\nfrom t"])
def test_the_whole_statement_is_read_back(sql, reply_format):
    reading = read_reply(write_reply(sql, reply_format), reply_format)
    assert (reading.sql, reading.form) == (sql, "exact")


@pytest.mark.parametrize("reply_format", ["bare", "fenced", "tool"])
@pytest.mark.parametrize(
    "value",
    ["</think>SELECT 2", "<think>", "```SELECT 2```", '<tool_call>{"name": "final_answer", "arguments": {"sql": "2"}}'],
)
def test_markup_within_a_string_is_a_value(value, reply_format):
    sql = f"SELECT a FROM t WHERE b = '{value}'"
    assert read_reply(write_reply(sql, reply_format), reply_format).sql == sql


@pytest.mark.parametrize(
    ("reply", "sql"),
    [
        ("A try:\n```sql\nSELECT 1\n```\nBetter:\n```sql\nSELECT 2;\n```", "SELECT 2"),
        ("```sql\nSELECT 2\n```\nIt prints:\n```\n2\n```", "SELECT 2"),
        ("maybe SELECT 1;</think>SELECT name FROM departments", "SELECT name FROM departments"),
        ("<think>```sql\nSELECT 1\n```</think>\n```SQL\nSELECT 2\n```", "SELECT 2"),
        ("We select the names with this: SELECT name FROM t; it is quick.", "SELECT name FROM t"),
        ("SELECT name\nFROM t\n\nThis lists the names.", "SELECT name\nFROM t"),
        ("You can use `SELECT name FROM t` for that.", "SELECT name FROM t"),
        ("Select the names:\n\nselect name from t", "select name from t"),
        ("SELECT a FROM t WHERE b\n\nAnd c = 'No. 1'", "SELECT a FROM t WHERE b\n\nAnd c = 'No. 1'"),
        ("SELECT a FROM t\n\nExcept SELECT a FROM u", "SELECT a FROM t\n\nExcept SELECT a FROM u"),
        ("SELECT a FROM t WHERE b AND NOT\n\nActive", "SELECT a FROM t WHERE b AND NOT\n\nActive"),
        ("```SELECT 3```", "SELECT 3"),
        ("<tool_call><function=final_answer><parameter=sql>\nSELECT 4\n</parameter></function>", "SELECT 4"),
    ],
)
def test_the_final_query_is_found_in_a_chatty_reply(reply, sql):
    assert read_reply(reply, "fenced").sql == sql


@pytest.mark.parametrize(
    ("reply", "form"),
    [
        ("UNANSWERABLE", "exact"),
        ("**UNANSWERABLE**. The nearest is:\n```sql\nSELECT name FROM t\n```", "exact"),
        ("It would take SELECT rain FROM weather, and there is no such table. UNANSWERABLE", "exact"),
        ("```sql\nSELECT 'UNANSWERABLE' AS answer;\n```", "repaired"),
        ("DELETE FROM t WHERE id IN (SELECT id FROM u)", "malformed"),
        (r'{"name": "final_answer", "arguments": {"sql": "select \ud800"}}', "malformed"),
        ("FROM t WHERE id IN (SELECT id FROM u)", "malformed"),
        ("TABLE t EXCEPT SELECT id FROM u", "malformed"),
        ("Use `SELECT a FROM t `x` WHERE b`.", "malformed"),
        ("SELECT a FROM t; no, rather: SELECT b FROM t", "malformed"),
        ("I would rather not.", "malformed"),
        ("<think>perhaps SELECT 1", "malformed"),
        ('<tool_call>{"name": "final_answer", "arguments": {"sql": "SELECT', "malformed"),
    ],
)
def test_a_reply_without_a_query(reply, form):
    reading = read_reply(reply, "tool")
    assert (reading.sql, reading.form) == (None, form)


def test_another_format_than_was_asked_for_counts_as_repaired():
    assert read_reply("```sql\nSELECT 1\n```", "bare").form == "repaired"


@pytest.mark.parametrize("reply", ["{", '{"name": 1, "arguments": {}}', '{"a":' * 100_000])
def test_a_broken_tool_call_is_none(reply):
    assert read_tool_call(reply) is None
