"""Trackers' and YOLO's boxes land on the right pixels, or the file is refused."""

import numpy as np
import pytest

from reid import UserError
from reid.data.mot import boxes_in, mot_rows, read_mot
from reid.data.records import Reading
from reid.data.yolo import read_yolo
from tests.data.test_boxes import FRAMES, video, write
from tests.data.test_formats import photo

SIZE = np.array([320, 180])
LABEL = "0 0.5 0.5 0.2 0.2"


def walkers(count=40):
    """(count, 4): different boxes all over the frame."""
    chance = np.random.default_rng(0)
    sizes = chance.integers(10, 20, (count, 2)) * 2
    return np.hstack([(chance.random((count, 2)) * (SIZE - sizes)).round(), sizes])


def leavers():
    """Two tracks that leave over the right edge, where a detector cuts them off."""
    return np.array(
        [(left, top, 320 - left, 40) for top in (20, 90) for left in range(280, 300, 2)]
    )


@pytest.fixture
def tracked(tmp_path):
    """Reads boxes, ten to a track, in a MOTChallenge sequence of one frame."""
    photo(tmp_path / "img1" / "1.png", tuple(SIZE))

    def tracked(boxes, header="", end="", **reading):
        lines = [f"1,{n // 10},{','.join(map(str, box))}{end}" for n, box in enumerate(boxes)]
        write(tmp_path / "gt" / "gt.txt", "\n".join([header, *lines]))
        return read_mot(tmp_path, None, 1, None, Reading(**reading))

    return tracked


def assert_boxes(listing, boxes):
    found = sorted(record.source.box for record in listing.records)
    np.testing.assert_allclose(found, sorted(boxes.tolist()), atol=0.01)
    assert not listing.findings


def seqinfo(folder, width, height):
    write(folder / "seqinfo.ini", f"[Sequence]\nname=a\nimWidth={width}\nimHeight={height}\n")


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("x_min,y_min,x_max,y_max", "10,20,40,60"),
        ("box.x1,box.y1,box.x2,box.y2", "10,20,40,60"),
        ("xtl,ytl,xbr,ybr", "10,20,40,60"),
        ("width,height,box_left,box_top,box_width,box_height", "320,180,10,20,30,40"),
        ("x_center,y_center,width,height", "25,40,30,40"),
        ("bbox_x,bbox_y,xmin,ymin,xmax,ymax", "25,40,10,20,40,60"),
        ("h,w,cy,cx", "40,30,40,25"),
        ("cx,cy,w,h,x,y,z", "25,40,30,40,-1,-1,-1"),
        ("cx,cy,x,y,w,h", "25,40,10,20,30,40"),
    ],
)
def test_a_header_names_the_box(tmp_path, names, cells):
    photo(tmp_path / "clip" / "1.png")
    lines = [f"{names},class_id,confidence,tracker_id,frame_index"]
    lines += [f"{cells},0,0.9,{track},0" for track in ("7", "", "None")]
    file = write(tmp_path / "clip.csv", "\n".join(lines))
    listing = read_mot(tmp_path / "clip", None, 1, None, Reading())
    found = [(record.track, record.source.box) for record in listing.records]
    assert found == [(track, (10, 20, 30, 40)) for track in ("", "", "7")]
    # The renumbered file is written from these rows.
    again = write(tmp_path / "again.txt", "\n".join(",".join(row) for _, row in mot_rows(file)))
    assert boxes_in(again, listing.tracking.corners).tolist() == boxes_in(file).tolist()


def test_middles_without_that_name_are_refused(tracked):
    boxes = np.vstack([walkers(), leavers()])
    middles = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]])
    with pytest.raises(UserError, match="start with their middles"):
        tracked(middles, "frame,id,x,y,w,h")
    assert_boxes(tracked(middles, "frame,id,cx,cy,w,h"), boxes)
    assert_boxes(tracked(boxes), boxes)


@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_a_stated_size_scales_the_boxes(tracked, tmp_path, scale):
    boxes, (width, height) = walkers(), (SIZE * scale).astype(int).tolist()
    header = "frame,id,x,y,w,h,img_width,img_height"
    assert_boxes(tracked(boxes * scale, header, f",{width},{height}"), boxes)
    assert_boxes(tracked(boxes * scale, frame_size=[width, height]), boxes)
    seqinfo(tmp_path, width, height)
    assert_boxes(tracked(boxes * scale), boxes)
    assert_boxes(tracked(boxes, frame_size=SIZE.tolist()), boxes)


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ((640, 360), "fit both"),
        ((160, 90), "made for another size"),
        ((180, 320), "on their side"),
        (("wide", 90), "does not give the frames' size"),
    ],
)
def test_a_stated_size_that_the_boxes_do_not_bear_out_is_refused(tracked, tmp_path, size, words):
    seqinfo(tmp_path, *size)
    with pytest.raises(UserError, match=words):
        tracked(walkers())


