"""The measured lag, under a clock that only the test moves."""

import functools
import math
import re
import shutil
import threading
from concurrent.futures import wait

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import reid
from reid.methods.camera_proxy import CameraProxy
from reid.refresh.pace import Pace, Timing
from reid.support.devices import CPU
from reid.support.runs import read_config
from reid.telemetry.diagnosis import diagnose
from reid.training import trainer as training
from reid.training import workload
from reid.training.distributed import World
from reid.training.lags import Lags
from tests.helpers import fit, read_json, settings_of, trainer_of
from tests.training.test_resume import checkpoints, stop_at
from tests.training.test_trainer import finish

MEASURED = [
    *("refresh.measure_lag=true", "train.steps=6", "train.epochs=5"),
    *("dataset.every=2", "model.backbone=micro", "train.batch_size=8"),
]


class Machine:
    """A simulated clock, which lets the worker go whenever it passes the end of a build.

    A step takes one tick. A build takes `cost(generation)` ticks alone, and goes at `speed` beside
    training.
    """

    def __init__(self, cost, speed=1.0):
        self.cost, self.speed, self.now = cost, speed, 0.0
        self.stalls, self.left, self.end = {}, 0.0, threading.Event()

    def run(self, refresher):
        """Take over a refresher's worker."""
        self.refresher, worker = refresher, refresher._worker
        submit = worker.submit

        def held_back(job, request):
            self.left, end = self.cost(refresher.installed), threading.Event()
            self.end = end

            def when_let_go(request):
                while not end.wait(0.01):
                    worker.check()
                return job(request)

            return submit(when_let_go, request)

        def stall(future, poll):
            self.stalls[refresher.installed] = self.left
            self.tick(self.left, 1)

        worker.submit, worker.wait = held_back, stall

    def tick(self, length=1, speed=None):
        speed, then = self.speed if speed is None else speed, self.now + length
        if self.refresher.pending and not self.end.is_set():
            if self.left <= length * speed + 1e-9:
                self.now, self.left = min(then, self.now + self.left / speed), 0
                self.end.set()
                wait([self.refresher._future])
            else:
                self.left -= length * speed
        self.now = then


cached_settings = functools.cache(settings_of)


def simulate(cost, speed=1.0, *arguments, pause=0, raised_speed=None):
    """50 epochs of 100 steps, from a first lag of 27. Returns the lags and the stalls."""
    usual = ["train.epochs=50", "train.steps=100", "refresh.lag=27", "refresh.measure_lag=true"]
    config = cached_settings(*usual, *arguments)
    schedule, machine = config.schedule(), Machine(cost, speed)

    def raise_priority():
        possible = raised_speed not in (None, machine.speed)
        machine.speed = raised_speed if possible else machine.speed
        return possible

    lags = Lags(config, schedule, World(), CPU, raise_priority)
    pace = Pace(lags.measured, lambda: machine.now)
    with reid.Refresher(schedule, int, lambda n, check: n, id, pace=pace) as refresher:
        machine.run(refresher)
        for step in range(schedule.steps):
            refresher.advance(step)
            machine.tick(1 + pause if step % 25 == 20 else 1)
    numbers = range(schedule.generations)
    return [schedule.lag_of(n) for n in numbers], [machine.stalls[n] for n in numbers]


@settings(max_examples=10)
@given(cost=st.floats(5, 90), doubles_at=st.integers(3, 48), speed=st.sampled_from([1, 1, 0.5]))
@example(cost=5, doubles_at=25, speed=1)
@example(cost=45, doubles_at=25, speed=1)
@example(cost=90, doubles_at=25, speed=1)
def test_the_lag_hides_a_refresh_and_is_not_much_longer(cost, doubles_at, speed):
    """`cost` is the steps that a refresh lasts beside training. It doubles if that still fits."""
    costs = [cost * (2 if n >= doubles_at and cost <= 45 else 1) for n in range(50)]
    lags, stalls = simulate(lambda n: speed * costs[n], speed)
    assert sum(stalls[2:]) <= 0.01 * 4800
    assert all(lags[n] <= 1.5 * math.ceil(costs[n]) for n in range(2, 50))
    assert speed < 1 or not any(stalls[n] for n in range(2, 50) if n != doubles_at)


