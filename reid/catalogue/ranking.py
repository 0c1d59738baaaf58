"""The groups that a photo, or a whole group, is likeliest to be. Every page ranks by this."""

from dataclasses import dataclass

import numpy as np

from reid.catalogue.record import Catalogue

CANDIDATES = 5


@dataclass(frozen=True)
class Candidate:
    group: str
    photo: int  # The group's photo that matches best.
    similarity: float  # Of that photo's feature and the query's, from −1 to 1.
    marks: int | None  # How many local marks the two share; None where marks are not used.
    query: int | None = None  # For a whole group: its photo that matched.


class Ranker:
    """It holds the catalogue's features of one moment, and reads the groups afresh at each call.

    `upright` says how marks are matched, and is None where they are not used.
    """

    def __init__(self, catalogue: Catalogue, upright: bool | None) -> None:
        self.catalogue, self.upright = catalogue, upright
        features = catalogue.features()
        self._ids = list(features)
        self._row_of = {id: row for row, id in enumerate(self._ids)}
        self._table = np.array(list(features.values()))

    def for_photo(self, photo: int, count: int = CANDIDATES) -> list[Candidate]:
        """The photo itself is left out, so its own group counts only by its other photos."""
        if photo not in self._row_of:
            return []
        return self._best(self._table[self._row_of[photo]], count, without=photo)

    def for_image(self, path: str, feature: np.ndarray, count: int = CANDIDATES) -> list[Candidate]:
        """For an image from outside. Its `feature` must be of the same model."""
        return self._best(feature, count) if self._ids else []

    def for_group(self, group: str, count: int = CANDIDATES) -> list[Candidate]:
        """Its likeliest duplicates."""
        for photo in self.catalogue.members(group):
            found = self.for_photo(photo.id, count + 1)
            others = [candidate for candidate in found if candidate.group != group][:count]
            return [Candidate(c.group, c.photo, c.similarity, c.marks, photo.id) for c in others]
        return []

    def _best(self, feature: np.ndarray, count: int, without: int = -1) -> list[Candidate]:
        similarities = self._table @ feature
        best: dict[str, Candidate] = {}
        for row in np.argsort(-similarities).tolist():
            photo = self.catalogue.photo(self._ids[row])
            if photo.group_id and photo.id != without and photo.group_id not in best:
                best[photo.group_id] = Candidate(
                    photo.group_id, photo.id, float(similarities[row]), None
                )
            if len(best) == count:
                break
        return list(best.values())
