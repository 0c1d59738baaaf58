"""Whatever is known, and whatever the method, the targets obey it."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reid.catalogue.questions import QuestionChooser
from reid.constraints.applying import apply_constraints
from reid.constraints.units import Joiner, build_constraints
from reid.constraints.voting import outvoted
from reid.graph.clustering import adjusted_rand, first_neighbour_groups
from reid.methods.base import Targets
from reid.methods.constrained import build_targets
from reid.neighbours.sparse import members_of
from reid.review.choosing import groups_to_ask_about
from tests.helpers import METHODS, RECENT_METHODS, clustered, graph_of, method_of

N = 14
numbers = st.lists(st.sampled_from([-1, -1, -1, 0, 1, 2]), min_size=N, max_size=N).map(np.array)
pairs = st.lists(st.lists(st.integers(0, N - 1), min_size=2, max_size=2, unique=True), max_size=6)
NONE = np.full(N, -1)


@given(labels=numbers, tracks=numbers, names=numbers, earlier=numbers, same=pairs, different=pairs)
def test_no_cluster_holds_two_that_differ(labels, tracks, names, earlier, same, different):
    firsts = [int(np.argmax(tracks == track)) for track in (0, 1) if track in tracks]
    together = [firsts] if len(firsts) == 2 else []
    known, refused = build_constraints(tracks, together, names, same, different, earlier)
    features = clustered(0, N)[0]
    found = apply_constraints(torch.tensor(labels), features, known)
    for a, b in itertools.combinations(range(N), 2):
        said_to_differ = [a, b] in different or [b, a] in different
        named_apart = names[a] >= 0 and names[b] >= 0 and names[a] != names[b]
        seen_together = {tracks[a], tracks[b]} == {0, 1}
        if said_to_differ or named_apart or seen_together:
            assert known.differ(torch.tensor(a), torch.tensor(b))
            assert found[a] != found[b] or found[a] < 0
    assert all(found[a] == found[b] >= 0 for a, b in same if (a, b) not in refused)
    again = apply_constraints(found, features, known)
    assert torch.equal(found[:, None] == found, again[:, None] == again)


def test_an_answer_merges_or_splits_whole_groups():
    features, identities, _ = clustered(0, 120, identities=3, noise=0.2)
    (a, a2), (b, _), (c, _) = (np.flatnonzero(identities == n)[:2].tolist() for n in range(3))
    labels = torch.where(identities == 0, (torch.arange(120) <= a).long(), 2)
    known, _ = build_constraints(np.full(120, -1), same=[(a, a2)], different=[(b, c)])
    found = apply_constraints(labels, features, known)
    assert torch.equal(found[:, None] == found, identities[:, None] == identities)


def test_a_contradiction_is_named_and_different_wins():
    known, refused = build_constraints(NONE, same=[(0, 1), (1, 2)], different=[(0, 2)])
    assert refused == [(1, 2)] and known.units[0] == known.units[1] != known.units[2]


class Everyone:
    """From outside the package, and unaware of constraints."""

    per_image = False

    def build(self, graph):
        return Targets(torch.zeros(len(graph), dtype=torch.int64))


@pytest.mark.parametrize("name", [*METHODS, *RECENT_METHODS, "outside"])
def test_every_method_obeys(name):
    features, _, cameras = clustered(0)
    names = np.where(np.arange(160) < 60, np.arange(160) % 3, -1)  # They cut across the features.
    graph = dataclasses.replace(
        graph_of(features, cameras), constraints=build_constraints(np.full(160, -1), names=names)[0]
    )
    targets = build_targets(Everyone() if name == "outside" else method_of(name), graph)
    if targets.labels is None:
        for row in range(60):
            mates = [at for at in targets.positives[row].tolist() if 0 <= at < 60]
            assert len(mates) > 8 and set(names[mates]) == {names[row]}
    else:
        for rows in targets.grouping.members():
            assert len(set(names[rows]) - {-1}) <= 1
        assert len(targets.labels[:60].unique()) == 3
        slots_with_labels = torch.stack([targets.slots, targets.labels], 1).unique(dim=0)
        assert len(slots_with_labels) == len(targets.slots.unique())  # No slot is in two clusters.


@given(st.lists(st.integers(-1, 11), min_size=12, max_size=12))
def test_first_neighbour_groups_hold_each_image_with_its_nearest_and_no_more(nearest):
    labels = first_neighbour_groups(torch.tensor(nearest)).tolist()
    joiner = Joiner([], np.full((2, 12), -1))
    for image, other in enumerate(nearest):
        joiner.join(image, image if other < 0 else other)
    roots = joiner.roots().tolist()
    assert len(set(zip(labels, roots, strict=True))) == len(set(labels)) == len(set(roots))


@pytest.mark.parametrize(("noise", "reliable"), [(0.3, True), (2.0, False)])
def test_questions_are_about_clusters_only_where_those_are_reliable(noise, reliable):
    features, _, cameras = clustered(1, 600, 32, 40, noise=noise)
    graph, method = graph_of(features, cameras), method_of("camera_proxy")
    groups = groups_to_ask_about(method, graph)
    assert torch.equal(groups, build_targets(method, graph).labels) == reliable
    within_one_camera = all(len(cameras[rows].unique()) == 1 for rows in members_of(groups))
    assert within_one_camera != reliable


def test_a_question_shows_an_image_that_people_have_joined():
    features, identities, cameras = clustered(1, 60, 32, 2, noise=0.3)
    graph = graph_of(features, cameras)
    least_typical = QuestionChooser(graph, identities).members[0][-2:]
    graph.constraints = build_constraints(np.full(60, -1), same=[tuple(least_typical)])[0]
    (question,) = QuestionChooser(graph, identities).merges()
    assert set(question[:2]) & set(least_typical)


def test_one_same_between_two_large_groups_is_asked_again_and_one_different_undoes_it():
    features, identities, cameras = clustered(1, 120, 32, 4, noise=0.3)
    a, b = (int((identities == n).nonzero()[0]) for n in (0, 1))
    graph, verdicts = graph_of(features, cameras), {(min(a, b), max(a, b)): "same"}
    graph.constraints = build_constraints(np.full(120, -1), same=[(a, b)])[0]
    merged = apply_constraints(identities, features, graph.constraints)
    (check,) = QuestionChooser(graph, merged).checks(verdicts)
    assert check in QuestionChooser(graph, merged).questions(4, verdicts)
    assert not {a, b} & set(check[:2]) and set(identities[list(check[:2])].tolist()) == {0, 1}
    known = build_constraints(np.full(120, -1), same=[(a, b)], different=[check[:2]])[0]
    assert adjusted_rand(apply_constraints(identities, features, known), identities) > 0.95


@given(same=st.lists(st.tuples(*[st.integers(0, 5)] * 2), max_size=9), pair=pairs.filter(len))
def test_a_different_is_outvoted_just_where_no_one_same_could_be_the_mistake(same, pair):
    same, (a, b) = sorted({(min(p), max(p)) for p in same if p[0] != p[1]}), pair[0]

    def joined(answers):
        units = build_constraints(NONE, same=answers)[0].units
        return bool(units[a] == units[b])

    firm = joined(same) and all(joined([p for p in same if p != wrong]) for wrong in same)
    assert outvoted(same, [(a, b)]) == ({(a, b)} if firm else set())


def test_chosen_questions_mend_the_groups():
    features, identities, cameras = clustered(1, 600, 32, 40, noise=1.1)
    graph, verdicts, method = graph_of(features, cameras), {}, method_of("camera_proxy", eps=0.4)

    def f1(labels):
        right, claimed, true = Targets(labels).grouping.pair_counts(identities)
        return 2 * right / (claimed + true)

    start = labels = build_targets(method, graph).labels
    for _ in range(3):
        for question in QuestionChooser(graph, labels).questions(60, verdicts):
            assert question.pair not in verdicts
            alike = identities[question.a] == identities[question.b]
            verdicts[question.pair] = "same" if alike else "different"
        same = [pair for pair, verdict in verdicts.items() if verdict == "same"]
        different = [pair for pair, verdict in verdicts.items() if verdict == "different"]
        graph.constraints = build_constraints(np.full(600, -1), same=same, different=different)[0]
        labels = build_targets(method, graph).labels
    assert f1(labels) > f1(start) + 0.1
