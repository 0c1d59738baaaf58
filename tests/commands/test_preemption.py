"""A scheduler's signals: the run saves first, and the program's own handler then decides."""

import os
import signal
import subprocess
import sys

import pytest

from reid.training.trainer import Trainer
from tests.helpers import fit, read_json
from tests.training.test_resume import checkpoints, stop_at

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGUSR2")

# The default method. On its first try it gets Slurm's two signals, in steps six and seven.
PREEMPTED = """
import pathlib, signal
from reid.methods.camera_proxy import CameraProxy

class Method(CameraProxy):
    def momentum_at(self, progress):
        name = {5: "SIGTERM", 6: "SIGUSR2"}.get(round(12 * progress))
        if name and not pathlib.Path(name).exists():
            pathlib.Path(name).touch()
            signal.raise_signal(getattr(signal, name))
        return super().momentum_at(progress)
"""


def test_a_job_that_submitit_preempts_saves_is_requeued_and_finishes(
    tiny, run, tmp_path, monkeypatch
):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    (tmp_path / "preempted.py").write_text(PREEMPTED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    sweep = ["-m", "hydra/launcher=submitit_local", "method._target_=preempted.Method"]
    done = subprocess.run(
        [sys.executable, "-m", "reid.train", *sweep, *tiny],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    (summary,) = tmp_path.glob("runs/*/0/summary.json")
    assert read_json(summary)["weights_sha256"] == read_json(run / "summary.json")["weights_sha256"]
    log = "".join(path.read_text() for path in tmp_path.glob("runs/*/.submitit/*/*.out"))
    assert all(words in log for words in ("Saved at step 6", "Saved at step 7", "Requeued"))
    assert log.count("Resuming") == 1 and "at step 7." in log.partition("Resuming")[2]


def test_two_signals_in_one_step_both_reach_their_handlers(tiny, run, tmp_path, monkeypatch):
    criterion, seen, numbers = Trainer.criterion, [], (signal.SIGTERM, signal.SIGUSR2)

    def signalling(self, features, images):
        for number in numbers * (self.step == 5):
            signal.raise_signal(number)
        return criterion(self, features, images)

    def handler(number, frame):
        seen.append((number, checkpoints(tmp_path)[-1].name))

    monkeypatch.setattr(Trainer, "criterion", signalling)
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        summary = fit(tiny, tmp_path)
    finally:
        for number, old in before.items():
            signal.signal(number, old)
    assert seen == [(number, "step-000000006.safetensors") for number in numbers]
    assert summary["weights_sha256"] == read_json(run / "summary.json")["weights_sha256"]


def test_without_a_handler_sigusr2_saves_and_stops(tiny, tmp_path):
    stop_at(3, tiny, tmp_path, signal.SIGUSR2)
    assert checkpoints(tmp_path)[-1].name == "step-000000003.safetensors"
