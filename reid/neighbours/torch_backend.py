"""The two primitives of a search in torch alone: taking inner products, and keeping the best."""

from typing import Protocol

import torch
from torch import Tensor

from reid.neighbours.sparse import dot_lists


class RunningTopK(Protocol):
    """The k best columns of each row, over all the tiles of scores seen so far."""

    def add(self, rows: Tensor, columns: Tensor, scores: Tensor) -> None:
        """Take in a tile. `scores` is (len(rows), len(columns)), and no row is named twice."""
        ...

    def result(self) -> tuple[Tensor, Tensor]:
        """(scores, columns), each (rows, k) and best first; −inf and −1 where too few were seen."""
        ...


class TorchBackend:
    """Runs on any device, and never imports FAISS. The other backends replace parts of it."""

    name = "torch"

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """(queries, keys): each query's product with every key."""
        return queries @ keys.T

    def list_products(self, queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
        """(queries, k): each query's product with the keys in its list; −inf at padding."""
        return dot_lists(queries, keys, lists)

    def running_top_k(self, rows: int, k: int, device: torch.device) -> RunningTopK:
        return TorchTopK(rows, k, device)


class TorchTopK:
    """A `RunningTopK` that merges each tile's best with the best so far."""

    def __init__(self, rows: int, k: int, device: torch.device) -> None:
        self.scores = torch.full((rows, k), -torch.inf, device=device)
        self.columns = torch.full((rows, k), -1, device=device)

    def add(self, rows: Tensor, columns: Tensor, scores: Tensor) -> None:
        k = self.scores.shape[1]
        tile_scores, positions = scores.topk(min(k, len(columns)), sorted=False)
        best_scores, kept = torch.cat([self.scores[rows], tile_scores], 1).topk(k)
        self.columns[rows] = torch.cat([self.columns[rows], columns[positions]], 1).gather(1, kept)
        self.scores[rows] = best_scores

    def result(self) -> tuple[Tensor, Tensor]:
        return self.scores, self.columns.masked_fill_(self.scores == -torch.inf, -1)
