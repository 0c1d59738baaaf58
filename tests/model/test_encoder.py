"""The encoder: its shapes, pooling, freezing, BatchNorm groups, rescaling and weights."""

import copy
import os
import pickle
import re

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F

from reid import UserError
from reid.model import pretrained
from reid.model.backbones import RESNET_STAGES
from reid.model.batchnorm import norm_layers, use_groups
from reid.model.encoder import Encoder, encode
from reid.model.files import load_model, save_model
from reid.model.rescaling import rescale_convolutions
from reid.support.devices import CPU
from tests.helpers import fit, settings_of
from tests.model.helpers import LIBRARIES, ConvolutionReadTwice, config, images


@pytest.mark.parametrize(
    "backbone", ["resnet18", "resnet18d", "resnetblur18", "torchvision/resnet18"]
)
@pytest.mark.parametrize(("stride", "height"), [(1, 4), (2, 2)])
def test_the_last_stride(backbone, stride, height):
    with torch.device("meta"):
        encoder = Encoder(config(backbone=backbone, last_stride=stride))
        assert encoder.backbone(torch.empty(2, 3, 64, 32)).shape == (2, 512, height, height // 2)


@pytest.mark.parametrize(
    "backbone", ["vit_tiny_patch16_224", "mobilenetv3_small_050", "convnext_atto"]
)
def test_other_backbones_give_unit_features(backbone):
    encoder = Encoder(config(backbone=backbone))
    torch.testing.assert_close(encoder(images(2)).norm(dim=1), torch.ones(2))


def test_gem_with_a_power_of_one_is_the_average():
    gem, average = (
        pretrained.create_encoder(config(pooling=p), 0).eval() for p in ("gem", "average")
    )
    assert not torch.allclose(gem(images()), average(images()), atol=1e-3)
    nn.init.ones_(gem.power)
    torch.testing.assert_close(gem(images()), average(images()), atol=1e-3, rtol=0)


@pytest.mark.parametrize("backbone", ["tiny", "torchvision/resnet18"])
@pytest.mark.parametrize("stripes", [[0, 4, 4, 0], [3, 0, 0, 7]])
def test_stripes_are_adaptive_pooling_of_the_stages(backbone, stripes):
    whole, striped = (
        pretrained.create_encoder(config(backbone=backbone, pooling="average", stripes=s), 0).eval()
        for s in (None, stripes)
    )
    stage_maps = []

    def keep_output(module, inputs, output):
        stage_maps.append(output)

    for stage in RESNET_STAGES:
        whole.backbone.get_submodule(stage).register_forward_hook(keep_output)
    whole(images())
    expected = []
    for maps, count in zip(stage_maps, stripes, strict=True):
        if count:
            expected += F.adaptive_avg_pool2d(maps, (count, 1))[..., 0].unbind(2)
    torch.testing.assert_close(striped.pool(images()), torch.cat(expected, 1))
    assert striped(images()).shape[1] == striped.dim
    assert hasattr(striped.backbone, "layer4") == bool(stripes[3])


def test_frozen_stages_do_not_learn(tiny, tmp_path):
    before = pretrained.create_encoder(settings_of(*tiny).model, 0).backbone
    fit(tiny, tmp_path, "model.frozen=1")
    after = load_model(tmp_path, CPU).backbone.state_dict()  # With BatchNorm's statistics.
    moved = {
        n.split(".")[0] for n, t in before.state_dict().items() if not torch.equal(t, after[n])
    }
    assert moved == {"layer2", "layer3", "layer4"}


@pytest.mark.parametrize(
    "changes",
    [
        {"stripes": [0, 0, 0, 0]},
        {"stripes": [4, 4]},
        {"stripes": [0, 4, 0, 0], "frozen": 3},
        {"backbone": "pit_ti_224", "stripes": [0, 4, 4, 0]},
    ],
)
def test_impossible_stripes_and_stages_are_refused(changes):
    with pytest.raises(UserError, match=r"model\.stripes"), torch.device("meta"):
        Encoder(config(**changes))


def test_groups_are_normalised_as_if_each_had_its_own_gpu():
    grouped = Encoder(config())
    alone = [copy.deepcopy(grouped) for _ in range(2)]
    use_groups(grouped, 4)
    expected = torch.cat(
        [encoder(part) for encoder, part in zip(alone, images().split(4), strict=True)]
    )
    torch.testing.assert_close(grouped(images()), expected, atol=1e-4, rtol=0)
    for name, layer in norm_layers(grouped).items():
        torch.testing.assert_close(
            layer.running_var, sum(norm_layers(e)[name].running_var for e in alone) / 2
        )


def test_encode_does_not_depend_on_its_slices():
    encoder, inputs = Encoder(config()).eval(), images(7)
    torch.testing.assert_close(
        encode(encoder, inputs.__getitem__, np.arange(7), 3), encoder(inputs)
    )


def test_rescaling_keeps_the_function_and_survives_a_file(tmp_path):
    encoder = Encoder(config())
    encoder(images())
    with torch.no_grad():
        encoder.backbone.conv1.weight *= 0.05  # So small that eps matters.
    before = encoder.eval()(images())
    encoder.backbone = rescale_convolutions(encoder.backbone, encoder.size)
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d):
            mean_squared_norm = layer.weight.flatten(1).square().sum(1).mean().item()
            assert mean_squared_norm == pytest.approx(1, abs=1e-4)
    save_model(encoder, tmp_path / "model.safetensors")
    started = pretrained.create_encoder(config(weights=str(tmp_path)), 1).eval()
    for again in (encoder, load_model(tmp_path, CPU), started):
        torch.testing.assert_close(again(images()), before, atol=1e-4, rtol=0)


def test_rescaling_leaves_alone_a_backbone_that_it_would_change():
    backbone = ConvolutionReadTwice(3, 4, 3)
    assert rescale_convolutions(backbone, (16, 16)) is backbone


@pytest.mark.parametrize("library", LIBRARIES)
def test_other_trainers_weights_load_with_an_account(tmp_path, library, messages):
    wrapper, rename = LIBRARIES[library]
    theirs = Encoder(config(ceil_pool=library == "fast-reid"))
    theirs(images())
    state = {rename(name): tensor for name, tensor in theirs.state_dict().items()}
    state = {**state, "classifier.weight": torch.ones(3)}
    del state[rename("backbone.layer4.0.bn2.bias")]
    torch.save({wrapper: state, "epoch": 3}, tmp_path / "model.pth.tar")
    ours = pretrained.create_encoder(config(weights=str(tmp_path / "model.pth.tar")), 1)
    torch.testing.assert_close(ours.eval()(images()), theirs.eval()(images()), atol=1e-4, rtol=0)
    assert re.search(
        r"(?s)Unused: classifier.weight.*nothing that fits backbone.layer4.0.bn2.bias",
        messages.text,
    )


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "weights.pth").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(UserError, match="never runs a pickle"):
        pretrained.create_encoder(config(weights=str(tmp_path / "weights.pth")), 0)
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_architecture_are_refused(tmp_path):
    safetensors.torch.save_file(Encoder(config()).backbone.state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(UserError, match=r"Set model\.backbone"):
        pretrained.create_encoder(
            config(backbone="resnet18", weights=str(tmp_path / "w.safetensors")), 0
        )
