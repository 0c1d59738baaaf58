"""Better features for the graph than the table's: camera bias removed, and colour added."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.whitening import whiten
from reid.neighbours.sparse import block_size, row_blocks
from reid.support.devices import graph_device

STRIPES, HUES, SATURATIONS, VALUES = 7, 8, 4, 4
COLOUR_DIM = STRIPES * HUES * SATURATIONS * VALUES
_PRIOR_IMAGES = 8  # A camera with fewer images than this leans on the statistics of all.


def colour_descriptor(pixels: Tensor) -> Tensor:
    """uint8 (batch, h, w, 3) → (batch, COLOUR_DIM): root HSV histograms of horizontal stripes."""
    pixels = pixels.to(graph_device(pixels.device))  # mps resizes by area only at whole ratios.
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
    ready = None if colour is None else standardised_colour(colour.clone(), cameras)
    return enriched(table, cameras, ready, share)


def standardised_colour(colour: Tensor, cameras: Tensor) -> Tensor:
    """Works in place. The result never changes in a run, so it is computed once."""
    # Rare colours have tiny variances, and dividing by those alone would amplify noise.
    _standardise(colour, cameras, 1.0, colour)
    return colour


def enriched(
    table: Tensor,
    cameras: Tensor,
    colour: Tensor | None,
    share: float,
    damping: float | None = None,
) -> Tensor:
    """As `graph_features`, from a colour that is standardised already. `damping` whitens."""
    width, colour = table.shape[1], colour if share > 0 else None
    features = table.new_empty((len(table), width + (0 if colour is None else colour.shape[1])))
    _standardise(table, cameras, 0.01, features[:, :width])
    if damping:
        whiten(features[:, :width], damping)
    if colour is None:
        return features
    features[:, :width] *= (1 - share) ** 0.5
    torch.mul(colour, share**0.5, out=features[:, width:])
    return features.div_(features.norm(dim=1, keepdim=True).clamp(min=1e-12))


def scales(variances: Tensor, damping: float = 0.01) -> Tensor:
    """The factors that standardise dimensions, damped so that a faint one stays faint."""
    return (variances + damping * variances.mean(-1, keepdim=True) + 1e-12).rsqrt()


def _standardise(rows: Tensor, cameras: Tensor, damping: float, out: Tensor) -> None:
    """Standardise each dimension within each camera, then scale each row to unit length."""
    counts = cameras.bincount()[:, None]
    blocks = list(row_blocks(len(rows), rows.shape[1], block_size(rows.device)))
    means, squares = rows.new_zeros((2, len(counts), rows.shape[1]))
    means.index_add_(0, cameras, rows).div_(counts.clamp(min=1))
    for at in blocks:
        squares.index_add_(0, cameras[at], means[cameras[at]].sub_(rows[at]).square_())
    overall_mean = (counts * means).sum(0) / len(rows)
    overall_variance = (squares + counts * (means - overall_mean).square()).sum(0) / len(rows)

    trust = counts / (counts + _PRIOR_IMAGES)
    means = overall_mean.lerp(means, trust)
    variances = overall_variance.lerp(squares / counts.clamp(min=1), trust)
    factors = scales(variances, damping)
    for at in blocks:
        part = (rows[at] - means[cameras[at]]).mul_(factors[cameras[at]])
        torch.div(part, part.norm(dim=1, keepdim=True).clamp(min=1e-12), out=out[at])
