"""The names that other libraries give to the tensors of our encoder."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

# Applied in order, to every name.
_RENAMES: list[tuple[str, str]] = [
    (r"^(module\.|_orig_mod\.)+", ""),
    # Necks and pooling: fast-reid, GSMLP-SMLC and MMCL, Cluster Contrast.
    (r"^(heads\.bottleneck\.0|heads\.bnneck|feat_bn|bottleneck)\.", "neck."),
    (r"^(heads\.pool_layer|gap)\.p$", "power"),
    # Cluster Contrast keeps a ResNet's stages in a Sequential, with or without the ReLU.
    (r"^base\.0\.", "conv1."),
    (r"^base\.1\.", "bn1."),
    *[(rf"^base\.{stage + 3}\.", f"layer{stage}.") for stage in range(1, 5)],
    (r"^(backbone|base|resnet|dinov2)\.", ""),
    # Hugging Face Transformers: ResNet.
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    *[(rf"^encoder\.stages\.{stage}\.layers", f"layer{stage + 1}") for stage in range(4)],
    *[(rf"\.layer\.{at}\.convolution", f".conv{at + 1}") for at in range(3)],
    *[(rf"\.layer\.{at}\.normalization", f".bn{at + 1}") for at in range(3)],
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    # Hugging Face Transformers: DINOv2.
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer\.", "blocks."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.attention\.", "attn."),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^layernorm\.", "norm."),
    (r"^(?!neck\.|power$)", "backbone."),
]


def translate(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename a state dict to ours. timm's, torchvision's and torchreid's need only a prefix."""
    renamed = {}
    for name, tensor in state.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    for name in [name for name in renamed if ".attn.query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in renamed for part in parts):
            renamed[name.replace("query", "qkv")] = torch.cat([renamed.pop(p) for p in parts])
    return renamed
