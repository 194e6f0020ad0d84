"""A skill as a file of a harness, and its own examples."""

import re
from pathlib import Path

import pytest

from assistant.errors import SetupError
from assistant.harness import Harness
from assistant.harness.skills import GUIDE
from assistant.harness.skills.examples import try_examples
from assistant.harness.skills.guide import EXAMPLE
from assistant.sandbox.forkserver import MODULES
from tests.assistant.harness.skills.conftest import BARE
from tests.skills import needs_sandbox, skill, with_skills

PAGE = (Path(__file__).parents[4] / "docs/skills.md").read_text("utf-8")


def test_skills_are_part_of_the_id_and_come_back_from_a_folder(tmp_path):
    plain = Harness.load("tool-loop")
    assert plain.id == "967797c2f5451b6d"  # as it was before there were skills
    skilled = with_skills(plain, count_distinct=EXAMPLE, dates=skill("pass", "Mend the date formats."))
    assert len({plain.id, skilled.id, with_skills(skilled, dates=skill("return None")).id}) == 3
    assert skilled.without_skills().id == plain.id
    assert [found.name for found in skilled.find_skills("a date in the wrong format")] == ["dates"]
    assert list(skilled.with_stages({"vote": {}}).skills) == ["count_distinct", "dates"]
    skilled.save(tmp_path)
    assert Harness.load(tmp_path).id == skilled.id
    with pytest.raises(SetupError, match=r"holds skills/dates\.py of another harness"):
        with_skills(plain, count_distinct=EXAMPLE).save(tmp_path)
    with pytest.raises(SetupError, match="Did you mean 'dates'"):
        skilled.skill("date")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_is_read_as_editors_and_file_managers_leave_it(tmp_path, encoding):
    source = EXAMPLE.replace("Ada", "Zoë 김").replace("return None", "return None  # 그대로")
    skilled = with_skills(BARE, a=source)
    skilled.save(tmp_path)
    (tmp_path / "skills/a.py").write_text(source, encoding, newline="\r\n")
    for name in ("._harness.yaml", "prompts/._system.txt", "skills/._a.py"):  # from macOS
        (tmp_path / name).write_bytes(b"\0\5\26\7\377")
    (tmp_path / "skills/.#a.py").symlink_to("ada@host.7")  # while Emacs has it open
    assert Harness.load(tmp_path).id == skilled.id
    skilled.save(tmp_path)


@needs_sandbox
async def test_a_declared_encoding_cannot_turn_a_comment_into_code():
    source = "# coding: raw_unicode_escape\n" + EXAMPLE + "# \\u000araise KeyError\n"
    assert [trial.problem for trial in await try_examples(with_skills(BARE, a=source))] == ["", ""]


