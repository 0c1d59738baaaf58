"""The gallery's decisions, on synthetic features."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reid.live.frames import Frame
from reid.live.individuals import Individuals
from reid.live.matching import TRACK_PATIENCE, Matcher
from reid.live.statistics import MEMORY, RunningSum, Similarities, standardised
from reid.live.storing import load_matcher, save_matcher
from reid.tracks.likeness import LEAST_UNIT

DIM = 192
LOOKS = np.random.default_rng(0).normal(size=(200, 2 * DIM))  # A feature and then a colour.
CROWD = {100 + at: 100 + at for at in range(6)}  # Bystanders, who show how alike strangers are.


class Scene:
    def __init__(self, capacity=40, colour=0.5):
        self.matcher = Matcher(colour, Individuals.none(capacity, 2 * DIM))
        self.rng, self.time = np.random.default_rng(1), 0

    def show(self, subjects, frames=1, camera="a", crowd=CROWD, places=None, tint=0):
        """`subjects` has each track's row of LOOKS, or its look. Gives their last individuals."""
        everyone = subjects | crowd
        looks = np.array([LOOKS[one] if np.isscalar(one) else one for one in everyone.values()])
        boxes = np.array([[(places or {}).get(track, np.nan), 0, 20, 50] for track in everyone])
        for _ in range(frames):
            self.time += 0.04
            rows = looks + tint + 0.5 * self.rng.normal(size=looks.shape)
            frame = Frame(camera, self.time, list(everyone), boxes)
            self.answers = self.matcher.match(frame, *np.hsplit(rows, 2))
        return [answer.individual for answer in self.answers[: len(subjects)]]


def resembling(subject, share, other=50):
    return share * LOOKS[subject] + (1 - share**2) ** 0.5 * LOOKS[other]


def test_whoever_returns_is_known_and_a_stranger_is_new():
    scene = Scene()
    assert scene.show({1: 1}) == [1] and scene.answers[0].is_new
    assert scene.show({1: 1}, 20) == [1] and not scene.answers[0].is_new
    assert scene.show({2: 2, 3: 1}) == [8, 1]
    assert [answer.is_new for answer in scene.answers[:2]] == [True, False]


def test_tracks_that_swap_subjects_are_cut_and_linked():
    scene = Scene()
    assert scene.show({1: 1, 2: 2}, 20) == [1, 2]
    assert scene.show({1: 2, 2: 1}, 3) == [2, 1]


def test_twins_who_shared_a_frame_stay_two():
    scene = Scene()
    assert scene.show({1: 1, 2: 1}, 20) == [1, 2]
    assert scene.show({2: 1}, 5) == [2]


@pytest.mark.parametrize(("place", "is_linked"), [(0, True), (900, False), (np.nan, False)])
def test_motion_links_a_fair_likeness(place, is_linked):
    scene = Scene()
    scene.show({1: 1}, 30, places={1: 0})
    assert (scene.show({2: resembling(1, 0.27)}, 4, places={2: place}) == [1]) == is_linked


def test_frames_that_were_not_given_count_against_motion():
    scene = Scene()
    scene.show({1: 1}, 30, places={1: 0})
    scene.time += 60
    assert scene.show({2: resembling(1, 0.27)}, 4, places={2: 0}) != [1]


@pytest.mark.parametrize(("track", "is_linked"), [(1, True), (2, False)])
def test_the_trackers_number_links_a_fair_likeness_across_a_cut(track, is_linked):
    scene = Scene()
    scene.show({1: 1}, 30)
    assert (scene.show({track: resembling(1, 0.27)}, 4) == [1]) == is_linked
    (piece,) = [piece for piece in scene.matcher.cameras["a"].pieces if piece.track == track]
    assert piece.whole.count == 4


def test_an_old_track_number_says_nothing():
    scene = Scene()
    scene.show({1: 1}, 5)
    scene.time += 0.04 * TRACK_PATIENCE
    assert scene.show({1: 2}) != [1]


@pytest.mark.parametrize(("frames", "is_linked"), [(2, False), (100, True)])
def test_one_who_was_only_glimpsed_needs_a_closer_match(frames, is_linked):
    scene = Scene()
    scene.show({}, 10)
    known = scene.show({1: 1}, frames)
    assert (scene.show({2: resembling(1, 0.6)}, 4) == known) == is_linked


@pytest.mark.parametrize(
    ("others", "place", "is_linked"), [(0, 900, True), (600, 900, False), (600, 0, True)]
)
def test_in_a_crowd_a_link_by_looks_alone_must_be_closer(others, place, is_linked):
    scene = Scene(capacity=others + 20)
    scene.show({1: 1}, 30, places={1: 0})
    known, rows = scene.matcher.individuals, np.arange(7, 7 + others)
    known.numbers[rows], known.counts[rows] = rows + 1, MEMORY
    assert (scene.show({2: resembling(1, 0.72)}, 4, places={2: place}) == [1]) == is_linked


