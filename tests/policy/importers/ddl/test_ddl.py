"""A catalog read from a real dump is the catalog of the database that was dumped."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import pytest

from assistant.databases import open_database
from policy import Catalog, ForeignKey, PolicyError

COMMON = """
CREATE TABLE teams (id INTEGER, season INTEGER, name VARCHAR(40) DEFAULT 'a;b', PRIMARY KEY (id, season));
CREATE TABLE players (id INTEGER PRIMARY KEY, team INTEGER, season INTEGER, 이름 TEXT,
    fee DECIMAL(8, 2) CHECK (fee > 0),
    FOREIGN KEY (team, season) REFERENCES teams (id, season));
CREATE INDEX by_fee ON players (fee);
CREATE TABLE kits (shirt INTEGER UNIQUE, a INTEGER, b INTEGER, c VARCHAR(9), CONSTRAINT pair UNIQUE (b, a));
CREATE UNIQUE INDEX by_c ON kits (c DESC);
CREATE VIEW squad AS SELECT p.*, t.name AS team_name FROM players p JOIN teams t ON t.id = p.team;
CREATE VIEW sizes (team, size) AS SELECT team, COUNT(*) FROM squad GROUP BY team;
INSERT INTO teams VALUES (1, 2020, 'it''s; CREATE TABLE x (');
"""
POSTGRES = """
CREATE SCHEMA "Front Office";
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE TABLE "Front Office"."Staff" (id SERIAL PRIMARY KEY, "Full ""Name"" " TEXT COLLATE "C", key mood[], index INT,
    at TIMESTAMP(3) WITH TIME ZONE NOT NULL, twice INT GENERATED ALWAYS AS (index * 2) STORED,
    boss INT REFERENCES players);
CREATE DOMAIN word AS VARCHAR(9) COLLATE "C"; CREATE DOMAIN words AS word[]; CREATE DOMAIN temper AS mood NOT NULL;
ALTER TYPE mood ADD VALUE 'it''s flat' BEFORE 'down'; ALTER TYPE mood RENAME VALUE 'up' TO 'high';
CREATE TABLE typed (a word, b words, c temper, d temper[], e INT);
CREATE UNIQUE INDEX some_rows ON typed (a) WHERE e > 0; CREATE UNIQUE INDEX ON typed (e, lower(a));
CREATE UNIQUE INDEX ON typed (c) INCLUDE (e); CREATE UNIQUE INDEX gone ON typed (e); DROP INDEX gone;
CREATE TABLE heirs (extra INT) INHERITS (teams);
CREATE MATERIALIZED VIEW totals AS SELECT SUM(fee), MAX(id)::text FROM players;
CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN CREATE TABLE ghost (a INT); RETURN NEW; END $f$;
CREATE TRIGGER t BEFORE INSERT ON players FOR EACH ROW EXECUTE FUNCTION noop();
COMMENT ON TABLE teams IS 'One a season'; COMMENT ON COLUMN players.fee IS 'It''s in won';
ALTER TABLE teams ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON teams USING (id > 0); GRANT SELECT ON teams TO PUBLIC;
"""
MYSQL = r"""
CREATE TABLE `Front ``Office` (`key` INT UNSIGNED AUTO_INCREMENT PRIMARY KEY COMMENT 'It\'s first',
    kind ENUM('a', 'b)') CHARACTER SET latin1, body TEXT, FULLTEXT KEY f (body), KEY (body(9))) COMMENT 'Desk';
CREATE TRIGGER t BEFORE INSERT ON players FOR EACH ROW BEGIN SET NEW.fee = 1; SET NEW.team = 1; END;
CREATE PROCEDURE p() BEGIN SELECT 1; CREATE TABLE ghost (a INT); END;
"""
SQLITE = """
CREATE TABLE [Front Office] (id INTEGER PRIMARY KEY AUTOINCREMENT, 'quoted', `key` UNSIGNED BIG INT,
    boss REFERENCES PLAYERS);
