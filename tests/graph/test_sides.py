"""Two sides are never compared by looks, and only people and tracks join them."""

import dataclasses

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.constraints.units import build_constraints
from reid.data.images import TrainingImages, sides_fingerprint
from reid.data.sides import side_codes
from reid.evidence.sum import TimeBonus
from reid.evidence.time import REACH, Timing
from reid.graph.assembly import assemble
from reid.graph.flanks import flanks_apart
from reid.methods.base import Targets
from reid.methods.constrained import build_targets
from reid.methods.truth import against_identities
from reid.neighbours.sparse import Sparse
from tests.helpers import clustered, graph_of, method_of, search_of, sets

COUNT = 96
# Each individual looks the same from both sides, so that only the sides can keep them apart.
FEATURES, IDENTITIES, CAMERAS = clustered(0, COUNT, identities=6, noise=0.1)
SIDES = torch.arange(COUNT) % 2
NO_TRACKS = torch.full((COUNT,), -1)


def sided(sides=SIDES, cameras=0 * CAMERAS, tracks=NO_TRACKS, **options):
    return assemble(FEATURES, cameras, tracks, search_of(), enrich=False, sides=sides, **options)


def mixed(labels, sides=SIDES):
    """The clusters that hold both sides."""
    return (set(labels[sides == 0].tolist()) & set(labels[sides == 1].tolist())) - {-1}


def first_of(identity, side):
    return int(((identity == IDENTITIES) & (side == SIDES)).nonzero()[0])


def test_sides_are_any_words_and_one_side_alone_changes_nothing():
    assert side_codes(["Left", "right", "", "left ", "-1", "top"]).tolist() == [0, 1, -1, 0, -1, 2]
    assert side_codes(["left", "", "LEFT"]) is None
    assert side_codes([]) is None


@pytest.mark.parametrize("timed", [False, True])
def test_lists_are_those_of_each_side_alone(timed):
    sides = SIDES.index_fill(0, torch.tensor([5]), 2)  # One image has a side to itself.
    graph = sided(sides, CAMERAS)
    if timed:  # It adds nothing, but all the images are its candidates.
        routes, table = torch.zeros((3, 3), dtype=torch.int32), torch.zeros((1, 2 * REACH + 1))
        graph.time = TimeBonus(Timing(CAMERAS, torch.arange(COUNT).double(), routes, table, 1), 1)
    for side in range(3):
        rows = (sides == side).nonzero()[:, 0]
        alone = graph_of(FEATURES[rows], CAMERAS[rows])
        for name in ("nearest", "in_own_camera", "in_other_cameras"):
            wanted = getattr(alone, name)(12).indices
            found = getattr(graph, name)(12).indices[rows]
            assert sets(found) == sets(rows[wanted].masked_fill(wanted < 0, -1))


def test_no_cluster_mixes_sides_and_an_unknown_side_is_no_bridge():
    method = method_of("camera_proxy")
    assert mixed(method.build(sided(None)).clusters)
    listed = SIDES.masked_fill(torch.arange(COUNT) % 5 == 0, -1)
    for cameras in (0 * CAMERAS, CAMERAS):
        for one in (method, dataclasses.replace(method, eps=0.6)):
            labels = one.build(sided(listed, cameras)).clusters
            assert labels.max() > 0 and not mixed(labels, listed)
            assert (labels[listed < 0] >= 0).any()


def test_marks_match_only_within_a_side():
    a, b = ((IDENTITIES[:, None] == IDENTITIES) & ~torch.eye(COUNT).bool()).nonzero().T
    graph = sided(marks=Sparse(a, b, torch.full((len(a),), 50.0), COUNT))
    assert torch.equal(SIDES[graph.marks.rows], SIDES[graph.marks.columns])
    assert not mixed(method_of("camera_proxy").build(graph).clusters)


def test_cameras_that_each_see_one_side_are_as_one_camera():
    method = method_of("camera_proxy")
    graph = sided(cameras=SIDES)
    assert graph.one_domain and graph.crossing_share == 0
    assert torch.equal(method.build(graph).clusters, method.build(sided()).clusters)


def test_a_name_joins_two_flanks_for_people_but_not_for_training():
    names = np.full(COUNT, -1)
    names[[first_of(0, 0), first_of(0, 1)]] = 0
    graph = sided(constraints=build_constraints(NO_TRACKS.numpy(), names=names)[0])
    method = method_of("camera_proxy")
    labels = build_targets(method, graph).clusters
    assert mixed(labels) == set(labels[IDENTITIES == 0].tolist()) and len(mixed(labels)) == 1
    assert not mixed(build_targets(method, flanks_apart(graph)).clusters)


def test_flanks_keep_what_is_known_of_their_individuals():
    tracks = torch.arange(COUNT) // 4
    known = build_constraints(tracks.numpy(), together=[(0, 4), (4, 40)])[0]
    graph = flanks_apart(sided(tracks=tracks, constraints=known))
    images = torch.arange(COUNT)
    wanted = known.differ(images[:, None], images)
    assert torch.equal(graph.constraints.differ(images[:, None], images), wanted)
    together = (tracks[:, None] == tracks) & (SIDES[:, None] == SIDES)
    for groups in (graph.tracks, graph.constraints.units):
        assert torch.equal(groups[:, None] == groups, together)


def test_an_old_photo_of_unknown_side_draws_no_second_side_into_a_proposal():
    left, unknown, right = first_of(0, 0), *((IDENTITIES == 0) & (SIDES == 1)).nonzero()[:2, 0]
    features = FEATURES.clone()
    features[unknown] = F.normalize(features[right] + 0.01, dim=0)
    listed, earlier = SIDES.index_fill(0, unknown, -1), np.full(COUNT, -1)
    earlier[[left, unknown]] = 0
    known = build_constraints(NO_TRACKS.numpy(), earlier=earlier)[0]
    graph = assemble(
        features, 0 * CAMERAS, NO_TRACKS, search_of(), enrich=False, sides=listed, constraints=known
    )
    labels = build_targets(method_of("camera_proxy"), graph).clusters
    assert graph.sides[unknown] == 1 and labels[unknown] == labels[left]
    assert not mixed(labels, listed)


def test_a_pair_of_two_sides_is_neither_right_nor_missed():
    listed = SIDES.masked_fill(torch.arange(COUNT) % 5 == 0, -1)
    labels = torch.from_numpy(np.random.default_rng(0).integers(4, size=COUNT))
    counts = (listed[:, None] + listed != 1) & ~torch.eye(COUNT).bool()
    claimed = counts & (labels[:, None] == labels)
    true = counts & (IDENTITIES[:, None] == IDENTITIES)
    found = against_identities(sided(listed), Targets(labels), IDENTITIES.numpy())
    assert found["pair_precision"] == pytest.approx((claimed & true).sum() / claimed.sum())
    assert found["pair_recall"] == pytest.approx((claimed & true).sum() / true.sum())


def test_a_resume_can_tell_other_sides():
    def fingerprint(words):
        images = TrainingImages(None, np.zeros((3, 1)), None, None, None, side_codes(words))
        return sides_fingerprint(images)

    assert fingerprint(["", "", ""]) == fingerprint(["l", "l", ""])
    assert len({fingerprint(words) for words in ("lll", "llr", "lrr", ["l", "r", ""])}) == 4
