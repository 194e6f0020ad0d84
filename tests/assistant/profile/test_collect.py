"""What a profile learns, on each real engine."""

import asyncio
import sqlite3
import stat
from contextlib import closing

import pytest

from assistant.databases import DatabaseUnavailable, open_database
from assistant.errors import SetupError
from assistant.profile import Profile, collect, sampling
from assistant.profile.plan import plan_profile
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.profile.profiles import profiled, profiled_script

_DIGITS = "(" + " UNION ALL ".join(f"SELECT {digit} AS n" for digit in range(10)) + ")"


def numbers(digits):
    """0 to 10**digits - 1 as `n`, in any dialect."""
    total = " + ".join(f"{10**place} * d{place}.n" for place in range(digits))
    return f"(SELECT {total} AS n FROM {', '.join(f'{_DIGITS} d{place}' for place in range(digits))}) numbers"


async def test_values_ranges_formats_and_nulls(instance, tmp_path):  # noqa: F811
    binary = "BYTEA" if instance.dialect == "postgres" else "BLOB"
    instance.execute(f"""
        CREATE TABLE films (id INT PRIMARY KEY, rating VARCHAR(9), code CHAR(7), price DECIMAL(6, 2), shown DATE,
            extra JSON, plot TEXT, poster {binary}, unused INT);
        INSERT INTO films VALUES
            (1, 'PG-13', 'AB-1001', 2.5, '2024-01-31', '{{"cast": {{"lead": "Ann"}}, "tags": [{{"id": 1}}]}}',
                'x', 'a', NULL),
            (2, 'PG-13', 'CD-1002', 2.5, '2020-05-01', '{{"cast": {{"lead": "Bo"}}}}', '{"long " * 40}', NULL, NULL),
            (3, 'R', 'EF-1003', 4, '2025-12-24', NULL, 'x', NULL, NULL),
            (4, NULL, 'GH-1004', 4, NULL, NULL, 'y', NULL, NULL);
        CREATE TABLE drafts (id INT)""")
    learned = await profiled(instance.database, tmp_path)
    column, seen, table = learned.column, learned.seen_by(), learned.catalog.table
    assert not learned.profile.facts.errors
    rating = column("films.rating")
    assert (rating.kind, rating.values, rating.null_share, rating.unique) == ("text", ("PG-13", "R"), 0.25, False)
    assert (column("films.code").format, column("films.code").unique) == ("AA-9999", True)
    assert (column("films.price").range, column("films.price").values) == ((2.5, 4), (2.5, 4))
    assert (column("films.id").range, column("films.id").values) == ((1, 4), ())
    assert (column("films.shown").kind, column("films.shown").range) == ("time", ("2020-05-01", "2025-12-24"))
    assert column("films.extra").json_keys == ("cast.lead", "tags[].id")
    assert (column("films.plot").values, column("films.plot").examples) == ((), ("x", "y"))
    assert (column("films.poster").kind, column("films.poster").null_share) == ("other", 0.75)
    assert column("films.unused").kind == "empty"
    assert (seen.table(table("films")).rows, seen.table(table("drafts")).is_empty) == (4, True)
    assert column("films.id").unique
    assert learned.found("Which films are pg13?") == [("rating", "PG-13", 1)]


@on("postgres", "duckdb")
async def test_arrays_and_enums(instance, tmp_path):  # noqa: F811
    instance.execute(
        """
        CREATE TYPE mood AS ENUM ('calm', 'wild');
        CREATE TABLE films (features TEXT[], mood mood, moods mood[], scores INT[], key UUID);
        INSERT INTO films VALUES
            (ARRAY['Trailers', 'Deleted Scenes'], 'calm', '{wild}', ARRAY[1], '123e4567-e89b-12d3-a456-426614174000'),
            (ARRAY['Trailers'], 'calm', NULL, NULL, NULL)""".replace("'{wild}'", "CAST(ARRAY['wild'] AS mood[])")
    )
    learned = await profiled(instance.database, tmp_path)
    assert learned.column("films.features").elements == ("Trailers", "Deleted Scenes")
    assert (learned.column("films.mood").values, learned.column("films.moods").elements) == (("calm",), ("wild",))
    assert (learned.column("films.scores").kind, learned.column("films.key").format) == ("other", "uuid")
    assert learned.found("films with a deleted scene") == [("features", "Deleted Scenes", 1)]


@on("sqlite", "duckdb", "postgres", "mysql", "mysql8")
async def test_a_large_table_is_sampled_all_over_and_alike_each_time(instance, tmp_path, monkeypatch):  # noqa: F811
    for module in (sampling, collect):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 2000)
    instance.execute(f"""CREATE TABLE events (id INT PRIMARY KEY, era VARCHAR(9));
        INSERT INTO events SELECT n, CASE WHEN n < 5000 THEN 'old' ELSE 'new' END FROM {numbers(4)} ORDER BY n""")
    first, again = [await profiled(instance.database, tmp_path) for _ in range(2)]
    era, events = first.column("events.era"), first.seen_by().table(first.catalog.table("events"))
    assert (set(era.values), era.complete, events.rows, events.complete) == ({"old", "new"}, False, 10_000, False)
    assert 500 < first.column("events.id").distinct <= 4000
    assert first.profile.facts.columns == again.profile.facts.columns


