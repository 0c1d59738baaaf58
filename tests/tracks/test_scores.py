"""IDF1 and switches: in a clip, across clips, and with MOTChallenge's classes."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reid.cluster.scores import account_of_scores, scores_of, truths_of
from reid.data.mot import boxes_in
from reid.data.records import Tracking
from reid.support.errors import UserError
from reid.tracks.scoring import idf1_within, score_clip
from reid.tracks.truth import read_truths
from tests.data.test_boxes import write


def standing(numbers, rest="1", frames=(1, 2), first_place=0):
    """The lines of individuals who stand side by side."""
    return [
        f"{frame},{number},{50 * place},0,20,20,{rest}"
        for frame in frames
        for place, number in enumerate(numbers, first_place)
    ]


def scored(home, truth, found, classes=None, name="truth.txt"):
    """One clip's IDF1 and switches."""
    truths = read_truths({"clip": write(home / name, "\n".join(truth))}, classes)
    boxes = boxes_in(write(home / "found.txt", "\n".join(found)))
    score = score_clip(truths.of_clip["clip"], boxes)
    return idf1_within([score]), score.switches


def tracked(home, **tracks):
    """Clips with these lines in their trackers' files."""
    files = {
        str(home / name): write(home / "tracks" / f"{name}.txt", "\n".join(lines))
        for name, lines in tracks.items()
    }
    return Tracking(files=files, shifts=dict.fromkeys(files, 0))


def folder_of(folder, **clips):
    for name, lines in clips.items():
        write(folder / f"{name}.txt", "\n".join(lines))
    return folder


@settings(max_examples=25)
@given(st.lists(st.permutations(range(4)), min_size=2, max_size=8), st.integers(1, 3))
def test_the_scores_are_those_of_motmetrics(tmp_path_factory, numbers, seen):
    motmetrics = pytest.importorskip("motmetrics")
    book, truth, found = motmetrics.MOTAccumulator(auto_id=True), [], []
    for frame, given_numbers in enumerate(numbers, 1):
        book.update(range(3), given_numbers[:seen], np.where(np.eye(3, seen), 0, np.nan))
        truth += standing(range(3), frames=[frame])
        found += standing(given_numbers[:seen], frames=[frame])
    theirs = motmetrics.metrics.create().compute(book, metrics=["idf1", "num_switches"]).iloc[0]
    assert scored(tmp_path_factory.mktemp("scores"), truth, found) == pytest.approx(list(theirs))


def test_a_truth_counts_from_0_even_if_that_frame_is_ignored(tmp_path):
    truth = standing([1], "0", [0]) + standing([1], "1", [1], first_place=1)
    assert scored(tmp_path, truth, standing([1], "1", [2], first_place=1)) == (1, 0)


# TrackEval gives these figures. A box that counts as false gives 2/3.
@pytest.mark.parametrize(
    ("flag_and_class", "name", "idf1"),
    [
        *((f"{flag},{kind}", "gt.txt", 1) for flag in (0, 1) for kind in (2, 7, 8, 12)),
        ("0,1", "gt.txt", 2 / 3),
        ("0,3", "gt.txt", 2 / 3),
        ("1,3", "gt.txt", 2 / 3),
        ("0,6", "MOT17-02/gt/gt.txt", 2 / 3),
        ("0,6", "MOT20-02/gt/gt.txt", 1),
    ],
)
def test_only_a_box_on_a_distractor_is_forgiven(tmp_path, flag_and_class, name, idf1):
    truth = standing([1], "1,1,1") + standing([2], f"{flag_and_class},1", first_place=1)
    assert scored(tmp_path, truth, standing([1, 2]), name=name) == pytest.approx((idf1, 0))
    assert scored(tmp_path, truth, standing([1]), name=name) == (1, 0)


def test_a_box_that_fits_a_pedestrian_better_than_a_distractor_counts(tmp_path):
    truth = ["1,1,0,0,20,20,1,1,1", "1,2,2,0,20,20,0,8,1"]
    assert scored(tmp_path, truth, ["1,5,0,0,20,20,1"]) == (1, 0)
    assert scored(tmp_path, truth, ["1,5,2,0,20,20,1"]) == (0, 0)


def test_a_match_is_kept_only_from_the_frame_before(tmp_path):
    """As in TrackEval. Track 1 comes back in frame 3, where track 2 fits better."""
    truth, first = standing([1], frames=[1, 2, 3]), "1,1,0,0,20,20,1"
    last = ["3,1,2,0,20,20,1", "3,2,0,0,20,20,1"]
    assert scored(tmp_path, truth, [first, "2,1,0,0,20,20,1", *last])[1] == 0
    assert scored(tmp_path, truth, [first, "2,9,99,0,20,20,1", *last])[1] == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1,-1,-1,-1", "1,-1,-1,-1"),  # MOT15.
        ("1,1,5.5,0", "1,7.25,4.4,0"),  # MOT15, with positions in the world.
        ("1,3,1", "1,7,1"),  # Vehicles.
        ("1,0,1", "1,1,1"),  # Classes that count from 0.
        ("1,car,1", "1,bus,1"),
    ],
)
def test_all_of_a_truth_without_motchallenges_classes_is_scored(tmp_path, first, second):
    truth = standing([1], first) + standing([2], second, first_place=1)
    assert scored(tmp_path, truth, standing([1, 2])) == (1, 0)
    assert scored(tmp_path, truth, standing([1])) == pytest.approx((2 / 3, 0))


