"""Better features for the graph than the table's: camera bias removed, and colour added."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.sparse import members_of

STRIPES, HUES, SATURATIONS, VALUES = 7, 8, 4, 4
COLOUR_DIM = STRIPES * HUES * SATURATIONS * VALUES
_PRIOR_IMAGES = 8  # A camera with fewer images than this leans on the statistics of all.


def colour_descriptor(pixels: Tensor) -> Tensor:
    """uint8 (batch, h, w, 3) → (batch, COLOUR_DIM): root HSV histograms of horizontal stripes."""
    small = F.interpolate(pixels.permute(0, 3, 1, 2).float() / 255, (64, 32), mode="area")
    rgb = small[:, :, 4:60].contiguous()
    red, green, blue = rgb.unbind(1)
    value = rgb.amax(1)
    chroma = value - rgb.amin(1)
    sixths = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, sixths) / chroma.clamp(min=1e-6)
    bins = torch.zeros_like(value, dtype=torch.int64)
    channels = (sixths / 6 % 1, chroma / value.clamp(min=1e-6), value)
    for channel, count in zip(channels, (HUES, SATURATIONS, VALUES), strict=True):
        bins = bins * count + (channel * count).long().clamp(max=count - 1)
    # The subject is in the middle. Whole-number weights add up alike in any order, also on a GPU.
    weights = (
        (-torch.linspace(-2.4, 2.4, 32, device=pixels.device).square() / 2).exp().mul(64).round()
    )
    bins, weights = (
        part.reshape(len(rgb), STRIPES, -1) for part in (bins, weights.expand_as(bins))
    )
    counts = weights.new_zeros((len(rgb), STRIPES, COLOUR_DIM // STRIPES))
    return F.normalize(counts.scatter_add_(2, bins, weights).sqrt().flatten(1))


def graph_features(table: Tensor, cameras: Tensor, colour: Tensor | None, share: float) -> Tensor:
    """Unit rows whose similarity is `share` from colour, and the rest from the table."""
    parts = [(table, 1.0, 0.01)]
    if colour is not None and share > 0:
        # Rare colours have tiny variances, and dividing by those alone would amplify noise.
        parts = [(table, 1 - share, 0.01), (colour, share, 1.0)]
    features = table.new_empty((len(table), sum(part.shape[1] for part, _, _ in parts)))
    outputs = features.split([part.shape[1] for part, _, _ in parts], 1)
    for (part, weight, damping), output in zip(parts, outputs, strict=True):
        _standardise(part, cameras, damping, weight**0.5, output)
    return features.div_(features.norm(dim=1, keepdim=True).clamp(min=1e-12))


def _standardise(rows: Tensor, cameras: Tensor, damping: float, length: float, out: Tensor) -> None:
    """Standardise each dimension within each camera, then scale each row to `length`."""
    overall_variance, overall_mean = _moments(rows)
    for members in members_of(cameras):
        if len(members):
            part = rows[members]
            variance, mean = _moments(part)
            trust = len(members) / (len(members) + _PRIOR_IMAGES)
            variance = overall_variance.lerp(variance, trust)
            part -= overall_mean.lerp(mean, trust)
            part /= (variance + damping * variance.mean() + 1e-12).sqrt()
            out[members] = part.mul_(length / part.norm(dim=1, keepdim=True).clamp(min=1e-12))


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Variance and mean of each column; several times faster than `torch.var_mean` on a CPU."""
    mean = rows.mean(0)
    squares = sum((part - mean).square_().sum(0) for part in rows.split(1024))
    return torch.as_tensor(squares) / len(rows), mean
