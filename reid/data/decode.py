"""Turning files into RGB pixels of one size, on several threads."""

import contextlib
import functools
import hashlib
import importlib
import itertools
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from reid.data.cloud import is_in_cloud
from reid.data.records import Box, Source
from reid.data.video import play, upright
from reid.support.console import log

MAX_PIXELS = 80_000_000
CHUNK = 64  # Images that a thread decodes at a time.
SIDEWAYS = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.
# These were chosen by hand.
_SIZE_SAMPLE = 256  # About so many images are opened to find their usual size.
_HASHED_SIZE = (48, 48)  # Of the thumbnail that is hashed. Stored files hold these hashes.
_NARROW_RANGE = 1 / 8  # A deep image that uses less of its range is stretched.
_ENDED = "the video ends before this frame"
Size = tuple[int, int]  # height, width
T = TypeVar("T")
Work = Callable[[Image.Image], T]

with contextlib.suppress(ImportError):  # It comes with the `heic` extra.
    importlib.import_module("pillow_heif").register_heif_opener()
Image.init()
_KNOWN = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
_FORMATS = tuple(kind for kind in _KNOWN if kind in Image.OPEN)

# We refuse such images ourselves, before decoding them.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Decoded(NamedTuple):
    pixels: np.ndarray  # (images, height, width, 3); black where an image is unreadable
    problems: list[str]  # For each image, why it is unreadable, or "".
    contents: np.ndarray  # (images,) a hash of each, whatever its name and the size asked for


class _Picture(NamedTuple):
    pixels: np.ndarray
    content: int


def exif_orientation(path: str) -> int | None:
    """The EXIF tag that says how to turn the stored pixels upright, if the file has one."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Damaged files raise nearly anything inside the decoders.
        return None


def upright_size(path: str) -> tuple[int, int] | None:
    """Width and height from the file's header, or None if it does not open."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
            return (image.height, image.width) if turned else image.size
    except Exception:  # Damaged files raise nearly anything inside the decoders.
        return None


def open_image(path: str, least: int | None = None) -> Image.Image:
    """An upright 8-bit RGB image, from any common kind. A JPEG may shrink to sides of `least`."""
    with Image.open(path, formats=_FORMATS) as file:
        if file.width * file.height > MAX_PIXELS:
            raise ValueError(
                f"{file.width}×{file.height} is over the limit of {MAX_PIXELS:,} pixels"
            )
        file.draft(None, (least, least) if least else None)
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale a grey image of integers or floats, which Pillow's conversion would clip to white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    darkest, brightest = values.min(), values.max()
    if brightest > 255 or "16" in image.mode:
        white = 65_535
    elif brightest > 1:
        white = 255
    else:
        white = 1
    if 0 < brightest - darkest < white * _NARROW_RANGE:  # A thermal camera, or a 12-bit sensor.
        values, white = values - darkest, brightest - darkest
        _tell_of_stretching()
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


@functools.cache  # So it is said once.
def _tell_of_stretching() -> None:
    log.info("Some 16-bit images use little of their range, so each is stretched to its own.")


def natural_size(sources: Sequence[Source], limit: Size) -> Size:
    """The largest height and width in a sample of the images, but no more than `limit`."""
    height = width = 0
    for source in sources[:: max(1, len(sources) // _SIZE_SAMPLE)]:
        try:
            if source.box:
                size = source.box[2:]
            else:
                with Image.open(source.path, formats=_FORMATS) as image:
                    size = image.size
        except Exception:  # Decoding reports it.
            continue
        width, height = max(width, round(size[0])), max(height, round(size[1]))
    return min(height or limit[0], limit[0]), min(width or limit[1], limit[1])


def decode(sources: Sequence[Source], size: Size, chunk_size: int = CHUNK) -> Iterator[Decoded]:
    """Yield the images in order, a chunk at a time. Those that come early are held until then."""
    ready: dict[int, tuple[np.ndarray, str, int]] = {}  # By row: pixels, problem and content.
    done = 0
    for rows, chunk in decode_by_file(sources, size, chunk_size):
        for at, row in enumerate(rows.tolist()):
            ready[row] = chunk.pixels[at], chunk.problems[at], chunk.contents[at]
        due = []
        while done in ready:
            due.append(ready.pop(done))
            done += 1
        if due:
            pixels, problems, contents = zip(*due, strict=True)
            yield Decoded(np.stack(pixels), list(problems), np.array(contents))


def content_of(image: Image.Image) -> int:
    """The hash by which stored files know a picture."""
    sample = image.resize(_HASHED_SIZE, Image.Resampling.NEAREST).tobytes()
    digest = hashlib.sha256(b"%d %d " % image.size + sample).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def decode_by_file(
    sources: Sequence[Source], size: Size, chunk_size: int = CHUNK
) -> Iterator[tuple[np.ndarray, Decoded]]:
    """Yield chunks with their places in `sources`."""

    def resized(image: Image.Image) -> _Picture:
        pixels = np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))
        return _Picture(pixels, content_of(image))

    for rows, pictures in map_images(sources, resized, chunk_size):
        yield rows, _stack(pictures, size)


