"""Causes are planted on a clock that only the tests move, so no result depends on real time."""

import itertools
import sys
import threading
import time
from types import SimpleNamespace

import pytest
import torch

from reid.data.store import ImageStore
from reid.model.encoder import Encoder
from reid.profiler import layers
from reid.refresh.worker import Worker
from reid.telemetry import timeline
from reid.telemetry.diagnosis import diagnose
from reid.telemetry.journal import read_spans
from tests.helpers import fit, read_json, settings_of


@pytest.fixture
def slow_down(monkeypatch):
    """Makes each call of a function take 1,000 seconds by the clock, which dwarfs all else."""
    clock = SimpleNamespace(added=0.0)
    clock.perf_counter = lambda: time.perf_counter() + clock.added
    monkeypatch.setattr(timeline, "time", clock)
    monkeypatch.setattr(layers, "time", clock)

    def plant(owner, name):
        original = getattr(owner, name)

        def slow(*arguments, **options):
            if threading.current_thread() is threading.main_thread():
                clock.added += 1000
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, slow)

    return plant


@pytest.mark.parametrize(
    ("owner", "name", "mode", "cause", "cure"),
    [
        (ImageStore, "read", "async", "images", "dataset.cache"),
        (Worker, "wait", "async", "refresh", "Raise refresh.lag from 2"),
        (Worker, "wait", "blocking", "refresh", "refresh.mode=async"),
        (Encoder, "forward", "async", "model", "reid.profiler"),
    ],
)
def test_the_diagnosis_names_the_planted_cause(
    tiny, tmp_path, slow_down, messages, owner, name, mode, cause, cure
):
    slow_down(owner, name)
    summary = fit(
        tiny, tmp_path, "train.epochs=6", f"refresh.mode={mode}", "refresh.lag=2", "dataset.every=2"
    )
    assert summary["diagnosis"]["cause"] == cause
    assert cure in summary["diagnosis"]["sentence"]
    assert summary["diagnosis"]["sentence"] in messages.text


@pytest.mark.parametrize(
    ("span", "settings", "cure"),
    [
        ("evaluation", {"eval.every": 1, "eval.initial": False}, "Raise eval.every."),
        ("evaluation", {"eval.every": 0, "eval.initial": True}, "Set eval.initial=false."),
        ("evaluation", {"eval.every": 0, "eval.initial": False}, "More train.epochs dilute it."),
        ("stall", {"graph.search": "exact"}, "refresh.lag, or set graph.search=approximate."),
        ("stall", {"graph.search": "approximate"}, "Raise refresh.every and refresh.lag."),
    ],
)
def test_no_cure_names_what_is_set_already(span, settings, cure):
    seconds = {"training": {"forward": 1, span: 9}, "refresh": {"search": 2, "encode": 1}}
    assert diagnose(seconds, "async", 4, 4, settings).sentence.endswith(cure)


@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_the_profiler_names_the_planted_layer(slow_down, phase):
    encoder, work = Encoder(settings_of().model), SimpleNamespace(do=lambda *_: None)
    slow_down(work, "do")
    layer = encoder.backbone.layer2[0].bn1
    forward = layer.forward

    def slow(x):
        y = forward(x)
        if phase == "forward":
            work.do()
        else:
            y.grad_fn.register_hook(work.do)
        return y

    layer.forward = slow
    profile = layers.profile_layers(encoder, torch.randn(4, 3, 64, 32), torch.float32, 1)
    assert layers.slowest(profile) == {
        "layer": "backbone.layer2.0.bn1",
        "share": pytest.approx(1, abs=0.01),
    }
    assert sum(row[f"{phase}_ms"] for row in profile["layers"]) == pytest.approx(
        profile["whole"][f"{phase}_ms"], rel=0.01
    )
    (first,) = (row for row in profile["layers"] if row["layer"] == "backbone.conv1")
    assert first["activation_mib_per_image"] == 3 * 64 * 32 * 4 / 2**20  # It keeps its input.


def test_the_training_lane_adds_up_to_its_wall_time(tiny, tmp_path, monkeypatch):
    """Each call on the training thread is one tick of the clock: no work escapes the spans."""
    ticks = SimpleNamespace(count=0)

    def tick(frame, event, argument):
        ticks.count += 1

    monkeypatch.setattr(timeline, "time", SimpleNamespace(perf_counter=lambda: ticks.count / 1e6))
    sys.setprofile(tick)
    try:
        summary = fit(tiny, tmp_path, "eval.every=1", "eval.initial=true")
    finally:
        sys.setprofile(None)
    assert sum(summary["lanes"]["training"].values()) == pytest.approx(
        summary["seconds"]["total"], rel=0.02
    )
    spans = sorted((s for s in read_spans(tmp_path) if s.lane == "training"), key=lambda s: s.start)
    assert all(a.start + a.seconds <= b.start + 1e-5 for a, b in itertools.pairwise(spans))


def test_the_trace_has_both_lanes(run):
    events = read_json(run / "trace.json")["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    found = {(lanes[event["tid"]], event["name"]) for event in events if event["ph"] == "X"}
    for name in ("decode", "batch", "forward", "backward", "optimiser", "stall"):
        assert ("training", name) in found
    for name in ("encode", "search", "graph"):
        assert ("refresh", name) in found
    assert ("writer", "write") in found


def test_cuda_spans_are_read_only_once_the_card_has_passed_them(monkeypatch):
    card = SimpleNamespace(queued=0, passed=0)

    class Event:  # It has no `synchronize`, so a wait would fail the test.
        def __init__(self, enable_timing):
            card.queued += 1
            self.at = card.queued

        def query(self):
            return self.at <= card.passed

        def elapsed_time(self, later):
            assert later.query()
            return 500 * (later.at - self.at)

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(
        torch.cuda,
        "current_stream",
        lambda device: SimpleNamespace(record_event=lambda event: event),
    )
    line = timeline.Timeline()
    for name in "ab":
        with line.span(name, device=torch.device("cuda", 0)):
            pass
    assert line.drain() == []
    card.passed = 3
    (first,) = line.drain()
    card.passed = 4
    (second,) = line.drain()
    assert (first.seconds, second.name, second.start - first.start) == (0.5, "b", pytest.approx(1))


def test_tensorboard_gets_the_scalars(tiny, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    summary = fit(tiny, tmp_path, "log.tensorboard=true")
    events = reader.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert events.Scalars("scores/mAP")[-1].value == pytest.approx(summary["final"]["mAP"])
    assert events.Scalars("step/loss")
