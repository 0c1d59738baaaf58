"""visits.csv and moves.csv, from the frames in which individuals are seen."""

from datetime import timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from reid.cluster.visits import write_visits
from reid.data.dates import seconds_of
from reid.data.records import Tracking
from reid.tracks.visits import moves_of, visits_of
from tests.helpers import read_csv

NINE = seconds_of("2026-05-04T09:00:00")


def filmed(rate=1, **clips):
    """Clips of 100 frames. Each has its camera, and its start in seconds after nine or None."""
    tracking = Tracking()
    for name, (camera, start) in clips.items():
        clip = f"/{name}"
        tracking.files[clip], tracking.cameras[clip] = Path(f"{name}.txt"), camera
        tracking.times[clip] = np.arange(100) / rate
        if start is not None:
            tracking.starts[clip] = NINE + start
    return tracking


def written(out, frames, tracking, name="Ada"):
    """The rows of both files. Individual 0 has a name."""
    catalogue = SimpleNamespace(groups=lambda: [SimpleNamespace(number=0, name=name)])
    write_visits(out, frames, tracking, catalogue, gap=5)
    return [
        [",".join(row.values()) for row in read_csv(path)] if path.exists() else None
        for path in (out / "visits.csv", out / "moves.csv")
    ]


def spans(frames, tracking):
    visits = visits_of(frames, tracking, gap=5)
    return [(visit.camera, visit.first.frame, visit.last.frame) for visit in visits]


def test_a_visit_goes_on_into_the_next_clip(tmp_path):
    tracking = filmed(rate=10, one=("yard", 0), two=("yard", 10), late=("yard", 60))
    frames = {(0, "/two"): range(3, 21), (0, "/one"): range(91, 101), (0, "/late"): [1]}
    visits, moves = written(tmp_path, frames, tracking, name="=Ada")
    assert visits == [
        "0,'=Ada,yard,2026-05-04T09:00:09.000,2026-05-04T09:00:11.900,date,2.9,one,91,two,20,no",
        "0,'=Ada,yard,2026-05-04T09:01:00.000,2026-05-04T09:01:00.000,date,0.0,late,1,late,1,yes",
    ]
    assert moves is None


def test_dates_are_in_the_zone_of_the_starts(tmp_path):
    tracking = filmed(a=("yard", 0))
    tracking.zone = timezone(timedelta(hours=2))
    (visit,), _ = written(tmp_path, {(0, "/a"): [1]}, tracking)
    assert ",2026-05-04T11:00:00.000+02:00," in visit


def test_only_a_loss_of_more_than_the_gap_ends_a_visit():
    seen = {(0, "/a"): [1, 7, 14]}  # Five frames are missing, and then six.
    assert spans(seen, filmed(a=("yard", 0))) == [("yard", 1, 7), ("yard", 14, 14)]


def test_a_time_lapse_loses_nobody_but_a_pause_in_the_recording_does():
    tracking = filmed(rate=1 / 60, a=("yard", 0))
    tracking.times["/a"][3:] += 3600
    assert spans({(0, "/a"): range(1, 6)}, tracking) == [("yard", 1, 3), ("yard", 4, 5)]


def test_a_short_loss_ends_a_visit_only_if_it_was_spent_elsewhere():
    tracking, at_gate = filmed(a=("gate", 0), b=("yard", 0)), {(0, "/a"): [1, 2, 7, 8]}
    there_and_back = spans(at_gate | {(0, "/b"): [4, 5]}, tracking)
    assert there_and_back == [("gate", 1, 2), ("yard", 4, 5), ("gate", 7, 8)]
    in_both_views = spans(at_gate | {(0, "/b"): range(2, 12)}, tracking)
    assert in_both_views == [("gate", 1, 8), ("yard", 2, 11)]


def test_moves_have_their_usual_times(tmp_path):
    tracking = filmed(a=("gate", 0), b=("yard", 0), c=("shed", 0))
    frames = {
        (0, "/a"): [*range(1, 11), *range(41, 51)],
        (0, "/b"): [*range(12, 21), *range(54, 61)],
        (1, "/a"): range(1, 11),
        (1, "/c"): range(3, 6),  # The gate still sees it, so that is no move.
        (1, "/b"): [*range(20, 31), 90],  # Nor is a return to the same camera.
        (2, "/b"): range(1, 11),
        (2, "/c"): range(7, 21),
    }
    assert written(tmp_path, frames, tracking)[1] == [
        "gate,yard,3,2,4.0,3.0,7.0",
        "yard,gate,1,1,21.0,21.0,21.0",
        "yard,shed,1,1,-3.0,-3.0,-3.0",
    ]


def test_clips_without_a_shared_clock_give_no_dates_and_no_moves(tmp_path):
    tracking = filmed(
        rate=10, a=("gate", 0), b=("yard", 0), video=("gate", None), folder=("", None)
    )
    del tracking.times["/folder"], tracking.cameras["/folder"]
    tracking.shifts["/folder"] = 1
    frames = {(1, "/a"): [1], (2, "/b"): [1], (1, "/video"): [2, 3], (1, "/folder"): [1, 127, 254]}
    visits, moves = written(tmp_path, frames, tracking)
    assert visits[1:4] == [
        "1,,folder,0,126,frames in clip,,folder,0,folder,126,no",
        "1,,folder,253,253,frames in clip,,folder,253,folder,253,yes",
        "1,,gate,0.1,0.2,seconds in clip,0.1,video,2,video,3,yes",
    ]
    assert moves == []


@settings(max_examples=40)
@given(st.lists(st.sets(st.integers(1, 40), min_size=1), min_size=3, max_size=3))
def test_each_sighting_is_in_one_visit_and_moves_form_a_path(seen):
    tracking = filmed(a=("gate", 0), b=("gate", 30), c=("yard", 10))
    frames = {(0, clip): list(some) for clip, some in zip(tracking.files, seen, strict=True)}
    visits = visits_of(frames, tracking, gap=5)
    for (_, clip), some in frames.items():
        here = [visit for visit in visits if visit.camera == tracking.camera_of(clip)]
        for time in tracking.moments(clip, some):
            assert sum(visit.first.time <= time <= visit.last.time for visit in here) == 1
    moves = list(moves_of(visits))
    assert [move.entered.camera for move in moves[:-1]] == [move.left.camera for move in moves[1:]]


def test_brief_visits_are_marked_and_counted(tmp_path, messages):
    tracking = filmed(rate=10, a=("gate", 0), lapse=("yard", 0))
    tracking.times["/lapse"] *= 600
    frames = {(0, "/a"): [*range(1, 6), 99], (1, "/a"): range(1, 5), (2, "/lapse"): [1]}
    visits, _ = written(tmp_path, frames, tracking)
    assert [visit.rpartition(",")[2] for visit in visits] == ["no", "yes", "yes", "no"]
    assert "marks 2 visits" in messages.text and "seen of 1 of 3 individuals" in messages.text
