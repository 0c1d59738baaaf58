"""Each query's best matches in a gallery."""

import numpy as np
import torch

from reid.neighbours.exact import search_gallery
from reid.neighbours.torch_backend import TorchBackend
from reid.retrieval.features import Features
from reid.retrieval.gallery import same_image

# A match this similar may be the query itself under another path. Chosen by hand.
_SUSPECT_SIMILARITY = 1 - 1e-4


def best_matches(
    query: Features, gallery: Features, top: int, backend: TorchBackend, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and gallery rows, each (queries, up to `top`), with the best first.

    An image is not its own match. If the gallery is too small to replace it, the last row is −1.
    """
    assert query.paths is not None and gallery.paths is not None
    queries = torch.from_numpy(query.features).to(device)
    keys = torch.from_numpy(gallery.features).to(device)
    count = min(top + 1, len(keys))  # One more, in case the query itself is among them.
    scores, rows = (found.cpu().numpy() for found in search_gallery(queries, keys, count, backend))

    rows[gallery.paths[rows] == query.paths[:, None]] = -1
    for query_row, rank in np.argwhere((scores > _SUSPECT_SIMILARITY) & (rows >= 0)):
        if same_image(query, query_row, gallery, rows[query_row, rank]):
            rows[query_row, rank] = -1
    order = np.argsort(rows < 0, axis=1, kind="stable")[:, :top]  # Each −1 goes to the end.
    return np.take_along_axis(scores, order, 1).clip(-1, 1), np.take_along_axis(rows, order, 1)
