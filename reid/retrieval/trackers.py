"""What a tracker needs beside the exported model: its own kind of input, and a settings file.

A gate is the cosine distance up to which a tracker takes two boxes for one subject.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from reid.data.augment import MEAN, STD
from reid.data.records import Record, track_codes
from reid.model.encoder import Encoder
from reid.retrieval.embedding import embed_files
from reid.support.files import write_text
from reid.support.formats import RECORDS

# The value of a white pixel in each tracker's input. None means that it normalises pixels itself.
WHITE_PIXEL = {"boxmot": None, "ultralytics": 1, "deepstream": 255}

# All these were chosen by hand.
SCALED_GATE = 0.2  # For BoxMOT and DeepStream, a larger gate is scaled down to this one.
SAMPLE_SIZE = 1000  # About this many images are embedded to find the gate.
RUN_LENGTH = 4  # They are taken in runs of this many consecutive images.
QUANTILE_WITHOUT_TRACKS = 0.05  # Without tracks, this share of all pairs passes the gate.


def measure_gate(encoder: Encoder, records: list[Record]) -> tuple[float, str]:
    """A gate for this model, and some words that tell the user what it was measured on.

    It lies halfway between the median distance of a track's consecutive images and that of others.
    """
    data = embed_files(encoder, _sample_of_runs(records), max_unreadable=1.0)
    distances = 1 - data.features @ data.features.T
    tracks = data.coded("tracks")
    same_track = (tracks[:, None] == tracks) & (tracks >= 0)
    between_tracks = distances[~same_track & ~np.eye(len(tracks), dtype=bool)]
    within_tracks = np.diagonal(distances, 1)[np.diagonal(same_track, 1)]
    if len(within_tracks) and len(between_tracks):
        gate = float(np.median(within_tracks) + np.median(between_tracks)) / 2
        return gate, "the run's own tracks"
    gate = float(np.quantile(distances, QUANTILE_WITHOUT_TRACKS))
    return gate, "the run's images, since it has no tracks"


def _sample_of_runs(records: list[Record]) -> list[Record]:
    """Short runs of consecutive images, spread evenly over all the tracks."""
    by_track = np.argsort(track_codes(records), kind="stable")
    runs = np.arange(len(records)) // RUN_LENGTH
    stride = math.ceil(len(records) / SAMPLE_SIZE)
    return [records[row] for row in by_track[runs % stride == 0]]


@dataclass(frozen=True)
class Target:
    """A tracker that a model is exported for."""

    name: str  # A key of WHITE.
    gate: float

    @property
    def inputs(self) -> torch.Tensor | None:
        """(2, 3, 1, 1): the factors and offsets that turn its pixels into the encoder's input."""
        white = WHITE_PIXEL[self.name]
        if white is None:
            return None
        mean, std = torch.tensor(MEAN), torch.tensor(STD)
        return torch.stack([1 / (white * std), -mean / std])[..., None, None]

    @property
    def scale(self) -> float:
        """The factor by which the exported model shrinks all cosine distances."""
        if self.name == "ultralytics":  # It halves the distances itself.
            return 1
        return SCALED_GATE / max(SCALED_GATE, self.gate)

    def facts(self) -> dict[str, Any]:
        """The metadata for the ONNX file."""
        white = WHITE_PIXEL[self.name]
        pixels = "(RGB / 255 - mean) / std" if white is None else f"RGB from 0 to {white}"
        return {"target": self.name, "preprocessing": pixels, "distance_scale": self.scale}

    def write_settings(self, model: Path, encoder: Encoder) -> Path:
        """Write the tracker's YAML file beside the exported `model`, and return its path."""
        model_file = str(model.absolute())
        gate = round(self.gate * self.scale, 3)
        if self.name == "ultralytics":
            settings = _ultralytics_settings(model_file, gate)
        elif self.name == "deepstream":
            # The export shrinks distances by giving each feature one more number.
            feature_size = encoder.dim + 1 if self.scale < 1 else encoder.dim
            settings = _deepstream_settings(model_file, gate, encoder.size, feature_size)
        else:
            settings = _boxmot_settings(model_file, gate)
        path = model.with_name(f"{self.name}.yaml")
        header = f"# format_version: {RECORDS.version}\n"
        write_text(path, header + yaml.safe_dump(settings, sort_keys=False))
        return path


def _boxmot_settings(model_file: str, gate: float) -> dict[str, Any]:
    return {
        "reid_weights": model_file,
        "appearance_thresh": gate,
        "proximity_thresh": 0.9,  # Chosen by hand, so that boxes need to overlap only a little.
    }


def _ultralytics_settings(model_file: str, gate: float) -> dict[str, Any]:
    return {
        "tracker_type": "botsort",
        "with_reid": True,
        "model": model_file,
        # BoxMOT's two thresholds again. Here they bound similarities, and distances are halved.
        "appearance_thresh": round(1 - gate / 2, 3),
        "proximity_thresh": 0.1,
        # The rest complete the tracker's settings, and do not depend on the model.
        "track_high_thresh": 0.25,
        "track_low_thresh": 0.1,
        "new_track_thresh": 0.25,
        "track_buffer": 30,
        "match_thresh": 0.8,
        "fuse_score": True,
        "gmc_method": "sparseOptFlow",
    }


def _deepstream_settings(
    model_file: str, gate: float, image_size: Sequence[int], feature_size: int
) -> dict[str, Any]:
    return {
        "ReID": {
            "reidType": 1,  # NvDeepSORT
            "onnxFile": model_file,
            "keepAspc": 0,  # Boxes are stretched to the input's size.
            "inferDims": [3, *image_size],
            "reidFeatureSize": feature_size,
            "inputOrder": 0,  # NCHW
            "colorFormat": 0,  # RGB
            "offsets": [0.0] * 3,  # The exported model normalises the pixels itself.
            "netScaleFactor": 1.0,
        },
        "DataAssociator": {"minMatchingScore4ReidSimilarity": round(1 - gate, 3)},
    }
