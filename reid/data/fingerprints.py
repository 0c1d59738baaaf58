"""A small record of a picture, by which it is known after it has been encoded again.

JPEG rounds the mean brightness of each *block* of 8×8 pixels to a step that the file states. So
saving a picture again moves no block by more than a known *leeway*, whatever it does to the fine
detail. An animal that moves, a time stamp that ticks and a sensor's noise all move some further.

A large picture has too many blocks to keep. Its *sketch* adds up those of each cell of a grid, with
random signs, several times over. Plain means would hide a digit or noise, whose changes cancel.
"""

import functools
import hashlib
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from reid.data.capture_tags import read_metadata
from reid.data.decode import content_of, map_images, open_image
from reid.data.records import Source

BLOCK = 8
# Catalogues hold fingerprints, so these four are part of their format.
_NUMBERS = 2048  # A sketch has about so many at most.
_DRAWS = 8  # Of signs for each cell. In one draw, two changes may cancel.
_UNITS = 32  # A sketch is stored in so many parts of a grey level.
_COLOUR_GRID = (4, 4)
# These are in grey levels. They were set by hand, to cover real photos that were saved again.
_ARITHMETIC = 0.05  # An encoder's integers, and a sketch's.
_ROUNDING = 0.2  # How far the rounding of its pixels moves a block's mean ...
_FLAT_ROUNDING = 0.5  # ... and if they are all alike, and so are all rounded the same way.
_CLIPPING = 2  # How far clipping moves a block that is all black or white.
_COLOUR_LEEWAY = 8
_CHANCE = 1.2  # A cell's few draws may show so many times its blocks' leeway.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_QUARTER_TURNS = {3: 2, 6: 3, 8: 1}  # Anticlockwise, by EXIF orientation.


class Header(NamedTuple):
    """What a file says of itself."""

    taken: str  # The time of capture, or empty.
    turns: int  # The quarter turns, anticlockwise, that set its pixels upright.
    step: int  # To which a block's mean was rounded, in eighths of a grey level; 0 if no JPEG.
    table: int  # A hash of all its steps. One camera's frames share it, or one export's.


class Fingerprint(NamedTuple):
    width: int
    height: int
    header: Header
    colours: bytes  # The RGB of a coarse grid.
    sketch: bytes  # int16

    @property
    def cells(self) -> np.ndarray:
        """The sketch in grey levels."""
        return np.frombuffer(self.sketch, "<i2").astype(np.float32) / _UNITS


@dataclass(frozen=True)
class Picture:
    """An upright picture, as far as fingerprints concern it."""

    width: int
    height: int
    means: np.ndarray  # (rows, columns) the brightness of each whole block
    colours: np.ndarray  # (4, 4, 3) uint8

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        means = _block_means(np.asarray(image.convert("L")))
        colours = image.reduce(BLOCK).resize(_COLOUR_GRID, Image.Resampling.BILINEAR)
        return cls(image.width, image.height, means, np.asarray(colours))

    def turned(self, turns: int) -> "Picture":
        width, height = (self.height, self.width) if turns % 2 else (self.width, self.height)
        return Picture(width, height, np.rot90(self.means, turns), np.rot90(self.colours, turns))

    def fingerprint(self, header: Header) -> Fingerprint:
        signed = (self.means - 128) * _signs(*self.means.shape)
        cells = (_cell_sums(signed) * _UNITS).round().clip(-(2**15), 2**15 - 1)
        sketch = cells.astype("<i2").tobytes()
        return Fingerprint(self.width, self.height, header, self.colours.tobytes(), sketch)


class Read(NamedTuple):
    row: int
    content: int  # As `Decoded.contents` has it, for the source's own pixels.
    header: Header
    picture: Picture  # Of the whole file, also where the source is a box in it.


