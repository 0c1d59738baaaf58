"""Randomness that depends on what it is for, never on what ran before."""

import contextlib
import zlib
from collections.abc import Iterator

import numpy as np
import torch

from reid.support.devices import CPU


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose at one step or generation."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


@contextlib.contextmanager
def torch_seeded(
    seed: int, purpose: str, index: int = 0, device: torch.device = CPU
) -> Iterator[None]:
    """For layers that draw from torch's own generators, which are put back afterwards."""
    number = int(generator(seed, purpose, index).integers(2**63))
    has_own_generator = device.type in ("cuda", "mps")
    cards = [device] if has_own_generator else []
    with torch.random.fork_rng(cards, device_type=device.type if has_own_generator else "cpu"):
        torch.default_generator.manual_seed(number)
        if has_own_generator:
            torch.get_device_module(device).manual_seed(number)
        yield
