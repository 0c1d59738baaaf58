"""Images decoded once into a memory-mapped uint8 file that later runs reuse."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from reid.data.decode import Size, decode, decode_by_file
from reid.data.records import Source
from reid.support.cache import STORES, Entry, make_room
from reid.support.console import log, progress
from reid.support.devices import upload
from reid.support.errors import UserError, require
from reid.support.files import CannotWrite, atomic
from reid.support.formats import STORE
from reid.support.trees import load_tree, save_tree

_PIXELS, _INDEX = "uint8", "safetensors"  # The suffixes of a store's two files.
SPARE_DISK = 256 << 20  # Bytes that a new store must leave free.
CHECKED_BYTES = 64 << 20  # A store that is reused has this much compared with its digests.


@dataclass
class ImageStore:
    sources: Sequence[Source]
    size: Size
    digests: np.ndarray  # (images,) a hash of each image's pixels
    problems: dict[int, str]  # row → why it is unreadable
    pixels: np.ndarray | Tensor | None  # (images, height, width, 3); None decodes on the fly
    contents: np.ndarray | None = None  # (images,) as `Decoded.contents`

    @property
    def nbytes(self) -> int:
        return len(self.sources) * self.size[0] * self.size[1] * 3

    def read(self, rows: np.ndarray, device: torch.device) -> Tensor:
        """uint8 (rows, height, width, 3) on `device`."""
        if isinstance(self.pixels, Tensor):
            return self.pixels[upload(rows, self.pixels.device)].to(device)
        if self.pixels is not None:
            return upload(self.pixels[rows], device)
        sources = [self.sources[row] for row in rows]
        chunks = list(decode(sources, self.size))
        problems = [problem for chunk in chunks for problem in chunk.problems]
        for source, problem in zip(sources, problems, strict=True):
            require(not problem, f"{source} became unreadable: {problem}. Restore it, then resume.")
        return upload(np.concatenate([chunk.pixels for chunk in chunks]), device)

    def keep_on(self, device: torch.device) -> None:
        """Move the pixels to a device, a slice at a time so that the host needs no second copy."""
        kept = torch.empty((len(self.sources), *self.size, 3), dtype=torch.uint8, device=device)
        readable = np.setdiff1d(np.arange(len(kept)), list(self.problems))
        for rows in np.array_split(readable, len(kept) // 1024 + 1):
            kept[upload(rows, device)] = self.read(rows, device)
        self.pixels = kept


def open_store(sources: Sequence[Source], size: Size, cache: Path) -> ImageStore:
    """The store of these images: reused if no file has changed, else built.

    Where the cache cannot keep it, the store decodes its images each time that they are read.
    """
    description = ascii((STORE.version, size, list(sources)))
    entry = Entry.named_by(cache / STORES, hashlib.sha256(description.encode()).hexdigest())
    try:
        return _open_in_cache(sources, size, entry)
    except (OSError, CannotWrite) as error:
        problem = f"Cannot keep an image store in {entry.folder}: {error}."
        cure = "Free some space there, or set dataset.cache to a larger disk."
        require(not any(s.frame for s in sources), f"{problem} A video needs one. {cure}")
        log.warning(f"{problem} Images are decoded on the fly, which is slower. {cure}")
        return _scan(sources, size, None)


def _open_in_cache(sources: Sequence[Source], size: Size, entry: Entry) -> ImageStore:
    stamp = file_stamp(sources)
    entry.folder.mkdir(parents=True, exist_ok=True)
    with entry.lock():
        store = _reuse(sources, size, entry, stamp) or _build(sources, size, entry, stamp)
        store.pixels = np.memmap(entry.file(_PIXELS), np.uint8, "r", shape=(len(sources), *size, 3))
        entry.mark_used()
        entry.lease_to(store)
        make_room(entry.folder.parent, needed=0)  # The limit may have been lowered since.
    return store


def _build(sources: Sequence[Source], size: Size, entry: Entry, stamp: str) -> ImageStore:
    """The index goes first and comes back last, so it never describes other pixels."""
    pixels, index = entry.file(_PIXELS), entry.file(_INDEX)
    for stale in (index, pixels, *entry.folder.glob(f".{entry.name}.*.partial")):
        stale.unlink(missing_ok=True)

    needed = len(sources) * size[0] * size[1] * 3
    make_room(entry.folder.parent, needed, shutil.disk_usage(entry.folder).free - SPARE_DISK)
    free = shutil.disk_usage(entry.folder).free
    if needed + SPARE_DISK > free:
        raise OSError(f"it needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")

    with atomic(pixels) as scratch, scratch.open("wb") as file:
        store = _scan(sources, size, file)
    facts = {
        "stamp": stamp,
        "written": pixels.stat().st_mtime_ns,
        "hashes": torch.from_numpy(np.array([store.digests, store.contents])),
        "problems": list(store.problems.items()),
    }
    save_tree(index, facts, STORE)
    log.info(f"Stored {needed / 1e6:,.0f} MB of pixels in {entry.folder}; delete it at will.")
    return store


def stamp_of(path: str) -> int:
    """A hash of a file's size and dates, which changes when it does. 0 for a missing file."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    facts = b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return int.from_bytes(hashlib.sha256(facts).digest()[:8], "little", signed=True)


