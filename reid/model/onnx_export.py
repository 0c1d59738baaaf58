"""The encoder as an ONNX file, checked against torch before it is written."""

import json
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reid.model.encoder import Encoder
from reid.model.files import weights_sha256
from reid.support.errors import optional_module, require
from reid.support.files import atomic
from reid.support.formats import ONNX
from reid.support.seeds import generator

TOLERANCE = 1e-4  # The most that one number of a feature may differ from torch's. Chosen by hand.
_OPSET = 18


class _Embedder(nn.Module):
    """What the file computes: `Encoder.embed`, with the `inputs` and `scale` of `export_onnx`."""

    def __init__(self, encoder: Encoder, inputs: Tensor | None, scale: float) -> None:
        super().__init__()
        self.encoder, self.inputs, self.scale = encoder, inputs, scale

    def forward(self, images: Tensor) -> Tensor:
        if self.inputs is not None:
            factors, offsets = self.inputs[:1], self.inputs[1:]
            images = images * factors + offsets
        features = self.encoder.embed(images)
        if self.scale == 1:
            return features
        # Appending the same number to every feature turns a cosine c into scale·c + 1 − scale, and
        # keeps the length at 1.
        constant = features[:, :1] * 0 + (1 - self.scale) ** 0.5
        return torch.cat([features * self.scale**0.5, constant], 1)


def export_onnx(
    encoder: Encoder,
    path: Path,
    preprocessing: Mapping[str, Any],
    inputs: Tensor | None = None,
    scale: float = 1,
) -> float:
    """Write `images` (batch, 3, h, w) → `features`. Returns the largest difference from torch.

    `preprocessing` goes into the file's metadata. The last two arguments fit the file to a
    tracker: `inputs` is (2, 3, 1, 1), the factors and the offsets from the tracker's pixels to the
    encoder's, and every cosine distance is multiplied by `scale`, which is at most 1.
    """
    onnx = optional_module("onnx", "onnx", "Exporting")
    runtime = optional_module("onnxruntime", "onnx", "Exporting")
    optional_module("onnxscript", "onnx", "Exporting")  # torch's exporter imports it.

    model = _Embedder(encoder, inputs, scale).cpu().eval()
    model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    images = generator(0, "export").standard_normal((5, 3, *encoder.size), np.float32)
    proto = _trace(model, images[:2])
    onnx.helper.set_model_props(proto, _metadata(encoder, preprocessing))
    data = proto.SerializeToString()

    session = runtime.InferenceSession(data, providers=["CPUExecutionProvider"])
    difference = _largest_difference(session, model, images)
    require(
        difference <= TOLERANCE,
        f"onnxruntime's features differ from torch's by {difference:.1e}, so {path} was not "
        "written. Upgrade onnx, onnxscript and onnxruntime, or use another backbone.",
    )
    with atomic(path) as scratch:
        scratch.write_bytes(data)
    return difference


def _trace(model: nn.Module, images: np.ndarray) -> Any:
    """The model as an `onnx.ModelProto` that takes batches of any size."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # They are about torch's own internals.
        program = torch.onnx.export(
            model,
            (torch.from_numpy(images),),
            input_names=["images"],
            output_names=["features"],
            dynamic_shapes={"images": {0: "batch"}},
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # These are stack traces, which name folders on this computer.
    return proto


def _metadata(encoder: Encoder, preprocessing: Mapping[str, Any]) -> dict[str, str]:
    """ONNX stores only text, so other values are written as JSON."""
    facts = {**preprocessing, "size": encoder.size, "weights_sha256": weights_sha256(encoder)}
    metadata = {"format_version": str(ONNX.version)}
    for key, value in facts.items():
        metadata[key] = value if isinstance(value, str) else json.dumps(value)
    return metadata


def _largest_difference(session: Any, model: nn.Module, images: np.ndarray) -> float:
    with torch.no_grad():
        expected = model(torch.from_numpy(images)).numpy()
    batches = images[:1], images[1:]  # Neither has the size of the batch that was traced.
    found = np.concatenate([session.run(None, {"images": batch})[0] for batch in batches])
    return float(np.abs(found - expected).max())
