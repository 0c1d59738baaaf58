"""From feature maps to unit features: pooling in horizontal stripes, and normalising.

Uncompiled, autograd would take dozens of operations for these gradients, many of them over whole
maps. So each has its gradient written out. A compiler gets the plain formula.
"""

from typing import Any

import torch
from torch import Tensor

FLOOR = 1e-6  # A generalised mean counts smaller values as this.
SHORTEST = 1e-12


def pool_stripes(maps: Tensor, stripes: int, power: Tensor | None) -> Tensor:
    """(batch, channels, h, w) → float32 (batch, stripes × channels), the top stripe first.

    The stripes are those of adaptive pooling, whose own gradient CUDA cannot repeat exactly. With
    `power`, it is the generalised mean (GeM; Radenović et al., 2018).
    """
    height = maps.shape[2]
    if height % stripes:
        bounds = [(n * height // stripes, -(-(n + 1) * height // stripes)) for n in range(stripes)]
        return torch.cat([pool_stripes(maps[:, :, a:b], 1, power) for a, b in bounds], 1)
    cells = maps.flatten(2).mT.unflatten(1, (stripes, -1))  # (batch, stripes, cells, channels)
    if power is None:
        return cells.mean(2, dtype=torch.float32).flatten(1)
    if _by_hand():
        return _GeneralisedMean.apply(cells, power).flatten(1)
    powered = cells.clamp(min=FLOOR).float().log().mul(power).exp()  # On a CPU, `pow` is slower.
    return powered.mean(2).pow(1 / power).flatten(1)


def unit(rows: Tensor) -> Tensor:
    """As `F.normalize`, whose ONNX graph has nodes that onnxruntime cannot put on a GPU."""
    if _by_hand():
        return _Unit.apply(rows)
    return rows / rows.norm(dim=1, keepdim=True).clamp(min=SHORTEST)


def _by_hand() -> bool:
    return torch.is_grad_enabled() and not torch.compiler.is_compiling()


class _GeneralisedMean(torch.autograd.Function):
    """y = mean(xᵖ)^(1/p), so dy/dx = y·xᵖ⁻¹ / sum(xᵖ), and dy/dp = y/p·(E[log x] − log y).

    E weighs each cell by xᵖ.
    """

    @staticmethod
    def forward(ctx: Any, cells: Tensor, power: Tensor) -> Tensor:
        x = cells.clamp(min=FLOOR)
        logs = x.float().log()
        slopes = (logs * (power - 1)).exp_()
        powered = slopes * x
        sums = powered.sum(2)
        log_y = (sums / x.shape[2]).log_().div_(power)
        y = log_y.exp()
        by_power = powered.mul_(logs).sum(2).div_(sums).sub_(log_y)
        ctx.save_for_backward(cells, power, slopes, sums, by_power, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        cells, power, slopes, sums, by_power, y = ctx.saved_tensors
        gradient = gradient * y
        by_cells = torch.mul(slopes, (gradient / sums)[:, :, None], out=torch.empty_like(cells))
        by_cells = torch.ops.aten.threshold_backward(by_cells, cells, FLOOR)
        return by_cells, (gradient * by_power).sum() / power


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        lengths = rows.norm(dim=1, keepdim=True).clamp(min=SHORTEST)
        ctx.save_for_backward(lengths, units := rows / lengths)
        return units

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        lengths, units = ctx.saved_tensors
        along = (gradient * units).sum(1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1).div_(lengths)
