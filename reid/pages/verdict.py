"""What a finished run says first: whether it helped, and whether its groups can be trusted."""

from collections.abc import Mapping
from typing import Any

from reid.data.splits import TRACK_SCORES

NOISE = 0.005  # A change of mAP that shows nothing.


def verdicts(summary: Mapping[str, Any]) -> list[str]:
    lines, worse = [], False
    if "initial" in summary and "final" in summary:
        before, after = summary["initial"]["mAP"], summary["final"]["mAP"]
        worse = after < before
        word = "Worse than" if worse else "Better than" if after > before + NOISE else "Much as at"
        lines.append(f"{word} the start: mAP went from {100 * before:.1f} to {100 * after:.1f}.")
    if summary.get("scored_on") == "tracks":
        lines.append(TRACK_SCORES)
    low = summary.get("reliability") == "low"
    if low:
        reasons = " ".join(summary["reliability_reasons"])
        lines.append(f"Reliability is low: the groups may not be individuals. {reasons}")
    elif "reliability" in summary:
        lines.append("Reliability is high: the groups look like individuals.")
    if low or worse:
        lines.append(
            "What helps: more names, answers to `python -m reid.review`, or tracks."
            + (" Until then, use the untrained model (train.epochs=0)." if worse else "")
            + ("" if "final" in summary else " Without any, the untrained model may serve as well.")
        )
    return lines
