"""A preset's choices for a backbone reach ImageNet's weights, and no others."""

import pytest
import torch
from safetensors.torch import save_file

from reid.cli.config import named_keys
from reid.cli.launch import compose
from tests.helpers import settings_of

STRIPED, WHOLE = ([0, 4, 4, 1], 1, 2, 7e-4), (None, 0, 1, 3.5e-4)
CHOICES = "presets.people.backbones.resnet50={stripes:[0,4,4,1],frozen:1,last_stride:2,lr:7e-4}"


def shape(*arguments):
    settings = settings_of("dataset=market", *arguments)
    model = settings.model
    return model.stripes, model.frozen, model.last_stride, settings.optim.lr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", STRIPED),
        ("model=resnet50", STRIPED),
        ("model.weights=microsoft/resnet-50", STRIPED),
        ("model.weights=timm/resnet50.a1_in1k", STRIPED),
        ("model.weights=a-lab/resnet50-market", WHOLE),
        ("model.frozen=0", ([0, 4, 4, 1], 0, 2, 7e-4)),
        ("presets.people.backbones=null", WHOLE),
        ("model.weights=null", WHOLE),
        ("model.backbone=vgg11", WHOLE),
        ("preset=animals", WHOLE),
        ("+experiment=cluster_contrast", WHOLE),
        ("+experiment=cpu model=resnet50 model.weights=null", ([0, 4, 4, 0], 1, 2, 1.5e-3)),
    ],
)
def test_a_presets_choices_reach_only_its_backbone(arguments, expected):
    assert shape(CHOICES, *arguments.split()) == expected


def test_the_default_is_pooled_whole_and_stripes_are_a_recipe():
    assert (shape(), shape("+experiment=stripes")) == (WHOLE, STRIPED)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ({"fc.bias": 1000}, STRIPED),
        ({"fc.bias": 751}, WHOLE),
        ({"module.base.fc.bias": 1000, "module.feat_bn.weight": 2048}, WHOLE),
    ],
)
def test_a_file_that_was_trained_to_re_identify_keeps_its_layers(tmp_path, lengths, expected):
    path = tmp_path / "weights.safetensors"
    save_file({name: torch.zeros(length) for name, length in lengths.items()}, path)
    assert shape(CHOICES, f"model.weights={path}") == expected


@pytest.mark.parametrize("argument", ["preset=people", "preset=vehicles", "model=resnet50"])
def test_the_choices_do_not_count_as_named(argument):
    """Or a resume with this argument would ask to change a run that began without them."""
    named = named_keys(compose("train", ["dataset=market", CHOICES, argument]))
    assert not {"model.stripes", "model.frozen", "model.last_stride", "optim.lr"} & set(named)
