"""Steps, refreshes and whole commands on a device that obeys a GPU's rules."""

import sys

import pytest
import torch

from reid.graph import scenes
from reid.refresh.worker import Worker
from tests.fake_device import DEVICE, FakeDevice, HostRead, MixedDevices, RefusedByCuda, Remote
from tests.helpers import METHODS, RECENT_METHODS, TINY, fit, read_json, succeed, trainer_of
from tests.marks.test_marks import draw_coats
from tests.tracks.test_mending import draw_clip

SHORT = ["train.epochs=2", "train.steps=2", "graph.backend=torch"]


@pytest.fixture
def worker(monkeypatch):
    work = Worker._run

    def on_the_device(*arguments):
        with FakeDevice():
            return work(*arguments)

    monkeypatch.setattr(Worker, "_run", on_the_device)
    for optimiser in ("adam", "sgd"):
        monkeypatch.setattr(
            sys.modules[f"torch.optim.{optimiser}"],
            "_device_dtype_check_for_fused",
            lambda *_, **__: None,
        )


@pytest.fixture
def card(worker, monkeypatch):
    """Every command takes the device, whatever its `device=`."""
    for module in ("training.run", "cli.options"):
        monkeypatch.setattr(f"reid.{module}.pick_device", lambda *_: DEVICE)
    with FakeDevice():
        yield


@pytest.fixture
def train(worker, monkeypatch, tiny):
    monkeypatch.setattr(scenes, "IMAGES_FOR_A_SCENE", 30)

    def train(*overrides, spoil=None):
        small = [*tiny, *SHORT, "dataset.every=2", *overrides]
        with FakeDevice() as device:
            trainer = trainer_of(*small, device=DEVICE)
            trainer.images.store.keep_on(DEVICE)
            if spoil:
                criterion = trainer.criterion
                trainer.criterion = lambda features, images: spoil(
                    criterion(features, images), features
                )
            device.may_wait = False  # From here on, through installs and replay too.
            with trainer.refresher:
                losses = list(trainer.steps())
        assert isinstance(trainer.memory.rows, Remote) and trainer.refresher.installed == 2
        return [float(loss.inner) for loss in losses], small

    return train


EXTRA = [
    "method.online=true",
    "train.accumulate=2 model.bn_group=4",
    "optim.name=sgd augment.jitter=0.2",
    "method=gsmlp refresh.encode_every=2",
    "method=knn method.temperature=0.07",
    "dataset.cameras=false",
    "method.eps=0.5",
    *(f"method={name} augment.blur=0.5" for name in RECENT_METHODS),
]


@pytest.mark.parametrize("overrides", [f"method={name}" for name in METHODS] + EXTRA)
def test_a_run_stays_on_the_device_and_learns_as_on_the_cpu(train, overrides):
    losses, arguments = train(*overrides.split())
    trainer = trainer_of(*arguments)
    with trainer.refresher:
        assert losses[:2] == pytest.approx([float(loss) for loss in trainer.steps()][:2], rel=1e-3)


def test_a_step_with_a_source_reads_nothing_from_the_device(train, source):
    losses, arguments = train(f"sources=[{source}]")
    trainer = trainer_of(*arguments)
    with trainer.refresher:
        assert losses[:2] == pytest.approx([float(loss) for loss in trainer.steps()][:2], rel=1e-3)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda loss, features: loss * loss.item(), HostRead),
        (lambda loss, features: loss + features[features > 0].sum(), HostRead),
        (lambda loss, features: loss + features.argmax(1).unique().sum(), HostRead),
        (lambda loss, features: loss + features.cpu().sum(), HostRead),
        (lambda loss, features: loss + (features * torch.ones(features.shape)).sum(), MixedDevices),
        (lambda loss, features: loss + features.median(1).values.sum(), RefusedByCuda),
        (lambda loss, features: loss + (features.long() @ features.long().T).sum(), RefusedByCuda),
    ],
)
def test_the_device_catches_a_spoiled_step(train, spoil, error):
    with pytest.raises(error):
        train(spoil=spoil)


def test_a_refresh_on_the_host_with_a_measured_lag(card, tiny, tmp_path):
    more = "refresh.device=cpu", "refresh.measure_lag=true", "dataset.every=2", "train.epochs=3"
    assert fit(tiny, tmp_path, *SHORT, *more)["steps"] == 6
    assert list(read_json(tmp_path / "lags.json")["lags"]) == ["2"]


def test_marks_names_scores_and_questions(card, tmp_path):
    data = draw_coats(tmp_path / "coats", 48)
    named = "train.labels=true", "dataset.labelled=0.5", "dataset.holdout=0.4"
    summary = fit(data, tmp_path / "run", *SHORT, "train.epochs=1", *named)
    assert summary["generations"][0].keys() >= {"marks_share", "vouched"}
    given = f"run={tmp_path / 'run'}", f"out={tmp_path}"
    succeed("evaluate", *given, "marks=true", "rerank=true")
    assert read_json(tmp_path / "metrics.json")["mAP"] > summary["final"]["mAP"]
    succeed("review", *given, "labels=false", "questions=2")
    assert (tmp_path / "review.html").exists()


def test_tracks_are_mended(card, tmp_path):
    fit([*draw_clip(tmp_path), *TINY], tmp_path / "run", *SHORT, "train.epochs=1")
    truth = f"truth={tmp_path / 'truth.txt'}"
    succeed("cluster", f"run={tmp_path / 'run'}", truth, f"out={tmp_path}")
    assert read_json(tmp_path / "summary.json")["idf1"]["renumbered"] == 1
