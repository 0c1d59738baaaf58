"""People make mistakes, so one answer can lose to several that contradict it."""

from collections import Counter
from collections.abc import Sequence

from reid.constraints.units import Pair


def outvoted(same: Sequence[Pair], different: Sequence[Pair]) -> set[Pair]:
    """The answers of "different" that are taken for mistakes.

    Such an answer parts two images that two separate chains of "same" join, so that no one wrong
    "same" could explain the conflict. It must also be the only "different" within that group.
    """
    if not same or not different:
        return set()
    group_of = _doubly_linked_groups(same)
    contradicted = [
        (a, b) for a, b in different if a in group_of and group_of[a] == group_of.get(b)
    ]
    objections = Counter(group_of[a] for a, _ in contradicted)
    return {(a, b) for a, b in contradicted if objections[group_of[a]] == 1}


def _doubly_linked_groups(same: Sequence[Pair]) -> dict[int, int]:
    """Each answered image's group. A group stays connected if any one answer is taken away."""
    import networkx  # Slow to import, and seldom needed.

    answers = networkx.Graph()
    answers.add_edges_from(same)
    groups = networkx.k_edge_components(answers, k=2)
    return {image: number for number, group in enumerate(groups) for image in group}
