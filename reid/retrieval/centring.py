"""Camera centring: removing from each feature the part that all images of its camera share."""

import dataclasses

import numpy as np

from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.retrieval.features import Features
from reid.retrieval.graphs import assemble_graph
from reid.support.devices import CPU


def centred_by_camera(data: Features) -> Features:
    """Standardise each dimension within each camera, as the graph does. No identity is read.

    Images of unknown cameras count as one camera. Rows that are not finite stay as they are.
    """
    features = data.features.copy()
    finite = np.isfinite(features.sum(1))
    if finite.any():
        rows = dataclasses.replace(data.take(finite), sides=None)  # Or they would be searched for.
        graph = assemble_graph(rows, Search(TorchBackend()), CPU, enrich=True)
        features[finite] = graph.features
    return dataclasses.replace(data, features=features)
