"""Sparse matrices, padded lists and groups of rows, in plain tensor operations for any device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

CPU_BLOCK, GPU_BLOCK = 1 << 17, 1 << 24


@dataclass(frozen=True)
class Sparse:
    """The entries of a square matrix, sorted by row."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    size: int

    @classmethod
    def summed(cls, rows: Tensor, columns: Tensor, values: Tensor, size: int) -> "Sparse":
        """From entries in any order, adding those that fall on one place."""
        keys, order = (rows * size + columns).sort(stable=True)
        keys, place = keys.unique_consecutive(return_inverse=True)
        sums = values.new_zeros(len(keys)).index_add_(0, place, values[order])
        return cls(keys // size, keys % size, sums, size)

    @classmethod
    def joined(cls, parts: list["Sparse"]) -> "Sparse":
        """From blocks of rows, in order."""
        rows, columns, values = zip(*((p.rows, p.columns, p.values) for p in parts), strict=True)
        return cls(torch.cat(rows), torch.cat(columns), torch.cat(values), parts[0].size)

    def where(self, kept: Tensor) -> "Sparse":
        kept = kept.nonzero()[:, 0]  # The host waits once, not for each of three masks.
        return Sparse(self.rows[kept], self.columns[kept], self.values[kept], self.size)

    def indptr(self) -> Tensor:
        """(size + 1,): row i has the entries from indptr[i] up to indptr[i + 1]."""
        return torch.searchsorted(self.rows, torch.arange(self.size + 1, device=self.rows.device))


def ranges(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The ranges [start, start + count) end to end: which range each item is from, and the item."""
    owner = torch.repeat_interleave(counts)
    shift = starts - (counts.cumsum(0) - counts)
    return owner, torch.arange(len(owner), device=owner.device) + shift[owner]


def members_of(groups: Tensor) -> tuple[Tensor, ...]:
    """The rows of each group, for groups numbered from 0. Rows with −1 are in none."""
    return groups.argsort(stable=True).split((groups + 1).bincount(minlength=1).tolist())[1:]


def components(a: Tensor, b: Tensor, n: int) -> Tensor:
    """The lowest node of each node's component. Every edge must be given both ways."""
    roots = torch.arange(n, device=a.device)
    while len(a):
        roots = roots.scatter_reduce(0, roots[a], roots[b], "amin")
        for _ in range(n.bit_length()):  # Enough for the longest chain, without asking the device.
            roots = roots[roots]
        apart = (roots[a] != roots[b]).nonzero()[:, 0]
        a, b = a[apart], b[apart]
    return roots


def renumber(labels: Tensor) -> Tensor:
    """Number the clusters from 0 without gaps, in their present order."""
    ordered, order = labels.sort()  # `unique` would make the host wait for the count.
    starts = ordered >= 0
    starts[1:] &= ordered[1:] != ordered[:-1]
    return torch.empty_like(order).scatter_(0, order, starts.cumsum(0) - 1)


def mean_rows(table: Tensor, slots: Tensor) -> Tensor:
    """The unit mean of the rows in each slot. Rows with −1 are in none."""
    sums = table.new_zeros((int(slots.max()) + 2, table.shape[1]))
    rows = sums.index_add_(0, slots + 1, table)[1:]
    return rows.div_(rows.norm(dim=1, keepdim=True).clamp(min=1e-12))


def block_size(device: torch.device) -> int:
    """Elements to work on at once: what a CPU's cache holds, or enough to be worth a launch."""
    return CPU_BLOCK if device.type == "cpu" else GPU_BLOCK


def row_blocks(rows: int, cost_of_a_row: int, budget: int = 1 << 22) -> Iterator[slice]:
    """Slices of rows that each keep a temporary tensor near `budget` elements."""
    step = max(1, budget // max(1, cost_of_a_row))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def mutual(lists: Tensor, depth: Tensor | None = None) -> Tensor:
    """(N, k): whether each of row i's neighbours lists i too, at a position up to `depth[i]`."""
    n, k = lists.shape
    own, positions = (torch.arange(size, device=lists.device) for size in (n, k))
    found = torch.empty_like(lists, dtype=torch.bool)
    for block in row_blocks(n, k * k):
        back = lists[lists[block]] == own[block, None, None]
        if depth is not None:
            back &= positions <= depth[block, None, None]
        found[block] = back.any(2)
    return found & (lists >= 0)


def gather_rows(features: Tensor, lists: Tensor) -> Tensor:
    """(rows, k, d): the features that padded lists name. Padding reads row 0."""
    return features.index_select(0, lists.clamp(min=0).flatten()).unflatten(0, lists.shape)


def dot_lists(queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
    """(rows, k): each query's product with the keys in its list; −inf at padding."""
    scores = queries.new_empty(lists.shape)
    budget = 1 << (21 if keys.device.type == "cpu" else 26)  # On a CPU, stay within the cache.
    for block in row_blocks(len(lists), lists.shape[1] * keys.shape[1], budget):
        scores[block] = (queries[block, None] @ gather_rows(keys, lists[block]).mT)[:, 0]
    return scores.masked_fill_(lists < 0, -torch.inf)


def distinct(lists: Tensor) -> Tensor:
    """Padded lists without repeats, as narrow as the longest allows."""
    lists = lists.sort(1, descending=True).values
    lists[:, 1:].masked_fill_(lists[:, 1:] == lists[:, :-1], -1)
    width = max(1, int((lists >= 0).sum(1).max()))
    return lists.topk(width).values


def common(lists: Tensor, others: Tensor) -> Tensor:
    """Keep the entries of each list that are in the other list of that row too."""
    others = others.sort(1).values
    at = torch.searchsorted(others, lists.contiguous()).clamp_(max=others.shape[1] - 1)
    return lists.masked_fill(others.gather(1, at) != lists, -1)
