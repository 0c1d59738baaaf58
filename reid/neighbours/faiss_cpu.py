"""The primitives of a search in FAISS, on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.neighbours.torch_backend import RunningTopK, TorchBackend


class FaissCpuBackend(TorchBackend):
    """FAISS's BLAS and heaps. `IndexFlatIP` is made of the same two, but cannot use symmetry."""

    name = "faiss-cpu"

    def __init__(self) -> None:
        import faiss

        self.faiss = faiss

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        a, b = queries.contiguous().numpy(), keys.contiguous().numpy()
        # FAISS offers its matrix product only inside squared distances: |a|² + |b|² − 2·a·b.
        scores = self.faiss.pairwise_distances(a, b)
        scores -= np.einsum("ij,ij->i", a, a)[:, None]
        scores -= np.einsum("ij,ij->i", b, b)
        scores *= -0.5
        return torch.from_numpy(scores)

    def list_products(self, queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
        """FAISS reads each key where it lies, and torch would first copy it."""
        scores = queries.new_empty(lists.shape)
        # FAISS gets bare pointers, so this list keeps the arrays alive during the call.
        arrays = [t.contiguous().numpy() for t in (scores, queries, keys, lists.clamp(min=0))]
        pointers = map(self.faiss.swig_ptr, arrays)
        self.faiss.fvec_inner_products_by_idx(*pointers, keys.shape[1], *lists.shape)
        return scores.masked_fill_(lists < 0, -torch.inf)

    def running_top_k(self, rows: int, k: int, device: torch.device) -> RunningTopK:
        # OpenMP keeps a count of workers for each calling thread. Never set any count but torch's,
        # since FAISS and torch may share one OpenMP runtime.
        self.faiss.omp_set_num_threads(torch.get_num_threads())
        return _Heaps(self.faiss, rows, k)


class _Heaps:
    """A `RunningTopK` with one of FAISS's heaps for each row."""

    def __init__(self, faiss: Any, rows: int, k: int) -> None:
        self.heaps = faiss.ResultHeap(rows, k, keep_max=True)

    def add(self, rows: Tensor, columns: Tensor, scores: Tensor) -> None:
        self.heaps.add_result_subset(rows.numpy(), scores.contiguous().numpy(), columns.numpy())

    def result(self) -> tuple[Tensor, Tensor]:
        self.heaps.finalize()
        scores, columns = torch.from_numpy(self.heaps.D), torch.from_numpy(self.heaps.I)
        return scores.masked_fill_(columns < 0, -torch.inf), columns