def file_stamp(sources: Sequence[Source]) -> str:
    """Changes when any of the files is replaced, rewritten, or made readable."""
    state = hashlib.sha256()
    for path in dict.fromkeys(source.path for source in sources):
        try:
            status = os.stat(path)
            state.update(b"%d %d %d;" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            state.update(b"missing;")
    return state.hexdigest()


def _reuse(sources: Sequence[Source], size: Size, entry: Entry, stamp: str) -> ImageStore | None:
    """None if there is no such store yet, or if it is out of date or damaged."""
    pixels, index = entry.file(_PIXELS), entry.file(_INDEX)
    with contextlib.suppress(OSError, UserError):
        saved = load_tree(index, STORE)
        digests, contents = saved["hashes"].numpy()
        store = ImageStore(sources, size, digests, dict(saved["problems"]), None, contents)
        if saved["stamp"] != stamp:
            return None
        if _is_sound(store, pixels, saved["written"]):
            return store
        log.warning(f"The image store {pixels} was altered or is damaged. It is built again.")
    return None


def _is_sound(store: ImageStore, pixels: Path, written: int) -> bool:
    """Whether the file is as it was written.

    Its size and date show any later write. A sample of its images shows a failing disk.
    """
    if (pixels.stat().st_size, pixels.stat().st_mtime_ns) != (store.nbytes, written):
        return False
    images = np.memmap(pixels, np.uint8, "r").reshape(len(store.sources), -1)
    count = min(len(images), CHECKED_BYTES // images.shape[1])
    rows = np.linspace(0, len(images) - 1, count).astype(int)
    return all(_digest(images[row]) == store.digests[row] for row in rows)


def _digest(image: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(image.data).digest()[:8], "little", signed=True)


def _scan(sources: Sequence[Source], size: Size, file: BinaryIO | None) -> ImageStore:
    """Learn each image's hashes, or why it is unreadable. The pixels go to `file`, if given."""
    digests, contents = np.zeros(len(sources), np.int64), np.zeros(len(sources), np.int64)
    problems = {}
    with progress("Decoding", len(sources), "image") as advance:
        for rows, chunk in decode_by_file(sources, size):
            digests[rows] = [_digest(image) for image in chunk.pixels]
            contents[rows] = chunk.contents
            decoded = zip(rows.tolist(), chunk.pixels, chunk.problems, strict=True)
            for row, image, problem in decoded:
                if file:
                    file.seek(row * image.nbytes)
                    file.write(image.data)
                if problem:
                    problems[row] = problem
            advance(len(rows))
    return ImageStore(sources, size, digests, dict(sorted(problems.items())), None, contents)
