"""Jobs that stop and start again, models that diverge, and stores that are damaged."""

import os
import shutil
import signal

import numpy as np
import pytest
import torch

import reid
from reid.cli.launch import compose
from reid.model.files import save_model
from reid.support.files import write_json
from reid.support.runs import read_config
from reid.training import run as running
from reid.training.trainer import Trainer
from tests.helpers import command, fit, read_json, succeed


def weights(folder):
    return read_json(folder / "summary.json")["weights_sha256"]


def stopped(*arguments, seed=0):
    """Run the command, with a signal in the sixth step of the job that has this seed."""
    criterion = Trainer.criterion

    def signalling(self, features, images):
        if (self.step, self.settings.seed) == (5, seed):
            signal.raise_signal(signal.SIGTERM)
        return criterion(self, features, images)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "criterion", signalling)
        assert command("train", *arguments).status == 143


def test_the_same_command_goes_on_and_another_is_refused(tiny, run, tmp_path):
    stopped(*tiny, f"out={tmp_path}")
    assert "unfinished run" in command("train", *tiny, "seed=1", f"out={tmp_path}").err
    assert "at step 6" in succeed("train", *tiny, f"out={tmp_path}").out
    assert weights(tmp_path) == weights(run)
    assert "finished already" in succeed("train", *tiny, f"out={tmp_path}").out


def test_the_same_command_goes_on_after_a_release_has_changed_its_defaults(tiny, tmp_path):
    earlier = ["method.k1=20", "method.other_k1=11", "checkpoint.every=1", "dataset.unknown=[]"]
    stopped(*tiny, *earlier, f"out={tmp_path}")
    assert "unfinished run" in command("train", *tiny, f"out={tmp_path}").err
    start = read_json(tmp_path / "start.json")
    for argument in earlier:  # As if they had been the defaults.
        start["settings"]["given"].remove(argument.partition("=")[0])
    write_json(tmp_path / "start.json", start)
    assert "at step 6" in succeed("train", *tiny, f"out={tmp_path}").out
    assert read_config(tmp_path)["method"]["other_k1"] == 11


def test_slurms_job_keeps_its_folder_and_others_get_their_own(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({compose("embed", [])["out"] for _ in range(3)}) == 3
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    stopped(*tiny)
    assert "at step 6" in succeed("train", *tiny).out and len(os.listdir("runs")) == 1


def test_a_stop_before_the_first_step_or_after_the_summary(tiny, run, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    for name, arguments in (("read_splits", [*tiny, f"out={tmp_path}"]), ("write_report", [])):
        with monkeypatch.context() as patch:
            patch.setattr(running, name, interrupt)
            assert command("train", *arguments or [f"resume={tmp_path}"]).status == 130
    succeed("train", f"resume={tmp_path}")
    assert weights(tmp_path) == weights(run) and (tmp_path / "report.html").exists()


@pytest.mark.parametrize("again", ["resume", "repeat", "jobs"])
def test_a_stopped_sweep_goes_on(tiny, run, tmp_path, monkeypatch, again):
    monkeypatch.chdir(tmp_path)
    sweep = ["-m", *tiny, "seed=1,0,2", "out=sw"]
    stopped(*sweep)
    arguments = {"resume": ["resume=sw"], "repeat": sweep, "jobs": ["-m", "resume=sw/0,sw/1"]}
    succeed("train", *arguments[again])
    assert weights(tmp_path / "sw/1") == weights(run)
    assert (tmp_path / "sw/2/summary.json").exists() == (again != "jobs")


def test_a_sweep_resumes_with_its_own_folder_of_settings(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine/method").mkdir(parents=True)
    (tmp_path / "mine/method/own.yaml").write_text("# @package _global_\ndefaults: [knn]")
    succeed("train", "-m", *tiny, "--config-dir", "mine", "method=own", "train.epochs=0", "out=sw")
    assert "trust=true" in command("train", "resume=sw").err
    (tmp_path / "sw/0/summary.json").unlink()
    succeed("train", "resume=sw", "trust=true")
    assert (tmp_path / "sw/0/summary.json").exists()


def test_a_stored_sweep_or_start_runs_no_outside_code_unasked(tmp_path):
    record = "hydra: {runtime: {cwd: .}, overrides: {hydra: [], task: [method._target_=os.X]}}"
    (tmp_path / "multirun.yaml").write_text(record)
    command("train", "method._target_=os.X", f"out={tmp_path / 'job'}")
    for folder in (tmp_path, tmp_path / "job"):
        assert "trust=true" in command("train", f"resume={folder}").err


def test_a_diverged_run_is_not_finished(tiny, tmp_path, monkeypatch):
    criterion = Trainer.criterion
    monkeypatch.setattr(
        Trainer, "criterion", lambda self, *given: criterion(self, *given) / (self.step < 2)
    )
    result = command("train", *tiny, f"out={tmp_path}")
    assert result.status == 2 and "diverged: 10 of 12" in result.err and "fp32" not in result.err
    assert not list(tmp_path.glob("summary.json")) + list(tmp_path.glob("model.*"))
    for name in ("evaluate", "cluster"):  # The second would take an unfinished run's checkpoint.
        result = command(name, f"run={tmp_path}", f"out={tmp_path / name}")
        assert result.status == 2 and "diverged: 10 of 12" in result.err


@pytest.mark.parametrize("name", ["embed", "search", "evaluate", "export", "cluster"])
def test_a_diverged_model_is_not_used(run, market, tmp_path, name):
    model, copy = reid.load(run), shutil.copytree(run, tmp_path / "run")
    with torch.no_grad():
        next(model.backbone.parameters()).fill_(1e38)
    save_model(model, copy / "model.safetensors")
    more = {"embed": [f"images={market}"], "search": [f"gallery={market}"]}.get(name, [])
    result = command(name, f"run={copy}", *more, f"out={tmp_path / 'out'}")
    assert result.status == 2 and "diverged" in result.err


@pytest.mark.parametrize("same_date", [False, True])
def test_a_damaged_store_is_built_again(tiny, run, tmp_path, messages, same_date):
    arguments = [*tiny, f"dataset.cache={tmp_path}"]
    fit(arguments, tmp_path / "first", "train.epochs=0")
    for path in tmp_path.glob("stores/*.uint8"):
        before = path.stat()
        np.memmap(path, mode="r+")[5000:5100] = 0
        if same_date:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fit(arguments, tmp_path / "second")["weights_sha256"] == weights(run)
    assert messages.text.count("built again") == 2


def test_a_full_disk_is_an_error_in_words(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("reid.data.demo.draw_dataset", full)
    result = command("train", f"dataset.cache={tmp_path}", f"out={tmp_path}")
    assert result.status == 2 and "dataset.cache" in result.err
    monkeypatch.setattr("omegaconf.OmegaConf.save", full)
    result = command("train", "-m", "seed=0,1", f"out={tmp_path}")
    assert result.status == 2 and "Free some space" in result.err
