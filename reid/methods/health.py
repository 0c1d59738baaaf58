"""What can be said of targets without knowing any identity."""

from typing import Any

from reid.graph.view import Graph
from reid.methods.base import Targets


def statistics(graph: Graph, targets: Targets, previous: Targets | None) -> dict[str, float]:
    """Sizes, the search's recall, and the agreement with the previous generation."""
    now: Any = targets.grouping
    found: dict[str, float] = {"images": len(graph), **targets.statistics, **now.statistics()}
    if previous and type(previous.grouping) is type(now):
        found["agreement"] = now.agreement(previous.grouping)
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
