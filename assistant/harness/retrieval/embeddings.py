"""The vectors of names, values and notes: made in the background, kept beside the profile, compared with questions."""

import atexit
import hashlib
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock, Thread
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from assistant.harness.retrieval.encoder import REVISION, WIDTH, Encoder, Matrix, is_turned_off, load_encoder
from assistant.profile import Profile

log = logging.getLogger(__name__)

FORMAT = 1

_BATCH = 32
_WAIT_SECONDS = 5
_RECENT_QUERIES = 4096

# A process that ends while a background thread multiplies matrices may crash, so it waits for the batch.
_encoding = Lock()
atexit.register(_encoding.acquire, timeout=10)


class Embeddings:
    """Those of one database, whoever may know the texts. A comparison depends on none but the texts that it is given.

    Every method blocks. Safe to share between threads.
    """

    def __init__(self, profile_path: Path | None) -> None:
        self._path = profile_path and profile_path.with_suffix(".vectors")
        self._rows: dict[str, int] = {}
        self._vectors: Matrix = np.empty((0, WIDTH), np.float32)
        self._queries: LRUCache[str, Matrix] = LRUCache(_RECENT_QUERIES)
        self._lock = Lock()
        self._worker: Thread | None = None
        self._deadline = 0.0
        self._is_unavailable = False

    def compare(self, queries: Sequence[str], texts: Sequence[str], *, wait: bool = True) -> Matrix | None:
        """The cosine of each query (a row) and each text. None without the model.

        Unless it may `wait`, also None while texts are being embedded, once that has taken a few seconds.
        """
        if not (queries and texts) or (rows := self._rows_of(texts, wait)) is None or not (encoder := load_encoder()):
            return None
        vectors, asked = self._vectors[: rows.max() + 1], self._query_vectors(encoder, queries)
        # Copying many rows costs more than multiplying those that are not wanted.
        return (vectors @ asked.T)[rows].T if len(rows) * 4 > len(vectors) else asked @ vectors[rows].T

    def renew(self, texts: Sequence[str]) -> Iterator[int]:
        """Make the file hold just these texts, so that a value leaves it with the profile. Yields each batch's size."""
        with self._file() as file:
            kept = set(map(_key, texts))
            stale = [row for row in file.execute("SELECT key FROM vectors") if row[0] not in kept]
            file.executemany("DELETE FROM vectors WHERE key = ?", stale)
            file.commit()
            if encoder := load_encoder():
                yield from (len(batch) for batch, _ in _embed(encoder, file, texts))

    def _rows_of(self, texts: Sequence[str], wait: bool) -> NDArray[np.intp] | None:
        while not (self._is_unavailable or is_turned_off()):
            with suppress(KeyError):
                return np.fromiter(map(self._rows.__getitem__, texts), np.intp, len(texts))
            with self._lock:
                if not (self._worker and self._worker.is_alive()):
                    self._worker = Thread(target=self._add, args=[texts], name="embeddings", daemon=True)
                    self._deadline = time.monotonic() + _WAIT_SECONDS
                    self._worker.start()
                worker = self._worker
            worker.join(None if wait else self._deadline - time.monotonic())
            if worker.is_alive():
                break
        return None

    def _add(self, texts: Sequence[str]) -> None:
        """One thread at a time runs this. A text gets its row only once the row is filled."""
        is_done = False
        try:
            if encoder := load_encoder():
                texts = [text for text in dict.fromkeys(texts) if text not in self._rows]
                if (needed := len(self._rows) + len(texts)) > len(self._vectors):
                    grown = np.empty((needed + needed // 4, WIDTH), np.float32)
                    grown[: len(self._vectors)] = self._vectors
                    self._vectors = grown
                with self._file() as file:
                    for batch, vectors in _embed(encoder, file, texts):
                        start = len(self._rows)
                        self._vectors[start : start + len(batch)] = vectors
                        self._rows.update(zip(batch, range(start, start + len(batch)), strict=True))
                is_done = True
        finally:
            self._is_unavailable = not is_done

    def _query_vectors(self, encoder: Encoder, queries: Sequence[str]) -> Matrix:
        with self._lock:
            known = {query: self._queries[query] for query in queries if query in self._queries}
        new = [query for query in dict.fromkeys(queries) if query not in known]
        known.update(zip(new, map(np.copy, encoder.encode(new)), strict=True))
        with self._lock:
            self._queries.update(known)
        return np.array([known[query] for query in queries])

    @contextmanager
    def _file(self) -> Iterator[sqlite3.Connection]:
        """Only its owner can read it, since a vector tells much of its text. One that is unusable is done without."""
        try:
            if self._path:
                self._path.touch(0o600)
            connection = _connect(self._path or ":memory:")
        except (OSError, sqlite3.Error) as error:
            log.warning(f"Cannot keep embeddings in {self._path} ({error}). Delete it, or make it writable.")
            connection = _connect(":memory:")
        with closing(connection):
            yield connection


@cached(WeakKeyDictionary(), key=lambda profile: profile, lock=Lock())
def embeddings_of(profile: Profile) -> Embeddings:
    """They leave memory with the profile. Databases that have none share one object."""
    return Embeddings(profile.path)


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=60)
    connection.executescript(
        "PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;"
        f"CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB); PRAGMA user_version = {FORMAT};"
    )
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        connection.close()
        raise sqlite3.DatabaseError("it is damaged")
    return connection


def _embed(encoder: Encoder, file: sqlite3.Connection, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Matrix]]:
    """Batch by batch, from the file or else into it. A new vector is rounded as a stored one is."""
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        keys = list(map(_key, batch))
        stored = dict(file.execute(f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys))})", keys))
        if new := {key: text for key, text in zip(keys, batch, strict=True) if key not in stored}:
            with _encoding:
                made = dict(zip(new, map(bytes, encoder.encode(list(new.values())).astype("<f2")), strict=True))
            with file:
                file.executemany("REPLACE INTO vectors VALUES (?, ?)", made.items())
            stored |= made
        yield batch, np.array([np.frombuffer(stored[key], "<f2") for key in keys], np.float32)


def _key(text: str) -> bytes:
    return hashlib.sha256(f"{FORMAT} {REVISION} {text}".encode(errors="surrogatepass")).digest()[:16]
