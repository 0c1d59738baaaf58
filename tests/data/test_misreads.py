"""Ordinary files that could be misread in silence: each gives the right value, or says why not."""

import pytest

from reid import UserError
from reid.data.dates import time_of
from reid.data.placeholders import is_placeholder, is_rounded_number
from tests.data.test_formats import photo, read


@pytest.fixture
def tracked(tmp_path):
    """Reads a MOT file of two frames. `ends` are the last fields of tracks 1 and 2."""

    def tracked(header, ends=("", ""), *settings, form="{frame},{track},10,20,30,40{end}"):
        lines = []
        for frame in (1, 2):
            photo(tmp_path / "clip" / f"{frame}.png")
            for track, end in enumerate(ends, 1):
                lines.append(form.format(row=len(lines) + 7, frame=frame, track=track, end=end))
        (tmp_path / "clip.txt").write_text("\n".join([header, *lines]))
        return read("mot", tmp_path / "clip", "dataset.stride=1", *settings)

    return tracked


@pytest.fixture
def listed(tmp_path):
    def listed(text, *settings):
        photo(tmp_path / "a.jpg")
        (tmp_path / "list.csv").write_text(text, "utf-8")
        return read("csv", tmp_path / "list.csv", *settings)

    return listed


def tracks(listing):
    return sorted({record.track for record in listing.records})


def test_other_names_for_the_score_filter_too(tracked):
    scored = tracked("frame,id,x,y,w,h,det_conf", (",0.1", ",0.9"), "dataset.min_score=0.5")
    flagged = tracked("frame,id,x,y,w,h,active,class,visibility", (",0,1,1", ",1,1,1"))
    assert tracks(scored) == tracks(flagged) == ["2"]
    assert "Did not read" not in str(scored.notes + flagged.notes)


@pytest.mark.parametrize(
    ("header", "unread"),
    [
        ("frame,id,x,y,w,h,speed,lane", "speed, lane"),
        ("frame,id,x,y,w,h,conf,lane", "lane"),
        ("frame,id,x,y,w,h,conf,visibility", "visibility"),
        ("frame,id,x,y,w,h,conf", "column 8"),
    ],
)
def test_columns_that_are_not_read_are_named(tracked, header, unread):
    listing = tracked(header, (",0.5,0", ",0.5,1"))
    assert tracks(listing) == ["1", "2"] and not listing.findings
    assert f"Did not read {unread} in" in str(listing.notes)


@pytest.mark.parametrize("setting", ["min_score=0.5", "min_visibility=0.5", "classes=[1]"])
@pytest.mark.parametrize(("header", "end"), [("", ""), ("frame,id,x,y,w,h,quality", ",0.1")])
def test_a_filter_without_its_column_gets_a_warning(tracked, header, end, setting):
    (finding,) = tracked(header, (end, end), f"dataset.{setting}").findings
    assert f"dataset.{setting.split('=')[0]}" in " ".join(finding)


@pytest.mark.parametrize("setting", ["min_score=0.5", "classes=[1]"])
def test_a_filter_that_a_list_cannot_have_gets_a_warning(listed, setting):
    (finding,) = listed("path,score,class\na.jpg,0.1,2", f"dataset.{setting}").findings
    assert "leaves nothing out" in finding.problem


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("x0,y0,x1,y1", "10,20,40,60"),
        ("x0,y0,x1,y1,w,h", "10,20,40,60,30,40"),
        ("width,height,x0,y0,x1,y1", "320,240,10,20,40,60"),
        ("x,y,x0,y0,x1,y1", "25,40,10,20,40,60"),
        ("x,y,xmin,ymin,xmax,ymax", "25,40,10,20,40,60"),
        ("x0,y0,w,h", "10,20,30,40"),
        ("x1,y1,w,h", "10,20,30,40"),
        ("x,y,x2,y2", "10,20,40,60"),
    ],
)
def test_corners_are_numbered_from_0_or_from_1(tracked, listed, names, cells):
    clip = tracked(f"frame,id,{names}", form="{frame},{track}," + cells)
    records = clip.records + listed(f"path,{names}\na.jpg,{cells}").records
    assert {record.source.box for record in records} == {(10, 20, 30, 40)}


def test_four_points_are_not_taken_for_two_corners(tracked):
    with pytest.raises(UserError, match="no column for left, top"):
        tracked("frame,id,x1,y1,x2,y2,x3,y3,x4,y4", (",1,2,3,4",))


def test_row_numbers_are_no_tracks(tracked):
    form = "{row},{frame},{track},10,20,30,40"
    assert tracks(tracked("id,frame,person_id,x,y,w,h", form=form)) == ["1", "2"]
    with pytest.raises(UserError, match=r"may be in fish\. Name the column of tracks track_id"):
        tracked("id,frame,fish,x,y,w,h", form=form)
    assert tracks(tracked("frame,id,x,y,w,h,person_id", (",8", ",9"))) == ["1", "2"]


