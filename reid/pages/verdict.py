"""What a finished run says first: whether it helped, and whether its groups can be trusted."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from reid.data.splits import TRACK_SCORES

# Both were chosen by hand.
NOISE = 0.005  # A change of mAP up to this counts as none.
FEW_QUERIES = 100  # With fewer, the sample's own uncertainty is counted too.


class _Change(NamedTuple):
    """The mAP before and after training, and the size of the sample that it was measured on."""

    before: float
    after: float
    samples: float

    @property
    def noise(self) -> float:
        """The largest change that shows nothing. For a small sample, it is two standard errors."""
        if self.samples >= FEW_QUERIES:
            return NOISE
        mean = (self.before + self.after) / 2
        return max(NOISE, 2 * math.sqrt(mean * (1 - mean) / self.samples))

    @property
    def is_worse(self) -> bool:
        return self.after < self.before - self.noise

    @property
    def is_better(self) -> bool:
        return self.after > self.before + self.noise


def verdicts(summary: Mapping[str, Any]) -> list[str]:
    """Sentences on the contents of summary.json. An unfinished run's is empty, and gets none."""
    lines = []
    change = _change_in(summary)
    if change:
        score_name = "validation mAP" if summary.get("scored_on") == "validation" else "mAP"
        lines += _describe(change, score_name)
    elif summary and "final" not in summary:
        lines.append("Nothing was scored, since the data has no identities or tracks to score on.")
    if with_marks := summary.get("final_with_marks"):
        lines.append(f"With marks=true, its mAP is {100 * with_marks['mAP']:.1f}.")
    if summary.get("scored_on") == "tracks":
        held_out = summary.get("scored_identities", "Some")
        lines.append(f"{held_out} tracks were held out. {TRACK_SCORES}")

    unreliable = summary.get("reliability") == "low"
    if unreliable:
        reasons = " ".join(summary["reliability_reasons"])
        lines.append(f"Reliability is low: the groups may not be individuals. {reasons}")
    elif "reliability" in summary:
        lines.append("Reliability is high: the groups look like individuals.")

    worse = change is not None and change.is_worse
    if unreliable or worse:
        advice = "What helps: more names, answers to `python -m reid.review`, or tracks."
        if worse:
            advice += " Until then, use the untrained model (train.epochs=0)."
        if "final" not in summary:
            advice += " Without any, the untrained model may serve as well."
        lines.append(advice)
    return lines


def _change_in(summary: Mapping[str, Any]) -> _Change | None:
    if "initial" not in summary or "final" not in summary:
        return None
    samples = summary["final"].get("queries", math.inf)
    if summary.get("scored_on") == "tracks":
        # The queries of one track are right or wrong together, so they count once.
        samples = summary.get("scored_identities", samples)
    return _Change(summary["initial"]["mAP"], summary["final"]["mAP"], samples)


def _describe(change: _Change, score_name: str) -> list[str]:
    if change.is_worse:
        comparison = "Worse than the start"
    elif change.is_better:
        comparison = "Better than the start"
    else:
        comparison = "Much as at the start"
    before, after = 100 * change.before, 100 * change.after
    lines = [f"{comparison}: {score_name} went from {before:.1f} to {after:.1f}."]
    if change.samples < FEW_QUERIES:
        lines.append(
            f"A sample of only {change.samples} leaves that uncertain by "
            f"{100 * change.noise:.0f} either way."
        )
    return lines
