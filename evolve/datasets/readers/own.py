"""A customer's own questions and SQL, against the databases and policies of rolesql.yaml."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from assistant.config import load_config
from assistant.errors import BadRequest, NotFound
from evolve.datasets.dataset import SPLITS, Expected, today
from evolve.datasets.enforced import enforced_policy
from evolve.datasets.records import SourceRecord, read_records
from evolve.datasets.source import DatasetSource, SourceDatabase, SourceQuestion
from evolve.datasets.splits import unknown_split
from policy.nearest import suggestion

_REQUIRED = {"question": ("input",), "sql": ("query", "gold_sql")}
_OPTIONAL = {
    "roles": ("role",),
    "attributes": (),
    "date": ("now",),
    "hint": ("evidence",),
    "database": ("db_id",),
    "split": (),
    "expect": (),
}
_EXPECTED: dict[str, Expected] = {"unanswerable": "unanswerable", "unclear": "unclear", "ambiguous": "unclear"}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?(?=$|[ T])")


def read_own(path: Path, config_path: Path, database: str | None, attributes: Mapping[str, Any]) -> DatasetSource:
    """`database` and `attributes` stand for the records that give none."""
    config = load_config(config_path)
    records = read_records(path, _REQUIRED, _OPTIONAL)
    entries, origins = [], {}
    for record in records:
        try:
            name, settings = config.database(record.text("database") or database)
        except (BadRequest, NotFound) as error:
            raise record.error(str(error)) from None
        if name not in origins:
            origins[name] = SourceDatabase(
                settings.url, policy=enforced_policy(config, name), time_zone=settings.time_zone
            )
        if (split := record.text("split").lower()) and split not in SPLITS:
            raise record.error(unknown_split(split))
        sql, expect = _gold(record)
        entry = SourceQuestion(
            record,
            name,
            record.text("question"),
            sql,
            expect=expect,
            hint=record.text("hint"),
            now=_now(record, ZoneInfo(settings.time_zone)),
            split=split,
            roles=_roles(record),
            attributes={**attributes, **_attributes(record)},
        )
        entries.append(entry)
    known = _REQUIRED | _OPTIONAL
    ignored = sorted({name for record in records for name in record.fields} - known.keys())
    warnings = tuple(f"The field {name!r} is not used.{suggestion(name, known)}" for name in ignored)
    return DatasetSource("own", entries, origins, config_path.resolve(), warnings)


def _gold(record: SourceRecord) -> tuple[str, Expected | None]:
    """The SQL, or what is expected in its place."""
    sql, expect = record.text("sql"), record.text("expect").casefold()
    if expect in ("", "answered"):
        return sql, None
    if expect not in _EXPECTED:
        raise record.error(
            f"expect must be unanswerable, unclear or empty, and is {expect[:40]!r}.{suggestion(expect, _EXPECTED)}"
        )
    if sql.casefold() not in ("", "null"):  # as a database writes it into a CSV file
        raise record.error(f"a question that is {expect} has no SQL. Empty either sql or expect.")
    return "", _EXPECTED[expect]


def _roles(record: SourceRecord) -> tuple[str, ...]:
    roles = record.fields.get("roles")
    if not isinstance(roles, list):
        text = record.text("roles")
        roles = record.parsed("roles") if text.startswith("[") else re.split("[,;|]", text)
    return tuple(name for role in roles if (name := str(role).strip()))


def _attributes(record: SourceRecord) -> dict[str, Any]:
    attributes = record.parsed("attributes") or {}
    if not isinstance(attributes, dict):
        raise record.error('attributes must be a JSON object, such as {"country": "KR"}.')
    return attributes


def _now(record: SourceRecord, zone: ZoneInfo) -> datetime:
    """Today, unless the record says. A date with the year last is refused, since it can be read in two ways."""
    text = record.text("date")
    if not text:
        return today(zone)
    try:
        if found := _YEAR_FIRST.match(text):
            text = date(*map(int, found.groups())).isoformat() + text[found.end() :]
        now = datetime.fromisoformat(text)
    except ValueError:
        raise record.error(f"cannot read the date {text[:40]!r}. Write it as 2026-03-31 or 2026-03-31T09:00.") from None
    return now if now.tzinfo else now.replace(tzinfo=zone)
