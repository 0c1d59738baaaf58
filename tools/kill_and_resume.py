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
        # Spread over the run, but leave it unfinished until the last kill.
        longest = expected["seconds"]["training"] / options.kills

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

        for kill in range(1, options.kills + 1):
            before, process = written(), start()
            while written() == before and process.poll() is None:  # Past the imports and set-up.
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 1.6 * longest))
            if process.poll() is not None:
                print(f"The run ended with status {process.returncode} before kill {kill}.")
                return 1
            process.kill()
            process.wait()
            saved = sorted(path.stem for path in broken.glob("checkpoints/step-*"))
            print(f"Kill {kill}: newest checkpoint {saved[-1] if saved else 'none'}", flush=True)
        if start().wait():
            return 1
        found = json.loads((broken / "summary.json").read_text())
    print(f"unbroken {expected['weights_sha256']}\nresumed  {found['weights_sha256']}")
    return int(found["weights_sha256"] != expected["weights_sha256"])


if __name__ == "__main__":
    sys.exit(main())
