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
from typing import Any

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

Moment = Callable[[], bool]  # It says whether the run has got there.


def moments(home: Path, kills: int, steps: int, seed: int) -> dict[str, Moment]:
    """When to kill, by name. They follow the run's progress, since the machine's load may change.

    Up to a third come before the first step, as many after the last, and the rest at random steps.
    """

    def written(pattern: str) -> Moment:
        return lambda: any(home.glob(pattern))

    def saved(step: int) -> Moment:
        def reached() -> bool:
            paths = home.glob("run/checkpoints/step-*.safetensors")
            return any(int(path.stem.removeprefix("step-")) >= step for path in paths)

        return reached

    at_each_end = min(len(FIRST), kills // 3)
    chosen_steps = sorted(random.Random(seed).sample(range(1, steps), kills - 2 * at_each_end))
    return {
        **{name: written(name) for name in FIRST[:at_each_end]},
        **{f"step {step}": saved(step) for step in chosen_steps},
        **{name: written(name) for name in LAST[:at_each_end]},
    }


def kill_at(command: list[str], reached: Moment, after_imports: bool) -> int:
    """Run the command until that moment, and return its exit status: 0 if it ended before."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    if after_imports:  # Its first words show that it is past them.
        process.stdout.readline()
    while not reached() and process.poll() is None:
        time.sleep(0.001)
    process.kill()
    process.communicate()
    return process.returncode


def finish(command: list[str], out: Path) -> dict[str, Any]:
    """Run the command to its end, and return the summary."""
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads((out / "summary.json").read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        whole, broken = home / "whole", home / "run"
        start = [*TRAIN, *DEFAULTS, *overrides]
        expected = finish([*start, f"out={whole}"], whole)
        command = [*start, f"dataset.cache={home / 'cache'}", f"out={broken}"]
        planned = moments(home, options.kills, expected["steps"], options.seed)
        for number, (name, reached) in enumerate(planned.items(), 1):
            # A resumed run may have reached its moment already, and must at least get going.
            status = kill_at(command, reached, after_imports=number > 1 and name not in FIRST)
            if status > 0:
                print(f"The run failed with status {status} before kill {number}.")
                return 1
            remark = ", too late" if status == 0 else ""
            print(f"Kill {number}: at {name}{remark}", flush=True)
            command = [*TRAIN, f"resume={broken}"]
        found = finish(command, broken)
        absent = [path.name for path in whole.iterdir() if not (broken / path.name).exists()]
    print(f"unbroken {expected['weights_sha256']}\nresumed  {found['weights_sha256']}")
    print(f"Missing files: {', '.join(absent) or 'none'}")
    is_whole = found["weights_sha256"] == expected["weights_sha256"] and not absent
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