CREATE UNIQUE INDEX some_rows ON kits (a) WHERE b > 0; CREATE UNIQUE INDEX computed ON kits (b, a + 1);
CREATE TABLE lean (a TEXT, PRIMARY KEY (a COLLATE NOCASE DESC)) WITHOUT ROWID;
CREATE TRIGGER t AFTER INSERT ON players BEGIN UPDATE teams SET name = 'x'; DELETE FROM lean; END;
"""


def shape(catalog: Catalog) -> dict:
    return {
        catalog.label(table): (
            [(column.name, column.comment, column.labels) for column in table.columns],
            table.primary_key,
            table.unique_keys,
            set(table.foreign_keys),
            table.comment,
            table.is_view,
        )
        for table in catalog.tables
    }


def live(url: str) -> dict:
    with open_database(url) as database:
        return shape(database.catalog())


def dump(program: str, *arguments: object) -> str:
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, check=True, encoding="utf-8").stdout


def test_pg_dump(postgres, postgres_url):
    name = postgres_url.rpartition("/")[2]
    postgres.execute(COMMON + POSTGRES, name)
    expected = live(postgres_url)
    assert shape(Catalog.from_ddl(COMMON + POSTGRES, "postgres")) == expected
    for options in ([], ["--schema-only", "--clean", "--create", "--quote-all-identifiers"]):
        ddl = dump("pg_dump", "-h", "127.0.0.1", "-p", postgres.port, "-U", "postgres", *options, name)
        assert shape(Catalog.from_ddl(ddl, "postgres")) == expected
    with open_database(postgres_url) as database:
        for catalog in (database.catalog(), Catalog.from_ddl(ddl, "postgres")):
            word, words, temper, tempers, _ = catalog.table("typed").columns
            assert (word.base_type, word.collation, word.holds_text) == ("character varying(9)", "C", True)
            assert (words.base_type, words.holds_text) == ("character varying(9)[]", False)
            assert temper.labels == tempers.labels == ("high", "it's flat", "down")
            assert catalog.table("typed").unique_keys == (("c",),)
            assert catalog.table("kits").unique_keys == (("b", "a"), ("c",), ("shirt",))


def test_mariadb_dump(mariadb, mysql_url):
    name = mysql_url.rpartition("/")[2]
    mariadb.execute(COMMON + MYSQL, name)
    ddl = dump("mariadb-dump", "--no-defaults", "-h127.0.0.1", f"-P{mariadb.port}", "-uroot", "-R", "--databases", name)
    assert shape(Catalog.from_ddl(ddl, "mysql")) == live(mysql_url)


def test_sqlite_dump(tmp_path):
    with closing(sqlite3.connect(tmp_path / "d.db")) as connection:
        connection.executescript(COMMON + SQLITE)
        ddl = "\n".join(connection.iterdump())
    assert shape(Catalog.from_ddl(ddl, "sqlite")) == live(f"sqlite:///{tmp_path}/d.db")


def test_duckdb_export(tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as connection:
        connection.execute(f"{COMMON} CREATE SCHEMA s; CREATE TABLE s.t (a STRUCT(b INT, c TEXT)[], m MAP(INT, INT))")
        connection.execute("CREATE TYPE mood AS ENUM ('up', 'it''s'); CREATE TABLE typed (a mood, b ENUM('x')[])")
        connection.execute(f"EXPORT DATABASE '{tmp_path}/out'")
    ddl = (tmp_path / "out/schema.sql").read_text(encoding="utf-8")
    assert shape(Catalog.from_ddl(ddl, "duckdb")) == live(f"duckdb:///{tmp_path}/d.duckdb")


def test_migrations_are_replayed():
    catalog = Catalog.from_ddl(
        """\ufeffCREATE TABLE A (Id INT PRIMARY KEY, Old TEXT, gone INT);\r
        CREATE TABLE IF NOT EXISTS a (other INT); CREATE TEMP TABLE scratch (a INT); /* a /* nested */ comment; */
        CREATE TABLE b (a_id INT REFERENCES a); CREATE TABLE c (LIKE b); CREATE TABLE d AS SELECT old FROM a;
        ALTER TABLE a ADD COLUMN added DATE, DROP COLUMN gone, ALTER old TYPE VARCHAR(9) USING old;
        ALTER TABLE a RENAME id TO key; ALTER TABLE a RENAME TO z; DROP TABLE IF EXISTS c, nonesuch CASCADE;""",
        "postgres",
        schema="Shop",
    )
    assert [table.key for table in catalog.tables] == [("Shop", "z"), ("Shop", "b"), ("Shop", "d")]
    assert [(c.name, c.type) for c in catalog.table("z").columns] == [
        ("key", "INT"),
        ("old", "VARCHAR(9)"),
        ("added", "DATE"),
    ]
    assert catalog.table("b").foreign_keys == (ForeignKey(("a_id",), "Shop", "z", ("key",)),)


def test_mysql_migrations_are_replayed():
    ddl = """CREATE TABLE t (a INT, b INT, KEY k (a)); RENAME TABLE t TO u;
        ALTER TABLE u ADD c INT AFTER a, CHANGE b d TEXT COMMENT "new",
            DROP INDEX k, ADD PRIMARY KEY (a), MODIFY a DATE"""
    table = Catalog.from_ddl(ddl, "mysql").table("u")
    assert [(c.name, c.type, c.comment) for c in table.columns] == [
        ("a", "DATE", ""),
        ("c", "INT", ""),
        ("d", "TEXT", "new"),
    ]
    assert table.primary_key == ("a",)


@pytest.mark.parametrize(
    ("ddl", "message"),
    [
        ("CREAT TABLE t (a INT)", "line 1: 'CREAT' starts no statement"),
        ("CREATE TABLE t (a INT)\nCREATE TABLE u (a INT)", "line 2: a semicolon is missing"),
        ("\nCREATE TABLE t (a INT", "line 2: a bracket that opens here"),
        ("CREATE TABLE t (a TEXT DEFAULT 'x)", "a quote that opens here"),
        ("CREATE TABLE t (a INT, A INT)", "column 'a' twice"),
        ("CREATE TABLE t (a INT); CREATE TABLE t (b INT)", "created twice"),
        ("CREATE TABLE `t` (a INT)", "that it is postgres SQL"),
        ("ALTER TABLE t ADD a INT", "has not been created"),
    ],
)
def test_bad_ddl_gets_its_line_and_cause(ddl, message):
    with pytest.raises(PolicyError, match=message):
        Catalog.from_ddl(ddl, "postgres")


def test_an_unknown_dialect_gets_the_nearest():
    with pytest.raises(PolicyError, match="Did you mean 'postgres'"):
        Catalog.from_ddl("", "postgresql")
