import json

import pytest

from assistant.errors import SetupError
from evolve.datasets.records import read_records

QUESTION, SQL = "서울 직원은, 몇 명?", 'SELECT count(*), "a;b" FROM staff'
LINE = json.dumps({"question": QUESTION, "sql": SQL}, ensure_ascii=False)
CELLS = f'"{QUESTION}"|"SELECT count(*), ""a;b"" FROM staff"'
CSV = f"question,sql\n{CELLS.replace('|', ',')}\n"


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_records(tmp_path / name, {"question": (), "sql": ("query",)}, {})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINE),
        ("a.jsonl", f"\ufeff\r\n{LINE}\r\n\r\n"),
        ("a.jsonl", LINE.encode("utf-16")),
        ("a.txt", LINE),
        ("a.json", json.dumps([{"Question": f" {QUESTION} ", "query": SQL}], indent=2)),
        ("a.csv", CSV),
        ("a.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.txt", f"question\tsql\n{CELLS.replace('|', chr(9))}\n".encode("utf-16")),
        ("a.csv", f"sep=;\nQuestion ; SQL\n{CELLS.replace('|', '; ')}\n"),
        ("a.csv", f"Our questions,,\n,,\n,question,query,\n,{CELLS.replace('|', ',')},\n,,,\n,question,query,\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, content):
    assert [(record.text("question"), record.text("sql")) for record in read(tmp_path, name, content)] == [
        (QUESTION, SQL)
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "holds no records"),
        ("a.jsonl", f"{LINE}\n\n{LINE[:-5]}", "line 3: this is not valid JSON"),
        ("a.jsonl", f"{LINE}\n7\n", "line 2: a record must be a JSON object"),
        ("a.jsonl", '{"question": "a", "sql": "b", "sql": "c"}', "'sql' is there twice"),
        ("a.jsonl", '{"question": "a", "sql": "b", "query": "c"}', "sql is given twice"),
        ("a.jsonl", '{"question": "\\ud800", "sql": "b"}', "half a character"),
        ("a.jsonl", '{"question": "a"}', "has 'sql'"),
        ("a.json", f"[{LINE},", "ends in the middle"),
        ("a.csv", "a,b\n1,2\n", "no header line with the columns question and sql"),
        ("a.csv", f"{CSV}Who?,SELECT id, name FROM staff\n", "line 3: more cells than the header"),
        ("a.csv", f'{CSV}Who?,"SELECT id\n', "line 3: this is not valid CSV"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\xff\xfe", "not a text file"),
    ],
)
def test_what_cannot_be_read_in_one_way_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(SetupError, match=message):
        read(tmp_path, name, content)
