"""Camera centring: take out of features what their camera adds to all of them."""

import dataclasses

import numpy as np

from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.retrieval.features import Features
from reid.retrieval.graphs import graph_with
from reid.support.devices import CPU


def centred_by_camera(data: Features) -> Features:
    """Each dimension standardised within each camera, as for the graph. It reads no identity.

    Images of unknown cameras count as one camera. Rows that are not finite stay as they are.
    """
    table, sound = data.features.copy(), np.isfinite(data.features.sum(1))
    if sound.any():
        table[sound] = graph_with(data.take(sound), Search(TorchBackend()), True, CPU).features
    return dataclasses.replace(data, features=table)
