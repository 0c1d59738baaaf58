import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import reid
from reid.data.spreadsheet import read_spreadsheet
from reid.neighbours.search import Search
from reid.retrieval.features import Features, load_features
from tests.helpers import clustered, command, fit, market_rows, read_csv, read_json, succeed


@pytest.fixture(scope="module")
def other_run(tiny, tmp_path_factory):
    """With an input larger than the images, and the feature before the neck."""
    return fit(
        tiny,
        tmp_path_factory.mktemp("other"),
        "model.size=[80,48]",
        "model.feature=pooled",
        "train.epochs=1",
    )["out"]


def test_evaluate_and_embed_give_the_runs_own_scores(run, other_run, market, tmp_path):
    for folder in (run, other_run):
        own = read_json(f"{folder}/summary.json")["final"]
        succeed("evaluate", f"run={folder}", f"out={tmp_path / 'a'}")
        succeed("embed", f"run={folder}", f"images={market}", f"out={tmp_path}")
        succeed("evaluate", f"features={tmp_path / 'features.npz'}", f"out={tmp_path / 'b'}")
        for name in "ab":
            found = read_json(tmp_path / name / "metrics.json")
            assert {key: found[key] for key in own} == pytest.approx(own, abs=1e-6)


def test_evaluate_on_another_dataset_a_part_of_its_own_or_reranked(run, tmp_path):
    def scores(*arguments):
        succeed("evaluate", f"run={run}", f"out={tmp_path}", *arguments)
        return read_json(tmp_path / "metrics.json")

    assert (scores("+dataset=demo")["queries"], scores("dataset.every=2")["queries"]) == (160, 12)
    assert scores("rerank=true")["mAP"] != scores()["mAP"]


def test_with_flip_a_mirrored_query_scores_as_the_original(run, market, tmp_path):
    def mean_precision(root, flip):
        succeed("evaluate", f"run={run}", f"dataset.root={root}", f"flip={flip}", f"out={tmp_path}")
        found = read_json(tmp_path / "metrics.json")
        assert found["flip"] is flip
        return found["mAP"]

    mirrored = shutil.copytree(market, tmp_path / "mirrored")
    for path in mirrored.glob("query/*"):
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)
    assert mean_precision(mirrored, True) == pytest.approx(mean_precision(market, True))
    assert mean_precision(mirrored, False) != pytest.approx(mean_precision(market, False))


def test_centring_undoes_what_each_camera_adds(tmp_path):
    features, identities, cameras = (part.numpy() for part in clustered(0))
    features += 3 * np.eye(24, dtype="float32")[cameras]
    arguments = f"features={tmp_path / 'biased.npz'}", f"out={tmp_path}"

    def mean_precision(centre):
        succeed("evaluate", *arguments, f"centre={centre}")
        return read_json(tmp_path / "metrics.json")["mAP"]

    np.savez(tmp_path / "biased.npz", features=features, identities=identities, cameras=cameras)
    assert mean_precision(True) > 0.8 > 0.3 > mean_precision(False)
    assert "needs the images" in command("evaluate", *arguments, "flip=true").err
    features[5] = np.nan
    np.savez(tmp_path / "biased.npz", features=features, identities=identities, cameras=cameras)
    assert "rows [5]" in command("evaluate", *arguments, "centre=true").err


def test_a_feature_depends_on_nothing_but_its_image(run, market):
    files, model = sorted(market.glob("bounding_box_test/*")) * 2, reid.load(run)
    expected = reid.extract(model, files, 64).features
    for size in (1, 7):
        np.testing.assert_allclose(
            reid.extract(model, files[::-1], size).features[::-1], expected, atol=1e-4
        )


