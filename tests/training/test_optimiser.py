import dataclasses
import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reid.model.encoder import Encoder
from reid.training.muon import orthogonalised
from reid.training.optimiser import create_optimiser, learning_rate
from tests.helpers import SMALL_VIT, settings_of


def groups_of(*overrides):
    settings = settings_of(*overrides)
    encoder = Encoder(settings.model)
    optimiser = create_optimiser(encoder, settings.optim)
    group = {p: group for group in optimiser.param_groups for p in group["params"]}
    return {name: group[p] for name, p in encoder.named_parameters() if p.requires_grad}


def test_layer_decay_falls_towards_the_stem():
    groups = groups_of(*SMALL_VIT, "optim.layer_decay=0.5", "optim.backbone_lr_scale=0.1")
    names = ["neck.weight", *(f"backbone.blocks.{n}.mlp.fc1.weight" for n in (3, 2, 1, 0))]
    scales = [groups[name]["scale"] for name in [*names, "backbone.pos_embed"]]
    assert scales[0] == 1 and scales[1] <= 0.1
    assert [b / a for a, b in itertools.pairwise(scales[1:])] == [0.5] * 4


@pytest.mark.parametrize(("name", "spared"), [("adamw", True), ("muon", True), ("adam", False)])
def test_decoupled_decay_spares_norms_and_tokens(name, spared):
    groups = groups_of(*SMALL_VIT, f"optim.name={name}")
    for part in ("cls_token", "pos_embed", "norm.weight", "blocks.0.attn.qkv.bias"):
        assert (groups[f"backbone.{part}"]["weight_decay"] == 0) == spared
    assert groups["backbone.blocks.0.attn.qkv.weight"]["weight_decay"] > 0


def test_muon_takes_the_hidden_convolutions():
    groups = groups_of("optim.name=muon")
    taken = {name for name, group in groups.items() if group["orthogonal"]}
    hidden = {n for n in groups if "layer" in n and ("conv" in n or "downsample.0" in n)}
    assert taken == hidden


@given(seed=st.integers(0, 999), rows=st.integers(1, 12), tall=st.booleans())
def test_an_orthogonalised_matrix_keeps_its_directions_at_about_unit_length(seed, rows, tall):
    matrix = torch.randn(rows, 40, generator=torch.Generator().manual_seed(seed))
    matrix = matrix.T if tall else matrix
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-3, rtol=0)
    assert 0.65 < inner.diag().min() <= inner.diag().max() < 1.25


def test_muon_moves_a_matrix_as_torchs_own_does():
    settings = settings_of(*SMALL_VIT, "optim.name=muon", "optim.lr=0.1", "optim.weight_decay=0.1")
    encoder = Encoder(settings.model)
    ours = encoder.backbone.blocks[0].mlp.fc1.weight
    start, theirs = ours.detach().clone(), torch.nn.Parameter(ours.detach().clone())
    optimisers = (
        create_optimiser(encoder, settings.optim),
        torch.optim.Muon([theirs], 0.1, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for seed in range(3):
        for parameter in encoder.parameters():
            source = torch.Generator().manual_seed(seed)
            parameter.grad = torch.randn(parameter.shape, generator=source)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # torch's rounds to bf16.


def test_the_schedules():
    config = dataclasses.replace(settings_of().optim, lr=1.0, warmup=0.1, decay_every=4)
    cosine = [learning_rate(config, step, 10, 100) for step in (0, 9, 50, 99)]
    expected = [0.1, (1 + math.cos(0.09 * math.pi)) / 2, 0.5, 0]
    assert cosine == pytest.approx(expected, abs=1e-3)
    config.schedule = "step"
    stepped = [learning_rate(config, step, 10, 100) for step in (4, 39, 40, 80)]
    assert stepped == pytest.approx([0.5, 1, 0.1, 0.01])