def test_whole_positions_in_the_world_are_no_classes(tmp_path):
    truth = standing([1], "1,1,4,0", [1]) + standing([1], "1,2,4,0", [2])
    assert scored(tmp_path, truth, standing([1], frames=[1])) == pytest.approx((2 / 3, 0))


def test_classes_that_only_look_like_motchallenges_can_be_chosen(tmp_path):
    truth = standing([1], "1,1,1") + standing([2], "1,2,1", first_place=1)
    assert scored(tmp_path, truth, standing([1]), ["1", "2"]) == pytest.approx((2 / 3, 0))
    assert scored(tmp_path, truth, standing([1, 2]), ["1", "2"]) == (1, 0)
    (finding,) = read_truths({"clip": tmp_path / "truth.txt"}).findings
    assert "truth_classes=[1,2]" in finding.cure
    with pytest.raises(UserError, match=r"no box of the class 5. Its classes are: 1, 2"):
        scored(tmp_path, truth, standing([1]), ["5"])


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (standing([1], "0"), "no box to score"),
        (standing([-1, -1]), "no box to score"),
        (standing([4, 4]), "line 2 has the true number 4 a second time"),
    ],
)
def test_a_truth_that_cannot_be_one_is_refused(tmp_path, truth, message):
    with pytest.raises(UserError, match=message):
        scored(tmp_path, truth, standing([1]))


def test_a_column_that_is_not_read_is_named(tmp_path):
    file = write(tmp_path / "gt.csv", "frame,id,x,y,w,h,zaehlt\n1,1,0,0,20,20,0")
    assert "Did not read zaehlt" in read_truths({"clip": file}).notes[0]


def test_a_number_given_twice_in_a_frame_is_right_once(tmp_path):
    assert scored(tmp_path, standing([1]), standing([1]) * 2) == pytest.approx((2 / 3, 0))


@pytest.mark.parametrize(
    ("true_in_west", "tracker", "renumbered", "words"),
    [
        ([1, 2], 0.5, 1, "may restart its numbers"),
        ([3, 4], 1, 0.5, "No true number is in two clips"),
        ([1, 4], 0.75, 0.75, "has a meaning.$"),
    ],
)
def test_the_idf1_across_clips_asks_who_is_who(tmp_path, true_in_west, tracker, renumbered, words):
    tracking = tracked(tmp_path, east=standing([5, 6]), west=standing([5, 6]))
    tracking.cameras = {str(tmp_path / "east"): "gate"}
    folder_of(tmp_path / "out/mot", east=standing([0, 1]), west=standing([0, 1]))
    truth = folder_of(tmp_path / "truth", east=standing([1, 2]), west=standing(true_in_west))
    summary = scores_of(tmp_path / "out", truths_of(truth, tracking), tracking)
    faultless = {"tracker": 1, "renumbered": 1}
    assert summary["idf1"] == {"tracker": tracker, "renumbered": renumbered}
    assert summary["idf1_within"] == faultless
    assert summary["idf1_clips"] == {
        "east": {"camera": "gate", **faultless},
        "west": {"camera": "west", **faultless},
    }
    lines = account_of_scores(summary)
    assert lines[0] == "east (camera gate): IDF1 went from 100.0% to 100.0%."
    assert words in lines[-1] + "$"


def test_a_number_with_two_classes_shows_a_restart(tmp_path):
    tracking = tracked(tmp_path, east=standing([1]), west=standing([1]))
    truth = folder_of(tmp_path / "gt", east=standing([3], "1,1,1"), west=standing([3], "0,9,1"))
    assert "3 is of class 1 in east, and of class 9 in west" in truths_of(truth, tracking).numbering


def test_the_trackers_file_is_no_truth_by_any_path_but_a_copy_is(tmp_path):
    tracking = tracked(tmp_path, east=standing([1]))
    file = tmp_path / "tracks/east.txt"
    os.link(file, tmp_path / "linked.txt")
    for truth in (file, file.parent, tmp_path / "tracks/../tracks", tmp_path / "linked.txt"):
        with pytest.raises(UserError, match=r"read as the tracker's.*dataset.mot="):
            truths_of(truth, tracking)
    (finding,) = truths_of(write(tmp_path / "copy.txt", file.read_text()), tracking).findings
    assert "is a copy of the tracker's file" in finding.problem


def test_a_sequences_truth_is_found_beside_the_trackers_file_unless_it_is_that(tmp_path):
    tracking = tracked(tmp_path, east=standing([1]))
    truth = write(tmp_path / "tracks/east/gt/gt.txt", "\n".join(standing([7])))
    assert truths_of(tmp_path / "tracks", tracking).of_clip["east"].identities.tolist() == [7, 7]
    tracking.files[str(tmp_path / "east")] = truth
    with pytest.raises(UserError, match="If it is the truth, name the tracker's file"):
        truths_of(tmp_path / "tracks/east", tracking)


def test_one_file_is_not_the_truth_of_two_clips(tmp_path):
    tracking = tracked(tmp_path, **{"east/noon": standing([1]), "west/noon": standing([1])})
    with pytest.raises(UserError, match=r"could be the truth of east.noon or of west.noon"):
        truths_of(folder_of(tmp_path / "truth", noon=standing([2])), tracking)
