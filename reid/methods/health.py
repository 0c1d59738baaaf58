"""What can be said of targets without knowing any identity."""

from reid.graph.clustering import adjusted_rand
from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.multilabel import common


def statistics(graph: Graph, targets: Targets, previous: Targets | None) -> dict[str, float]:
    """Sizes, the search's recall, and the agreement with the previous generation."""
    found: dict[str, float] = {"images": len(graph), **targets.statistics}
    if targets.labels is not None:
        outliers, *sizes = (targets.labels + 1).bincount().tolist()
        found |= {"clusters": len(sizes), "outliers": outliers, "largest": max(sizes, default=0)}
        if previous and previous.labels is not None:
            found["agreement"] = adjusted_rand(targets.labels, previous.labels)
    if targets.positives is not None:
        counts = (targets.positives >= 0).sum(1)
        found |= {"positives": float(counts.float().mean()), "alone": int((counts == 1).sum())}
        if previous and previous.positives is not None:
            # The Jaccard index of the two sets of pairs, leaving out each image with itself.
            both = int((common(targets.positives, previous.positives) >= 0).sum()) - len(graph)
            either = int(counts.sum() + (previous.positives >= 0).sum()) - 2 * len(graph) - both
            found["agreement"] = both / either if either else 1.0
    if graph.search.approximate:
        found["recall"] = graph.search.recall
    return found


def warnings(graph: Graph, targets: Targets) -> list[str]:
    found = list(targets.warnings)
    if broken := int(graph.broken.sum()):
        found.append(
            f"{broken:,} of {len(graph):,} features are zero or not finite; their images are left "
            "without neighbours. In training, lower optim.lr or set train.precision=fp32."
        )
    return found


def describe(found: dict[str, float]) -> str:
    """The statistics as a phrase."""
    phrases = {
        "scenes": "{:.0f} scene(s) for cameras",
        "clusters": "{:,.0f} clusters",
        "outliers": "{:,.0f} outliers",
        "largest": "largest {:,.0f}",
        "positives": "{:.1f} positives an image",
        "capped_rows": "{:,.0f} rows at the cap",
        "agreement": "agreement {:.2f}",
        "recall": "search recall {:.3f}",
        "pair_precision": "pair precision {:.3f}",
        "pair_recall": "pair recall {:.3f}",
    }
    return ", ".join(phrase.format(found[key]) for key, phrase in phrases.items() if key in found)