def read_pictures(sources: Sequence[Source]) -> Iterator[Read]:
    """Those of these stills that can be read, in any order. Each file is decoded once."""
    wholes = {Source(source.path) for source in sources if source.box} - set(sources)
    wanted = [*sources, *sorted(wholes)]
    for rows, results in map_images(wanted, lambda image: (content_of(image), Picture.of(image))):
        # A chunk has all the sources of its files.
        pairs = zip(rows.tolist(), results, strict=True)
        found = {row: result for row, result in pairs if not isinstance(result, str)}
        files = {
            wanted[row].path: (_header_of(wanted[row].path), picture)
            for row, (_, picture) in found.items()
            if not wanted[row].box
        }
        for row, (content, _) in found.items():
            if row < len(sources):
                yield Read(row, content, *files[sources[row].path])


def _header_of(path: str) -> Header:
    try:
        with Image.open(path) as file:
            orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
            steps = next(iter(getattr(file, "quantization", {}).values()), [0])
    except Exception:  # It has just been read, but may have gone since.
        return Header("", 0, 0, 0)
    # A copy may lack the sidecars of its original, so only the file's own time is compared.
    taken = read_metadata(path, sidecars=[], header_only=True).tags.taken.time
    table = zlib.crc32(np.array(steps, "<u2").tobytes())
    return Header(taken, _QUARTER_TURNS.get(orientation, 0), steps[0], table)


@dataclass(frozen=True)
class Suspect:
    """A file that may be a known picture saved again, with all that its leeway depends on."""

    header: Header
    picture: Picture
    contrast: np.ndarray  # (rows, columns) from each block's darkest pixel to its brightest
    clipped: np.ndarray  # (rows, columns) the share of its brightness from values of 0 or 255

    @classmethod
    def read(cls, path: str) -> "Suspect | None":
        if (image := _image_at(path)) is None:
            return None
        grey, pixels = np.asarray(image.convert("L")), np.asarray(image)
        contrast = _by_block(np.maximum, grey) - _by_block(np.minimum, grey)
        clipped = _block_means((pixels == 0) | (pixels == 255)) @ _LUMA
        picture = Picture.of(image)
        # Edges ring, and what overshoots black or white is cut off. The file has the true means.
        if clipped.any() and (encoded := _encoded_means(path, clipped.shape)) is not None:
            picture = replace(picture, means=np.where(clipped > 0, encoded, picture.means))
        return cls(_header_of(path), picture, contrast.astype(np.float32), clipped)

    def turned(self, turns: int) -> "Suspect":
        return replace(
            self,
            header=self.header._replace(turns=(self.header.turns + turns) % 4),
            picture=self.picture.turned(turns),
            contrast=np.rot90(self.contrast, turns),
            clipped=np.rot90(self.clipped, turns),
        )

    def distance_to(self, known: Fingerprint) -> float:
        """Between the sketches, in grey levels. Infinite where compression does not explain it."""
        own = self.picture.fingerprint(self.header)
        step = max(own.header.step, known.header.step)
        is_blank = self.picture.means.std() <= step / BLOCK  # It shows nothing to be known by.
        if not step or is_blank or _colour_gap(own, known) > _COLOUR_LEEWAY:
            return math.inf
        leeway = self._leeway(known.header)
        side = _cell_side(*leeway.shape)
        allowed = _cell_sums(leeway**2).ravel() / side  # (cells,) as a squared gap
        gaps = (own.cells - known.cells).reshape(-1, len(allowed))  # (draws, cells)
        if side == 1:
            fits = gaps**2 <= allowed
        else:
            fits = np.mean(_uneven(gaps, leeway) ** 2, 0) <= allowed * _CHANCE**2
        return math.sqrt(np.mean(gaps**2)) if fits.all() else math.inf

    def agrees_with(self, original: Picture, header: Header) -> bool:
        """Whether every single block is within its leeway. It sees more than a sketch can."""
        return bool((np.abs(self.picture.means - original.means) <= self._leeway(header)).all())

    def _leeway(self, other: Header) -> np.ndarray:
        """(rows, columns) how far compression can have moved each block's mean."""
        step = max(self.header.step, other.step)
        of_steps = np.full_like(self.clipped, step / BLOCK / 2)
        if (self.header.table, self.header.turns) == (other.table, other.turns):
            of_steps[self.clipped == 0] = 0  # A mean that lies on a step stays there.
        of_rounding = np.maximum(_ROUNDING, _FLAT_ROUNDING / np.sqrt(1 + self.contrast))
        of_rounding[self.clipped > 0] = _FLAT_ROUNDING  # The file gives those in whole levels.
        of_clipping = np.zeros_like(of_steps)
        if other.step > self.header.step:  # The other may be the copy, whose means are clipped.
            of_clipping += np.sqrt(self.clipped) * (_CLIPPING + np.minimum(step, self.contrast) / 2)
        return of_steps + of_rounding + of_clipping + _ARITHMETIC


