"""Adding time to the similarity of looks and marks.

As in record linkage (Fellegi and Sunter, 1969), independent kinds of evidence add as log likelihood
ratios. The sum is kept in the unit of similarity, so that whatever reads lists can read these.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from reid.evidence.time import Timing
from reid.neighbours.search import Neighbours

# An image is compared with at least so many before it in time, and after: of all the images, and
# of its own camera's. These were chosen by hand.
WINDOW, OWN_WINDOW = 512, 64
_BLOCK = 256  # The images that are compared at once.

Allowed = Callable[[Tensor, Tensor], Tensor]  # Whether image a may list image b. They broadcast.


@dataclass(frozen=True)
class TimeBonus:
    """What the time between two images adds to their similarity."""

    timing: Timing
    worth: float  # The similarity that one nat is worth.

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self.timing.nats(a, b).mul_(self.worth)

    def among(self, rows: Tensor) -> "TimeBonus":
        """For a set that has only these images."""
        timing = self.timing
        timing = replace(timing, cameras=timing.cameras[rows], times=timing.times[rows])
        return TimeBonus(timing, self.worth)

    def lists(
        self,
        features: Tensor,
        by_looks: Neighbours,
        allowed: Allowed,
        check: Callable[[], None],
        within: Tensor | None = None,
    ) -> Neighbours:
        """Lists as long as `by_looks`, by the sum. No image lists itself.

        The candidates are those lists, and the images that are near in time. So a pair that looks
        only fairly alike is found, and yet nothing is N×N. `check` is called between blocks.
        Give each image's camera as `within` if only its own is `allowed`, which is quicker.
        """
        own = torch.arange(len(features), device=features.device)
        scores = by_looks.similarities + self(own[:, None], by_looks.indices)
        indices, k = by_looks.indices.clone(), by_looks.indices.shape[1]

        times = self.timing.times
        in_order = times.nan_to_num(torch.inf).argsort(stable=True)[: int(times.isfinite().sum())]
        window = WINDOW
        if within is not None:
            in_order, window = in_order[within[in_order].argsort(stable=True)], OWN_WINDOW
        places = torch.full_like(own, -1).index_copy_(0, in_order, own[: len(in_order)])
        for start in range(0, len(in_order), _BLOCK):
            check()
            first, last = max(0, start - window), start + _BLOCK + window
            rows, near = in_order[start : start + _BLOCK], in_order[first:last]
            found = (features[rows] @ features[near].T).add_(self(rows[:, None], near))
            found.masked_fill_(~allowed(rows[:, None], near) | (rows[:, None] == near), -torch.inf)

            listed = indices[rows]
            is_found_again = (places[listed] >= first) & (places[listed] < last)
            both = torch.cat([scores[rows].masked_fill(is_found_again, -torch.inf), found], 1)
            scores[rows], chosen = both.topk(k)
            indices[rows] = torch.cat([listed, near.expand(len(rows), -1)], 1).gather(1, chosen)
        return Neighbours(scores, indices.masked_fill_(scores.isneginf(), -1))
