"""A new encoder with its starting weights, from a hub or from a file."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
import torchvision
from huggingface_hub.errors import EntryNotFoundError

from reid.model.backbones import TORCHVISION, timm_config
from reid.model.checkpoint_files import WeightsFile, read_weights
from reid.model.encoder import IMAGENET_MEAN, Encoder, ModelConfig
from reid.model.files import MODEL_FILE
from reid.model.foreign import is_from_fast_reid
from reid.model.loading import load_weights
from reid.model.rescaling import rescale_convolutions
from reid.support.console import log
from reid.support.errors import UserError, require

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".tar", ".bin", ".ckpt")
# Some repositories on the hub have only this file. It is a pickle, but no code in it is run.
_TORCH_FILE = "pytorch_model.bin"
_LONGEST_REASON = 200  # The characters of another library's error that ours quotes.
_CURE = (
    "Check the name and the network, or download the file elsewhere and pass model.weights=FILE; "
    "model.weights=null starts from random weights."
)


def create_encoder(config: ModelConfig, seed: int) -> Encoder:
    """The encoder that training starts from. Weights that no file gives are drawn from `seed`."""
    if config.weights in (None, "none"):
        return _random_encoder(config, seed)
    path = locate_weights(config)
    assert path is not None  # It may download, so it finds the file or raises.
    file = read_weights(path)
    encoder = _random_encoder(_fitted_to(config, file), seed)
    load_weights(encoder, path, file)
    if config.rescale:
        encoder.backbone = rescale_convolutions(encoder.backbone, encoder.size)
    return encoder


def _random_encoder(config: ModelConfig, seed: int) -> Encoder:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Encoder(config)


def _fitted_to(config: ModelConfig, file: WeightsFile) -> ModelConfig:
    """Fill in what the weights expect of the input and of the max-pool, where it is not given."""
    expected = _expected_settings(config, file)
    unset = [key for key in ("mean", "std", "ceil_pool") if getattr(config, key) is None]
    filled: dict[str, Any] = {key: expected.get(key) for key in unset}
    fitted = dataclasses.replace(config, **filled)
    if config.mean is None and fitted.mean not in (None, IMAGENET_MEAN):
        log.info(f"These weights take model.mean={fitted.mean} and model.std={fitted.std}.")
    return fitted


def _expected_settings(config: ModelConfig, file: WeightsFile) -> Mapping[str, Any]:
    """The `model` settings that the weights were trained with, as far as they are known."""
    if file.config:
        return file.config
    expected: dict[str, Any] = {"ceil_pool": is_from_fast_reid(file.tensors)}
    # timm has a record for each set of a model's weights. Other weights get the backbone's usual.
    name = (config.weights or "").removeprefix("timm/")
    record = timm_config(name if timm.is_model_pretrained(name) else config.backbone)
    if record:
        expected |= {"mean": list(record.mean), "std": list(record.std)}
    return expected


class CannotFetch(UserError):
    """Pretrained weights are neither in the cache nor to be had from the network."""

    def __init__(self, problem: str, cure: str) -> None:
        super().__init__(problem, cure)
        self.problem, self.cure = problem, cure

    def __str__(self) -> str:
        return f"{self.problem}\n{self.cure}"


def locate_weights(config: ModelConfig, download: bool = True) -> Path | None:
    """The file that `model.weights` means, downloaded if it is not in the cache.

    Without `download`, a file that could be fetched from Hugging Face gives None. torchvision's
    files are downloaded in any case.
    """
    name = config.weights or ""
    if name != "pretrained" and _looks_like_a_path(name):
        return _local_file(name)
    from_torchvision = name == "pretrained" and config.backbone.startswith(TORCHVISION)
    filename = MODEL_FILE
    if name == "pretrained" and not from_torchvision:
        name, filename = _usual_hub_file(config.backbone)
    try:
        if from_torchvision:
            return _from_torchvision(config.backbone)
        return _from_hub(name, filename, download)
    except Exception as error:  # Each HTTP client has its own family of errors.
        description = str(error).strip() or type(error).__name__
        reason = description.splitlines()[0][:_LONGEST_REASON]
        problem = f"Cannot fetch the weights {name} for {config.backbone}: {reason}"
        raise CannotFetch(problem, _CURE) from error


def _looks_like_a_path(name: str) -> bool:
    """A name on the hub has a slash too, so a slash inside it says nothing."""
    exists = Path(name).expanduser().exists()
    return exists or name.endswith(_FILE_SUFFIXES) or name.startswith((".", "/", "~"))


def _local_file(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        path = path / MODEL_FILE
    require(path.is_file(), f"model.weights={name}: there is no file {path}. Check the path.")
    return path


def _usual_hub_file(backbone: str) -> tuple[str, str]:
    """The repository and the file in which timm keeps this backbone's default weights."""
    record = timm_config(backbone)
    require(
        record and record.hf_hub_id,
        f"model.backbone={backbone} has no pretrained weights. {_CURE}",
    )
    return record.hf_hub_id, record.hf_hub_filename or MODEL_FILE


def _from_hub(repository: str, filename: str, download: bool) -> Path | None:
    for candidate in (filename, _TORCH_FILE):
        cached = huggingface_hub.try_to_load_from_cache(repository, candidate)
        if isinstance(cached, str):
            return Path(cached)
    # Asking for a file's metadata fails at once without a network, where the download would retry
    # for half a minute.
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, filename))
    except EntryNotFoundError:
        filename = _TORCH_FILE
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, filename))
    if not download:
        return None
    log.info(f"Downloading {repository} from Hugging Face.")
    return Path(huggingface_hub.hf_hub_download(repository, filename))


def _from_torchvision(backbone: str) -> Path:
    url = torchvision.models.get_model_weights(backbone.removeprefix(TORCHVISION))["DEFAULT"].url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path
