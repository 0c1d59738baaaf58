"""Ranking by looks and time together."""

import numpy as np
import torch

from reid.evidence.sum import TimeBonus
from reid.graph.settings import NO_TIMES
from reid.neighbours.search import Search
from reid.retrieval.features import Features
from reid.retrieval.graphs import assemble_graph
from reid.retrieval.sides import side_words
from reid.support.console import log
from reid.support.devices import graph_device, upload
from reid.support.errors import require


def time_bonus(parts: list[Features], search: Search, device: torch.device) -> TimeBonus | None:
    """What time adds for any two rows of `parts`, laid end to end. None if it tells nothing.

    `parts` are one set, or the queries and the gallery. It is learnt from all of them, and reads
    no identity.
    """
    require(any(part.times is not None for part in parts), f"time=true: {NO_TIMES}")
    require(parts[0].times is not None, "time=true: no query has a time. Leave this setting out.")
    require(
        parts[-1].times is not None,
        "time=true: no gallery image has a time. If its index is old, write a new one.",
    )
    cameras = [np.full(len(part), "") if part.cameras is None else part.cameras for part in parts]
    whole = parts[0]
    if len(parts) > 1:
        whole = Features(
            np.concatenate([part.features for part in parts]),
            cameras=np.concatenate([column.astype(str) for column in cameras]),
            sides=side_words(*parts),
        )
    device = graph_device(device)
    times = upload(np.concatenate([np.asarray(part.times) for part in parts]), device)
    bonus = assemble_graph(whole, search, device, enrich=False, times=times).time
    if bonus is None:
        log.warning("The times tell nothing about who is who, so they do not count.")
    return bonus