def test_reading_a_skill_runs_none_of_it(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert with_skills(BARE, a=f"{EXAMPLE}\n{trap}\n").skills["a"].description.startswith("Count distinct values")
    with pytest.raises(SetupError, match="plain data"):
        with_skills(BARE, a=f"{EXAMPLE}\nKEYS = {trap}\n")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"""Count', 'x = """Count', "begin it with a docstring"),
        ("def revise(", "def repair(", "define one of revise"),
        ("def revise(", "def tool(a, b): pass\ndef revise(", "define one of revise"),
        ("draft, tools)", "draft)", "line 16: it must be revise(question, draft, tools)"),
        ("from sqlglot", "import os\nfrom sqlglot", "line 3: a skill cannot import os"),
        ("from sqlglot", "from . import b\nfrom sqlglot", "cannot import ."),
        ("from sqlglot", "from skills import b\nfrom sqlglot", "imports the skill b, which the harness lacks"),
        ("EXAMPLES", "SAMPLES", "EXAMPLES: Field required"),
        ('"expect": None', '"expected": None', "EXAMPLES[1]['expect']: Field required"),
        ('"draft": "SELECT COUNT(country) FROM singer", "expect": None', '"expect": None', "example 2 must have"),
        ('"Ada"', "b'Ada'", "TABLES['singer'][0]['name']"),
        ('"Ada"', "{[]: 1}", "plain data"),
        ("return None", "return )", "line 18: unmatched"),
        ("return None", "return None  # \u202e", r"line 18: it holds the invisible character '\u202e'"),
        ("return None", "return None  # \x1b[2K", "invisible character"),
        ("return None", "return '\0\ud800'", "invisible character"),
        ("return None", "return '\U000e0131\U000e012f'", r"invisible character '\U000e0131'"),  # selectors hide bytes
        ("return None", "return '\ufe01'", "invisible character"),
        ("return None", "\u3164 = None", "invisible character"),  # a letter, and blank
        ("return None", "tr\u0435e = None", r"line 18: write the name 'tr\u0435e' in ASCII"),
        ("return None", "return f'{draft.\u0455ql}'", "in ASCII"),
        ("return None", "global \u0430", "in ASCII"),
        ("return None", "return " + "-" * 20_000 + "1", "nested too deeply"),
        ("return None", "return 1" + "+1" * 12_000, "nested too deeply"),
        ("return None", "#" * 40_000, "longer than 32 KiB"),
        ("return None", "return None" + "\n" * 1000, "or 1,000 lines"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_malformed_skill_is_refused_with_its_place(old, new, said):
    with pytest.raises(SetupError, match=r"^harness/skills/a\.py") as caught:
        with_skills(BARE, a=EXAMPLE.replace(old, new))
    assert said in str(caught.value)


@pytest.mark.parametrize("name", ["../a", "a/b", "A", "__init__", "a.b", "", "final_answer", "a\n"])
def test_a_name_is_no_path(name):
    with pytest.raises(SetupError, match="name a skill like"):
        with_skills(BARE, **{name: EXAMPLE})


def test_a_library_has_a_size():
    with pytest.raises(SetupError, match="may have 64 skills"):
        Harness({**BARE.files, **{f"skills/a{number}.py": EXAMPLE for number in range(65)}})


@needs_sandbox
async def test_the_manuals_examples_pass():
    stage, tool = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert stage == EXAMPLE and EXAMPLE in GUIDE
    assert all(f"`{name}`" in PAGE for name in MODULES[1:])
    trials = await try_examples(with_skills(BARE, count_distinct=stage, find_value=tool))
    assert [(result.skill, result.problem) for result in trials] == [("count_distinct", "")] * 2 + [("find_value", "")]


@needs_sandbox
@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"different"', '"other"', "it returned None, not 'SELECT COUNT(DISTINCT country) FROM singer'"),
        ("tree.sql(tools.dialect)", "'SELECT age FROM singer'", "which fails: "),
        ("COUNT(DISTINCT country)", "COUNT(DISTINCT age)", "`expect` itself fails"),
        (
            "tree = ",
            "print('so far'); {}[7]; tree = ",
            "it raised KeyError at line 19\nKeyError: 7\nIt printed: so far",
        ),
        ("tree = ", "tools.complete('Well?'); tree = ", "has no more `replies`"),
        ("EXAMPLES", "KEYS = {'singer.band': 'band.id'}\nEXAMPLES", "KEYS names 'singer.band'"),
        ('"name": "Ada"', '"name": "Ada", "NAME": 1', "TABLES makes no database: duplicate column name"),
        ('{"singer":', '{"a\\"); ATTACH \'b\' AS b; --": [{"n": 1}], "singer":', ""),
    ],
)
async def test_a_failed_example_says_why(old, new, problem):
    first, _ = await try_examples(with_skills(BARE, a=EXAMPLE.replace(old, new)), ["a"])
    assert problem in first.problem and first.passed == (not problem)


@needs_sandbox
async def test_examples_have_keys_and_a_model():
    source = """'''Asks the model about a key.'''
TABLES = {"band": [{"id": 1}], "singer": [{"band_id": 1}]}
KEYS = {"singer.band_id": "band.id"}
EXAMPLES = [{"question": "?", "draft": "SELEC", "replies": ["select "], "expect": "SELECT id FROM band"}]
def revise(question, draft, tools):
    (key,) = tools.tables()[1].keys
    return tools.complete(draft.error) + f"{key.references[0]} from {key.table}"
"""
    assert [result.problem for result in await try_examples(with_skills(BARE, a=source))] == [""]