def picture_at(path: str, known: Fingerprint) -> Picture | None:
    """The picture that has this fingerprint, if the file still holds it."""
    if (image := _image_at(path)) is None:
        return None
    picture = Picture.of(image)
    return picture if picture.fingerprint(known.header) == known else None


def _image_at(path: str) -> Image.Image | None:
    try:
        return open_image(path)
    except Exception:  # Damaged files raise nearly anything inside the decoders.
        return None


def _encoded_means(path: str, shape: tuple[int, ...]) -> np.ndarray | None:
    """A JPEG that is decoded at an eighth of its size has one pixel for each block."""
    try:
        with Image.open(path) as file:
            if not file.draft("L", (file.width // BLOCK, file.height // BLOCK)) or file.mode != "L":
                return None
            return np.asarray(ImageOps.exif_transpose(file), np.float32)[: shape[0], : shape[1]]
    except Exception:  # It has just been read, but may have gone since.
        return None


def _uneven(gaps: np.ndarray, leeway: np.ndarray) -> np.ndarray:
    """(draws, cells) gaps without what an even shift of each cell, within its leeway, explains.

    The blocks of a plain area are all rounded the same way, so their errors do not average out.
    """
    of_one_level = _cell_sums(_signs(*leeway.shape).astype(np.float32)).reshape(gaps.shape)
    shifts = (gaps * of_one_level).sum(0) / (of_one_level**2).sum(0).clip(min=1e-6)
    most = (_cell_sums(leeway) / _cell_sums(np.ones_like(leeway))).ravel()
    return gaps - shifts.clip(-most, most) * of_one_level


def _colour_gap(one: Fingerprint, other: Fingerprint) -> int:
    a, b = (np.frombuffer(side.colours, np.uint8).astype(int) for side in (one, other))
    return np.abs(a - b).max()


def _block_means(values: np.ndarray) -> np.ndarray:
    return _by_block(np.add, values).astype(np.float32) / BLOCK**2


def _by_block(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Reduce each whole block of (height, width, ...) bytes to one uint16."""
    rows, columns, rest = len(values) // BLOCK, values.shape[1] // BLOCK, values.shape[2:]
    whole = values[: rows * BLOCK, : columns * BLOCK]
    # Whole lines are combined first, which is several times quicker than both axes at once.
    lines = operation.reduce(whole.reshape(rows, BLOCK, columns * BLOCK, *rest), 1, np.uint16)
    return functools.reduce(operation, (lines[:, at::BLOCK] for at in range(BLOCK)))


def _cell_side(rows: int, columns: int) -> int:
    """In blocks. A small picture keeps each block by itself."""
    blocks = rows * columns
    return 1 if blocks <= _NUMBERS else math.ceil(math.sqrt(blocks * _DRAWS / _NUMBERS))


def _cell_sums(blocks: np.ndarray) -> np.ndarray:
    """Of (..., rows, columns), over a cell's side. So noise is as large in a cell as in a block."""
    side = _cell_side(*blocks.shape[-2:])
    for axis in (-1, -2):
        blocks = np.add.reduceat(blocks, np.arange(0, blocks.shape[axis], side), axis)
    return blocks / side


def _signs(rows: int, columns: int) -> np.ndarray:
    """(draws, rows, columns) from a hash, since numpy's generators may change between releases."""
    draws = 1 if _cell_side(rows, columns) == 1 else _DRAWS
    count = draws * rows * columns
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"sketch").digest(count // 8 + 1), "u1"))
    return bits[:count].view(np.int8).reshape(draws, rows, columns) * 2 - 1
