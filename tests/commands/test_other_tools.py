"""Sweepers, launchers and trackers, each for real and on this computer alone."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from reid.telemetry import trackers
from reid.telemetry.diagnosis import diagnose
from tests.helpers import command, fit, read_json, succeed


def test_optuna_finds_its_best_trial_on_validation_identities(tiny, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    sweeper = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=1"]
    space = "optim.lr=interval(0.0001,0.01)", "hydra.sweeper.direction=maximize"
    succeed("train", "-m", *tiny, "train.epochs=1", *sweeper, *space, f"out={tmp_path}")
    scores = [read_json(tmp_path / str(job) / "summary.json")["final"] for job in range(3)]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"]
    assert best == max(score["mAP"] for score in scores)
    assert yaml.safe_load((tmp_path / "0/config.yaml").read_text())["dataset"]["validation"]


def test_submitit_runs_a_job(tiny, run, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    launcher = ["-m", "hydra/launcher=submitit_local", f"out={tmp_path}"]
    subprocess.run([sys.executable, "-m", "reid", "train", *launcher, *tiny], check=True)
    assert (
        read_json(tmp_path / "0/summary.json")["final"] == read_json(run / "summary.json")["final"]
    )


def test_mlflow_gets_the_settings_and_the_scores(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    mlflow = pytest.importorskip("mlflow")
    summary = fit(tiny, tmp_path, "log.mlflow=true")
    client = mlflow.MlflowClient((tmp_path / "mlruns").as_uri())
    found = client.get_run(read_json(tmp_path / "trackers.json")["mlflow"])
    assert (found.info.status, found.data.params["train.batch_size"]) == ("FINISHED", "16")
    assert found.data.metrics["scores/mAP"] == summary["final"]["mAP"]


def test_wandb_gets_them_offline(tiny, tmp_path, monkeypatch):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    summary = fit(tiny, tmp_path, "log.wandb=true")
    wandb.teardown()
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    for text in ("scores/mAP", repr(summary["final"]["mAP"]), "batch_size"):
        assert text.encode() in log.read_bytes()


def test_a_tracker_that_fails_does_not_end_the_run(tiny, tmp_path, monkeypatch, messages):
    monkeypatch.setattr(trackers.TensorBoard, "log", lambda *arguments: 1 / 0)
    assert fit(tiny, tmp_path, "log.tensorboard=true")["steps"] == 12
    assert messages.text.count("tensorboard failed") == 1
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert '".[wandb]"' in command("train", *tiny, "log.wandb=true", f"out={tmp_path / 'b'}").err


def test_the_console_script():
    script = Path(sys.executable).with_name("reid")
    start = [script] if script.exists() else [sys.executable, "-m", "reid"]
    listed, helped, wrong = (
        subprocess.run([*start, *arguments], capture_output=True, text=True)
        for arguments in ([], ["embed", "--help"], ["learn"])
    )
    assert "evaluate" in listed.stdout and "images: null" in helped.stdout
    assert wrong.returncode == 2 and "Use one of: app, train" in wrong.stderr


def test_evaluate_scores_an_untrained_model(tiny, run, tmp_path):
    initial = fit(tiny, tmp_path / "run", "eval.initial=true", "train.epochs=0")["initial"]
    succeed("evaluate", *tiny, f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["mAP"] == pytest.approx(initial["mAP"])
    assert command("evaluate", f"run={run}", "model=tiny").status == 2


def test_advice_leaves_out_what_is_set():
    lanes = {"training": {"forward": 1, "evaluation": 9}}
    sentence = diagnose(lanes, "async", 1, 2, {"eval.every": 1, "eval.initial": False}).sentence
    assert sentence.endswith("Raise eval.every.")
