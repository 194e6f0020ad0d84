import pytest

FENCED = {"draft": {"reply_format": "fenced"}}
COUNT = "```sql\nSELECT count(*) FROM orders;\n```"


@pytest.mark.parametrize(
    ("reply", "assumptions"),
    [
        (f"ASSUMED: a sale is a row of orders\n{COUNT}", ("a sale is a row of orders",)),
        (f"{COUNT}\nThis counts them. I assumed that a sale is an order.", ("I assumed that a sale is an order.",)),
        (f"<think>I assume too much.</think>{COUNT}", ()),
        ("```sql\nSELECT count(*) FROM orders WHERE code <> '\nASSUMED: nothing'\n```", ()),
    ],
)
async def test_an_answer_carries_the_models_assumptions(company, reply, assumptions):
    answered = await company.ask("How many sales?", reply, stages=FENCED | {"evidence": None})
    assert (answered.outcome, answered.assumptions) == ("answered", assumptions)


async def test_an_assumption_outlasts_a_repair(company):
    replies = ["ASSUMED: a sale is an order\n```sql\nSELECT count(*) FROM nowhere\n```", COUNT]
    answered = await company.ask("How many sales?", replies, stages=FENCED)
    assert (answered.outcome, answered.assumptions) == ("answered", ("a sale is an order",))


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        ("UNCLEAR: Who sold the most? | Who took most orders?", ("Who sold the most?", "Who took most orders?")),
        (f"UNCLEAR:\n- Who sold the most?\n- Who came first?\n{COUNT}", ("Who sold the most?", "Who came first?")),
        ("That depends. By revenue or by number of orders?", ("By revenue or by number of orders?",)),
    ],
)
async def test_a_model_that_asks_back_gives_options(company, reply, options):
    asked = await company.ask("Who is best?", reply, stages=FENCED)
    assert (asked.outcome, asked.reason, asked.options, asked.verdict) == ("unclear", "several_readings", options, None)


async def test_an_offer_of_more_help_is_no_option(company):
    declined = await company.ask("Will it rain?", "I have no weather data. Is there anything else I can help you with?")
    assert (declined.outcome, declined.options) == ("unanswerable", ())


async def test_a_decline_says_what_is_missing(company):
    declined = await company.ask("Who is tallest?", "UNANSWERABLE: the height of an employee.")
    assert (declined.outcome, declined.reason) == ("unanswerable", "not_in_database")
    assert declined.message == "This seems not to be in the database: the height of an employee."
    assert (await company.ask("Who is tallest?", "UNANSWERABLE. Anything else?")).reason == "no_query"


async def test_a_name_invented_from_the_question_is_what_is_missing(company):
    declined = await company.ask("What is the mean shoe size?", "SELECT avg(shoe_size) FROM employees")
    assert declined.reason == "not_in_database"
    assert declined.message == "This seems not to be in the database: shoe size. There is no column 'shoe_size'."
    misplaced = await company.ask("Which city is each order from?", "SELECT city FROM orders")
    assert misplaced.reason == "no_working_query"


async def test_a_hidden_table_is_missing_just_as_one_that_does_not_exist(company):
    hidden, absent = [await company.ask(f"List the {name}", f"SELECT * FROM {name}") for name in ("layoffs", "rebates")]
    assert (hidden.reason, hidden.message.replace("layoffs", "rebates")) == (absent.reason, absent.message)
