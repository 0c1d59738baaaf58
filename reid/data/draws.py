"""VehicleID's protocol: the gallery is one random image of each identity, drawn several times."""

from collections.abc import Sequence

import numpy as np

from reid.support.seeds import generator


def drawn_gallery(identities: np.ndarray, paths: Sequence[str], draw: int) -> np.ndarray:
    """(images,) bool: whether each image is in the gallery of this draw. The others are queries.

    It follows from the draw's number and the files' names. So every model and seed meets the same
    galleries, wherever the files lie and in whichever order they are listed.
    """
    names = [path.replace("\\", "/").rpartition("/")[2] for path in paths]
    shuffled = generator(0, "gallery", draw).permutation(np.argsort(names, kind="stable"))
    _, first_of_each = np.unique(identities[shuffled], return_index=True)
    in_gallery = np.zeros(len(identities), bool)
    in_gallery[shuffled[first_of_each]] = True
    return in_gallery
