"""What each of two ranks runs for test_distributed.py: `torchrun ranks.py FOLDER`.

Starting the processes takes longer than any of the jobs, so they do all the jobs in turn. The
folder holds the runs' arguments as jobs.json, and each rank leaves there what it saw.
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import torch

import reid
from reid.neighbours import exact
from reid.neighbours.search import Search
from reid.support.devices import CPU
from reid.training.distributed import join_world
from reid.training.lags import Lags
from reid.training.shared_search import SharedSearch
from reid.training.trainer import Trainer
from tests.helpers import clustered, search_of

RANK = int(os.environ["RANK"])


def train(arguments, out):
    """Returns the generation of each step, and the state that this rank ended with."""
    steps, seen = Trainer.steps, {"installed": []}

    def watched(self):
        for loss in steps(self):
            seen["installed"].append(self.generation.report["generation"])
            yield loss
        seen["state"] = {"memory": self.memory.rows, **self.objective.state_dict()}

    # With small tiles, even these few images are searched by both ranks.
    with mock.patch.object(Trainer, "steps", watched), mock.patch.object(exact, "TILE", 16):
        reid.fit(*arguments, out=out)
    return seen


def measure_lags(arguments, out):
    """The second rank's refreshes are the slower ones at first, and then the first rank's."""
    costs = [1, 1, 4, 1] if RANK == 0 else [1, 2, 1, 1]
    measured, lags = Lags.measured, {}

    def with_this_ranks_costs(self, generation, timing):
        measured(self, generation, timing._replace(beside=costs[generation], waited=0, step=1))
        lags.update(self.schedule.lags)

    with mock.patch.object(Lags, "measured", with_this_ranks_costs):
        reid.fit(*arguments, out=out)
    return lags


@mock.patch.object(exact, "TILE", 256)
def search(world):
    """Compare shared searches with a lone one, and then have the second rank fail in one."""
    features, _, cameras = clustered(1, 3000, 256, 75)
    features = torch.nn.functional.normalize(features / torch.arange(4, 260) ** 0.7)
    backend, asking, asked, seen = search_of("faiss").backend, exact.Problem.asking, [], {}

    def counting(self, rows):
        asked.append(len(rows))
        return asking(self, rows)

    def ask(search):
        found = [
            search.nearest(features, 9),
            search.across(features, cameras, 9),
            search.within(features, cameras, 5),
        ]
        return [lists.indices.sort().values for lists in found]  # Ties may stand in either order.

    def ask_together(mode, **options):
        shared = SharedSearch(world, CPU, backend, mode, 0.9, **options)
        return shared.lead(lambda: ask(shared))

    for mode in ("exact", "approximate"):
        asked.clear()
        with mock.patch.object(exact.Problem, "asking", counting):
            shared = ask_together(mode)
        seen[mode] = {
            "rows": sum(asked),
            "shared": shared,
            "alone": ask(Search(backend, mode, 0.9)),
        }

    def doomed():
        if not world.first:
            raise ZeroDivisionError

    try:
        ask_together("exact", check=doomed)
    except Exception as error:
        seen["error"] = type(error).__name__
    return seen


def main(folder):
    jobs = json.loads((folder / "jobs.json").read_text())
    seen = {name: train(arguments, folder / name) for name, arguments in jobs["train"].items()}
    seen["lags"] = measure_lags(jobs["lags"], folder / "lags")
    with join_world(CPU) as world:
        seen["search"] = search(world)
    torch.save(seen, folder / f"rank{RANK}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
