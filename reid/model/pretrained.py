"""A new encoder with its starting weights, from a hub or from a file."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
import torchvision
from huggingface_hub.errors import EntryNotFoundError
from timm.layers import resample_abs_pos_embed, resize_rel_pos_bias_table
from torch import Tensor

from reid.model.backbones import TORCHVISION, timm_config
from reid.model.batchnorm import norm_layers, rescale_convolutions
from reid.model.checkpoint_files import WeightsFile, read_weights
from reid.model.encoder import IMAGENET, Encoder, ModelConfig
from reid.model.files import MODEL_FILE
from reid.model.foreign import find_prefix, is_from_fast_reid, translate, without_prefix
from reid.support.console import log
from reid.support.errors import UserError, require

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".tar", ".bin", ".ckpt")
_TORCH_FILE = "pytorch_model.bin"  # All that some repositories have. No code in it is run.
_CURE = (
    "Check the name and the network, or download the file elsewhere and pass model.weights=FILE; "
    "model.weights=null starts from random weights."
)


def create_encoder(config: ModelConfig, seed: int) -> Encoder:
    path = None if config.weights in (None, "none") else locate_weights(config)
    file = path and read_weights(path)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        encoder = Encoder(_fitted_to(config, file) if file else config)
    if path and file:
        load_weights(encoder, path, file)
        if config.rescale:
            encoder.backbone = rescale_convolutions(encoder.backbone, encoder.size)
    return encoder


def _fitted_to(config: ModelConfig, file: WeightsFile) -> ModelConfig:
    """Fill in what the weights expect of the input and of the max-pool, where it is not given."""
    expected = dict(file.config)
    if not expected:
        # Each of a timm model's sets of weights has a record of its own.
        name = (config.weights or "").removeprefix("timm/")
        record = timm_config(name if timm.is_model_pretrained(name) else config.backbone)
        expected = {key: list(getattr(record, key)) for key in ("mean", "std") if record}
        expected["ceil_pool"] = is_from_fast_reid(file.tensors)
    unset = [key for key in ("mean", "std", "ceil_pool") if getattr(config, key) is None]
    filled: dict[str, Any] = {key: expected.get(key) for key in unset}
    config = dataclasses.replace(config, **filled)
    if "mean" in unset and config.mean not in (None, IMAGENET[0]):
        log.info(f"These weights take model.mean={config.mean} and model.std={config.std}.")
    return config


def locate_weights(config: ModelConfig, download: bool = True) -> Path | None:
    """The file that `model.weights` means, downloaded if it is not in the cache.

    Without `download`, a file that could be fetched from the hub gives None.
    """
    name = config.weights or ""
    path = Path(name).expanduser()
    looks_local = path.exists() or name.endswith(_FILE_SUFFIXES) or name[:1] in "./~"
    if looks_local and name != "pretrained":
        path = path / MODEL_FILE if path.is_dir() else path
        require(path.is_file(), f"model.weights={name}: there is no file {path}. Check the path.")
        return path
    filename = MODEL_FILE
    from_torchvision = name == "pretrained" and config.backbone.startswith(TORCHVISION)
    if name == "pretrained" and not from_torchvision:
        record = timm_config(config.backbone)
        require(
            record and record.hf_hub_id,
            f"model.backbone={config.backbone} has no pretrained weights. {_CURE}",
        )
        name, filename = record.hf_hub_id, record.hf_hub_filename or MODEL_FILE
    try:
        return (
            _from_torchvision(config.backbone)
            if from_torchvision
            else _from_hub(name, filename, download)
        )
    except Exception as error:  # Each HTTP client has its own family of errors.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise UserError(
            f"Cannot fetch the weights {name} for {config.backbone}: {reason}\n{_CURE}"
        ) from error


def _from_hub(name: str, filename: str, download: bool) -> Path | None:
    for own in (filename, _TORCH_FILE):
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, own), str):
            return Path(cached)
    try:  # This fails at once without a network, where the download would retry for half a minute.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, filename))
    except EntryNotFoundError:
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url(name, filename := _TORCH_FILE)
        )
    if not download:
        return None
    log.info(f"Downloading {name} from Hugging Face.")
    return Path(huggingface_hub.hf_hub_download(name, filename))


def _from_torchvision(backbone: str) -> Path:
    url = torchvision.models.get_model_weights(backbone.removeprefix(TORCHVISION))["DEFAULT"].url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path


def load_weights(encoder: Encoder, path: Path, file: WeightsFile | None = None) -> None:
    """Load what fits, and give an account of what does not."""
    file, wanted = file or read_weights(path), encoder.state_dict()
    needed = [k for k in wanted if k.startswith("backbone.") and "num_batches" not in k]
    prefix = find_prefix(file.tensors, needed)
    offered = translate(without_prefix(file.tensors, prefix))
    for name in offered.keys() & needed:
        if offered[name].shape != wanted[name].shape:
            offered[name] = _resized(name, offered[name], encoder)
    fitting = {k: v for k, v in offered.items() if k in wanted and v.shape == wanted[k].shape}
    missing = [name for name in needed if name not in fitting]
    require(
        len(missing) <= len(needed) // 10,
        f"{path} lacks {len(missing)} of the {len(needed)} tensors of {encoder.config.backbone}, "
        f"or has them in other shapes: {_some(missing)}. Set model.backbone and model.stripes to "
        "the file's architecture."
        + " Its names are an IBN-ResNet's, such as resnet50_ibn_a's."
        * any(".IN." in k for k in offered),
    )
    require(
        all(tensor.isfinite().all() for tensor in fitting.values()),
        f"{path} holds weights that are not finite numbers. Use an earlier checkpoint.",
    )
    encoder.load_state_dict(fitting, strict=False)
    if "whitening" in file.tensors and _same_features(encoder, file):
        encoder.whitening = file.tensors["whitening"].clone()
        del offered["backbone.whitening"]  # As `translate` calls it. It is not unused.
    for name, layer in norm_layers(encoder).items():
        layer.eps = file.eps.get(name, layer.eps)
    unused = [name.removeprefix("backbone.") for name in offered if name not in fitting]
    log.info(
        f"Loaded {len(fitting)} tensors from {path}{f', under {prefix}*' * bool(prefix)}."
        + (f" Unused: {_some(unused)}." * bool(unused))
    )
    if missing:
        log.warning(f"{path} has nothing that fits {_some(missing)}; these start at random.")


def _same_features(encoder: Encoder, file: WeightsFile) -> bool:
    """Whether each number of the feature means what it did in our own model that is loaded."""
    keys = ("backbone", "size", "last_stride", "mean", "std", "stripes", "pooling", "feature")
    return all(file.config.get(key) == getattr(encoder.config, key) for key in keys)


def _resized(name: str, tensor: Tensor, encoder: Encoder) -> Tensor:
    """A transformer's square grid of positions, resampled to our input size. Else as it is."""
    backbone: Any = encoder.backbone
    if name == "backbone.pos_embed" and tensor.ndim == 3:
        prefix = 0 if getattr(backbone, "no_embed_class", False) else backbone.num_prefix_tokens
        if (tensor.shape[1] - prefix) ** 0.5 % 1 == 0:
            grid = list(backbone.patch_embed.grid_size)
            return resample_abs_pos_embed(tensor.float(), grid, num_prefix_tokens=prefix)
    if name.endswith(".relative_position_bias_table"):
        owner: Any = encoder.get_submodule(name.rpartition(".")[0])
        shape = owner.relative_position_bias_table.shape
        with contextlib.suppress(AssertionError, RuntimeError):  # It is of another architecture.
            return resize_rel_pos_bias_table(tensor, owner.window_size, shape)
    return tensor


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
