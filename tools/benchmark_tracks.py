"""IDF1 before and after renumbering, as a table; and how cutting and linking grow.

python tools/benchmark_tracks.py CLIP:TRACKS:TRUTH … train.epochs=0
python tools/benchmark_tracks.py --growth

Each clip is a video or a folder of frames, with two MOT files. Other arguments go to training.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import reid
from reid.cli.arguments import quote
from reid.cli.launch import compose
from reid.cluster.job import find_individuals
from reid.graph.assembly import assemble
from reid.graph.mending import mended_tracks
from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.support.files import read_json
from reid.tracks.footage import Footage

RECIPE = [
    "+dataset=mot",
    "+experiment=cpu",
    "train.epochs=4",
    "train.steps=25",
    "eval.initial=false",
]


def seconds_for(tracks: int, each: int = 8, at_once: int = 10) -> float:
    """Synthetic walkers who are each seen as five tracks."""
    rng, track = np.random.default_rng(0), np.arange(tracks * each) // each
    looks = rng.normal(size=(tracks // 5, 256))[track % (tracks // 5)]
    table = torch.from_numpy(looks + rng.normal(size=looks.shape)).float()
    frames = track // at_once * each + np.arange(len(track)) % each + 1
    together = [(a * each, b * each) for a in range(tracks) for b in range(a - a % at_once, a)]
    motion = np.ones((len(track), 2, 5)) * [0, 0, 50, 0, 0] + (track % at_once)[
        :, None, None
    ] * np.array([99, 0, 0, 0, 0])
    footage = Footage(0 * track, track, np.stack([frames] * 2, 1), motion, together)
    codes = torch.from_numpy(track)
    graph, began = (
        assemble(table, 0 * codes, codes, Search(TorchBackend()), enrich=True),
        time.process_time(),
    )
    mended_tracks(graph, footage)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="CLIP:TRACKS:TRUTH | key=value")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--link-with", choices=["start", "run"], default="start")
    options = parser.parse_args()
    if options.growth:
        small, large = seconds_for(2000), seconds_for(20_000)
        print(f"2,000 tracks take {small:.1f} s, and 20,000 take {large / small:.1f} times that.")
    print("| Tracks | The tracker's IDF1 | Renumbered | Switches | Linking over encoding |")
    print("| --- " * 5 + "|")
    for clip, tracks, truth in (word.split(":") for word in options.words if "=" not in word):
        with tempfile.TemporaryDirectory() as scratch:
            data = f"dataset.root={quote(clip)}", f"dataset.mot={quote(tracks)}"
            overrides = [word for word in options.words if "=" in word]
            run = reid.fit(*RECIPE, *data, *overrides, out=f"{scratch}/run")["out"]
            given = {"run": run, "truth": truth, "out": scratch, "link_with": options.link_with}
            find_individuals(compose("cluster", [f"{k}={quote(v)}" for k, v in given.items()]))
            found = read_json(Path(scratch, "summary.json"))
        cells = [f"{100 * score:.1f}" for score in found["idf1"].values()]
        cells += [" → ".join(map(str, found["switches"].values()))]
        cells += [f"{found['seconds']['build'] / found['seconds']['features']:.2f}"]
        print(f"| {Path(tracks).stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
