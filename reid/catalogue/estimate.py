"""How right the proposed pairs are, by people's answers on a fair sample of them."""

import math
from collections import deque
from fractions import Fraction
from typing import Any

from reid.catalogue.questions import Question
from reid.catalogue.sample import SKIPPED, FairSample
from reid.constraints.units import Pair
from reid.support.console import counted

# For an interval of 95%. It holds a little less often, since the answers also change the groups.
Z = 1.96
ENOUGH = 30  # With so many answers that count, that interval is about 0.35 wide at most.
# These numbers were chosen by hand.
FEWEST = 5  # With fewer answers that count, or fewer proposed pairs, there is no estimate.
SPARE = 1.2  # Some answers cease to count, as the others correct the groups. So more are asked.
LEAST_AGREEMENT = 0.5  # A catalogue that shares less with the model's groups is not this model's.
FAIR_SHARE = Fraction(3, 5)  # The sample's share of the questions, until it has enough ...
LATER_SHARE = Fraction(1, 10)  # ... and after that.

OTHER_GROUPS = "most of them are not as this model, with these settings, would make them"
LINKED_TRACKS = "they come from linking tracks, of which the review draws no sample"


def answers_needed(sample: FairSample) -> int:
    """How many more of the sample's pairs to ask about, for a narrow interval."""
    missing = ENOUGH - sample.tally["same"] - sample.tally["different"]
    return min(math.ceil(SPARE * max(0, missing)), sample.pairs)


def with_fair_questions(
    instructive: list[Question], sample: FairSample, count: int
) -> list[Question]:
    """Up to `count` questions: the first of the `instructive` ones, with the sample's among them.

    The turns go on from the answers so far, since the app chooses anew after each answer.
    """
    if sample.agreement < LEAST_AGREEMENT or sample.pairs < FEWEST:
        return instructive[:count]
    # Other photos of its group would only sway the answer on a pair, so none is shown.
    fair = deque(Question(a, b, [], []) for a, b in sample.unanswered(count))
    others, needed = deque(instructive), answers_needed(sample)
    fills_up = needed > 0  # A sample that lacks answers takes any room that the others leave.
    chosen: dict[Pair, Question] = {}
    while len(chosen) < count and (others or (fair and fills_up)):
        turn, share = len(sample.replies) + len(chosen), FAIR_SHARE if needed > 0 else LATER_SHARE
        is_fair_turn = math.floor((turn + 1) * share) > math.floor(turn * share)
        if fair and (is_fair_turn or not others):
            question, needed = fair.popleft(), needed - 1
        else:
            question = others.popleft()
        chosen.setdefault(question.pair, question)
    return list(chosen.values())


def interval(same: int, different: int, unknown: int, pairs: int) -> tuple[float, float]:
    """Where the precision of `pairs` other pairs lies, by Agresti and Coull's interval (1998).

    The low end takes all `unknown` pairs of the sample for wrong, and the high end for right.
    """
    total = same + different + unknown + Z**2

    def end(right: int, side: int) -> float:
        share = (right + Z**2 / 2) / total
        # The other pairs are a draw too, which matters where they are few.
        return share + side * Z * math.sqrt(share * (1 - share) * (1 / total + 1 / pairs))

    return max(0.0, end(same, -1)), min(1.0, end(same + unknown, 1))


def estimate_of(sample: FairSample) -> dict[str, Any]:
    """The figures of summary.json: `estimate`, `estimate_note` and `answers_needed`."""
    if sample.agreement < LEAST_AGREEMENT:
        return no_estimate(OTHER_GROUPS)
    if sample.pairs < FEWEST:
        return no_estimate("too few pairs are only proposed")
    same, different = sample.tally["same"], sample.tally["different"]
    unknown, needed = sample.tally["unsure"] + sample.tally[SKIPPED], answers_needed(sample)
    if same + different < FEWEST:
        return _too_few_answers(needed)

    precision = same / (same + different)
    low, high = interval(same, different, unknown, sample.pairs)
    basis = (
        f"This rests on {same + different:,} answers on a fair sample, and is about the "
        f"{sample.pairs:,} pairs that the model put in one group, that are still in one, and that "
        "no answer, name or track settles."
    )
    if unknown:
        basis += (
            f" The range also allows for {counted(unknown, 'pair')} of the sample with no sure "
            "answer, either way."
        )
    if sample.other_pairs:
        basis += (
            f" It leaves out {counted(sample.other_pairs, 'pair')} that came together otherwise, "
            "as when an answer merged two groups."
        )
    estimate = {"precision": precision, "low": low, "high": high, "basis": basis}
    estimate |= {"same": same, "different": different, "unknown": unknown}
    estimate |= {"pairs": sample.pairs, "other_pairs": sample.other_pairs}
    note = (
        f"About {precision:.0%} of the proposed pairs show one individual; the true share is "
        f"probably between {low:.0%} and {high:.0%}. {basis} It cannot show whether one "
        "individual is in several groups."
    )
    return {"estimate": estimate, "estimate_note": note, "answers_needed": needed}


def _too_few_answers(needed: int) -> dict[str, Any]:
    note = (
        "Nothing can tell yet how right the proposed groups are. That takes "
        f"{counted(needed, 'more answer')} on a fair sample, which come among the review's next "
        f"{counted(math.ceil(needed / FAIR_SHARE), 'question')}."
    )
    return {"estimate": None, "estimate_note": note, "answers_needed": needed}


def no_estimate(reason: str) -> dict[str, Any]:
    """The figures where no answers would help."""
    note = f"There is no estimate of how right the groups are, since {reason}."
    return {"estimate": None, "estimate_note": note, "answers_needed": None}
