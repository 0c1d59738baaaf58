"""The optimiser and its learning-rate schedule."""

import math
from dataclasses import dataclass

import torch

from reid.model.encoder import Encoder
from reid.support.errors import one_of, within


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

    def __post_init__(self) -> None:
        one_of("optim.name", self.name, "adam", "adamw", "sgd")
        one_of("optim.schedule", self.schedule, "cosine", "step")
        for key in ("lr", "backbone_lr_scale", "weight_decay"):
            within(f"optim.{key}", getattr(self, key), 0)
        within("optim.warmup", self.warmup, 0, 1)
        within("optim.decay_every", self.decay_every, 1)


def create_optimiser(encoder: Encoder, config: OptimConfig) -> torch.optim.Optimizer:
    """Always fused: only those can skip a step on the device, without asking the host."""
    trained = {name: p for name, p in encoder.named_parameters() if p.requires_grad}
    groups = [
        {"params": [p for name, p in trained.items() if name.startswith("backbone.") == inside]}
        | {"scale": config.backbone_lr_scale if inside else 1.0}
        for inside in (True, False)
    ]
    if config.name != "sgd":
        kind = torch.optim.Adam if config.name == "adam" else torch.optim.AdamW
        return kind(groups, config.lr, weight_decay=config.weight_decay, fused=True)
    optimiser = torch.optim.SGD(
        groups, config.lr, 0.9, weight_decay=config.weight_decay, nesterov=True, fused=True
    )
    for parameter in trained.values():  # If its first step is skipped, torch leaves these unset.
        optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


def learning_rate(config: OptimConfig, step: int, steps_per_epoch: int, total: int) -> float:
    warmed = min(1.0, (step + 1) / max(1.0, config.warmup * total))
    if config.schedule == "step":
        return config.lr * warmed * 0.1 ** (step // (steps_per_epoch * config.decay_every))
    return config.lr * warmed * (1 + math.cos(math.pi * step / total)) / 2
