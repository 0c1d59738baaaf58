"""Calibrate a threshold on half of a feature file's identities, and try it on the other half."""

import argparse
from pathlib import Path

import numpy as np

from reid.retrieval.features import Features, load_features
from reid.retrieval.thresholds import DEFAULT_RATE, calibrate, stranger_scores


def rate_on_other_half(data: Features, rate: float, per: str, seed: int) -> float:
    """The false match rate on a random half of the identities, with the other half's threshold."""
    identities = data.coded("identities")
    shuffled = np.random.default_rng(seed).permutation(identities.max() + 1)
    in_first_half = shuffled[identities] % 2 == 0
    first, second = data.take(in_first_half), data.take(~in_first_half)
    threshold = calibrate(first, first, rate, per)
    return (stranger_scores(second, second, per) >= threshold).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path, help="with identities, as reid.embed writes it")
    parser.add_argument("--rate", type=float, default=DEFAULT_RATE)
    options = parser.parse_args()
    data = load_features(options.features)
    data = data.take(~np.isin(data.identities.astype(str), ["-1", "0"]))  # Junk and distractors.
    for per in ("query", "pair"):
        rates = [rate_on_other_half(data, options.rate, per, seed) for seed in range(10)]
        each = " ".join(f"{rate:.2%}" for rate in rates)
        print(f"per={per}: {each}; mean {np.mean(rates):.2%}")


if __name__ == "__main__":
    main()
