"""Keeping the cache under its size limit, without deleting what a process is using.

An *entry* is the files of one folder that share a name, such as an image store's pixels and its
index. Whoever builds an entry, or opens a store, holds its lock meanwhile. Whoever goes on using it
afterwards holds a *lease*: a lock file of their own, which ends with their process in any case.
"""

import contextlib
import os
import re
import uuid
import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from reid.support.console import log
from reid.support.errors import UserError

STORES, MARKS, TIMES = "stores", "marks", "times"  # The folders in the cache that hold entries.
LIMIT_VARIABLE = "REID_CACHE_GIB"
DEFAULT_LIMIT_GIB = 32  # MSMT17, VeRi and Market-1501 fit together, at their usual sizes.
NAME_LENGTH = 24
# An entry's data, or a half-written file of it. The cache may be a folder with other files too.
_DATA_FILE = re.compile(rf"\.?([0-9a-f]{{{NAME_LENGTH}}})\.(uint8|safetensors)(\.\d+\.partial)?")


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str

    @classmethod
    def named_by(cls, folder: Path, hex_digest: str) -> "Entry":
        return cls(folder, hex_digest[:NAME_LENGTH])

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.name}.{suffix}"

    def lock(self, timeout: float = -1) -> FileLock:
        return FileLock(self.file("lock"), timeout=timeout)

    def mark_used(self) -> None:
        """The date of an entry's newest file is the time of its last use."""
        with contextlib.suppress(OSError):  # Another user's entry can be read all the same.
            os.utime(self.file("safetensors"))

    def lease_to(self, holder: object) -> None:
        """Protect the entry for as long as `holder` lives. Call this with the entry's lock held."""
        lease = FileLock(self.file(f"{uuid.uuid4().hex}.lease"), thread_local=False)
        # A full disk may refuse even this file. The holder has its data open, and can do without.
        with contextlib.suppress(OSError):
            lease.acquire()
            weakref.finalize(holder, self._end_lease, lease)

    def _end_lease(self, lease: FileLock) -> None:
        self.mark_used()
        lease.release()
        with contextlib.suppress(OSError):
            os.unlink(lease.lock_file)

    def can_be_deleted(self) -> bool:
        """Whether nobody uses the entry just now, and its folder can be written to."""
        return self.delete_unless_in_use([])

    def delete_unless_in_use(self, files: list[Path]) -> bool:
        """Delete these files of the entry, and the leases of processes that have died."""
        try:
            with self.lock(timeout=0):
                leases = list(self.folder.glob(f"{self.name}.*.lease"))
                for lease in leases:
                    with FileLock(lease, timeout=0):
                        pass  # We got it, so its process has died.
                for file in files + leases:
                    file.unlink(missing_ok=True)
        except OSError:  # A lock's `Timeout` is one too.
            return False
        return True


def limit_in_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GIB)
    if not re.fullmatch(r"\d+(\.\d+)?", text.strip()):
        raise UserError(f"{LIMIT_VARIABLE}={text} is not a size. Give a number of GiB, such as 50.")
    return float(text) * 2**30


def make_room(cache: Path, needed: int, free: float = float("inf")) -> None:
    """Delete the entries used least lately, until `needed` more bytes fit.

    They must fit under the limit, and in the `free` bytes of the disk. Entries that are in use stay
    even so, which lets a run go on whose images alone pass the limit. If the disk cannot be made to
    hold the bytes, nothing is deleted.
    """
    entries = sorted(_contents(cache), key=lambda found: found.last_used)
    over_limit = sum(found.size for found in entries) + needed - limit_in_bytes()
    over_disk = needed - free
    if over_disk > 0:
        deletable = sum(found.size for found in entries if found.entry.can_be_deleted())
        if deletable < over_disk:
            return
    excess = max(over_limit, over_disk)
    deleted = 0
    for found in entries:
        if deleted >= excess:
            break
        if found.entry.delete_unless_in_use(found.files):
            deleted += found.size
    if deleted:
        log.info(
            f"Deleted {deleted / 1e6:,.0f} MB that were used least lately from the cache {cache}. "
            f"The variable {LIMIT_VARIABLE} sets its limit."
        )


@dataclass(frozen=True)
class _Found:
    entry: Entry
    files: list[Path]
    size: int
    last_used: float


def _contents(cache: Path) -> Iterator[_Found]:
    files_of: dict[Entry, list[Path]] = defaultdict(list)
    for folder in (cache / STORES, cache / MARKS, cache / TIMES):
        for file in folder.glob("*"):
            if match := _DATA_FILE.fullmatch(file.name):
                files_of[Entry(folder, match[1])].append(file)
    for entry, files in files_of.items():
        try:
            statuses = [file.stat() for file in files]
        except OSError:  # Another process is changing it, or it is not ours to read.
            continue
        size = sum(status.st_size for status in statuses)
        yield _Found(entry, files, size, max(status.st_mtime for status in statuses))
