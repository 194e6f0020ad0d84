import llguidance
import pytest

from assistant.harness.prompting.replies import write_reply


class Bytes:
    eos_token_id, bos_token_id = 256, None
    tokens = (*(bytes([n]) for n in range(256)), b"<end>")
    special_token_ids = (256,)

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


def admits(grammar, text):
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))
    matcher = llguidance.LLMatcher(tokenizer, llguidance.grammar_from("gbnf", grammar), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


@pytest.mark.parametrize("reply_format", ["bare", "fenced", "tool"])
async def test_the_grammar_admits_real_names_only_and_withheld_ones_too(company_from, reply_format):
    company = company_from(
        'CREATE TABLE staff (name TEXT, salary INT); CREATE TABLE "Survey Results" ("부서" TEXT, score INT);',
        "version: 1\nroles: {staff: {tables: {staff: [name]}}}",
    )
    await company.ask("Who?", "SELECT 1", stages={"draft": {"grammar": True, "reply_format": reply_format}})
    grammar = company.model.requests[0].grammar
    for sql in [
        "SELECT name FROM staff WHERE salary > (SELECT AVG(T1.salary) FROM staff AS T1) AND name <> 'O''Hara'",
        'SELECT "부서", COUNT(*)\nFROM "Survey Results" GROUP BY "부서" ORDER BY 2 DESC LIMIT 1',
        "WITH T9 AS (SELECT salary AS C1 FROM staff) SELECT C1 FROM T9 WHERE C1 > (SELECT AVG(C1) FROM T9)",
    ]:
        assert admits(grammar, write_reply(sql, reply_format)), sql
    for sql in [
        "SELECT wage FROM staff",
        "SELECT name FROM people",
        "SELECT staff.score FROM staff",
        "SELECT 1 FROM name",
        "SELECT 1 FROM T1",
    ]:
        assert not admits(grammar, write_reply(sql, reply_format)), sql


async def test_a_table_with_keys_is_joined_along_them(company):
    await company.ask("Which?", "SELECT 1", stages={"draft": {"grammar": True}})
    grammar, start = company.model.requests[0].grammar, "SELECT COUNT(*) FROM employees JOIN departments"
    assert admits(grammar, f"{start} ON employees.dept_id = departments.id")
    assert admits(grammar, f"{start} ON departments.id = employees.dept_id AND departments.city = 'Seoul'")
    assert admits(grammar, f"{start} AS T1 ON T1.name = employees.name")
    assert not admits(grammar, f"{start} ON employees.id = departments.id")
    assert "layoffs" not in grammar


async def test_the_grammar_has_the_dialects_own_date_functions(company):
    await company.ask("Which?", "SELECT 1", stages={"draft": {"grammar": True}})
    grammar = company.model.requests[0].grammar
    assert admits(grammar, "SELECT STRFTIME('%Y', orders.order_date) AS C1 FROM orders ORDER BY C1")
    assert not admits(grammar, "SELECT EXTRACT(YEAR FROM orders.order_date) FROM orders")


@pytest.mark.parametrize("prefill", ["", "SELECT"])
async def test_a_model_may_decline_unless_its_reply_was_begun(company, prefill):
    await company.ask("Which?", "SELECT 1", stages={"draft": {"grammar": True, "prefill": prefill}})
    for reply in "UNANSWERABLE", "UNANSWERABLE: no birthdays":
        assert admits(company.model.requests[0].grammar, reply) == (not prefill)
