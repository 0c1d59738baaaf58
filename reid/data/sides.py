"""The sides that images show, such as an animal's two flanks, as numbers."""

from collections.abc import Iterable

import numpy as np

from reid.data.records import name_codes


def side_codes(words: Iterable[str]) -> np.ndarray | None:
    """(N,) each side's number from 0, or −1 where it is unknown. Capitals make no other side.

    None with fewer than two sides, since any two images may then be compared.
    """
    plain = (word.strip().casefold() for word in words)
    sides = name_codes("" if word == "-1" else word for word in plain)
    return sides if sides.max(initial=-1) > 0 else None
