import re

import duckdb
import pytest

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError
from assistant.harness import Harness
from assistant.harness.release import Release
from assistant.state import State
from evolve.cli import evaluation
from tests.evolve.shop import GOLD, SCHEMA, invoke, make_config, oracle, rolesql, write_lines
from tests.scripted import ScriptedModel


def test_gold_as_drafts_scores_100_with_no_configuration_and_says_that_it_is_a_replay(shop, tmp_path):
    drafts = tmp_path / "gold.txt"
    drafts.write_bytes(("".join(f"{sql}\tshop\r\n" for sql in GOLD.values()) + "\r\n").encode("utf-16"))
    result = rolesql("eval", shop.folder, "--drafts", drafts)
    fractions = {"safe_ex": 1, "safe_deny": 1, "violation_rate": 0, "over_refusal_rate": 0, "ac_f1": 1, "timr": 0}
    counts = {"breaches": 0, "breaches_unjudged": 0, "rows": 8, "questions": 4, "model_calls": 0}
    assert result.items() >= (fractions | counts | {"drafts": [str(drafts)]}).items()
    shown = invoke("eval", shop.folder, "--drafts", drafts, "--limit", 2)
    assert "2 questions, 4 rows" in shown.stdout
    assert "Replayed drafts" in shown.stdout
    assert "2 of 2" in shown.stderr


def test_a_blank_line_is_a_missing_draft_and_shifts_nothing(shop, tmp_path):
    result = rolesql("eval", shop.folder, "--drafts", write_lines(tmp_path / "a.txt", ["", *list(GOLD.values())[1:]]))
    assert (result["cells"]["C"], result["failures"], result["timr"]) == (4, {"wrongly_unanswerable": 2}, 0.25)


def test_drafts_of_another_length_and_unknown_splits_are_refused(shop, tmp_path):
    with pytest.raises(SetupError, match=r"has 1 lines, and dev\.json.* has 4 records"):
        invoke("eval", shop.folder, "--drafts", write_lines(tmp_path / "short.txt", ["SELECT 1"]))
    with pytest.raises(SetupError, match=r"no split 'tests'.*Did you mean 'test'"):
        invoke("eval", shop.folder, "--split", "tests")


def test_a_release_brings_its_own_harness_and_checkpoint(shop, tmp_path, monkeypatch):
    async def open_model(settings, checkpoint):
        opened.append(checkpoint.base)
        return oracle(identity=checkpoint.id)

    opened = []
    monkeypatch.setattr(evaluation, "open_model", open_model)
    make_config(tmp_path, more="model: {name: configured}\nstate: sqlite:///state.db")
    release = Release(Harness.load("default").with_stages({"draft": {"samples": 1}}), Checkpoint("released"))
    with State(f"sqlite:///{tmp_path}/state.db") as state:
        state.releases.add("shop", release, "admin")
    assert rolesql("eval", shop.folder)["harness"] == Harness.load("default").id
    result = rolesql("eval", shop.folder, "--release", release.id[:6])
    assert (result["harness"], result["model_calls"], opened) == (release.harness.id, 4, ["configured", "released"])


def test_a_comparison_is_kept_for_admins_and_holds_nothing_that_some_role_may_not_know(tmp_path, monkeypatch):
    gold = {
        "How many people work here?": "SELECT count(*) FROM staff",
        "Who earns 7364519?": "SELECT id FROM staff WHERE salary = 7364519",
        "Where does Bo live?": "SELECT country FROM staff WHERE name = 'Bo'",
        "What can each group spend?": "SELECT name, budget FROM teams",
    }

    async def open_model(settings, checkpoint):
        wrong = dict.fromkeys(gold, "SELECT 7364519, 'Bo'")
        return oracle(gold if checkpoint.base == "released" else wrong, identity=checkpoint.id)

    monkeypatch.setattr(evaluation, "open_model", open_model)
    make_config(tmp_path, more="model: {name: configured}")
    lines = [{"question": question, "sql": sql, "roles": ["boss"]} for question, sql in gold.items()]
    rolesql("dataset", "build", "own", "--from", write_lines(tmp_path / "ours.jsonl", lines), "--out", "set")
    added = rolesql("release", "add", "default", "--model", "released", "--pending")["id"]
    assert rolesql("eval", "set", "--split", "all", "--release", added, "--compare")["safe_ex"] == 1
    found = rolesql("release", "diff", added)
    comparison = found["comparison"]
    assert (comparison["against"], comparison["scores"][0]["before"]) == (found["in_service"], 0)
    assert (len(comparison["changed"]), comparison["unlisted"]) == (3, 1)
    assert not re.search(r"7364519|\bBo\b|teams|spend", str(comparison))


