"""Each query's best matches in a gallery."""

import numpy as np
import torch

from reid.neighbours.exact import search_gallery
from reid.neighbours.torch_backend import TorchBackend
from reid.retrieval.features import Features
from reid.retrieval.gallery import same_image


def best_matches(
    query: Features, gallery: Features, top: int, backend: TorchBackend, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """(similarities, gallery rows), best first. An image is not its own match: −1 stands there."""
    queries, keys = (torch.from_numpy(part.features).to(device) for part in (query, gallery))
    scores, rows = (
        t.cpu().numpy() for t in search_gallery(queries, keys, min(top + 1, len(keys)), backend)
    )
    assert query.paths is not None and gallery.paths is not None
    rows[gallery.paths[rows] == query.paths[:, None]] = -1
    for asked, place in np.argwhere((scores > 1 - 1e-4) & (rows >= 0)):
        if same_image(query, asked, gallery, rows[asked, place]):
            rows[asked, place] = -1
    order = np.argsort(rows < 0, axis=1, kind="stable")[:, :top]
    return np.take_along_axis(scores, order, 1).clip(-1, 1), np.take_along_axis(rows, order, 1)
