"""The default way to group a graph: which lists the linkage reads, and where it stops."""

from typing import NamedTuple

import torch
from torch import Tensor

from reid.graph.lengths import DEPTH, fitting_length
from reid.graph.linkage import Linkage
from reid.graph.view import Graph
from reid.neighbours.search import Neighbours, without_self
from reid.neighbours.sparse import dot_lists, mean_rows, renumber

# These numbers were chosen by hand, on the suite of docs/results.md.
ACROSS_CAMERAS, WITHOUT_CAMERAS = 20, 40  # The lists' lengths where the data show none.
ACROSS_PER_OWN = 4  # An image lists one of its own camera for every so many of the others.
SURE_CLOSENESS = 0.27  # Groups that are this close are always joined ...
LEAST_CLOSENESS = 0.02  # ... and below this, never.
ONE_LOOK = 0.9  # Groups whose means are this alike are joined, whatever their ties.
ONE_FRAME = 0.98  # A group whose images are all this near its mean is a burst ...
TWO_BURSTS = 0.7  # ... and two of those need only be this alike.
BAR_FOR_LOOKS, BAR_FOR_MARKS = 0.5, 0.1  # Between the two; see `_bar`.
SMALL_SET = 10  # In a set of only so many lists' images, no individual outgrows a list.
CAUTION = 2  # What people are shown must be so many times closer than what training joins.


class Lists(NamedTuple):
    """What the linkage reads."""

    neighbours: Neighbours  # Without the image itself.
    length: int  # In the other cameras, if the lists go by camera.
    fits: bool  # Whether the individuals are known to end about there.


def plain_lists(graph: Graph, length: int | None) -> Lists:
    """Without a `length`, it is read from the data."""
    length = length or fitting_length(
        without_self(graph.nearest(1 + DEPTH)).indices, len(graph) - 1
    )
    k = length or WITHOUT_CAMERAS
    return Lists(without_self(graph.nearest(1 + k)), k, fits=length is not None)


def camera_lists(graph: Graph, length: int | None, most_own: int) -> Lists:
    """As `plain_lists`, but an image's own camera cannot fill its list."""
    elsewhere = len(graph) - float(graph.domains.bincount().square().sum()) / len(graph)
    length = length or fitting_length(graph.in_other_cameras(DEPTH).indices, elsewhere)
    k = length or ACROSS_CAMERAS
    own = without_self(graph.in_own_camera(1 + min(most_own, k // ACROSS_PER_OWN)))
    other = graph.in_other_cameras(k)
    similarities = torch.cat([own.similarities, other.similarities], 1)
    both = Neighbours(similarities, torch.cat([own.indices, other.indices], 1))
    return Lists(both, k, fits=length is not None)


def linked(graph: Graph, lists: Lists, least: float | None) -> tuple[Tensor, float]:
    """Labels, and the least closeness that was joined. Without a `least`, the data choose it.

    An individual that is larger than a list comes out in pieces, which few ties connect. But then
    few ties stray at all. So the fewer stray, the less closeness it takes to join two groups.
    """
    similarities, indices = lists.neighbours.similarities, lists.neighbours.indices
    is_broken = graph.broken[:, None] | graph.broken[indices]
    linkage = Linkage.of(Neighbours(similarities, indices.masked_fill(is_broken, -1)))
    if least is None:
        least = SURE_CLOSENESS
        linkage.join(least, graph.search.check)
        if not lists.fits and len(graph) > SMALL_SET * lists.length:
            least = min(least, max(_bar(graph) * linkage.stray_share(), LEAST_CLOSENESS))
    linkage.join(least, graph.search.check)
    # Marks see past a burst by themselves, and make the means of look-alikes nearly one.
    groups = _with_their_like(graph, linkage.groups) if graph.marks is None else linkage.groups
    return renumber(groups.masked_fill(groups.bincount()[groups] == 1, -1)), least


def _bar(graph: Graph) -> float:
    """The closeness that is needed, for each unit of the stray share.

    A weak tie by looks is often a look-alike, whereas one by marks is still a match.
    """
    marks_share = graph.statistics.get("marks_share", 0)
    bar = (1 - marks_share) * BAR_FOR_LOOKS + marks_share * BAR_FOR_MARKS
    return bar if graph.in_training else CAUTION * bar


def _with_their_like(graph: Graph, groups: Tensor) -> Tensor:
    """Join the groups whose means are nearly one, which lists of a fixed length cannot see.

    The frames of a burst fill each other's lists, and so hide the individual's other bursts.
    """
    means = mean_rows(graph.features, groups)
    lists = without_self(graph.search.nearest(means, 1 + ACROSS_CAMERAS))
    least_typical = means.new_ones(len(means)).scatter_reduce_(
        0, groups, dot_lists(graph.features, means, groups[:, None])[:, 0], "amin"
    )
    is_burst = (least_typical > ONE_FRAME) & (groups.bincount() > 2)
    bars = torch.where(is_burst[:, None] & is_burst[lists.indices], TWO_BURSTS, ONE_LOOK)
    alike = lists.indices.masked_fill(lists.similarities < bars, -1)
    linkage = Linkage.of(Neighbours(lists.similarities, alike))
    linkage.join(LEAST_CLOSENESS, graph.search.check)
    return linkage.groups[groups]
