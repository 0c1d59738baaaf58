"""catalogue.sqlite: its tables, and one connection to it that threads can share."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from reid.support.errors import UserError
from reid.support.files import atomic

FILE_NAME = "catalogue.sqlite"
SECONDS_TO_WAIT = 30  # For another process that is reading or writing the file.

SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);

-- The log. `lapsed` says why an event no longer counts, and is empty while it does.
CREATE TABLE events (
    position INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, event TEXT NOT NULL, words TEXT NOT NULL,
    undoable INTEGER NOT NULL, lapsed TEXT NOT NULL DEFAULT '',
    photo_a INTEGER, photo_b INTEGER,  -- The subject of an answer or a naming.
    undoes TEXT
);
CREATE INDEX events_by_photo_a ON events (photo_a) WHERE photo_a IS NOT NULL;
CREATE INDEX events_by_photo_b ON events (photo_b) WHERE photo_b IS NOT NULL;
CREATE INDEX events_by_target ON events (undoes) WHERE undoes IS NOT NULL;
CREATE INDEX events_to_undo ON events (undoable, lapsed, position);
CREATE TABLE mentions (group_id TEXT, position INTEGER, PRIMARY KEY (group_id, position))
    WITHOUT ROWID;

-- The parts of other people's events that contradict ours. They wait here for a person.
CREATE TABLE conflicts (id TEXT PRIMARY KEY, event TEXT NOT NULL);

-- The fold of the log, and what each event overwrote in it.
CREATE TABLE decisions (kind TEXT, key, value NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID;
CREATE INDEX decisions_by_value ON decisions (kind, value);
CREATE TABLE overwritten (position INTEGER, kind TEXT, key, value);
CREATE INDEX overwritten_by_position ON overwritten (position);

-- `proposed` is the model's. `group_id` and `decided` follow from it and from the decisions.
CREATE TABLE photos (
    id INTEGER PRIMARY KEY, path, content TEXT, camera DEFAULT '', identity DEFAULT '',
    time TEXT, latitude REAL, longitude REAL,
    batch INTEGER DEFAULT 0, missing INTEGER DEFAULT 0,
    track INTEGER, first_frame INTEGER, last_frame INTEGER, first_second REAL, last_second REAL,
    considered INTEGER DEFAULT 0, proposed TEXT, typical REAL DEFAULT 0,
    group_id TEXT, decided INTEGER DEFAULT 0, listed TEXT
);
CREATE INDEX photos_by_group ON photos (group_id, decided);
CREATE INDEX photos_by_proposal ON photos (proposed);
CREATE INDEX photos_to_check ON photos (decided, batch);
CREATE TABLE groups (
    id TEXT PRIMARY KEY, number INTEGER UNIQUE NOT NULL,
    name TEXT DEFAULT '', size INTEGER DEFAULT 0, confirmed INTEGER DEFAULT 0
);
CREATE INDEX groups_by_name ON groups (name) WHERE name != '';

-- The proposals that moved to obey an event, so that they can go back if it is taken back.
CREATE TABLE followers (position INTEGER, photo INTEGER, before TEXT, after TEXT);
CREATE INDEX followers_by_position ON followers (position);

CREATE TABLE features (photo INTEGER PRIMARY KEY, float16 BLOB);
CREATE TABLE tracks (id INTEGER PRIMARY KEY, key UNIQUE, title, description);
CREATE TABLE overlaps (a INTEGER, b INTEGER, PRIMARY KEY (a, b)) WITHOUT ROWID;
"""


class Database:
    """A file, or with no path a database in memory. Its errors are `UserError`s."""

    def __init__(self, path: Path | None = None) -> None:
        self.name = str(path or "the catalogue")
        self._lock = threading.RLock()
        with self._clear_errors():
            self._connection = sqlite3.connect(
                path or ":memory:", SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
            )

    @classmethod
    def copy_of(cls, path: Path) -> "Database":
        """A copy in memory. Whatever is done to it leaves the file as it is."""
        copy = cls()
        copy.name = str(path)
        with contextlib.closing(cls(path)) as original, copy._clear_errors():
            original._connection.backup(copy._connection)
        return copy

    def save_as(self, path: Path) -> None:
        with (
            self._lock,
            atomic(path) as scratch,
            contextlib.closing(Database(scratch)) as target,
            self._clear_errors(),
        ):
            self._connection.backup(target._connection)

    def create_tables(self) -> None:
        with self._clear_errors():
            self._connection.executescript(SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is done inside is stored, or none of it. Other threads wait meanwhile.

        Transactions may nest. One that only reads sees a state that holds still.
        """
        with self._lock:
            is_outermost = not self._connection.in_transaction
            self.run("SAVEPOINT work")
            try:
                yield
                self.run("RELEASE work")
            except BaseException:
                # After a full disk, SQLite may have rolled everything back by itself.
                if self._connection.in_transaction and is_outermost:
                    self.run("ROLLBACK")
                elif self._connection.in_transaction:
                    self.run("ROLLBACK TO work")
                    self.run("RELEASE work")
                raise

    def run(self, sql: str, *values: object) -> list[Any]:
        """The rows that a statement gives."""
        with self._lock, self._clear_errors():
            return self._connection.execute(sql, values).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._lock, self._clear_errors():
            self._connection.executemany(sql, rows)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.run(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        """The first cell of the first row, or None if there is no row."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def fact(self, name: str, default: Any = None) -> Any:
        found = self.value("SELECT value FROM facts WHERE name = ?", name)
        return default if found is None else found

    def set_fact(self, name: str, value: object) -> None:
        self.run("REPLACE INTO facts VALUES (?, ?)", name, value)

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cure = "Free some space, or restore the file from a copy. Nothing was changed."
            raise UserError(f"Cannot use {self.name}: {error}. {cure}") from error


def storable(text: str) -> str | bytes:
    """A file's name need not be valid text, which SQLite would refuse."""
    return text if text.isprintable() else text.encode("utf-8", "surrogateescape")


def readable(stored: str | bytes) -> str:
    return stored if isinstance(stored, str) else stored.decode("utf-8", "surrogateescape")
