"""Making clusters obey constraints: merging what is the same, and splitting what differs."""

from collections import defaultdict

import torch
from torch import Tensor

from reid.constraints.units import Constraints, Joiner
from reid.neighbours.sides import comparable, split_by_side
from reid.neighbours.sparse import components, mean_rows, members_of, renumber, row_blocks
from reid.support.trees import map_tensors

# A cluster that was taken apart is joined again in this many rounds. In each, a part may join this
# many of its nearest. Both numbers were chosen by hand.
ROUNDS = 3
NEIGHBOURS = 8


def apply_constraints(labels: Tensor, features: Tensor, known: Constraints) -> Tensor:
    """(N,) labels in which no cluster holds two images known to differ, and no unit is divided.

    Clusters that share a unit are merged. One that then holds a conflict is taken apart into its
    units, which are joined again by similarity wherever that is allowed, and within sides.
    """
    device = labels.device
    labels = labels.cpu()
    known = map_tensors(Tensor.cpu, known)
    clustered = labels >= 0

    groups = _merged_clusters(labels, known)  # (units,)
    in_conflict = torch.isin(groups, _conflicting_groups(groups, known))
    if in_conflict.any():
        images = (clustered & in_conflict[known.units]).nonzero()[:, 0]
        their_features = features[images.to(device)].cpu()
        sides = torch.full_like(images, -1) if known.sides is None else known.sides[images]
        joiner = known.joiner()
        for _ in range(ROUNDS):
            parts = torch.from_numpy(joiner.roots())[known.units[images]]
            _join_nearest(joiner, parts, labels[images], sides, their_features)
        new_groups = len(groups) + torch.from_numpy(joiner.roots())  # Above all numbers in use.
        groups = torch.where(in_conflict, new_groups, groups)

    # A unit is an outlier unless people have vouched for it, or one of its images had a cluster.
    kept = known.vouched.index_fill(0, known.units[clustered], True)
    return renumber(groups.masked_fill(~kept, -1)[known.units]).to(device)


def satisfies_constraints(labels: Tensor, known: Constraints) -> bool:
    """Whether `apply_constraints` would leave these clusters as they are."""
    unit_labels = labels.new_full((len(known.vouched),), -1).scatter_(0, known.units, labels)
    if (unit_labels[known.units] != labels).any():  # A unit is divided.
        return False
    if (unit_labels[known.vouched] < 0).any():
        return False
    return not (_conflicting_groups(unit_labels, known) >= 0).any()


def _merged_clusters(labels: Tensor, known: Constraints) -> Tensor:
    """(units,) each unit's group, where a unit ties together all the clusters that it is in."""
    unit_count = len(known.vouched)
    clustered = labels >= 0
    # The nodes of this graph are the units and then the clusters. Each image is an edge.
    units = known.units[clustered]
    clusters = unit_count + labels[clustered]
    starts, ends = torch.cat([units, clusters]), torch.cat([clusters, units])
    return components(starts, ends, unit_count + len(labels))[:unit_count]


def _conflicting_groups(groups: Tensor, known: Constraints) -> Tensor:
    """The groups that hold two units which differ. `groups` has each unit's group."""
    first, second = groups[known.apart].unbind(1)
    conflicting = [first[first == second]]
    for tags in known.tags:
        # A group comes up here once for each distinct tag in it, and in order.
        tagged = torch.stack([groups, tags], 1)[tags >= 0].unique(dim=0)[:, 0]
        conflicting.append(tagged[1:][tagged[1:] == tagged[:-1]])
    if boxes := known.boxes:
        of_images = groups[known.units]
        clashes = boxes.clashes(of_images.cpu().numpy(), known.units.cpu().numpy())
        conflicting.append(of_images[[row for row, _ in clashes]])
    return torch.cat(conflicting)


def _join_nearest(
    joiner: Joiner, parts: Tensor, labels: Tensor, sides: Tensor, features: Tensor
) -> None:
    """Join the parts of each cluster again, the most alike first, wherever that is allowed.

    The tensors have a row for each image, and `parts` has its root in `joiner`. Parts are compared
    by their means, so one that a wrong answer has made of two individuals joins last. A part has
    one mean for each of its sides.
    """
    views = split_by_side(parts, sides)
    all_means = mean_rows(features, views)
    all_roots = parts.new_empty(len(all_means)).scatter_(0, views, parts)
    all_sides = sides.new_empty(len(all_means)).scatter_(0, views, sides)
    edges: list[tuple[float, int, int]] = []
    for images in members_of(renumber(labels)):
        present = views[images].unique()
        roots, means, shown = all_roots[present], all_means[present], all_sides[present]
        for block in row_blocks(len(roots), len(roots)):
            looks = means[block] @ means.T
            looks.masked_fill_(~comparable(shown[block, None], shown), -torch.inf)
            nearest = looks.topk(min(NEIGHBOURS + 1, len(roots)))
            similarities = nearest.values.flatten().tolist()
            starts = roots[block, None].expand_as(nearest.indices).flatten().tolist()
            ends = roots[nearest.indices].flatten().tolist()
            edges += zip(similarities, starts, ends, strict=True)

    # An image of unknown side may join a left or a right, but must not tie the two together.
    sides_of: dict[int, set[int]] = defaultdict(set)
    for root, side in zip(all_roots.tolist(), all_sides.tolist(), strict=True):
        sides_of[root] |= {side} - {-1}
    for similarity, a, b in sorted(edges, reverse=True):
        one, other = sides_of[joiner.root(a)], sides_of[joiner.root(b)]
        are_two_sides = one and other and one.isdisjoint(other)
        if similarity > -torch.inf and not are_two_sides and joiner.join(a, b):
            sides_of[joiner.root(a)] = one | other
