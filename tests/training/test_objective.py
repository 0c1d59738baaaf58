"""Teachers, and the docs' method from outside the package, which has a head and a teacher."""

import dataclasses

import pytest
import torch
from torch import nn

import reid
from reid.methods.cluster_contrast import ClusterContrast
from reid.model.files import weights_sha256
from reid.support.trees import digest, load_tree
from tests.helpers import fit, method_of, trainer_of
from tests.training.test_resume import checkpoints, stop_at


def last_state(out):
    state = load_tree(checkpoints(out)[-1])
    return state["encoder"]["weights"] | state["learner"]["objective"]


def test_the_head_learns_alike_async_blocking_and_resumed(tiny, distilled, tmp_path):
    arguments = [*tiny, *distilled, "refresh.lag=2"]
    fit(arguments, tmp_path / "untrained", "train.epochs=0")
    expected = fit(arguments, tmp_path / "async")["weights_sha256"]
    assert (
        fit(arguments, tmp_path / "blocking", "refresh.mode=blocking")["weights_sha256"] == expected
    )
    stop_at(7, arguments, tmp_path / "resumed")
    assert reid.fit(f"resume={tmp_path / 'resumed'}", "trust=true")["weights_sha256"] == expected

    before, *after = (
        last_state(tmp_path / n) for n in ("untrained", "async", "blocking", "resumed")
    )
    assert len({digest(state) for state in after}) == 1
    heads = [name for name in before if name.startswith("head.") and "weight" in name]
    assert heads and not any(torch.equal(before[name], after[0][name]) for name in heads)


def test_the_heads_loss_falls(tiny, distilled):
    """Only the head and the neck learn, and the teacher stands still."""
    still = ["++method.teacher=1", "optim.backbone_lr_scale=0"]
    trainer = trainer_of(*tiny, *distilled, *still, "optim.lr=0.01")
    agreement = []
    trainer.objective.register_forward_hook(
        lambda _, __, out: agreement.append(float((out[1] * out[2]).sum(1).mean().detach()))
    )
    with trainer.refresher:
        list(trainer.steps())
    assert agreement[-1] > agreement[0] + 0.3


@pytest.mark.parametrize("method", ["camera_proxy", "gsmlp"])
def test_a_teacher_is_the_average_that_is_snapshot_and_saved(tiny, tmp_path, method):
    arguments = [*tiny, f"method={method}", "train.teacher=0.75", "train.epochs=2"]
    trainer = trainer_of(*arguments)
    average = {name: t.clone() for name, t in trainer.encoder.state_dict().items()}
    with trainer.refresher:
        for _ in trainer.steps():
            for name, tensor in trainer.encoder.state_dict().items():
                if tensor.is_floating_point():
                    average[name].lerp_(tensor, 0.25)
    torch.testing.assert_close(trainer.snapshot(1).weights, average)
    saved = fit(arguments, tmp_path, "model.whiten=null")["weights_sha256"]
    assert saved == weights_sha256(reid.load(tmp_path)) == weights_sha256(trainer.objective.teacher)
    assert saved != weights_sha256(trainer.encoder)


def test_a_layer_that_a_method_calls_in_its_loss_learns(tiny, tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Projected(ClusterContrast):
        projection: nn.Module

        def loss(self, features, images, targets, memory):
            return super().loss(self.projection(features), images, targets, memory)

    layer = nn.Linear(128, 128)
    before = layer.weight.detach().clone()
    method = Projected(**dataclasses.asdict(method_of("cluster_contrast")), projection=layer)
    fit(tiny, tmp_path, "optim.weight_decay=0", method=method)
    assert (layer.weight != before).float().mean() > 0.9
    assert torch.equal(last_state(tmp_path)["method_layers.projection.weight"], layer.weight)
