"""A copy of a Camtrap DP package in which some observations have another individualID."""

import copy
import csv
import gzip
import hashlib
import io
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from reid.data.camtrap_package import KEYS, Json, Package, as_list, is_gzipped, is_remote
from reid.support.delimited import Sheet
from reid.support.files import atomic
from reid.support.sheets import guard, plain_name, unguard

_TABLE, _COLUMN = "observations", "individualID"


def write_copy(package: Package, individuals: Mapping[str, str], folder: Path) -> list[str]:
    """Write the descriptor and all that it names, but no media. `individuals` is by observationID.

    Returns the paths that the descriptor names and the package lacks.
    """
    changed = _changed_files(package, individuals) if individuals else {}
    names = _named_files(package)
    for name in filter(package.has, names):
        with atomic(folder / name) as scratch:
            if package.home / name in changed:
                scratch.write_bytes(changed[package.home / name])
            else:
                shutil.copyfile(package.home / name, scratch)
    return [name for name in names if not package.has(name)]


def _named_files(package: Package) -> list[str]:
    descriptor = package.descriptor
    names = [descriptor.get(key) for key in ("profile", "$schema", "image")]
    names = [name for name in [package.descriptor_file.name, *names] if package.has(name)]
    for entry in [*map(package.resource, KEYS), *package.resources]:
        names += [*as_list(entry.get("path")), entry.get("schema"), entry.get("dialect")]
    for licence in as_list(descriptor.get("licenses")):
        if isinstance(licence, dict) and package.has(licence.get("path")):
            names.append(licence["path"])
    return sorted({name for name in names if isinstance(name, str) and not is_remote(name)})


def _changed_files(package: Package, individuals: Mapping[str, str]) -> dict[Path, bytes]:
    """The observations in UTF-8, and the descriptor if it is no longer true of them."""
    files, parts = {}, package.parts(_TABLE)
    for text, sheet in parts:
        data = _with_individuals(text, sheet, individuals).encode()
        files[sheet.path] = gzip.compress(data, mtime=0) if is_gzipped(sheet.path) else data

    descriptor = copy.deepcopy(package.descriptor)
    for resource in descriptor.get("resources", []):
        if resource.get("name") == _TABLE:
            _describe(resource, b"".join(files.values()), len(files))
            schema = package.described(_TABLE, "schema")
            if schema.get("fields") and _column_of(parts[0].sheet, _COLUMN) is None:
                fields = [*schema["fields"], {"name": _COLUMN, "type": "string"}]
                resource["schema"] = schema | {"fields": fields}
    if descriptor != package.descriptor:
        text = json.dumps(descriptor, indent=2, ensure_ascii=False) + "\n"
        files[package.descriptor_file] = text.encode(errors="backslashreplace")
    return files


def _describe(resource: Json, data: bytes, parts: int) -> None:
    """Correct the encoding, the size and the hash, where the resource states them."""
    if plain_name(str(resource.get("encoding", "utf-8"))) not in ("utf 8", "utf8", "utf 8 sig"):
        resource["encoding"] = "utf-8"
    facts = {"bytes": len(data), "hash": "sha256:" + hashlib.sha256(data).hexdigest()}
    for key in facts.keys() & resource.keys():
        if parts == 1:
            resource[key] = facts[key]
        else:  # Tools differ in how they join parts.
            del resource[key]
    resource.pop("stats", None)  # Earlier versions of frictionless kept both there.


def _with_individuals(whole: str, sheet: Sheet, individuals: Mapping[str, str]) -> str:
    """A table's `whole` text, with every character outside the changed cells as it was."""
    key, at = _column_of(sheet, KEYS[_TABLE]), _column_of(sheet, _COLUMN)
    assert key is not None
    width, body = len(sheet.header), whole.removeprefix("\ufeff")
    lines = list(io.StringIO(body, newline=""))
    reader = csv.reader(lines, delimiter=sheet.delimiter, skipinitialspace=True)
    texts, read = [whole.removesuffix(body)], 0
    for cells in reader:
        text, is_title = "".join(lines[read : reader.line_num]), read + 1 < sheet.first.line
        read = reader.line_num
        id = unguard(cells[key].strip()) if key < len(cells) else ""
        if id and not is_title and (at is None or id in individuals):
            cell = _COLUMN if id == sheet.header[key] else guard(individuals.get(id, ""))
            row = text.rstrip("\r\n")
            spelled = _split(row, sheet.delimiter)
            spelled += [""] * (width - len(spelled))
            if at is None:
                spelled.insert(width, _quoted(cell, sheet.delimiter))
            else:
                spelled[at] = _quoted(cell, sheet.delimiter)
            text = sheet.delimiter.join(spelled) + text.removeprefix(row)
        texts.append(text)
    return "".join(texts)


def _split(row: str, delimiter: str) -> list[str]:
    """A row's cells as they are spelled, with their quotation marks and spaces."""
    mark = re.escape(delimiter)
    return re.findall(rf'{mark}((?: *"(?:[^"]|"")*")?[^{mark}]*)', delimiter + row)


def _quoted(cell: str, delimiter: str) -> str:
    needs_marks = any(mark in cell for mark in (delimiter, '"', "\r", "\n"))
    return '"' + cell.replace('"', '""') + '"' if needs_marks else cell


def _column_of(sheet: Sheet, column: str) -> int | None:
    names = [plain_name(name) for name in sheet.header]
    return names.index(plain_name(column)) if plain_name(column) in names else None
