"""The directions in which rows vary most."""

import torch
from torch import Tensor


def main_axes(rows: Tensor, start: Tensor, rounds: int) -> Tensor:
    """(d, k) orthonormal axes from any k, by subspace iteration (Halko et al., 2011)."""
    for _ in range(rounds):
        start = torch.linalg.qr(rows.T @ (rows @ start)).Q
    return start
