"""A video's frames, upright and under the numbers that a tracker gave them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from reid.support.console import log
from reid.support.errors import UserError, optional_module


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    av = optional_module("av", "video", "Reading a video")
    try:
        with open(path, "rb") as file, av.open(file, metadata_errors="replace") as container:
            yield container
    except (av.FFmpegError, OSError, IndexError) as error:
        raise UserError(
            f"Cannot play {path}: {error}. Restore it, or give its frames as images."
        ) from error


def play(path: str) -> Iterator[Any | str]:
    """Each frame in turn. A damaged one gives the reason, so that later ones keep their numbers."""
    av, lost, told = optional_module("av", "video", "Reading a video"), list[int](), False
    with _opened(path) as container:
        for packet in container.demux(video=0):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames, lost = [], sorted([*lost, packet.pts or 0])
            for frame in frames:
                while lost and (frame.pts is None or lost[0] <= frame.pts):
                    yield f"this frame of the video is damaged (at tick {lost.pop(0)})"
                if frame.rotation and not told:
                    log.info(f"{path} is stored turned by {frame.rotation}°; it is read upright.")
                told = True
                yield frame


def upright(frame: Any) -> Image.Image:
    """A phone stores an upright clip on its side, with the turn that a player applies."""
    return frame.to_image().rotate(frame.rotation, expand=True)


def frame_size(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(UserError):
        return next(
            (upright(frame).size for frame in play(path) if not isinstance(frame, str)), None
        )
    return None


def frame_rate(path: str) -> float:
    """Frames a second, or 0 if the video does not say. Decoding reports one that does not play."""
    optional_module("av", "video", "Reading a video")
    with contextlib.suppress(UserError), _opened(path) as container:
        return float(container.streams.video[0].average_rate or 0)
    return 0.0


def frame_times(path: str) -> np.ndarray:
    """Each frame's seconds from the first. A camera that waits for motion has no steady rate."""
    with contextlib.suppress(UserError), _opened(path) as container:
        packets = (p for p in container.demux(video=0) if p.size and not p.is_discard)
        times = np.sort([float((p.pts or p.dts or 0) * p.time_base) for p in packets])
        return times - times[:1]
    return np.zeros(0)
