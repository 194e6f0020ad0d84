from random import Random

import yaml

from policy.files import dump_yaml, load_yaml, yaml_scalar

PIECES = [*" \t\n\r'\"\\#:,-*&!|>%@`[]{}?~./=a1e", "\0", "\x85", "\xa0", "\u2028", "\ufeff", "급여", "😀", "<<"]
WORDS = ["", "null", "True", "no", "on", "1e3", "007", "-.5", "1_000", "12:30", "2024-01-01", "a.b", "a: b", "a #b"]
RANDOM = Random(0)
TEXTS = WORDS + ["".join(RANDOM.choices(PIECES, k=RANDOM.randint(1, 6))) for _ in range(500)]


def test_a_scalar_reads_back_wherever_it_stands():
    for text in TEXTS:
        scalar = yaml_scalar(text)
        document = f"# {scalar}\nvalue: {scalar}\nitems: [{scalar}, {scalar}]\nkeys:\n  {scalar}: 1\n"
        if text != "<<":
            expected = {"value": text, "items": [text, text], "keys": {text: 1}}
            assert load_yaml(document, "test") == yaml.safe_load(document) == expected


def test_a_document_reads_back():
    data = {"version": 1, "texts": TEXTS, "others": {"small": 1e-05, "yes": True, "none": None, "empty": []}}
    assert load_yaml(dump_yaml(data), "test") == data
