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
from filelock import FileLock
from torch import Tensor

from reid.data.decode import Size, decode
from reid.data.records import Source
from reid.support.console import log, progress
from reid.support.devices import upload
from reid.support.errors import UserError, require
from reid.support.files import atomic
from reid.support.formats import STORE
from reid.support.trees import load_tree, save_tree

SPARE_DISK = 256 << 20


@dataclass
class ImageStore:
    sources: Sequence[Source]
    size: Size
    digests: np.ndarray  # (images,) a hash of each image's pixels
    problems: dict[int, str]  # row → why it is unreadable
    pixels: np.ndarray | Tensor | None  # (images, height, width, 3); None decodes on the fly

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
    """The store of these images: reused if no file has changed, else built."""
    name = hashlib.sha256(ascii((STORE.version, size, list(sources))).encode()).hexdigest()[:24]
    folder = cache / "stores"
    pixels, index = folder / f"{name}.uint8", folder / f"{name}.safetensors"
    shape, stamp = (len(sources), *size, 3), file_stamp(sources)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{name}.lock"):
            store = _reuse(sources, size, pixels, index, stamp)
            if store is None:
                # The index goes first and comes back last, so it never describes other pixels.
                for stale in (index, pixels, *folder.glob(f".{name}.*.partial")):
                    stale.unlink(missing_ok=True)
                need, free = int(np.prod(shape)), shutil.disk_usage(folder).free
                if need + SPARE_DISK > free:
                    raise OSError(f"it needs {need / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")
                with atomic(pixels) as scratch, scratch.open("wb") as file:
                    store = _scan(sources, size, file)
                digests, problems = torch.from_numpy(store.digests), list(store.problems.items())
                save_tree(index, {"stamp": stamp, "digests": digests, "problems": problems}, STORE)
                log.info(f"Stored {need / 1e6:,.0f} MB of pixels in {folder}; delete it at will.")
            store.pixels = np.memmap(pixels, np.uint8, "r", shape=shape)
            return store
    except (OSError, UserError) as error:
        if isinstance(error, UserError) and not isinstance(error.__cause__, OSError):
            raise
        problem = f"Cannot keep an image store in {folder}: {error}."
        cure = "Delete that folder to clear old stores, or set dataset.cache to a larger disk."
        require(not any(s.frame for s in sources), f"{problem} A video needs one. {cure}")
        log.warning(f"{problem} Images are decoded on the fly, which is slower. {cure}")
        return _scan(sources, size, None)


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


def _reuse(
    sources: Sequence[Source], size: Size, pixels: Path, index: Path, stamp: str
) -> ImageStore | None:
    with contextlib.suppress(OSError, UserError):
        saved = load_tree(index, STORE)
        store = ImageStore(sources, size, saved["digests"].numpy(), dict(saved["problems"]), None)
        if saved["stamp"] == stamp and pixels.stat().st_size == store.nbytes:
            return store
    return None


def _scan(sources: Sequence[Source], size: Size, file: BinaryIO | None) -> ImageStore:
    digests, problems = bytearray(), []
    with progress("Decoding", len(sources), "image") as advance:
        for chunk in decode(sources, size):
            if file:
                file.write(chunk.pixels.data)
            for image in chunk.pixels:
                digests += hashlib.sha256(image.data).digest()[:8]
            problems += chunk.problems
            advance(len(chunk.problems))
    failed = {row: problem for row, problem in enumerate(problems) if problem}
    return ImageStore(sources, size, np.frombuffer(digests, np.int64), failed, None)
