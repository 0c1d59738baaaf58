"""What people and tracks have joined, where it has several sides. One side of it is a *flank*."""

import dataclasses

import torch
from torch import Tensor

from reid.constraints.units import EARLIER, NAMES, Constraints
from reid.graph.view import Graph
from reid.neighbours.sides import split_by_side
from reid.neighbours.sparse import ranges, renumber


def flanks_apart(graph: Graph) -> Graph:
    """The graph for training, in which each flank of a track or a unit stands alone.

    A memory row of two flanks would teach the model to overlook the pattern on each.
    """
    if graph.sides is None:
        return graph
    known = graph.constraints and _on_flanks(graph.constraints, graph.sides)
    tracks = split_by_side(graph.tracks, graph.sides)
    return dataclasses.replace(graph, tracks=tracks, constraints=known)


def without_guessed_bridges(labels: Tensor, graph: Graph) -> Tensor:
    """The labels, with −1 where an assumed side would lead an earlier proposal to a second side.

    New photos can change the side that is assumed for an old one. Such a photo stays in its group,
    but must not draw in the cluster of its new side.
    """
    known, sides, listed = graph.constraints, graph.sides, graph.listed_sides
    if known is None or sides is None or listed is None:
        return labels
    units = known.units
    # (units, sides): the images that are listed as showing each side, and those assumed to.
    shown, assumed = units.new_zeros((2, len(known.vouched), int(sides.max()) + 1))
    shown.index_put_((units, sides), (listed >= 0).long(), accumulate=True)
    assumed.index_put_((units, sides), (listed < 0).long(), accumulate=True)
    fits = torch.where(
        shown.any(1)[units], shown[units, sides] > 0, assumed.argmax(1)[units] == sides
    )
    may_be_proposal = (known.tags[EARLIER] >= 0) & (known.tags[NAMES] < 0)
    return renumber(labels.masked_fill(may_be_proposal[units] & ~fits, -1))


def _on_flanks(known: Constraints, sides: Tensor) -> Constraints:
    """Each flank becomes a unit. It keeps its whole unit's tags, and what that differs from."""
    flanks = split_by_side(known.units, sides)
    owners = flanks.new_zeros(int(flanks.max()) + 1).scatter_reduce_(0, flanks, known.units, "amax")
    counts = owners.bincount()  # A unit's flanks have consecutive numbers.
    starts = counts.cumsum(0) - counts
    first, second = known.apart.unbind(1)
    pair, first = ranges(starts[first], counts[first])
    again, second = ranges(starts[second[pair]], counts[second[pair]])
    apart = torch.stack([first[again], second], 1)
    tags, vouched = known.tags[:, owners], known.vouched[owners]
    return dataclasses.replace(known, units=flanks, apart=apart, tags=tags, vouched=vouched)
