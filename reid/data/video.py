"""A video's frames, upright and under the numbers that a tracker gave them."""

import bisect
import contextlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from reid.support.console import log
from reid.support.errors import UserError, optional_module


def _av() -> ModuleType:
    return optional_module("av", "video", "Reading a video")


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    av = _av()
    try:
        with open(path, "rb") as file, av.open(file, metadata_errors="replace") as container:
            yield container
    except (av.FFmpegError, OSError, IndexError) as error:
        raise UserError(
            f"Cannot play {path}: {error}. Restore it, or give its frames as images."
        ) from error


def play(path: str) -> Iterator[Any | str]:
    """Each frame in turn. A damaged one gives the reason, so that later ones keep their numbers."""
    av = _av()
    lost: list[int] = []  # The times of the packets that did not decode, in the stream's ticks.
    is_first = True
    with _opened(path) as container:
        for packet in container.demux(video=0):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                bisect.insort(lost, packet.pts or 0)
                continue
            for frame in frames:
                # Packets do not come in the order of their frames, so a lost one waits its turn.
                while lost and (frame.pts is None or lost[0] <= frame.pts):
                    yield f"this frame of the video is damaged (at tick {lost.pop(0)})"
                if frame.rotation and is_first:
                    log.info(f"{path} is stored turned by {frame.rotation}°; it is read upright.")
                is_first = False
                yield frame


def upright(frame: Any) -> Image.Image:
    """A phone stores an upright clip on its side, with the turn that a player applies."""
    return frame.to_image().rotate(frame.rotation, expand=True)


def frame_size(path: str) -> tuple[int, int] | None:
    """The upright width and height, or None if no frame plays."""
    with contextlib.suppress(UserError):
        for frame in play(path):
            if not isinstance(frame, str):
                return upright(frame).size
    return None


def frame_rate(path: str) -> float:
    """Frames a second, or 0 if the video does not say. Decoding reports one that does not play."""
    _av()  # Outside the block below, which would hide that it is not installed.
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


def container_tags(path: str) -> dict[str, str]:
    """What the file says of itself, by keys in lower case; nothing if it does not play."""
    with contextlib.suppress(UserError), _opened(path) as container:
        return {key.lower(): text for key, text in container.metadata.items()}
    return {}