def test_the_lag_comes_down_again_and_passes_over_pauses():
    lags, stalls = simulate(lambda n: 60 if n < 10 else 10)
    assert lags[9:13] == [84, 84, 14, 14] and not any(stalls[2:])
    assert simulate(lambda n: 20, pause=500)[0][2:] == [28] * 48


def test_each_kind_of_refresh_has_its_own_lag():
    lags, stalls = simulate(lambda n: 5 if n % 3 else 50, 1, "refresh.encode_every=3")
    assert lags[4:10] == [7, 7, 70, 7, 7, 70] and not any(stalls[4:])


def test_if_no_lag_is_enough_the_run_says_once_what_to_set(messages):
    assert simulate(lambda n: 150)[0][2:] == [100] * 48
    assert messages.text.count("refresh.every=210") == 1
    messages.clear()
    assert not any(simulate(lambda n: 150, 1, "refresh.every=210", "train.steps=210")[1][2:])
    assert not messages.text


@pytest.mark.parametrize("speed", [0, 0.1])
@pytest.mark.parametrize("cost", [8, 20, 50])
def test_the_lag_holds_when_the_worker_starves_and_the_run_says_what_it_loses(
    cost, speed, messages
):
    lags, stalls = simulate(lambda n: cost, speed)
    assert set(lags[5:]) <= {int(1.4 * cost), int(1.4 * (cost + 1))}  # Rounding may add a step.
    (warning,) = messages.messages
    seconds, share = re.search(r"waited ([\d.]+) s .* or (\d+)%", warning).groups()
    assert float(seconds) == pytest.approx(stalls[-1], abs=0.2)
    assert int(share) == pytest.approx(100 * stalls[-1] / (100 + stalls[-1]), abs=1)
    assert f"keeps {speed:.0%} of its speed" in warning


@pytest.mark.parametrize("speed", [0, 0.1])
def test_a_starving_worker_gets_a_higher_priority_and_is_hidden_again(speed, messages):
    lags, stalls = simulate(lambda n: 20, speed, raised_speed=0.5)
    assert lags[5:] == [56] * 45 and not any(stalls[4:])
    assert [record.levelname for record in messages.records] == ["INFO"]


@settings(max_examples=15)
@given(cost=st.integers(43, 95))
@example(cost=72)  # Taken for starving, this would get the same lag again.
def test_a_cost_that_rises_twice_is_not_taken_for_starving_for_long(cost):
    assert not any(simulate(lambda n: 30 if n < 2 else cost)[1][6:])


def test_starving_is_found_even_if_the_first_lag_is_a_whole_epoch(messages):
    assert simulate(lambda n: 20, 0, "refresh.lag=100")[0][4:] == [28] * 46
    assert "keeps 0%" in messages.text and "Start again" not in messages.text


@pytest.mark.parametrize("cost", [50, 150])
def test_a_run_with_a_fixed_lag_names_the_setting_that_would_have_hidden_its_stall(cost, messages):
    fixed = "refresh.measure_lag=false"
    lags, stalls = simulate(lambda n: cost, 1, fixed)
    assert set(lags[1:]) == {27} and all(stalls)
    (warning,) = messages.messages
    cure = re.findall(r"refresh\.\w+=\d+", warning)
    messages.clear()
    assert not any(simulate(lambda n: cost, 1, fixed, *cure)[1][1:]) and not messages.text


def control_the_clock(patch, cost):
    """Every trainer from now on runs on a machine of its own."""
    start, learn = training.Trainer.__init__, training.Trainer.learn

    def starting(self, *arguments, **named):
        machine = self.machine = Machine(cost)
        patch.setattr(training, "Pace", lambda measured: Pace(measured, lambda: machine.now))
        start(self, *arguments, **named)
        machine.run(self.refresher)

    def ticking(self, batch):
        self.machine.tick()
        return learn(self, batch)

    patch.setattr(training.Trainer, "__init__", starting)
    patch.setattr(training.Trainer, "learn", ticking)


