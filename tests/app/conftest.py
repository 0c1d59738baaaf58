import shutil

import pytest

from reid.app import sources, training
from reid.training.budget import Footprint
from tests.app import kit
from tests.composing import compose


def quick_trainings(patch):
    """Spare the trainings what other tests check, and what takes longer than their steps."""
    patch.setattr(sources, "compose", compose)
    patch.setattr("reid.cli.merging.compose", compose)
    patch.setattr(
        "reid.training.savings.footprint_of", lambda encoder: Footprint(1, 1, 1, 1, False)
    )
    patch.setattr("reid.training.run.write_report", lambda run, out: None)
    patch.setattr("reid.training.run._release_memory", lambda device: None)
    for module in ("reid.training.whitening", "reid.retrieval.embedding"):
        patch.setattr(f"{module}.fastest_form", lambda encoder, precision=None: encoder)
    patch.setattr(training, "start_process", fake := kit.Trainings())
    return fake


@pytest.fixture(autouse=True)
def trainings(monkeypatch):
    return quick_trainings(monkeypatch)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """An app's folder after its first training, and its photos. Do not change them."""
    home = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        quick_trainings(patch)
        with kit.started(home / "out", kit.photos(home / "photos")) as site:
            assert site.rest()["problems"] == []
    return home


@pytest.fixture(scope="session")
def paused_once(tmp_path_factory):
    home = tmp_path_factory.mktemp("paused")
    with pytest.MonkeyPatch.context() as patch:
        quick_trainings(patch).are_cut_short = True
        with kit.started(home / "now" / "out", kit.photos(home / "now" / "photos")) as site:
            site.post("training", "pause")
    shutil.copytree(home / "now", home / "kept")
    return home


@pytest.fixture
def paused(paused_once):
    """`out` with a first training that is paused, and its `photos`. A test may change both.

    They are put back where they were made, since their files name each other.
    """
    shutil.rmtree(paused_once / "now")
    return shutil.copytree(paused_once / "kept", paused_once / "now")


@pytest.fixture
def out(trained, tmp_path):
    """A copy of that folder, as a colleague would get it."""
    return shutil.copytree(trained / "out", tmp_path / "out")


@pytest.fixture
def site(out):
    with kit.started(out) as site:
        yield site
