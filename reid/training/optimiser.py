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
    layer_decay: float = 1.0
    decay_norms: bool | None = None

    def __post_init__(self) -> None:
        one_of("optim.name", self.name, "adam", "adamw", "sgd", "muon")
        within("optim.layer_decay", self.layer_decay, 0.01, 1)
        one_of("optim.schedule", self.schedule, "cosine", "step")
        for key in ("lr", "backbone_lr_scale", "weight_decay"):
            within(f"optim.{key}", getattr(self, key), 0)
        within("optim.warmup", self.warmup, 0, 1)
        within("optim.decay_every", self.decay_every, 1)


def create_optimiser(model: nn.Module, config: OptimConfig) -> torch.optim.Optimizer:
    """For an objective or an encoder. Fused, since only those skip a step without the host."""
    encoder: Any = getattr(model, "encoder", model)
    depths, matrices = encoder.stages.depths(encoder.backbone), _hidden_matrices(encoder)
    depth_of = {encoder.backbone.get_parameter(name): depth for name, depth in depths.items()}
    deepest, tokens = max(depths.values()), _tokens(encoder.backbone)
    decay_all = config.name in ("adam", "sgd") if config.decay_norms is None else config.decay_norms

    alike: dict[tuple[float, float, bool], list[Tensor]] = defaultdict(list)
    for parameter in (p for p in model.parameters() if p.requires_grad):
        scale = 1.0
        if parameter in depth_of:
            scale = config.backbone_lr_scale * config.layer_decay ** (deepest - depth_of[parameter])
        decays = decay_all or (parameter.ndim > 1 and parameter not in tokens)
        orthogonal = config.name == "muon" and parameter in matrices
        alike[scale, config.weight_decay * decays, orthogonal].append(parameter)
    groups = [
        {"params": parameters, "scale": scale, "weight_decay": decay, "orthogonal": orthogonal}
        for (scale, decay, orthogonal), parameters in alike.items()
    ]
    if config.name != "sgd":
        kinds = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}
        return kinds[config.name](groups, config.lr, fused=True)
    optimiser = torch.optim.SGD(groups, config.lr, 0.9, nesterov=True, fused=True)
    for parameters in alike.values():
        for one in parameters:  # If its first step is skipped, torch leaves these unset.
            optimiser.state[one]["momentum_buffer"] = torch.zeros_like(one)
    return optimiser


def _tokens(backbone: nn.Module) -> set[Tensor]:
    """Class tokens, position embeddings and the like, as timm names them."""
    marks: set[str] = getattr(backbone, "no_weight_decay", set)()
    return {p for name, p in backbone.named_parameters() if any(mark in name for mark in marks)}


def _hidden_matrices(encoder: Any) -> set[Tensor]:
    """Muon's share: convolutions and linear layers, but not the first or depthwise ones."""
    layers = [m for m in encoder.backbone.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
    return {layer.weight for layer in layers[1:] if getattr(layer, "groups", 1) == 1}


def moments_by_name(optimiser: torch.optim.Optimizer, trained: Mapping[str, Tensor]) -> Moments:
    return {name: dict(optimiser.state[p]) for name, p in trained.items() if p in optimiser.state}


def load_moments(
    optimiser: torch.optim.Optimizer, trained: Mapping[str, Tensor], moments: Moments
) -> None:
    for name, values in moments.items():
        parameter = trained[name]
        # A fused optimiser pairs elements by their place in memory, and files keep no strides.
        optimiser.state[parameter] = {
            key: torch.empty_like(parameter).copy_(v) if v.ndim else v.to(parameter.device)
            for key, v in values.items()
        }


def learning_rate(config: OptimConfig, step: int, steps_per_epoch: int, total: int) -> float:
    warmed = min(1.0, (step + 1) / max(1.0, config.warmup * total))
    if config.schedule == "step":
        return config.lr * warmed * 0.1 ** (step // (steps_per_epoch * config.decay_every))
    return config.lr * warmed * (1 + math.cos(math.pi * step / total)) / 2
