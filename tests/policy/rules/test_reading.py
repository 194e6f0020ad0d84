"""Policy files as people save them, and the slips that must never widen a grant."""

import codecs
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from policy import Catalog, Guard, Policy, PolicyError
from policy.files import decode, load_yaml, read_text, validate
from tests.policy.rules.company import guard, policy, readable, rows

KOREAN = "version: 1\n# 주석\nroles:\n  영업:\n    tables:\n      고객: [이름]\n"


@pytest.mark.parametrize(
    "saved",
    [
        KOREAN.encode(),
        codecs.BOM_UTF8 + KOREAN.encode(),
        KOREAN.replace("\n", "\r\n").encode(),
        KOREAN.replace("\n", "\r").encode(),
        KOREAN.rstrip().encode(),
        ("---\n" + KOREAN + "...\n").encode(),
        KOREAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + KOREAN.encode("utf-16-be"),
    ],
    ids=lambda saved: saved[:4].hex(),
)
def test_a_file_reads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "policy.yaml").write_bytes(saved)
    catalog = Catalog.from_ddl("CREATE TABLE 고객 (이름 TEXT, 연봉 INT)", "postgres")
    for source in (saved, read_text(tmp_path / "policy.yaml")):
        assert readable(Guard(catalog, Policy.from_yaml(source)), "영업") == {"고객": ["이름"]}


def test_a_legacy_encoding_is_not_guessed():
    with pytest.raises(PolicyError, match=r"p\.yaml, line 2: .*Save the file as UTF-8"):
        decode(KOREAN.encode("cp949"), "p.yaml")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", [KOREAN, "version: 1"])
def test_utf32_and_unmarked_utf16_get_a_message(text, encoding):
    with pytest.raises(PolicyError, match=r"p\.yaml, line \d+: .*Save the file as UTF-8"):
        decode(text.encode(encoding), "p.yaml")


def test_names_that_yaml_would_take_for_values_stay_names():
    names = ["on", "no", "null", "true", "007", "1.10", "1e3", "2024-01-01", "No."]
    columns = ", ".join(f'"{name}" TEXT' for name in [*names, "secret"])
    found = guard(f"roles: {{no: {{tables: {{on: [{', '.join(names)}]}}}}}}", f'CREATE TABLE "on" ({columns})')
    assert readable(found, "no") == {"on": names}


def test_a_policy_keeps_its_text():
    assert Policy.from_yaml(KOREAN).text == KOREAN


