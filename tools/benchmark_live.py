"""reid.Gallery's IDF1 and cost on tracked clips; and how its cost grows with the time it has run.

python tools/benchmark_live.py --run RUN CLIP:TRACKS:TRUTH …
python tools/benchmark_live.py --growth

Each clip is a video or a folder of frames, with two MOT files. All times are CPU times.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import reid
from reid.data.augment import prepare
from reid.data.decode import open_image
from reid.data.mot import boxes_in
from reid.data.video import play, upright
from reid.graph.enrich import COLOUR_DIM
from reid.live.frames import Frame, pixels_of
from reid.live.gallery import DEFAULT_CAPACITY
from reid.live.individuals import Individuals
from reid.live.matching import Matcher
from reid.live.storing import save_matcher
from reid.tracks.scoring import idf1_within, score_clip
from reid.tracks.truth import read_truths

# The synthetic footage for --growth. On average, each frame brings one new individual.
WALKERS_AT_ONCE = FRAMES_PER_WALKER = 5
FEATURE_DIM = 1536  # As with +experiment=cpu.


def frames_of(clip: Path) -> Iterator[Image.Image]:
    if clip.is_dir():
        return (open_image(str(path)) for path in sorted(clip.iterdir()))
    return map(upright, play(str(clip)))


def idf1(truth: Path, found: Path) -> str:
    score = score_clip(read_truths({"clip": truth}).of_clip["clip"], boxes_in(found))
    return f"{100 * idf1_within([score]):.1f}"


def table_row(run: str, clip: Path, tracks: Path, truth: Path, with_boxes: bool) -> str:
    """Feed a clip frame by frame, and score the answers as they were given."""
    gallery, lines = reid.Gallery(run, device="cpu"), boxes_in(tracks)
    encoder, embed = gallery._encoder, gallery._encoder.embed
    seconds = {"encoding": 0.0, "all": 0.0}

    def timed(kind, work, *arguments, **options):
        began = time.process_time()
        result = work(*arguments, **options)
        seconds[kind] += time.process_time() - began
        return result

    def model_input(crops):
        return prepare(torch.from_numpy(pixels_of(crops, encoder.size)), encoder.size)

    encoder.embed = lambda images: timed("encoding", embed, images)
    for number, image in enumerate(frames_of(clip), 1):
        rows = np.flatnonzero(lines[:, 0] == number)
        boxes = np.hstack([lines[rows, 2:4], lines[rows, 2:4] + lines[rows, 4:6]])
        crops = [image.crop(tuple(box)) for box in boxes.round().clip(0, image.size * 2)]
        given = {"tracks": lines[rows, 1], "time": number, "boxes": boxes if with_boxes else None}
        answers = timed("all", gallery.identify, crops, camera=0, **given)
        timed("encoding", model_input, crops)  # Any use of the model needs this step, too.
        lines[rows, 1] = [answer.individual for answer in answers]

    with tempfile.TemporaryDirectory() as scratch:
        answered = Path(scratch, "answers.txt")
        np.savetxt(answered, lines, "%g", ",")
        cells = [tracks.stem, idf1(truth, tracks), idf1(truth, answered)]
    cells.append(f"{1000 * seconds['encoding'] / len(lines):.1f}")
    cells.append(f"{seconds['all'] / seconds['encoding']:.2f}")
    return f"| {' | '.join(cells)} |"


def print_growth(rounds: int) -> None:
    """Each round brings as many new individuals as the gallery holds. No model is run."""
    rng, width = np.random.default_rng(0), FEATURE_DIM + COLOUR_DIM
    matcher = Matcher(0.6, Individuals.none(DEFAULT_CAPACITY, width))
    places = np.arange(WALKERS_AT_ONCE)
    boxes = np.array([[500 * place, 0, 20, 50] for place in places], float)
    print("| Individuals so far | Matching a crop, ms | Saved, MB |\n" + "| --- " * 3 + "|")
    clock = itertools.count()
    for _ in range(rounds):
        seconds = 0.0
        for frame in itertools.islice(clock, DEFAULT_CAPACITY):
            turn, age = divmod(frame, FRAMES_PER_WALKER)
            if not age:
                walkers = rng.normal(size=(WALKERS_AT_ONCE, width))
            rows = (walkers + rng.normal(size=walkers.shape)).astype(np.float32)
            tracks = (turn * WALKERS_AT_ONCE + places).tolist()
            began = time.process_time()
            matcher.match(Frame("0", frame, tracks, boxes), *np.hsplit(rows, [FEATURE_DIM]))
            seconds += time.process_time() - began
        with tempfile.TemporaryDirectory() as scratch:
            save_matcher(Path(scratch, "gallery"), matcher, "")
            megabytes = Path(scratch, "gallery").stat().st_size / 1e6
        each = 1000 * seconds / (DEFAULT_CAPACITY * WALKERS_AT_ONCE)
        print(f"| {matcher.individuals.numbers.max():,} | {each:.2f} | {megabytes:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", metavar="CLIP:TRACKS:TRUTH")
    parser.add_argument("--run", help="a finished run, whose model encodes the crops")
    parser.add_argument("--no-boxes", action="store_true")
    parser.add_argument("--growth", type=int, nargs="?", const=10, metavar="ROUNDS")
    options = parser.parse_args()
    if options.clips and not options.run:
        parser.error("Clips need a --run.")
    if options.growth:
        print_growth(options.growth)
    if options.clips:
        print("| Tracks | The tracker's IDF1 | Live | Encoding a crop, ms | All over encoding |")
        print("| --- " * 5 + "|")
    for clip in options.clips:
        print(table_row(options.run, *map(Path, clip.split(":")), not options.no_boxes), flush=True)


if __name__ == "__main__":
    main()
