"""Better features for the graph than the table's: camera bias removed, and colour added."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.whitening import whiten
from reid.neighbours.sparse import block_size, row_blocks
from reid.support.devices import graph_device

# The numbers in this file were chosen by hand.
STRIPES = 7
HUES, SATURATIONS, VALUES = 8, 4, 4  # The bins of a stripe's histogram along each channel.
COLOUR_DIM = STRIPES * HUES * SATURATIONS * VALUES
_HEIGHT, _WIDTH = 64, 32  # Images are shrunk to this size.
_MARGIN = 4  # So many rows are then left out at the top and at the bottom.
_EDGE_DEVIATIONS = 2.4  # Columns are weighed by a bell curve that is this far out at the edges.
_PEAK_WEIGHT = 64

PRIOR_IMAGES = 8  # A camera with fewer images than this leans on the statistics of all.
# Standardising adds this share of the mean variance to each dimension's. Colour gets far more,
# since rare colours have tiny variances, and dividing by those alone would amplify noise.
FEATURE_DAMPING = 0.01
COLOUR_DAMPING = 1.0


def colour_descriptor(pixels: Tensor) -> Tensor:
    """uint8 (batch, h, w, 3) → (batch, COLOUR_DIM): root HSV histograms of horizontal stripes."""
    pixels = pixels.to(graph_device(pixels.device))  # mps resizes by area only at whole ratios.
    small = F.interpolate(pixels.permute(0, 3, 1, 2).float() / 255, (_HEIGHT, _WIDTH), mode="area")
    bins = _hsv_bins(small[:, :, _MARGIN : _HEIGHT - _MARGIN].contiguous())

    # The subject is in the middle. Whole-number weights add up alike in any order, also on a GPU.
    offsets = torch.linspace(-_EDGE_DEVIATIONS, _EDGE_DEVIATIONS, _WIDTH, device=pixels.device)
    weights = (-offsets.square() / 2).exp().mul(_PEAK_WEIGHT).round().expand_as(bins)

    by_stripe = (len(pixels), STRIPES, -1)
    counts = weights.new_zeros((len(pixels), STRIPES, COLOUR_DIM // STRIPES))
    counts.scatter_add_(2, bins.reshape(by_stripe), weights.reshape(by_stripe))
    return F.normalize(counts.sqrt().flatten(1))


def _hsv_bins(rgb: Tensor) -> Tensor:
    """(batch, 3, h, w) from 0 to 1 → (batch, h, w): each pixel's bin in the histogram."""
    red, green, blue = rgb.unbind(1)
    value = rgb.amax(1)
    chroma = value - rgb.amin(1)
    saturation = chroma / value.clamp(min=1e-6)
    # The hue, in sixths of a turn, depends on which channel is the largest.
    sixths = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, sixths) / chroma.clamp(min=1e-6)
    hue = sixths / 6 % 1
    bins = torch.zeros_like(value, dtype=torch.int64)
    for channel, count in ((hue, HUES), (saturation, SATURATIONS), (value, VALUES)):
        bins = bins * count + (channel * count).long().clamp(max=count - 1)
    return bins


def graph_features(table: Tensor, cameras: Tensor, colour: Tensor | None, share: float) -> Tensor:
    """Unit rows whose similarity is `share` from colour, and the rest from the table."""
    ready = None if colour is None else standardised_colour(colour.clone(), cameras)
    return enriched(table, cameras, ready, share)


def standardised_colour(colour: Tensor, cameras: Tensor) -> Tensor:
    """Standardise the descriptors by camera, in place. A run needs to do so only once."""
    _standardise(colour, cameras, COLOUR_DAMPING, colour)
    return colour


def enriched(
    table: Tensor,
    cameras: Tensor,
    colour: Tensor | None,
    share: float,
    damping: float | None = None,
) -> Tensor:
    """As `graph_features`, from a colour that is standardised already.

    With a `damping`, the table's part is whitened too; see `reid.graph.whitening`.
    """
    if share <= 0:
        colour = None
    width = table.shape[1]
    colour_width = 0 if colour is None else colour.shape[1]
    features = table.new_empty((len(table), width + colour_width))
    _standardise(table, cameras, FEATURE_DAMPING, features[:, :width])
    if damping:
        whiten(features[:, :width], damping)
    if colour is None:
        return features
    features[:, :width] *= (1 - share) ** 0.5
    torch.mul(colour, share**0.5, out=features[:, width:])
    return features.div_(features.norm(dim=1, keepdim=True).clamp(min=1e-12))


def scales(variances: Tensor, damping: float = FEATURE_DAMPING) -> Tensor:
    """The factors that standardise dimensions, damped so that a faint one stays faint."""
    return (variances + damping * variances.mean(-1, keepdim=True) + 1e-12).rsqrt()


def _standardise(rows: Tensor, cameras: Tensor, damping: float, out: Tensor) -> None:
    """Standardise each dimension within each camera, then scale each row to unit length."""
    counts = cameras.bincount()[:, None]  # (cameras, 1)
    blocks = list(row_blocks(len(rows), rows.shape[1], block_size(rows.device)))
    means, squares = rows.new_zeros((2, len(counts), rows.shape[1]))  # Each is (cameras, d).
    means.index_add_(0, cameras, rows).div_(counts.clamp(min=1))
    for block in blocks:
        squares.index_add_(0, cameras[block], means[cameras[block]].sub_(rows[block]).square_())
    overall_mean = (counts * means).sum(0) / len(rows)
    overall_variance = (squares + counts * (means - overall_mean).square()).sum(0) / len(rows)

    trust = counts / (counts + PRIOR_IMAGES)
    means = overall_mean.lerp(means, trust)
    variances = overall_variance.lerp(squares / counts.clamp(min=1), trust)
    factors = scales(variances, damping)
    for block in blocks:
        part = (rows[block] - means[cameras[block]]).mul_(factors[cameras[block]])
        torch.div(part, part.norm(dim=1, keepdim=True).clamp(min=1e-12), out=out[block])