async def test_odd_names_and_texts_stay_text(instance, tmp_path):  # noqa: F811
    quote = "`" if instance.dialect == "mysql" else '"'
    table, column = (f"{quote}{name}{quote}" for name in ("order; {x} %s", "it's 이름"))
    instance.execute(f"CREATE TABLE {table} ({column} VARCHAR(30)); INSERT INTO {table} VALUES ('O''Neil; --')")
    assert (await profiled(instance.database, tmp_path)).found("oneil") == [("it's 이름", "O'Neil; --", 1)]


async def test_a_failing_table_or_column_costs_nothing_else(tmp_path):
    learned = await profiled_script(
        """CREATE TABLE raw (name TEXT, body TEXT); INSERT INTO raw VALUES ('Ada', 'not json');
        CREATE VIEW broken AS SELECT name FROM raw WHERE json(body) IS NULL;
        CREATE VIEW half AS SELECT upper(name) AS name, json(body) AS body FROM raw;
        CREATE VIEW slow AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) AS i FROM n""",
        tmp_path,
        seconds=0.5,
    )
    errors = {key[1]: error for key, error in learned.profile.facts.errors}
    assert errors.keys() == {"broken", "half", "slow"}
    assert "stopped after 0.5 seconds" in errors["slow"]
    assert errors["half"].startswith("Column body: ")
    assert (learned.column("raw.name").values, learned.column("half.name").values) == (("Ada",), ("ADA",))


async def test_sqlite_columns_of_mixed_types_and_dates_as_text(tmp_path):
    learned = await profiled_script(
        """CREATE TABLE t (n INTEGER, day TEXT, loose, real REAL);
        INSERT INTO t VALUES (1, '2024-02-01', x'00ff', 1e999), (7, '2023-01-09', 'a', 0.5),
            ('', '2024-03-01', 'a', 1)""",
        tmp_path,
    )
    assert (learned.column("t.n").range, learned.column("t.real").range) == ((1, 7), (0.5, 1))
    assert (learned.column("t.day").format, learned.column("t.day").range) == (
        "YYYY-MM-DD",
        ("2023-01-09", "2024-03-01"),
    )
    assert learned.column("t.loose").values == ("a",)


async def test_aliases_and_copies(tmp_path):
    learned = await profiled_script(
        f"""CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, total INT);
        INSERT INTO orders SELECT n, 'open', n * 3 FROM {numbers(1)};
        CREATE TABLE export AS SELECT * FROM orders;
        CREATE TABLE orders_bak_2023 AS SELECT * FROM orders LIMIT 2;
        CREATE TABLE returns AS SELECT id, status, total + 1 AS total FROM orders;
        CREATE VIEW o AS SELECT id AS number, status FROM orders;
        CREATE VIEW big AS SELECT id, status FROM orders WHERE total > 9""",
        tmp_path,
    )
    seen, tables = learned.seen_by(), learned.catalog.tables
    assert {t.name: of.name for t in tables if (of := seen.copy_of(t))} == {
        "export": "orders",
        "orders_bak_2023": "orders",
    }
    assert {t.name: of.name for t in tables if (of := seen.alias_of(t))} == {"o": "orders"}
    assert learned.column("o.status") is None  # its values are found in the table, once


async def test_the_file_is_private_and_replaced_only_when_whole(tmp_path):
    first = await profiled_script("CREATE TABLE t (name TEXT); INSERT INTO t VALUES ('Ada')", tmp_path)
    path = tmp_path / "profile.sqlite"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    second = await profiled_script("UPDATE t SET name = 'Grace'", tmp_path)
    assert (first.found("ada grace"), second.found("ada grace")) == ([("name", "Ada", 1)], [("name", "Grace", 1)])

    written = path.read_bytes()
    with open_database(f"sqlite:///{tmp_path}/data.db") as database:
        collecting = asyncio.create_task(profiled(database, tmp_path))
        await asyncio.sleep(0)
        collecting.cancel()
        await asyncio.wait([collecting])
        plan = plan_profile(second.catalog, second.guard.policy)
        (tmp_path / "data.db").unlink()
        with pytest.raises(DatabaseUnavailable):
            await collect.collect(database, plan, path)
    assert path.read_bytes() == written
    assert not list(tmp_path.glob("*.partial"))


async def test_a_file_that_cannot_be_read_or_written_names_the_fix(tmp_path):
    await profiled_script("CREATE TABLE t (name TEXT)", tmp_path)
    path = tmp_path / "profile.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(SetupError, match=r"its format is 99.*rolesql profile"):
        Profile.load(path)
    path.write_text("half a file")
    with pytest.raises(SetupError, match="rolesql profile"):
        Profile.load(path)
    with open_database(f"sqlite:///{tmp_path}/data.db") as database, pytest.raises(SetupError, match="Set `profiles`"):
        await profiled(database, path)
