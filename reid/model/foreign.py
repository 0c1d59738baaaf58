"""Translating the names that other libraries give to tensors into those of our encoder."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import torch
from torch import Tensor

# (pattern, replacement). Each is applied in turn to every name, so a later one sees what the
# earlier ones made.
_RENAMES: list[tuple[str, str]] = [
    # What DataParallel and torch.compile put before a name.
    (r"^(module\.|_orig_mod\.)+", ""),
    # Necks and pooling: fast-reid, GSMLP-SMLC and MMCL, Cluster Contrast.
    (r"^(heads\.bottleneck\.0|heads\.bnneck|feat_bn|bottleneck)\.", "neck."),
    (r"^(heads\.pool_layer|gap)\.p$", "power"),
    # Cluster Contrast keeps a ResNet's stages in a Sequential, with or without the ReLU.
    (r"^base\.0\.", "conv1."),
    (r"^base\.1\.", "bn1."),
    *[(rf"^base\.{stage + 3}\.", f"layer{stage}.") for stage in range(1, 5)],
    # The attribute that holds the backbone. The last rule puts ours in its place.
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
    (r"self_attn\.q_proj", "attn.query"),
    (r"self_attn\.k_proj", "attn.key"),
    (r"self_attn\.v_proj", "attn.value"),
    (r"mlp\.c_fc", "mlp.fc1"),
    (r"mlp\.c_proj", "mlp.fc2"),
    # All but the neck and the pooling's power belongs to the backbone.
    (r"^(?!neck\.|power$)", "backbone."),
]
# Parts of names that only fast-reid's heads have.
_FAST_REID_NAMES = ("heads.bottleneck.", "heads.bnneck.", "heads.pool_layer.", "heads.weight")


def translate(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename a state dict to ours. timm's, torchvision's and torchreid's need only a prefix."""
    renamed = {}
    # CLIP's text half has the names of its image half, without `visual.`. The image half goes
    # last, so that it overwrites the other.
    for name, tensor in sorted(state.items(), key=lambda item: "visual." in item[0]):
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    _join_attention_projections(renamed)
    _reshape_clip_embeddings(renamed)
    return renamed


def _join_attention_projections(state: dict[str, Tensor]) -> None:
    """timm keeps the query, key and value projections in one tensor, `qkv`."""
    queries = [name for name in state if ".attn.query." in name]
    for query in queries:
        names = [query, query.replace("query", "key"), query.replace("query", "value")]
        if all(name in state for name in names):
            state[query.replace("query", "qkv")] = torch.cat([state.pop(name) for name in names])


def _reshape_clip_embeddings(state: dict[str, Tensor]) -> None:
    """CLIP's embeddings lack timm's leading dimensions, and it embeds patches by a `conv1`."""
    class_token = state.get("backbone.cls_token")
    if class_token is None or class_token.ndim != 1:  # The weights are not CLIP's.
        return
    channels = len(class_token)
    state["backbone.cls_token"] = class_token.view(1, 1, channels)
    if "backbone.pos_embed" in state:
        state["backbone.pos_embed"] = state["backbone.pos_embed"].view(1, -1, channels)
    for part in ("weight", "bias"):
        if f"backbone.conv1.{part}" in state:
            state[f"backbone.patch_embed.proj.{part}"] = state.pop(f"backbone.conv1.{part}")


def find_prefix(state: Mapping[str, Tensor], needed: Collection[str]) -> str:
    """What a file puts before the names of its backbone, such as `encoder_q.`; often nothing.

    It is the prefix whose removal gives the most of the `needed` names. Of equals, the first wins.
    """
    counts: Counter[str] = Counter()
    for name in state:
        counts.update(name[: dot.end()] for dot in re.finditer(r"\.", name))
    # Translating is slow, so try only the prefixes that could cover half of the backbone.
    frequent = [prefix for prefix, count in counts.items() if count >= len(needed) / 2]

    def names_found(prefix: str) -> int:
        return len(translate(without_prefix(state, prefix)).keys() & needed)

    return max(["", *frequent], key=names_found)


def without_prefix(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The state with the prefix taken off the names that have it. Those win over any others."""
    inside, outside = {}, {}
    for name, tensor in state.items():
        if name.startswith(prefix):
            inside[name.removeprefix(prefix)] = tensor
        else:
            outside[name] = tensor
    return outside | inside


def is_from_fast_reid(state: Mapping[str, Tensor]) -> bool:
    return any(part in name for name in state for part in _FAST_REID_NAMES)
