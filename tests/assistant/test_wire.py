from datetime import UTC, date, datetime
from decimal import Decimal
from ipaddress import ip_interface
from uuid import UUID

import pytest

from assistant.databases.rows import cut
from assistant.errors import BadRequest
from assistant.messages import Ask
from assistant.v1 import assistant_pb2 as pb
from assistant.wire import ask_fields, read_ask, write_rows

VALUES = [
    *(None, -1, 0.1, "이름", b"\xff" * 50, Decimal("1E+40"), UUID(int=7), ip_interface("2001:db8::8a2e:370:7334/64")),
    *(date(2024, 3, 1), datetime(2024, 3, 1, 0, 0, 0, 1, UTC), [1 / 3] * 20, ["\x01😀" * 20], {"a": [UUID(int=7)]}),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_the_byte_cap_bounds_the_message(value):
    """Clients refuse a message of over 4 MiB, which is twice the cap on an answer's rows."""
    kept = cut([], [(value,) * 12] * 500, 500, 20_000, pytest.fail)
    assert kept.truncated
    assert 5000 < pb.AskResponse(rows=write_rows(kept.rows)).ByteSize() < 30_000


def test_a_question_arrives_as_it_was_meant():
    turns = [("Who?", "SELECT 1"), {"query": "SELECT 2", "question": "And?"}]
    sent = Ask("When?", turns=turns, attributes={"days": [date(2026, 1, 31)]})
    came = read_ask(pb.AskRequest(**ask_fields(sent)))
    assert came.turns == (("Who?", "SELECT 1"), ("And?", "SELECT 2"))
    assert came.attributes == {"days": ["2026-01-31"]}


@pytest.mark.parametrize(
    "misfit", [{"turns": ["ab"]}, {"turns": [("Who?", None)]}, {"turns": [{"q": "", "sql": ""}]}, {"now": "2026-01-31"}]
)
def test_what_cannot_travel_is_refused_by_name(misfit):
    with pytest.raises(BadRequest, match=f"`{next(iter(misfit))}`"):
        ask_fields(Ask("When?", **misfit))
