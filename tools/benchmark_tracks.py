"""IDF1 before and after renumbering, as a table; and how cutting and linking grow.

python tools/benchmark_tracks.py CLIP:TRACKS:TRUTH … train.epochs=0
python tools/benchmark_tracks.py --growth

Each clip is a video or a folder of frames, with two MOT files. For several cameras give three
folders, and dataset.clips=LIST. Other arguments go to training.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import reid
from reid import cluster
from reid.cli.arguments import quote
from reid.cli.launch import compose
from reid.graph.assembly import assemble
from reid.graph.mending import mended_tracks
from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.support.files import read_json
from reid.tracks.footage import Footage
from reid.tracks.motion import CENTRE, HEIGHT

RECIPE = [
    "+dataset=mot",
    "+experiment=cpu",
    "train.epochs=4",
    "train.steps=25",
    "eval.initial=false",
]

# The synthetic footage for --growth.
IMAGES_PER_TRACK = 8
TRACKS_AT_ONCE = 10
TRACKS_PER_WALKER = 5


def synthetic_footage(tracks: int) -> tuple[torch.Tensor, Footage]:
    """Features and footage of walkers who stand in a row, and are replaced all at once."""
    rng = np.random.default_rng(0)
    track, frame_in_track = np.divmod(np.arange(tracks * IMAGES_PER_TRACK), IMAGES_PER_TRACK)
    walkers = tracks // TRACKS_PER_WALKER
    looks = rng.normal(size=(walkers, 256))[track % walkers]
    table = torch.from_numpy(looks + rng.normal(size=looks.shape)).float()

    turn, place_in_row = np.divmod(track, TRACKS_AT_ONCE)
    frames = turn * IMAGES_PER_TRACK + frame_in_track + 1
    motion = np.zeros((len(track), 2, 5))
    motion[..., CENTRE] = place_in_row[:, None, None] * np.array([99, 0])
    motion[..., HEIGHT] = 50
    together = [
        (a * IMAGES_PER_TRACK, b * IMAGES_PER_TRACK)
        for a in range(tracks)
        for b in range(a - a % TRACKS_AT_ONCE, a)
    ]
    spans = np.stack([frames, frames], 1)
    zeros = np.zeros_like(track)  # One camera, and one clip.
    return table, Footage(zeros, track, spans, motion, together, spans / 25, offsets=zeros)


def mending_seconds(tracks: int) -> float:
    table, footage = synthetic_footage(tracks)
    cameras, track_codes = torch.from_numpy(footage.cameras), torch.from_numpy(footage.tracks)
    graph = assemble(table, cameras, track_codes, Search(TorchBackend()), enrich=True)
    began = time.process_time()
    mended_tracks(graph, footage)
    return time.process_time() - began


def table_row(clip: str, tracks: str, truth: str, overrides: list[str], link_with: str) -> str:
    """Train on a clip, renumber its tracks, and score them against the truth."""
    with tempfile.TemporaryDirectory() as scratch:
        data = f"dataset.root={quote(clip)}", f"dataset.mot={quote(tracks)}"
        run = reid.fit(*RECIPE, *data, *overrides, out=f"{scratch}/run")["out"]
        given = {"run": run, "truth": truth, "out": scratch, "link_with": link_with}
        cluster.main(compose("cluster", [f"{k}={quote(v)}" for k, v in given.items()]))
        summary = read_json(Path(scratch, "summary.json"))
    idf1, switches, seconds = summary["idf1"], summary["switches"], summary["seconds"]
    cells = [
        Path(tracks).stem,
        f"{100 * idf1['tracker']:.1f}",
        f"{100 * idf1['renumbered']:.1f}",
        f"{switches['tracker']} → {switches['renumbered']}",
        f"{seconds['build'] / seconds['features']:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="CLIP:TRACKS:TRUTH | key=value")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--link-with", choices=["start", "run"], default="start")
    options = parser.parse_args()
    if options.growth:
        small, large = mending_seconds(2000), mending_seconds(20_000)
        print(f"2,000 tracks take {small:.1f} s, and 20,000 take {large / small:.1f} times that.")
    print("| Tracks | The tracker's IDF1 | Renumbered | Switches | Linking over encoding |")
    print("| --- " * 5 + "|")
    overrides = [word for word in options.words if "=" in word]
    clips = [word.split(":") for word in options.words if "=" not in word]
    for clip, tracks, truth in clips:
        print(table_row(clip, tracks, truth, overrides, options.link_with), flush=True)


if __name__ == "__main__":
    main()
