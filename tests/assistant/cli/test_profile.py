"""`rolesql profile`."""

from tests.assistant.server.installation import POLICY


async def test_it_counts_what_it_learned_and_names_a_table_that_failed(site, local):
    assert await local("profile") == "Profiled company: 3 tables, 8 columns, 8 values.\n"
    site.alter("CREATE VIEW broken AS SELECT name FROM employees WHERE json(name)")
    site.policy.write_text(f'{POLICY}      broken: "*"\n')
    summary = await local.json("profile", status=1)
    assert (summary["tables"], [error["table"] for error in summary["errors"]]) == (3, ["main.broken"])


async def test_a_database_that_is_down_does_not_cost_the_others(site, local):
    urls = {"gone": "sqlite:///gone.db", "company": "sqlite:///company.db"}
    site.configure(databases={name: {"url": url, "policy": "policy.yaml"} for name, url in urls.items()})
    assert "error: gone: Cannot use the database" in await local("profile", status=2)
    assert [path.name for path in site.config.profiles.glob("*.sqlite")] == ["company.sqlite"]
    assert "The databases are" in await local("profile", "--database", "compny", status=2)
