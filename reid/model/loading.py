"""Loading a weights file into an encoder that it may fit only in part."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from timm.layers import resample_abs_pos_embed, resize_rel_pos_bias_table
from torch import Tensor

from reid.model.batchnorm import norm_layers
from reid.model.checkpoint_files import WeightsFile
from reid.model.encoder import Encoder
from reid.model.foreign import find_prefix, translate, without_prefix
from reid.support.console import log
from reid.support.errors import UserError, require

# A file may lack one in so many of the backbone's tensors. With more missing, it is taken to be of
# another architecture. Chosen by hand.
_MAY_LACK_ONE_IN = 10
_NAMES_SHOWN = 4
# The settings that decide what each number of a feature means.
_FEATURE_SETTINGS = (
    "backbone",
    "size",
    "last_stride",
    "mean",
    "std",
    "stripes",
    "pooling",
    "feature",
)


def load_weights(encoder: Encoder, path: Path, file: WeightsFile) -> None:
    """Load the tensors that fit, and log those that do not. `file` is what was read at `path`."""
    own = encoder.state_dict()
    needed = [name for name in own if name.startswith("backbone.") and "num_batches" not in name]
    prefix = find_prefix(file.tensors, needed)
    offered = translate(without_prefix(file.tensors, prefix))
    for name in offered.keys() & needed:
        if offered[name].shape != own[name].shape:
            offered[name] = _resize_positions(name, offered[name], encoder)
    fitting = {
        name: tensor
        for name, tensor in offered.items()
        if name in own and tensor.shape == own[name].shape
    }

    missing = [name for name in needed if name not in fitting]
    if len(missing) > len(needed) // _MAY_LACK_ONE_IN:
        raise UserError(
            f"{path} lacks {len(missing)} of the {len(needed)} tensors of "
            f"{encoder.config.backbone}, or has them in other shapes: {_first_few(missing)}. "
            f"{_architecture_advice(offered)}"
        )
    require(
        all(tensor.isfinite().all() for tensor in fitting.values()),
        f"{path} holds weights that are not finite numbers. Use an earlier checkpoint.",
    )

    encoder.load_state_dict(fitting, strict=False)
    for name, layer in norm_layers(encoder).items():
        layer.eps = file.eps.get(name, layer.eps)
    unused = [name.removeprefix("backbone.") for name in offered if name not in fitting]
    if "whitening" in file.tensors and _same_features(encoder, file):
        encoder.whitening = file.tensors["whitening"].clone()
        unused.remove("whitening")
    _log_account(path, prefix, len(fitting), unused, missing)


def _architecture_advice(offered: Mapping[str, Tensor]) -> str:
    advice = "Set model.backbone and model.stripes to the file's architecture."
    if any(".IN." in name for name in offered):
        advice += " Its names are an IBN-ResNet's, such as resnet50_ibn_a's."
    return advice


def _log_account(
    path: Path, prefix: str, loaded: int, unused: list[str], missing: list[str]
) -> None:
    source = f"{path}, under {prefix}*" if prefix else str(path)
    account = f"Loaded {loaded} tensors from {source}."
    if unused:
        account += f" Unused: {_first_few(unused)}."
    log.info(account)
    if missing:
        log.warning(f"{path} has nothing that fits {_first_few(missing)}; these start at random.")


def _same_features(encoder: Encoder, file: WeightsFile) -> bool:
    """Whether the file is our own model with the encoder's features, so its whitening applies."""
    return all(file.config.get(key) == getattr(encoder.config, key) for key in _FEATURE_SETTINGS)


def _resize_positions(name: str, tensor: Tensor, encoder: Encoder) -> Tensor:
    """Resample a transformer's positions to our input size. Any other tensor stays as it is."""
    if name == "backbone.pos_embed" and tensor.ndim == 3:  # (1, tokens, channels)
        net: Any = encoder.backbone
        prefix_tokens = 0 if getattr(net, "no_embed_class", False) else net.num_prefix_tokens
        old_side = (tensor.shape[1] - prefix_tokens) ** 0.5
        if old_side.is_integer():  # Only a square grid's shape follows from its length.
            grid = list(net.patch_embed.grid_size)
            return resample_abs_pos_embed(tensor.float(), grid, num_prefix_tokens=prefix_tokens)
    if name.endswith(".relative_position_bias_table"):  # Swin's.
        attention: Any = encoder.get_submodule(name.rpartition(".")[0])
        shape = attention.relative_position_bias_table.shape
        with contextlib.suppress(AssertionError, RuntimeError):  # It is of another architecture.
            return resize_rel_pos_bias_table(tensor, attention.window_size, shape)
    return tensor


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    if len(names) <= _NAMES_SHOWN:
        return shown
    return f"{shown} and {len(names) - _NAMES_SHOWN} more"
