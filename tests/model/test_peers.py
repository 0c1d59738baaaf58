"""Files as other projects save them. The names follow their sources; the numbers are random."""

import argparse
import re

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import reid
from reid import UserError
from reid.model.encoder import Encoder
from reid.model.pretrained import create_encoder
from tests.helpers import SMALL_VIT, fit, settings_of
from tests.model.helpers import LIBRARIES, config, images


def loaded(path, **changes):
    return create_encoder(config(weights=str(path), rescale=False, **changes), 1).eval()


def assert_same_backbone(ours, theirs):
    torch.testing.assert_close(ours.backbone.state_dict(), theirs.backbone.state_dict())


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "extra", [np.float32(0.9), np.mean([0.8]), np.arange(3.0), argparse.Namespace(lr=0.1)], ids=str
)
def test_scores_and_arguments_beside_the_weights_are_passed_over(tmp_path, extra, zipped):
    theirs, path = Encoder(config()), tmp_path / "model.pth.tar-60"
    saved = {"state_dict": theirs.backbone.state_dict(), "epoch": 60, "rank1": extra}
    torch.save(saved, path, _use_new_zipfile_serialization=zipped)
    assert_same_backbone(loaded(path), theirs)


@pytest.mark.parametrize("prefix", ["encoder_q.", "model.net.", "module.online.0."])
@pytest.mark.parametrize("library", ["torchreid", "Cluster Contrast"])
def test_any_prefix_is_found_and_named(tmp_path, prefix, library, messages):
    theirs, other = Encoder(config()), Encoder(config())
    state = {}
    for start, model in ((prefix, theirs), ("encoder_k.", other)):
        for name, tensor in model.state_dict().items():
            state[start + LIBRARIES[library].rename(name).removeprefix("module.")] = tensor
    torch.save(state, tmp_path / "w.pth")
    assert_same_backbone(loaded(tmp_path / "w.pth"), theirs)
    assert f"under {prefix.removeprefix('module.')}" in messages.text.replace("module.", "")
    assert "Unused: encoder_k." in messages.text


def test_fast_reids_ibn_resnet_keeps_its_function(tmp_path):
    theirs = Encoder(config(backbone="resnet18_ibn_a")).eval()
    theirs.backbone.maxpool = nn.MaxPool2d(3, 2, ceil_mode=True)
    rename = LIBRARIES["fast-reid"].rename
    state = {rename(name): tensor for name, tensor in theirs.state_dict().items()}
    assert {"backbone.layer3.1.bn1.IN.weight", "backbone.layer4.0.bn1.weight"} <= set(state)
    torch.save({"model": state}, tmp_path / "w.pth")
    ours = loaded(tmp_path / "w.pth", backbone="resnet18_ibn_a")
    torch.testing.assert_close(ours(images(2)), theirs(images(2)))
    with pytest.raises(UserError, match="IBN-ResNet"):
        loaded(tmp_path / "w.pth", backbone="resnet18")


def test_osnet_has_the_published_names_and_size():
    with torch.device("meta"):
        net = Encoder(config(backbone="osnet_x1_0")).backbone
    some_names = {
        "conv1.conv.weight",
        "conv2.0.conv2d.3.conv2.weight",
        "conv2.2.0.bn.bias",
        "conv4.1.gate.fc2.bias",
        "conv5.conv.weight",
        "fc.1.bias",
    }
    assert some_names <= set(net.state_dict())
    assert round(sum(p.numel() for p in net.parameters()) / 1e6, 1) == 2.2  # As in the paper.


def renamed(name, rules):
    """Apply each pattern → replacement in turn."""
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


