"""Writing files whole or not at all, and JSON with its version."""

import functools
import json
import math
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reid.support.errors import UserError
from reid.support.formats import RECORDS

FORMAT_VERSION = RECORDS.version  # Of JSON files. `formats` has every format's version.
_WHOLE = ".whole"  # The folder of `staged` files that are all written, but not all moved in yet.
_IN_USE = (5, 32)  # Windows' errors for a file that another process has open.


class CannotWrite(UserError):
    """The disk is full, or the folder is not ours to write in."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once it is safely on disk."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            _replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise CannotWrite(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space or choose another folder; earlier files are untouched."
        ) from error


def _replace(new: Path, old: Path) -> None:
    """Windows refuses while the old file is being read, so give its reader five seconds."""
    for _ in range(100):
        try:
            return os.replace(new, old)
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            time.sleep(0.05)
    os.replace(new, old)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def true_names(names: list[str]) -> list[str]:
    """One spelling for each image, whatever links and `..` lead to its folder."""
    real_folder = functools.cache(os.path.realpath)
    spelled = []
    for name in names:
        folder, file = os.path.split(name)
        spelled.append(os.path.join(real_folder(folder), file) if file else "")
    return spelled


def finite(value: Any) -> Any:
    """A copy of JSON-like data with null in place of NaN and infinity."""
    if isinstance(value, Mapping):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(record: Mapping[str, Any], indent: int | None = None) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **finite(record)}, indent=indent)


def write_json(path: Path, record: Mapping[str, Any], indent: int | None = 2) -> None:
    write_text(path, to_json(record, indent) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        RECORDS.upgrade(path, record["format_version"], record)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {error!r}. Restore it, or write it again.") from error
    return dict(record)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder. Its files replace those in `folder`, all of them or none."""
    scratch = folder / ".partial"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir()
        yield scratch
        scratch.rename(folder / _WHOLE)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    finish_staged(folder)


def finish_staged(folder: Path) -> None:
    """Move in the files that `staged` has written whole. After a kill, a reader does this."""
    whole = folder / _WHOLE
    files = [path for path in whole.rglob("*") if path.is_file()]
    for file in files:
        target = folder / file.relative_to(whole)
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(file, target)
    shutil.rmtree(whole, ignore_errors=True)


@contextmanager
def holding(folder: Path, job: str) -> Iterator[None]:
    """Hold a folder for this process. The lock ends with the process, however that ends.

    A folder that is made here, and in which the job writes nothing, is taken away again.
    """
    lock = FileLock(folder / ".lock", timeout=0)
    is_new = not os.path.exists(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f"Another process is {job} in {folder}. Wait for it, or choose another out=DIR."
        ) from error
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Choose another out=DIR."
        ) from error
    try:
        yield
    finally:
        lock.release()
        if is_new and {path.name for path in folder.glob("*")} <= {".lock"}:
            shutil.rmtree(folder, ignore_errors=True)
