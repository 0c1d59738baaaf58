"""The optimiser and its learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from reid.support.errors import one_of, within
from reid.training.muon import Muon

Moments = dict[str, dict[str, Tensor]]  # a parameter's name → the optimiser's state for it
# conf/train.yaml states both of these.
SGD_MOMENTUM = 0.9
STEP_DECAY = 0.1


@dataclass
class OptimConfig:
    """The `optim` settings; conf/train.yaml explains each."""

    name: str
    lr: float
    backbone_lr_scale: float
    weight_decay: float
    warmup: float
    schedule: str
    decay_every: int
    layer_decay: float
    decay_norms: bool | None

    def __post_init__(self) -> None:
        one_of("optim.name", self.name, "adam", "adamw", "sgd", "muon")
        within("optim.layer_decay", self.layer_decay, 0.01, 1)
        one_of("optim.schedule", self.schedule, "cosine", "step")
        for key in ("lr", "backbone_lr_scale", "weight_decay"):
            within(f"optim.{key}", getattr(self, key), 0)
        within("optim.warmup", self.warmup, 0, 1)
        within("optim.decay_every", self.decay_every, 1)


def create_optimiser(model: nn.Module, config: OptimConfig) -> torch.optim.Optimizer:
    """The optimiser for an objective or an encoder.

    It is fused, since only a fused one can skip a step without the host reading a value.
    """
    groups = _parameter_groups(model, config)
    if config.name != "sgd":
        kinds = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}
        return kinds[config.name](groups, config.lr, fused=True)
    optimiser = torch.optim.SGD(groups, config.lr, SGD_MOMENTUM, nesterov=True, fused=True)
    for group in groups:
        for parameter in group["params"]:  # If its first step is skipped, torch leaves these unset.
            optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


def _parameter_groups(model: nn.Module, config: OptimConfig) -> list[dict[str, Any]]:
    """The parameters that learn, grouped by how. `scale` multiplies a group's learning rate."""
    encoder: Any = getattr(model, "encoder", model)
    backbone = encoder.backbone
    depths = encoder.stages.depths(backbone)
    deepest = max(depths.values())
    scales = {}
    for name, depth in depths.items():
        layer_scale = config.layer_decay ** (deepest - depth)
        scales[backbone.get_parameter(name)] = config.backbone_lr_scale * layer_scale
    matrices, tokens = _hidden_matrices(backbone), _tokens(backbone)
    decay_all = config.name in ("adam", "sgd") if config.decay_norms is None else config.decay_norms

    alike: dict[tuple[float, float, bool], list[Tensor]] = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad:
            is_weight = parameter.ndim > 1 and parameter not in tokens
            decay = config.weight_decay if decay_all or is_weight else 0.0
            orthogonal = config.name == "muon" and parameter in matrices
            alike[scales.get(parameter, 1.0), decay, orthogonal].append(parameter)
    return [
        {"params": parameters, "scale": scale, "weight_decay": decay, "orthogonal": orthogonal}
        for (scale, decay, orthogonal), parameters in alike.items()
    ]


def _tokens(backbone: nn.Module) -> set[Tensor]:
    """Class tokens, position embeddings and the like, as timm names them."""
    if not hasattr(backbone, "no_weight_decay"):
        return set()
    words: set[str] = backbone.no_weight_decay()  # type: ignore[operator]
    return {p for name, p in backbone.named_parameters() if any(word in name for word in words)}


def _hidden_matrices(backbone: nn.Module) -> set[Tensor]:
    """Muon moves the weights of convolutions and linear layers, but no first or grouped one."""
    layers = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    return {layer.weight for layer in layers[1:] if getattr(layer, "groups", 1) == 1}


def moments_by_name(optimiser: torch.optim.Optimizer, trained: Mapping[str, Tensor]) -> Moments:
    return {name: dict(optimiser.state[p]) for name, p in trained.items() if p in optimiser.state}


def load_moments(
    optimiser: torch.optim.Optimizer, trained: Mapping[str, Tensor], moments: Moments
) -> None:
    for name, values in moments.items():
        parameter = trained[name]
        optimiser.state[parameter] = {key: _like(parameter, one) for key, one in values.items()}


def _like(parameter: Tensor, stored: Tensor) -> Tensor:
    """A stored moment in its parameter's layout, or a stored count of steps on its device.

    A fused optimiser pairs elements by their place in memory, and files keep no strides.
    """
    return torch.empty_like(parameter).copy_(stored) if stored.ndim else stored.to(parameter.device)


def learning_rate(config: OptimConfig, step: int, steps_per_epoch: int, total: int) -> float:
    warmed = min(1.0, (step + 1) / max(1.0, config.warmup * total))
    if config.schedule == "step":
        return config.lr * warmed * STEP_DECAY ** (step // (steps_per_epoch * config.decay_every))
    return config.lr * warmed * (1 + math.cos(math.pi * step / total)) / 2
