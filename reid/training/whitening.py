"""The last touch to a model: shrinking what still varies among the images of one cluster."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from reid.data.augment import prepare
from reid.graph.clustering import renumber
from reid.graph.enrich import scales
from reid.graph.whitening import SAMPLE, shrinking_axes
from reid.model.encoder import Encoder, encode
from reid.model.folding import fastest_form
from reid.support.devices import graph_device
from reid.training.settings import Settings
from reid.training.trainer import Trainer


def whiten_model(trainer: Trainer) -> None:
    """Fit `model.whiten` to the last generation's clusters. Without clusters, do nothing."""
    model, damping = trainer.objective.saved_encoder, trainer.settings.model.whiten
    if not (damping and trainer.step) or trainer.generation.targets.labels is None:
        return
    if (until := trainer.settings.model.whiten_until) is not None and trainer.step > until:
        return
    labels = trainer.generation.targets.labels.cpu()
    if labels.max() < 1:
        return
    # Whole clusters, and a like share of the outliers.
    turn = np.where(labels < 0, np.arange(len(labels)), labels) * 0.618034 % 1
    sample = np.sort(np.argsort(turn, kind="stable")[:SAMPLE])

    def load(rows: np.ndarray) -> torch.Tensor:
        return prepare(trainer.images.store.read(rows, model.device), model.size)

    rows, size = trainer.images.rows[sample], trainer.settings.eval.batch_size
    precision = trainer.learner.precision
    table = encode(fastest_form(model.eval(), precision).embed, load, rows, size, precision)
    table = table.to(graph_device(model.device))
    variances, mean = torch.var_mean(table, 0)
    if variances.sum() < 1e-6:  # Copies of one image, whose features would all become zero.
        return
    factors = scales(variances)
    labels = renumber(labels[sample]).to(table.device)
    table, labels = (table[labels >= 0] - mean) * factors, labels[labels >= 0]
    sums = table.new_zeros((int(labels.max()) + 1, table.shape[1])).index_add_(0, labels, table)
    axes = shrinking_axes(table - (sums / labels.bincount()[:, None])[labels], damping)
    model.whitening = torch.cat([torch.stack([mean, factors]), axes]).to(model.device)


def drop_stale_whitening(encoder: Encoder, settings: Settings) -> None:
    """Remove a whitening that came with the weights, unless the run will leave them as they are."""
    if settings.schedule().steps:
        encoder.whitening = None


@contextlib.contextmanager
def whitened(model: Encoder, whitening: torch.Tensor | None) -> Iterator[None]:
    """Give the model this whitening for a while."""
    before = model.whitening
    model.whitening = None if whitening is None else whitening.to(model.device)
    try:
        yield
    finally:
        model.whitening = before
