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
from typing import Any, NamedTuple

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
WAYS = ["async", "blocking", "conventional"]
SYNTHETIC_PARTS = [
    *("search", "tests", "stream_sanitizer", "sync_debug", *CHOICES, "async", "blocking"),
    *("compiled_sync_debug", "compiled_races"),
    *("conventional", "refresh_train", "refresh_all", "transformer", "bare_loops"),
]
PARTS = [*SYNTHETIC_PARTS, "train"]


class Scale(NamedTuple):
    """The size of the synthetic jobs."""

    training_images: int
    all_images: int
    image_size: tuple[int, int]
    timed_steps: int
    settings: list[str]


MSMT = Scale(MSMT_TRAIN, MSMT_ALL, (256, 128), timed_steps=100, settings=["train.steps=400"])
TINY = Scale(
    training_images=124,
    all_images=248,
    image_size=(32, 16),
    timed_steps=2,
    settings=["model=tiny", "model.size=[32,16]", "train.steps=2", "train.batch_size=8"],
)


def parts_of(
    options: argparse.Namespace, scratch: Path, results: dict[str, Any]
) -> dict[str, Callable[[], object]]:
    """Each part's work. The later ones use the fastest settings that earlier ones have found."""
    device = pick_device(options.device)
    shared = [f"device={options.device}", f"dataset.cache={scratch}"]
    scale = TINY if options.tiny else MSMT

    @functools.cache
    def dataset() -> list[str]:
        timing.make_dataset(scratch / "images", scale.training_images, scale.image_size)
        return ["dataset=folder", f"dataset.root={scratch / 'images'}", "dataset.holdout=0"]

    def job(*more: str) -> list[str]:
        return [*shared, *dataset(), "model.weights=null", "train.epochs=5", *scale.settings, *more]

    def best() -> list[str]:
        return timing.winning_overrides(results)

    def speed(*more: str) -> dict[str, float]:
        return timing.step_speed(job(*more), scale.timed_steps)

    def timed_job(way: str) -> dict[str, float]:
        return timing.timed_job(way, job(*best()), scratch)

    def train() -> dict[str, Any]:
        given = [f"dataset.root={options.data}", f"model.weights={options.weights}", *best()]
        keys = ("initial", "final", "images_per_second", "stall_share", "seconds", "out")
        found = {}
        for name in options.recipes:
            arguments = ["+dataset=market", *shared, *given, *RECIPES[name], *options.settings]
            summary = reid.fit(*arguments, out=options.run / name if options.run else None)
            found[name] = {key: summary.get(key) for key in keys}
        return found.get("default", {}) | {"recipes": found}

    def apart(work: Callable[[list[str]], str], arguments: list[str]) -> str:
        """On a GPU, do the work in a process of its own.

        The sanitizer cannot be switched off again, and cuBLAS must be made repeatable before its
        first call.
        """
        return isolated(work, arguments) if device.type == "cuda" else work(arguments)

    return {
        "search": lambda: safety.check_search(device),
        "tests": lambda: safety.run_tests(device),
        "stream_sanitizer": lambda: apart(safety.run_sanitized, shared + SHORT + timing.EAGER),
        "sync_debug": lambda: safety.run_without_syncs(shared + SHORT + timing.EAGER),
        "compiled_sync_debug": lambda: safety.run_without_syncs(shared + SHORT + COMPILED),
        "compiled_races": lambda: apart(safety.run_both_modes, shared + SHORT + COMPILED),
        **{name: functools.partial(speed, *given) for name, given in CHOICES.items()},
        **{way: functools.partial(timed_job, way) for way in WAYS},
        "refresh_train": lambda: timing.refresh_seconds(job(*best()), scale.training_images),
        "refresh_all": lambda: timing.refresh_seconds(job(*best()), scale.all_images),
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
    options.settings = settings
    if not options.recipes:
        has_own_recipe = any("experiment=" in setting for setting in settings)
        options.recipes = ["default"] if has_own_recipe else list(RECIPES)
    wants_real_data = bool(options.data or options.weights or settings)
    options.wanted = options.parts or (PARTS if wants_real_data else SYNTHETIC_PARTS)
    if (wants_real_data or "train" in options.wanted) and not (options.data and options.weights):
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
            is_late = time.perf_counter() - began > 60 * options.minutes
            was_asked_for = bool(options.parts) or name == "train"
            if is_late and not was_asked_for:
                results["skipped"].append(name)
            else:
                try:
                    results[name] = parts[name]()
                except Exception:
                    results[name] = {"error": traceback.format_exc()[-safety.ERROR_LENGTH :]}
                    results["failed"].append(name)
            results["seconds"] = time.perf_counter() - began
            results["overrides"] = timing.winning_overrides(results)
            write_json(options.out, results)  # After every part, in case time runs out.
            outcome = results.get(name, "skipped")
            print(f"{results['seconds']:4.0f} s  {name}: {outcome}", flush=True)
    if results["skipped"]:
        print(f"Time ran out. Run the rest with --parts {' '.join(results['skipped'])}")
    if results["overrides"]:
        print(f"The fastest settings here: {' '.join(results['overrides'])}")
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
