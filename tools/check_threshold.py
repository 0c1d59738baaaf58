"""Calibrate a threshold on half of a feature file's identities, and try it on the other half."""

import argparse
from pathlib import Path

import numpy as np

from reid.retrieval.features import load_features
from reid.retrieval.thresholds import calibrate, stranger_scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path, help="with identities, as reid.embed writes it")
    parser.add_argument("--rate", type=float, default=0.01)
    options = parser.parse_args()
    data = load_features(options.features)
    data = data.take(~np.isin(data.identities.astype(str), ["-1", "0"]))  # Junk and distractors.
    identities = data.coded("identities")
    for per in ("query", "pair"):
        rates = []
        for seed in range(10):
            first = (
                np.random.default_rng(seed).permutation(identities.max() + 1)[identities] % 2 == 0
            )
            one, other = data.take(first), data.take(~first)
            threshold = calibrate(one, one, options.rate, per)
            rates.append((stranger_scores(other, other, per) >= threshold).mean())
        print(
            f"per={per}: "
            + " ".join(f"{rate:.2%}" for rate in rates)
            + f"; mean {np.mean(rates):.2%}"
        )


if __name__ == "__main__":
    main()
