"""SIGKILL a run at moments from its first file to its last, resuming it each time.

Other arguments go to `python -m reid.train`. Exits with 1 unless the run ends whole, with the
weights of an unbroken one.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TRAIN = [sys.executable, "-m", "reid.train"]
DEFAULTS = [
    "train.epochs=8",
    "train.steps=10",
    "train.batch_size=32",
    "checkpoint.every=0.2",
    "eval.initial=false",
]
# What a run writes before its first step and after its last, in order.
FIRST = ["run/start.json", "run/.lock", "cache/stores/*.lock", "run/config.yaml"]
LAST = ["run/model.safetensors", "run/examples.json", "run/summary.json", "run/trace.json"]


def moments(home: Path, kills: int, steps: int, seed: int) -> dict[str, Callable[[], bool]]:
    """Placed by the run's progress, since the machine's load may change."""

    def written(pattern: str) -> Callable[[], bool]:
        return lambda: any(home.glob(pattern))

    def saved(step: int) -> Callable[[], bool]:
        paths = "run/checkpoints/step-*.safetensors"
        return lambda: any(int(path.stem[5:]) >= step for path in home.glob(paths))

    ends = min(len(FIRST), kills // 3)
    targets = sorted(random.Random(seed).sample(range(1, steps), kills - 2 * ends))
    return {
        **{name: written(name) for name in FIRST[:ends]},
        **{f"step {step}": saved(step) for step in targets},
        **{name: written(name) for name in LAST[:ends]},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        home, whole, broken = (Path(folder, name) for name in ("", "whole", "run"))
        first = [*TRAIN, *DEFAULTS, *overrides]
        subprocess.run([*first, f"out={whole}"], check=True, stdout=subprocess.DEVNULL)
        expected = json.loads((whole / "summary.json").read_text())
        command = [*first, f"dataset.cache={home / 'cache'}", f"out={broken}"]
        planned = moments(home, options.kills, expected["steps"], options.seed)
        for kill, (name, reached) in enumerate(planned.items(), 1):
            process = subprocess.Popen(command, stdout=subprocess.PIPE)
            if kill > 1 and name not in FIRST:  # Its first words show that it is past the imports.
                process.stdout.readline()
            while not reached() and process.poll() is None:
                time.sleep(0.001)
            process.kill()
            process.communicate()
            if process.returncode > 0:
                print(f"The run failed with status {process.returncode} before kill {kill}.")
                return 1
            print(f"Kill {kill}: at {name}" + ", too late" * (not process.returncode), flush=True)
            command = [*TRAIN, f"resume={broken}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        found = json.loads((broken / "summary.json").read_text())
        absent = [path.name for path in whole.iterdir() if not (broken / path.name).exists()]
    print(f"unbroken {expected['weights_sha256']}\nresumed  {found['weights_sha256']}")
    print(f"Missing files: {', '.join(absent) or 'none'}")
    return int(found["weights_sha256"] != expected["weights_sha256"] or bool(absent))


if __name__ == "__main__":
    sys.exit(main())
