"""Takes the examples out of the docs, and lists those that no test can run."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "assistant/starter/README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("datasets/**/*.md")),
]

# An example that matches is still parsed, and its options, files and targets must exist. Every other one is run.
NOT_RUN = {
    r"^\$ ": "its output is compared in tests/docs/test_policy.py",
    r"rolesql (serve|demo --console)": "it runs until it is stopped",
    r"rolesql (train|merge|evolve run)|\btrain\(": "it needs real weights, and minutes or hours",
    r"rolesql dataset build starter": "it needs the public training sets, which tests/evolve/test_mixture.py reads",
    r"rolesql policy import --out": "it reads the roles of a PostgreSQL server",
    r"^(\S+=\S+ +)*(\S*/)?(make|pytest|python\S*) ": "the project's own tests and benchmarks",
    r"^(\.|cd|export|for|done|git|pip)( |$)": "it only prepares the reader's shell or files",
    r"^(\S+=\S+ )*(docker|kubectl|vllm) ": "it needs a container engine, a cluster or a GPU",
}


@dataclass(frozen=True)
class Example:
    """A fenced block, one statement of a shell block, or a span of code in the text, whose language is `inline`."""

    page: Path
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    @property
    def runs(self) -> bool:
        return self.language != "inline" and not any(re.search(pattern, self.text) for pattern in NOT_RUN)


def examples(page: Path) -> Iterator[Example]:
    for token in MarkdownIt().enable("table").parse(page.read_text("utf-8")):
        line = token.map[0] + 1 if token.map else 0
        if token.type == "inline":
            spans = (child.content for child in token.children if child.type == "code_inline")
            yield from (Example(page, line, "inline", span) for span in spans)
        elif token.info == "console":
            yield Example(page, line + 1, "sh", token.content.partition("\n")[0])
        elif token.info == "sh" or (token.type == "fence" and not token.info):
            yield from (Example(page, line + 1 + at, "sh", text) for at, text in _statements(token.content))
        elif token.type in ("fence", "code_block"):
            yield Example(page, line, token.info or "text", token.content)


def commands(statement: str) -> list[list[str]]:
    """The words on either side of each of the shell's operators, such as `&&` and `>`."""
    lexer = shlex.shlex(statement, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    parts = groupby(lexer, lambda word: bool(word) and not word.strip(lexer.punctuation_chars))
    return [list(words) for is_operator, words in parts if not is_operator]


def _statements(script: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. One goes on past a backslash, and inside quotes."""
    lines: list[str] = []
    for number, line in enumerate(script.splitlines()):
        lines.append(line)
        statement = "\n".join(lines).replace("\\\n", " ").strip()
        try:
            words = shlex.split(statement, comments=True)
        except ValueError:
            continue
        if words:
            yield number + 1 - len(lines), statement
        lines = []
    if lines:  # left open, which its own test will report
        yield number + 1 - len(lines), statement
