"""Turning files into RGB pixels of one size, on several threads."""

import itertools
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from reid.data.records import Box, Source
from reid.support.errors import UserError, optional_module

MAX_PIXELS = 80_000_000
CHUNK = 64
Size = tuple[int, int]  # height, width
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")

# We refuse such images ourselves, before decoding them.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Decoded(NamedTuple):
    pixels: np.ndarray  # (images, height, width, 3); black where an image is unreadable
    problems: list[str]  # For each image, why it is unreadable, or "".


def open_image(path: str) -> Image.Image:
    """An upright 8-bit RGB image, from any common kind."""
    with Image.open(path, formats=_FORMATS) as file:
        if file.width * file.height > MAX_PIXELS:
            raise ValueError(
                f"{file.width}×{file.height} is over the limit of {MAX_PIXELS:,} pixels"
            )
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        peak = values.max()
        white = 65_535 if peak > 255 or "16" in image.mode else 1 if peak <= 1 else 255
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def natural_size(sources: Sequence[Source], limit: Size) -> Size:
    """The largest height and width in a sample of the images, but no more than `limit`."""
    height = width = 0
    for source in sources[:: max(1, len(sources) // 256)]:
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
    """Yield the images in order, a chunk at a time, reading only a little ahead."""
    workers = torch.get_num_threads()
    pending: deque[Future[Decoded]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="reid-decode") as pool:
        for video, run in itertools.groupby(sources, lambda s: s.path if s.frame else None):
            if video:
                while pending:
                    yield pending.popleft().result()
                yield from _video(video, list(run), size)
                continue
            while chunk := list(itertools.islice(run, chunk_size)):
                pending.append(pool.submit(_stills, chunk, size))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _stills(sources: list[Source], size: Size) -> Decoded:
    pictures: list[np.ndarray | str] = []
    for path, boxes in itertools.groupby(sources, lambda source: source.path):
        try:
            image: Image.Image | str = open_image(path)
        except UnidentifiedImageError:
            image = "it is empty, or not an image"
        except Exception as error:  # Damaged files raise nearly anything inside the decoders.
            image = getattr(error, "strerror", None) or str(error) or type(error).__name__
        pictures += [_cut(image, source.box, size) for source in boxes]
    return _stack(pictures, size)


def _video(path: str, sources: list[Source], size: Size) -> Iterator[Decoded]:
    """Play a video through, starting again only if the frames are asked out of order."""
    frames, at = _play(path), 0
    image: Image.Image | str = ""
    for start in range(0, len(sources), CHUNK):
        pictures = []
        for source in sources[start : start + CHUNK]:
            wanted = source.frame or 1
            if wanted < at:
                frames, at = _play(path), 0
            if wanted > at:
                frame = next(itertools.islice(frames, wanted - at - 1, None), None)
                image = frame.to_image() if frame else "the video ends before this frame"
                at = wanted
            pictures.append(_cut(image, source.box, size))
        yield _stack(pictures, size)


def _play(path: str) -> Iterator:
    av = optional_module("av", "video", "Reading a video")
    try:
        with open(path, "rb") as file, av.open(file) as container:
            yield from container.decode(video=0)
    except (av.FFmpegError, OSError, IndexError) as error:
        raise UserError(
            f"Cannot play {path}: {error}. Convert it to MP4, or give its frames as images."
        ) from error


def _cut(image: Image.Image | str, box: Box | None, size: Size) -> np.ndarray | str:
    if isinstance(image, str):
        return image
    if box:
        left, top = max(0, round(box[0])), max(0, round(box[1]))
        right = min(image.width, round(box[0] + box[2]))
        bottom = min(image.height, round(box[1] + box[3]))
        if right <= left or bottom <= top:
            return f"the box lies outside the {image.width}×{image.height} image"
        image = image.crop((left, top, right, bottom))
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def _stack(pictures: list[np.ndarray | str], size: Size) -> Decoded:
    black = np.zeros((*size, 3), dtype=np.uint8)
    return Decoded(
        np.stack([black if isinstance(picture, str) else picture for picture in pictures]),
        [picture if isinstance(picture, str) else "" for picture in pictures],
    )
