"""Which images may be compared, where they show different sides of their individuals.

`sides` is (N,) from 0, with −1 where a side is unknown. It is None for a set without sides.
"""

from torch import Tensor

from reid.neighbours.sparse import Sparse, renumber


def comparable(first: Tensor, second: Tensor) -> Tensor:
    """Whether two sides, which broadcast, may be the same one."""
    return (first == second) | (first < 0) | (second < 0)


def within_sides(pairs: Sparse, sides: Tensor | None) -> Sparse:
    """The entries between images that may be compared."""
    if sides is None:
        return pairs
    return pairs.where(comparable(sides[pairs.rows], sides[pairs.columns]))


def split_by_side(groups: Tensor, sides: Tensor | None) -> Tensor:
    """(N,) a group for each side of each group. −1 stays, and an unknown side counts as one."""
    if sides is None:
        return groups
    return renumber((groups * (sides.max() + 2) + sides + 1).masked_fill(groups < 0, -1))


def side_of_groups(groups: Tensor, sides: Tensor | None) -> Tensor | None:
    """(groups,) for groups from 0 that each have one side."""
    if sides is None:
        return None
    return sides.new_zeros(int(groups.max()) + 1).scatter_reduce_(0, groups, sides, "amax")


def share_of_pairs_together(groups: Tensor, sides: Tensor | None) -> Tensor:
    """The share of the pairs within a side whose images are in one group."""

    def of_all_pairs(labels: Tensor) -> Tensor:
        return (labels.bincount() / len(labels)).square().sum()

    if sides is None:
        return of_all_pairs(groups)
    return of_all_pairs(split_by_side(groups, sides)) / of_all_pairs(sides + 1)
