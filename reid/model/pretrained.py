"""A new encoder with its starting weights, from a hub or from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import timm
import torch
import torchvision
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from reid.model.backbones import TORCHVISION
from reid.model.batchnorm import norm_layers, rescale_convolutions
from reid.model.encoder import Encoder, ModelConfig
from reid.model.files import MODEL_FILE, read_model_state
from reid.model.foreign import translate
from reid.support.console import log
from reid.support.errors import UserError, require

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".tar", ".bin", ".ckpt")
_CURE = (
    "Check the name and the network, or download the file elsewhere and pass model.weights=FILE; "
    "model.weights=null starts from random weights."
)


def create_encoder(config: ModelConfig, seed: int) -> Encoder:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        encoder = Encoder(config)
    if config.weights not in (None, "none") and (path := locate_weights(config)):
        load_weights(encoder, path)
        if config.rescale:
            encoder.backbone = rescale_convolutions(encoder.backbone, encoder.size)
    return encoder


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
    from_torchvision = name == "pretrained" and config.backbone.startswith(TORCHVISION)
    if name == "pretrained" and not from_torchvision:
        name = getattr(timm.get_pretrained_cfg(config.backbone), "hf_hub_id", None) or ""
        require(name, f"model.backbone={config.backbone} has no pretrained weights. {_CURE}")
    try:
        return _from_torchvision(config.backbone) if from_torchvision else _from_hub(name, download)
    except Exception as error:  # Each HTTP client has its own family of errors.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise UserError(
            f"Cannot fetch the weights {name} for {config.backbone}: {reason}\n{_CURE}"
        ) from error


def _from_hub(name: str, download: bool) -> Path | None:
    cached = huggingface_hub.try_to_load_from_cache(name, MODEL_FILE)
    if isinstance(cached, str):
        return Path(cached)
    # This fails at once without a network, where the download would retry for half a minute.
    huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, MODEL_FILE))
    if not download:
        return None
    log.info(f"Downloading {name} from Hugging Face.")
    return Path(huggingface_hub.hf_hub_download(name, MODEL_FILE))


def _from_torchvision(backbone: str) -> Path:
    url = torchvision.models.get_model_weights(backbone.removeprefix(TORCHVISION))["DEFAULT"].url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path


def load_weights(encoder: Encoder, path: Path) -> None:
    """Load what fits, and give an account of what does not."""
    found, eps = _read(path)
    offered, wanted = translate(found), encoder.state_dict()
    if "backbone.pos_embed" in offered and "backbone.pos_embed" in wanted:
        offered["backbone.pos_embed"] = _fit_positions(offered["backbone.pos_embed"], encoder)
    fitting = {k: v for k, v in offered.items() if k in wanted and v.shape == wanted[k].shape}
    needed = [k for k in wanted if k.startswith("backbone.") and "num_batches" not in k]
    missing = [name for name in needed if name not in fitting]
    require(
        len(missing) <= len(needed) // 10,
        f"{path} lacks {len(missing)} of the {len(needed)} tensors of {encoder.config.backbone}, "
        f"or has them in other shapes: {_some(missing)}. Set model.backbone and model.stripes to "
        "the file's architecture.",
    )
    require(
        all(tensor.isfinite().all() for tensor in fitting.values()),
        f"{path} holds weights that are not finite numbers. Use an earlier checkpoint.",
    )
    encoder.load_state_dict(fitting, strict=False)
    for name, layer in norm_layers(encoder).items():
        layer.eps = eps.get(name, layer.eps)
    unused = [name.removeprefix("backbone.") for name in offered if name not in fitting]
    log.info(
        f"Loaded {len(fitting)} tensors from {path}."
        + (f" Unused: {_some(unused)}." * bool(unused))
    )
    if missing:
        log.warning(f"{path} has nothing that fits {_some(missing)}; these start at random.")


def _read(path: Path) -> tuple[Mapping[str, Tensor], Mapping[str, float]]:
    """The tensors of a weights file, and the BatchNorm eps values if it is one of ours."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        if is_safetensors:
            with safetensors.safe_open(path, "pt") as opened:
                if "encoder" not in (opened.metadata() or {}):
                    return safetensors.torch.load_file(path), {}
            ours = read_model_state(path)
            return ours["weights"], ours["eps"]
        state: Any = torch.load(path, map_location="cpu", weights_only=True)
        for wrapper in ("state_dict", "model", "model_state_dict"):
            state = state[wrapper] if isinstance(state.get(wrapper), Mapping) else state
        return {str(k): v for k, v in state.items() if isinstance(v, Tensor)}, {}
    except UserError:
        raise
    except Exception as error:  # A damaged archive or a refused pickle can raise nearly anything.
        raise UserError(
            f"{path} is damaged, or holds Python objects beside its tensors, and reid never runs a "
            f"pickle ({type(error).__name__}). Where you trust it, save its state dict alone."
        ) from error


def _fit_positions(positions: Tensor, encoder: Encoder) -> Tensor:
    """Resample a transformer's square grid of position embeddings to our input size."""
    backbone: Any = encoder.backbone
    prefix = 0 if getattr(backbone, "no_embed_class", False) else backbone.num_prefix_tokens
    if positions.shape == backbone.pos_embed.shape or (positions.shape[1] - prefix) ** 0.5 % 1:
        return positions
    grid = list(backbone.patch_embed.grid_size)
    return resample_abs_pos_embed(positions, grid, num_prefix_tokens=prefix)


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
