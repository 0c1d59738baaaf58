"""SIGKILL a run at random moments, resume it each time, and compare it with an unbroken one.

Other arguments go to `python -m reid.train`. Exits with 1 if the weights differ.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAIN = [sys.executable, "-m", "reid.train"]
DEFAULTS = [
    "train.epochs=8",
    "train.steps=10",
    "train.batch_size=32",
    "checkpoint.every=0.2",
    "eval.initial=false",
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, overrides = parser.parse_known_args()
    rng, arguments = random.Random(options.seed), DEFAULTS + overrides
    with tempfile.TemporaryDirectory() as folder:
        whole, broken = Path(folder, "whole"), Path(folder, "broken")
        subprocess.run([*TRAIN, *arguments, f"out={whole}"], check=True, stdout=subprocess.DEVNULL)
        expected = json.loads((whole / "summary.json").read_text())
        # Spread by progress, since the machine's load may change, and clear of the run's end.
        targets = sorted(rng.uniform(0, 0.6 * expected["steps"]) for _ in range(options.kills))
        one_step = expected["seconds"]["training"] / expected["steps"]

        def start() -> subprocess.Popen[bytes]:
            again = (broken / "config.yaml").exists()
            command = [f"resume={broken}"] if again else [*arguments, f"out={broken}"]
            return subprocess.Popen([*TRAIN, *command], stdout=subprocess.DEVNULL)

        def written() -> int:
            return (
                (broken / "config.yaml").stat().st_mtime_ns
                if (broken / "config.yaml").exists()
                else 0
            )

        def saved() -> int:
            paths = broken.glob("checkpoints/step-*.safetensors")
            return max((int(path.stem.removeprefix("step-")) for path in paths), default=0)

        for kill, target in enumerate(targets, 1):
            before, process = written(), start()
            # Past the imports and set-up, and on to the target.
            while (written() == before or saved() < target) and process.poll() is None:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 2 * one_step))
            if process.poll() is not None:
                print(f"The run ended with status {process.returncode} before kill {kill}.")
                return 1
            process.kill()
            process.wait()
            print(f"Kill {kill}: newest checkpoint at step {saved()}", flush=True)
        if start().wait():
            return 1
        found = json.loads((broken / "summary.json").read_text())
    print(f"unbroken {expected['weights_sha256']}\nresumed  {found['weights_sha256']}")
    return int(found["weights_sha256"] != expected["weights_sha256"])


if __name__ == "__main__":
    sys.exit(main())
