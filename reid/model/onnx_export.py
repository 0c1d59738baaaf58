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

TOLERANCE = 1e-4


class _Embedder(nn.Module):
    def __init__(self, encoder: Encoder, inputs: Tensor | None, scale: float) -> None:
        super().__init__()
        self.encoder, self.inputs, self.scale = encoder, inputs, scale

    def forward(self, images: Tensor) -> Tensor:
        if self.inputs is not None:
            images = images * self.inputs[:1] + self.inputs[1:]
        features = self.encoder.embed(images)
        if self.scale == 1:
            return features
        # One more number, the same for all, shrinks every cosine distance by the scale.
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

    `inputs` is (2, 3, 1, 1): factors and offsets from a tracker's pixels to the encoder's.
    """
    onnx, runtime, _ = (
        optional_module(name, "onnx", "Exporting") for name in ("onnx", "onnxruntime", "onnxscript")
    )
    model = _Embedder(encoder, inputs, scale).cpu().eval()
    model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    noise = generator(0, "export").standard_normal((5, 3, *encoder.size), np.float32)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # About torch's own internals.
        program = torch.onnx.export(
            model,
            (torch.from_numpy(noise[:2]),),
            input_names=["images"],
            output_names=["features"],
            dynamic_shapes={"images": {0: "batch"}},
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:  # Stack traces, which name folders on this computer.
        del node.metadata_props[:]
    facts = {**preprocessing, "size": encoder.size, "weights_sha256": weights_sha256(encoder)}
    text = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in facts.items()
    }
    onnx.helper.set_model_props(proto, {"format_version": str(ONNX.version), **text})

    data = proto.SerializeToString()
    session = runtime.InferenceSession(data, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = model(torch.from_numpy(noise)).numpy()
    actual = np.concatenate(
        [session.run(None, {"images": part})[0] for part in (noise[:1], noise[1:])]
    )
    difference = float(np.abs(actual - expected).max())
    require(
        difference <= TOLERANCE,
        f"onnxruntime's features differ from torch's by {difference:.1e}, so {path} was not "
        "written. Upgrade onnx, onnxscript and onnxruntime, or use another backbone.",
    )
    with atomic(path) as scratch:
        scratch.write_bytes(data)
    return difference