def test_boxes_for_another_size_are_refused_or_doubted(tracked):
    for boxes in (walkers() * 1.5, np.vstack([walkers(), leavers()]) / 2):
        with pytest.raises(UserError, match=r"320×180.*another size.*dataset\.frame_size"):
            tracked(boxes)
    (finding,) = tracked(walkers(60) / 2).findings
    assert "smaller size" in finding.problem


def test_truth_may_overhang_its_frames(tracked, tmp_path):
    """As in MOT17, whose boxes hold the parts of a person that are out of sight."""
    tall = walkers() * (1, 0, 1, 0) + (0, 40, 0, 220)
    assert_boxes(tracked(tall, end=",1,1,0.6", corners=False), tall)
    gone = walkers() * (0, 1, 1, 1) + (312, 0, 0, 0)
    assert_boxes(tracked(gone, end=",1,1,0.3"), gone)


def test_a_file_for_several_clips_is_refused(tmp_path):
    video(tmp_path / "a.mp4")
    write(tmp_path / "a.txt", "video,frame,id,x,y,w,h\na,1,1,5,5,9,9\nb,1,1,5,5,9,9")
    with pytest.raises(UserError, match="2 clips, such as 'a' and 'b'"):
        read_mot(tmp_path, None, 1, None, Reading())
    write(tmp_path / "a.txt", "1,1,5,5,9,9")
    video(tmp_path / "a.avi", shade=9)
    with pytest.raises(UserError, match=r"could hold the boxes of .*a\.avi or of .*a\.mp4"):
        read_mot(tmp_path, None, 1, None, Reading())


def test_a_trackers_file_that_ends_at_half_its_video_gets_a_warning(tmp_path):
    write(tmp_path / "a.txt", f"{FRAMES // 2},1,5,5,9,9")
    (finding,) = read_mot(video(tmp_path / "a.mp4"), None, 1, None, Reading()).findings
    assert "stride of 2" in finding.problem


def frames(folder, **reading):
    listing = read_yolo(folder, None, None, Reading(**reading))
    return [record.source.frame for record in listing.records]


def test_a_detectors_stride(tmp_path):
    video(tmp_path / "a.mp4")
    for number in (1, 2):
        write(tmp_path / "labels" / f"a_{number}.txt", LABEL)
    with pytest.raises(UserError, match=r"2 of its 6 frames.*dataset\.vid_stride=3"):
        frames(tmp_path)
    assert frames(tmp_path, vid_stride=3) == [3, 6] and frames(tmp_path, vid_stride=1) == [1, 2]
    with pytest.raises(UserError, match=r"for frame 8, but .* has 6"):
        frames(tmp_path, vid_stride=4)

    video(tmp_path / "b.mp4")  # Labels past the middle of any video leave no room for a stride.
    write(tmp_path / "labels" / "b_4.txt", LABEL)
    assert frames(tmp_path) == [1, 2, 4]
    write(tmp_path / "labels" / "b_9.txt", LABEL)
    with pytest.raises(UserError, match="belong together"):
        frames(tmp_path)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ("images/a.jpg images/a.png labels/a.txt", r"a\.jpg or of .*a\.png"),
        ("a.avi a.mp4 labels/a_5.txt", r"a\.avi or of .*a\.mp4"),
        ("a.mp4 run/labels/a_5.txt run2/labels/a_5.txt", "both for one frame"),
    ],
)
def test_labels_that_fit_in_two_ways_are_refused(tmp_path, files, words):
    for name in files.split():
        write(tmp_path / name, LABEL)
    with pytest.raises(UserError, match=words):
        frames(tmp_path)


def test_an_images_own_label_is_no_frames_and_a_second_one_is_named(tmp_path):
    video(tmp_path / "a.mp4")
    photo(tmp_path / "images" / "a_0.jpg")
    for folder in ("labels", "images"):
        write(tmp_path / folder / "a_0.txt", LABEL)
    listing = read_yolo(tmp_path, None, None, Reading())
    assert [record.source.path for record in listing.records] == [f"{tmp_path}/images/a_0.jpg"]
    assert "their image has another" in str(listing.findings)
