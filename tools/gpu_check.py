"""Check and measure reid on a GPU, with no network, and write one JSON file.

python tools/gpu_check.py --out gpu_check.json
python tools/gpu_check.py --parts eager compiled cuda_graphs
python tools/gpu_check.py --parts train --data Market-1501 --weights resnet50.safetensors
python tools/gpu_check.py --device cpu --tiny    # The same logic, small, without a GPU.

Only `train` needs data. Elsewhere images are synthetic and weights random, so times are realistic
and clusters are not. Other arguments are settings for `train`, such as +dataset=msmt.
Exits with 1 if a part fails; the other parts still run.
"""

import argparse
import functools
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# So that a checkout needs no install, here or in the processes that we start.
sys.path.insert(0, str(ROOT))
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])

import gpu_safety as safety  # noqa: E402
import gpu_timing as timing  # noqa: E402
import torch  # noqa: E402
from benchmark_refresh import against_bare_loops  # noqa: E402
from common import MSMT_ALL, MSMT_TRAIN, isolated  # noqa: E402

import reid  # noqa: E402
from reid.support.devices import device_name, pick_device  # noqa: E402
from reid.support.files import write_json  # noqa: E402

SHORT = ["train.epochs=3", "train.steps=4", "train.batch_size=16", "dataset.every=8"]
COMPILED = ["train.compile=true"]
CHOICES = {name: given for contest in timing.CONTESTS.values() for name, given in contest.items()}
RECIPES = {"default": [], "stripes": ["+experiment=stripes"]}
PARTS = [
    *("search", "tests", "stream_sanitizer", "sync_debug", *CHOICES, "async", "blocking"),
    *("compiled_sync_debug", "compiled_races"),
    *("conventional", "refresh_train", "refresh_all", "transformer", "bare_loops", "train"),
]


def parts_of(
    options: argparse.Namespace, scratch: Path, results: dict[str, Any]
) -> dict[str, Callable[[], object]]:
    """Each part's work. The later ones use the fastest settings that earlier ones have found."""
    device = pick_device(options.device)
    shared = [f"device={options.device}", f"dataset.cache={scratch}"]
    counts, size = ((124, 248), (32, 16)) if options.tiny else ((MSMT_TRAIN, MSMT_ALL), (256, 128))
    small = ["model=tiny", "model.size=[32,16]", "train.steps=2", "train.batch_size=8"]

    @functools.cache
    def images() -> list[str]:
        timing.make_dataset(scratch / "images", counts[0], size)
        return ["dataset=folder", f"dataset.root={scratch / 'images'}", "dataset.holdout=0"]

    def job(*more: str) -> list[str]:
        usual = ["model.weights=null", "train.epochs=5", "train.steps=400"]  # As for MSMT17.
        return [*shared, *images(), *usual, *small * options.tiny, *more]

    def best() -> list[str]:
        return timing.winning_overrides(results)

    def speed(*more: str) -> dict[str, float]:
        return timing.step_speed(job(*more), 2 if options.tiny else 100)

    def train() -> dict[str, Any]:
        given = [f"dataset.root={options.data}", f"model.weights={options.weights}", *best()]
        keys = ("initial", "final", "images_per_second", "stall_share", "seconds", "out")
        found = {}
        for name in options.recipes:
            arguments = ["+dataset=market", *shared, *given, *RECIPES[name], *options.settings]
            summary = reid.fit(*arguments, out=options.run and options.run / name)
            found[name] = {key: summary.get(key) for key in keys}
        return found.get("default", {}) | {"recipes": found}

    # The sanitizer cannot be switched off again, and cuBLAS must be made repeatable before its
    # first call. So on a GPU those parts get a process of their own.
    apart = isolated if device.type == "cuda" else lambda work, arguments: work(arguments)
    return {
        "search": lambda: safety.check_search(device),
        "tests": lambda: safety.run_tests(device),
        "stream_sanitizer": lambda: apart(safety.run_sanitized, shared + SHORT + timing.EAGER),
        "sync_debug": lambda: safety.run_without_syncs(shared + SHORT + timing.EAGER),
        "compiled_sync_debug": lambda: safety.run_without_syncs(shared + SHORT + COMPILED),
        "compiled_races": lambda: apart(safety.run_both_modes, shared + SHORT + COMPILED),
        **{name: functools.partial(speed, *given) for name, given in CHOICES.items()},
        **{
            way: lambda way=way: timing.timed_job(way, job(*best()), scratch)
            for way in ("async", "blocking", "conventional")
        },
        "refresh_train": lambda: timing.refresh_seconds(job(*best()), counts[0]),
        "refresh_all": lambda: timing.refresh_seconds(job(*best()), counts[1]),
        "transformer": lambda: speed(*timing.TRANSFORMER, *timing.EAGER),  # Compare with `eager`.
        "bare_loops": lambda: against_bare_loops(job(*best())),
        "train": train,
    }


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--minutes", type=float, default=7, help="start no usual part after this")
    parser.add_argument(
        "--data", type=Path, help="a dataset; Market-1501 unless +dataset= is given"
    )
    parser.add_argument("--weights", type=Path, help="a file of the backbone's starting weights")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, help="those that `train` compares")
    parser.add_argument("--run", type=Path, help="the folder for its runs; new ones under runs/")
    options, settings = parser.parse_known_args()
    options.settings, real = settings, options.data or options.weights or settings
    own_recipe = any("experiment=" in setting for setting in settings)
    options.recipes = options.recipes or list(RECIPES)[: 1 if own_recipe else None]
    options.wanted = options.parts or PARTS[: None if real else -1]
    if (real or "train" in options.wanted) and not (options.data and options.weights):
        parser.error("Training on real data needs both --data and --weights.")
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch sees no GPU. Use --device cpu --tiny to try the logic without one.")
    return options


def main() -> int:
    options, began = read_options(), time.perf_counter()
    device = pick_device(options.device)
    results: dict[str, Any] = {
        "device": device_name(device),
        "torch": torch.__version__,
        "tiny": options.tiny,
        "failed": [],
        "skipped": [],
    }
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as folder:
        parts = parts_of(options, Path(folder), results)
        for name in options.wanted:
            late = time.perf_counter() - began > 60 * options.minutes
            try:
                if late and not options.parts and name != "train":
                    results["skipped"].append(name)
                else:
                    results[name] = parts[name]()
            except Exception:
                results[name] = {"error": traceback.format_exc()[-4000:]}
                results["failed"].append(name)
            results["seconds"] = time.perf_counter() - began
            results["overrides"] = timing.winning_overrides(results)
            write_json(options.out, results)  # After every part, in case time runs out.
            print(
                f"{results['seconds']:4.0f} s  {name}: {results.get(name, 'skipped')}", flush=True
            )
    if results["skipped"]:
        print(f"Time ran out. Run the rest with --parts {' '.join(results['skipped'])}")
    if results["overrides"]:
        print(f"The fastest settings here: {' '.join(results['overrides'])}")
    return int(bool(results["failed"]))


if __name__ == "__main__":
    sys.exit(main())
