"""Linking across clips and cameras, on features that are drawn for the purpose."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid.data.records import Record, Source, Tracking
from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.tracks import joining
from reid.tracks.cutting import cut
from reid.tracks.footage import Footage
from reid.tracks.likeness import unit
from reid.tracks.linking import link
from reid.tracks.routes import Views, judge_views


def linked(looks, cameras, begins, length=5, clock=True):
    """Link pieces of one image each. They lie far apart in the picture, so motion says nothing."""
    cameras, begins = np.array(cameras), np.array(begins, float)
    times = np.stack([begins, begins + length], 1)
    pieces = np.arange(len(cameras))
    motion = np.ones((len(pieces), 2, 5))
    motion[..., 0] = 1000 * pieces[:, None]
    at_once = (abs(begins[:, None] - begins) <= length) & (cameras[:, None] == cameras)
    together = [tuple(pair) for pair in np.argwhere(np.triu(at_once, 1)).tolist()]
    spans, times = (10 * times).astype(int), times if clock else times * np.nan
    footage = Footage(cameras, pieces, spans, motion, together, times, cameras << 32)
    return link(unit(looks).astype("float32"), footage, pieces, Search(TorchBackend()))


def two_cameras(count, delay, noise=0.3, dim=100):
    """Walkers pass camera 0, about three at a time, and camera 1 `delay` seconds later."""
    rng = np.random.default_rng(0)
    begins = np.sort(rng.uniform(0, 2 * count, count))
    looks = np.tile(rng.normal(size=(count, dim)), (2, 1))
    looks += noise * rng.normal(size=looks.shape)
    return looks, np.arange(2).repeat(count), np.concatenate([begins, begins + delay])


def share_followed(individuals):
    first, second = np.split(individuals, 2)
    return (first == second).mean()


@pytest.mark.parametrize(("delay", "overlapping"), [(2, [(0, 1)]), (9, [])])
def test_overlap_is_learnt_and_walkers_are_followed_either_way(delay, overlapping):
    found = linked(*two_cameras(30, delay))
    assert found.overlapping == overlapping
    assert share_followed(found.individuals) == 1 and len(set(found.individuals)) == 30


def test_twins_are_two_only_if_the_clock_has_them_in_two_places_at_once():
    looks, cameras, begins = two_cameras(30, delay=9)
    begins[30] = begins[0]
    with_clock, without = (linked(looks, cameras, begins, clock=c) for c in (True, False))
    assert with_clock.individuals[0] != with_clock.individuals[30]
    assert without.individuals[0] == without.individuals[30]


@pytest.mark.parametrize(("shared", "followed"), [(True, 1), (False, 0)])
def test_another_light_is_made_up_for_only_between_cameras_that_share_walkers(shared, followed):
    """Two thirds of what each camera sees is its own, so a match is only a third alike."""
    common, cameras, begins = two_cameras(60, delay=9, noise=0, dim=100)
    if not shared:  # Other walkers, of whom three are dressed like some of the first.
        common[63:] = np.random.default_rng(1).normal(size=(57, 100))
    own = np.sqrt(2) * common[:, None] * (cameras[:, None] == [0, 1])[..., None]
    found = linked(np.hstack([common, own.reshape(120, -1)]), cameras, begins, clock=False)
    assert share_followed(found.individuals) == followed
    assert len(set(found.individuals)) == 60 * (2 - followed)


def test_look_alikes_are_kept_apart_in_a_crowd_where_time_still_finds_faint_matches(monkeypatch):
    monkeypatch.setattr(joining, "SMALL_CROWD", 10)
    faint = two_cameras(150, delay=9, noise=0.65)  # A match is about 0.7 alike.
    with_clock, without = (linked(*faint, clock=clock).individuals for clock in (True, False))
    assert share_followed(with_clock) > 0.9 and share_followed(without) < 0.1

    looks, cameras, begins = two_cameras(150, delay=9, noise=0.1)
    looks[[1, 151]] = looks[100] + 1.2 * looks[1]  # Walker 1 is about 0.6 like walker 100.
    in_a_crowd = linked(looks, cameras, begins, clock=False).individuals
    assert share_followed(in_a_crowd) == 1 and in_a_crowd[1] != in_a_crowd[100]


def test_weak_features_link_no_pair_that_is_only_a_little_alike():
    looks, cameras, begins = two_cameras(6, delay=9, noise=2, dim=4000)  # A match is 0.2 alike.
    assert len(set(linked(looks, 0 * cameras, begins).individuals)) == 12


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40)), min_size=2, max_size=14))
def test_no_camera_sees_one_individual_twice_at_once(stays):
    cameras, begins = zip((0, 0), (0, 1), *stays, strict=True)
    looks = np.random.default_rng(0).normal(size=(3, 16))[np.arange(len(begins)) % 3]
    found = linked(looks, cameras, begins).individuals
    for a, b in itertools.combinations(range(len(found)), 2):
        if cameras[a] == cameras[b] and abs(begins[a] - begins[b]) <= 5:
            assert found[a] != found[b]


@pytest.mark.parametrize(
    ("at_once", "anchors", "by_chance", "expected"),
    [
        (0, 0, 0, Views.APART),
        (2, 14, 1, Views.APART),
        (7, 8, 1.6, Views.OVERLAP),
        (9, 40, 1, Views.OVERLAP),  # Most go the long way round.
        (4, 4, 4, Views.UNKNOWN),  # Everybody is always in both.
    ],
)
def test_views_are_judged_against_chance(at_once, anchors, by_chance, expected):
    assert judge_views(at_once, anchors, by_chance) is expected


def footage_of(frames_of, starts, cameras, use_cameras=True):
    """Each clip has 100 frames in 10 seconds, from 1 or 101 on, and one track in the given ones."""
    tracking, records = Tracking(starts=starts, cameras=cameras), []
    for clip, frames in frames_of.items():
        first = 101 if frames[0] > 100 else 1
        tracking.times[clip], tracking.rates[clip] = np.arange(1 - first, 100) / 10, 10
        tracking.boxes[clip, "1"] = np.array([(frame, 0, 0, 10, 20) for frame in frames])
        sources = [Source(clip, (0, 0, 10, 20), frame) for frame in frames]
        records += [Record(one, camera=cameras[clip], track="1", clip=clip) for one in sources]
    return Footage.of(records, tracking, [(0, len(records) - 1)], use_cameras)


@pytest.mark.parametrize("first", [1, 101])
@pytest.mark.parametrize(("start", "step"), [(10, 1), (9.2, 1), (10.8, 1), (12, 21)])
def test_frames_count_on_into_a_cameras_next_clip(start, step, first):
    frames, cameras = {"b": [99, 100], "a": [first, first + 1]}, {"b": "yard", "a": "yard"}
    footage = footage_of(frames, {"b": 0, "a": start}, cameras)
    assert np.diff(footage.offsets + footage.spans[:, 0]).tolist() == [1, step, 1]
    assert footage.times[1:3, 0] == pytest.approx([9.9, start])


@pytest.mark.parametrize("use_cameras", [True, False])
def test_no_motion_leads_to_another_camera_even_where_cameras_are_not_to_be_used(use_cameras):
    frames, cameras = {"b": [100], "a": [1]}, {"b": "yard", "a": "gate"}
    footage = footage_of(frames, {"b": 0, "a": 10}, cameras, use_cameras)
    assert abs(np.diff(footage.offsets)) > 1e6
    assert len(set(footage.cameras)) == 1 + use_cameras


def test_a_track_is_cut_where_it_was_long_lost():
    frames = {"a": [1, 2, 3, 20, 21, 90, 91], "b": [1, 2]}
    footage = footage_of(frames, {}, {"a": "yard", "b": "gate"})
    assert cut(np.eye(2)[footage.tracks], footage).tolist() == [0, 0, 0, 0, 0, 1, 1, 2, 2]
