"""The files that earlier releases stored still open."""

import json
import shutil

import numpy as np
import pytest
import torch

import reid
from reid.catalogue import opening
from reid.cli.launch import compose
from reid.data.records import Reading
from reid.methods.clustered import Clustered
from reid.retrieval.features import load_features
from reid.support import files, formats
from reid.support.runs import flatten, read_config
from reid.support.trees import load_tree, save_tree
from reid.training.build import Request
from reid.training.checkpoints import load_newest
from tests.helpers import METHODS, ROOT, read_csv, read_json, succeed, trainer_of

STORED = ROOT / "tests" / "stored"
every_version = pytest.mark.parametrize(
    "stored", sorted(path.name for path in STORED.glob("v*")), indirect=True
)


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """A copy of one format's files, beside the synthetic figures that they came from."""
    shutil.copytree(STORED / getattr(request, "param", "v1"), tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "figures", tmp_path / "figures")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_stored_model_gives_the_stored_features(stored):
    features = load_features(stored / "features.npz")
    np.testing.assert_allclose(
        reid.extract("finished", features.paths).features, features.features, atol=1e-4
    )
    assert reid.score(features)["mAP"] == pytest.approx(
        read_json("finished/summary.json")["final"]["mAP"], abs=1e-3
    )


def test_a_stored_checkpoint_resumes_with_its_refresh_in_flight(stored):
    summary = reid.fit("resume=stopped", f"dataset.cache={stored / 'cache'}")
    expected = load_features(stored / "features.npz")
    assert [g["installed_step"] for g in summary["generations"]] == [0, 4]
    np.testing.assert_allclose(
        reid.extract("stopped", expected.paths).features, expected.features, atol=5e-3
    )


@pytest.mark.parametrize("stored", ["v5"], indirect=True)
def test_a_stored_request_with_constraints_is_restored(stored):
    """A checkpoint of version 2 has the constraints' tags under the name `marks`."""
    tags = torch.tensor([[0, -1], [-1, -1]])
    state = load_newest(stored / "frozen")
    state["request"] = {"generation": 1, "weights": None, "memory": None, "previous": None}
    state["request"]["constraints"] = {
        "units": torch.tensor([0, 0, 1]),
        "apart": torch.tensor([[0, 1]]),
        "marks": tags,
        "vouched": torch.tensor([True, False]),
    }
    save_tree(stored / "state", state, formats.Format(formats.CHECKPOINT.migrations[:1]))
    request = Request.restore(load_tree(stored / "state")["request"])
    assert torch.equal(request.constraints.tags, tags)


@pytest.mark.parametrize("stored", ["v1", "v5"], indirect=True)
def test_a_stored_index_and_run_folder_open(stored):
    succeed(
        "search", "run=finished", "query=figures/query", "index=index.npz", "top=2", "out=found"
    )
    assert len(read_csv("found/matches.csv")) == 2 * len(list(stored.glob("figures/query/*")))
    succeed("report", "run=finished")
    assert "Finished at step 8 of 8" in (stored / "finished" / "report.html").read_text()


@every_version
def test_a_stored_run_resumes_with_its_own_behaviour(stored, caplog, monkeypatch):
    """In v1 it has frozen stages whose statistics move, stripes, passes and no lag."""
    # The grouping is the one thing that changes, so put back what the run's own release found.
    if (clusters := stored / "frozen" / "clusters.json").exists():
        labels = torch.tensor(json.loads(clusters.read_text()))
        monkeypatch.setattr(Clustered, "_link", lambda *_: (labels, {"join": 1.0}))
    first = json.loads((stored / "frozen" / "arguments.json").read_text())
    first += ["method=camera_proxy", "preset=vehicles"]  # Their defaults are others now.
    began_with = read_config(stored / "frozen")["graph"]["aids_until"]
    summary = reid.fit("resume=frozen", *first, f"dataset.cache={stored / 'cache'}")
    assert [g["requested_step"] for g in summary["generations"]] == [0, 2]
    assert read_config(stored / "frozen")["graph"]["aids_until"] == began_with
    expected = load_features(stored / "frozen" / "features.npz")
    found = reid.extract("frozen", expected.paths).features
    assert "groups as this release does" in caplog.text
    np.testing.assert_allclose(found, expected.features, atol=2e-3)


def test_a_migrated_config_lacks_no_setting(stored):
    """Or a resume would take today's default for it."""
    absent = set(flatten(compose("train", []))) - set(flatten(read_config(stored / "stopped")))
    command = ("out", "resume", "trust", "given", "preset", "objective")
    assert {key for key in absent if not key.startswith(command)} == {
        *(f"dataset.columns.{key}" for key in ("folder", "date", "time", "latitude", "longitude")),
        *("dataset.labelled", "dataset.columns.right", "dataset.columns.bottom"),
        "dataset.columns.side",
        *(
            f"dataset.{key}"
            for key in vars(Reading())
            if key not in ("scoped", "min_visibility", "unknown", "corners")
            and key not in ("train_alone", "turn_boxes", "day_first", "frame_size", "vid_stride")
            and key not in ("sides", "recognise", "scale_boxes", "named_image", "clips")
        ),
    }  # These change nothing until they are given.


def test_each_format_has_its_own_version_and_refuses_a_later_one(tmp_path):
    kind = formats.Format((lambda tree: tree.append(2), lambda tree: tree.append(3)))
    assert [kind.upgrade(tmp_path, version, []) for version in (1, "2", 3)] == [[2, 3], [3], []]
    for version in (4, 0, None, 1.5):
        with pytest.raises(reid.UserError, match="Upgrade reid"):
            kind.upgrade(tmp_path, version, [])


def read_a_catalogue(stored):
    opening.read_catalogue(STORED / "catalogues" / "25e7aca")


@pytest.mark.parametrize("stored", ["v5"], indirect=True)
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("CONFIG", lambda stored: read_config(stored / "finished")),
        ("MODEL", lambda stored: reid.load(stored / "finished", "cpu")),
        ("CHECKPOINT", lambda stored: load_newest(stored / "frozen")),
        ("FEATURES", lambda stored: load_features(stored / "index.npz")),
        ("RECORDS", lambda stored: files.read_json(stored / "finished/summary.json")),
        ("CATALOGUE", read_a_catalogue),
    ],
)
def test_a_migration_that_is_added_to_a_format_runs(stored, monkeypatch, name, read):
    kind, migrated = getattr(opening if name == "CATALOGUE" else formats, name), []
    monkeypatch.setitem(vars(kind), "migrations", (*kind.migrations, migrated.append))
    read(stored)
    assert migrated


@pytest.mark.parametrize("method", METHODS)
def test_the_first_releases_settings_give_its_losses(stored, method):
    recorded = json.loads((stored / "losses.json").read_text())
    trainer = trainer_of(
        *recorded["arguments"],
        f"method={method}",
        "model.freeze_statistics=false",
        "graph.whiten=null",
        "graph.colour=0.8",
        "graph.time=false",
        *["method.eps=0.5", "method.instances=4"] * (method == "camera_proxy"),
    )
    with trainer.refresher:
        losses = torch.stack(list(trainer.steps())).tolist()
    assert losses == pytest.approx(recorded["losses"][method], rel=1e-3)
