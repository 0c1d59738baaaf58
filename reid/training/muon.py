"""Muon (Jordan et al., 2024): momentum whose every direction is brought to about the same length.

torch's own takes only matrices, and cannot skip a step without asking the host.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9  # The same as for `optim.name=sgd`.
# The rounds of Newton–Schulz iteration and their polynomial, as in torch.optim.Muon.
ROUNDS = 5
COEFFICIENTS = (3.4445, -4.7750, 2.0315)
# An update gets the root mean square of AdamW's usual one (Liu et al., 2025), so that one learning
# rate serves both.
UPDATE_RMS = 0.2


class Muon(torch.optim.AdamW):
    """Muon for the groups marked `orthogonal`, and fused AdamW for the others."""

    half = False  # Whether to orthogonalise in bf16, as published. Many CPUs would only emulate it.

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group["orthogonal"]]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in groups:
            if group["orthogonal"]:
                for parameter in group["params"]:
                    self._update(parameter, group["lr"], group["weight_decay"])

    def _update(self, parameter: Any, lr: float, decay: float) -> None:
        # The learner sets these two for any fused optimiser, as GradScaler would.
        skipped, scale = getattr(self, "found_inf", None), getattr(self, "grad_scale", None)
        sound = parameter.new_ones((), dtype=torch.bool) if skipped is None else skipped == 0
        gradient = parameter.grad if scale is None else parameter.grad / scale
        if "momentum_buffer" not in self.state[parameter]:
            self.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        velocity = self.state[parameter]["momentum_buffer"]
        torch.where(sound, gradient.add(velocity, alpha=MOMENTUM), velocity, out=velocity)
        matrix = gradient.add(velocity, alpha=MOMENTUM).flatten(1)  # Nesterov's look ahead.
        update = orthogonalised(matrix, self.half).reshape(parameter.shape)
        update *= UPDATE_RMS * max(matrix.shape) ** 0.5
        update.add_(parameter, alpha=decay)
        parameter.sub_(torch.where(sound, update, 0), alpha=lr)


def orthogonalised(matrix: Tensor, half: bool = False) -> Tensor:
    """The matrix with its singular values moved to near 1, by Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, half).T
    x = matrix / matrix.norm().clamp(min=1e-12)
    x = x.bfloat16() if half else x
    a, b, c = COEFFICIENTS
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()
