"""Whether pseudo-labels look like individuals, judged without any identity."""

from collections.abc import Mapping
from typing import Any

MOST_OUTLIERS, MOST_IN_ONE, LEAST_AGREEMENT = 0.25, 0.5, 0.5
MOST_IN_ONE_CAMERA = 0.7
# Of the pairs, at the next radius. Without cameras or scenes to reach across, a group that could
# grow at all is as a rule one pose of an individual.
MOST_GROWTH = {True: 2.5, False: 1.15}


def judge(found: Mapping[str, Any]) -> dict[str, Any]:
    """`reliability`, low or high, and the reasons for a low one; from a generation's statistics."""
    images, reasons = found["images"], []
    alone = found.get("outliers", found.get("alone", 0)) / images
    guessed = found.get("vouched", 0) < 0.9 * images
    if alone > MOST_OUTLIERS:
        reasons.append(f"{alone:.0%} of the images belong with no other.")
    if found.get("largest", 0) > MOST_IN_ONE * images:
        reasons.append("One group holds most of the images.")
    if found.get("capped_rows", 0) > MOST_IN_ONE * images:
        reasons.append("Most images are alike to very many others.")
    if found.get("agreement", 1) < LEAST_AGREEMENT:
        reasons.append("The groups still change much from one generation to the next.")
    if found.get("one_camera", 0) > MOST_IN_ONE_CAMERA and guessed:
        reasons.append("Most groups stay within one camera, so they may follow its look.")
    across = "one_camera" in found or found.get("scenes", 1) > 1
    if found.get("growth", 1) > MOST_GROWTH[across] and guessed:
        reasons.append("The groups have no clear edges, so an individual may be in several.")
    return {"reliability": "low" if reasons else "high", "reliability_reasons": reasons}
