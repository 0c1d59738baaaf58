"""The fair sample of some images' proposed pairs. `reid.review` and `reid.cluster` must agree."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from reid.catalogue.sample import FairSample
from reid.constraints.answers import Answer
from reid.constraints.subjects import Known
from reid.graph.view import Graph
from reid.methods.base import Method
from reid.methods.constrained import build_targets
from reid.retrieval.collection import Images
from reid.retrieval.features import Features


def own_groups(method: Method, graph: Graph) -> Tensor:
    """(N,) what the model proposes before it is told any name or answer."""
    return build_targets(method, dataclasses.replace(graph, constraints=None)).clusters


def fair_sample(
    images: Images,
    graph: Graph,
    own: Tensor,
    known: Known,
    replies: Sequence[Answer],
    shown: np.ndarray | None = None,
) -> FairSample:
    model = model_tag(images.data)
    return FairSample(images.subjects, known, replies, graph.features, own, model, shown)


def links_tracks(images: Images) -> bool:
    """Whether the groups come from cutting and linking tracks, of which no sample is drawn."""
    return bool(images.mend and images.tracking.boxes and images.subjects.together)


def model_tag(data: Features) -> str:
    """What a catalogue calls the model of these features."""
    return data.model or f"{data.features.shape[1]} numbers"
