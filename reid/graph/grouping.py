"""The default way to group a graph: which lists the linkage reads, and where it stops."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from reid.evidence.looks import Strangers
from reid.graph.lengths import DEPTH, fitting_length
from reid.graph.linkage import Linkage
from reid.graph.view import Graph
from reid.neighbours.search import Neighbours, without_self
from reid.neighbours.sides import side_of_groups
from reid.neighbours.sparse import dot_lists, mean_rows, renumber

# All the numbers in this file were chosen by hand, on the suite of docs/results.md.
ACROSS_CAMERAS, WITHOUT_CAMERAS = 20, 40  # The lists' lengths where the data show none.
ACROSS_PER_OWN = 4  # An image lists at least one of its own camera for so many of the others.

SURE_CLOSENESS = 0.27  # Groups that are this close are always joined ...
LEAST_BY_LOOKS, LEAST_BY_MARKS = 0.1, 0.01  # ... and below these, never.
TRAINING_BY_CAMERA = 0.15  # What training joins where the lists go by camera.
LEAST_CROSSING_GROUPS = 0.05  # The least share of the images in those, if individuals travel.
SMALL_SET = 10  # In a set of only so many lists' images, no individual outgrows a list.

# What people are shown must be so many times closer than what training joins. And a match that is
# so many deviations above the strangers is the least that counts as good.
CAUTION = 2
GOOD_DEVIATIONS = 6

ONE_LOOK = 0.9  # Groups whose means are this alike are joined, whatever their ties.
ONE_FRAME = 0.98  # A group whose images are all this near its mean is a burst ...
TWO_BURSTS = 0.7  # ... and two of those need only be this alike.


class Lists(NamedTuple):
    """What the linkage reads."""

    neighbours: Neighbours  # Without the image itself.
    length: int  # In the other cameras, if the lists go by camera.
    fits: bool  # Whether the individuals are known to end about there.
    by_camera: bool = False


def plain_lists(graph: Graph, length: int | None) -> Lists:
    """Without a `length`, it is read from the data."""
    if length is None:
        length = fitting_length(without_self(graph.nearest(1 + DEPTH)).indices, graph.side_size - 1)
    k = length or _usual_length(graph)
    return Lists(without_self(graph.nearest(1 + k)), k, fits=length is not None)


def camera_lists(graph: Graph, length: int | None, most_own: int) -> Lists:
    """As `plain_lists`, but an image's own camera cannot fill its list."""
    if length is None:
        elsewhere = graph.crossing_share * graph.side_size
        length = fitting_length(graph.in_other_cameras(DEPTH).indices, elsewhere)
    k = length or ACROSS_CAMERAS
    # Of an individual with k images elsewhere, one camera holds about so many beside the image.
    at_home = round(k * (1 - graph.crossing_share) / graph.crossing_share) - 1
    own = without_self(graph.in_own_camera(1 + min(most_own, max(at_home, k // ACROSS_PER_OWN))))
    other = graph.in_other_cameras(k)
    similarities = torch.cat([own.similarities, other.similarities], 1)
    both = Neighbours(similarities, torch.cat([own.indices, other.indices], 1))
    return Lists(both, k, fits=length is not None, by_camera=True)


def group_by_linkage(graph: Graph, lists: Lists, bar: float | None) -> tuple[Tensor, float]:
    """Labels, and the least closeness that was joined. Without a `bar`, the data choose that."""
    strangers, indices = Strangers.of(graph.features), lists.neighbours.indices
    is_broken = graph.broken[:, None] | graph.broken[indices]
    similarities = strangers.excess(lists.neighbours.similarities)
    good = 0 if graph.in_training else min(1, GOOD_DEVIATIONS * strangers.deviation)
    linkage = Linkage.of(Neighbours(similarities, indices.masked_fill(is_broken, -1)), good)

    if bar is not None:
        linkage.join(bar, graph.search.check)
        return _labels(linkage.groups), bar
    linkage.join(SURE_CLOSENESS, graph.search.check)
    marks_lead = graph.statistics.get("marks_share", 0) > 1 / 2
    lowest = _lowest_bar(graph, lists, linkage, marks_lead)
    if lowest is not None:
        linkage.join(lowest, graph.search.check, even=marks_lead)
    groups = linkage.groups
    if not marks_lead:  # Marks see past a burst, and blur the means of look-alikes.
        groups = _with_their_like(graph, groups, strangers)
    return _labels(groups), lowest or SURE_CLOSENESS


def without_stranded(labels: Tensor, cameras: Tensor, most: int) -> Tensor:
    """Make outliers of the groups that have one camera, and at most `most` images.

    Most are a piece of somebody whom another camera saw too, and training would push the two apart.
    But where hardly any group crosses cameras, individuals seem to stay at one, and all are kept.
    """
    keys = (labels + 1) * (int(cameras.max()) + 1) + cameras
    size, in_own_camera = (labels + 1).bincount()[labels + 1], keys.bincount()[keys]
    crosses = (size > in_own_camera) & (labels >= 0)
    if crosses.sum() < LEAST_CROSSING_GROUPS * len(labels):
        return labels
    return renumber(labels.masked_fill(~crosses & (size <= most), -1))


def _usual_length(graph: Graph) -> int:
    """The length of plain lists where the data show none.

    Where marks count, only a side's share of it is taken. Its chance matches weigh more once those
    with the other sides are gone, and a long list would join them.
    """
    if graph.marks is None:
        return WITHOUT_CAMERAS
    return math.ceil(WITHOUT_CAMERAS * graph.side_size / len(graph))


def _lowest_bar(graph: Graph, lists: Lists, linkage: Linkage, marks_lead: bool) -> float | None:
    """The closeness down to which joining goes on. None if it stops at the sure one."""
    if graph.side_size <= SMALL_SET * lists.length:
        return None
    if lists.by_camera and graph.in_training and not marks_lead:
        # The stray share misleads here. It is high at first, when the weak ties across cameras are
        # most needed, and falls only because the model learns its own groups.
        return TRAINING_BY_CAMERA
    if lists.fits:
        return None
    # An individual that is larger than a list comes out in pieces, which few ties connect. But then
    # few ties stray at all. So the fewer stray, the less closeness it takes to join. A weak tie by
    # looks is often a look-alike, whereas one by marks is still a match, and so needs less.
    stray_share = linkage.stray_share()
    bar = (
        max(stray_share**2, LEAST_BY_MARKS) if marks_lead else max(stray_share / 2, LEAST_BY_LOOKS)
    )
    return min(SURE_CLOSENESS, bar if graph.in_training else CAUTION * bar)


def _with_their_like(graph: Graph, groups: Tensor, strangers: Strangers) -> Tensor:
    """Join the groups whose means are nearly one, which lists of a fixed length cannot see.

    The frames of a burst fill each other's lists, and so hide the individual's other bursts.
    """
    means = mean_rows(graph.features, groups)
    typical = strangers.excess(dot_lists(graph.features, means, groups[:, None])[:, 0])
    least_typical = means.new_ones(len(means)).scatter_reduce_(0, groups, typical, "amin")
    is_burst = (least_typical > ONE_FRAME) & (groups.bincount() > 2)

    sides = side_of_groups(groups, graph.sides)
    lists = without_self(graph.search.nearest(means, 1 + DEPTH // 2, sides=sides))
    similarities = strangers.excess(lists.similarities)
    bars = torch.where(is_burst[:, None] & is_burst[lists.indices], TWO_BURSTS, ONE_LOOK)
    alike = lists.indices.masked_fill(similarities < bars, -1)
    linkage = Linkage.of(Neighbours(similarities, alike))
    linkage.join(0, graph.search.check)  # All these ties are strong.
    return linkage.groups[groups]


def _labels(groups: Tensor) -> Tensor:
    """An image that is alone becomes an outlier."""
    return renumber(groups.masked_fill(groups.bincount()[groups] == 1, -1))
