"""The directions in which rows vary most."""

import torch
from torch import Tensor


def main_axes(rows: Tensor, start: Tensor, rounds: int) -> Tensor:
    """(d, k) orthonormal axes that nearly span the k principal axes of the (N, d) rows.

    They are found by subspace iteration (Halko et al., 2011) from `start`, which is any k
    directions, (d, k). The rows are not centred here.
    """
    axes = start
    for _ in range(rounds):
        axes = torch.linalg.qr(rows.T @ (rows @ axes)).Q
    return axes
