"""A search's rule for "same" and "new": its two bounds, and in plain words what they rest on."""

from typing import Literal, NamedTuple

from reid.retrieval.features import Features
from reid.retrieval.rates import Trial, percent
from reid.retrieval.thresholds import (
    DEFAULT_RATE,
    NEVER_NEW,
    StandIns,
    miss_share,
    new_bound,
    same_bound,
)
from reid.support.console import log

Labels = Literal["calibration", "gallery", "guessed"]  # Whose identities the bounds are set on.

_SET_ON: dict[Labels, str] = {
    "calibration": "the labelled images",
    "gallery": "the gallery's identities",
    "guessed": "the model's own groups",
}


class Wishes(NamedTuple):
    """conf/search.yaml explains each."""

    false_match_rate: float | None
    miss_rate: float | None
    threshold: float | None
    per: str


class Rule(NamedTuple):
    threshold: float  # From this similarity on, a query is the same as its match.
    new_below: float  # Below this one it is new. Between the two it has no sure match.
    miss_share: float | None  # The share of labelled images that fall short of the threshold.
    trial: Trial | None  # Of the threshold. None if it was given, or set on guessed identities.
    about_same: str
    about_new: str


def rule_for(
    wishes: Wishes, labelled: Features, gallery: Features, labels: Labels, stand_ins: StandIns
) -> Rule:
    threshold, trial, about_same = _same(wishes, labelled, gallery, labels, stand_ins)
    missed = miss_share(labelled, gallery, threshold)
    if missed is not None and missed > 0.5:
        cure = "Raise false_match_rate" if wishes.threshold is None else "Lower it"
        log.warning(
            f"This threshold misses most known individuals: {missed:.0%} of them. {cure}, look "
            "through each query's candidates, or improve the model with names or answers."
        )
    if missed is not None and labels != "guessed":
        about_same += (
            f" Of the named images, {missed:.0%} fall short of it with their own individual. "
            "Images from another day may do so more often."
        )

    miss_rate = wishes.miss_rate
    if miss_rate is None:  # A threshold that was given decides alone.
        miss_rate = DEFAULT_RATE if wishes.threshold is None else 1
    new_below, about_new = _new(miss_rate, threshold, labelled, gallery, labels)
    return Rule(threshold, new_below, missed, trial, about_same, about_new)


def _same(
    wishes: Wishes, labelled: Features, gallery: Features, labels: Labels, stand_ins: StandIns
) -> tuple[float, Trial | None, str]:
    if wishes.threshold is not None:
        opening = f'"Same" needs a similarity of {wishes.threshold:.3f}, which was given.'
        return wishes.threshold, None, opening
    rate = DEFAULT_RATE if wishes.false_match_rate is None else wishes.false_match_rate
    threshold, trial = same_bound(labelled, gallery, rate, wishes.per, stand_ins)
    opening = f'"Same" needs a similarity of {threshold:.3f}, which was set on {_SET_ON[labels]}.'
    if labels == "guessed":
        caveat = "That is only an estimate: without names, no rate of mistakes can be measured."
        return threshold, None, f"{opening} {caveat}"
    mistake = "a pair of two individuals" if trial.of_pairs else "a stranger"
    meaning = f"A false match is {mistake} that reaches it."
    return threshold, trial, f"{opening} {meaning} {trial.in_words('false matches')}"


def _new(
    rate: float, threshold: float, labelled: Features, gallery: Features, labels: Labels
) -> tuple[float, str]:
    bound, trial = new_bound(labelled, gallery, rate, threshold, is_guess=labels == "guessed")
    if rate == 1:
        return bound, (
            'All below it are called "new", though some may be known individuals. '
            f'miss_rate={DEFAULT_RATE} would call the doubtful ones "no sure match".'
        )
    if trial is None:
        assert bound == NEVER_NEW
        return bound, (
            'No query is called "new". No named individual has two images to compare, so nothing '
            "shows how low a known one can score."
        )
    opening = f'"New" is below {bound:.3f}.'
    if labels == "guessed":
        return bound, f"{opening} That is an estimate too, and is set low to be careful."
    opening += " A miss is a known individual that falls there."
    if trial.measures_rate:
        return bound, f"{opening} {trial.in_words('misses')}"
    return bound, (
        f"{opening} There are too few individuals to measure a rate of {percent(rate)} misses, so "
        "this bound is set low to be careful."
    )
