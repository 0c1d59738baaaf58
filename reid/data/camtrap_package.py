"""The files of a Camtrap DP package: its descriptor, and the tables that this names."""

import gzip
import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from reid.support import delimited
from reid.support.errors import UserError, require
from reid.support.sheets import MAX_BYTES, plain_name, read_text

DESCRIPTOR = "datapackage.json"
KEYS = {"deployments": "deploymentID", "media": "mediaID", "observations": "observationID"}
# A row's cells by their columns' names in lower case, and under "place" its file and line.
# A column that the file lacks reads as empty.
Row = dict[str, str]
Json = dict[str, Any]

_MISSING = ("NA", "NaN", "nan")  # The cells that the standard's schemas count as empty.
_USUAL_DIALECT = {"quoteChar": '"', "doubleQuote": True, "escapeChar": None, "header": True}
_CURE = f"Name a Camtrap DP folder, or its {DESCRIPTOR}."


class Part(NamedTuple):
    """One file of a table."""

    text: str  # With the line ends and the byte-order mark that a copy must keep.
    sheet: delimited.Sheet


@dataclass(frozen=True)
class Package:
    home: Path
    descriptor_file: Path  # It need not exist, if the tables have their usual names.
    descriptor: Json

    @classmethod
    def open(cls, root: Path) -> "Package":
        require(root.exists(), f"{root} does not exist. {_CURE}")
        require(
            root.is_dir() or root.suffix.lower() != ".zip",
            f"{root} is a zip archive. Unpack it, and name the folder that has {DESCRIPTOR}.",
        )
        home = root.parent if root.is_file() else root
        file = root if root.is_file() and root.suffix.lower() == ".json" else home / DESCRIPTOR
        package = cls(home, file, _read_json(file) if file.exists() else {})
        require(
            isinstance(package.resources, list)
            and all(isinstance(resource, dict) for resource in package.resources),
            f"The resources of {file} are not a list of objects. Export the package again.",
        )
        return package

    @property
    def resources(self) -> list[Json]:
        return self.descriptor.get("resources", [])

    def resource(self, table: str) -> Json:
        """The descriptor's entry for a table, or else one that has its usual path."""
        for resource in self.resources:
            if resource.get("name") == table:
                return resource
        for name in (f"{table}.csv", f"{table}.csv.gz"):
            if (self.home / name).is_file():
                return {"path": name}
        raise UserError(f"{self.home} has no {table}.csv. {_CURE}")

    def has(self, name: object) -> bool:
        """Whether a path of the descriptor leads to a file inside the package."""
        if not isinstance(name, str) or is_remote(name):
            return False
        path = PureWindowsPath(name)  # It knows the separators and the roots of every system.
        return not path.anchor and ".." not in path.parts and (self.home / name).is_file()

    def described(self, table: str, key: str) -> Json:
        """A table's `schema` or `dialect`. One at a web address is not fetched, and is empty."""
        value: Any = self.resource(table).get(key)
        if self.has(value):
            return _read_json(self.home / value)
        return value if isinstance(value, dict) else {}

    def parts(self, table: str) -> list[Part]:
        """A part without a header has that of the first, as if in its line 0."""
        resource, dialect = self.resource(table), self.described(table, "dialect")
        for key, usual in _USUAL_DIALECT.items():
            require(
                dialect.get(key, usual) == usual,
                f"{self.descriptor_file} gives {table} a dialect with {key} {dialect.get(key)!r}, "
                "which is not read. Save that table as ordinary CSV, and remove its dialect.",
            )
        parts: list[Part] = []
        for path in self._paths(table):
            text = _read_table(path, str(resource.get("encoding", "utf-8")))
            plain = _plain(text)
            sheet = _find_header(path, plain, KEYS[table], str(dialect.get("delimiter", "")))
            if sheet is None and not parts:
                raise delimited.no_column(path, plain, KEYS[table], _CURE)
            if sheet is None:
                first = parts[0].sheet
                header = first.first._replace(line=0)
                sheet = delimited.Sheet(path, plain, first.delimiter, header, titles=[])
            parts.append(Part(text, sheet))
        return parts

    def rows(self, table: str) -> list[Row]:
        dialect, schema = self.described(table, "dialect"), self.described(table, "schema")
        missing = [*_MISSING, *as_list(schema.get("missingValues")), dialect.get("nullSequence")]
        comment = tuple(map(str, as_list(dialect.get("commentChar"))))
        rows: list[Row] = []
        for _, sheet in self.parts(table):
            names = [plain_name(column) for column in sheet.header]
            for place, cells in sheet.body():
                if not cells[0].startswith(comment):
                    cells = ["" if cell in missing else cell for cell in cells]
                    rows.append(defaultdict(str, zip(names, cells, strict=True), place=place))
        return rows

    def by_key(self, table: str) -> dict[str, Row]:
        """A table's rows by their ids. A row may be repeated, but two may not share an id."""
        found: dict[str, Row] = {}
        for row in self.rows(table):
            key = row[KEYS[table].lower()]
            first = found.setdefault(key, row)
            require(
                first is row or first | {"place": row["place"]} == row,
                f"{row['place']} has the {KEYS[table]} {key!r}, as {first['place']} has. "
                "Give each row an id of its own.",
            )
        return found

    def _paths(self, table: str) -> list[Path]:
        names, file = as_list(self.resource(table).get("path")), self.descriptor_file
        require(names, f"{file} gives no path for {table}. Save that table as CSV, and name it.")
        for name in names:
            require(
                self.has(name),
                f"{file} has {table} at {name}, which is no file inside {self.home}. Nothing is "
                "downloaded. Put the table there, and give its path from that folder.",
            )
            require(
                not name.lower().endswith((".parquet", ".zip")),
                f"{self.home / name} is not read, since a table must be CSV, plain or gzipped. "
                f"Save it so, and correct its path in {file.name}.",
            )
        return [self.home / name for name in names]


def is_remote(path: str) -> bool:
    return "://" in path


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def as_list(value: Any) -> list[Any]:
    """For a property that holds one value, several or none."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def _read_json(path: Path) -> Json:
    try:
        tree = json.loads(read_text(path))
    except ValueError as error:
        raise UserError(f"{path} is not JSON: {error}. Correct it, or export it again.") from error
    require(isinstance(tree, dict), f"{path} is not a JSON object. {_CURE}")
    return tree


def _read_table(path: Path, encoding: str) -> str:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        require(len(data) <= MAX_BYTES, f"{path} holds more than 1 GiB. Split it into parts.")
        return data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        require(not is_gzipped(path), f"{path} is not {encoding}: {error}. Save it as UTF-8.")
        return read_text(path)  # A spreadsheet has saved it, and knew nothing of the descriptor.
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Export the package again.") from error


def _plain(text: str) -> str:
    return text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _find_header(path: Path, text: str, column: str, stated: str) -> delimited.Sheet | None:
    """The `stated` separator is tried beside the usual ones, since a spreadsheet may change it."""

    def is_header(row: delimited.Row) -> bool:
        return plain_name(column) in map(plain_name, row.cells)

    return delimited.find_sheet(path, text, is_header, stated + delimited.DELIMITERS)
