"""The real stream code, against a checker of event order."""

from unittest import mock

import pytest
import torch

from reid.refresh import streams
from reid.refresh.refresher import Refresher
from reid.refresh.worker import Worker
from reid.telemetry.timeline import Timeline
from reid.training import trainer as trainer_module
from reid.training.checkpoints import Checkpoints
from tests.fake_streams import CUDA, Checker
from tests.helpers import trainer_of

# (the stream that waits, for what) → (the stream that it races with once that wait is gone)
WAITS = {
    ("refresh", "event"): "training",
    ("training", "event"): "refresh",
    ("writer", "event"): "training",
    ("training", "stream"): "default",
    ("default", "stream"): "training",
}


def train_under_checker(monkeypatch, tmp_path, arguments, removed=None, raises_priority=False):
    def on_cuda(*arguments, **options):
        return Refresher(*arguments, **{**options, "device": CUDA, "build_device": CUDA})

    checker = Checker(monkeypatch, removed)
    checker.names[streams.HIGH] = iter(["training", "urgent refresh"])
    monkeypatch.setattr(trainer_module, "Refresher", on_cuda)
    with checker.running_on(checker.default):
        trainer = trainer_of(*arguments, "train.steps=2", "train.batch_size=8", "dataset.every=3")
        checkpoints = Checkpoints(tmp_path, 1, CUDA, Timeline())
        with streams.urgent_stream(CUDA), trainer.refresher:
            for _ in trainer.steps():
                if trainer.step == 1 and raises_priority:
                    assert [trainer.refresher.raise_priority() for _ in range(2)] == [True, False]
                if trainer.step == 4:
                    checkpoints.save(trainer.state())
        checkpoints.close()
        trainer.encoder.neck.weight.sum()  # As a caller may, back on the default stream.
    return checker


@pytest.mark.parametrize(
    "method", [["method=camera_proxy"], ["method=gsmlp", "refresh.encode_every=2"]]
)
def test_training_has_no_race(monkeypatch, tmp_path, tiny, method):
    checker = train_under_checker(monkeypatch, tmp_path, tiny + method)
    assert checker.races == []
    # A worker's stream also waits as it starts, which only a second card needs; see below.
    assert checker.waits == {*WAITS, ("refresh", "stream"), ("writer", "stream")}


def test_a_worker_moves_to_an_urgent_stream_without_a_race(monkeypatch, tmp_path, tiny):
    arguments = [*tiny, "refresh.lag=1"]
    checker = train_under_checker(monkeypatch, tmp_path, arguments, raises_priority=True)
    assert checker.races == [] and ("urgent refresh", "event") in checker.waits


@pytest.mark.parametrize("wait", WAITS)
def test_the_checker_catches_the_removal_of_each_wait(monkeypatch, tmp_path, tiny, wait):
    checker = train_under_checker(monkeypatch, tmp_path, tiny, wait)
    waiting_stream, _ = wait
    assert (WAITS[wait], waiting_stream) in {(race.earlier, race.later) for race in checker.races}


@pytest.mark.parametrize("removed", [None, ("second", "stream")])
def test_a_second_card_waits_for_what_was_put_on_it(monkeypatch, removed):
    checker = Checker(monkeypatch, removed)
    checker.names[streams.LOW] = iter(["refresh", "second"])
    with checker.running_on(checker.default):
        weights = torch.ones(3)
        worker = Worker("test", CUDA, 1, torch.device("cuda", 1))
        worker.submit(lambda _: weights.sum(), None).result()
        worker.close()
    assert bool(checker.races) == bool(removed)


def test_what_crosses_is_kept_from_the_allocator(monkeypatch):
    checker = Checker(monkeypatch)
    ours = mock.Mock(torch.Tensor, device=CUDA)
    hosts = mock.Mock(torch.Tensor, device=torch.device("cpu"))
    streams.receive(streams.publish({"a": [ours], "b": hosts}, CUDA), CUDA)
    ours.record_stream.assert_called_once_with(checker.default)
    hosts.record_stream.assert_not_called()
