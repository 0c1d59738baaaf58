"""From feature maps to unit features: pooling in horizontal stripes, and normalising.

Without a compiler, autograd would take dozens of operations for the gradients of these two steps,
many of them over whole maps. So each step has its gradient written out. A compiler gets the plain
formula, which it fuses by itself.
"""

from typing import Any

import torch
from torch import Tensor

GEM_FLOOR = 1e-6  # The generalised mean raises smaller values to this, the usual floor for GeM.
LEAST_NORM = 1e-12  # No row is divided by less. It is the `eps` of `F.normalize`.


def pool_stripes(maps: Tensor, stripes: int, power: Tensor | None) -> Tensor:
    """(batch, channels, h, w) → float32 (batch, stripes × channels), the top stripe first.

    Each stripe gives its average or, with `power`, its generalised mean (GeM; Radenović et al.,
    2018). The stripes are those of torch's adaptive pooling. That is not used itself, because its
    gradient on CUDA differs from run to run.
    """
    if maps.shape[2] % stripes:
        return _pool_overlapping_stripes(maps, stripes, power)
    cells = maps.flatten(2).mT.unflatten(1, (stripes, -1))  # (batch, stripes, cells, channels)
    if power is None:
        return cells.mean(2, dtype=torch.float32).flatten(1)
    if _uses_written_gradients():
        return _GeneralisedMean.apply(cells, power).flatten(1)
    # This is cells ** power. On a CPU, `pow` is slower.
    powered = cells.clamp(min=GEM_FLOOR).float().log().mul(power).exp()
    return powered.mean(2).pow(1 / power).flatten(1)


def _pool_overlapping_stripes(maps: Tensor, stripes: int, power: Tensor | None) -> Tensor:
    """Where the stripes do not divide the height, each is rounded outwards to whole rows."""
    height = maps.shape[2]
    pooled = []
    for stripe in range(stripes):
        top = stripe * height // stripes
        bottom = ((stripe + 1) * height + stripes - 1) // stripes
        pooled.append(pool_stripes(maps[:, :, top:bottom], 1, power))
    return torch.cat(pooled, 1)


def unit(rows: Tensor) -> Tensor:
    """Scale each row to length 1.

    `F.normalize` does the same, but its ONNX graph has nodes that onnxruntime cannot put on a GPU.
    """
    if _uses_written_gradients():
        return _Unit.apply(rows)
    return rows / rows.norm(dim=1, keepdim=True).clamp(min=LEAST_NORM)


def _uses_written_gradients() -> bool:
    return torch.is_grad_enabled() and not torch.compiler.is_compiling()


class _GeneralisedMean(torch.autograd.Function):
    """(batch, stripes, cells, channels) → (batch, stripes, channels), by y = mean(xᵖ)^(1/p).

    The derivatives are dy/dx = y·xᵖ⁻¹ / sum(xᵖ) and dy/dp = y/p·(E[log x] − log y), where the
    expectation E weighs each cell by xᵖ.
    """

    @staticmethod
    def forward(ctx: Any, cells: Tensor, power: Tensor) -> Tensor:
        x = cells.clamp(min=GEM_FLOOR)
        log_x = x.float().log()
        slopes = (log_x * (power - 1)).exp_()  # xᵖ⁻¹
        powered = slopes * x  # xᵖ
        sums = powered.sum(2)
        log_y = (sums / x.shape[2]).log_().div_(power)
        y = log_y.exp()
        log_gap = powered.mul_(log_x).sum(2).div_(sums).sub_(log_y)  # E[log x] − log y
        ctx.save_for_backward(cells, power, slopes, sums, log_gap, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        cells, power, slopes, sums, log_gap, y = ctx.saved_tensors
        scaled = gradient * y
        # `out` gives the result the layout and the type of the cells.
        cells_gradient = torch.mul(slopes, (scaled / sums)[:, :, None], out=torch.empty_like(cells))
        # A cell that was raised to the floor gets no gradient.
        cells_gradient = torch.ops.aten.threshold_backward(cells_gradient, cells, GEM_FLOOR)
        power_gradient = (scaled * log_gap).sum() / power
        return cells_gradient, power_gradient


class _Unit(torch.autograd.Function):
    """u = x / |x|. The gradient loses its part along u, and is divided by |x|."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        lengths = rows.norm(dim=1, keepdim=True).clamp(min=LEAST_NORM)
        units = rows / lengths
        ctx.save_for_backward(lengths, units)
        return units

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        lengths, units = ctx.saved_tensors
        along = (gradient * units).sum(1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1).div_(lengths)
