"""What a tracker needs beside the model: its own kind of input, and gates for its distances."""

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

WHITE = {"boxmot": None, "ultralytics": 1, "deepstream": 255}  # A white pixel, where it is raw.
GATE, SAMPLE = 0.2, 1000


def usual_gate(encoder: Encoder, records: list[Record]) -> tuple[float, str]:
    """The cosine distance up to which two boxes are taken for one subject, and where it is from."""
    tracks = track_codes(records)
    order = np.argsort(tracks, kind="stable")  # Runs of neighbours, spread over all the tracks.
    rows = order[np.arange(len(order)) // 4 % -(-len(order) // SAMPLE) == 0]
    data = embed_files(encoder, [records[row] for row in rows], 64, 1.0)
    distances, own = 1 - data.features @ data.features.T, data.coded("tracks")
    one_track = (own[:, None] == own) & (own >= 0)
    others = distances[~one_track & ~np.eye(len(own), dtype=bool)]
    near = np.diagonal(distances, 1)[np.diagonal(one_track, 1)]
    if len(near) and len(others):
        return float(np.median(near) + np.median(others)) / 2, "the run's own tracks"
    return float(np.quantile(distances, 0.05)), "the run's images, since it has no tracks"


@dataclass(frozen=True)
class Target:
    name: str
    gate: float

    @property
    def inputs(self) -> torch.Tensor | None:
        white, mean, std = WHITE[self.name], torch.tensor(MEAN), torch.tensor(STD)
        return (
            None
            if white is None
            else torch.stack([1 / (white * std), -mean / std])[..., None, None]
        )

    @property
    def scale(self) -> float:
        """Ultralytics halves the distances itself."""
        return 1 if self.name == "ultralytics" else GATE / max(GATE, self.gate)

    def facts(self) -> dict[str, Any]:
        white = WHITE[self.name]
        given = "(RGB / 255 - mean) / std" if white is None else f"RGB from 0 to {white}"
        return {"target": self.name, "preprocessing": given, "distance_scale": self.scale}

    def write_settings(self, model: Path, encoder: Encoder) -> Path:
        gate, file = round(self.gate * self.scale, 3), str(model.absolute())
        settings: dict[str, Any] = {
            "reid_weights": file,
            "appearance_thresh": gate,
            "proximity_thresh": 0.9,
        }
        if self.name == "ultralytics":
            settings = {"tracker_type": "botsort", "with_reid": True, "model": file}
            settings |= {"appearance_thresh": round(1 - gate / 2, 3), "proximity_thresh": 0.1}
            settings |= {
                "track_high_thresh": 0.25,
                "track_low_thresh": 0.1,
                "new_track_thresh": 0.25,
            }
            settings |= {"track_buffer": 30, "match_thresh": 0.8, "fuse_score": True}
            settings |= {"gmc_method": "sparseOptFlow"}
        if self.name == "deepstream":
            shape = {
                "inferDims": [3, *encoder.size],
                "reidFeatureSize": encoder.dim + (self.scale < 1),
            }
            pixels = {
                "inputOrder": 0,
                "colorFormat": 0,
                "offsets": [0.0] * 3,
                "netScaleFactor": 1.0,
            }
            settings = {
                "ReID": {"reidType": 1, "onnxFile": file, "keepAspc": 0, **shape, **pixels},
                "DataAssociator": {"minMatchingScore4ReidSimilarity": round(1 - gate, 3)},
            }
        path = model.with_name(f"{self.name}.yaml")
        header = f"# format_version: {RECORDS.version}\n"
        write_text(path, header + yaml.safe_dump(settings, sort_keys=False))
        return path
