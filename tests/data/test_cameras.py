"""Each clip's camera and start: from a list, or from what the files and folders say."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from reid import UserError
from reid.data import clip_clock
from reid.data.clip_facts import ClipFacts, Fact, Origin
from reid.data.clip_names import guess_from_paths
from reid.data.records import Listing, Tracking, track_codes
from reid.doctor.dataset import check_dataset
from reid.retrieval.features import Features
from reid.support.runs import anchored_dataset, read_config
from tests.data.test_boxes import video, write
from tests.data.tools import dataset, read, said
from tests.helpers import ROOT

NINE = datetime(2026, 5, 4, 9, tzinfo=UTC).timestamp()
BOXES = "1,1,9,9,4,4,1\n4,1,9,9,4,4,1\n"
HEADER = "clip,camera,start,fps\n"


def clips(root, *names):
    """Videos of 0.6 s, or folders of four frames, each with its tracker's file."""
    for shade, name in enumerate(names):
        if name.endswith(".mp4"):
            video(root / name, 9 * shade)
        else:
            (root / name).mkdir(parents=True)
            for frame in (1, 2, 3, 4):
                Image.new("L", (16, 16), shade).save(root / name / f"{frame}.bmp")
        write(root / f"{name.removesuffix('/img1')}.txt", BOXES)
    return root


def listed(root, rows, header=HEADER, **changes):
    path = write(root.parent / "clips.csv", header + rows)
    return read("mot", root, clips=str(path), **changes)


def cameras(listing):
    return {Path(clip).name: name for clip, name in listing.tracking.cameras.items()}


def starts(listing):
    """In seconds after nine o'clock."""
    found = listing.tracking.starts
    return {Path(clip).name: round(start - NINE, 3) for clip, start in found.items()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return clips(tmp_path_factory.mktemp("site") / "clips", "x/a.mp4", "x/007.mp4", "y/a.mp4")


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return clips(tmp_path_factory.mktemp("frames") / "clips", "a", "b")


def test_a_list_gives_cameras_and_one_clock_and_tracks_stay_apart(site):
    rows = "x/a,gate,2026-05-04 09:00:00.25\n007,gate,2026-05-04 09:00:26.5\ny/a,yard,\n"
    listing = listed(site, rows, stride=1)
    records, tracking = listing.records, listing.tracking
    assert [record.camera for record in records] == ["gate"] * 4 + ["yard"] * 2
    times = [record.time - NINE for record in records]
    assert times[:4] == pytest.approx([26.5, 26.8, 0.25, 0.55], abs=1e-3) and abs(times[4]) > 1e4
    assert tracking.moments(records[0].clip, [1, 4]) == [record.time for record in records[:2]]
    assert tracking.date_of(records[0].time) == "2026-05-04T09:00:26.500"
    assert not listing.findings and "Nothing gives the start of y/a.mp4" in said(listing)

    blind = [dataset("mot", site, cameras=False).visible(record) for record in records]
    written = Features.of(records, np.zeros((6, 1)), None)
    assert written.tracks.tolist() == track_codes(blind).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "name",
    [
        "007.mp4",
        "7",
        "./x/007.mp4",
        r"X\007.MP4",
        "clips/x/007",
        "{}/x/007.mp4",
        r"D:\old\x\007.mp4",
    ],
)
def test_a_clip_is_named_as_people_would(site, name):
    assert cameras(listed(site, f"{name.format(site)},gate\n"))["007.mp4"] == "gate"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.mp4,gate", r"line 2.*any of x/a\.mp4, y/a\.mp4"),
        ("007,gate\nx/007.mp4,yard", r"line 2 and .*line 3 are both for x/007\.mp4"),
        ("b.mp4,gate", r"none of the clips.*'b\.mp4'.*x/007\.mp4"),
        (",gate", "line 2 names no clip"),
        ("007,gate,2026-05-04", "'2026-05-04' is not read as a date with a time"),
        ("007,gate,00:26.5", "'00:26.5' is not read"),
        ("007,gate,04/05/2026 09:00:00", "day first or the month first"),
        ("007,gate,,0", "fps '0' is not above 0"),
        ("007,1.23457E+11", "rounded"),
        ("007,g,2026-05-04 09:00\nx/a,g,2026-05-04 09:00:00.1", r"line 2 and .*3.*by 0\.5 s"),
        ("007,g,2026-05-04 09:00\ny/a,h,2026-05-04T09:00Z", r"dataset\.time_zone"),
    ],
)
def test_a_fault_in_the_list_is_named(site, rows, message):
    with pytest.raises(UserError, match=message):
        listed(site, rows)


