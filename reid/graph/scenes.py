"""Scenes: groups of images with a like look, which stand in for cameras that are not known.

An untrained encoder sorts images by light, background and pose before it tells individuals apart.
So a few large groups of its features hold much of what camera labels would say.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reid.graph.clustering import renumber
from reid.graph.enrich import graph_features
from reid.neighbours.kmeans import kmeans
from reid.support.devices import upload

# These numbers were chosen by hand.
IMAGES_FOR_A_SCENE = 100  # A set gets at most one scene for so many images.
_SAMPLE = 8192  # The images that k-means learns from.
_ROUNDS = 30


def find_scenes(
    table: Tensor, most: int, rng: np.random.Generator, check: Callable[[], None] = lambda: None
) -> Tensor:
    """(N,) each image's scene, from 0. A small set gets fewer than `most`, or only one."""
    one_scene = torch.zeros(len(table), dtype=torch.int64, device=table.device)
    count = min(most, len(table) // IMAGES_FOR_A_SCENE)
    if count < 2:
        return one_scene
    sample = upload(rng.permutation(len(table))[:_SAMPLE], table.device)
    standardised = graph_features(table, one_scene, None, 0)
    _, scenes = kmeans(standardised, sample, count, _ROUNDS, check)
    return renumber(scenes)
