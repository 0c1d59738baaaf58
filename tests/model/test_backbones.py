"""The backbones of the field behind the one adapter."""

import inspect
import pickle

import numpy as np
import pytest
import timm
import torch

import reid
from reid.data.augment import MEAN, STD
from reid.model.encoder import Encoder
from reid.model.files import place
from reid.model.folding import FoldedEncoder, fold_frozen_prefix
from reid.model.pretrained import create_encoder
from reid.support.devices import CPU
from reid.telemetry.timeline import Timeline
from reid.training.distributed import World
from reid.training.learner import Learner
from tests.helpers import SMALL_VIT, fit, settings_of, succeed
from tests.model.helpers import ConvolutionReadTwice, config, images
from tests.training.test_resume import stop_at

FAMILIES = [
    "resnet18",
    "resnet18_ibn_a",
    "osnet_x0_25",
    "vit_tiny_patch16_224",
    "swin_tiny_patch4_window7_224",
    "convnext_atto",
]


def some_loss(features, numbers):
    """Any function of the features serves, if its gradient is not zero."""
    return features[0, ::2].sum()


def count_norms(encoder):
    return sum("running_var" in name for name in encoder.state_dict())


@pytest.mark.parametrize("backbone", FAMILIES)
@pytest.mark.parametrize("cut_and_frozen", [False, True])
def test_a_step_at_256_by_128(backbone, cut_and_frozen):
    arguments = ["model.size=[256,128]", "train.batch_size=2", "train.precision=fp32"]
    if cut_and_frozen:
        arguments += ["model.stripes=[0,2,3,0]", "model.frozen=1", "train.recompute=true"]
    settings = settings_of(f"model.backbone={backbone}", "optim.name=sgd", *arguments)
    encoder = place(Encoder(settings.model), CPU)
    before = {name: p.detach().clone() for name, p in encoder.backbone.named_parameters()}
    passes = [(images(2, (256, 128)), torch.arange(2))]
    learner = Learner(encoder, settings, World(), Timeline())
    features, loss = learner.step(passes, some_loss, 1.0)
    assert loss.isfinite() and features.shape == (2, encoder.dim)
    moved = [not torch.equal(p, before[name]) for name, p in encoder.backbone.named_parameters()]
    stem_moved = moved[0]
    assert stem_moved != cut_and_frozen
    assert sum(moved) > len(moved) / 3


@pytest.mark.parametrize("backbone", ["eva02_tiny_patch14_224", "vit_base_patch32_clip_224"])
def test_other_transformers_take_a_size_for_people(backbone):
    with torch.device("meta"):
        encoder = Encoder(config(backbone=backbone, size=[224, 112], stripes=[0, 0, 2, 0]))
    assert encoder.dim == 3 * encoder.backbone.embed_dim and len(encoder.backbone.blocks) == 9


def test_a_transformer_pools_its_token_alone_or_beside_its_patches():
    token, gem = (
        Encoder(settings_of(*SMALL_VIT, f"model.pooling={p}").model) for p in ("token", "gem")
    )
    gem.backbone.load_state_dict(token.backbone.state_dict())
    inputs = images(2, token.size)
    torch.testing.assert_close(token.pool(inputs), token.backbone(inputs))
    torch.testing.assert_close(gem.pool(inputs)[:, token.dim :], token.pool(inputs))
    assert gem.power is not None and gem.dim == 2 * token.dim


def test_a_small_transformer_trains_repeatably_and_exports(tiny, tmp_path):
    shape = ["model.stripes=[0,0,2,0]", "model.frozen=1", "model.pooling=gem", "optim.name=muon"]
    arguments = [*tiny, *SMALL_VIT, *shape, "model.drop_path=0.5", "model.std=[0.5,0.5,0.5]"]
    expected = fit(arguments, tmp_path / "whole")["weights_sha256"]
    assert fit(arguments, tmp_path / "plain", "model.drop_path=0")["weights_sha256"] != expected
    torch.manual_seed(1)
    stop_at(7, arguments, tmp_path / "broken")
    assert reid.fit(f"resume={tmp_path / 'broken'}")["weights_sha256"] == expected

    runtime = pytest.importorskip("onnxruntime")
    succeed("export", f"run={tmp_path / 'whole'}", f"out={tmp_path}")
    model, inputs = reid.load(tmp_path / "whole"), images(3, (32, 16))
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(None, {"images": inputs.numpy()})
    np.testing.assert_allclose(found, model.embed(inputs).detach(), atol=1e-4)


