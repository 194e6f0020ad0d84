"""Cells that a caller may not read have no effect on anything that a server shows or sends for that caller."""

import asyncio
import logging
import re
from dataclasses import replace

import pytest

from assistant.errors import RolesqlError
from assistant.harness import Harness
from assistant.service.profiles.file import ProfileFile
from assistant.v1 import policy_pb2, policy_pb2_grpc
from policy import Policy
from tests.assistant.harness.conftest import embedding_model  # noqa: F401
from tests.assistant.server.installation import Installation

POLICY = """\
version: 1
hidden: [layoffs, patients.risk]
roles:
  doctor:
    tables: {"*": "*", layoffs: "*", patients: [id, ward, diagnosis, alias, risk]}
  nurse:
    tables:
      wards: "*"
      patients: {columns: [id, ward, alias], masks: {alias: redact}}
      visits: {columns: "*", rows: "id = 1"}
      drugs: "*"
"""
REVOKED = POLICY.replace('      drugs: "*"\n', "")
SCHEMA = """
CREATE TABLE wards (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE patients (id INTEGER PRIMARY KEY, ward INT REFERENCES wards, diagnosis TEXT, alias TEXT, risk TEXT);
CREATE TABLE visits (id INTEGER PRIMARY KEY, purpose TEXT, day TEXT, fee INT);
CREATE TABLE layoffs (cause TEXT);
CREATE TABLE drugs (brand TEXT);
INSERT INTO wards VALUES (1, 'Maternity'), (2, 'Surgery');
INSERT INTO patients (id, ward) VALUES (1, 1), (2, 2);
INSERT INTO visits VALUES (1, 'Checkup', '2040-01-01', 10);
"""
MARKED = """
UPDATE patients SET diagnosis = 'Influenza Qz1', alias = 'Falcon Qz2', risk = 'Severe Qz3';
INSERT INTO visits VALUES (2, 'Transplant Qz4', '2031-07-19', 864201);
INSERT INTO layoffs VALUES ('Merger Qz5');
INSERT INTO drugs VALUES ('Aspirin Qz6');
"""
MARKERS = re.compile("Qz[1-6]|2031|864201")
DRAFTS = {
    "Which patients in Surgery have Influenza?": "SELECT id FROM patients WHERE diagnosis = 'influenza'",
    "Whose alias is Falcon?": "SELECT id FROM patients WHERE alias = 'falcon'",
    "Who is Severe?": "SELECT id FROM patients WHERE risk = 'severe'",
    "Which visits were for a Transplant?": "SELECT id FROM visits WHERE purpose = 'transplant'",
    "On which day in 2026 was a fee over 5?": "SELECT json(purpose) FROM visits",
    "Was there a Merger?": "SELECT name FROM wards WHERE name = 'merger'",
    "Do we stock the brand Aspirin?": "SELECT brand FROM drugs",
    "독감 환자는 몇 명이야?": "SELECT count(*) FROM patients",
}


async def observe(folder, script, caplog, schema_tokens):
    """All that the doctor sees, and then the nurse, whose grant of `drugs` is revoked after the profile was made."""
    folder.mkdir()
    site = Installation(folder)
    site.alter(SCHEMA + script)
    site.policy.write_text(POLICY)
    stages = {"link": {"schema_tokens": schema_tokens}, "draft": {"samples": 1}}
    Harness.load("default").with_stages(stages).save(folder / "harness")
    site.configure(model={"name": "scripted", "harness": str(folder / "harness")})
    site.model.script = lambda request: next(sql for key, sql in DRAFTS.items() if key in request.messages[1].content)
    await asyncio.to_thread(ProfileFile.of(site.config, "company").refresh, Policy.from_yaml(POLICY))

    async with site.client() as client:

        async def seen_by(role, questions=DRAFTS):
            site.model.requests.clear()
            caplog.clear()
            replies = []
            for question in questions:
                try:
                    replies.append(replace(await client.ask(question, roles=[role], execute=True), request_id=""))
                except RolesqlError as error:
                    replies.append(error)
            logged = [(record.getMessage(), getattr(record, "fields", {})) for record in caplog.records]
            return repr((site.model.requests, replies)), repr(logged)

        doctor, _ = await seen_by("doctor")
        granted, _ = await seen_by("nurse", ["Do we stock the brand Aspirin?"])
        request = policy_pb2.UpdatePolicyRequest(text=REVOKED, force=True)
        await policy_pb2_grpc.PolicyServiceStub(client.channel).UpdatePolicy(request)
        return doctor, granted, *await seen_by("nurse")


@pytest.mark.model
@pytest.mark.parametrize("schema_tokens", [5500, 110], ids=["whole schema", "chosen tables"])
async def test_unreadable_cells_reach_nothing_and_change_nothing(embedding_model, tmp_path, caplog, schema_tokens):  # noqa: F811
    caplog.set_level(logging.DEBUG)
    doctor, granted, nurse, log = await observe(tmp_path / "marked", MARKED, caplog, schema_tokens)
    prompts = re.findall(r"How values are stored:.*?\\n\\n", doctor)
    assert len(set(MARKERS.findall(str(prompts)))) == 8
    assert "drugs.brand: 'Aspirin Qz6'" in granted.replace("\\'", "'")
    assert "wards.name" in nurse
    assert MARKERS.findall(nurse + log) == []
    assert (await observe(tmp_path / "plain", "", caplog, schema_tokens))[2] == nurse
