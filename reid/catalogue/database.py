"""catalogue.sqlite: its tables, and one connection to it that threads can share."""

import contextlib
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from reid.support.errors import UserError
from reid.support.files import atomic

FILE_NAME = "catalogue.sqlite"
SECONDS_TO_WAIT = 30  # For another process that is reading or writing the file.


def _counting(row: str, change: int) -> str:
    """The statement with which a trigger counts the `old` or the `new` row of a photo."""
    return f"""INSERT INTO tally VALUES ({row}.group_id IS NOT NULL, {row}.decided, {row}.batch > 0,
        coalesce({row}.time, '') != '', {change})
        ON CONFLICT (placed, decided, later, dated) DO UPDATE SET photos = photos + {change};"""


# `Track` in tracks.py explains the columns.
TRACKS_TABLE = """CREATE TABLE tracks (
    id INTEGER PRIMARY KEY, key UNIQUE, name, clip DEFAULT '', camera DEFAULT '',
    start TEXT DEFAULT '', shift INTEGER DEFAULT 0
)"""

SCHEMA = f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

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
CREATE INDEX events_that_undo ON events (position) WHERE undoes IS NOT NULL;
CREATE TABLE mentions (group_id TEXT, event TEXT, PRIMARY KEY (group_id, event)) WITHOUT ROWID;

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
    group_id TEXT, decided INTEGER DEFAULT 0, listed TEXT,
    side TEXT DEFAULT '', details_json TEXT DEFAULT '{{}}'
);
CREATE INDEX photos_by_group ON photos (group_id, decided);
CREATE INDEX photos_by_proposal ON photos (proposed);
CREATE INDEX photos_to_check ON photos (decided, batch);
CREATE TABLE groups (
    id TEXT PRIMARY KEY, number INTEGER UNIQUE NOT NULL,
    name TEXT DEFAULT '', size INTEGER DEFAULT 0, confirmed INTEGER DEFAULT 0,
    caseless_name TEXT DEFAULT ''
);
CREATE INDEX groups_by_name ON groups (caseless_name);

-- For the orders and searches of the pages.
CREATE INDEX groups_in_number_order ON groups (number) WHERE size > 0;
CREATE INDEX groups_in_size_order ON groups (size DESC, number) WHERE size > 0;
CREATE INDEX groups_in_name_order ON groups (name = '', name COLLATE NOCASE, number) WHERE size > 0;
CREATE INDEX photos_by_track ON photos (track) WHERE track IS NOT NULL;
CREATE INDEX photos_by_side ON photos (group_id, side) WHERE side != '';
CREATE INDEX answers_in_order ON events (position) WHERE photo_a != photo_b;

-- How many photos there are of each kind, so that counting them after an edit takes no scan.
CREATE TABLE tally (
    placed INTEGER, decided INTEGER, later INTEGER, dated INTEGER, photos INTEGER,
    PRIMARY KEY (placed, decided, later, dated)
) WITHOUT ROWID;
CREATE TRIGGER count_added_photo AFTER INSERT ON photos BEGIN {_counting("new", 1)} END;
CREATE TRIGGER count_changed_photo AFTER UPDATE OF group_id, decided, batch, time ON photos
    BEGIN {_counting("old", -1)} {_counting("new", 1)} END;
INSERT INTO facts VALUES ('groups', 0);  -- How many have photos.
CREATE TRIGGER count_group AFTER UPDATE OF size ON groups WHEN (old.size > 0) != (new.size > 0)
    BEGIN UPDATE facts SET value = value + iif(new.size, 1, -1) WHERE name = 'groups'; END;

-- The proposals that moved to obey an event, so that they can go back if it is taken back.
CREATE TABLE followers (event TEXT, photo INTEGER, before TEXT, after TEXT);
CREATE INDEX followers_by_event ON followers (event);

CREATE TABLE features (photo INTEGER PRIMARY KEY, float16 BLOB);
-- A picture that was saved again has several contents. Each later one names the first.
CREATE TABLE resaved (content TEXT PRIMARY KEY, first TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX resaved_by_first ON resaved (first);
-- Of the file in which each content was found. `cut` is the content's box in it, if it has one.
CREATE TABLE fingerprints (
    content TEXT PRIMARY KEY, cut TEXT, width INTEGER, height INTEGER,
    taken TEXT, turns INTEGER, step INTEGER, table_hash INTEGER, colours BLOB, sketch BLOB
);
CREATE INDEX fingerprints_by_size ON fingerprints (width, height);

-- `source` is the file that a row was read from.
CREATE TABLE deployments (
    camera TEXT, start TEXT, end TEXT, latitude REAL, longitude REAL, source,
    PRIMARY KEY (camera, start)
) WITHOUT ROWID;
{TRACKS_TABLE};
CREATE TABLE overlaps (a INTEGER, b INTEGER, PRIMARY KEY (a, b)) WITHOUT ROWID;
"""
TABLES = re.findall(r"CREATE TABLE (\w+)", SCHEMA)

# By the start of SQLite's name for an error. Any other error is a sign of damage.
_CURES = {
    "SQLITE_FULL": "Free some space",
    "SQLITE_IOERR": "Free some space, or check the disk",
    "SQLITE_BUSY": "Close the other program that is using it",
    "SQLITE_READONLY": "Copy it to a folder that you can write in",
    "SQLITE_CANTOPEN": "Check that its folder is there, and that you can write in it",
}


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
            # A backup waits for ever for a locked file. This read gives up in time, and keeps
            # writers out until the copy is made.
            original.run("BEGIN")
            original.run("SELECT 1 FROM sqlite_master LIMIT 1")
            original._connection.backup(copy._connection)
        return copy

    def save_as(self, path: Path) -> None:
        with (
            self._lock,
            atomic(path) as scratch,
            contextlib.closing(Database(scratch)) as target,
            target._clear_errors(),
        ):
            target.name = str(path)
            self._connection.backup(target._connection)

    def create_tables(self) -> None:
        with self._clear_errors():
            self._connection.executescript(SCHEMA)

    def require_tables(self, wanted: Iterable[str] = TABLES) -> None:
        present = self.column("SELECT name FROM sqlite_master WHERE type = 'table'")
        for table in wanted:
            if table not in present:
                raise self.damage(f"it has no table {table!r}")

    def require_intact(self) -> None:
        """It reads the whole file."""
        if self.value("PRAGMA quick_check(1)") != "ok":
            raise self.damage("some of its pages are broken")

    def damage(self, sign: object) -> UserError:
        return UserError(
            f"{self.name} is damaged, or is no catalogue: {sign}. Restore it from a copy."
        )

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
        except (OverflowError, UnicodeEncodeError) as error:
            raise UserError(f"{self.name} cannot hold such a number or text: {error}.") from error
        except sqlite3.Error as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            if kind not in _CURES:
                raise self.damage(error) from error
            cure = f"{_CURES[kind]}, and try again. Nothing was changed."
            raise UserError(f"Cannot use {self.name}: {error}. {cure}") from error


def storable(text: str) -> str | bytes:
    """A file's name need not be valid text, which SQLite would refuse."""
    return text if text.isprintable() else text.encode("utf-8", "surrogateescape")


def readable(stored: str | bytes) -> str:
    return stored if isinstance(stored, str) else stored.decode("utf-8", "surrogateescape")
