"""Views, tables of a method's own and the install hook, and the methods that need them."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from reid import UserError
from reid.data.augment import prepare
from reid.methods.cluster_contrast import ClusterContrast
from reid.methods.objective import Objective
from reid.support.devices import CPU
from reid.support.trees import digest, load_tree, save_tree
from tests.helpers import trainer_of

SHORT = ["dataset.every=2", "train.steps=2", "refresh.lag=1", "method.k1=8", "model.bn_group=8"]


def finish(trainer):
    """Train to the end, and return a hash of all that has learnt."""
    with trainer.refresher:
        assert torch.stack(list(trainer.steps())).isfinite().all()
    return digest(trainer.objective.state_dict() | {"memory": trainer.memory.rows})


def trainer_with(objective, monkeypatch, *arguments):
    """A trainer of Cluster Contrast under this class of objective."""
    monkeypatch.setattr(
        ClusterContrast, "objective", lambda self, encoder: objective(encoder, self), raising=False
    )
    return trainer_of(*arguments, *SHORT, "method=cluster_contrast")


@pytest.mark.parametrize(
    "method",
    ["spcl refresh.encode_every=2", "ice augment.blur=0.5", "pplr method.classes=80"],
)
def test_async_blocking_and_resumed_runs_end_alike(tiny, method, tmp_path):
    arguments = [*tiny, *SHORT, *f"method={method}".split()]
    trainer = trainer_of(*arguments)
    with trainer.refresher:
        for _ in trainer.steps():
            if trainer.step == 3:  # It is a step past an install, with a refresh in flight.
                trainer.refresher.advance(3)
                save_tree(tmp_path / "state", trainer.state())
    expected = digest(trainer.objective.state_dict() | {"memory": trainer.memory.rows})
    assert trainer.generation.report["clusters"] > 1
    assert finish(trainer_of(*arguments, "refresh.mode=blocking")) == expected

    resumed, state = trainer_of(*arguments), load_tree(tmp_path / "state")
    assert state["request"] and not any(
        "encoder." in name for name in state["learner"]["objective"]
    )
    resumed.encoder.load_state_dict(state["encoder"]["weights"])
    resumed.load_state(state)
    assert finish(resumed) == expected


def test_views_show_the_same_images_and_a_teacher_can_keep_its_own_statistics(tiny):
    trainer = trainer_of(*tiny, *SHORT, "method=ice", "method.teacher=1", "train.epochs=1")
    teacher = trainer.objective.teacher
    weights, mean = digest(dict(teacher.named_parameters())), teacher.neck.running_mean.clone()
    finish(trainer)
    assert digest(dict(teacher.named_parameters())) == weights
    assert not torch.equal(teacher.neck.running_mean, mean)

    batch = trainer.batch(0)
    (((first, second, plain), _),) = trainer.passes(batch)
    pixels = trainer.images.store.read(trainer.images.rows[batch], CPU)
    assert torch.equal(plain, prepare(pixels, trainer.encoder.size))
    assert not any(torch.equal(*two) for two in ((first, second), (first, plain), (second, plain)))


class Projected(nn.Module):
    """Its first table is narrower than the encoder's features, and not of unit length."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder
        self.head = nn.Sequential(nn.Linear(encoder.dim, 12), nn.BatchNorm1d(12))

    def forward(self, inputs):
        found = self.encoder.details(inputs)
        return self.head(found.features), found.maps.mean((2, 3)), found.pooled


class OnAProjection(Objective):
    def __init__(self, encoder, method):
        super().__init__(encoder, method)
        self.table_encoder = Projected(encoder)
        self.draws = []

    def forward(self, inputs):
        return F.normalize(self.table_encoder(inputs)[0])

    def install(self, targets, memory):
        self.draws.append(float(torch.rand(())))


def test_a_table_encoder_of_ones_own_makes_the_tables_and_is_not_the_model(tiny, monkeypatch):
    graphs, build = [], ClusterContrast.build
    monkeypatch.setattr(ClusterContrast, "build", lambda *a: graphs.append(a[1]) or build(*a))
    trainer = trainer_with(OnAProjection, monkeypatch, *tiny, "model.frozen=1")
    finish(trainer)
    objective = trainer.objective
    assert objective.saved_encoder is trainer.encoder and trainer.memory.rows.shape[1] == 12

    with torch.no_grad():
        trainer.builder(trainer.snapshot(2), lambda: None)
        pixels = trainer.images.store.read(trainer.images.rows, CPU)
        first, *further = objective.table_encoder.eval()(prepare(pixels, trainer.encoder.size))
    expected = F.normalize(first), *further
    torch.testing.assert_close(graphs[-1].tables, expected, atol=1e-4, rtol=1e-4)
    assert graphs[0].previous is None
    assert torch.equal(graphs[-1].previous.slots, trainer.generation.targets.slots)

    # Each install has drawn once, from a seed of its own.
    assert len(objective.draws) == len(set(objective.draws)) == 3
    trainer.install(trainer.generation)
    assert objective.draws[3] == objective.draws[2]


@pytest.mark.parametrize(
    ("members", "cure"),
    [
        ({"views": ("augmented", "strong")}, "augmented, plain"),
        ({"views": "plain"}, "must be a tuple"),
        ({"table_encoder": staticmethod(torch.neg)}, "torch.nn.Module"),
        ({"table_encoder": nn.Identity()}, "Flatten"),
        ({"saved_encoder": nn.Identity()}, "encoder or its teacher"),
    ],
)
def test_a_mistaken_objective_gets_its_cure(tiny, monkeypatch, members, cure):
    mistaken = type("Mistaken", (Objective,), members)
    with pytest.raises(UserError, match=cure):
        finish(trainer_with(mistaken, monkeypatch, *tiny))


def test_a_loss_over_the_whole_batch_is_never_given_a_part(tiny, caplog):
    arguments = [*tiny, "method=pplr", "model.bn_group=8", "train.epochs=1"]
    losses = []
    for passes in (1, 2):
        trainer = trainer_of(*arguments, f"train.accumulate={passes}")
        with trainer.refresher:
            losses.append(torch.stack(list(trainer.steps())).tolist())
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert "recomputes activations instead" in caplog.text
