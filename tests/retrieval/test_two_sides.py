"""Scores, searches and thresholds where the images show two sides."""

from dataclasses import replace

import numpy as np
import pytest

from reid.commands.search import _warn_of_lacking_sides
from reid.neighbours.torch_backend import TorchBackend
from reid.retrieval.features import Features, as_features, load_features
from reid.retrieval.gallery import add_to_index
from reid.retrieval.matches import best_matches
from reid.retrieval.metrics import score
from reid.retrieval.open_set import open_set_scores
from reid.retrieval.sides import may_be_known_by_another_side, sides_of
from reid.retrieval.thresholds import miss_share, stranger_scores
from reid.retrieval.verdicts import verdicts_of
from reid.support.devices import CPU
from reid.support.errors import UserError
from tests.helpers import clustered, search_of

FEATURES, IDENTITIES, _ = clustered(0, 120, identities=8, noise=1.2)
DATA = Features(
    FEATURES.numpy(), identities=IDENTITIES.numpy(), sides=np.array(["left", "right"] * 60)
)
EACH_ALONE = [replace(DATA.take(DATA.sides == side), sides=None) for side in ("left", "right")]


def photos(name, axes, sides, identities=None):
    paths = [f"/{name}/{row}" for row in range(len(axes))]
    return as_features(name, np.eye(4)[axes], paths=paths, sides=sides, identities=identities)


@pytest.mark.parametrize("rerank", [False, True])
def test_scores_are_those_of_each_side_alone(rerank):
    search = search_of() if rerank else None
    each = [score(part, rerank=search) for part in EACH_ALONE]
    found = score(DATA, rerank=search)
    for name in ("mAP", "rank1", "mINP"):
        wanted = np.average([one[name] for one in each], weights=[one["queries"] for one in each])
        assert found[name] == pytest.approx(wanted)


def test_a_drawn_gallery_has_each_side():
    found = score(DATA, draws=2)
    assert (found["queries"], found["skipped_queries"]) == (120 - 2 * 8, 0)


def test_thresholds_are_those_of_each_side_alone():
    for per in ("query", "pair"):
        wanted = np.concatenate([stranger_scores(part, part, per) for part in EACH_ALONE])
        assert np.sort(stranger_scores(DATA, DATA, per)) == pytest.approx(np.sort(wanted), abs=1e-6)
    misses = [miss_share(part, part, 0.6) for part in EACH_ALONE]
    assert min(misses) <= miss_share(DATA, DATA, 0.6) <= max(misses)


def test_another_side_is_no_false_match_and_no_right_answer():
    data = photos("all", [0, 0, 0, 0, 1, 1], list("llrrll"), list("aabbcc"))
    assert open_set_scores(data, 0.5, 0.01)["geometric_mean"] == 1
    with pytest.raises(UserError, match="own side"):
        score(photos("all", [0, 0], ["l", "r"], ["a", "a"]))


def test_a_search_keeps_to_a_side_and_rules_out_no_other():
    gallery = photos("gallery", [0, 1, 2], ["left", "right", "left"], ["a", "a", "b"])
    query = photos("query", [1, 0, 0, 3, 0], ["Left", "right", "", "", "top"])
    found = best_matches(query, gallery, 3, TorchBackend(), CPU)
    assert [set(rows) - {-1} for rows in found[1]] == [{0, 2}, {1}, {0, 1, 2}, {0, 1, 2}, set()]
    verdicts = verdicts_of(found, 0.5, 0.5, may_be_known_by_another_side(query, gallery))
    assert verdicts == ["new", "new on this side", "same", "new on this side", "new on this side"]


def test_an_index_keeps_its_sides_whether_they_are_numbers_or_words(tmp_path):
    path = tmp_path / "index.npz"
    add_to_index(path, photos("first", [0, 1, 2], [0.0, 1.0, np.nan]))
    add_to_index(path, photos("first", [0, 1, 2, 3], None))
    assert sides_of(load_features(path), photos("query", [0], [1])).tolist() == [0, 1, -1, -1, 1]


def test_a_search_says_when_the_gallery_has_other_words_for_the_sides(messages):
    gallery = photos("gallery", [0, 1], ["left", "right"])
    _warn_of_lacking_sides(photos("query", [0, 1], ["L", ""]), gallery)
    assert not messages.text
    _warn_of_lacking_sides(photos("query", [0, 1], ["port", "left"]), gallery)
    assert "lacks: port. It has left, right." in messages.text