def map_images(
    sources: Sequence[Source], work: Work[T], chunk_size: int = CHUNK, least: int | None = None
) -> Iterator[tuple[np.ndarray, list[T | str]]]:
    """Yield places in `sources`, and for each what `work` made of it, or why it is unreadable.

    Each file is decoded once, a little ahead. A whole JPEG may be shrunk to sides of `least`.
    """
    rows_of: dict[str, list[int]] = {}
    for row, source in enumerate(sources):
        rows_of.setdefault(source.path, []).append(row)

    def stills(rows: list[int]) -> tuple[np.ndarray, list[T | str]]:
        return np.array(rows), _stills([sources[row] for row in rows], work, least)

    workers = torch.get_num_threads()
    chunk: list[int] = []
    pending: deque[Future[tuple[np.ndarray, list[T | str]]]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="reid-decode") as pool:
        for path, rows in rows_of.items():
            if sources[rows[0]].frame:  # A video is played here, on the caller's thread.
                rows.sort(key=lambda row: sources[row].frame or 0)
                parts = np.split(np.array(rows), range(CHUNK, len(rows), CHUNK))
                yield from zip(parts, _video(path, [sources[r] for r in rows], work), strict=True)
                continue
            chunk += rows
            if len(chunk) >= chunk_size:
                pending.append(pool.submit(stills, chunk))
                chunk = []
                if len(pending) > 2 * workers:  # That keeps them busy, and bounds the memory.
                    yield pending.popleft().result()
        if chunk:
            pending.append(pool.submit(stills, chunk))
        while pending:
            yield pending.popleft().result()


def _stills(sources: list[Source], work: Work[T], least: int | None) -> list[T | str]:
    results: list[T | str] = []
    for path, group in itertools.groupby(sources, lambda source: source.path):
        of_file = list(group)
        has_boxes = any(source.box for source in of_file)  # They are in pixels of the full size.
        image = _image_or_problem(path, None if has_boxes else least)
        results += [_cut(image, source, work) for source in of_file]
    return results


def _image_or_problem(path: str, least: int | None) -> Image.Image | str:
    try:
        return open_image(path, least)
    except Exception as error:  # Damaged files raise nearly anything inside the decoders.
        if is_in_cloud(path):
            return "it is only in the cloud, and must be downloaded"
        if isinstance(error, UnidentifiedImageError):
            return "it is empty, or not an image"
        return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _video(path: str, sources: list[Source], work: Work[T]) -> Iterator[list[T | str]]:
    """Play a video through, for sources in the order of their frames."""
    frames = play(path)
    current = 0  # The number of the frame in `image`.
    image: Image.Image | str = ""
    for start in range(0, len(sources), CHUNK):
        results = []
        for source in sources[start : start + CHUNK]:
            wanted = source.frame or 1
            if wanted > current:
                skipped = wanted - current - 1
                frame = next(itertools.islice(frames, skipped, None), _ENDED)
                image = frame if isinstance(frame, str) else upright(frame)
                current = wanted
            results.append(_cut(image, source, work))
        yield results


def _cut(image: Image.Image | str, source: Source, work: Work[T]) -> T | str:
    """What `work` makes of the source's part of the image, or why there is none."""
    if isinstance(image, str):
        return image
    box = source.box
    if not box:
        return work(image)
    left, top = max(0, round(box[0])), max(0, round(box[1]))
    right = min(image.width, round(box[0] + box[2]))
    bottom = min(image.height, round(box[1] + box[3]))
    is_vast = source.turn and box[2] * box[3] > MAX_PIXELS  # A turned box is not clipped.
    if right <= left or bottom <= top or is_vast:
        return f"the box lies outside the {image.width}×{image.height} image"
    if source.turn:
        return work(_crop_turned(image, box, source.turn))
    return work(image.crop((left, top, right, bottom)))


def _crop_turned(image: Image.Image, box: Box, degrees: float) -> Image.Image:
    left, top, width, height = box
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    # (x, y) is where the box's top left corner lies after the turn about its centre.
    x = left + (width - cos * width + sin * height) / 2
    y = top + (height - sin * width - cos * height) / 2
    size, matrix = (round(width), round(height)), (cos, -sin, x, sin, cos, y)
    return image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def _stack(pictures: list[_Picture | str], size: Size) -> Decoded:
    black = _Picture(np.zeros((*size, 3), dtype=np.uint8), 0)
    pixels, contents = zip(*(black if isinstance(p, str) else p for p in pictures), strict=True)
    problems = [picture if isinstance(picture, str) else "" for picture in pictures]
    return Decoded(np.stack(pixels), problems, np.array(contents, np.int64))
