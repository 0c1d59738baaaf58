"""Listing and checking a tree of images, at one size and at ten times that."""

import argparse
import os
import tempfile
from pathlib import Path

from common import seconds

from reid.cli.config import training_settings
from reid.cli.launch import compose
from reid.data.splits import read_splits
from reid.data.store import file_stamp

FILES_A_FOLDER = 1000


def make_tree(root: Path, count: int) -> None:
    for folder in range(count // FILES_A_FOLDER):
        (root / str(folder)).mkdir(parents=True)
        names = [
            f"{root}/{folder}/{folder * 50 + at // 20 + 1}_c{at % 6}s1_{at}.jpg"
            for at in range(FILES_A_FOLDER)
        ]
        Path(names[0]).touch()
        for name in names[1:]:
            os.link(names[0], name)


def list_and_check(root: Path) -> None:
    """All that a run does with the paths before it finds its store or decodes."""
    splits = read_splits(
        training_settings(compose("train", ["dataset=folder", f"dataset.root={root}"])).dataset
    )
    file_stamp([record.source for record in splits.train + splits.gallery])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, default=100_000)
    small = parser.parse_args().paths
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (small, 10 * small):
            root = Path(folder, str(count))
            make_tree(root, count)
            times.append(min(seconds(lambda root=root: list_and_check(root)) for _ in range(2)))
            print(f"{count:,} paths: {times[-1]:.2f} s")
    print(f"Ratio: {times[1] / times[0]:.1f}")


if __name__ == "__main__":
    main()
