"""The time and the memory of finding and matching marks, and whether backgrounds mislead them.

python tools/benchmark_marks.py PHOTOS --counts 2000 20000
python tools/benchmark_marks.py PHOTOS --backgrounds a.jpg b.jpg c.jpg

PHOTOS has a folder for each individual. With too few photos, random parts of them make more.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import reid
from reid.cli.launch import compose
from reid.cluster.job import find_individuals
from reid.data.records import Source
from reid.marks.cache import marks_of
from reid.support.files import read_json
from reid.telemetry.resources import peak_memory_bytes


def seconds_for(photos: list[Path], count: int, home: Path) -> float:
    rng, sources = np.random.default_rng(0), []
    for at in range(count):
        with Image.open(path := photos[at % len(photos)]) as image:
            left, top = rng.uniform(0, 0.15, 2) * image.size
            part = left, top, 0.85 * image.width, 0.85 * image.height
        sources.append(Source(str(path), part))
    began = time.perf_counter()
    marks_of(sources, np.arange(count) + count, home, upright=True)
    return time.perf_counter() - began


def pair_f1(photos: list[Path], grounds: list[Image.Image], home: Path) -> float:
    """Of the first groups of a run on animals that are pasted on these grounds at random."""
    rng = np.random.default_rng(0)
    for at, path in enumerate(photos):
        scene, animal = grounds[rng.integers(len(grounds))].copy(), Image.open(path)
        scale = 130 / max(animal.size)
        animal = animal.resize([round(side * scale) for side in animal.size])
        scene.paste(animal, [(180 - side) // 2 + rng.integers(-15, 16) for side in animal.size])
        (home / "photos" / path.parent.name).mkdir(parents=True, exist_ok=True)
        scene.save(home / "photos" / path.parent.name / f"{at}.jpg", quality=92)
    data = f"dataset.root={home / 'photos'}", "dataset.pattern=(?P<identity>[^/]+)/"
    short = "+experiment=cpu", "preset=animals", "dataset.holdout=0", "train.epochs=0"
    run = reid.fit("+dataset=folder", *data, *short, out=home / "run")["out"]
    find_individuals(compose("cluster", [f"run={run}", f"out={home / 'found'}"]))
    found = read_json(home / "found" / "summary.json")
    return 2 / (1 / found["pair_precision"] + 1 / found["pair_recall"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--counts", type=int, nargs="*", default=[])
    parser.add_argument("--backgrounds", type=Path, nargs="*", default=[])
    parser.add_argument("--individuals", type=int, default=12, help="on the backgrounds")
    options = parser.parse_args()
    photos = sorted(options.photos.glob("*/*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        for count in options.counts:
            seconds = seconds_for(photos, count, Path(scratch))
            print(f"{count:,} photos: {seconds:.1f} s, peak {peak_memory_bytes() / 2**30:.1f} GiB")
        real = [Image.open(path).convert("RGB").resize((180, 180)) for path in options.backgrounds]
        chosen = sorted({path.parent for path in photos})[: options.individuals]
        for name, grounds in {"real": real, "grey": [Image.new("RGB", (180, 180), "grey")]}.items():
            if real:
                score = pair_f1(
                    [p for p in photos if p.parent in chosen], grounds, Path(scratch, name)
                )
                print(f"Pair F1 on {name} backgrounds: {score:.2f}")


if __name__ == "__main__":
    main()
