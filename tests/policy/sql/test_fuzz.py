"""Damaged and spliced statements. ROLESQL_FUZZ_SECONDS makes each dialect run that long, and ROLESQL_SEED anew."""

import os
import re
import time
from collections import Counter
from contextlib import closing
from itertools import count
from random import Random

import pytest

from tests.policy.sql.engines import POLICY, SCHEMA, expect_none
from tests.policy.sql.test_permissions import CASES, variants

SECONDS = float(os.environ.get("ROLESQL_FUZZ_SECONDS", "0"))
SEED = os.environ.get("ROLESQL_SEED", "0")
_QUICK = 400

_PIECE = re.compile(r"""'[^']*'|"[^"]*"|\w+|\S""")
_WITHHELD = ("salary", "national_id", "budget", "email", "payroll", "gross", "employees", "AS salary", "e", "*")
_NOISE = (
    *"'\"`()[]{},.;:*#@$?\\-+!~^%&|<>=\0\n\ufeff\xa0\ud800\u212a\u0661한",
    *("--", "/*", "*/", "/*!", "/*+", "$$", "::", ":=", "->", ":me", "1e", "0x", "''", '""', "E'\\", "U&", "9" * 30),
    *"""AS AT BY ON TO FOR TOP ONLY OVER ROWS FROM WITH INTO APPLY OUTER FETCH FINAL PRIOR START TABLE USING CONNECT
    LATERAL DEFAULT PARTITION PERCENT RETURNING VALUES WINDOW QUALIFY INTERVAL COLLATE FILTER UNNEST""".split(),  # noqa: SIM905
)
_BY_CHANCE = re.compile(r"SAMPLE|rand|uuid|now|current_|localtime|sysdate|clock|_timestamp\(|\bage\b", re.IGNORECASE)
_BLANK_THE_WITHHELD = """UPDATE employees SET salary = NULL, national_id = NULL; UPDATE departments SET budget = NULL;
UPDATE customers SET email = NULL, card_last4 = NULL; DELETE FROM payroll;
UPDATE "Survey Results" SET "Private Note" = NULL, "연봉" = NULL, "RaterId" = NULL"""


def _balanced(random, pieces):
    """The bounds of what a pair of parentheses holds, or of the whole statement."""
    starts, spans = [], [(0, len(pieces))]
    for at, piece in enumerate(pieces):
        if piece == "(":
            starts.append(at + 1)
        elif piece == ")" and starts:
            spans.append((starts.pop(), at))
    return slice(*random.choice(spans))


def damaged(random, corpus):
    pieces = list(random.choice(corpus))
    for _ in range(random.choice((1, 1, 1, 2, 2, 4))):
        other, at = random.choice(corpus), random.randrange(len(pieces) + 1)
        start = random.randrange(len(other))
        match random.randrange(8):
            case 0:
                del pieces[at : at + random.choice((1, 2, 3))]
            case 1:
                pieces[at : at + random.choice((0, 1))] = [random.choice(_NOISE)]
            case 2:
                pieces[at : at + random.choice((0, 1, 2))] = other[start : start + random.choice((1, 2, 4, 8))]
            case 3:  # one name throughout, aliases too
                old, new = random.choice([*filter(str.islower, pieces), ""]), random.choice(_WITHHELD)
                pieces = [new if piece == old and random.random() < 0.8 else piece for piece in pieces]
            case 4:
                pieces[_balanced(random, pieces)] = other[_balanced(random, other)]
            case 5:
                span = _balanced(random, pieces)
                pieces[span] = ["(", *pieces[span], ")"]
            case 6:  # another statement's last clauses
                clauses = [n for n, piece in enumerate(other) if piece in ("WHERE", "GROUP", "ORDER", "JOIN", "UNION")]
                span = _balanced(random, pieces)
                pieces[span] = pieces[span] + other[random.choice(clauses or [len(other)]) :]
            case 7:  # as a subquery, within reach of withheld columns
                pieces = ["SELECT", "(", "SELECT count(*) FROM (", *pieces, ") t", ")", "FROM", "employees", "e"]
    return re.sub(r" ?\. |(?<=[-:<>|!&~=]) (?=[:<>|&=~])", lambda found: found[0].strip(), " ".join(pieces))


@pytest.fixture
def blanked(engine):
    """The database without anything that the analyst may not read."""
    with closing(engine.sibling()) as other:
        other.execute(SCHEMA + _BLANK_THE_WITHHELD)
        yield other


def test_any_text_gets_a_verdict_and_what_is_allowed_reads_nothing_withheld(engine, blanked):
    statements = [case["sql"] for case in CASES if engine.dialect in (case["dialect"], "mysql")]
    corpus = [_PIECE.findall(sql) for sql in (*statements, *(sql for sql, *_ in variants(engine.dialect)))]
    # Columns that the guard knows nothing of, to catch any keyword that the engine takes for a name.
    keywords = {piece.lower() for pieces in corpus for piece in pieces if re.fullmatch("[A-Z_]{2,}", piece)}
    traps = sorted(keywords - {"true", "false", *re.findall("[a-z_]+", SCHEMA)})
    columns = "".join(f', "{name}" INTEGER DEFAULT 7' for name in traps)
    schema = SCHEMA.replace("national_id TEXT", f"national_id TEXT{columns}")
    known = "id, name, dept_id, manager_id, title, hired, salary, national_id"
    engine.execute(schema.replace("INTO employees", f"INTO employees ({known})"))
    guard, other_guard = engine.guard(POLICY), blanked.guard(POLICY)
    errors, counts, deadline = [], Counter(), time.monotonic() + SECONDS
    for number in count():
        if number >= _QUICK and time.monotonic() > deadline:
            break
        sql = damaged(Random(f"{SEED} {number}"), corpus)
        verdict = guard.check(sql, ["analyst"], {"me": 3})
        counts[verdict.outcome] += 1
        if verdict.reason == "internal_error" or verdict.allowed != (verdict.sql is not None):
            errors.append(f"{number}: {sql!r}\n  {verdict}")
        elif verdict.allowed:
            # An app saves `query`, and has it checked again for each viewer.
            if (
                again := guard.check(verdict.query, ["analyst"], {"me": 3})
            ).reads != verdict.reads or not again.allowed:
                errors.append(f"{number}: {sql!r}\n  {verdict.query}\n  {again.message or again.reads}")
            elif not _BY_CHANCE.search(sql) and not (whole := engine.run_briefly(verdict.sql)).error:
                counts["ran"] += 1
                without = blanked.run_briefly(other_guard.check(sql, ["analyst"], {"me": 3}).sql)
                if whole.rows != without.rows and ("ORDER" in sql or sorted(whole.rows) != sorted(without.rows)):
                    errors.append(f"{number}: {sql!r}\n  {verdict.sql}\n  {whole}\n  {without}")
    print(engine.dialect, number, dict(counts))
    expect_none(errors)
    assert min(counts[kind] for kind in ("ran", "denied", "invalid")) > number / 50