def test_what_the_list_has_too_much_or_too_little_is_named(site):
    listing = listed(site, "x/a,Gate,,25\n007,gate\nz/a,yard\n")
    unknown, lacking, spelled, rate = (finding.problem for finding in listing.findings)
    assert "'z/a'" in unknown and "y/a.mp4" in lacking and "['Gate', 'gate']" in spelled
    assert "x/a.mp4 (10, not 25)" in rate


@pytest.mark.parametrize(
    ("header", "start", "changes", "shown"),
    [
        ("start", "04/05/2026 09:00:26.5", {"day_first": True}, "09:00:26.500"),
        ("Start Time", "46146.375306713", {}, "09:00:26.500"),
        ("date,time", "4 May 2026,9:00:26.5\nb,4 May 2026,", {}, "09:00:26.500"),
        ("start", "2026-05-04T11:00:26.5+02:00", {}, "11:00:26.500+02:00"),
        ("start", "2026-05-04T09:00:26.5Z", {"time_zone": "+03:00"}, "12:00:26.500+03:00"),
    ],
)
def test_a_start_keeps_its_fraction_and_its_zone(frames, header, start, changes, shown):
    listing = listed(frames, f"a,{start}\n", f"clip,{header}\n", **changes)
    assert starts(listing) == {"a": 26.5}
    assert listing.tracking.date_of(NINE + 26.5) == f"2026-05-04T{shown}"


def test_starts_with_and_without_a_zone_meet_in_the_given_one(frames):
    rows = "a,g,2026-05-04 11:00\nb,h,2026-05-04T09:00Z\n"
    assert starts(listed(frames, rows, time_zone="+02:00")) == {"a": 0, "b": 0}


def test_a_workbook_is_a_list_too(frames, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Clip", "Camera", "Start"])
    book.active.append(["a", 3, datetime(2026, 5, 4, 9, 0, 26, 500_000)])
    book.save(tmp_path / "clips.xlsx")
    listing = read("mot", frames, clips=str(tmp_path / "clips.xlsx"))
    assert (cameras(listing), starts(listing)) == ({"a": "3"}, {"a": 26.5})


def test_frames_are_on_the_clock_only_with_a_rate(tmp_path):
    root = clips(tmp_path / "clips", "a/img1", "b/img1", "c/img1")
    for name in "ab":
        write(root / name / "seqinfo.ini", "[Sequence]\nframeRate=4\n")
    rows = "a,g,2026-05-04 09:00\nb/img1,h,2026-05-04 09:00,10/5\nc,i,2026-05-04 09:00\n"
    listing = listed(root, rows, stride=1)
    assert [r.time and r.time - NINE for r in listing.records] == [0, 0.75, 0, 1.5, None, None]
    (finding,) = listing.findings
    assert "a start but no frame rate" in finding.problem and finding.problem.endswith(": c.")


@pytest.mark.parametrize(
    "expected",
    [
        {"gate_2026-05-04_09-00-00.mp4": "gate", "20260504T090000 back door.mp4": "back door"},
        {"gate_1_20260504_090000_001.mp4": "gate_1", "ch01_20260504090000_20260504100000": "ch01"},
        {"gate/0001.mp4": "gate", "gate/gate_2.mp4": "gate", "yard/2026-05-04/clip1.mp4": "yard"},
        {"videos/gate/VID_20260504_090000.mp4": "gate", "videos/yard/IMG_0001.MOV": "yard"},
        {"day1/cam1.mp4": "cam1", "day2/cam1_part2.mp4": "cam1", "cam_002/bob.mp4": "cam_002"},
        {"train_station_20260504.mp4": "train_station", "cam1_morning.mp4": "cam1"},
        {"east/cam1/1.mp4": "east/cam1", "west/cam1/1.mp4": "west/cam1"},
        {"S01/c001/vdo.avi": "c001", "S01/c002/vdo.avi": "c002"},
        dict.fromkeys(["train/1.mp4", "test/1.mp4", "videos/2.mp4", "raw data/3.mp4"]),
        dict.fromkeys(["2026-05-04/1.mp4", "04.05.2026/1.mp4", "5 May/1.mp4", "Day 2/1.mp4"]),
        dict.fromkeys(
            ["farm/left.mp4", "farm/right.mp4", "zoo/left.mp4", "camel_1.mp4", "cam1+cam2/left.mp4"]
        ),
        dict.fromkeys(["VID_20260504_090000.mp4", "Screen Recording 2026-05-04 at 09.00.00.mov"]),
        dict.fromkeys(["gate/1.mp4", "gate/2.mp4", "cam_20260504_090000.mp4"]),
    ],
)
def test_paths_give_a_camera_only_where_that_is_plain(tmp_path, expected):
    facts = guess_from_paths({name: name for name in expected}, tmp_path / "root", scoped=True)
    found = {name: camera.text for name, camera in facts.cameras.items()}
    assert found == {name: camera for name, camera in expected.items() if camera}


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("gate_2026-05-04_09-00-26.5.mp4", "09:00:26.500000"),
        ("PXL_20260504_090026500.mp4", "09:00:26.500000"),
        ("ch01_20260504090000_20260504100000.mp4", "09:00:00"),
        ("gate/2026/05/04/09.00.26.mp4", "09:00:26"),
        ("2026-05-04 at 09.00.26 PM.mov", "21:00:26"),
        ("a_20260504T090026Z.mp4", "09:00:26+00:00"),
        ("gate_2026-05-04_0001.mp4", None),
        ("2026-05-04/000001.mp4", None),
        ("2026-05-04_09-00-00/1.mp4", None),
        ("WhatsApp Video 2026-05-04 at 09.00.26.mp4", None),
        ("gate_2026-02-30_09-00-00.mp4", None),
    ],
)
def test_a_stamp_in_a_name_is_the_start(tmp_path, name, start):
    found = guess_from_paths({name: name}, tmp_path, scoped=True).starts.get(name)
    assert (found and found.text) == (start and f"2026-05-04T{start}")


