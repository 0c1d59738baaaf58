"""What Windows, Apple's GPU and a fast card need, tried on a CPU that behaves as they do."""

import os
from types import SimpleNamespace

import pytest
import torch

import reid
from reid.refresh.worker import Worker
from reid.support import files
from reid.training import learner
from reid.training.checkpoints import Checkpoints
from reid.training.workload import counted_lag
from tests.helpers import command, method_of, settings_of, trainer_of
from tests.training.test_trainer import finish


@pytest.mark.parametrize(("refusals", "expected"), [(3, "new"), (999, "old")])
def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch, refusals, expected):
    path, tries, replace = tmp_path / "file", iter(range(refusals, -1, -1)), os.replace
    path.write_text("old")

    def as_windows(*paths):
        if next(tries):
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        replace(*paths)

    monkeypatch.setattr(os, "replace", as_windows)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    try:
        files.write_text(path, "new")
    except reid.UserError as error:
        assert expected == "old" and str(path) in str(error)
    assert path.read_text() == expected and list(tmp_path.iterdir()) == [path]


def test_a_refused_command_leaves_no_folder(tmp_path):
    result = command("cluster", f"features={tmp_path / 'missing.npz'}", f"out={tmp_path / 'out'}")
    assert result.status == 2 and not list(tmp_path.iterdir())


def test_a_step_that_the_host_skips_is_one_that_the_device_skips(tiny, monkeypatch):
    def weights():
        trainer = trainer_of(*tiny, "train.epochs=1", "train.precision=fp16", "optim.name=sgd")
        loss = trainer.criterion
        trainer.criterion = lambda *given: loss(*given) * (torch.nan if trainer.step == 2 else 1)
        finish(trainer)
        return trainer.encoder.state_dict()

    on_the_device = weights()
    monkeypatch.setattr(learner, "SKIPS_ON_THE_HOST", {"cpu"})
    torch.testing.assert_close(weights(), on_the_device, atol=1e-3, rtol=0)


def test_with_one_queue_there_is_no_lag_and_the_wait_counts_as_a_stall(monkeypatch):
    on_mps = SimpleNamespace(device=torch.device("mps"))
    assert counted_lag(settings_of(), method_of("camera_proxy"), on_mps, 1000) == 0
    monkeypatch.setattr(Worker, "takes_turns", True)
    schedule = reid.Schedule(steps=8, every=4, lag=2)
    with reid.Refresher(schedule, int, lambda number, check: number, id) as refresher:
        for step in range(3):
            refresher.advance(step)
        assert refresher.installed == 1 and 1 in refresher.stalls


@pytest.mark.parametrize(
    ("device", "every", "expected"),
    [("cpu", "null", range(1, 13)), ("mps", "null", [5, 10]), ("mps", 4, [4, 8, 12])],
)
def test_a_gpu_saves_checkpoints_by_time_unless_told(
    tmp_path, monkeypatch, device, every, expected
):
    """Each epoch takes a minute."""
    monkeypatch.setattr(Checkpoints, "_write", lambda self, state: None)
    settings, saved, step = settings_of("train.steps=6", f"checkpoint.every={every}"), [], 0
    clock = SimpleNamespace(now=lambda: 10 * step)
    checkpoints = Checkpoints(tmp_path, 1, torch.device(device), clock)
    for step in range(1, 73):
        if checkpoints.due(settings, step):
            checkpoints.save({})
            saved.append(step / 6)
    checkpoints.close()
    assert saved == list(expected)
