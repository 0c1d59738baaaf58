"""Two processes under torchrun, over gloo on the loopback interface."""

import os
import socket
import subprocess
import sys
import time

import psutil
import pytest
import torch

from reid.support.trees import load_tree
from reid.telemetry.journal import read_lines
from tests.helpers import ROOT, fit, read_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loopback interface")

# Trains as the command does, and has every rank save what it installed and ended with.
SCRIPT = """
import os, sys, torch, reid
from reid.neighbours import exact
from reid.training.trainer import Trainer

exact.TILE = 16  # So that even these few images are searched by both ranks.
steps, folder = Trainer.steps, sys.argv[1]

def watched(self):
    installed = []
    for loss in steps(self):
        installed.append(self.generation.report["generation"])
        yield loss
    state = {"memory": self.memory.rows, **self.objective.state_dict()}
    torch.save((state, installed), f"{folder}/{os.environ['RANK']}.pt")

Trainer.steps = watched
reid.fit(*sys.argv[2:], out=f"{folder}/two")
"""
SAME = ["model.bn_group=8", "optim.name=sgd", "log.every=1", "train.steps=2", "refresh.lag=1"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments):
    rendezvous = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", *rendezvous, *map(str, arguments)]


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.mark.parametrize(
    "method",
    [
        ["method=camera_proxy"],
        ["method=gsmlp", "refresh.encode_every=2", "train.accumulate=2", "model.bn_group=4"],
        ["a head and a teacher"],
    ],
)
def test_two_processes_match_one(tiny, tmp_path, method, distilled):
    method = method if "=" in method[0] else distilled
    (tmp_path / "script.py").write_text(SCRIPT)
    arguments = [*tiny, *SAME, *method]
    done = subprocess.run(
        torchrun(tmp_path / "script.py", tmp_path, *arguments),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    fit(arguments, tmp_path / "one", "train.accumulate=1")

    (first, installed), (second, installed_too) = (
        torch.load(path) for path in sorted(tmp_path.glob("*.pt"))
    )
    assert installed == installed_too == [0, 0, 1, 1, 2, 2]
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert read_json(tmp_path / "two" / "summary.json")["processes"] == 2

    one, two = (
        [r["loss"] for r in read_lines(tmp_path / n / "metrics.jsonl") if "loss" in r]
        for n in ("one", "two")
    )
    assert len(two) == 6 and two[:4] == pytest.approx(one[:4], rel=1e-3)
    states = (load_tree(min((tmp_path / n / "checkpoints").iterdir())) for n in ("one", "two"))
    one, two = (state["encoder"]["weights"] | state["learner"]["objective"] for state in states)
    for name in (name for name in one if one[name].is_floating_point()):
        torch.testing.assert_close(two[name], one[name], atol=1e-3, rtol=1e-3)


SEARCH_SCRIPT = """
import torch
from reid.neighbours import exact
from reid.neighbours.search import Search
from reid.support.devices import CPU
from reid.training.distributed import join_world
from reid.training.shared_search import SharedSearch
from tests.helpers import clustered, search_of

exact.TILE = 256
features, _, cameras = clustered(1, 3000, 256, 75)
features = torch.nn.functional.normalize(features / torch.arange(4, 260) ** 0.7)
backend, rows = search_of("faiss").backend, []
asking = exact.Problem.asking
exact.Problem.asking = lambda self, some: rows.append(len(some)) or asking(self, some)

def ask(search):
    found = [search.nearest(features, 9), search.across(features, cameras, 9)]
    found.append(search.within(features, cameras, 5))
    return [lists.indices.sort().values for lists in found]  # Ties may stand in either order.

with join_world(CPU) as world:
    for mode in ("exact", "approximate"):
        shared = SharedSearch(world, CPU, backend, mode, 0.9)
        rows.clear()
        found = shared.lead(lambda: ask(shared))
        assert sum(rows) > 3000, "this rank did not search"
        assert all(map(torch.equal, found, ask(Search(backend, mode, 0.9)))), mode

    def doomed():
        if not world.first:
            raise ZeroDivisionError
    shared = SharedSearch(world, CPU, backend, "exact", 0.9, 0, doomed)
    try:
        shared.lead(lambda: ask(shared))
    except Exception as error:
        print(f"rank {world.rank}: {type(error).__name__}")
"""


def test_two_ranks_share_the_search_and_find_the_neighbours_of_one(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SEARCH_SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    done = subprocess.run(
        torchrun(tmp_path / "script.py"), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "rank 0: Cancelled" in done.stdout and "rank 1: ZeroDivisionError" in done.stdout


# The second rank's refreshes are the slower ones at first, and then the first rank's.
LAG_SCRIPT = """
import os, sys, reid
from reid.training.lags import Lags

costs = {"0": [1, 1, 4, 1], "1": [1, 2, 1, 1]}[os.environ["RANK"]]
measured = Lags.measured

def on_this_rank(self, generation, timing):
    measured(self, generation, timing._replace(beside=costs[generation], waited=0, step=1))
    print(f"rank {self.world.rank} has {self.schedule.lags}", flush=True)

Lags.measured = on_this_rank
reid.fit(*sys.argv[1:])
"""


def test_two_ranks_agree_on_each_lag(tiny, tmp_path):
    (tmp_path / "script.py").write_text(LAG_SCRIPT)
    arguments = [*tiny, "train.steps=6", "train.epochs=4", "refresh.measure_lag=true"]
    done = subprocess.run(
        torchrun(tmp_path / "script.py", *arguments, f"out={tmp_path / 'run'}"),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert all(f"rank {rank} has {{2: 2, 3: 5}}" in done.stdout for rank in (0, 1))
    generations = read_json(tmp_path / "run" / "summary.json")["generations"]
    assert [g["requested_step"] for g in generations[2:]] == [10, 13]


def wait_for_a_checkpoint(out, process):
    while not list(out.glob("checkpoints/step-*")):
        assert process.poll() is None
        time.sleep(0.05)


def test_a_dead_rank_ends_the_job(tiny, tmp_path):
    """Started by hand, as on two machines: there no launcher would end the survivor for us."""
    command = [sys.executable, "-m", "reid.train", *tiny, "train.epochs=100000", f"out={tmp_path}"]
    shared = {
        **os.environ,
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
    }
    ranks = [
        subprocess.Popen(command, env={**shared, "RANK": rank}, stdout=subprocess.DEVNULL)
        for rank in "01"
    ]
    try:
        wait_for_a_checkpoint(tmp_path, ranks[0])
        ranks[1].kill()
        assert ranks[0].wait(60) != 0
    finally:
        for rank in ranks:
            rank.kill()


def test_killing_one_under_torchrun_ends_the_other(tiny, tmp_path):
    launcher = subprocess.Popen(
        torchrun("-m", "reid.train", *tiny, "train.epochs=100000", f"out={tmp_path}"),
        stdout=subprocess.DEVNULL,
    )
    try:
        wait_for_a_checkpoint(tmp_path, launcher)
        victim, survivor = psutil.Process(launcher.pid).children()
        victim.kill()
        assert launcher.wait(60) != 0 and not survivor.is_running()
    finally:
        launcher.terminate()