def test_a_backbone_sees_its_own_standardisation():
    encoder, pixels = Encoder(config(mean=[0.5, 0.4, 0.3], std=[0.5, 0.2, 0.1])), images().sigmoid()

    def standardised(mean, std):
        return (pixels - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]

    found = encoder.prefix(standardised(MEAN, STD))
    torch.testing.assert_close(found, standardised([0.5, 0.4, 0.3], [0.5, 0.2, 0.1]))


@pytest.mark.parametrize("backbone", ["tiny", "resnet18_ibn_a", "osnet_x0_25", "test_efficientnet"])
def test_a_folded_encoder_gives_the_same_features_with_fewer_norms(backbone):
    encoder = Encoder(config(backbone=backbone))
    folded = FoldedEncoder(encoder, CPU, torch.float32)
    encoder(images())  # This moves the statistics, after the fold was planned.
    folded.load(encoder.state_dict())
    torch.testing.assert_close(
        folded.encoder(images()), encoder.eval()(images()), atol=1e-4, rtol=0
    )
    assert count_norms(folded.encoder) < count_norms(encoder) / 2


def test_a_convolution_that_is_read_twice_is_not_folded():
    encoder = Encoder(config())
    encoder.backbone.maxpool = ConvolutionReadTwice(64, 64, 1)
    folded = FoldedEncoder(encoder, CPU, torch.float32)
    encoder(images())
    folded.load(encoder.state_dict())
    torch.testing.assert_close(folded.encoder(images()), encoder.eval()(images()))


@pytest.mark.parametrize("arguments", [[], SMALL_VIT], ids=["resnet", "transformer"])
def test_a_folded_prefix_keeps_only_the_frozen_stages(arguments):
    encoder = Encoder(settings_of(*arguments, "model.frozen=1").model)
    inputs = images(2, encoder.size)
    expected = encoder.prefix(inputs)
    fold_frozen_prefix(encoder, torch.float32)
    torch.testing.assert_close(encoder.prefix(inputs), expected, atol=1e-4, rtol=0)

    def weights_of(model):
        return sum(parameter.numel() for parameter in model.backbone.parameters())

    folded = inspect.getclosurevars(encoder.training_prefix).nonlocals["prefix_only"]
    assert weights_of(folded) < weights_of(encoder) / 2


def test_an_encoder_in_training_can_be_pickled():
    settings = settings_of("model.bn_group=4", "train.recompute=true", "train.precision=fp32")
    encoder = Learner(Encoder(settings.model), settings, World(), Timeline()).encoder
    torch.testing.assert_close(pickle.loads(pickle.dumps(encoder))(images()), encoder(images()))


def test_attention_trains_unfused_on_a_cpu_in_bf16_with_the_same_gradients():
    def gradients(precision):
        torch.manual_seed(0)
        backbone = ["model.backbone=vit_tiny_patch16_224", "model.stripes=[2,0,0,0]"]
        settings = settings_of(*backbone, "model.size=[64,32]", f"train.precision={precision}")
        learner = Learner(Encoder(settings.model), settings, World(), Timeline())
        passes = [(images(8, (64, 32)), torch.arange(8))]
        learner.step(passes, some_loss, 0.0)
        return learner.gradients.flat, learner.encoder

    (plain, fused), (ours, unfused) = gradients("fp32"), gradients("bf16")
    assert torch.cosine_similarity(plain, ours, 0) > 0.99
    layer = unfused.backbone.blocks[0].attn
    assert fused.backbone.blocks[0].attn.fused_attn and not layer.fused_attn
    unfused.eval()(images(2, (64, 32)))
    assert layer.fused_attn


def test_megadescriptor_loads_from_its_hubs_file(tmp_path, monkeypatch):
    """With random weights, in the form of its pytorch_model.bin."""
    source = timm.create_model("swin_tiny_patch4_window7_224", num_classes=0).eval()
    file = tmp_path / "pytorch_model.bin"
    torch.save(source.state_dict(), file)
    cache = {("BVRA/MegaDescriptor-T-224", file.name): str(file)}
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *key: cache.get(key))
    settings = settings_of("model=megadescriptor", "model.feature=pooled")
    inputs = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        found = create_encoder(settings.model, 0).eval().embed(inputs)
        assert torch.cosine_similarity(found, source(inputs)) > 0.999