@pytest.mark.parametrize(
    ("grant", "message"),
    [
        ("", "is empty|must be"),
        ("{}", "has no `columns`"),
        ("{rows: id = 1}", "has no `columns`"),
        ("{columns: }", "must be"),
        ('{columns: "*", rows: }', "rows is empty"),
        ('{columns: "*", rows: ""}', "rows is empty"),
        ('{columns: "*", rows: ~}', "rows is empty"),
        ('{columns: "*", rows: [id = 1]}', "must be text"),
        ('{columns: "*", row: id = 1}', "Did you mean 'rows'"),
        ('{columns: "*", rows: id IN (1, 2)}', "unknown key '2\\)'"),
        ('{columns: "*", rows: ! deleted}', "tags are not supported"),
        ('{columns: "*", rows: id = 1, rows: 1 = 1}', "duplicate key 'rows'"),
        ('{columns: "*", exept: [email]}', "Did you mean 'except'"),
        ('{columns: "*", Except: [email]}', "Did you mean 'except'"),
        ('{columns: "*", except: }', "except is empty"),
        ('{columns: "*", except: [tag: personal]}', "tag:NAME, with no space"),
        ('{columns: "*", except: [tag:personal]}', "unknown tag 'personal'"),
        ('{columns: "*", mask: {email: redact}}', "Did you mean 'masks'"),
        ('{columns: "*", masks: }', "masks is empty"),
        ('{columns: "*", masks: [email]}', "must be a mapping"),
        ('{columns: "*", masks: {email: }}', "is empty"),
        ('{columns: "*", masks: {email: null}}', "Did you mean 'nullify'"),
        ('{columns: "*", masks: {email: redacted}}', "Did you mean 'redact'"),
        ('{columns: "*", masks: {email: {sql: }}}', "is empty"),
        ("id, name", "a list such as"),
        ("true", "a list such as"),
        ("*", "needs quotes"),
        ("[*.email]", "needs quotes"),
    ],
)
def test_a_slip_in_a_grant_is_an_error_with_its_line(grant, message):
    with pytest.raises(PolicyError, match=rf"^policy, line 5: .*({message})"):
        policy(f"roles:\n  sales:\n    tables:\n      customers: {grant}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- a", "must be a mapping"),
        ("roles: {}", "has no `version`"),
        ("version: 2\nnovelty: 1", "line 1: version must be 1.*upgrade"),
        ("version: true\nroles: {}", "must be 1"),
        ("version: 1\nroles:\n\ta: {}", "line 3: .*tab"),
        ("version: 1\nroles:\n  a: {}\n  a: {}", "line 4: duplicate key 'a', first on line 3"),
        ("version: 1\nroles: {}\n---\nhidden: [a]", "line 3: a second document"),
        ("version: 1\nroles: {}\nhiden: [a]", "line 3: .*Did you mean 'hidden'"),
        ("version: 1\nroles: {}\nhidden:", "line 3: hidden is empty"),
        ("version: 1\nroles: {}\ntags: {a: [tag:b]}", "cannot hold another tag"),
        ("version: 1\nroles:\n  a: {inherits: [b]}\n  b: {inherits: a}", "inheritance cycle: . -> . -> ."),
        ("version: 1\nroles:\n  staff:\n  b: {inherits: [staf]}", "line 4: .*Did you mean 'staff'"),
        ("version: 1\nroles: &a {b: *a}", "no finished anchor"),
        ("version: 1\nroles: " + "[" * 5000, "nested more than|not valid YAML"),
        ("# who\nversion:\xa01\nroles: {}", "line 2: .*only looks like a space"),
        ("```yaml\nversion: 1\nroles: {}\n```", "line 1: .*Markdown"),
        ("version: 1\0", "control character"),
        ("version: 1\nroles: !!python/object:os.system {}", "tags are not supported"),
        ("version: 1\nroles: {}\ntests: [{roles: [a], sql: x, expect: denied}]", "Did you mean 'deny'"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_malformed_file_gets_its_cause(text, message):
    with pytest.raises(PolicyError, match=message):
        Policy.from_yaml(text)


def test_a_restriction_that_lost_its_indentation_is_not_taken_for_a_table():
    with pytest.raises(PolicyError, match=r"line 7: .*indent"):
        policy("""
            roles:
              sales:
                tables:
                  customers:
                    columns: "*"
                  except: [email]
            """)


FILTERED = "roles:\n  r:\n    tables:\n      customers:\n        columns: [id]\n        %s"


@pytest.mark.parametrize("lines", [[">", "{}", "{}"], [">-", "{}", "{}"], ["{}", "{}"], ['"{}', '{}"']], ids=str)
def test_a_comment_cannot_swallow_the_rest_of_a_folded_filter(lines):
    text = "\n          ".join(lines).format("id > 1 -- not the first", "AND id < 3")
    with pytest.raises(PolicyError, match=r"line 7: .*swallow.*\|"):
        policy(FILTERED % f"rows: {text}")


@pytest.mark.parametrize(
    "lines",
    [
        ["|", "id > 1 -- not the first", "AND id < 3 -- nor the last"],
        [">", "id = 2 -- the second", "", ""],
        [">", "id > 1 AND name <> '--'", "AND id < 3"],
        ["id = 2 -- the second"],
    ],
)
def test_a_comment_that_ends_with_its_line_is_harmless(lines):
    found = guard(FILTERED % ("rows: " + "\n          ".join(lines)))
    assert rows(found, "SELECT id FROM customers", "r") == [(2,)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("      \xa0\xa0except: [id]", r"indented with '\\xa0'"),
        ("      \u3000except: [id]", r"indented with '\\u3000'"),
        ("        except:\xa0[id]\n", "only looks like a space"),
        ('        rows: "Country" = :country', "starts with a quote"),
    ],
)
def test_a_line_that_only_looks_right_gets_its_cause(line, message):
    with pytest.raises(PolicyError, match=f"line 7: .*{message}"):
        policy(FILTERED.replace("        %s", line))


def test_anchors_share_a_grant():
    found = guard("""
        roles:
          a: {tables: {customers: &few {columns: [id, name, email], except: [email]}}}
          b: {tables: {customers: *few}}
          c: {tables: {customers: {<<: *few, masks: {name: redact}}}}
        """)
    assert readable(found, "a") == readable(found, "b") == readable(found, "c") == {"customers": ["id", "name"]}


def test_a_merge_cannot_drop_a_restriction():
    with pytest.raises(PolicyError, match="line 4: duplicate key 'except'"):
        policy("""
            roles:
              a: {tables: {customers: &few {columns: "*", except: [email]}}}
              b: {tables: {customers: {<<: *few, except: [name]}}}
            """)


def test_an_alias_bomb_is_refused():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(PolicyError, match="aliases written out"):
        Policy.from_yaml("\n".join(["l0: &l0 [x]", *levels]))


class Server(BaseModel, extra="forbid"):
    password: Annotated[str, Field(max_length=4)]


class Settings(BaseModel, extra="forbid"):
    servers: dict[str, Server | None]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pasword: abc", "f, line 3: unknown key 'servers.one.pasword'. Did you mean 'password'?"),
        ("password: hunter2", "f, line 3: servers.one.password: String should have at most 4 characters"),
    ],
)
def test_validation_gives_the_line_and_never_the_value(body, message):
    with pytest.raises(PolicyError) as caught:
        validate(Settings, load_yaml(f"servers:\n  one:\n    {body}", "f"), "f")
    assert str(caught.value) == message
