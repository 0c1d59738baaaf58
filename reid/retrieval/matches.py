"""Each query's best matches in a gallery."""

import numpy as np
import torch
from torch import Tensor

from reid.evidence.sum import TimeBonus
from reid.neighbours.exact import search_gallery
from reid.neighbours.sides import comparable
from reid.neighbours.sparse import row_blocks
from reid.neighbours.torch_backend import TorchBackend
from reid.retrieval.features import Features
from reid.retrieval.gallery import same_image
from reid.retrieval.sides import sides_of

# A match this similar may be the query itself under another path. Chosen by hand.
_SUSPECT_SIMILARITY = 1 - 1e-4


def best_matches(
    query: Features,
    gallery: Features,
    top: int,
    backend: TorchBackend,
    device: torch.device,
    time: TimeBonus | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and gallery rows, each (queries, up to `top`), with the best first.

    An image is not its own match, nor is one of another side. If too few are left, rows are −1.
    `time` numbers the queries and then the gallery. It counts in the order, but not in the values.
    """
    assert query.paths is not None and gallery.paths is not None
    queries = torch.from_numpy(query.features).to(device)
    keys = torch.from_numpy(gallery.features).to(device)
    count = min(top + 1, len(keys))  # One more, in case the query itself is among them.
    sides = sides_of(query, gallery)
    found = (
        _search_whole_rows(queries, keys, count, time, sides)
        if time or sides is not None
        else search_gallery(queries, keys, count, backend)
    )
    scores, rows = (part.cpu().numpy() for part in found)

    rows[gallery.paths[rows] == query.paths[:, None]] = -1
    for query_row, rank in np.argwhere((scores > _SUSPECT_SIMILARITY) & (rows >= 0)):
        if same_image(query, query_row, gallery, rows[query_row, rank]):
            rows[query_row, rank] = -1
    order = np.argsort(rows < 0, axis=1, kind="stable")[:, :top]  # Each −1 goes to the end.
    return np.take_along_axis(scores, order, 1).clip(-1, 1), np.take_along_axis(rows, order, 1)


def _search_whole_rows(
    queries: Tensor, keys: Tensor, count: int, time: TimeBonus | None, sides: Tensor | None
) -> tuple[Tensor, Tensor]:
    """`time` and `sides` number the queries and then the keys."""
    device = time.timing.times.device if time else keys.device
    sides = None if sides is None else sides.to(device)
    numbers = torch.arange(len(queries) + len(keys), device=device)
    asking, known = numbers.split([len(queries), len(keys)])
    similarities, rows = [], []
    for block in row_blocks(len(queries), len(keys)):
        looks = queries[block] @ keys.T
        if sides is not None:
            is_candidate = comparable(sides[asking[block, None]], sides[known])
            looks.masked_fill_(~is_candidate.to(looks.device), -torch.inf)
        scores = looks + time(asking[block, None], known).to(looks.device) if time else looks
        best = scores.topk(count).indices
        similarities.append(looks.gather(1, best))
        rows.append(best.masked_fill(similarities[-1].isneginf(), -1))
    return torch.cat(similarities), torch.cat(rows)
