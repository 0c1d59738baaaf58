"""Trackers' and annotation tools' files. Subjects are red and the ground blue, so crops are red."""

import json
import shutil
import struct
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageDraw

from reid import UserError
from reid.data import decode as decoding
from reid.data.records import Source
from reid.data.yolo import _read_description
from reid.retrieval.features import load_features
from tests.data.test_layouts import splits_of
from tests.helpers import command, read_csv, succeed

FRAMES, SIZE = 6, (128, 160)


def boxes(t):
    return [(k + 1, 20 + 30 * k + 4 * t, 60 + 10 * k, 16, 32) for k in range(3)]


def frame(t, shade=0):
    image = Image.new("RGB", SIZE, (0, shade, 200))
    for _, x, y, w, h in boxes(t):
        ImageDraw.Draw(image).rectangle((x, y, x + w - 1, y + h - 1), (250, shade, 0))
    return image


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def mot(form="{t},{k},{x},{y},{w},{h},1,-1,-1,-1", first=1, **more):
    rows = [
        {"t": t + first, "k": k, "x": x, "y": y, "w": w, "h": h, "r": x + w, "b": y + h}
        for t in range(FRAMES)
        for k, x, y, w, h in boxes(t)
    ]
    return "\n".join(form.format(**r, **{n: v[r["k"] - 1] for n, v in more.items()}) for r in rows)


def video(path, shade=0, turned=False, tags=()):
    av = pytest.importorskip("av")
    path.parent.mkdir(parents=True, exist_ok=True)
    images = [frame(t, shade).rotate(90 * turned, expand=True) for t in range(FRAMES)]
    with av.open(str(path), "w") as file:
        file.metadata.update(tags)
        stream = file.add_stream("mpeg4", 10, bit_rate=10**7)
        stream.width, stream.height = images[0].size
        for image in [*map(av.VideoFrame.from_image, images), None]:
            file.mux(stream.encode(image))
    if turned:  # As a phone does it: a quarter turn in the track's header.
        data = bytearray(path.read_bytes())
        at = data.rindex(b"tkhd") + 44
        data[at : at + 36] = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
        path.write_bytes(data)
    return path


def photos(folder, shade=0):
    folder.mkdir(parents=True, exist_ok=True)
    for t in range(FRAMES):
        frame(t, shade).save(folder / f"{t + 1}.png")
    return folder


def read(name, root, *settings):
    """The splits, after a check that every crop shows its subject."""
    splits = splits_of(name, root, "dataset.stride=1", *settings)
    chunks = decoding.decode([record.source for record in splits.train], (8, 4))
    assert np.concatenate([chunk.pixels for chunk in chunks])[..., 0].mean((1, 2)).min() > 225
    return splits


@pytest.mark.parametrize(
    ("clip", "tracks"),
    [
        ("{}/vdo.avi", "{}/gt/gt.txt"),
        ("{}.mp4", "{}.csv"),
        ("{}.mp4", "{}_tracks.txt"),
        ("videos/{}.mp4", "labels/{}.txt"),
        ("train/{}/img1", "train/{}/gt/gt.txt"),
        ("{}", "{}.txt"),
    ],
)
def test_layouts_of_clips(tmp_path, clip, tracks):
    for shade, name in enumerate(("c1", "c2")):
        (video if "." in clip else photos)(tmp_path / clip.format(name), 40 * shade)
        write(tmp_path / tracks.format(name), mot())
    assert read("mot", tmp_path).counts()["train"] == {"images": 36, "identities": 0, "cameras": 2}


def test_a_folder_of_results_a_clip_without_one_and_a_copy(tmp_path):
    shutil.copytree(photos(tmp_path / "in/a-DPM/img1"), tmp_path / "in/a-SDP/img1")
    photos(tmp_path / "in/b/img1", 9)
    for name in ("a-DPM", "a-SDP"):
        write(tmp_path / f"found/{name}.txt", mot())
    splits = read("mot", tmp_path / "in", f"dataset.mot={tmp_path / 'found'}")
    lacking, copy = (finding.problem for finding in splits.findings)
    assert len(splits.train) == 18 and "1 of 3 clips" in lacking and "a-SDP of" in copy


