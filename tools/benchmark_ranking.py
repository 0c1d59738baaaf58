"""How often the catalogue's ranking puts the right individual first, or among the first five.

    python tools/benchmark_ranking.py cows.csv RUN [--splits train] [--photos 300]

The list has the columns path, identity and split. Some of its individuals make a catalogue, and
each photo is ranked against all the others: by the looks that RUN's model sees, then with marks.
"""

import argparse
import csv
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import reid
from reid.catalogue import enrolment
from reid.catalogue.opening import new_catalogue
from reid.catalogue.ranking import Ranker
from reid.catalogue.record import Catalogue
from reid.cluster.enrolling import store_features
from reid.support.runs import read_config

PHOTOS_EACH = 10  # At most. With many frames of one clip, any ranking finds the next frame.


def sample(listing: Path, splits: list[str], photos: int) -> dict[str, str]:
    """The identity of each of about so many photos, by path."""
    paths_of = defaultdict(list)
    with listing.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["split"] in splits:
                paths_of[row["identity"]].append(str(listing.parent / row["path"]))
    rng = np.random.default_rng(0)
    chosen: dict[str, str] = {}
    for identity in rng.permutation(sorted(paths_of)).tolist():
        if len(chosen) < photos:
            paths = rng.permutation(paths_of[identity])[:PHOTOS_EACH].tolist()
            chosen |= dict.fromkeys(paths, identity)
    return chosen


def catalogue_of(identities: dict[str, str], run: Path) -> Catalogue:
    """Each identity is a group."""
    catalogue = new_catalogue()
    ids = enrolment.add(catalogue, [enrolment.Image(path, "") for path in identities])
    store_features(catalogue, ids, reid.extract(run, list(identities)))
    catalogue.propose(dict(zip(ids, identities.values(), strict=True)))
    return catalogue


def report(title: str, ranker: Ranker) -> None:
    sizes = {group.id: group.size for group in ranker.catalogue.groups()}
    queries = [p for p in ranker.catalogue.photos() if p.group_id and sizes[p.group_id] > 1]
    first, among_five, seconds = [], [], []
    for photo in queries:
        began = time.perf_counter()
        groups = [candidate.group for candidate in ranker.for_photo(photo.id, 5)]
        seconds.append(time.perf_counter() - began)
        first.append(photo.group_id == groups[0])
        among_five.append(photo.group_id in groups)
    print(
        f"{title}: rank-1 {100 * np.mean(first):.1f}, rank-5 {100 * np.mean(among_five):.1f} "
        f"of {len(queries)} queries among {len(sizes)} individuals. "
        f"The first took {seconds[0]:.2f} s, and the median {np.median(seconds):.2f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--splits", nargs="+", default=["validation", "test"])
    parser.add_argument("--photos", type=int, default=300)
    options = parser.parse_args()
    catalogue = catalogue_of(sample(options.listing, options.splits, options.photos), options.run)
    report("Looks", Ranker(catalogue, None))
    report("Looks and marks", Ranker(catalogue, read_config(options.run)["graph"]["upright"]))


if __name__ == "__main__":
    main()
