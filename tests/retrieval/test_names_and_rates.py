"""What a search takes as names, and what it claims of its rates."""

import dataclasses

import numpy as np
import pytest
import torch

from reid.neighbours.sparse import Sparse
from reid.retrieval.features import Features
from reid.retrieval.folder_names import folder_names
from reid.retrieval.marks import MatchedMarks
from reid.retrieval.open_set import open_set_scores
from reid.retrieval.rates import Trial
from reid.retrieval.rule import Wishes, rule_for
from reid.retrieval.thresholds import as_they_are, new_bound, same_bound, scale_of
from tests.helpers import clustered

ONE_PERCENT = Wishes(0.01, None, None, "query")


def in_folders(folders, **columns):
    paths = [f"/photos/known/{folder}/{at}.jpg" for at, folder in enumerate(folders)]
    return Features(np.eye(len(paths), dtype=np.float32), np.array(paths), **columns)


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        ("Bella|Daisy", "Bella|Daisy"),
        ("007|012|998230000006455", "007|012|998230000006455"),
        ("Bella|Daisy|Camilla|Cardi|May|2019|Molly", "Bella|Daisy|Camilla|Cardi|May|2019|Molly"),
        ("101 Anna|102 Rosie|Daya", "101 Anna|102 Rosie|Daya"),
        ("Bella/2025-03-01|Bella/2025-03-02|Bella/May|Daisy", "Bella|Bella|Bella|Daisy"),
        ("cam1/Bella|cam2/Bella|cam2/Daisy", "Bella|Bella|Daisy"),
        ("Bella/left|Bella/right|Daisy/DCIM/100CANON", "Bella|Bella|Daisy"),
        ("north/Bella|north/Daisy|south/Molly", "Bella|Daisy|Molly"),
        ("Bella/head|Bella/rump|Daisy/head|Molly/head", "Bella|Bella|Daisy|Molly"),
        ("Bella/head|Bella/rump|Bella/face|Daisy/head", "Bella|Bella|Bella|Daisy"),
        ("Bella/Left flank|Bella/tail|Bella/ears|Daisy/body", "Bella|Bella|Bella|Daisy"),
        ("Bella/Kopf|Bella/Hals|Daisy/Kopf|Molly/Kopf", "Bella|Bella|Daisy|Molly"),
        ("Bella|Daisy|Fin", "Bella|Daisy|Fin"),
        ("Bella|Daisy|Molly|unknown|2025-03-01|.", "Bella|Daisy|Molly|||"),
        ("Zoe\u0308/2024|Zoë/2025|Daisy", "Zoë|Zoë|Daisy"),
    ],
)
def test_folders_that_are_names(folders, names):
    found = folder_names(in_folders(folders.split("|")), "gallery")
    assert found.names.tolist() == names.split("|")
    assert "folder_names=false" in found.note


@pytest.mark.parametrize(
    "folders",
    [
        "2025-03-01|2025_03_02",
        "20250301|20250302_0830",
        "04.03.2025|05.03.2025",
        "2025-03-01 barn|2025-03-02_field",
        "2025/03|2025/04|2024/11",
        "2025/03/01|2025/03/02",
        "March 2025|April 2025",
        "May|June",
        "2025-03|2025-04",
        "spring 2025|autumn 2025",
        "cam1|Camera 2|camB",
        "CT01|Station 4|North camera",
        "DCIM/100CANON|DCIM/101_PANA|DCIM/100MEDIA|DCIM/100EK113",
        "SD card 1|SD2|card_A",
        "left|right",
        "head|rump",
        "Bella/Kopf|Bella/Hals|Bella/Bein|Daisy/Kopf",
        "barn/Bella|barn/Daisy|field/Bella",
        "day1|day2|day3|best ones|blurred",
    ],
)
def test_folders_that_are_no_names_unless_the_user_insists(folders):
    images = in_folders(folders.split("|"))
    found = folder_names(images, "gallery")
    assert found.names is None and "folder_names=true" in found.note
    own = [folder.rpartition("/")[2] for folder in folders.split("|")]
    assert folder_names(images, "gallery", insist=True).names.tolist() == own


def test_folders_that_were_read_as_cameras_are_no_names():
    images = in_folders(["gate", "barn"], cameras=np.array(["gate", "barn"]))
    assert "they are its cameras" in folder_names(images, "gallery").note


def herd(seed, individuals, each, noise=1.2):
    """Images in turn: the first of every individual, then the second, and so on."""
    rng = np.random.default_rng(seed)
    rows = np.tile(rng.normal(size=(individuals, 32)), (each, 1))
    rows += noise * rng.uniform(0.3, 1.3, (len(rows), 1)) * rng.normal(size=rows.shape)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return Features(rows.astype(np.float32), identities=np.tile(np.arange(individuals), each))


