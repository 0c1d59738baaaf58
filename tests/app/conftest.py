import shutil

import pytest

from reid.app import training
from tests.app import kit


@pytest.fixture(autouse=True)
def trainings(monkeypatch):
    monkeypatch.setattr(training, "start_process", fake := kit.Trainings())
    return fake


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """An app's folder after its first training, and its photos. Do not change them."""
    home = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "start_process", kit.Trainings())
        with kit.started(home / "out", kit.photos(home / "photos")) as site:
            assert site.rest()["problems"] == []
    return home


@pytest.fixture
def out(trained, tmp_path):
    """A copy of that folder, as a colleague would get it."""
    return shutil.copytree(trained / "out", tmp_path / "out")


@pytest.fixture
def site(out):
    with kit.started(out) as site:
        yield site
