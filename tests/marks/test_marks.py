"""Patterned coats on a few fixed backgrounds, which a toy model cannot tell apart."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from torch.nn import functional as F

import reid
from reid.evidence.marks import MOST_SHARE, follow_cameras, share_of
from reid.graph.clustering import adjusted_rand
from reid.graph.weighing import with_marks
from reid.neighbours.sparse import Sparse
from reid.pages.pictures import rings_of
from tests.helpers import (
    TINY,
    clustered,
    command,
    fit,
    graph_of,
    method_of,
    read_csv,
    read_json,
    succeed,
)
from tests.training.test_resume import stop_at

ANIMALS, BACKGROUNDS = 8, 3


def pattern(seed, side):
    """A square of blurred blotches, which is the same for the same seed."""
    noise = np.random.default_rng(seed).integers(0, 256, (side // 5, side // 5), np.uint8)
    return Image.fromarray(noise).resize((side, side)).filter(ImageFilter.GaussianBlur(1))


def draw_coats(home, count):
    """Save `count` photos, named ANIMAL_NUMBER.png, and return the arguments of a run on them."""
    home.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for number in range(count):
        animal, background = number % ANIMALS, number // ANIMALS % BACKGROUNDS
        scene = pattern(100 + background, 140)
        side = int(rng.integers(76, 92))
        coat = pattern(animal, 84).resize((side, side)).rotate(rng.uniform(-6, 6))
        scene.paste(coat, tuple(rng.integers(15, 45, 2).tolist()))
        scene.save(home / f"{animal}_{number}.png")
    data = "+dataset=folder", f"dataset.root={home}", "dataset.pattern=(?P<identity>\\d)_"
    return [*data, "preset=animals", "dataset.holdout=0", *TINY]


class Coats(NamedTuple):
    folder: Path
    arguments: list[str]  # Those of a run on the photos.


@pytest.fixture(scope="module")
def coats(tmp_path_factory):
    home = tmp_path_factory.mktemp("coats")
    return Coats(home, draw_coats(home, 96))


@pytest.fixture(scope="module")
def marked(coats, tmp_path_factory):
    """The summary of a run that used the marks."""
    return fit(coats.arguments, tmp_path_factory.mktemp("marked"))


def test_marks_group_by_animal_and_not_by_background(marked, tmp_path):
    assert "marks_share" in marked["generations"][-1]
    for marks in ("auto", "false"):
        succeed(
            "cluster", f"run={marked['out']}", f"graph.marks={marks}", f"out={tmp_path / marks}"
        )
    good, poor = (read_json(tmp_path / name / "summary.json") for name in ("auto", "false"))
    assert good["pair_precision"] > 0.9 and good["pair_recall"] > 0.9
    assert poor["pair_precision"] < 0.45


def test_a_resumed_and_a_blocking_run_end_alike(coats, marked, tmp_path):
    stop_at(6, coats.arguments, tmp_path / "cut")
    lag = marked["generations"][1]["installed_step"] - marked["generations"][1]["requested_step"]
    blocking = fit(
        coats.arguments, tmp_path / "blocking", "refresh.mode=blocking", f"refresh.lag={lag}"
    )
    resumed = reid.fit(f"resume={tmp_path / 'cut'}")
    assert resumed["weights_sha256"] == blocking["weights_sha256"] == marked["weights_sha256"]


def test_a_run_is_scored_with_and_without_them(coats, tmp_path):
    summary = fit(coats.arguments, tmp_path, "dataset.holdout=0.4", "train.epochs=1")
    assert summary["final_with_marks"]["mAP"] > summary["final"]["mAP"] + 0.2


def test_a_method_without_clusters_sees_them_too(coats, marked, tmp_path):
    succeed("cluster", f"run={marked['out']}", "method=knn", "graph.marks=true", f"out={tmp_path}")
    assert read_json(tmp_path / "summary.json")["pair_precision"] > 0.9


def test_scores_and_searches_with_marks(coats, marked, tmp_path):
    run, pattern = f"run={marked['out']}", "pattern=(?P<identity>\\d)_"
    succeed("embed", run, f"images={coats.folder}", pattern, f"out={tmp_path}")

    def mean_ap(*options):
        succeed("evaluate", f"features={tmp_path / 'features.npz'}", *options, f"out={tmp_path}")
        return read_json(tmp_path / "metrics.json")["mAP"]

    assert mean_ap() < 0.6
    assert mean_ap("marks=true") > 0.9
    assert mean_ap("marks=true", "rerank=true", "false_match_rate=0.05") > 0.9

    files = f"query={coats.folder / '3_3.png'}", f"gallery={coats.folder}", pattern
    succeed("search", run, *files, "marks=true", "false_match_rate=0.05", f"out={tmp_path}")
    rows = read_csv(tmp_path / "matches.csv")
    assert {row["identity"] for row in rows[:5]} == {"3"} and rows[0]["match"] == "1"
    scored, searched = (read_json(tmp_path / name) for name in ("metrics.json", "search.json"))
    assert scored["threshold"] == pytest.approx(searched["threshold"], abs=1e-4)
    page = (tmp_path / "matches.html").read_text()
    assert "same as 3" in page and '<i style="left:' in page

    np.savez(tmp_path / "bare.npz", features=np.eye(4), identities=[1, 1, 2, 2])
    refusal = command("evaluate", f"features={tmp_path / 'bare.npz'}", "marks=true")
    assert "no `paths`" in refusal.err


def test_an_untrained_run_searches_with_marks_where_its_groups_would(coats, tmp_path):
    files = f"query={coats.folder / '3_3.png'}", f"gallery={coats.folder}", f"out={tmp_path}"
    for side, count in ((100, True), (200, False)):
        run = tmp_path / str(side)
        fit(coats.arguments, run, "train.epochs=0", f"graph.marks_from={side}")
        succeed("search", f"run={run}", *files)
        assert read_json(tmp_path / "search.json")["marks"] is count


def test_scores_do_not_claim_marks_that_told_nothing(coats, tmp_path):
    """Each animal has a camera of its own, so all the matches stay within one."""
    paths = sorted(map(str, coats.folder.glob("*.png")))
    animals = [int(Path(path).name[0]) for path in paths]
    columns = {"paths": paths, "cameras": animals, "identities": np.arange(96) % 12}
    np.savez(tmp_path / "features.npz", features=np.eye(96), **columns)
    succeed("evaluate", f"features={tmp_path / 'features.npz'}", "marks=true", f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["marks"] is False


def test_rings_lie_on_the_coat(coats):
    pair = str(coats.folder / "3_3.png"), str(coats.folder / "3_11.png")
    ((first, second),) = rings_of([pair], True)
    assert len(first) == len(second) > 5
    assert 10 < np.min(first) < np.max(first) < 95  # In percent of the image.


def test_small_crops_are_not_searched_for_marks(run):
    assert not (run / "marks.safetensors").exists()


def test_marks_that_stay_within_cameras_do_not_count():
    rows = torch.arange(40)
    partners = rows ^ 1  # 0 and 1 match, 2 and 3 match, and so on.
    scores = Sparse(rows, partners, torch.ones(40), 40)
    assert follow_cameras(scores, rows // 20)  # Every pair is within one camera.
    assert not follow_cameras(scores, rows % 2)  # Every pair crosses cameras.


def test_marks_lose_their_share_only_where_strong_looks_object():
    rows = torch.arange(400)

    def share(noise, partners, score=5.0):
        source = torch.Generator().manual_seed(0)
        own, extra = torch.randn(2, 400, 512, generator=source)
        features = F.normalize(own[rows // 2] + noise * extra)
        return share_of(Sparse(rows, partners, torch.full((400,), score), 400), features)

    agreeing, objected_to = rows ^ 1, rows.flip(0)
    assert share(0.5, objected_to) < 0.1 and share(10, objected_to) > 0.75
    # As with hard animals: faint marks, half of which the middling looks do not know.
    assert share(1.5, torch.where(rows % 4 < 2, agreeing, (rows + 200) % 400), 2.3) > 0.4
    assert share(0.5, agreeing) == pytest.approx(MOST_SHARE)


def test_one_match_among_many_images_gets_hardly_any_share():
    one_pair = Sparse(torch.tensor([0, 1]), torch.tensor([1, 0]), torch.full((2,), 50.0), 160)
    assert share_of(one_pair, clustered(0)[0]) < 0.02


def test_weak_marks_that_mislead_do_not_overrule_plain_looks():
    features, identities, _ = clustered(0, 240, 64, 20, cameras=1, noise=0.5)
    wrong = torch.arange(240) % 60
    rows, columns = (wrong[:, None] == wrong).fill_diagonal_(False).nonzero(as_tuple=True)
    scores = Sparse(rows, columns, torch.full((len(rows),), 5.0), 240)
    targets = method_of("camera_proxy").build(with_marks(graph_of(features), scores, insist=False))
    assert adjusted_rand(targets.labels, identities) > 0.95


def test_a_search_takes_marks_unasked_where_the_run_did(coats, marked, tmp_path):
    query, gallery = coats.folder / "3_3.png", shutil.copytree(coats.folder, tmp_path / "gallery")

    def takes_marks(*options):
        succeed("search", f"run={marked['out']}", f"query={query}", *options, f"out={tmp_path}")
        return read_json(tmp_path / "search.json")["marks"]

    index = f"index={tmp_path / 'index.npz'}"
    assert takes_marks(f"gallery={gallery}")
    assert not takes_marks(index, "marks=false") and not takes_marks(index, "threshold=0.5")
    shutil.rmtree(gallery)
    assert not takes_marks(index)