def test_the_exported_model_agrees_with_torch(run, market, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    succeed("export", f"run={run}", f"out={tmp_path}")
    session, files = (
        runtime.InferenceSession(tmp_path / "model.onnx"),
        sorted(market.glob("query/*"))[:7],
    )
    assert [(i.name, i.shape) for i in session.get_inputs()] == [("images", ["batch", 3, 32, 16])]
    facts = {
        key: np.array(value.strip("[]").split(","), float)
        for key, value in session.get_modelmeta().custom_metadata_map.items()
        if value[0] == "["
    }
    size = tuple(facts["size"].astype(int)[::-1].tolist())
    pixels = np.stack([Image.open(file).resize(size, Image.Resampling.BILINEAR) for file in files])
    inputs = (
        ((pixels / 255 - facts["mean"]) / facts["std"]).transpose(0, 3, 1, 2).astype(np.float32)
    )
    np.testing.assert_allclose(
        session.run(None, {"images": inputs})[0], reid.extract(run, files).features, atol=1e-4
    )


def test_an_export_that_disagrees_or_lacks_its_extra_writes_nothing(run, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr("reid.model.onnx_export.TOLERANCE", -1)
    assert "was not written" in command("export", f"run={run}", f"out={tmp_path}").err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    result = command("export", f"run={run}", f"out={tmp_path}")
    assert (
        result.status == 2
        and 'pip install ".[onnx]"' in result.err
        and not list(tmp_path.iterdir())
    )


@pytest.mark.parametrize("backend", ["faiss", "torch"])
def test_search_finds_the_nearest(run, market, tmp_path, backend):
    folders = market / "query", market / "bounding_box_test"
    succeed(
        "search",
        f"run={run}",
        f"query={folders[0]}",
        f"gallery={folders[1]}",
        "top=3",
        f"backend={backend}",
        f"out={tmp_path}",
    )
    query, gallery = (reid.extract(run, folder) for folder in folders)
    best = np.argsort(-query.features @ gallery.features.T)[:, :3]
    assert [row["gallery"] for row in read_csv(tmp_path / "matches.csv")] == gallery.paths[
        best
    ].ravel().tolist()


def test_an_index_grows_and_refuses_another_model(run, other_run, market, tmp_path, monkeypatch):
    index = f"index={tmp_path / 'index.npz'}"
    for folder, size in (("query", 24), ("bounding_box_test", 72), ("query", 72)):
        succeed("search", f"run={run}", f"gallery={market / folder}", index, f"out={tmp_path}")
        assert len(load_features(tmp_path / "index.npz")) == size
    one = next(market.glob("query/*"))
    succeed("search", f"run={run}", f"query={one}", index, "top=100", f"out={tmp_path}")
    assert len(read_csv(tmp_path / "matches.csv")) == 71  # All but itself.
    result = command("search", f"run={other_run}", f"gallery={market}", index, f"out={tmp_path}")
    assert (
        result.status == 2
        and "another model" in result.err
        and len(load_features(tmp_path / "index.npz")) == 72
    )


@pytest.mark.parametrize(
    ("labelled", "basis"), [(True, "gallery's identities"), (False, "only an estimate")]
)
def test_strangers_are_marked_new(run, tmp_path, labelled, basis):
    features, identities, _ = (part.numpy() for part in clustered(0, 900, 128, 45, noise=0.5))
    paths, asked = np.arange(900).astype(str), (np.arange(900) < 100) | (identities < 5)
    np.savez(tmp_path / "q.npz", features=features[asked], paths=paths[asked])
    np.savez(
        tmp_path / "g.npz",
        features=features[~asked],
        paths=paths[~asked],
        **({"identities": identities[~asked]} if labelled else {}),
    )
    arguments = [
        f"run={run}",
        f"query={tmp_path / 'q.npz'}",
        f"gallery={tmp_path / 'g.npz'}",
        "top=1",
        f"out={tmp_path}",
    ]
    result = succeed("search", *arguments, "false_match_rate=0.01")
    assert basis in result.out + result.err
    new = np.array([row["verdict"] == "new" for row in read_csv(tmp_path / "matches.csv")])
    assert not new[identities[asked] >= 5].any() and new[identities[asked] < 5].mean() > 0.9


def test_a_query_between_the_bounds_has_no_sure_match(run, tmp_path):
    features, identities, _ = (part.numpy() for part in clustered(0, 1200, 128, 100, noise=2.0))
    data = Features(features, np.arange(1200).astype(str), identities)
    stranger = identities < 30
    asked = stranger | (np.arange(1200) < 200)
    data.take(asked).save(query := tmp_path / "q.npz")
    data.take(~asked).save(gallery := tmp_path / "g.npz")
    arguments = f"run={run}", f"query={query}", f"gallery={gallery}", "top=1", f"out={tmp_path}"

    def verdicts(*more):
        succeed("search", *arguments, *more)
        return np.array([row["verdict"] for row in read_csv(tmp_path / "matches.csv")])

    three = verdicts("false_match_rate=0.01")
    summary, unsure = read_json(tmp_path / "search.json"), three == "no sure match"
    assert summary["no_sure_match"] == unsure.sum() > 0
    assert ">no sure match, most like " in (tmp_path / "matches.html").read_text("utf-8")
    assert (reid.same_or_new(query, gallery, device="cpu")["verdict"] == three).all()
    two = verdicts(f"threshold={summary['threshold']}")
    assert (two == np.where(unsure, "new", three)).all()
    known = ~stranger[asked]
    assert (three[known] == "new").mean() < 0.05 < (two[known] == "new").mean()


def test_names_like_formulas_stay_text(run, market, tmp_path):
    names = ["=1+1", "+cmd", "-2", "@x", "<b>"]
    rows = [f"{row[0]},{names[at % 5]}" for at, row in enumerate(market_rows(market)[:20])]
    (tmp_path / "list.csv").write_text("\n".join(["path,identity", *rows]))
    succeed(
        "search",
        f"run={run}",
        f"query={market / 'query'}",
        f"gallery={tmp_path / 'list.csv'}",
        "top=20",
        f"out={tmp_path}",
    )
    assert {row["identity"] for row in read_csv(tmp_path / "matches.csv")} == {
        "'=1+1",
        "'+cmd",
        "'-2",
        "'@x",
        "<b>",
    }
    assert {
        r.identity for r in read_spreadsheet(tmp_path / "matches.csv", {"path": "gallery"}).records
    } == set(names)
    assert "&lt;b&gt;" in (tmp_path / "matches.html").read_text()


@pytest.fixture
def features(tmp_path):
    rows, identities, cameras = (
        part.numpy() for part in clustered(0, 400, identities=20, noise=0.4)
    )
    np.savez(tmp_path / "f.npz", features=rows, identities=identities, cameras=cameras + 1)
    return tmp_path / "f.npz"


@pytest.mark.parametrize(
    ("method", "arrays"), [("camera_proxy", ["labels"]), ("mmcl", ["indptr", "indices"])]
)
def test_cluster_writes_targets(features, tmp_path, method, arrays):
    succeed("cluster", f"features={features}", f"method={method}", f"out={tmp_path}")
    targets, summary = np.load(tmp_path / "targets.npz"), read_json(tmp_path / "summary.json")
    assert (
        list(targets) == ["format_version", *arrays]
        and len(read_csv(tmp_path / "clusters.csv")) == 400
    )
    assert (
        summary["seconds"]["build"] > 0
        and summary["pair_precision"] > 0.9
        and summary["pair_recall"] > 0.7
    )
    assert all(
        np.array_equal(targets[name], found)
        for name, found in reid.pseudo_label(features, f"method={method}").items()
    )


@pytest.mark.parametrize(("method", "key"), [("cluster_contrast", "eps"), ("threshold", "tau")])
def test_a_preview_costs_one_search_and_equals_separate_runs(
    features, tmp_path, monkeypatch, method, key
):
    searches, search = [], Search._run
    monkeypatch.setattr(Search, "_run", lambda *arguments: searches.append(1) or search(*arguments))
    arguments = [f"features={features}", f"method={method}", f"out={tmp_path}"]
    succeed("cluster", *arguments, "preview=[0.05,0.5,0.9]")
    preview = read_json(tmp_path / "summary.json")["preview"]
    assert len(searches) == 1 and preview[0]["pair_recall"] != preview[2]["pair_recall"]
    succeed("cluster", *arguments, f"method.{key}=0.9")
    assert preview[2].items() <= {**read_json(tmp_path / "summary.json"), key: 0.9}.items()


def test_cluster_uses_the_runs_method(tiny, tmp_path):
    fit(tiny, tmp_path / "run", "method=knn", "train.epochs=1")
    succeed("cluster", f"run={tmp_path / 'run'}", "method.k=3", f"out={tmp_path}")
    assert len(np.load(tmp_path / "targets.npz")["indices"]) == 3 * 144
    assert (
        command("cluster", f"run={tmp_path / 'run'}", "method.eps=0.3", f"out={tmp_path}").status
        == 2
    )


def test_the_doctor_finds_what_was_planted(market, tmp_path):
    home = shutil.copytree(market, tmp_path / "Market")
    (home / "bounding_box_train" / "0001_c1s1_9.jpg").touch()
    shutil.copy(next(home.glob("query/*")), home / "query" / "0099_c1s1_9.png")
    succeed("doctor", "+dataset=market", f"dataset.root={home}", "model=tiny", f"out={tmp_path}")
    found = read_json(tmp_path / "doctor.json")
    assert found["dataset"]["train"] == {"images": 145, "identities": 12, "cameras": 4}
    assert [
        found["dataset"][key] for key in ("unreadable", "duplicates", "queries_without_answer")
    ] == [1, 1, 1]
    assert found["dataset"]["with_time"] == 144
    assert found["search"]["trial_passed"] and all(finding["cure"] for finding in found["findings"])
    assert "the official set has 12,936" in str(found["findings"]) and Image.open(
        tmp_path / "contact_sheet.jpg"
    ).size == (512, 256)


@pytest.mark.parametrize("name", ["evaluate", "cluster", "embed", "search", "export", "report"])
def test_a_missing_or_damaged_run_exits_with_2(run, market, tmp_path, name):
    more = {"embed": [f"images={market}"], "search": [f"gallery={market}"]}.get(name, [])
    broken = shutil.copytree(run, tmp_path / "broken")
    for file in ("model.safetensors", "summary.json"):
        (broken / file).write_bytes((broken / file).read_bytes()[:-20] + bytes(range(1, 21)))
    for given in ([], [f"run={tmp_path / 'nowhere'}"], [f"run={broken}"]):
        result = command(name, *given, *more, f"out={tmp_path / 'out'}")
        assert result.status == 2 and result.err.startswith("Error: ")


@pytest.mark.parametrize("epochs", [0, 1])
def test_a_runs_weights_start_with_its_last_score(tiny, run, tmp_path, epochs):
    more = [f"model.weights={run}", f"train.epochs={epochs}", "model.whiten=null"]
    found = fit(tiny, tmp_path, *more, "eval.initial=true")
    assert reid.load(run).whitening is not None
    assert found["initial"]["mAP"] == pytest.approx(read_json(run / "summary.json")["final"]["mAP"])
    assert (reid.load(tmp_path).whitening is None) == bool(epochs)


def test_groups_that_follow_names_are_not_scored_on_them(tmp_path):
    features, identities, _ = clustered(0)
    np.savez(tmp_path / "features.npz", features=features, identities=identities)
    for labels in (True, False):
        out = tmp_path / str(labels)
        succeed(
            "cluster", f"features={tmp_path / 'features.npz'}", f"labels={labels}", f"out={out}"
        )
        assert ("pair_precision" in read_json(out / "summary.json")) != labels
