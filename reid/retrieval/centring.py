"""Camera centring: take out of features what their camera adds to all of them."""

import dataclasses

import torch

from reid.graph.enrich import graph_features
from reid.retrieval.features import Features


def centred_by_camera(data: Features) -> Features:
    """Each dimension standardised within each camera, as for the graph. It reads no identity.

    Images of unknown cameras count as one camera. Rows that are not finite stay as they are.
    """
    table, cameras = torch.tensor(data.features), torch.from_numpy(data.coded("cameras")) + 1
    sound = table.sum(1).isfinite()
    if sound.any():
        table[sound] = graph_features(table[sound], cameras[sound], None, 0)
    return dataclasses.replace(data, features=table.numpy())