@pytest.mark.parametrize(
    ("header", "ends", "wanted"),
    [
        ("frame,id,x,y,w,h,class", (",car", ",person"), "person"),
        ("frame,id,x,y,w,h,class_id,class_name", (",2,car", ",0,person"), "person"),
        ("frame,id,x,y,w,h,class_id,class_name", (",2,car", ",0,person"), "0"),
        ("", (",0.9,car", ",0.9,Person"), "person"),
        ("", (",,car,-1,-1", ",,person,-1,-1"), "person"),
    ],
)
def test_a_class_is_chosen_by_its_name(tracked, header, ends, wanted):
    listing = tracked(header, ends, f"dataset.classes=[{wanted}]")
    (finding,) = listing.findings
    assert tracks(listing) == ["2"] and "2 box(es) of the class car" in finding.problem


def test_a_title_with_commas_is_no_header_unless_it_could_be_one(tracked):
    title = "Tracks of the gate, camera 2, Monday, ByteTrack, v2, by Anna"
    listing = tracked(title, (",1,-1,-1,-1",) * 2)
    assert tracks(listing) == ["1", "2"] and "line 1, as a title" in str(listing.notes)
    with pytest.raises(UserError, match="delete that line"):
        tracked(title)


def test_placeholders_and_names():
    errors = "#NV #N/A #VALUE! #REF! #NAME? #DIV/0! #¡VALOR! #¿NOMBRE? #ЗНАЧ! #Н/Д #### Err:502"
    words = ["–", "—", "--", "−", "NA", "not sure", "Don't know", "don’t know", "unknwon"]
    assert [cell for cell in errors.split() + words if not is_placeholder(cell)] == []
    names = ["", "#12", "#A7", "#Bo", "Bo!", "Unknown_017", "NV", "Dash", "0", "A-1", "Notch"]
    assert list(filter(is_placeholder, names)) == []


def test_placeholders_are_no_cameras_or_tracks_but_stored_runs_keep_theirs(listed):
    text = "path,identity,camera,track\na.jpg,#NV,NA,n/a\nb.jpg,Bo,c1,1"
    listing = listed(text)
    assert [record[1:4] for record in listing.records] == [("", "", ""), ("Bo", "c1", "1")]
    assert sum("not known" in note for note in listing.notes) == 3
    stored = listed(text, "dataset.unknown=[]")
    assert stored.records[0][1:4] == ("#NV", "NA", "n/a") and len(stored.findings) == 2


@pytest.mark.parametrize("column", ["identity", "track"])
def test_rounded_tags_are_refused_but_stored_runs_keep_theirs(listed, column):
    text = f"path,{column}\na.jpg,9.85112E+14"
    with pytest.raises(UserError, match=r"'9\.85112E\+14'.*rounded.*as text"):
        listed(text)
    stored = listed(text, "dataset.unknown=[]")
    assert getattr(stored.records[0], column) == "9.85112E+14" and len(stored.findings) == 1


def test_only_numbers_that_lost_digits_are_rounded():
    assert all(map(is_rounded_number, ["9,85E+14", "1E+15", "9.85112e+14", "1.23E+08"]))
    assert not any(map(is_rounded_number, ["9.85112000123456E+14", "1e+05", "1E14", "985112"]))


@pytest.mark.parametrize(
    "text",
    [
        "path;identity\na.jpg;Sum\nGesamtergebnis;1",
        "path;identity\na.jpg;Sum\nTotal général;1",
        "n,path,identity\n0,a.jpg,Sum\nTotal,,24",
        "identity,path\nSum,a.jpg\nTotal,1",
    ],
)
def test_a_row_of_totals_in_any_language_and_column(listed, text):
    listing = listed(text)
    assert [record.identity for record in listing.records] == ["Sum"]
    assert "line 3, which is a row of totals" in str(listing.notes)


def test_a_title_above_a_list_without_a_header(listed):
    listing = listed("My lynx\na.jpg,Bo\nb.jpg,Al", "dataset.columns.identity=2")
    assert [record.identity for record in listing.records] == ["Bo", "Al"]
    assert "title 'My lynx'" in str(listing.notes)
    with pytest.raises(UserError, match=r"dataset\.columns\.path"):
        listed("My lynx\nfile,who\na.jpg,Bo")


@pytest.mark.parametrize(
    ("clock", "expected"),
    [
        ("1:30:00 PM", "13:30:00"),
        ("12:05 AM", "00:05:00"),
        ("12:05\u202fp.m.", "12:05:00"),
        ("9am", "09:00:00"),
    ],
)
def test_a_clock_of_twelve_hours(clock, expected):
    assert time_of(f"2024/3/4 {clock}") == f"2024-03-04T{expected}"
