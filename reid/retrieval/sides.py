"""The sides of feature files' rows, and what a search cannot rule out because of them."""

import numpy as np
import torch
from torch import Tensor

from reid.data.sides import side_codes
from reid.retrieval.features import Features


def side_words(*parts: Features) -> np.ndarray:
    """The sides of these sets as text, end to end, with "" for a set that has none."""
    columns = [np.full(len(part), "") if part.sides is None else part.sides for part in parts]
    return np.concatenate([column.astype(str) for column in columns])


def sides_of(*parts: Features) -> Tensor | None:
    """The sides of these sets, end to end, as `side_codes` numbers them."""
    if all(part.sides is None for part in parts):
        return None
    sides = side_codes(side_words(*parts).tolist())
    return None if sides is None else torch.from_numpy(sides)


def may_be_known_by_another_side(query: Features, gallery: Features) -> np.ndarray:
    """(queries,) whether the gallery has somebody only from other sides than the query may show.

    A gallery image without an identity counts as an individual of its own.
    """
    both = sides_of(query, gallery)
    if both is None:
        return np.zeros(len(query), bool)
    asked, held = np.split(both.numpy(), [len(query)])
    identities = gallery.coded("identities")
    individuals = np.where(identities >= 0, identities, len(gallery) + np.arange(len(gallery)))
    with_a_side = len(np.unique(individuals[held >= 0]))
    sides = range(int(both.max()) + 1)
    is_lacked = np.array(
        [len(np.unique(individuals[held == side])) < with_a_side for side in sides]
    )
    return np.where(asked >= 0, is_lacked[asked], is_lacked.any())
