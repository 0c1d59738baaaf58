"""Sparse matrices, padded lists and groups of rows, in plain tensor operations for any device.

Padded lists are an (N, k) tensor that names up to k rows for each row, with −1 in unused places.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

# The elements of a temporary tensor, all chosen by hand. On a CPU a block should fit the cache, and
# on a GPU it should be worth a kernel's launch.
CPU_BLOCK, GPU_BLOCK = 1 << 17, 1 << 24
_CPU_GATHER_BLOCK, _GPU_GATHER_BLOCK = 1 << 21, 1 << 26  # For the keys that `dot_lists` copies.
_DEFAULT_BUDGET = 1 << 22


@dataclass(frozen=True)
class Sparse:
    """The entries of a (size, size) matrix, sorted by row. Each tensor is (entries,)."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    size: int

    @classmethod
    def summed(cls, rows: Tensor, columns: Tensor, values: Tensor, size: int) -> "Sparse":
        """From entries in any order. Those with the same row and column are added."""
        keys, order = (rows * size + columns).sort(stable=True)
        keys, entry = keys.unique_consecutive(return_inverse=True)
        sums = values.new_zeros(len(keys)).index_add_(0, entry, values[order])
        return cls(keys // size, keys % size, sums, size)

    @classmethod
    def joined(cls, parts: list["Sparse"]) -> "Sparse":
        """From matrices of one size that each hold a block of the rows, in order."""
        return cls(
            torch.cat([part.rows for part in parts]),
            torch.cat([part.columns for part in parts]),
            torch.cat([part.values for part in parts]),
            parts[0].size,
        )

    def where(self, kept: Tensor) -> "Sparse":
        """The entries at which the mask `kept` is true."""
        entries = kept.nonzero()[:, 0]  # The host waits once here, and not for each of three masks.
        return Sparse(self.rows[entries], self.columns[entries], self.values[entries], self.size)

    def indptr(self) -> Tensor:
        """(size + 1,): row i has the entries from indptr[i] up to indptr[i + 1]."""
        return torch.searchsorted(self.rows, torch.arange(self.size + 1, device=self.rows.device))


def ranges(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The ranges [start, start + count) end to end: which range each item is from, and the item.

    The starts [5, 20] with the counts [2, 3] give [0, 0, 1, 1, 1] and [5, 6, 20, 21, 22].
    """
    owner = torch.repeat_interleave(counts)
    shift = starts - (counts.cumsum(0) - counts)
    return owner, torch.arange(len(owner), device=owner.device) + shift[owner]


def members_of(groups: Tensor) -> tuple[Tensor, ...]:
    """The rows of each group, for groups numbered from 0. Rows with −1 are in none."""
    sizes = (groups + 1).bincount(minlength=1).tolist()  # The first is that of group −1.
    return groups.argsort(stable=True).split(sizes)[1:]


def components(a: Tensor, b: Tensor, n: int) -> Tensor:
    """(n,): the lowest node of each node's connected component, for the edges from a[i] to b[i].

    Every edge must be given both ways. SciPy's `connected_components` does the same job, but only
    on the host. This runs on the edges' own device and stream, so a graph on a GPU is not copied.
    """
    roots = torch.arange(n, device=a.device)
    while len(a):
        # Hang each tree under the lowest root that one of its edges reaches.
        roots = roots.scatter_reduce(0, roots[a], roots[b], "amin")
        # Point every node at its root. Each jump halves the longest path, so this many are enough,
        # and the host need not ask the device whether it is done.
        for _ in range(n.bit_length()):
            roots = roots[roots]
        between_trees = (roots[a] != roots[b]).nonzero()[:, 0]
        a, b = a[between_trees], b[between_trees]
    return roots


def renumber(labels: Tensor) -> Tensor:
    """Number the clusters from 0 without gaps, in their present order. Negative labels give −1."""
    ordered, order = labels.sort()  # `unique` would make the host wait for the count.
    starts_cluster = ordered >= 0
    starts_cluster[1:] &= ordered[1:] != ordered[:-1]
    return torch.empty_like(order).scatter_(0, order, starts_cluster.cumsum(0) - 1)


def mean_rows(table: Tensor, slots: Tensor) -> Tensor:
    """(slots, d): the mean of the rows in each slot, at unit length. Rows with −1 are in none."""
    slot_count = int(slots.max()) + 1
    sums = table.new_zeros((1 + slot_count, table.shape[1]))  # The first row collects slot −1.
    sums = sums.index_add_(0, slots + 1, table)[1:]
    return sums.div_(sums.norm(dim=1, keepdim=True).clamp(min=1e-12))


def block_size(device: torch.device) -> int:
    """The elements to work on at once on this device."""
    return CPU_BLOCK if device.type == "cpu" else GPU_BLOCK


def row_blocks(rows: int, cost_of_a_row: int, budget: int = _DEFAULT_BUDGET) -> Iterator[slice]:
    """Slices of rows that each keep a temporary tensor near `budget` elements."""
    step = max(1, budget // max(1, cost_of_a_row))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def mutual(lists: Tensor, depth: Tensor | None = None) -> Tensor:
    """(N, k): whether each of row i's neighbours lists i too, at a position up to `depth[i]`."""
    n, k = lists.shape
    rows = torch.arange(n, device=lists.device)
    positions = torch.arange(k, device=lists.device)
    found = torch.empty_like(lists, dtype=torch.bool)
    for block in row_blocks(n, k * k):
        # (rows, k neighbours, k positions in the neighbour's own list)
        lists_back = lists[lists[block]] == rows[block, None, None]
        if depth is not None:
            lists_back &= positions <= depth[block, None, None]
        found[block] = lists_back.any(2)
    return found & (lists >= 0)


def gather_rows(features: Tensor, lists: Tensor) -> Tensor:
    """(rows, k, d): the features that padded lists name. Padding reads row 0."""
    return features.index_select(0, lists.clamp(min=0).flatten()).unflatten(0, lists.shape)


def dot_lists(queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
    """(rows, k): each query's product with the keys in its list; −inf at padding."""
    scores = queries.new_empty(lists.shape)
    budget = _CPU_GATHER_BLOCK if keys.device.type == "cpu" else _GPU_GATHER_BLOCK
    for block in row_blocks(len(lists), lists.shape[1] * keys.shape[1], budget):
        scores[block] = (queries[block, None] @ gather_rows(keys, lists[block]).mT)[:, 0]
    return scores.masked_fill_(lists < 0, -torch.inf)


def distinct(lists: Tensor) -> Tensor:
    """Padded lists without repeats, each in falling order, as narrow as the longest allows."""
    lists = lists.sort(1, descending=True).values
    lists[:, 1:].masked_fill_(lists[:, 1:] == lists[:, :-1], -1)
    width = max(1, int((lists >= 0).sum(1).max()))
    return lists.topk(width).values


def common(lists: Tensor, others: Tensor) -> Tensor:
    """`lists`, with −1 in place of each entry that the same row of `others` lacks."""
    others = others.sort(1).values
    positions = torch.searchsorted(others, lists.contiguous()).clamp_(max=others.shape[1] - 1)
    return lists.masked_fill(others.gather(1, positions) != lists, -1)