def test_36_comparisons_claim_no_rate_of_one_percent():
    gallery = herd(0, 12, 3)
    rule = rule_for(ONE_PERCENT, gallery, gallery, "gallery", as_they_are)
    assert "1% false matches cannot be measured on 36 comparisons of 12" in rule.about_same
    assert "at most 24%" in rule.about_same and "288 more individuals" in rule.about_same
    guess = rule_for(ONE_PERCENT, gallery, gallery, "guessed", as_they_are)
    assert guess.trial is None and "%" not in guess.about_same + guess.about_new


def test_enough_individuals_measure_a_rate():
    features, identities, _ = (part.numpy() for part in clustered(0, 1500, 32, 400))
    gallery = Features(features, identities=identities)
    _, trial = same_bound(gallery, gallery, 0.01, "query")
    assert trial.measures_rate and 0.01 < trial.highest_rate < 0.03
    assert Trial(0.01, 0, 1000, 25, of_pairs=True).individuals_needed == 25  # 300 pairs.
    assert Trial(0.01, 0, 1000, 25, coverage=0.5).individuals_needed == 599
    assert Trial(0.1, 10, 100, 100).highest_rate == pytest.approx(0.1744, abs=1e-4)


@pytest.mark.parametrize("each", [1, 2, 3])
def test_a_small_gallery_calls_few_known_individuals_new(each):
    shares = []
    for seed in range(40):
        images = herd(seed, 12, each + 10)
        gallery, queries = images.take(np.arange(12 * each)), images.features[12 * each :]
        threshold, _ = same_bound(gallery, gallery, 0.01, "query")
        bound, _ = new_bound(gallery, gallery, 0.01, threshold)
        shares.append(((queries @ gallery.features.T).max(1) < bound).mean())
    assert np.mean(shares) < 0.01


def test_a_model_is_doubted_only_if_it_cannot_tell_the_individuals_apart():
    good, blind = scale_of(herd(0, 4, 3, noise=0.5)), scale_of(herd(0, 4, 3, noise=50))
    assert (good.right, good.tried, good.doubt) == (12, 12, "")
    assert (
        blind.right < 6 and f"12 named pictures that were tried, {blind.right} had" in blind.doubt
    )
    assert good._replace(stranger=good.own).doubt and good._replace(right=6).doubt
    assert not scale_of(herd(0, 4, 1, noise=50)).doubt  # One image of each shows nothing.


@pytest.fixture
def marked():
    """Twelve individuals have three images each, which match well. Twelve strangers have one."""
    rng = np.random.default_rng(0)
    identities = np.concatenate([np.repeat(np.arange(12), 3), np.arange(12, 24)])
    chance = np.triu(rng.random((48, 48)) < 0.06, 1) * rng.uniform(1, 3, (48, 48))
    true = np.triu(identities[:, None] == identities, 1) * 30
    table = torch.tensor(chance + true + (chance + true).T, dtype=torch.float32)
    rows, columns = table.nonzero().T
    paths = np.array([f"{at:02}.jpg" for at in range(48)])
    images = Features(np.eye(48, dtype=np.float32), paths, identities)
    scores = Sparse.summed(rows, columns, table[rows, columns], 48)
    marks = MatchedMarks(paths, images.features, None, scores, share=0.8)
    return images, marks


def test_with_marks_a_stranger_does_not_pass_by_its_chance_matches(marked):
    images, marks = marked
    identities = images.identities
    gallery, strangers = marks.extend([images.take(identities < 12), images.take(identities >= 12)])
    best = (strangers.features @ gallery.features.T).max(1)

    def share_that_passes(stand_ins):
        return (best >= same_bound(gallery, gallery, 0.01, "query", stand_ins)[0]).mean()

    assert share_that_passes(marks.as_strangers) < 0.1 < 0.4 < share_that_passes(as_they_are)


def test_with_marks_the_balanced_accuracies_treat_strangers_as_a_search_does(marked):
    images, marks = marked
    split = np.where(images.identities < 12, "gallery", "query")
    split[:36:3] = "query"
    [data] = marks.extend([dataclasses.replace(images, split=split)])
    real = open_set_scores(data, None, 0.01, marks.as_strangers)
    assert (
        real["BAKS"] == 1 and real["BAUS"] > 0.9 > 0.6 > open_set_scores(data, None, 0.01)["BAUS"]
    )

    # At a threshold that real strangers pass, those that the queries play must pass too.
    low, known = open_set_scores(data, None, 0.01)["threshold"], data.take(data.identities < 12)
    played = open_set_scores(known, low, 0.01, marks.as_strangers)
    assert played["strangers"] == "simulated"
    assert played["BAUS"] < 0.6 < open_set_scores(known, low, 0.01)["BAUS"]
