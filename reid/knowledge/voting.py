"""People make mistakes, so one answer can lose to several that contradict it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from reid.knowledge.constraints import Pair


def outvoted(same: Sequence[Pair], different: Sequence[Pair]) -> set[Pair]:
    """Each lone "different" on images that two chains of "same" join, with no answer in both."""
    ring = _rings(same) if different else {}
    inside = [(a, b) for a, b in different if ring.get(a, -1) == ring.get(b, -2)]
    objections = Counter(ring[a] for a, _ in inside)
    return {(a, b) for a, b in inside if objections[ring[a]] == 1}


def _rings(same: Sequence[Pair]) -> dict[int, int]:
    """For each image, a number that it shares with those that no one answer could cut it from."""
    neighbours, parent, depth = defaultdict(list), dict[int, int](), dict[int, int]()
    for a, b in same:
        neighbours[a].append(b)
        neighbours[b].append(a)
    for start in neighbours:  # A forest of the answers. Each of the others closes a ring in it.
        reached = [] if start in depth else [start]
        depth.setdefault(start, 0)
        for image in reached:
            for other in (other for other in neighbours[image] if other not in depth):
                parent[other], depth[other] = image, depth[image] + 1
                reached.append(other)
    ring = {image: image for image in depth}

    def top(image: int) -> int:
        while ring[image] != image:
            ring[image] = image = ring[ring[image]]
        return image

    for a, b in same:
        while b != parent.get(a) and a != parent.get(b) and top(a) != top(b):
            lower = max(top(a), top(b), key=depth.__getitem__)
            ring[lower] = top(parent[lower])
    return {image: top(image) for image in ring}
