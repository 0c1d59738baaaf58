"""The neighbour search over several ranks. Rank 0 runs the method, and asks the others for help."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from reid.neighbours import exact
from reid.neighbours.exact import Problem
from reid.neighbours.search import Answer, Search
from reid.training.distributed import World

T = TypeVar("T")
TILES_TO_SHARE = 2  # A problem with no more blocks of rows than this is not worth the sending.
# Keys travel through the host at about 1 GB/s, in which time a card searches 100,000 of them.
ROWS_TO_SHARE_ON_CUDA = 200_000


class SharedSearch(Search):
    """A search that the workers of all ranks do together. Each of them must call `lead`."""

    def __init__(self, world: World, device: torch.device, *arguments: Any, **options: Any) -> None:
        """The further arguments are those of `Search`."""
        super().__init__(*arguments, **options)
        self.world, self.device = world, device

    def lead(self, make: Callable[[], T]) -> T:
        """Run `make` on rank 0 while the others serve its searches. Every rank gets its result.

        Rank 0 passes through the loop once, since it sends its searches from inside `make`. The
        others pass through it for each message, until the one with the result comes.
        """
        own_failure = None
        while True:
            try:
                message: Any = self.world.worker_from_first(lambda: {"result": make()})
            except Exception as error:
                raise own_failure or error from None
            if "result" in message:
                return message["result"]
            try:
                self._take_part(None, message)
            except Exception as error:  # Rank 0 fails too, and its next message says so.
                own_failure = error

    def answer(self, problem: Problem, recall: float | None) -> Answer:
        """Only rank 0 calls this. It asks the others for help if the problem is large."""
        small = ROWS_TO_SHARE_ON_CUDA if self.device.type == "cuda" else TILES_TO_SHARE * exact.TILE
        if self.world.size == 1 or len(problem) <= small:
            return super().answer(problem, recall)
        message = {
            "shape": problem.keys.shape,
            "groups": problem.groups,
            "k": problem.k,
            "own_queries": problem.queries is not problem.keys,
            "signs": problem.signs,
            "recall": recall,
        }
        return self._take_part(problem, self.world.worker_from_first(lambda: message))

    def _take_part(self, problem: Problem | None, message: dict[str, Any]) -> Answer:
        """Search this rank's part. Only rank 0 gives the problem, and gets the merged answer."""
        whole = self._distribute(problem, message)
        mine = dataclasses.replace(whole, part=(self.world.rank, self.world.size))

        def search_mine() -> list[Tensor]:
            scores, indices, recall = Search.answer(self, mine, message["recall"])
            return [scores, indices, torch.tensor([recall], dtype=torch.float64)]

        parts = self.world.worker_collect(search_mine)
        if not self.world.first:
            return Answer(torch.empty(0), torch.empty(0), 1.0)
        # The scores and the indices are (queries, ranks × k).
        scores, indices, recalls = (torch.cat(each, -1) for each in parts)
        scores, best = scores.to(self.device).topk(whole.k)
        return Answer(scores, indices.to(self.device).gather(1, best), float(recalls.min()))

    def _distribute(self, problem: Problem | None, message: dict[str, Any]) -> Problem:
        """Rank 0 sends its keys and queries, and the others put the problem together again."""

        def broadcast(tensor: Tensor | None) -> Tensor:
            return self.world.worker_broadcast(tensor, message["shape"]).to(self.device)

        def on_device(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else tensor.to(self.device)

        if problem is not None:
            broadcast(problem.keys)
            if message["own_queries"]:
                broadcast(problem.queries)
            return problem
        keys = broadcast(None)
        queries = broadcast(None) if message["own_queries"] else keys
        groups, signs = on_device(message["groups"]), on_device(message["signs"])
        return Problem(queries, keys, groups, message["k"], signs)
