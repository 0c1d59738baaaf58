"""Randomness that depends on what it is for, never on what ran before."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose at one step or generation."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])
