"""How often the interval of `estimate` holds the true precision, and how wide it is.

python tools/benchmark_estimate.py FEATURES.npz RUN ... --rounds 3 graph.marks=false

Each feature file or run needs identities, which answer the review's questions in a person's place.
Each trial draws another sample. Other arguments go to `reid.cluster` and `reid.review`.
"""

import argparse
import dataclasses
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.catalogue.answers import as_answers, replies, take_answers
from reid.catalogue.estimate import estimate_of
from reid.catalogue.events import id_from
from reid.catalogue.opening import new_catalogue
from reid.cli import grouping
from reid.cli.arguments import quote
from reid.cli.launch import compose
from reid.cluster import pipeline
from reid.constraints.answers import Answer
from reid.data.listing import cache_folder
from reid.review.choosing import choose_questions
from reid.support.devices import pick_device

WIDEST = 0.35


class Trial(NamedTuple):
    """All figures but the first are of the catalogue after the answers."""

    before: float  # The precision of all pairs in one group, before the answers.
    after: float
    truth: float  # The precision of those pairs in one group that nothing settles.
    estimate: dict | None


def precision(groups: np.ndarray, identities: np.ndarray, units: np.ndarray) -> float:
    """Of the pairs that are in one group, but not in one unit."""

    def pairs(*columns: np.ndarray) -> int:
        sizes = np.unique(np.stack([groups, *columns])[:, groups >= 0], axis=1, return_counts=True)
        return int((sizes[1] * (sizes[1] - 1) // 2).sum())

    return (pairs(identities) - pairs(identities, units)) / max(1, pairs() - pairs(units))


def trial(
    options: grouping.GroupingOptions, images: grouping.Images, count: int, rounds: int
) -> Trial:
    device, catalogue = pick_device(options.device), new_catalogue()
    grouper = pipeline.Grouper(options.method, options.graph, device, cache_folder(options.dataset))
    analysis = pipeline.update(catalogue, images, grouper)
    identities, paths = images.data.coded("identities"), images.subjects.paths
    alone = np.arange(len(paths))
    before = precision(analysis.numbers(), identities, alone)
    for _ in range(rounds):
        known = as_answers(catalogue), replies(catalogue)
        answers = []
        for a, b, *_ in choose_questions(options, images, *known, count // rounds, device)[0]:
            word = "same" if identities[a] == identities[b] else "different"
            answers.append((Answer(paths[a], paths[b], word), id_from(a, b)))
        take_answers(catalogue, answers, "the identities")
    known = analysis.constrained().constraints
    units = alone if known is None else known.units.cpu().numpy()
    after, truth = (precision(analysis.numbers(), identities, one) for one in (alone, units))
    return Trial(before, after, truth, estimate_of(analysis.sample(options.method))["estimate"])


def row(name: str, trials: list[Trial]) -> str:
    """A trial without an estimate counts as one whose interval is too wide, and misses."""
    told = [(one, one.estimate) for one in trials if one.estimate]
    widths = [found["high"] - found["low"] for _, found in told]
    means = [[one.before for one in trials], [one.truth for one in trials]]
    means += [[found["precision"] for _, found in told], widths]
    counts = [
        sum(width <= WIDEST for width in widths),
        sum(found["low"] <= one.truth <= found["high"] for one, found in told),
        sum(found["low"] <= one.after <= found["high"] for one, found in told),
    ]
    cells = [f"{statistics.fmean(values):.2f}" if values else "–" for values in means]
    cells += [f"{max(widths):.2f}" if widths else "–", *(f"{n}/{len(trials)}" for n in counts)]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+", metavar="FEATURES.npz | RUN | key=value")
    parser.add_argument("--answers", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--trials", type=int, default=20)
    given = parser.parse_intermixed_args()
    overrides = [word for word in given.words if "=" in word]
    columns = ["Set", "Before", "Truth", "Estimate", "Width", "Widest", f"At most {WIDEST}"]
    columns += ["Holds the truth", "Holds that of all pairs"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    everything = []
    for path in (Path(word) for word in given.words if "=" not in word):
        source = f"{'run' if path.is_dir() else 'features'}={quote(path)}"
        config = compose("review", [source, "answers=null", "labels=false", *overrides])
        options = grouping.grouping_options(grouping.GroupingOptions, config)
        images = grouping.images_of(options, pick_device(options.device))
        trials = []
        for number in range(given.trials):
            data = dataclasses.replace(images.data, model=f"trial {number}")  # It seeds the lots.
            renamed = dataclasses.replace(images, data=data)
            trials.append(trial(options, renamed, given.answers, given.rounds))
        print(row(path.stem, trials), flush=True)
        everything += trials
    print(row("All", everything))


if __name__ == "__main__":
    main()
