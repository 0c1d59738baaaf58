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
from reid import cluster
from reid.cli.launch import compose
from reid.data.records import Source
from reid.marks.cache import marks_of
from reid.support.files import read_json
from reid.telemetry.resources import peak_memory_bytes

# For the trial of backgrounds, in pixels: the side of a scene, the longer side of the animal in it,
# and how far the animal may be from the middle.
SCENE_SIDE, ANIMAL_SIDE, JITTER = 180, 130, 15


def seconds_for(photos: list[Path], count: int, cache: Path) -> float:
    """The time to find and match the marks of `count` random crops of the photos."""
    rng = np.random.default_rng(0)
    sources = []
    for number in range(count):
        path = photos[number % len(photos)]
        with Image.open(path) as image:
            left, top = rng.uniform(0, 0.15, 2) * image.size
            box = left, top, 0.85 * image.width, 0.85 * image.height
        sources.append(Source(str(path), box))
    # These stand for the images' hashes. They differ for each count, so nothing is in the cache.
    contents = np.arange(count) + count
    began = time.perf_counter()
    marks_of(sources, contents, cache, upright=True)
    return time.perf_counter() - began


def paste_on_backgrounds(photos: list[Path], backgrounds: list[Image.Image], out: Path) -> None:
    """Put each photo on a random background, and save it in its individual's folder in `out`."""
    rng = np.random.default_rng(0)
    for number, path in enumerate(photos):
        scene = backgrounds[rng.integers(len(backgrounds))].copy()
        animal = Image.open(path)
        scale = ANIMAL_SIDE / max(animal.size)
        animal = animal.resize([round(side * scale) for side in animal.size])
        centred = [(SCENE_SIDE - side) // 2 for side in animal.size]
        scene.paste(animal, [offset + rng.integers(-JITTER, JITTER + 1) for offset in centred])
        folder = out / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        scene.save(folder / f"{number}.jpg", quality=92)


def pair_f1(photos: list[Path], backgrounds: list[Image.Image], home: Path) -> float:
    """The pair F1 of an untrained run's groups, with the animals pasted on these backgrounds."""
    paste_on_backgrounds(photos, backgrounds, home / "photos")
    data = f"dataset.root={home / 'photos'}", "dataset.pattern=(?P<identity>[^/]+)/"
    untrained = "+experiment=cpu", "preset=animals", "dataset.holdout=0", "train.epochs=0"
    run = reid.fit("+dataset=folder", *data, *untrained, out=home / "run")["out"]
    cluster.main(compose("cluster", [f"run={run}", f"out={home / 'found'}"]))
    found = read_json(home / "found" / "summary.json")
    return 2 / (1 / found["pair_precision"] + 1 / found["pair_recall"])


def compare_backgrounds(photos: list[Path], backgrounds: list[Path], scratch: Path) -> None:
    size = (SCENE_SIDE, SCENE_SIDE)
    trials = {
        "real": [Image.open(path).convert("RGB").resize(size) for path in backgrounds],
        "grey": [Image.new("RGB", size, "grey")],
    }
    for name, images in trials.items():
        print(f"Pair F1 on {name} backgrounds: {pair_f1(photos, images, scratch / name):.2f}")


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
        if options.backgrounds:
            folders = sorted({path.parent for path in photos})[: options.individuals]
            chosen = [path for path in photos if path.parent in folders]
            compare_backgrounds(chosen, options.backgrounds, Path(scratch))


if __name__ == "__main__":
    main()
