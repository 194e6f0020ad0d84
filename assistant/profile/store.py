"""A profile's file: one SQLite database that holds the facts and the index of values."""

import json
import logging
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from filelock import FileLock
from pydantic import TypeAdapter

from assistant.errors import SetupError
from assistant.profile.joins import JoinEvidence
from assistant.profile.terms import value_terms
from assistant.profile.types import Alias, ColumnKey, ColumnProfile, TableProfile
from policy.catalog import TableKey

log = logging.getLogger(__name__)

FORMAT = 1

_VALUES_PER_PART = 8  # of one column: a word that more of its values hold finds the shortest
_LABEL_WORDS = 10  # more make a sentence, whose words name nothing
_SCHEMA = f"""
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (json TEXT);
CREATE TABLE texts (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE terms (term TEXT, size INT, col INT, text INT, PRIMARY KEY (term, size, col, text)) WITHOUT ROWID;
"""


@dataclass
class Facts:
    """All but the index. A column's number in the index is its position in `columns`."""

    source: str = ""
    made: datetime = field(default_factory=lambda: datetime.now(UTC))
    plan: str = ""
    values: int = 0
    """How many are in the index."""
    definitions: list[tuple[TableKey, str]] = field(default_factory=list)
    tables: list[tuple[TableKey, TableProfile]] = field(default_factory=list)
    columns: list[tuple[ColumnKey, ColumnProfile]] = field(default_factory=list)
    aliases: list[tuple[TableKey, Alias]] = field(default_factory=list)
    joins: JoinEvidence | None = None
    errors: list[tuple[TableKey, str]] = field(default_factory=list)


class Profile:
    """All that is known of one database, whoever may read it. Stages see it through a `VisibleProfile`.

    It never changes, even when its file is replaced. Safe to share between threads.
    """

    def __init__(self, facts: Facts, path: Path | None = None, index: sqlite3.Connection | None = None) -> None:
        self.facts = facts
        self.path = path
        self.tables: Mapping[TableKey, TableProfile] = dict(facts.tables)
        self.columns: Mapping[ColumnKey, ColumnProfile] = dict(facts.columns)
        self.aliases: Mapping[TableKey, Alias] = dict(facts.aliases)
        self.definitions: Mapping[TableKey, str] = dict(facts.definitions)
        self.views: LRUCache[str, Any] = LRUCache(256)
        """What `visible_profile` has made of it, kept here so that it goes when the profile does."""
        self._index = index
        self._lock = threading.Lock()
        if index:
            weakref.finalize(self, index.close)

    @classmethod
    def load(cls, path: Path) -> "Profile":
        try:
            index = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
            if (version := index.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
                raise sqlite3.DataError(f"its format is {version}, and this version reads {FORMAT}")
            [(facts,)] = index.execute("SELECT json FROM facts")
            return cls(TypeAdapter(Facts).validate_json(facts), path, index)
        except (sqlite3.Error, ValueError) as error:
            cause = error if isinstance(error, sqlite3.Error) else "it is damaged"  # pydantic would quote a value
            raise SetupError(f"Cannot read the profile {path}: {cause}. Run `rolesql profile`.") from None

    def holders(
        self, terms: Iterable[str], visible: Callable[[ColumnKey], bool], limit: int
    ) -> list[tuple[str, ColumnKey, str, int]]:
        """For each term, the shortest values of visible columns that hold it: term, column, value and its size."""
        try:
            return self._holders(self._index, terms, visible, limit) if self._index else []
        except sqlite3.Error:  # loading reads only the facts; the message may quote a value
            log.warning("The profile %s is damaged, so some values are not found. Run `rolesql profile`.", self.path)
            return []

    def _holders(
        self, index: sqlite3.Connection, terms: Iterable[str], visible: Callable[[ColumnKey], bool], limit: int
    ) -> list[tuple[str, ColumnKey, str, int]]:
        columns = self.facts.columns
        found: list[tuple[str, ColumnKey, str, int]] = []
        held = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM terms WHERE term = value)"
        query = "SELECT col, value, size FROM terms JOIN texts ON id = text WHERE term = ? ORDER BY size, col, text"
        with self._lock:
            for (term,) in index.execute(held, [json.dumps(list(terms))]).fetchall():
                with closing(index.execute(query, [term])) as rows:
                    named = ((term, columns[number][0], value, size) for number, value, size in rows)
                    found += islice((holder for holder in named if visible(holder[1])), limit)
        return found


class ProfileWriter:
    def __init__(self, facts: Facts, connection: sqlite3.Connection) -> None:
        self.facts = facts
        self._connection = connection

    def add_column(self, key: ColumnKey, column: ColumnProfile, labels: Iterable[str]) -> None:
        """`labels` are the texts by which a question finds it."""
        number = len(self.facts.columns)
        self.facts.columns.append((key, column))
        texts = list(
            enumerate(
                sorted(
                    (label for label in labels if label.count(" ") < _LABEL_WORDS),
                    key=lambda label: (len(label), label),
                ),
                self.facts.values,
            )
        )
        self.facts.values += len(texts)
        uses: Counter[str] = Counter()
        terms = []
        for text, label in texts:
            whole, parts = value_terms(label)
            uses.update(parts)
            kept = {whole, *(part for part in parts if uses[part] <= _VALUES_PER_PART)}
            terms += [(term, len(whole), number, text) for term in kept if term]
        self._connection.executemany("INSERT INTO texts VALUES (?, ?)", texts)
        self._connection.executemany("INSERT INTO terms VALUES (?, ?, ?, ?)", sorted(terms))


@contextmanager
def write_profile(path: Path, facts: Facts) -> Iterator[ProfileWriter]:
    """The file, which only its owner can read, takes the place of `path` once it is whole."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Exclusively, so that neither the user's own file nor a link in its place is written.
        with suppress(FileExistsError), path.with_name(".gitignore").open("x") as ignored:
            ignored.write("*.sqlite*\n*.vectors*\n.gitignore\n")
        with FileLock(f"{path}.lock", mode=0o600):
            partial.unlink(missing_ok=True)  # left by a process that was killed
            partial.touch(0o600, exist_ok=False)
            try:
                with closing(sqlite3.connect(partial)) as connection:
                    connection.executescript(_SCHEMA)
                    yield ProfileWriter(facts, connection)
                    connection.execute("INSERT INTO facts VALUES (?)", [TypeAdapter(Facts).dump_json(facts).decode()])
                    connection.commit()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", error)
        raise SetupError(f"Cannot write {path}: {cause}. Set `profiles` to a folder that can be written.") from None


NO_PROFILE = Profile(Facts())
