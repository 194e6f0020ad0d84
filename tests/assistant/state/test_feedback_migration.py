from datetime import UTC, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import insert, make_url, text

from assistant.state import AuditRecord, State, migrations
from assistant.state.audit import write_records
from assistant.state.tables import feedback
from tests.assistant.state.test_store import connect

SENT = {
    "time": datetime(2026, 3, 14, tzinfo=UTC),
    "caller": "user:ada",
    "database": "company",
    "roles": ["hr"],
    "attributes": {"dept": 1},
    "question": "Since Ada has flu, what is her salary?",
    "query": "SELECT 1",
    "helpful": True,
    "comment": "고마워요",
    "correction": "",
    "status": "accepted",
    "reviewer": "user:root",
}


def test_feedback_of_a_0002_store_is_kept_whole_and_its_wording_is_not_passed(url):
    if url.startswith("sqlite"):
        Path(make_url(url).database).parent.mkdir()
    with connect(url) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0002")
        write_records(connection, AuditRecord("ask", "user:ada", "answered", request_id="kept", revision=7))
        connection.execute(insert(feedback), [SENT | {"request_id": name} for name in ("pruned", "kept")])
        assert "turns" not in connection.execute(text("SELECT * FROM feedback")).mappings().first()

    with State(url) as state:
        kept, pruned = state.feedback.search()
        assert vars(kept).items() >= SENT.items() <= vars(pruned).items()
        assert (kept.revision, pruned.revision) == (7, 0)
        assert (kept.turns, kept.asked_at, kept.wording, kept.passed_by) == ([], None, [], "")
        assert state.feedback.in_force("company") == [kept]
        assert state.feedback.pass_wording(kept.id, "user:root", ["What does she earn?"]).passed_by == "user:root"
