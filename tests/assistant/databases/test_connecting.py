import asyncio
import shutil
import socket
import subprocess
import sys
import traceback
from urllib.parse import quote

import pytest

from assistant.databases import QueryError, open_database
from assistant.errors import RolesqlError, SetupError, Unavailable
from tests.assistant.databases.conftest import on
from tests.certificates import certify
from tests.servers import free_port

PASSWORD = "s3cr@t/:#?% 비밀"


@on("postgres", "mysql")
async def test_it_recovers_after_a_restart(instance):
    await instance.database.ping()
    instance.server.restart()
    assert await instance.rows("SELECT 1") == [(1,)]

    sleep = (
        "SELECT pg_sleep(60)" if instance.dialect == "postgres" else "SELECT * FROM (SELECT SLEEP(60)) AS a, seq_1_to_9"
    )
    running = asyncio.create_task(instance.rows(sleep))
    await asyncio.sleep(0.05)
    instance.server.stop()
    try:
        for call in (running, instance.database.ping(), asyncio.to_thread(instance.database.catalog)):
            with pytest.raises(Unavailable, match="Cannot use the database"):
                await call
    finally:
        instance.server.start()
    assert await instance.rows("SELECT 1") == [(1,)]


@on("postgres", "mysql")
async def test_a_login_with_an_odd_password_and_few_rights(instance):
    name = instance.url.rpartition("/")[2]
    instance.execute("CREATE TABLE seen (a INT); CREATE TABLE unseen (a INT)")
    keyword = "PASSWORD" if instance.dialect == "postgres" else "IDENTIFIED BY"
    instance.execute(f"CREATE USER {name} {keyword} '{PASSWORD}'; GRANT SELECT ON seen TO {name}")
    scheme, place = instance.url.partition("://")[0], instance.url.partition("@")[2]
    with open_database(f"{scheme}://{name}:{quote(PASSWORD, safe='')}@{place}") as database:
        assert database.catalog().table("seen")
        with pytest.raises(QueryError, match="not allowed"):
            await database.run("SELECT a FROM unseen", max_rows=1, seconds=60)
    with open_database(f"{scheme}://{name}:s3cr-wrong@{place}") as database, pytest.raises(Unavailable) as caught:
        database.catalog()
    assert "s3cr" not in str(caught.value)
    assert "authentication failed" in str(caught.value) or "Access denied" in str(caught.value)


@on("mysql")
async def test_mysql_checks_the_certificate_as_the_url_asks(instance, monkeypatch):
    server, folder = instance.server, instance.server.folder
    certify(folder, "server", certify(folder, "ca"))
    certify(folder, "stranger")
    ours, other = (f"ssl_ca={folder}/{name}.pem" for name in ("ca", "stranger"))

    async def encrypted(host, options):
        with open_database(f"{instance.url.replace('127.0.0.1', host)}?{options}") as database:
            return bool((await database.run("SHOW STATUS LIKE 'Ssl_cipher'", max_rows=1, seconds=60)).rows[0][1])

    async def refused(host, options):
        with pytest.raises(Unavailable, match="certificate verify failed"):
            await encrypted(host, options)

    command = [*server._serve_command(), f"--ssl-cert={folder}/server.pem", f"--ssl-key={folder}/server.key"]
    try:
        with monkeypatch.context() as patch:
            patch.setattr(server, "_serve_command", lambda: command)
            server.restart()
        for switch in ("", "&ssl_verify_identity=true", "&ssl_disabled=false"):
            assert await encrypted("127.0.0.1", ours + switch)
            await refused("127.0.0.1", other + switch)
            await refused("localhost", ours + switch)
        assert await encrypted("localhost", f"{ours}&ssl_verify_cert=true")
        assert not await encrypted("localhost", "ssl_disabled=true")
        monkeypatch.setenv("SSL_CERT_FILE", f"{folder}/ca.pem")
        assert await encrypted("127.0.0.1", "ssl_verify_identity=true")
        await refused("localhost", "ssl_verify_identity=true")
    finally:
        server.restart()


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "mysql", "mariadb", "mysql+mysqldb", "oracle", ""])
@pytest.mark.parametrize(
    "rest",
    [
        "me:s3cr@PLACE/db",
        "me:a@s3cr@PLACE/db",
        "me:s3cr/db",
        "m/e:s3cr@PLACE/db",
        "/me:s3cr@PLACE/db",
        "me@PLACE/db?password=s3cr",
        "me:s3cr@PLACE/db?nonsense=1",
        "me:s3cr@PLACE/db?ssl=true",
        "me:s3cr@PLACE/db?connect_timeout=soon",
    ],
)
def test_no_failure_shows_the_password(scheme, rest):
    url = f"{scheme}://{rest.replace('PLACE', f'127.0.0.1:{free_port()}')}"
    with pytest.raises(RolesqlError) as caught, open_database(url) as database:
        database.catalog()
    assert "s3cr" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
