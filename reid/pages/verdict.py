"""What a finished run says first: whether it helped, and whether its groups can be trusted."""

import math
from collections.abc import Mapping
from typing import Any

from reid.data.splits import TRACK_SCORES

NOISE = 0.005  # A change of mAP that shows nothing.
FEW_QUERIES = 100


def verdicts(summary: Mapping[str, Any]) -> list[str]:
    lines, worse = [], False
    if "initial" in summary and "final" in summary:
        before, after = summary["initial"]["mAP"], summary["final"]["mAP"]
        # Two standard errors. The queries of one track stand or fall together, so they count once.
        queries, middle = summary["final"].get("queries", math.inf), (before + after) / 2
        if summary.get("scored_on") == "tracks":
            queries = summary.get("scored_identities", queries)
        noise = max(NOISE, 2 * math.sqrt(middle * (1 - middle) / queries) * (queries < FEW_QUERIES))
        worse = after < before - noise
        word = "Worse than" if worse else "Better than" if after > before + noise else "Much as at"
        name = "validation mAP" if summary.get("scored_on") == "validation" else "mAP"
        lines.append(f"{word} the start: {name} went from {100 * before:.1f} to {100 * after:.1f}.")
        if queries < FEW_QUERIES:
            lines.append(
                f"A sample of only {queries} leaves that uncertain by {100 * noise:.0f} either way."
            )
    elif summary and "final" not in summary:
        lines.append("Nothing was scored, since the data has no identities or tracks to score on.")
    if marked := summary.get("final_with_marks"):
        lines.append(f"With marks=true, its mAP is {100 * marked['mAP']:.1f}.")
    if summary.get("scored_on") == "tracks":
        lines.append(
            f"{summary.get('scored_identities', 'Some')} tracks were held out. {TRACK_SCORES}"
        )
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
