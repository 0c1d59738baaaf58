import signal
import subprocess
import sys

import pytest

from reid import UserError
from reid.model.encoder import Encoder
from reid.profiler import advice, trials
from reid.training.budget import GIB
from tests.helpers import read_json, settings_of, succeed


def search(cap, *overrides, sizes=()):
    """On a made-up device, where an image takes 1 GiB, or half that if recomputed."""
    settings = settings_of("train.batch_size=128", *overrides)

    def trial(settings):
        train, images = settings.train, settings.micro_batch(1)
        seconds = train.accumulate * (20 + images) * (1.3 if train.recompute else 1)
        peak = images * GIB // 2 if train.recompute else images * GIB
        return None if images > 200 else trials.Measured(seconds, 0.1, peak)

    return advice.search_settings(
        settings, Encoder(settings.model), 100, 0, list(sizes), cap * GIB, trial
    )


@pytest.mark.parametrize(
    ("cap", "expected", "alters"),
    [
        (200, "accumulate=1 train.recompute=false", ""),
        (100, "accumulate=2 train.recompute=false", ""),
        (40, "accumulate=2 train.recompute=true", ""),
        (20, "accumulate=8", "BatchNorm sees 16 images, not 64"),
    ],
)
def test_it_spends_time_for_memory_before_it_alters_the_learning(cap, expected, alters):
    best = search(cap).best
    assert expected in " ".join(best.overrides())
    assert best.memory_bytes <= cap * GIB
    assert best.alters_learning == alters


def test_a_faster_batch_size_is_offered_but_not_chosen():
    found = search(500, sizes=[192, 256])
    assert found.best.settings.train.batch_size == 128
    assert "a batch of 192" in found.fastest.alters_learning
    assert any(trial.measured is None for trial in found.trials)  # 256 ran out.


def test_an_impossible_cap_is_said():
    with pytest.raises(UserError, match="No setting fits"):
        search(1)


def test_a_trial_that_is_killed_counts_as_out_of_memory():
    assert trials.in_new_process(signal.raise_signal, signal.SIGKILL) is None


def test_the_advised_settings_run_within_the_cap(tiny, tmp_path):
    result = succeed(
        "profiler", *tiny, "profile.batch_sizes=[16]", "profile.memory_gib=3", f"out={tmp_path}"
    )
    profile = read_json(tmp_path / "profile.json")
    assert " ".join(profile["overrides"]) in result.out
    assert "backward ms/image" in result.out
    arguments = [*tiny, *profile["overrides"], f"out={tmp_path / 'run'}"]
    subprocess.run(
        [sys.executable, "-m", "reid.train", *arguments], check=True, capture_output=True
    )
    peak = read_json(tmp_path / "run" / "summary.json")["peak_memory_bytes"]
    assert peak <= profile["best"]["memory_bytes"] <= 3 * GIB
