"""`reid.Gallery`: from one frame's crops to who they show. docs/live.md shows it at work."""

from collections.abc import Iterable
from datetime import datetime
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image

from reid.cli.recipes import SUBJECTS
from reid.data.augment import prepare
from reid.graph.enrich import COLOUR_DIM, colour_descriptor
from reid.live.frames import Frame, camera_name, listed, pixels_of
from reid.live.individuals import Individuals
from reid.live.matching import Answer, Matcher
from reid.live.storing import load_matcher, save_matcher
from reid.model.encoder import Encoder
from reid.model.files import DIVERGED, load_model, weights_sha256
from reid.model.folding import fastest_form
from reid.support.console import log
from reid.support.devices import pick_device, upload, whole_float32
from reid.support.errors import require
from reid.support.runs import CONFIG, read_config

PathName = str | PathLike[str]

# Both were chosen by hand.
DEFAULT_CAPACITY = 1000
_TRACKS_BEFORE_WARNING = 10


class Gallery:
    """Says who each tracked crop shows while the video runs. Use it from one thread at a time.

    `model` is a run's folder, or what `reid.load` gives. It remembers up to `capacity` individuals,
    and then forgets the one unseen for longest. `colour` is colour's share of the similarity. It
    defaults to the run's, or for a model without its run to the share that suits people.
    """

    def __init__(
        self,
        model: Encoder | PathName,
        *,
        capacity: int = DEFAULT_CAPACITY,
        colour: float | None = None,
        device: str = "auto",
    ) -> None:
        require(
            isinstance(capacity, Integral) and capacity >= 2,
            f"capacity={capacity!r} is out of range. Give a whole number of at least 2.",
        )
        require(
            colour is None or (isinstance(colour, Real) and 0 <= colour <= 1),
            f"colour={colour!r} is out of range. Give a share from 0 to 1.",
        )
        require(
            isinstance(model, Encoder | str | PathLike),
            f"The model is of type {type(model).__name__}. Give a run, or what reid.load gives.",
        )
        if isinstance(model, Encoder):
            encoder, run = model, None
        else:
            run = Path(model).expanduser()
            encoder = load_model(run, pick_device(device))
        self._model_hash = weights_sha256(encoder)
        self._encoder = fastest_form(encoder)
        share = _colour_share_of(run) if colour is None else float(colour)
        self._matcher = Matcher(share, Individuals.none(capacity, encoder.dim + COLOUR_DIM))

    @classmethod
    def open(cls, path: PathName, model: Encoder | PathName, *, device: str = "auto") -> Self:
        """A saved gallery, which goes on as if it had not stopped. It needs the same model."""
        gallery = cls(model, device=device)
        gallery._matcher = load_matcher(Path(path).expanduser(), gallery._model_hash)
        return gallery

    def save(self, path: PathName) -> None:
        """Write it to one file, whole or not at all."""
        save_matcher(Path(path).expanduser(), self._matcher, self._model_hash)

    def identify(
        self,
        crops: Iterable[Image.Image | np.ndarray],
        *,
        camera: str | int,
        tracks: Iterable[Any],
        time: float | datetime,
        boxes: ArrayLike | None = None,
    ) -> list[Answer]:
        """An answer for each crop of one camera's frame. No two have the same individual.

        A crop is a PIL image, or a uint8 array (height, width, 3) in RGB order. `tracks` has the
        tracker's number for each, and `boxes` its left, top, right and bottom edge in the frame.
        `time` is in seconds. Bad input raises `UserError`, and changes nothing.
        """
        crops = listed("crops", crops)
        pixels = pixels_of(crops, self._encoder.size)
        frame = Frame.checked(len(crops), camera, time, tracks, boxes)
        self._require_that_it_fits(frame)
        answers = self._matcher.match(frame, *self._describe(pixels))
        if Answer(_TRACKS_BEFORE_WARNING, True) in answers:
            self._warn_if_it_cannot_link()
        return answers

    def end_tracks(self, camera: str | int) -> None:
        """Say that a camera's tracker has begun again, so its numbers mean other tracks now."""
        name, cameras = camera_name(camera), self._matcher.cameras
        require(
            name in cameras,
            f"The gallery has had no frame from the camera {name!r}, so it has no tracks to end. "
            f"Name one of its cameras: {list(cameras)}.",
        )
        self._matcher.end(cameras[name], cameras[name].pieces)

    def _require_that_it_fits(self, frame: Frame) -> None:
        # A crop may hold two rows: a known individual's, and its own to fall back on.
        crops, capacity = len(frame.tracks), self._matcher.capacity
        require(
            2 * crops <= capacity,
            f"This frame has {crops} crops, too many for capacity={capacity}. "
            f"Make a gallery with a capacity of at least {2 * crops}.",
        )
        camera = self._matcher.cameras.get(frame.camera)
        if camera is None:
            for name in self._matcher.cameras:
                require(
                    name.strip().casefold() != frame.camera.strip().casefold(),
                    f"camera={frame.camera!r} differs from the camera {name!r} only in case or "
                    "spaces. Spell it the same, or give another camera a name of its own.",
                )
        elif camera.time is not None:
            require(
                frame.clock == camera.clock,
                f"time is {frame.clock}, but the camera {frame.camera} has been given "
                f"{camera.clock} so far. Keep to one kind of time for a camera.",
            )
            require(
                frame.time > camera.time,
                f"time={frame.time} is not after {camera.time}, the last frame of the camera "
                f"{frame.camera}. Give its frames in order, all of a frame's crops in one call, "
                "and a clock that goes on from one clip to the next.",
            )

    @torch.no_grad()
    @whole_float32()
    def _describe(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crops' features and colour descriptors."""
        if not len(pixels):
            return np.empty(0), np.empty(0)
        encoder = self._encoder
        if encoder.training:  # On a GPU it is the caller's own model.
            encoder.eval()
        batch = upload(pixels, encoder.device)
        features = encoder.embed(prepare(batch, encoder.size)).cpu().numpy()
        require(np.isfinite(features).all(), f"The model {DIVERGED}")
        return features, colour_descriptor(batch).cpu().numpy()

    def _warn_if_it_cannot_link(self) -> None:
        if not self._matcher.similarities.knows_strangers:
            log.warning(
                "No frame has had two crops yet, so the gallery cannot tell how alike strangers "
                "are. Until one has, each track is a new individual."
            )


def _colour_share_of(run: Path | None) -> float:
    """The share with which `reid.cluster` links that run's tracks."""
    if run is None or not (run / CONFIG).is_file():
        return SUBJECTS["people"].colour
    graph = read_config(run)["graph"]
    return float(graph["colour"]) if graph["enrich"] else 0.0
