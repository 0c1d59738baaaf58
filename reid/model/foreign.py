"""The names that other libraries give to the tensors of our encoder."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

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
    (r"^(backbone|base|resnet|dinov2|vit|vision_model|visual|image_encoder)\.", ""),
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
    # Hugging Face Transformers: ViT and DINO.
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    # CLIP, as OpenAI and CLIP-ReID name it, and as Hugging Face Transformers does.
    (r"^(embeddings\.)?class_embedding", "cls_token"),
    (r"^(positional_embedding|embeddings\.position_embedding\.weight)", "pos_embed"),
    (r"^embeddings\.patch_embedding\.", "patch_embed.proj."),
    (r"^(ln_pre|pre_layrnorm)\.", "norm_pre."),
    (r"^(ln_post|post_layernorm)\.", "norm."),
    (r"^(transformer\.resblocks|encoder\.layers)\.", "blocks."),
    (r"\.(ln_|layer_norm)([12])\.", r".norm\2."),
    (r"attn\.in_proj_", "attn.qkv."),
    (r"(self_)?attn\.out_proj", "attn.proj"),
    *[(f"self_attn.{part[0]}_proj", f"attn.{part}") for part in ("query", "key", "value")],
    (r"mlp\.c_fc", "mlp.fc1"),
    (r"mlp\.c_proj", "mlp.fc2"),
    (r"^(?!neck\.|power$)", "backbone."),
]


def translate(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename a state dict to ours. timm's, torchvision's and torchreid's need only a prefix."""
    renamed = {}
    # CLIP's text half has the names of its image half, without `visual.`; the image half wins.
    for name, tensor in sorted(state.items(), key=lambda item: "visual." in item[0]):
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    for name in [name for name in renamed if ".attn.query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in renamed for part in parts):
            renamed[name.replace("query", "qkv")] = torch.cat([renamed.pop(p) for p in parts])
    if renamed.get("backbone.cls_token", torch.empty(0, 0)).ndim == 1:  # It is CLIP's.
        for name, shape in (
            ("cls_token", (1, 1, -1)),
            ("pos_embed", (1, -1, len(renamed["backbone.cls_token"]))),
        ):
            if f"backbone.{name}" in renamed:
                renamed[f"backbone.{name}"] = renamed[f"backbone.{name}"].view(shape)
        for part in ("weight", "bias"):
            if (name := f"backbone.conv1.{part}") in renamed:
                renamed[f"backbone.patch_embed.proj.{part}"] = renamed.pop(name)
    return renamed


def find_prefix(state: Mapping[str, Tensor], needed: Collection[str]) -> str:
    """What a file puts before its names, such as `encoder_q.`: the first that explains the most."""
    starts = Counter(name[: dot.end()] for name in state for dot in re.finditer(r"\.", name))
    likely = ["", *(start for start, count in starts.items() if count >= len(needed) / 2)]
    return max(likely, key=lambda p: len(translate(without_prefix(state, p)).keys() & needed))


def without_prefix(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    inside = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
    return {k: v for k, v in state.items() if not k.startswith(prefix)} | inside


def is_from_fast_reid(state: Mapping[str, Tensor]) -> bool:
    marks = ("heads.bottleneck.", "heads.bnneck.", "heads.pool_layer.", "heads.weight")
    return any(mark in name for name in state for mark in marks)
