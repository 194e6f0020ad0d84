"""Retrieval by meaning, with the real embedding model."""

import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from assistant.harness import Notes, Toolbox
from assistant.harness.retrieval import embeddings, encoder
from assistant.harness.retrieval.embeddings import Embeddings
from assistant.harness.retrieval.prepare import embed_profile
from assistant.harness.retrieval.ranking import mentioned, similar

pytestmark = pytest.mark.model

COUNT = "SELECT count(*) FROM shopper"
EVERYTHING = "version: 1\nroles: {staff: {tables: {'*': '*'}}}"
SHOP = """
CREATE TABLE shopper (id INTEGER PRIMARY KEY, country TEXT);
CREATE TABLE article (id INTEGER PRIMARY KEY, kind TEXT);
CREATE TABLE vendor (id INTEGER PRIMARY KEY, founded INT);
INSERT INTO shopper (country) VALUES
    ('United States'), ('Germany'), ('Japan'), ('Brazil'), ('Kenya'), ('India'), ('Norway'), ('Chile');
INSERT INTO article (kind) VALUES
    ('Helmets'), ('Gloves'), ('Bikes'), ('Pumps'), ('Bottles'), ('Locks'), ('Socks'), ('Lights');
"""
OTHERS = "airport building calendar doctor engine forest galaxy harbour island journal kitchen lesson"


def stored_vectors(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM vectors").fetchone()[0]


def test_the_encoder_agrees_with_the_publishers_model(embedding_model):
    """The figures are those of `transformers.AutoModel` in float32."""
    vectors = encoder.load_encoder().encode(["Which suppliers deliver late?", "vendor", "미국에 사는 고객 ☃", "USA"])
    assert [float(cosine) for cosine in vectors[1:] @ vectors[0]] == pytest.approx([0.7197, 0.6251, 0.5725], abs=0.002)
    assert encoder.load_encoder().encode(["", "\ud800", "long " * 5000]).shape == (3, encoder.WIDTH)


async def test_tables_and_values_are_found_by_meaning_and_across_languages(embedding_model, company_from, tmp_path):
    filler = "".join(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, size INT);" for name in OTHERS.split())
    shop = await company_from(SHOP + filler, EVERYTHING).profiled(tmp_path)
    for question, wanted in {
        "How many suppliers do we have?": "CREATE TABLE vendor",
        "How many live in the USA?": "shopper.country: 'United States'",
        "독일에 사는 사람은 몇 명이야?": "shopper.country: 'Germany'",
        "How many bicycles are there?": "article.kind: 'Bikes'",
    }.items():
        await shop.ask(question, COUNT, stages={"link": {"schema_tokens": 60}})
        assert wanted in shop.prompt, question
        assert shop.prompt.count("CREATE TABLE") <= 3


async def test_notes_are_ranked_by_words_and_meaning(embedding_model, company):
    tools = Toolbox(None, company.clearance("staff"), None, Notes())
    assert await mentioned(tools, "What were net sales?", ["headcount", "net revenue", "veteran"]) == [1]
    questions = ["How many films are there?", "Which employee has the highest salary?"]
    assert await similar(tools, "Who earns most?", questions) == [1]


async def test_vectors_are_kept_in_a_private_file_and_leave_it_with_their_values(
    embedding_model, company_from, tmp_path, monkeypatch
):
    shop = await company_from(SHOP, EVERYTHING).profiled(tmp_path)
    embed_profile(shop.profile, shop.guard.catalog, Notes())
    path = shop.profile.path.with_suffix(".vectors")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    encoded, encode = [], encoder.Encoder.encode
    monkeypatch.setattr(encoder.Encoder, "encode", lambda self, texts: encoded.extend(texts) or encode(self, texts))
    await shop.ask("USA", COUNT)
    assert "'United States'" in shop.prompt
    assert encoded == ["USA"]

    assert stored_vectors(path) > 16
    list(Embeddings(shop.profile.path).renew(["Germany"]))
    assert stored_vectors(path) == 1


def test_a_damaged_file_is_done_without(embedding_model, tmp_path, caplog):
    (tmp_path / "shop.vectors").write_text("torn " * 100)
    assert Embeddings(tmp_path / "shop.sqlite").compare(["USA"], ["USA"]).item() == pytest.approx(1, abs=0.01)
    assert "Delete it" in caplog.text


def test_a_file_that_is_damaged_past_its_first_page_fails_no_profile(tmp_path, caplog):
    vectors, path = Embeddings(tmp_path / "shop.sqlite"), tmp_path / "shop.vectors"
    list(vectors.renew([]))
    path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\0"))
    assert list(vectors.renew([])) == []
    assert "Delete it" in caplog.text


def test_a_server_does_not_wait_for_embeddings(embedding_model, monkeypatch):
    monkeypatch.setattr(embeddings, "_WAIT_SECONDS", 0.01)
    vectors, downloaded, load = Embeddings(None), threading.Event(), encoder.load_encoder
    monkeypatch.setattr(embeddings, "load_encoder", lambda: downloaded.wait() and load())
    assert vectors.compare(["USA"], ["Germany"], wait=False) is None
    downloaded.set()
    assert vectors.compare(["USA"], ["Germany"]).shape == (1, 1)


async def test_without_the_model_words_still_work_and_one_line_says_so(company_from, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv(encoder.VARIABLE, str(tmp_path / "missing"))
    shop = await company_from(SHOP, EVERYTHING).profiled(tmp_path)
    embed_profile(shop.profile, shop.guard.catalog, Notes())
    for _ in range(2):
        await shop.ask("How many helmets?", COUNT)
        assert "article.kind: 'Helmets'" in shop.prompt
    (record,) = caplog.records
    assert "found by their words only" in record.message
