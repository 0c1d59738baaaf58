"""The last touch to a model: shrinking what still varies among the images of one cluster."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reid.data.augment import prepare
from reid.graph.clustering import renumber
from reid.graph.enrich import scales
from reid.graph.whitening import SAMPLE, shrinking_axes
from reid.model.encoder import Encoder, encode
from reid.model.folding import fastest_form
from reid.support.devices import graph_device
from reid.training.settings import Settings
from reid.training.trainer import Trainer

# The multiples of the golden ratio, modulo 1, spread evenly. They serve as a shuffle with no seed.
GOLDEN_RATIO = 0.618034
# Features whose variances sum to less are copies of one image, and would all become zero.
LEAST_VARIANCE = 1e-6


def whiten_model(trainer: Trainer) -> None:
    """Fit `model.whiten` to the last generation's clusters. Without two clusters, do nothing."""
    model, config = trainer.objective.saved_encoder, trainer.settings.model
    too_long = config.whiten_until is not None and trainer.step > config.whiten_until
    if not config.whiten or not trainer.step or too_long:
        return
    if trainer.generation.targets.labels is None:
        return
    labels = trainer.generation.targets.labels.cpu()
    if labels.max() < 1:
        return
    sample = _sample(labels)
    table = _embed(trainer, model, sample)
    whitening = _fit(table, renumber(labels[sample]).to(table.device), config.whiten)
    if whitening is not None:
        model.whitening = whitening.to(model.device)


def _sample(labels: Tensor) -> np.ndarray:
    """Up to `SAMPLE` image numbers: whole clusters, and a like share of the outliers."""
    groups = np.where(labels < 0, np.arange(len(labels)), labels)  # An outlier stands alone.
    shuffled = np.argsort(groups * GOLDEN_RATIO % 1, kind="stable")
    return np.sort(shuffled[:SAMPLE])


def _embed(trainer: Trainer, model: Encoder, sample: np.ndarray) -> Tensor:
    """The retrieval features (sample, dim) of some training images."""

    def load(rows: np.ndarray) -> Tensor:
        return prepare(trainer.images.store.read(rows, model.device), model.size)

    rows, batch_size = trainer.images.rows[sample], trainer.settings.eval.batch_size
    precision = trainer.learner.precision
    table = encode(fastest_form(model.eval(), precision).embed, load, rows, batch_size, precision)
    return table.to(graph_device(model.device))


def _fit(table: Tensor, labels: Tensor, damping: float) -> Tensor | None:
    """A whitening (2 + axes, dim): the mean, each dimension's factor, and the axes to shrink."""
    variances, mean = torch.var_mean(table, 0)
    if variances.sum() < LEAST_VARIANCE:
        return None
    factors = scales(variances)
    clustered = labels >= 0
    standardised, labels = (table[clustered] - mean) * factors, labels[clustered]
    sums = table.new_zeros((int(labels.max()) + 1, table.shape[1]))
    centres = sums.index_add_(0, labels, standardised) / labels.bincount()[:, None]
    axes = shrinking_axes(standardised - centres[labels], damping)
    return torch.cat([torch.stack([mean, factors]), axes])


def drop_stale_whitening(encoder: Encoder, settings: Settings) -> None:
    """Remove a whitening that came with the weights, unless the run will leave them as they are."""
    if settings.schedule().steps:
        encoder.whitening = None


@contextlib.contextmanager
def whitened(model: Encoder, whitening: Tensor | None) -> Iterator[None]:
    """Give the model this whitening for a while."""
    before = model.whitening
    model.whitening = None if whitening is None else whitening.to(model.device)
    try:
        yield
    finally:
        model.whitening = before