def test_a_phones_video_is_upright(tmp_path):
    write(tmp_path / "clip.txt", mot())
    assert len(read("mot", video(tmp_path / "clip.mp4", turned=True)).train) == 18


BOX = "{t},{k},{x},{y},{w},{h},"


@pytest.mark.parametrize(
    ("text", "settings", "count", "words"),
    [
        (mot(first=0), [], 18, "counted from 0"),
        (mot(first=0).split("\n", 3)[3], ["dataset.first_frame=0"], 15, ""),
        (mot(BOX + "{c},-1,-1,0", c=[0, 0, 2]), [], 18, "as a class"),
        (mot(BOX + "{c},-1,-1,0", c=[0, 0, 2]), ["dataset.classes=[0]"], 12, "6 box(es) of the"),
        (mot(BOX + "{f},1,1", f=[0, 1, 1]), [], 12, "6 box(es) with a score of 0"),
        (mot(BOX + "1,1,{v}", v=[0.1, 0.6, 1]), [], 12, "less than 25% is visible"),
        (mot(BOX + "1,{c},1", c=[1, 1, 3]), [], 18, "2 classes: 1 (12), 3 (6)"),
        (mot(BOX + "{s}", s=[0.2, 0.9, 0.9]), ["dataset.min_score=0.5"], 12, "score under 0.5"),
        (mot("{t},{k},{x},{y},{r},{b}"), ["dataset.corners=true"], 18, ""),
    ],
    ids=range(9),
)
def test_trackers_files(tmp_path, messages, text, settings, count, words):
    write(tmp_path / "clip.txt", text)
    assert len(read("mot", photos(tmp_path / "clip"), *settings).train) == count
    assert words in messages.text


CORNERS = "{t},{k},{x},{y},{r},{b}"


@pytest.mark.parametrize("header", ["", "frame,id,x,y,w,h\n", "frame,id,x1,y1,x2,y2\n"])
def test_a_trackers_corners_are_read_as_corners(tmp_path, messages, header):
    write(tmp_path / "clip.txt", header + mot(CORNERS))
    splits = read("mot", photos(tmp_path / "clip"))
    assert len(splits.train) == 18 and splits.tracking.corners and not splits.findings
    assert "are read as corners" in messages.text


def test_a_given_value_of_corners_wins(tmp_path):
    write(tmp_path / "clip.txt", mot(CORNERS))
    given = "dataset.corners=false", "dataset.frame_size=[128,160]"
    splits = splits_of("mot", photos(tmp_path / "clip"), *given)
    assert splits.train[0].source.box == (20, 60, 36, 92) and not splits.tracking.corners


def test_clips_with_corners_and_clips_with_sizes_are_refused_together(tmp_path):
    for shade, (name, text) in enumerate((("a", mot(CORNERS)), ("b", mot()))):
        photos(tmp_path / name, shade)
        write(tmp_path / f"{name}.txt", text)
    with pytest.raises(UserError, match=r"a\.txt end in right.*b\.txt in a width"):
        splits_of("mot", tmp_path)


@pytest.mark.parametrize("name", ["csv", "coco"])
def test_corners_in_a_list_or_in_coco_are_read_as_corners(tmp_path, messages, name):
    photos(tmp_path)
    rows = [(t + 1, [x, y, x + w, y + h]) for t in range(FRAMES) for _, x, y, w, h in boxes(t)]
    tree = {
        "images": [{"id": t + 1, "file_name": f"{t + 1}.png"} for t in range(FRAMES)],
        "annotations": [{"image_id": image, "bbox": box} for image, box in rows],
    }
    sheet = "path,bbox\n" + "".join(f'{image}.png,"{box}"\n' for image, box in rows)
    file = write(tmp_path / "boxes", sheet if name == "csv" else json.dumps(tree))
    assert len(read(name, file).train) == 18 and "are read as corners" in messages.text


