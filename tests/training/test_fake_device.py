"""Every method's step and refresh on a device that punishes host reads and mixed devices."""

import sys

import pytest
import torch

from reid.graph import scenes
from reid.training.build import Builder
from tests.fake_device import DEVICE, FakeDevice, HostRead, MixedDevices, Remote
from tests.helpers import METHODS, trainer_of


@pytest.fixture
def train(monkeypatch, tiny):
    build = Builder.__call__

    def build_on_the_device(*arguments):
        with FakeDevice():
            return build(*arguments)

    monkeypatch.setattr(Builder, "__call__", build_on_the_device)
    monkeypatch.setattr(scenes, "IMAGES_FOR_A_SCENE", 30)
    for optimiser in ("adam", "sgd"):
        monkeypatch.setattr(
            sys.modules[f"torch.optim.{optimiser}"],
            "_device_dtype_check_for_fused",
            lambda *_, **__: None,
        )

    def train(*overrides, spoil=None):
        small = [
            *tiny,
            "train.epochs=2",
            "train.steps=2",
            "dataset.every=2",
            "graph.backend=torch",
            *overrides,
        ]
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
    "method.pairs=true",
]


@pytest.mark.parametrize("overrides", [f"method={name}" for name in METHODS] + EXTRA)
def test_a_run_stays_on_the_device_and_learns_as_on_the_cpu(train, overrides):
    losses, arguments = train(*overrides.split())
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
    ],
)
def test_the_device_catches_a_spoiled_step(train, spoil, error):
    with pytest.raises(error):
        train(spoil=spoil)
