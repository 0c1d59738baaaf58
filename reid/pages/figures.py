"""The figures by which reports describe a finished run: their names, and where each is found."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class Figure(NamedTuple):
    key: str  # As in summary.json. It also heads the figure's columns in sweep.csv.
    name: str
    source: Literal["final", "generation", "seconds", "summary"]  # The last generation is meant.
    unit: Literal["%", "s", ""] = ""  # A fraction is shown in percent.

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def of(self, summary: Mapping[str, Any]) -> float | None:
        """Its value in the contents of a summary.json, if that has one."""
        if self.source == "summary":
            return summary.get(self.key)
        if self.source == "generation":
            generations = summary.get("generations")
            return generations[-1].get(self.key) if generations else None
        if self.source == "seconds":
            return summary.get("seconds", {}).get(self.key.removesuffix("_seconds"))
        return summary.get("final", {}).get(self.key)

    def shown(self, value: float, beside: float | None = None) -> str:
        """As a table shows it. A spread has the decimals of the mean that it is `beside`."""
        if self.unit == "%":
            return f"{100 * value:.1f}"
        decimals = 0 if (value if beside is None else beside) >= 100 else 1
        return f"{value:,.{decimals}f}"


MAP = Figure("mAP", "mAP", "final", "%")
RANK1 = Figure("rank1", "Rank-1", "final", "%")
RANKS = (RANK1, Figure("rank5", "Rank-5", "final", "%"), Figure("rank10", "Rank-10", "final", "%"))
MINP = Figure("mINP", "mINP", "final", "%")
AGAINST_IDENTITIES = (
    Figure("pair_precision", "Pair precision", "generation", "%"),
    Figure("pair_recall", "Pair recall", "generation", "%"),
    Figure("nmi", "NMI", "generation", "%"),
)
GROUPS = Figure("clusters", "Groups", "generation")
WITHOUT_IDENTITIES = (
    GROUPS,
    Figure("outliers", "Images in no group", "generation"),
    Figure("positives", "Positives an image", "generation"),
)
TIME = Figure("total_seconds", "Whole run", "seconds", "s")
SPEED = Figure("images_per_second", "Images a second", "summary")
WAITING = Figure("stalled_seconds", "Waiting between steps", "seconds", "s")

HEADLINE = (MAP, RANK1, TIME, SPEED)
ALL = (MAP, *RANKS, MINP, *AGAINST_IDENTITIES, *WITHOUT_IDENTITIES, TIME, SPEED, WAITING)