def lags_of(summary):
    return [g["installed_step"] - g["requested_step"] for g in summary["generations"]]


def test_a_resume_ends_with_the_same_weights(tiny, tmp_path, monkeypatch):
    costs = [1, 1, 4, 2, 2]
    control_the_clock(monkeypatch, lambda n: costs[n])
    arguments = [*tiny, *MEASURED, "checkpoint.keep=9"]
    whole = fit(arguments, tmp_path / "whole")
    assert lags_of(whole)[2:] == [1, 5, 2]
    assert read_json(tmp_path / "whole" / "lags.json")["lags"] == {"2": 1, "3": 5, "4": 2}
    stop_at(15, arguments, tmp_path / "stopped")  # With a refresh in flight.
    assert reid.fit(f"resume={tmp_path / 'stopped'}")["weights_sha256"] == whole["weights_sha256"]

    # After a kill, steps are taken again. They keep their lags, however fast the machine is now.
    killed = shutil.copytree(tmp_path / "whole", tmp_path / "killed")
    costs[:] = [3] * 5
    for path in (killed / "summary.json", *checkpoints(killed)[1:]):
        path.unlink()
    assert reid.fit(f"resume={killed}")["weights_sha256"] == whole["weights_sha256"]
    assert fit(arguments, tmp_path / "other")["weights_sha256"] != whole["weights_sha256"]


def test_a_run_that_stalls_ends_by_naming_the_lag_that_would_have_hidden_it(tiny, monkeypatch):
    control_the_clock(monkeypatch, lambda n: 3)
    trainer = trainer_of(*tiny, "train.steps=6", "refresh.lag=1")
    finish(trainer)
    lanes = {"training": {"forward": 18, "stall": 4}}
    assert "refresh.lag=4 " in diagnose(lanes, "async", 1, 6, {}, trainer.lags.cure).sentence


def test_on_apples_gpu_the_cure_is_never_a_longer_lag():
    config = cached_settings()
    lags = Lags(config, config.schedule(), World(), torch.device("mps"), lambda: False)
    lags.measured(1, Timing(beside=100, waited=50, step=1, step_alone=1))
    assert "Raise refresh.every" in lags.cure and "refresh.lag" not in lags.cure


@pytest.mark.parametrize(
    ("arguments", "device", "expected"),
    [
        ("", "cuda", True),
        ("+experiment=cap", "cuda", True),
        ("refresh.lag=9 refresh.measure_lag=true", "cuda", True),
        ("", "cpu", False),
        ("", "mps", False),
        ("deterministic=true", "cuda", False),
        ("refresh.lag=9", "cuda", False),
        ("refresh.mode=blocking", "cuda", False),
    ],
)
def test_only_a_free_lag_on_cuda_is_measured(arguments, device, expected):
    assert settings_of(*arguments.split()).measures_lag(torch.device(device)) == expected


def test_the_counted_lag_counts_a_second_search(tiny, run, monkeypatch):
    # Let encoding an image cost as much as searching for it. A step of 16 images then costs 48
    # times that, so that one pass over the 144 images is worth three steps.
    search = 2 * 128 * 144
    monkeypatch.setattr(workload, "work_of", lambda encoder: workload.Work(0, search, 0))
    trainers = [trainer_of(*tiny, "train.steps=99", f"method={m}") for m in ("mmcl", "gsmlp")]
    assert [trainer.schedule.lag for trainer in trainers] == [int(1.2 * 2 * 3), int(1.2 * 3 * 3)]
    assert read_config(run)["refresh"]["measure_lag"] is False and not (run / "lags.json").exists()


def test_the_counted_lag_has_room_for_the_cost_that_a_method_states(tiny, monkeypatch):
    def lag(stated):
        monkeypatch.setattr(CameraProxy, "build_steps", stated, raising=False)
        return trainer_of(*tiny, "train.steps=99").schedule.lag

    assert lag(25) == lag(0) + 30 and lag(500) == 99
    with pytest.raises(reid.UserError, match="build_steps"):
        lag(-1)
