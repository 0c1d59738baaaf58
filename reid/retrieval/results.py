"""What a search found for each query: its named candidates and its verdict."""

from pathlib import PurePath
from typing import Literal, NamedTuple

import numpy as np

from reid.retrieval.features import Features
from reid.retrieval.folder_names import shared_depth
from reid.retrieval.rule import Rule
from reid.retrieval.sides import may_be_known_by_another_side
from reid.retrieval.verdicts import Verdict, verdicts_of


class Match(NamedTuple):
    path: str
    identity: object  # A number or text; "" if the gallery has none.
    name: str  # For people: the identity, or else the image's path within the gallery.
    similarity: float
    passes: bool  # Whether there is a threshold, and it is reached.


class Result(NamedTuple):
    query: str  # Its path.
    name: str  # Its path among the queries.
    matches: list[Match]  # The best first.
    verdict: Verdict | Literal[""]  # Empty without a rule.

    @property
    def answer(self) -> str:
        """Such as "same as Bella". It never puts a name on a query without a verdict for that."""
        if not self.matches:
            return ", ".join(filter(None, [self.verdict, "no candidate"]))
        best = self.matches[0].name
        if self.verdict == "same":
            return f"same as {best}"
        return ", ".join(filter(None, [self.verdict, f"most like {best}"]))

    @property
    def rival(self) -> Match | None:
        """The best match that has another name than the first."""
        return next((one for one in self.matches if one.name != self.matches[0].name), None)


def results_of(
    query: Features, gallery: Features, found: tuple[np.ndarray, np.ndarray], rule: Rule | None
) -> list[Result]:
    """`found` is what `best_matches` returns."""
    query_paths = np.asarray(query.paths).astype(str).tolist()
    gallery_paths = np.asarray(gallery.paths).astype(str).tolist()
    identities = [""] * len(gallery) if gallery.identities is None else gallery.identities.tolist()
    names = _shortened(gallery_paths)
    for row in np.flatnonzero(gallery.coded("identities") >= 0):
        names[row] = str(identities[row])
    other_sides = may_be_known_by_another_side(query, gallery)
    verdicts = verdicts_of(found, rule.threshold, rule.new_below, other_sides) if rule else None

    def match(row: int, similarity: float) -> Match:
        passes = rule is not None and similarity >= rule.threshold
        return Match(gallery_paths[row], identities[row], names[row], similarity, passes)

    results = []
    for at, (name, similarities, rows) in enumerate(
        zip(_shortened(query_paths), *found, strict=True)
    ):
        ranked = zip(rows.tolist(), similarities.tolist(), strict=True)
        matches = [match(row, similarity) for row, similarity in ranked if row >= 0]
        results.append(Result(query_paths[at], name, matches, verdicts[at] if verdicts else ""))
    return results


def _shortened(paths: list[str]) -> list[str]:
    """Without the folders that all of them share."""
    parts = [PurePath(path).parts for path in paths]
    shared = shared_depth([one[:-1] for one in parts])
    return ["/".join(one[shared:]) for one in parts]
