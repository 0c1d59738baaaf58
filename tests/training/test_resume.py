import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest
import safetensors.torch
from filelock import FileLock
from PIL import Image

import reid
from reid import UserError
from reid.telemetry.journal import read_lines
from reid.training.build import Builder
from reid.training.signals import Interrupted
from reid.training.trainer import Trainer
from tests.helpers import ROOT, command, fit, read_json


def stop_at(step, arguments, out, number=signal.SIGTERM):
    """Send a signal during the step that brings the count to `step`."""
    criterion = Trainer.criterion

    def signalling(self, features, images):
        if self.step == step - 1:
            signal.raise_signal(number)
        return criterion(self, features, images)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted) as stop:
        patch.setattr(Trainer, "criterion", signalling)
        fit(arguments, out)
    assert stop.value.status == 128 + number


def checkpoints(out):
    return sorted((out / "checkpoints").iterdir())


def step_losses(out):
    lines = read_lines(out / "metrics.jsonl")
    return [(line["step"], line["loss"]) for line in lines if line["kind"] == "step"]


def resumes_as(run, out, *more):
    """Whether a resume of `out` ends with the weights of the finished `run`."""
    found = reid.fit(f"resume={out}", *more)
    return found["weights_sha256"] == read_json(run / "summary.json")["weights_sha256"]


@pytest.fixture(scope="module")
def stopped(tiny, tmp_path_factory):
    """A run with checkpoints at steps 4 and 6. Do not change it."""
    out = tmp_path_factory.mktemp("stopped")
    stop_at(6, tiny, out)
    return out


@pytest.fixture(scope="module")
def run_with_lag_2(tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("lagged")
    fit(tiny, out, "refresh.lag=2")
    return out


@pytest.fixture(
    scope="module",
    params=["", "method=gsmlp refresh.encode_every=2 optim.name=sgd refresh.lag=4"],
)
def unbroken(request, tiny, tmp_path_factory):
    arguments = [*tiny, *request.param.split(), "log.every=1"]
    out = tmp_path_factory.mktemp("whole")
    return arguments, out, fit(arguments, out)


@pytest.mark.parametrize("step", [1, 3, 4, 7, 12])
def test_a_resumed_run_ends_as_an_unbroken_one(unbroken, tmp_path, step):
    arguments, whole, expected = unbroken
    stop_at(step, arguments, tmp_path / "broken", signal.SIGINT if step % 2 else signal.SIGTERM)
    assert checkpoints(tmp_path / "broken")[-1].name == f"step-{step:09}.safetensors"
    found = reid.fit(f"resume={tmp_path / 'broken'}")
    assert found["weights_sha256"] == expected["weights_sha256"]
    assert found["final"] == expected["final"]
    assert [g["installed_step"] for g in found["generations"]] == [0, 4, 8]
    assert step_losses(tmp_path / "broken") == step_losses(whole)


@pytest.mark.parametrize("generation", [0, 1])
def test_a_signal_during_a_stall_saves_without_waiting_for_the_refresh(
    tiny, run_with_lag_2, tmp_path, generation
):
    build = Builder.__call__

    def never_ending(self, request, check):
        if request.generation == generation:
            os.kill(os.getpid(), signal.SIGTERM)
            while True:
                check()
        return build(self, request, check)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Builder, "__call__", never_ending)
        fit(tiny, tmp_path, "refresh.mode=blocking", "refresh.lag=2")
    assert len(checkpoints(tmp_path)) == 1
    assert resumes_as(run_with_lag_2, tmp_path)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:1000], lambda data: data[:-9] + b"x" + data[-8:], lambda data: b""],
    ids=["cut short", "a changed byte", "empty"],
)
def test_a_damaged_newest_checkpoint_leaves_the_previous_one(
    stopped, run, tmp_path, damage, messages
):
    out = shutil.copytree(stopped, tmp_path / "run")
    newest = checkpoints(out)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    assert resumes_as(run, out)
    assert "is damaged" in messages.text and "at step 4" in messages.text


def test_a_full_disk_leaves_the_previous_checkpoint(tiny, run, tmp_path, messages):
    write, writers = safetensors.torch.save_file, set()

    def filling_up(tensors, path, header):
        write(tensors, path, header)
        if "step-" in path.name:
            writers.add(threading.current_thread().name)
            if "000000004" not in path.name:
                os.truncate(path, 100)
                raise safetensors.SafetensorError("I/O error: No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(safetensors.torch, "save_file", filling_up)
        stop_at(10, [*tiny, "checkpoint.keep=1"], tmp_path)
    assert [path.name for path in checkpoints(tmp_path)] == ["step-000000004.safetensors"]
    assert "No space left" in messages.text and writers == {"reid-checkpoint_0"}
    assert resumes_as(run, tmp_path)


def test_a_finished_run_is_left_alone(tiny, run):
    before = {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*")}
    assert command("train", f"resume={run}").status == 0
    with pytest.raises(UserError, match="holds a finished run"):
        fit(tiny, run)
    assert command("cluster", f"run={run}", f"out={run}").status == 2
    assert before == {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*")}


def test_two_processes_cannot_share_a_folder(tiny, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="Another process"):
        fit(tiny, tmp_path)


def test_a_resume_is_refused_with_the_difference_but_data_may_move(tiny, market, run, tmp_path):
    data, out = shutil.copytree(market, tmp_path / "data"), tmp_path / "run"
    stop_at(5, [*tiny, f"dataset.root={data}"], out)
    with pytest.raises(UserError, match="resume="):
        fit(tiny, out)
    for change, words in [
        ("model=resnet18", r"model\.backbone: was tiny, is now resnet18"),
        ("method.eps=0.3", r"method\.eps: was None, is now 0\.3"),
        ("method=knn", r"method\._target_"),
        ("+experiment=cpu", r"model\.backbone"),
    ]:
        with pytest.raises(UserError, match=words):
            reid.fit(f"resume={out}", change)
    first = next(data.glob("bounding_box_train/*"))
    Image.new("RGB", (32, 64)).save(first)
    with pytest.raises(UserError, match=r"data\.pixels"):
        reid.fit(f"resume={out}")
    first.unlink()
    with pytest.raises(UserError, match=r"data\.images: was 144, is now 143"):
        reid.fit(f"resume={out}")
    assert resumes_as(run, out, *tiny)  # All the arguments again, with the data elsewhere.


def test_a_stored_method_from_outside_is_not_imported_unasked(run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "summary.json").unlink()
    (tmp_path / "outsider.py").write_text(
        "from reid.methods.camera_proxy import CameraProxy as Method\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    config = copy / "config.yaml"
    config.write_text(
        config.read_text().replace("reid.methods.camera_proxy.CameraProxy", "outsider.Method")
    )
    for name, key in (("train", "resume"), ("cluster", "run")):
        result = command(name, f"{key}={copy}")
        assert result.status == 2 and "trust=true" in result.err
    assert reid.load(copy).dim == 128 and "outsider" not in sys.modules
    assert command("train", f"resume={copy}", "trust=true").status == 0


def test_sigkill_at_random_moments(tiny):
    tool = [sys.executable, ROOT / "tools" / "kill_and_resume.py", "--kills", "2"]
    done = subprocess.run(
        [*tool, *tiny, "train.epochs=6", "checkpoint.every=0.5"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "Kill 2" in done.stdout, done.stdout + done.stderr
