"""Making clusters obey constraints: merging what is the same, and splitting what differs."""

import torch
from torch import Tensor

from reid.knowledge.constraints import Constraints, Joiner
from reid.neighbours.sparse import components, mean_rows, members_of, renumber, row_blocks
from reid.support.trees import map_tensors

NEIGHBOURS, ROUNDS = 8, 3


def obey(labels: Tensor, features: Tensor, known: Constraints) -> Tensor:
    """Labels in which no cluster holds two images known to differ, and no unit is divided."""
    device, labels, known = labels.device, labels.cpu(), map_tensors(Tensor.cpu, known)
    units, count, inside = known.units, len(known.vouched), labels >= 0
    a, b = units[inside], count + labels[inside]  # A unit ties together the clusters that it is in.
    whole = components(torch.cat([a, b]), torch.cat([b, a]), count + len(labels))[:count]
    torn = torch.isin(whole, _in_conflict(whole, known))
    if torn.any():
        joiner, rows = known.joiner(), (inside & torn[units]).nonzero()[:, 0]
        own = features[rows.to(device)].cpu()
        for _ in range(ROUNDS):
            _join_nearest(joiner, torch.from_numpy(joiner.roots())[units[rows]], labels[rows], own)
        whole = torch.where(torn, count + torch.from_numpy(joiner.roots()), whole)
    kept = known.vouched.index_fill(0, a, True)
    return renumber(whole.masked_fill(~kept, -1)[units]).to(device)


def obeys(labels: Tensor, known: Constraints) -> bool:
    """Whether `obey` would leave these groups as they are."""
    whole = labels.new_full((len(known.vouched),), -1).scatter_(0, known.units, labels)
    divided = (whole[known.units] != labels).any() or (whole[known.vouched] < 0).any()
    return not (divided or (_in_conflict(whole, known) >= 0).any())


def _in_conflict(whole: Tensor, known: Constraints) -> Tensor:
    """The groups of units that hold two which differ."""
    a, b = whole[known.apart].unbind(1)
    found = [a[a == b]]
    for marks in known.marks:
        groups = torch.stack([whole, marks], 1)[marks >= 0].unique(dim=0)[:, 0]
        found.append(groups[1:][groups[1:] == groups[:-1]])
    return torch.cat(found)


def _join_nearest(joiner: Joiner, parts: Tensor, labels: Tensor, features: Tensor) -> None:
    """Join the parts of each cluster again, the most alike first, wherever that is allowed."""
    edges: list[tuple[float, ...]] = []
    # A part counts whole, so one that a wrong answer has made of two individuals joins last.
    all_names, parts = parts.unique(return_inverse=True)
    all_means = mean_rows(features, parts)
    for rows in members_of(renumber(labels)):
        names, means = all_names[own := parts[rows].unique()], all_means[own]
        for block in row_blocks(len(names), len(names)):
            best = (means[block] @ means.T).topk(min(NEIGHBOURS + 1, len(names)))
            ends = names[block, None].expand_as(best.indices), names[best.indices]
            edges += zip(*(part.flatten().tolist() for part in (best.values, *ends)), strict=True)
    for _, a, b in sorted(edges, reverse=True):
        joiner.join(int(a), int(b))
