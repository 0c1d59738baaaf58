"""Two processes under torchrun, over gloo on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
import torch

from reid.support.trees import load_tree
from reid.telemetry.journal import read_lines
from tests.helpers import ROOT, blocks, fit, read_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loopback interface")

SAME = ["model.bn_group=8", "optim.name=sgd", "log.every=1", "train.steps=2", "refresh.lag=1"]
METHODS = {
    "camera_proxy": "method=camera_proxy",
    "gsmlp": "method=gsmlp refresh.encode_every=2 train.accumulate=2 model.bn_group=4",
    # The docs' method with a head and a teacher.
    "distilled": "method._target_=distilled.Distilled +method.teacher=0.9 +method.head_weight=1",
    # The losses of the last two need the images of both ranks.
    "spcl": "method=spcl method.k1=10 refresh.encode_every=2",
    "ice": "method=ice method.k1=10 method.teacher=0.9",
    "pplr": "method=pplr method.k1=10 method.classes=150",
    "source": "sources=[{}]",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments):
    rendezvous = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", *rendezvous, *map(str, arguments)]


@pytest.fixture(scope="module", autouse=True)
def loopback():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        yield


@pytest.fixture(scope="module")
def two(tiny, source, tmp_path_factory):
    """Runs ranks.py once. Gives its folder, its trainings' arguments, and what each rank saw."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "distilled.py").write_text(blocks(ROOT / "docs" / "extending.md", "python")[1])
    trainings = {
        name: [*tiny, *SAME, *more.format(source).split()] for name, more in METHODS.items()
    }
    lags = [*tiny, "train.steps=6", "train.epochs=4", "refresh.measure_lag=true"]
    (folder / "jobs.json").write_text(json.dumps({"train": trainings, "lags": lags}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{folder}", prepend=os.pathsep)
        command = torchrun(ROOT / "tests" / "training" / "ranks.py", folder)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launcher:
            try:
                _, errors = launcher.communicate(timeout=300)
            finally:
                launcher.terminate()  # Unlike a kill, this has it end the ranks too.
    assert launcher.returncode == 0, errors[-3000:]
    seen = [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]
    return SimpleNamespace(folder=folder, trainings=trainings, seen=seen)


def losses_of(run):
    return [line["loss"] for line in read_lines(run / "metrics.jsonl") if "loss" in line]


def earliest_kept_weights(run):
    state = load_tree(min((run / "checkpoints").iterdir()))
    weights = state["encoder"]["weights"] | state["learner"]["objective"]
    return {name: tensor for name, tensor in weights.items() if tensor.is_floating_point()}


def test_the_same_processes_train_one_run_after_another(two):
    for name in [*METHODS, "lags"]:
        assert read_json(two.folder / name / "summary.json")["processes"] == 2


@pytest.mark.parametrize("method", METHODS)
def test_two_processes_match_one(two, method, tmp_path, monkeypatch):
    first, second = (seen[method] for seen in two.seen)
    assert first["installed"] == second["installed"] == [0, 0, 1, 1, 2, 2]
    torch.testing.assert_close(first["state"], second["state"], atol=0, rtol=0)

    monkeypatch.syspath_prepend(two.folder)
    together, alone = two.folder / method, tmp_path
    fit(two.trainings[method], alone, "train.accumulate=1")
    assert len(losses_of(together)) == 6
    assert losses_of(together)[:4] == pytest.approx(losses_of(alone)[:4], rel=1e-3)
    torch.testing.assert_close(
        earliest_kept_weights(together), earliest_kept_weights(alone), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("mode", ["exact", "approximate"])
def test_two_ranks_share_the_search_and_find_the_neighbours_of_one(two, mode):
    for seen in two.seen:
        found = seen["search"][mode]
        assert found["rows"] > 3000, "this rank did not search"
        torch.testing.assert_close(found["shared"], found["alone"], atol=0, rtol=0)


def test_a_rank_that_fails_in_a_search_cancels_the_other(two):
    assert [seen["search"]["error"] for seen in two.seen] == ["Cancelled", "ZeroDivisionError"]


def test_two_ranks_agree_on_each_lag(two):
    assert [seen["lags"] for seen in two.seen] == [{2: 2, 3: 5}] * 2
    generations = read_json(two.folder / "lags" / "summary.json")["generations"]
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
