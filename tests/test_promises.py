"""What was released keeps working: its names, and the files that it stored."""

import importlib
import inspect
import shutil

import numpy as np
import pytest

import reid
from reid.cli.launch import CONF, compose
from reid.retrieval.features import load_features
from reid.support.runs import flatten
from tests.helpers import ROOT, read_csv, read_json, succeed
from tests.test_structure import COMMANDS

STORED = ROOT / "tests" / "stored"
FOR_METHOD_AUTHORS = {
    "reid.methods.base": ["Targets"],
    "reid.methods.memory": ["Memory"],
    "reid.methods.samplers": ["grouped_batches", "shuffled"],
    "reid.graph.view": ["Graph"],
    "reid.graph.sparse": ["mutual"],
    "reid.graph.clustering": ["components", "renumber"],
    "reid.refresh.streams": ["urgent_stream"],
}


def public_names():
    for module, names in {"reid": reid.__all__, **FOR_METHOD_AUTHORS}.items():
        for name in names:
            value = getattr(importlib.import_module(module), name)
            yield f"{module}.{name}"
            if value is not reid.UserError:
                for at, parameter in enumerate(inspect.signature(value).parameters.values()):
                    place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {at}"
                    yield f"{module}.{name}({parameter.name}{place})"
                if inspect.isclass(value):
                    yield from (f"{module}.{name}.{m}" for m in vars(value) if m[0] != "_")
    for path in CONF.glob("*/[!_]*.yaml"):
        if path.parent.name != "fitted":
            yield f"{path.parent.name}={path.stem}"
        if path.parent.name == "method":
            method = compose("cluster", [f"method={path.stem}"])["method"]
            yield method["_target_"]
            yield from (f"method={path.stem} method.{key}" for key in method)
    training = flatten(compose("train", []))
    for name in COMMANDS:
        keys = set(flatten(compose(name, []))) - {"given"}
        if name in ("doctor", "profiler"):  # They inherit all of training's.
            keys -= set(training)
        yield from (f"reid.{name} {key}" for key in keys if not key.startswith("method."))


def test_every_pinned_name_is_still_there_and_every_name_is_pinned():
    assert set(public_names()) == set((STORED / "names.txt").read_text().splitlines())


@pytest.fixture(params=sorted(STORED.glob("v*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    """A copy of one format's files, beside the synthetic figures that they came from."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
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


def test_a_stored_index_and_run_folder_open(stored):
    succeed(
        "search", "run=finished", "query=figures/query", "index=index.npz", "top=2", "out=found"
    )
    assert len(read_csv("found/matches.csv")) == 2 * len(list(stored.glob("figures/query/*")))
    succeed("report", "run=finished")
    assert "Finished at step 8 of 8" in (stored / "finished" / "report.html").read_text()
