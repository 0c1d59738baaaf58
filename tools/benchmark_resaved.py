"""Knowing real photos again after they were saved anew, and keeping the frames of videos apart.

Each argument is a folder of images, or a list with a column `path`. Times are those of the CPU.
"""

import argparse
import csv
import logging
import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from reid.catalogue import enrolment, resaved
from reid.catalogue.enrolment import Image
from reid.catalogue.opening import new_catalogue
from reid.catalogue.record import Catalogue
from reid.data.decode import open_image, upright_size
from reid.data.records import Source
from reid.support.console import log
from reid.web.replaced import contents_of

FRAME_SIZE = (96, 192)  # Crops of one video seldom have one size, which alone tells them apart.


def rows_in(path: Path) -> list[dict[str, str]]:
    if path.is_dir():
        return [{"path": str(file)} for file in sorted(path.rglob("*.jpg"))]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row | {"path": str(path.parent / row["path"])} for row in csv.DictReader(file)]


def images_at(paths: list[str]) -> list[Image]:
    return contents_of([Source(path) for path in paths])


def saved_again(
    paths: list[str], folder: Path, rng: random.Random, size: tuple[int, int] | None = None
) -> list[str]:
    """Under new names, upright and without EXIF."""
    copies = [str(folder / f"{number}.jpg") for number in range(len(paths))]
    folder.mkdir()
    for path, copy in zip(paths, copies, strict=True):
        image = open_image(path)
        image.resize(size or image.size).save(copy, quality=rng.randint(70, 95))
    return copies


def enrol(catalogue: Catalogue, images: list[Image]) -> tuple[list[int], float]:
    """Each image's photo, and the seconds that it took."""
    began = time.process_time()
    resaved.recognise(catalogue, images)
    return enrolment.add(catalogue, images), time.process_time() - began


def forget_files(catalogue: Catalogue) -> None:
    """With the originals gone, only their fingerprints are left to go by."""
    catalogue.database.run("UPDATE photos SET path = path || '.gone'")


def know_again(originals: list[Image], copies: list[Image], gone: bool) -> tuple[list[str], float]:
    """What came of each copy, and the seconds for the originals and the copies together."""
    catalogue = new_catalogue()
    _, first = enrol(catalogue, originals)
    if gone:
        forget_files(catalogue)
    ids, second = enrol(catalogue, copies)
    outcomes = [
        "missed" if id >= len(originals) else "known" if originals[id].content == own else "wrong"
        for id, (_, own) in zip(ids, originals, strict=True)
    ]
    where = "gone" if gone else "there"
    print(f"{len(copies):,} photos, originals {where}: {dict(Counter(outcomes))}")
    print(f"  {first:.2f} s for the originals, and {second:.2f} s for their copies")
    return outcomes, first + second


def check_photos(sets: list[Path], count: int, folder: Path, rng: random.Random) -> None:
    """The sets take turns, so the first tenth is the same mix as the whole."""
    drawn = [rng.sample(rows_in(path), count // len(sets) + 1) for path in sets]
    paths = [row["path"] for turn in zip(*drawn, strict=True) for row in turn][:count]
    copies, began = images_at(saved_again(paths, folder, rng)), time.process_time()
    originals = images_at(paths)
    print(f"Decoding the originals once takes {time.process_time() - began:.2f} s")
    know_again(originals, copies, gone=False)
    outcomes, whole = know_again(originals, copies, gone=True)
    for at, path in enumerate(sets):
        print(f"  {path.name}: {dict(Counter(outcomes[at :: len(sets)]))}")
    _, tenth = know_again(originals[: count // 10], copies[: count // 10], gone=True)
    print(f"Ten times the photos take {whole / tenth:.1f} times as long")


def check_frames(path: Path, folder: Path, rng: random.Random) -> None:
    """Each video's frames arrive one at a time, each after all earlier ones are gone."""
    rows = sorted(rows_in(path), key=lambda row: row["path"])
    paths = [row["path"] for row in rows]
    frames, copies = images_at(paths), images_at(saved_again(paths, folder, rng, FRAME_SIZE))
    videos = defaultdict(list)
    for at, row in enumerate(rows):
        videos[row["track"]].append(at)
    sized = Counter((row["track"], upright_size(row["path"])) for row in rows)
    alike = sum(count for count in sized.values() if count > 1)
    print(f"{alike:,} frames have the size of another in their video")
    for title, images in (("as they are", frames), ("saved again at one size", copies)):
        taken = 0
        for own in videos.values():
            catalogue = new_catalogue()
            for at in own:
                (id,), _ = enrol(catalogue, [images[at]])
                forget_files(catalogue)
                is_known = catalogue.photo(id).content != images[at].content
                is_repeat = frames[at].content in {frames[row].content for row in own if row < at}
                taken += is_known and not is_repeat
        print(f"{len(rows):,} frames of {len(videos)} videos, {title}: {taken} taken for another")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="*")
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--frames", type=Path, help="a list whose column `track` names videos")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    log.setLevel(logging.WARNING)
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        if options.sets:
            check_photos(options.sets, options.photos, Path(folder, "photos"), rng)
        if options.frames:
            check_frames(options.frames, Path(folder, "frames"), rng)


if __name__ == "__main__":
    main()
