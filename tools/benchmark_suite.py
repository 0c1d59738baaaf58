"""Train one recipe on several datasets, and print a table of the scores.

python tools/benchmark_suite.py cows.csv:overhead cars.csv:vehicles Market-1501:people \\
    +experiment=cpu

Each dataset is a list, or the folder of Market-1501 for Market-mini, with its preset. Other
arguments go to training. Scores are on validation identities unless you pass --test.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch

import reid
from reid.cli.arguments import quote
from reid.data.images import training_images
from reid.data.records import DatasetConfig, codes
from reid.data.splits import read_splits
from reid.methods.base import Targets
from reid.support.devices import keep_freed_memory
from reid.support.runs import read_config
from reid.support.typed import typed
from reid.training.checkpoints import load_newest

PROTOCOL = ["dataset.tracks=false", "train.epochs=5", "train.steps=40"]


def arguments_of(dataset: str, test: bool = False) -> list[str]:
    path, _, preset = dataset.rpartition(":")
    kind = ["+dataset=market", "dataset.every=5"] if Path(path).is_dir() else ["+dataset=csv"]
    split = f"dataset.validation={not test}"
    return [*kind, f"dataset.root={quote(path)}", f"preset={preset}", split, *PROTOCOL]


def pair_scores(run: Path) -> tuple[float, float]:
    """The precision and the recall of the pairs in the last generation's targets."""
    config = read_config(run)
    dataset = typed(DatasetConfig, config["dataset"] | {"labelled": 1})
    splits = read_splits(dataset)
    identity = {record.source: record.identity for record in splits.train}
    sources = training_images(splits, tuple(config["model"]["size"]), dataset).sources
    truth = torch.from_numpy(codes(["", *(identity[source] for source in sources)])[1:] - 1)
    targets = Targets(**load_newest(run)["generation"]["targets"])
    right, claimed, true = targets.grouping.pair_counts(truth)
    return right / max(1, claimed), right / max(1, true)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+", metavar="DATASET:PRESET | key=value")
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options = parser.parse_args()
    overrides = [word for word in options.words if "=" in word]
    keep_freed_memory()
    print(
        "| Dataset | Untrained | Trained | Pair precision | Pair recall | Reliability | Seconds |"
    )
    print("| --- " * 7 + "|")
    scores = []
    with tempfile.TemporaryDirectory() as scratch:
        for dataset in (word for word in options.words if "=" not in word):
            name = Path(dataset.rpartition(":")[0]).stem
            out = Path(options.out or scratch, name)
            summary = reid.fit(*arguments_of(dataset, options.test), *overrides, out=out)
            scores.append([summary.get(key, {}).get("mAP") for key in ("initial", "final")])
            cells = [
                "" if x is None else f"{100 * x:.1f}" for x in (*scores[-1], *pair_scores(out))
            ]
            cells += [summary["reliability"], f"{summary['seconds']['total']:.0f}"]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    means = (
        "" if None in x else f"{100 * statistics.fmean(x):.1f}" for x in zip(*scores, strict=True)
    )
    print(f"| Mean | {' | '.join(means)} | | | | |")


if __name__ == "__main__":
    main()
