"""catalogue.sqlite: the record on disk. Each write is one transaction."""

import contextlib
import dataclasses
import json
import operator
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reid.knowledge.record import Catalogue, Photo
from reid.support.errors import UserError
from reid.support.formats import CATALOGUE

RECORD = "catalogue.sqlite"
_FIELDS = [field.name for field in dataclasses.fields(Photo)]
_TABLES = {
    "facts": "name PRIMARY KEY, value",
    "photos": f"id INTEGER PRIMARY KEY, {', '.join(_FIELDS)}",
    "individuals": "number INTEGER PRIMARY KEY, name",
    "origins": "origin PRIMARY KEY, number",
    "edits": "id INTEGER PRIMARY KEY, entry, kind, what",
    "features": "photo INTEGER PRIMARY KEY, float16",
}
_FACTS = ("unused", "lineage", "model", "recipe")


class Store:
    """It writes only the rows that differ from those that it last read or wrote."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: dict[str, list[tuple[Any, ...]]] = {}
        self._features: dict[int, np.ndarray] = {}
        self._logged = 0

    def read(self, features: bool = True) -> Catalogue:
        with self._transaction("read", "Restore it from a copy") as database:
            database.execute("BEGIN")
            facts = dict(database.execute("SELECT * FROM facts").fetchall())
            if CATALOGUE.check(self.path, facts.get("format_version")) < CATALOGUE.version:
                CATALOGUE.upgrade(self.path, facts["format_version"], database)
                database.execute(
                    "REPLACE INTO facts VALUES ('format_version', ?)", [CATALOGUE.version]
                )
                facts = dict(database.execute("SELECT * FROM facts").fetchall())
            wanted = [table for table in _TABLES if features or table != "features"]
            rows = {t: database.execute(f"SELECT * FROM {t} ORDER BY 1").fetchall() for t in wanted}
        catalogue = Catalogue(
            [Photo(_read(path), *rest) for _, path, *rest in rows["photos"]],
            dict(rows["individuals"]),
            {_read(origin): number for origin, number in rows["origins"]},
            {entry: (kind, json.loads(what)) for _, entry, kind, what in rows["edits"]},
            features={at: np.frombuffer(data, "<f2") for at, data in rows.get("features", [])},
            **{name: facts[name] for name in _FACTS},
        )
        self._remember(catalogue, _rows_of(catalogue))
        return catalogue

    def write(self, catalogue: Catalogue) -> None:
        rows, log = _rows_of(catalogue), list(enumerate(catalogue.log.items()))[self._logged :]
        changed = {t: set(own).difference(self._rows.get(t, ())) for t, own in rows.items()}
        changed["edits"] = {
            (at, entry, kind, json.dumps(what)) for at, (entry, (kind, what)) in log
        }
        changed["features"] = {
            (at, row.astype("<f2").tobytes())
            for at, row in catalogue.features.items()
            if self._features.get(at) is not row
        }
        with self._transaction("write", "Free some space; nothing was changed") as database:
            database.execute("BEGIN IMMEDIATE")
            for table, columns in _TABLES.items():
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
                slots = ", ".join("?" * (columns.count(",") + 1))
                ordered = sorted(changed[table], key=lambda row: repr(row[0]))
                database.executemany(f"REPLACE INTO {table} VALUES ({slots})", ordered)
            gone = [(at,) for at in self._features.keys() - catalogue.features.keys()]
            database.executemany("DELETE FROM features WHERE photo = ?", gone)
        self._remember(catalogue, rows)

    def _remember(self, catalogue: Catalogue, rows: dict[str, list[tuple[Any, ...]]]) -> None:
        self._rows, self._features, self._logged = (
            rows,
            dict(catalogue.features),
            len(catalogue.log),
        )

    @contextlib.contextmanager
    def _transaction(self, job: str, cure: str) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise UserError(f"Cannot {job} {self.path}: {error}. {cure}.") from error


def _rows_of(catalogue: Catalogue) -> dict[str, list[tuple[Any, ...]]]:
    facts, rest = [(n, getattr(catalogue, n)) for n in _FACTS], operator.attrgetter(*_FIELDS[1:])
    return {
        "facts": [("format_version", CATALOGUE.version), *facts],
        "photos": [(at, _stored(p.path), *rest(p)) for at, p in enumerate(catalogue.photos)],
        "individuals": list(catalogue.names.items()),
        "origins": [(_stored(origin), number) for origin, number in catalogue.origins.items()],
    }


def _stored(path: str) -> str | bytes:
    """A file's name need not be valid text, which SQLite would refuse."""
    return path if path.isprintable() else path.encode("utf-8", "surrogateescape")


def _read(path: str | bytes) -> str:
    return path if isinstance(path, str) else path.decode("utf-8", "surrogateescape")