async def test_a_server_that_never_greets_is_unavailable(scheme, monkeypatch):
    monkeypatch.setattr("assistant.databases.query.CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://me@127.0.0.1:{silent.getsockname()[1]}/db"
        with open_database(url) as database, pytest.raises(Unavailable, match="does not answer"):
            await database.ping()


@pytest.mark.parametrize(
    ("scheme", "driver", "extra"), [("postgresql", "psycopg", "postgres"), ("mysql", "pymysql", "mysql")]
)
def test_a_missing_driver_names_its_extra(scheme, driver, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, f"assistant.databases.engines.{extra}", raising=False)
    with pytest.raises(SetupError, match=rf"pip install '\.\[{extra}\]'"):
        open_database(f"{scheme}://me@127.0.0.1/db")


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
async def test_a_file_is_never_created_and_must_be_a_database(dialect, tmp_path):
    path = tmp_path / "absent.db"
    with open_database(f"{dialect}:///{path}") as database:
        with pytest.raises(Unavailable, match=r"absent\.db: No such file"):
            await database.ping()
        assert not path.exists()
        path.write_text("not a database\n" * 1000)
        with pytest.raises(Unavailable, match="Check that it is a readable"):
            database.catalog()
        with pytest.raises(Unavailable):
            await database.ping()
    for url in (f"{dialect}://", f"{dialect}:///:memory:", f"{dialect}://host/file"):
        with pytest.raises(SetupError, match="names no file"):
            open_database(url)


@on("sqlite", "duckdb")
@pytest.mark.parametrize("name", ["it's 50% #1?.데이터", "main.db", "memory.db"])
async def test_a_replaced_file_is_read_anew_whatever_its_name(instance, tmp_path, name):
    instance.execute("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)")
    path = shutil.copy(tmp_path / "shop.db", tmp_path / name)
    instance.execute("UPDATE t SET a = 2")
    with open_database(f"{instance.dialect}:///{quote(str(path))}") as database:
        assert (await database.run("SELECT a FROM main.t", max_rows=1, seconds=60)).rows == [(1,)]
        (tmp_path / "shop.db").replace(path)
        assert (await database.run("SELECT a FROM main.t", max_rows=1, seconds=60)).rows == [(2,)]


@on("duckdb")
async def test_an_idle_duckdb_file_is_free_for_a_writer(instance, tmp_path, monkeypatch):
    monkeypatch.setattr("assistant.databases.engines.duckdb._LINGER_SECONDS", 0)
    with pytest.raises(QueryError):
        await instance.rows("SELECT a FROM later")
    script = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('CREATE TABLE later AS SELECT 7 AS a')"
    subprocess.run([sys.executable, "-c", script, tmp_path / "shop.db"], check=True)
    assert await instance.rows("SELECT a FROM later") == [(7,)]


@on("duckdb")
async def test_a_servers_probes_do_not_lock_a_duckdb_file_that_has_not_changed(instance, tmp_path):
    async def probe():
        await instance.database.ping()
        return instance.database.catalog().table("later")

    await probe()
    instance.database._engine.close()  # as it does after a second
    await probe()
    script = (
        "import duckdb, sys; c = duckdb.connect(sys.argv[1]); c.execute('CREATE TABLE later (a INT)'); print(); input()"
    )
    command = [sys.executable, "-uc", script, tmp_path / "shop.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        with pytest.raises(Unavailable, match="open for writing"):
            await probe()
        writer.communicate(b"\n")
    assert await probe()


def test_importing_loads_no_driver():
    script = "import sys, assistant.config, assistant.databases; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlalchemy", "duckdb", "psycopg", "pymysql", "torch"} & set(loaded)