def test_boxes_that_fit_either_way_are_refused_until_the_user_says(tmp_path):
    photos(tmp_path)
    rows = [f"1.png,{4 * n},{5 * n},{4 * n + 16},{5 * n + 32}" for n in range(9)]
    file = write(tmp_path / "list.csv", "\n".join(["path,x,y,w,h", *rows]))
    with pytest.raises(UserError, match=r"dataset.corners=false.*dataset.corners=true"):
        splits_of("csv", file)
    for value, box in (("true", (4, 5, 16, 32)), ("false", (4, 5, 20, 37))):
        assert splits_of("csv", file, f"dataset.corners={value}").train[1].source.box == box


def coco(folder):
    photos(folder / "images")
    notes = [
        {"image_id": t, "category_id": 1 + (k == 3), "bbox": box, "attributes": {"track_id": k}}
        for t in range(FRAMES - 1)
        for k, *box in boxes(t)
    ]
    tree = {
        "images": [{"id": t, "file_name": f"{t + 1}.png", "location": 4} for t in range(FRAMES)],
        "annotations": [*notes, {**notes[0], "iscrowd": 1}],
        "categories": [{"id": 1, "name": "deer"}, {"id": 2, "name": "fox"}],
    }
    return write(folder / "annotations" / "instances_default.json", json.dumps(tree))


def shares(t):
    return [(k, x / SIZE[0], y / SIZE[1], w / SIZE[0], h / SIZE[1]) for k, x, y, w, h in boxes(t)]


def test_coco(tmp_path, messages):
    splits = read("coco", coco(tmp_path), "dataset.classes=[deer]")
    assert {(r.camera, r.track) for r in splits.train} == {("4", "1"), ("4", "2")}
    for words in ("5 box(es) of the class fox", "1 box(es) that mark a crowd", "1 images without"):
        assert words in messages.text


def sideways_coco(folder, orientation, stored_box, annotated_box):
    """A photo stored at 160×100, which its EXIF tag turns to 100×160."""
    image, exif = Image.new("RGB", (160, 100), (0, 0, 200)), Image.Exif()
    x, y, w, h = stored_box
    ImageDraw.Draw(image).rectangle((x, y, x + w - 1, y + h - 1), (250, 0, 0))
    exif[0x0112] = orientation
    image.save(folder / "a.png", exif=exif)
    tree = {
        "images": [{"id": 1, "file_name": "a.png", "width": 160, "height": 100}],
        "annotations": [{"image_id": 1, "bbox": annotated_box}],
    }
    return write(folder / "coco.json", json.dumps(tree))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_stored_pixels_are_turned_with_the_photo(tmp_path, orientation):
    box = [120, 10, 30, 20]
    assert not read("coco", sideways_coco(tmp_path, orientation, box, box)).findings


def test_boxes_drawn_on_the_upright_photo_stay(tmp_path):
    assert not read(
        "coco", sideways_coco(tmp_path, 6, [120, 10, 30, 20], [70, 120, 20, 30])
    ).findings


def test_boxes_that_fit_either_way_up_are_refused_until_the_user_says(tmp_path):
    file = sideways_coco(tmp_path, 6, [20, 10, 30, 20], [20, 10, 30, 20])
    with pytest.raises(UserError, match=r"dataset\.turn_boxes=true"):
        splits_of("coco", file)
    read("coco", file, "dataset.turn_boxes=true")
    (record,) = splits_of("coco", file, "dataset.turn_boxes=false").train
    assert record.source.box == (20, 10, 30, 20)