def test_a_benchmarks_sequences_are_not_one_camera(tmp_path):
    names = [f"{set}/train/{set}-0{n}/img1" for set in ("MOT17", "MOT20") for n in (2, 4)]
    records = read("mot", clips(tmp_path, *names)).records
    assert len({record.camera for record in records}) == 4


def test_names_fill_empty_cells_and_are_not_read_if_refused(tmp_path):
    first, second = "gate_2026-05-04_09-00-00.mp4", "gate_2026-05-04_09-00-30.mp4"
    root = clips(tmp_path / "clips", first, second)
    assert "the cameras of 2 clip(s) from the names: gate (2)" in said(read("mot", root))
    listing = listed(root, f"{first},door,\n{second},n/a,2026-05-04 09:01:00\n")
    assert cameras(listing) == {first: "door", second: "gate"}
    assert starts(listing) == {first: 0, second: 60}
    # A zone that only the list names leaves the names on another clock.
    assert starts(listed(root, f"{second},,2026-05-04T09:01Z\n")) == {second: 60}
    plain = read("mot", root, clips=False)
    assert not plain.tracking.starts and all(one.camera == one.clip for one in plain.records)


def test_a_pattern_gives_cameras_and_starts(tmp_path):
    root = clips(tmp_path, "n@13.05.2026 09.00.05", "s@never", "odd")
    listing = read("mot", root, pattern=r"(?P<camera>\w)@(?P<time>.*)")
    assert sorted(cameras(listing).values()) == ["n", "s"]
    assert list(starts(listing).values()) == [9 * 86_400 + 5]
    assert "clip(s): odd." in said(listing) and "'never'" in said(listing)


def test_a_folder_whose_clips_overlap_is_no_camera(tmp_path):
    names = ["farm/20260504_090000.mp4", "farm/VID_20260504_090000.mp4", "zoo/20260504_090001.mp4"]
    listing = read("mot", clips(tmp_path, *names))
    assert list(cameras(listing).values()) == ["zoo"] and len(starts(listing)) == 3
    assert "So the cameras of farm/" in listing.findings[0].problem


def lasting(seconds, count):
    names = {str(number): str(number) for number in range(count)}
    times = dict.fromkeys(names, np.arange(seconds, dtype=float))
    return names, Listing([], tracking=Tracking(times=times, rates=dict.fromkeys(names, 1.0)))


def after_nine(seconds):
    return (datetime(2026, 5, 4, 9, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 60), *[st.sampled_from(Origin)] * 2), max_size=5))