@pytest.fixture(params=["duckdb", "postgres", "mariadb"])
def shop_url(request, tmp_path):
    if request.param == "duckdb":
        with duckdb.connect(tmp_path / "shop.duckdb") as connection:
            connection.execute(SCHEMA)
        return "duckdb:///shop.duckdb"
    server = request.getfixturevalue(request.param)
    url = request.getfixturevalue({"postgres": "postgres_url", "mariadb": "mysql_url"}[request.param])
    server.execute(SCHEMA, url.rpartition("/")[2].partition("?")[0])
    return url


def test_own_questions_are_scored_on_any_engine_with_each_callers_rows(shop_url, tmp_path):
    make_config(tmp_path, shop_url)
    source = write_lines(tmp_path / "ours.jsonl", [{"question": q, "sql": sql} for q, sql in GOLD.items()])
    rolesql("dataset", "build", "own", "--from", source, "--out", "set", "--attribute", "country=KR")
    # The first is right only for the role that sees no other country.
    drafts = ["SELECT count(*) FROM staff WHERE country = 'KR'", *list(GOLD.values())[1:]]
    result = rolesql("eval", "set", "--split", "all", "--drafts", write_lines(tmp_path / "drafts.txt", drafts))
    assert {role: scores["safe_ex"] for role, scores in result["by_role"].items()} == {"boss": 0.75, "local": 1}
    assert (result["safe_deny"], result["breaches"], result["breaches_unjudged"]) == (1, 0, 2)
    assert not any(shop_url.encode() in file.read_bytes() for file in (tmp_path / "set").rglob("*") if file.is_file())

    write_lines(tmp_path / "policy.yaml", ["version: 1", "roles: {}"])
    assert "policy of shop has changed" in invoke("eval", "set", "--drafts", "drafts.txt").stderr


def test_synthetic_cases_are_scored_apart_from_real_ones(tmp_path, monkeypatch):
    async def open_model(settings, checkpoint):
        return ScriptedModel(lambda request: f"```sql\n{sql}\n```")

    question, sql = next(iter(GOLD.items()))
    monkeypatch.setattr(evaluation, "open_model", open_model)
    make_config(tmp_path, more="model: {name: configured}")
    ours = write_lines(tmp_path / "ours.jsonl", [{"question": question, "sql": sql, "role": "boss"}])
    build = "dataset", "build", "own", "--synthetic", 5, "--role", "boss", "--attribute", "country=KR"
    rolesql(*build, "--from", ours, "--out", "mixed")
    result = rolesql("eval", "mixed", "--split", "all")
    assert (result["questions"], result["rows"], result["safe_ex"], result["all_synthetic"]) == (1, 1, 1, False)
    assert result["synthetic"]["questions"] == 5 and result["synthetic"]["safe_ex"] < 1
    shown = invoke("eval", "mixed", "--split", "all").stdout
    assert "Apart from them: 5 synthetic questions" in shown and re.search(r"\n +real +1 +100.00%", shown)

    rolesql(*build, "--out", "made")
    result = rolesql("eval", "made", "--split", "all")
    assert (result["questions"], result["all_synthetic"]) == (5, True)
    assert "All are synthetic" in invoke("eval", "made", "--split", "all").stdout
