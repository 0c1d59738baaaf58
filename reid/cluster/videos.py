"""`video=true`: each clip again, with its new numbers drawn."""

import colorsys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from reid.cluster.tracks import renumbered_file
from reid.data.clips import frames_of
from reid.data.decode import open_image
from reid.data.mot import boxes_in
from reid.data.records import Tracking
from reid.data.video import play, upright
from reid.support.console import progress
from reid.support.errors import optional_module
from reid.tracks.visits import ASSUMED_RATE


def write_videos(out: Path, tracking: Tracking) -> None:
    av = optional_module("av", "video", "video=true")
    for clip, name in tracking.short_names.items():
        boxes = boxes_in(renumbered_file(out, clip, tracking), tracking.corners)
        path = out / "videos" / f"{name}.mp4"
        boxes[:, 2:6] *= np.tile(tracking.scales.get(clip, (1, 1)), 2)
        frames = boxes[:, 0] + tracking.shifts[clip]
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w") as file, progress(name, int(frames[-1]), "frame") as advance:
            rate = Fraction(tracking.rates.get(clip) or ASSUMED_RATE).limit_denominator(1001)
            stream = file.add_stream("libx264", rate=rate, options={"preset": "veryfast"})
            for at, (number, image) in enumerate(_frames(Path(clip))):
                if not at:
                    stream.width, stream.height = (side // 2 * 2 for side in image.size)
                _draw(image, boxes[slice(*np.searchsorted(frames, [number, number + 1]))])
                file.mux(stream.encode(av.VideoFrame.from_image(image)))
                advance(1)
            file.mux(stream.encode())


def _frames(clip: Path) -> Iterator[tuple[int, Image.Image]]:
    if clip.is_dir():
        return ((number, open_image(file)) for number, file in sorted(frames_of(clip).items()))
    return (
        (n, upright(frame))
        for n, frame in enumerate(play(str(clip)), 1)
        if not isinstance(frame, str)
    )


def _draw(image: Image.Image, boxes: np.ndarray) -> None:
    pen, size = ImageDraw.Draw(image), max(12, image.height // 24)
    for _, number, left, top, width, height, _ in boxes[
        (boxes[:, 1] >= 0) & (boxes[:, 4:6] > 0).all(1)
    ]:
        colour = tuple(round(255 * c) for c in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 1))
        pen.rectangle((left, top, left + width, top + height), outline=colour, width=size // 8 + 1)
        label = (max(0, left) + 2, max(0, top - size - 2)), f"{number:.0f}"
        pen.rectangle(pen.textbbox(*label, font_size=size, stroke_width=3), colour)
        pen.text(*label, "black", font_size=size)