def test_megadetector_on_photos_that_exif_turns(tmp_path, messages):
    exif, images = Image.Exif(), []
    exif[0x0112] = 6
    for t in range(FRAMES):
        (tmp_path / f"site{t % 2}").mkdir(exist_ok=True)
        frame(t).rotate(90, expand=True).save(tmp_path / f"site{t % 2}/{t}.png", exif=exif)
        found = [
            {"category": "2" if k == 1 else "1", "conf": 0.1 if k == 2 else 0.9, "bbox": box}
            for k, *box in shares(t)
        ]
        images.append({"file": f"site{t % 2}\\{t}.png", "detections": found})
    tree = {"images": images, "detection_categories": {"1": "animal", "2": "person"}}
    splits = read("megadetector", write(tmp_path / "md.json", json.dumps(tree)))
    assert splits.counts()["train"] == {"images": 6, "identities": 0, "cameras": 2}
    assert "of the class person" in messages.text and "score under 0.2" in messages.text


def test_class_names_stay_as_they_are_typed(tmp_path):
    write(tmp_path / "data.yaml", "names:\n  0: no\n  1:\n  2: 007")
    assert _read_description(tmp_path).names == {0: "no", 2: "007"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("names:\n\t0: deer", "line 2"), ("names: deer", "does not list"), ("", "does not list")],
)
def test_bad_class_names_are_refused_with_the_cause(tmp_path, text, cause):
    write(tmp_path / "data.yaml", text)
    with pytest.raises(UserError, match=cause):
        _read_description(tmp_path)


@pytest.mark.parametrize("form", ["{c}", "{c} 0.8", "{c} {k}", "{c} 0.8 {k}", "{outline}"])
def test_yolo(tmp_path, form):
    photos(tmp_path / "images" / "train")
    write(tmp_path / "data.yaml", "names: [deer, fox]")
    for t in range(FRAMES):
        lines = [
            f"{int(k == 3)} "
            + form.format(
                c=f"{x + w / 2} {y + h / 2} {w} {h}",
                k=k,
                outline=f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h}",
            )
            for k, x, y, w, h in shares(t)
        ]
        write(tmp_path / f"labels/train/{t + 1}.txt", "\n".join(lines))
    records = read("yolo", tmp_path, "dataset.classes=[deer]").train
    assert len(records) == 12 and len({r.track for r in records}) == (2 if "{k}" in form else 1)


@pytest.mark.parametrize("text", ["[]", '{"images": [{}]', '{"images": [{}], "annotations": 3}'])
def test_other_json_is_refused_by_name(tmp_path, text):
    with pytest.raises(UserError, match=r"boxes\.json.*Export it"):
        splits_of("coco", write(tmp_path / "boxes.json", text))


def test_each_photo_is_decoded_once_whatever_the_order(tmp_path):
    photos(tmp_path)
    sources = [
        Source(f"{tmp_path}/{t + 1}.png", (4 * b, 50, 30, 40)) for b in range(20) for t in (0, 5)
    ]
    alone = [next(decoding.decode([source], (8, 4))).pixels[0] for source in sources]
    with mock.patch.object(decoding, "open_image", wraps=decoding.open_image) as opened:
        found = np.concatenate([chunk.pixels for chunk in decoding.decode(sources, (8, 4), 4)])
    assert opened.call_count == 2 and np.array_equal(found, alone)


def test_embed_and_search_take_clips_and_annotations(run, tmp_path):
    clip, given = video(tmp_path / "clip.mp4"), (f"run={run}", f"out={tmp_path}")
    refusal = command("embed", *given, f"images={clip}").err
    assert "with dataset.mot." in refusal
    succeed("embed", *given, f"images={clip}", f"dataset.mot={write(tmp_path / 'clip.txt', mot())}")
    succeed("embed", *given, f"images={clip}")
    assert np.bincount(load_features(tmp_path / "features.npz").tracks).tolist() == [6, 6, 6]
    succeed("search", *given, f"query={clip}", f"gallery={coco(tmp_path / 'set')}", "top=1")
    assert len(read_csv(tmp_path / "matches.csv")) == 18
    succeed("embed", *given, f"images={tmp_path / 'matches.csv'}", "columns.path=query")
    assert len(load_features(tmp_path / "features.npz")) == 18
