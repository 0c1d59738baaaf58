"""On a CPU, training and the worker halve the threads while both have work."""

import pytest
import torch

import reid
from reid.support.devices import thread_count
from reid.training.build import Builder
from reid.training.trainer import Trainer
from tests.helpers import fit, trainer_of
from tests.training.test_resume import stop_at
from tests.training.test_trainer import finish

LONG = ["train.steps=8", "train.epochs=2"]  # A refresh of the tiny set lasts four steps.


@pytest.mark.parametrize(
    ("more", "steps", "builds"),
    [
        (["refresh.lag=null"], "3333222233333333", "31"),
        (["refresh.lag=6"], "3322223333333333", "31"),
        (["refresh.lag=2"], "3" * 16, "33"),  # Too short to hide it.
        (["refresh.lag=null", "refresh.warmup=1"], "3" * 16, "33"),
        (["refresh.lag=null", "refresh.threads=2"], "3" * 16, "22"),
    ],
)
def test_who_has_how_many_threads(tiny, monkeypatch, more, steps, builds):
    """Each digit is the thread count of one step, or of one build."""
    seen = {Trainer: "", Builder: ""}

    def watch(kind, name):
        original = getattr(kind, name)

        def counting(*arguments):
            seen[kind] += str(torch.get_num_threads())
            return original(*arguments)

        monkeypatch.setattr(kind, name, counting)

    watch(Trainer, "criterion")
    watch(Builder, "table")
    with thread_count(3):
        finish(trainer_of(*tiny, *LONG, *more))
        assert torch.get_num_threads() == 3
    assert seen == {Trainer: steps, Builder: builds}


def test_async_blocking_and_resumed_runs_share_alike(tiny, tmp_path):
    arguments = [*tiny, *LONG, "threads=2", "refresh.lag=5"]
    expected = fit(arguments, tmp_path / "blocking", "refresh.mode=blocking")
    stop_at(5, arguments, tmp_path / "async")
    assert reid.fit(f"resume={tmp_path / 'async'}")["weights_sha256"] == expected["weights_sha256"]
