import copy
import gc
import itertools
import logging
import os

import pytest
import torch
import yaml
from hydra._internal.hydra import Hydra
from hypothesis import HealthCheck, settings

from reid.data.demo import draw_dataset, draw_figure
from reid.training import savings
from tests.helpers import ROOT, TINY, blocks, fit

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def sandbox(tmp_path_factory):
    """Keep out of the user's cache and off the network. Tiny tensors are quickest on one thread."""
    os.environ.update(
        REID_CACHE=str(tmp_path_factory.mktemp("cache")), HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1"
    )
    os.environ.pop("REID_DATA", None)
    os.environ.pop("REID_CACHE_GIB", None)
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def quick_runs():
    """Spare the tiny runs the work that would take most of their time, and is always the same."""
    parse, find_mode, count = yaml.load, Hydra.get_mode, savings.footprint_of
    parsed, counted = {}, {}

    def parse_each_text_once(stream, Loader):
        if not hasattr(stream, "read"):
            return parse(stream, Loader)
        if (text := stream.read()) not in parsed:
            parsed[text] = parse(text, Loader)
        return copy.deepcopy(parsed[text])

    def find_mode_if_given(hydra, config_name, overrides):
        """Hydra composes all the settings an extra time, only to read this one."""
        is_given = any("hydra.mode" in override for override in overrides)
        return find_mode(hydra, config_name, overrides) if is_given else None

    def count_each_model_once(encoder):
        if (model := (repr(encoder.config), encoder.dim)) not in counted:
            counted[model] = count(encoder)
        return counted[model]

    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml, "load", parse_each_text_once)
        patch.setattr(Hydra, "get_mode", find_mode_if_given)
        patch.setattr(savings, "footprint_of", count_each_model_once)
        yield


@pytest.fixture(autouse=True)
def messages(caplog):
    """Let pytest see our messages again after a command has taken them over."""
    log = logging.getLogger("reid")
    log.handlers.clear()
    log.propagate = True
    caplog.set_level(logging.INFO, "reid")
    return caplog


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """12 training and 6 test identities in Market-1501's layout. Do not change it."""
    home = tmp_path_factory.mktemp("data") / "Market"
    draw_dataset(home, 12, 6)
    return home


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """The list of a labelled source: eight more identities, in other cameras. Do not change it."""
    home, lines = tmp_path_factory.mktemp("source"), ["path,identity,camera"]
    for identity, camera, shot in itertools.product(range(100, 108), (7, 8), range(3)):
        path = home / f"{len(lines)}.png"
        draw_figure(identity, camera, shot).save(path)
        lines.append(f"{path},{identity},{camera}")
    (home / "list.csv").write_text("\n".join(lines))
    return home / "list.csv"


@pytest.fixture(scope="session")
def tiny(market):
    """The arguments of a run that takes about a second."""
    return ["+dataset=market", f"dataset.root={market}", *TINY]


@pytest.fixture(scope="session")
def run(tiny, tmp_path_factory):
    """A finished run. Do not change it."""
    out = tmp_path_factory.mktemp("runs") / "finished"
    fit(tiny, out)
    return out


@pytest.fixture
def distilled(tmp_path, monkeypatch):
    """The arguments that choose the docs' method with a head and a teacher, here or in a child."""
    (tmp_path / "distilled.py").write_text(blocks(ROOT / "docs" / "extending.md", "python")[1])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return ["method._target_=distilled.Distilled", "+method.teacher=0.9", "+method.head_weight=1"]
