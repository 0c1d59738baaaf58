"""The primitives of a search, products and keeping the best, in torch alone."""

from typing import Protocol

import torch
from torch import Tensor

from reid.neighbours.sparse import dot_lists


class Best(Protocol):
    """The k best columns of each row, over all the tiles of scores seen so far."""

    def add(self, rows: Tensor, columns: Tensor, scores: Tensor) -> None: ...

    def result(self) -> tuple[Tensor, Tensor]:
        """(scores, columns), each (rows, k) and best first; −inf and −1 where too few were seen."""
        ...


class TorchBackend:
    """Runs on any device, and never imports FAISS."""

    name = "torch"

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.T

    def dots(self, queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
        """(rows, k): each query's product with the keys in its list; −inf at padding."""
        return dot_lists(queries, keys, lists)

    def best(self, rows: int, k: int, device: torch.device) -> Best:
        return _TopK(rows, k, device)


class _TopK:
    def __init__(self, rows: int, k: int, device: torch.device) -> None:
        self.scores = torch.full((rows, k), -torch.inf, device=device)
        self.columns = torch.full((rows, k), -1, device=device)

    def add(self, rows: Tensor, columns: Tensor, scores: Tensor) -> None:
        k = self.scores.shape[1]
        scores, at = scores.topk(min(k, len(columns)), sorted=False)
        scores, kept = torch.cat([self.scores[rows], scores], 1).topk(k)
        self.columns[rows] = torch.cat([self.columns[rows], columns[at]], 1).gather(1, kept)
        self.scores[rows] = scores

    def result(self) -> tuple[Tensor, Tensor]:
        return self.scores, self.columns.masked_fill_(self.scores == -torch.inf, -1)
