"""What each caller learns from a profile, and how a question finds a stored value."""

import asyncio

import pytest

from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.profile.profiles import profiled, profiled_script
from tests.assistant.profile.test_collect import numbers

SCHEMA = """
CREATE TABLE patients (id INTEGER PRIMARY KEY, city TEXT, diagnosis TEXT, email TEXT, ward TEXT,
    shout TEXT AS (upper(diagnosis)));
CREATE TABLE audits (finding TEXT);
CREATE TABLE locked (code TEXT);
CREATE VIEW cases AS SELECT id, lower(diagnosis) AS diagnosis FROM patients;
INSERT INTO patients VALUES (1, 'Seoul', 'withheldflu', 'maskedada', 'A'), (2, 'Lima', 'gout', 'bo', 'filteredward');
INSERT INTO audits VALUES ('hiddenfraud');
INSERT INTO locked VALUES ('nobodyreads');
"""
POLICY = """
version: 1
hidden: [audits]
roles:
  clerk:
    tables:
      "*": {columns: "*", except: [patients.diagnosis, patients.ward, locked], masks: {patients.email: redact}}
  nurse:
    tables:
      patients: {columns: "*", rows: "ward = :ward"}
  doctor:
    inherits: [clerk]
    tables: {patients: "*", audits: "*", cases: "*"}
"""
MARKERS = "withheldflu maskedada filteredward hiddenfraud nobodyreads"


async def test_only_a_caller_who_reads_a_column_whole_learns_of_its_cells(tmp_path):
    learned = await profiled_script(SCHEMA, tmp_path, POLICY)
    text = f"Seoul {MARKERS}"
    assert b"nobodyreads" not in (tmp_path / "profile.sqlite").read_bytes()
    assert all(marker in learned.everything(text, "doctor") for marker in MARKERS.split()[:-1])
    for roles in (["clerk"], ["nurse"], ["clerk", "nurse"]):
        seen = learned.everything(text, *roles, ward="A")
        assert not any(marker in seen.lower() for marker in MARKERS.split())
        assert ("Seoul" in seen) == ("clerk" in roles)
    assert learned.seen_by("nurse", ward="A").table(learned.catalog.table("patients")) is None

    learned.enforce(POLICY.replace('patients: "*", ', "").replace(', cases: "*"', ""))
    assert "withheldflu" not in learned.everything(text, "doctor").lower()


async def test_cells_that_a_caller_cannot_read_change_nothing_that_it_sees(tmp_path):
    text = "Patients in Seoul or Lima with gout"
    before = await profiled_script(SCHEMA, tmp_path, POLICY)
    after = await profiled_script(
        f"""UPDATE patients SET diagnosis = 'Seoul', email = 'Lima', ward = NULL;
        INSERT INTO audits SELECT 'Seoul ' || n FROM {numbers(3)}; INSERT INTO audits VALUES ('Seoul')""",
        tmp_path,
        POLICY,
    )
    assert before.everything(text, "clerk") == after.everything(text, "clerk")
    assert before.everything(text, "doctor") != after.everything(text, "doctor")


async def test_a_key_that_a_reader_cannot_read_does_not_choose_the_sample(tmp_path, monkeypatch):
    for module in ("sampling", "collect"):
        monkeypatch.setattr(f"assistant.profile.{module}.SAMPLE_ROWS", 100)
    policy = 'version: 1\nroles: {clerk: {tables: {people: [age]}}, hr: {tables: {people: "*"}}}'
    script = f"CREATE TABLE people (ssn INTEGER PRIMARY KEY, age INT); INSERT INTO people SELECT n, n FROM {numbers(3)}"
    before = await profiled_script(script, tmp_path, policy)
    after = await profiled_script("UPDATE people SET ssn = ssn * 1000 WHERE ssn > 500", tmp_path, policy)
    assert before.everything("", "clerk") == after.everything("", "clerk")


async def test_a_profile_for_a_release_holds_what_every_role_reads(tmp_path):
    policy = POLICY.replace('{columns: "*", rows: "ward = :ward"}', "[city, diagnosis]")
    learned = await profiled_script(SCHEMA, tmp_path, policy, every_role=True)
    assert [column for (_, column), _ in learned.profile.facts.columns] == ["city"]


async def test_a_name_that_now_stands_for_other_rows_has_no_profile(tmp_path):
    learned = await profiled_script(SCHEMA, tmp_path, POLICY)
    (tmp_path / "later").mkdir()
    changed = SCHEMA.replace("AS diagnosis FROM patients", "AS diagnosis FROM patients WHERE id = 2")
    learned.enforce(POLICY, (await profiled_script(changed.replace("city", "town"), tmp_path / "later")).catalog)
    assert learned.column("cases.diagnosis", "doctor") is None
    assert learned.found("Seoul maskedada", "doctor") == [("email", "maskedada", 1)]


@on("postgres")
async def test_a_child_table_does_not_go_round_its_parent(instance, tmp_path):  # noqa: F811
    instance.execute("""CREATE TABLE pay (who TEXT, amount INT) PARTITION BY LIST (who);
        CREATE TABLE pay_rest PARTITION OF pay DEFAULT; INSERT INTO pay VALUES ('Ada', 9100)""")
    policy = 'version: 1\nroles: {all: {tables: {"*": {columns: "*", except: [pay.amount]}}}}'
    learned = await profiled(instance.database, tmp_path, policy)
    assert [key for key, _ in learned.profile.facts.columns] == [(("public", "pay"), "who")]


LABELS = ["PG-13", "Sci-Fi", "Helmets", "Accessory", "São Paulo", "Straße", "서울", "강남구", "東京", "US", "A", "2013"]
LABELS += ["Mountain-200 Black, 38", "Kite Grocer", "On Hold", "ＡＢＣ", "Łódź", "PG", "Kite Cafe"]


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    rows = ", ".join(f"('{label}')" for label in LABELS)
    script = f"CREATE TABLE t (label TEXT); INSERT INTO t VALUES {rows}"
    return asyncio.run(profiled_script(script, tmp_path_factory.mktemp("labels")))


@pytest.mark.parametrize(
    ("question", "found"),
    [
        ("rated PG13", ["PG-13"]),
        ("PG-13 or PG", ["PG", "PG-13"]),
        ("Kite Grocer's orders", ["Kite Grocer"]),
        ("scifi or sci fi", ["Sci-Fi"]),
        ("Is a helmet one of the accessories?", ["Accessory", "Helmets"]),
        ("SAO PAULO, strasse and Lodz", ["São Paulo", "Straße", "Łódź"]),
        ("서울에서 강남구의 매출은?", ["강남구", "서울"]),
        ("東京の売上", ["東京"]),
        ("sales in the US", ["US"]),
        ("show us a list on it", []),
        ("orders on hold", ["On Hold"]),
        ("abc in 2013", ["ＡＢＣ", "2013"]),
        ("the Mountain-200 for Kite", ["Mountain-200 Black, 38", "Kite Cafe", "Kite Grocer"]),
        ("'); DROP TABLE terms; -- \0 \ud800 %", []),
        ("", []),
    ],
)
def test_a_question_finds_the_value_as_it_is_stored(labels, question, found):
    assert [value for _, value, _ in labels.found(question)] == found


async def test_a_whole_value_is_found_among_the_many_that_share_its_words(tmp_path):
    script = f"CREATE TABLE t (name TEXT); INSERT INTO t SELECT 'Road Bike ' || n FROM {numbers(3)}"
    found = (await profiled_script(script, tmp_path)).found("sales of road bike 777")
    assert found == [("name", "Road Bike 777", 1)]