@pytest.mark.parametrize(("seconds", "is_linked"), [(5, True), (40, False)])
def test_the_usual_time_between_two_cameras_links_a_fair_likeness(seconds, is_linked):
    scene = Scene(capacity=60)
    scene.show({}, 5)
    scene.show({track: track + 10 for track in CROWD}, 5, "b", crowd={})

    def walk(subject, arrives_as, seconds):
        scene.time += 100
        left = scene.show({subject: subject}, 3, crowd={})
        scene.time += seconds
        return scene.show({subject: arrives_as}, 3, "b", crowd={}) == left

    assert all(walk(subject, subject, 5) for subject in range(20))
    assert scene.matcher.routes.seen[0, 1].sum() == 20  # Each piece counts once.
    assert walk(20, resembling(20, 0.7), seconds) == is_linked


@pytest.mark.parametrize(("colour", "is_linked"), [(0, False), (0.9, True)])
def test_colour_counts_by_its_share(colour, is_linked):
    scene = Scene(colour=colour)
    scene.show({1: 1}, 30)
    same_colour = np.concatenate([LOOKS[2, :DIM], LOOKS[1, DIM:]])
    assert (scene.show({2: same_colour}, 4) == [1]) == is_linked


def test_a_camera_with_a_tint_sees_the_same_individuals_at_once():
    scene = Scene()
    for _ in range(40):
        here = scene.show({1: 1, 2: 2})
        there = scene.show({1: 2, 2: 1}, camera="b", tint=3 * LOOKS[60])
    assert here == [1, 2] and there == [2, 1]


def test_without_strangers_each_track_is_its_own_individual():
    scene = Scene()
    shown = [
        scene.show({track: subject}, 6, crowd={}) for track, subject in [(1, 1), (1, 2), (2, 1)]
    ]
    assert shown == [[1], [1], [2]]


def test_two_opposite_strangers_do_not_make_an_unrelated_crop_a_match():
    similarities = Similarities(strangers_by_look=np.full(9, -0.9))
    assert similarities.deviations_above_strangers(np.zeros(1)) == 0


def test_strangers_who_are_all_equally_unlike_do_not_make_a_faint_likeness_a_match():
    similarities = Similarities(strangers_by_look=np.zeros(9))
    assert similarities.deviations_above_strangers(np.array([2 * LEAST_UNIT])) == 2


def test_a_crop_that_is_its_cameras_mean_has_no_direction():
    own, overall = RunningSum(np.zeros(1)), RunningSum(np.zeros(1))
    for _ in range(5):
        assert not np.any(standardised(*np.hsplit(LOOKS[:1], 2), own, overall))


def test_a_running_sum_follows_a_change():
    running = RunningSum(np.zeros(1), MEMORY)
    for _ in range(5 * MEMORY):
        running.add(np.ones(1), 1)
    assert running.count == pytest.approx(MEMORY) and running.mean > 0.99


def test_a_full_gallery_forgets_the_longest_unseen_and_stops_growing():
    scene, sizes = Scene(capacity=14), []
    for subject in range(60):
        assert scene.show({subject: subject}, 3) == [subject + 7 if subject else 1]
        sizes.append(len(scene.matcher.cameras["a"].pieces))
    assert max(sizes) == 14
    assert scene.show({70: 58, 71: 0}, 3) == [65, 67]
    assert [answer.individual for answer in scene.answers[2:]] == [2, 3, 4, 5, 6, 7]


FRAMES = st.tuples(
    st.sampled_from(["a", "__tensor__"]),
    st.dictionaries(st.integers(0, 6), st.integers(0, 5), min_size=1, max_size=3),
    st.integers(1, 5),
)


@settings(max_examples=6)
@given(st.lists(FRAMES, min_size=6, max_size=12), st.integers(0, 5))
def test_any_footage_gets_sound_answers_and_the_same_after_a_save(tmp_path, script, stop):
    steady, stopped, seen = Scene(capacity=6), Scene(capacity=6), set()
    for step, (camera, subjects, frames) in enumerate(script):
        if step == stop:
            save_matcher(tmp_path / "gallery", stopped.matcher, "model")
            stopped.matcher = load_matcher(tmp_path / "gallery", "model")
        for _ in range(frames):
            for scene in (steady, stopped):
                shown = scene.show(subjects, 1, camera, {}, {track: track for track in subjects})
            assert steady.answers == stopped.answers
            assert all(a != b for a, b in itertools.combinations(shown, 2))
            assert all(answer.is_new == (answer.individual not in seen) for answer in scene.answers)
            seen.update(shown)
    assert np.array_equal(steady.matcher.individuals.looks, stopped.matcher.individuals.looks)