def test_no_camera_is_left_with_two_clips_at_once(stated):
    (names, listing), facts = lasting(10, len(stated)), ClipFacts()
    for clip, (start, of_camera, of_start) in zip(names, stated, strict=True):
        facts.cameras[clip] = Fact("gate", of_camera)
        facts.starts[clip] = Fact(after_nine(start), of_start)

    def has_overlap(some):
        return any(np.diff(sorted(stated[int(clip)][0] for clip in some)) < 9)

    given_ones = {c for c in names if not min(stated[int(c)][1:]).is_a_guess}
    if has_overlap(given_ones):
        with pytest.raises(UserError, match="overlap"):
            clip_clock.settle_overlaps(facts, names, listing)
        return
    clip_clock.settle_overlaps(facts, names, listing)
    left = facts.cameras.keys() & facts.starts.keys()
    assert left >= given_ones and not has_overlap(left)
    assert bool(listing.findings) == has_overlap(names)


@pytest.mark.parametrize(
    ("seconds", "encoder", "is_believed"),
    [
        ([0, 3600, 9000], "Lavf", True),
        ([0, 10, 21], "", True),  # A recorder's clips in a row.
        ([0, 15, 40], "", False),  # All were encoded in one minute.
        ([0, 4, 9000], "", False),
        ([0, 3600, 9000], "HandBrake 1.7", False),
        ([-NINE, 3600, 9000], "", False),  # A clock that was never set.
    ],
)
def test_creation_times_count_only_if_no_export_explains_them(
    monkeypatch, seconds, encoder, is_believed
):
    tags = [{"creation_time": after_nine(second), "encoder": encoder} for second in seconds]
    monkeypatch.setattr(clip_clock, "container_tags", lambda clip: tags[int(clip)])
    assert len(clip_clock.starts_in_tags(*lasting(10, 3))) == 3 * is_believed


def test_creation_times_are_read_from_the_videos(tmp_path):
    for name, seconds in (("a.mp4", 0), ("b.mp4", 3600)):
        video(
            tmp_path / name, seconds // 100, tags={"creation_time": after_nine(seconds)[:19] + "Z"}
        )
        write(tmp_path / f"{name}.txt", BOXES)
    assert starts(read("mot", tmp_path)) == {"a.mp4": 0, "b.mp4": 3600}


def test_trackers_files_may_be_laid_out_like_the_clips(tmp_path):
    root = clips(tmp_path / "in", "gate/1", "yard/1")
    for camera in ("gate", "yard"):
        write(tmp_path / "found" / camera / "1.txt", BOXES)
        (root / camera / "1.txt").unlink()
    records = read("mot", root, mot=str(tmp_path / "found")).records
    assert [record.camera for record in records] == ["gate", "yard"]


def test_yolos_videos_take_the_list_and_photos_refuse_it(tmp_path, frames):
    for name in "ab":
        video(tmp_path / f"{name}.mp4")
        write(tmp_path / "labels" / f"{name}_6.txt", "0 0.5 0.5 0.2 0.2 1")
    path = write(tmp_path / "l.csv", f"{HEADER}a,g,2026-05-04 09:00\nb,g,2026-05-04 09:01")
    records = read("yolo", tmp_path, clips=str(path)).records
    assert [(one.camera, one.time - NINE) for one in records] == [("g", 0.5), ("g", 60.5)]
    assert track_codes(records).tolist() == [0, 1]
    with pytest.raises(UserError, match=r"dataset\.clips is for a tracker's clips"):
        read("folder", frames, clips=str(path))


def test_a_clip_without_a_camera_does_not_borrow_anothers_name(frames):
    tracking = listed(frames, "a,b\n").tracking
    assert len({tracking.camera_of(clip) for clip in tracking.files}) == 2


def test_the_doctor_lists_what_was_taken(frames, tmp_path):
    path = write(tmp_path / "l.csv", f"{HEADER}a,gate,2026-05-04 09:00,5\n")
    config = dataset("mot", frames, clips=str(path), cache=str(tmp_path / "cache"))
    facts, _ = check_dataset(config, (8, 4), tmp_path)
    assert [list(clip.values())[1:] for clip in facts["clips"]] == [
        ["gate", "2026-05-04T09:00:00", 5],
        [None, None, None],
    ]


def test_a_stored_run_keeps_each_clip_as_a_camera_and_finds_its_list(tmp_path):
    stored = read_config(ROOT / "tests/stored/v5/finished")["dataset"]
    root = clips(tmp_path, "cam1/a/img1", "cam1/b/img1")
    write(root / "cam1/a/seqinfo.ini", "[Sequence]\nframeRate=4\n")
    listing = read("mot", root, clips=stored["clips"], pattern="(?P<camera>cam)")
    assert len({one.camera for one in listing.records}) == 2 and not listing.tracking.times
    assert Path(anchored_dataset({"clips": "clips.csv"})["clips"]).is_absolute()
