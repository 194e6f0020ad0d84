"""Opening, migrating and losing the store."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect, text
from sqlalchemy.pool import NullPool

from assistant.errors import Conflict, SetupError, Unavailable
from assistant.state import AuditFilter, AuditRecord, Revision, State, migrations, tables
from tests.servers import free_port


def connect(url):
    return create_engine(url, poolclass=NullPool).begin()


def test_the_migrations_make_the_tables_and_a_newer_store_is_refused(url, state):
    with connect(url) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrations.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        for table in tables.metadata.sorted_tables:  # Alembic does not compare these.
            key = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()
        assert context.get_current_revision() == migrations.versions()[-1]
        connection.execute(text(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(SetupError, match="version 9999, from a newer rolesql"):
        State(url)


def test_replicas_may_start_together_on_an_empty_store_whatever_its_defaults(url):
    barrier = Barrier(4)
    if url.startswith("postgresql"):
        with connect(url) as connection:
            for default in ("default_transaction_isolation = 'repeatable read'", "DateStyle = 'SQL, DMY'"):
                connection.execute(text(f"ALTER DATABASE {url.rpartition('/')[2]} SET {default}"))

    def start(number):
        barrier.wait()
        with State(url) as state:
            state.audit.write(AuditRecord("check", f"caller {number}"))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(start, range(4)))
    with State(url) as state:
        assert len(state.audit.search(AuditFilter())) == 4


def test_of_admins_saving_at_once_exactly_one_wins(url, state):
    barrier = Barrier(2)

    def save(store, number, author):
        barrier.wait()
        try:
            return [store.revisions.add(Revision("company", number, author, author))]
        except Conflict:
            return []

    with State(url) as other, ThreadPoolExecutor(2) as threads:
        for number in range(1, 11):
            first, second = threads.map(save, (state, other), (number, number), ("ada", "bo"))
            assert first + second == [state.revisions.latest("company")]
    saved = [(revision.number, revision.author) for revision in state.revisions.history("company")]
    assert [(record.revision, record.caller) for record in state.audit.search(AuditFilter())] == saved
    assert state.revisions.heads() == {"company": 10}


async def test_it_fails_while_postgres_is_down_and_recovers_by_itself(postgres, postgres_url):
    with State(postgres_url) as state:
        await state.audit.append(AuditRecord("check", "before"))
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: state.revisions.heads(), range(20)))  # Fills the pool.
        postgres.stop()
        try:
            with pytest.raises(Unavailable) as raised:
                await state.audit.append(AuditRecord("check", "during"))
        finally:
            postgres.start()
        assert "127.0.0.1" not in str(raised.value)
        await state.audit.append(AuditRecord("check", "after"))
        assert [record.caller for record in state.audit.search(AuditFilter())] == ["after", "before"]


def test_a_store_that_cannot_be_opened_is_explained_without_its_password(tmp_path):
    pytest.importorskip("psycopg")
    (tmp_path / "text").write_text("This is no database, though it is long enough to have a header. " * 9)
    for url, error, message in [
        (f"postgresql://me:secret@127.0.0.1:{free_port()}/state?password=secret", Unavailable, "refused"),
        (f"sqlite:///{tmp_path}/text", Unavailable, "not a database"),
        (f"sqlite:///{tmp_path}/text/state.db", Unavailable, "Check `state`"),
        ("mysql://me:secret@db/state", SetupError, "must be a SQLite file"),
        ("postgresql://me:secret@db:port/state", SetupError, "must be a SQLite file"),
        ("postgresql://me:a@secret@127.0.0.1/state", SetupError, "more than one @"),
        ("sqlite://", SetupError, "must be a SQLite file"),
        ("secret", SetupError, "must be a SQLite file"),
    ]:
        with pytest.raises(error, match=message) as raised:
            State(url)
        assert "secret" not in str(raised.value)


def test_a_current_sqlite_store_is_private_and_opens_without_alembic(tmp_path):
    url = f"sqlite:///{tmp_path}/state.db"
    State(url).close()
    assert (tmp_path / "state.db").stat().st_mode & 0o077 == 0
    script = f"import sys; from assistant.state import State; State({url!r}); sys.exit('alembic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
