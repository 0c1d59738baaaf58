"""What can be said of targets without knowing any identity."""

from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.groupings import Clusters, Positives
from reid.methods.reliability import evidence

# The statistics that `describe` mentions, in order.
_PHRASES = {
    "scenes": "{:.0f} scene(s) for cameras",
    "pieces": "{:,.0f} pieces of tracks",
    "marks_share": "marks weigh {:.0%}",
    "time_nats": "time tells {:.1f} nats",
    "list_length": "lists of {:.0f}",
    "join": "joined from {:.2f}",
    "eps": "eps {:.2f}",
    "clusters": "{:,.0f} clusters",
    "outliers": "{:,.0f} outliers",
    "largest": "largest {:,.0f}",
    "positives": "{:.1f} positives an image",
    "capped_rows": "{:,.0f} rows at the cap",
    "vouched": "{:,.0f} images named or joined by people",
    "agreement": "agreement {:.2f}",
    "recall": "search recall {:.3f}",
    "pair_precision": "pair precision {:.3f}",
    "pair_recall": "pair recall {:.3f}",
    "nmi": "NMI {:.3f}",
}


def statistics(
    graph: Graph, targets: Targets, previous: Targets | None, with_evidence: bool = True
) -> dict[str, float]:
    """Sizes, the search's recall, and the agreement with the previous generation.

    `with_evidence` adds the figures that `judge` needs, which are slow to find.
    """
    found: dict[str, float] = {"images": len(graph), "cameras": int(graph.cameras.max()) + 1}
    if with_evidence:
        found |= evidence(graph, targets)
    found |= graph.statistics | targets.statistics | targets.grouping.statistics()
    if previous is not None:
        match targets.grouping, previous.grouping:
            case Clusters() as clusters, Clusters() as earlier_clusters:
                found["agreement"] = clusters.agreement(earlier_clusters)
            case Positives() as positives, Positives() as earlier_positives:
                found["agreement"] = positives.agreement(earlier_positives)
    if known := graph.constraints:
        found["vouched"] = known.settled_by_people()
        found["named"] = int(known.named().sum())
        found["known_apart"] = len(known.apart)
    if graph.search.approximate:
        found["recall"] = graph.search.recall
    return found


def warnings(graph: Graph, targets: Targets) -> list[str]:
    """The method's own warnings, and one about broken features."""
    found = list(targets.warnings)
    if broken := int(graph.broken.sum()):
        found.append(
            f"{broken:,} of {len(graph):,} features are zero or not finite; their images are left "
            "without neighbours. Compute them again, from a model trained at a lower rate."
        )
    return found


def describe(found: dict[str, float]) -> str:
    """The statistics as a phrase."""
    keys = [key for key in _PHRASES if key in found]
    if found.get("vouched") == 0:
        keys.remove("vouched")
    return ", ".join(_PHRASES[key].format(found[key]) for key in keys)