# Each table takes timm's names to another project's.
HUGGING_FACE_RESNET = {
    "^conv1": "embedder.embedder.convolution",
    "^bn1": "embedder.embedder.normalization",
    r"^layer(\d)": lambda m: f"encoder.stages.{int(m[1]) - 1}.layers",
    r"\.conv(\d)": lambda m: f".layer.{int(m[1]) - 1}.convolution",
    r"\.bn(\d)": lambda m: f".layer.{int(m[1]) - 1}.normalization",
    "downsample.0": "shortcut.convolution",
    "downsample.1": "shortcut.normalization",
}
HUGGING_FACE_VIT = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "embeddings.position_embeddings",
    "patch_embed.proj": "embeddings.patch_embeddings.projection",
    "^norm": "layernorm",
    "blocks": "encoder.layer",
    "attn.proj": "attention.output.dense",
    r"attn\.(query|key|value)": r"attention.attention.\1",
}
OPENAI = {
    "cls_token": "class_embedding",
    "pos_embed": "positional_embedding",
    "patch_embed.proj": "conv1",
    "^norm": "ln_post",
    "blocks": "transformer.resblocks",
    r"attn\.qkv\.": "attn.in_proj_",
    "attn.proj": "attn.out_proj",
    r"\.norm(\d)": r".ln_\1",
    "mlp.fc1": "mlp.c_fc",
    "mlp.fc2": "mlp.c_proj",
}
TRANSFORMERS = {
    "DINOv2": HUGGING_FACE_VIT,
    "ViT": HUGGING_FACE_VIT
    | {r"\.norm1": ".layernorm_before", r"\.norm2": ".layernorm_after"}
    | {"mlp.fc1": "intermediate.dense", "mlp.fc2": "output.dense", "^": "vit."},
    "CLIP": OPENAI | {"^": "visual."},
    "CLIP-ReID": OPENAI | {"^": "image_encoder."},
    "TransReID": {"^": "base."},
}


@pytest.mark.parametrize("library", TRANSFORMERS)
def test_transformers_load_under_their_projects_names(tmp_path, library, messages):
    theirs, state = Encoder(settings_of(*SMALL_VIT).model), {}
    for name, tensor in theirs.backbone.state_dict().items():
        parts = {name: tensor.normal_()}
        if "qkv" in name and library in ("DINOv2", "ViT"):
            names = (name.replace("qkv", part) for part in ("query", "key", "value"))
            parts = dict(zip(names, tensor.chunk(3), strict=True))
        for part_name, part in parts.items():
            stored = part.squeeze() if "CLIP" in library else part
            state[renamed(part_name, TRANSFORMERS[library])] = stored.clone()
    if library == "CLIP":  # Its text half.
        state |= {
            "positional_embedding": torch.ones(77, 8),
            "transformer.resblocks.0.ln_1.bias": torch.ones(8),
        }
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    model = settings_of(*SMALL_VIT, f"model.weights={tmp_path / 'w.safetensors'}").model
    assert_same_backbone(create_encoder(model, 1), theirs)
    assert "start at random" not in messages.text


def test_hugging_faces_resnet_names(tmp_path):
    theirs = Encoder(config())
    state = {
        f"resnet.{renamed(name, HUGGING_FACE_RESNET)}": tensor
        for name, tensor in theirs.backbone.state_dict().items()
    }
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    assert_same_backbone(loaded(tmp_path / "w.safetensors"), theirs)


def test_positions_are_resampled_and_the_input_is_the_one_that_timm_records(tmp_path):
    state = Encoder(settings_of(*SMALL_VIT, "model.size=[64,64]").model).backbone.state_dict()
    state["pos_embed"][0, 1:] = torch.arange(8.0).repeat_interleave(8)[:, None]  # The row's number.
    torch.save(state, tmp_path / "w.pth")
    ours = create_encoder(settings_of(*SMALL_VIT, f"model.weights={tmp_path / 'w.pth'}").model, 0)
    token, *patches = ours.backbone.pos_embed[0, :, 0].tolist()
    assert token == state["pos_embed"][0, 0, 0]
    assert patches == pytest.approx([0.5, 0.5, 2.5, 2.5, 4.5, 4.5, 6.5, 6.5], abs=0.1)
    assert ours.config.mean == ours.config.std == [0.5, 0.5, 0.5]


def test_a_run_brings_its_architecture_unless_another_is_named(tiny, market, tmp_path):
    shape = ["model.stripes=[0,2,0,0]", "model.pooling=average", "model.mean=[0.5,0.5,0.5]"]
    first = fit(tiny, tmp_path / "first", *shape, "train.epochs=1", "model.whiten=null")
    again = ["+dataset=market", f"dataset.root={market}", f"model.weights={tmp_path / 'first'}"]
    second = reid.fit(*again, "train.epochs=0", "model.rescale=false", out=tmp_path / "second")
    assert (second["weights_sha256"], second["final"]) == (first["weights_sha256"], first["final"])

    assert settings_of(*again, "model.size=[64,32]").model.size == [64, 32]
    assert settings_of(*again, "preset=animals").model.size == [224, 224]
    assert settings_of(*again, "dataset=veri").model.size == [224, 224]
    for other in ("model=resnet50", "model.backbone=resnet50"):
        assert settings_of(*again, other).model.stripes is None
