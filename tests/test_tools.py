import runpy
import shutil
import subprocess
import sys

import pytest

from reid.telemetry.journal import Journal
from reid.telemetry.timeline import TRAINING, Span
from tests.helpers import ROOT, read_json


def test_the_gpu_check_runs_all_its_logic_on_a_cpu(tmp_path):
    command = [sys.executable, ROOT / "tools" / "gpu_check.py", "--device", "cpu", "--tiny"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = read_json(tmp_path / "gpu_check.json")
    assert "passed" in found["tests"] and found["search"]["backend"] in ("faiss-cpu", "torch")
    for way in ("conventional", "blocking", "async"):
        assert found[way]["images_per_second"] > 0 and 0 < found[way]["busy_share"] <= 1
    assert found["refresh_248"]["seconds"] > 0 and found["bare_loops"]["training_over_bare"] > 0


def test_the_accuracy_plot_leaves_evaluation_out_of_its_times(run, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    for name, scores in {"quick": {12: 0.4, 24: 0.6}, "slow": {22: 0.2, 44: 0.3}}.items():
        journal = Journal(shutil.copytree(run, tmp_path / name))
        journal.rewind({})
        for time, score in scores.items():
            journal.record("scores", time, time, {"mAP": score})
            journal.add_spans([Span(TRAINING, "evaluation", time - 2, 2)])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["plot_accuracy", "quick", "slow"])
    runpy.run_path(ROOT / "tools" / "plot_accuracy.py", run_name="__main__")
    assert "It has 30.0 by 10 s: 0.25 ×" in capsys.readouterr().out
    assert (tmp_path / "accuracy.png").read_bytes().startswith(b"\x89PNG")
