"""Checking what a caller gives for one frame, before any of it changes the gallery."""

import math
from collections import Counter
from datetime import datetime
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from reid.data.dates import seconds_of
from reid.data.decode import Size
from reid.support.errors import UserError, require

# The kinds of time. Each camera keeps to one. Saved galleries hold these words.
_SECONDS, _ZONED, _UNZONED = "seconds", "a datetime with a zone", "a datetime without a zone"


class Frame(NamedTuple):
    """All but the crops."""

    camera: str
    time: float
    tracks: list[int]
    boxes: np.ndarray  # (crops, 4) left, top, width and height; NaN if they were not given
    clock: str = _SECONDS  # The kind of time that was given.

    @classmethod
    def checked(cls, crops: int, camera: Any, time: Any, tracks: Any, corners: Any) -> "Frame":
        return cls(
            camera_name(camera),
            _seconds(time),
            _tracks(tracks, crops),
            _boxes(corners, crops),
            _clock(time),
        )


def camera_name(camera: Any) -> str:
    require(
        isinstance(camera, str | Integral) and str(camera),
        f"camera={camera!r} is no camera. Give its name or its number.",
    )
    return str(camera)


def listed(name: str, values: Any) -> list[Any]:
    """The items of an argument that has one for each crop."""
    try:
        if not isinstance(values, str):
            return list(values)
    except TypeError:
        pass
    raise UserError(f"{name} is of type {type(values).__name__}. Give a list, even for one crop.")


def pixels_of(crops: list[Any], size: Size) -> np.ndarray:
    """uint8 (crops, *size, 3), resized as the images of a dataset are."""
    pixels = np.empty((len(crops), *size, 3), np.uint8)
    for at, crop in enumerate(crops):
        image = _image(crop, f"crops[{at}]")
        pixels[at] = np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))
    return pixels


def _image(crop: Any, name: str) -> Image.Image:
    empty = f"{name} has no pixels. Clip each box to the frame, and leave out those outside it."
    if isinstance(crop, Image.Image):
        require(crop.width and crop.height, empty)
        require(
            not crop.mode.startswith(("I", "F")),
            f"{name} has more than 8 bits for a pixel (mode {crop.mode}). Scale it to 8 bits.",
        )
        return crop.convert("RGB")
    require(
        isinstance(crop, np.ndarray),
        f"{name} is of type {type(crop).__name__}. Give a PIL image or a NumPy array.",
    )
    require(
        crop.dtype == np.uint8 and crop.shape[2:] == (3,),
        f"{name} is an array of {crop.dtype} with the shape {crop.shape}. Give a list of crops, "
        "each of uint8 with the shape (height, width, 3), in the order red, green, blue.",
    )
    require(crop.size, empty)
    return Image.fromarray(crop)


def _seconds(time: Any) -> float:
    seconds = seconds_of(time.isoformat()) if isinstance(time, datetime) else time
    if not isinstance(seconds, Real) or not math.isfinite(seconds):
        raise UserError(f"time={time!r} is no time. Give seconds, or a datetime.")
    return float(seconds)


def _clock(time: Any) -> str:
    if not isinstance(time, datetime):
        return _SECONDS
    return _UNZONED if time.utcoffset() is None else _ZONED


def _tracks(given: Any, crops: int) -> list[int]:
    tracks = [_track(track) for track in listed("tracks", given)]
    require(
        len(tracks) == crops,
        f"There are {crops} crop(s) and {len(tracks)} track(s). Give one track for each crop.",
    )
    for track, count in Counter(tracks).items():
        require(count == 1, f"Track {track} is in this frame {count} times. Give one frame a call.")
    return tracks


def _track(track: Any) -> int:
    """Trackers give their numbers as integers, floats, tensors or text."""
    try:
        number = int(track)
        if number >= 0 and float(number) == float(track):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(
        f"The track {track!r} is not a whole number from 0. Give the tracker's numbers, and leave "
        "out the boxes that have none yet."
    )


def _boxes(given: Any, crops: int) -> np.ndarray:
    if given is None:
        return np.full((crops, 4), np.nan)
    cure = "Give each crop's left, top, right and bottom edge in the frame."
    wrong_shape = f"boxes is not {crops} row(s) of four numbers. {cure}"
    try:
        rows = [[float(edge) for edge in box] for box in given]
    except (TypeError, ValueError) as error:
        raise UserError(wrong_shape) from error
    require([len(row) for row in rows] == [4] * crops, wrong_shape)
    corners = np.array(rows).reshape(crops, 4)
    for at, (left, top, right, bottom) in enumerate(corners):
        require(
            np.isfinite(corners[at]).all() and left < right and top < bottom,
            f"boxes[{at}] is {corners[at].tolist()}, which is no box. {cure}",
        )
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
