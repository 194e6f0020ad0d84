async def test_a_column_of_a_table_that_is_not_read_is_told_its_joins(company):
    draft = "SELECT departments.name, employees.name FROM orders WHERE departments.city = 'Seoul'"
    result = await company.ask("Which?", draft, stages={"verify": {"repairs": 0}})
    assert result.message.endswith(
        "The error: departments is not in FROM. Add JOIN employees ON orders.employee_id = employees.id "
        "JOIN departments ON employees.dept_id = departments.id."
    )


async def test_such_a_column_is_refused_if_withheld_and_unknown_if_hidden(company):
    assert (await company.ask("Which?", "SELECT employees.salary FROM orders")).outcome == "denied"
    hidden, absent = [
        await company.ask("Which?", f"SELECT {name}.reason FROM orders") for name in ("layoffs", "zebras")
    ]
    assert hidden.message.replace("layoffs", "zebras") == absent.message
