"""The files of AddaxAI, CVAT and LabelMe, and boxes whose image is not as their file says."""

import json
from xml.sax.saxutils import escape

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reid import UserError
from reid.data import addaxai as addaxai_reader
from reid.data.listing import format_of
from reid.data.records import Sighting, Source
from reid.support.sheets import write_csv
from tests.data.test_boxes import video, write
from tests.data.tools import H, W, boxes_of, photo, read, said

BOX = (20, 40, 64, 32)
CORNERS = 'xtl="20" ytl="40" xbr="84" ybr="72"'
RECTANGLE = {"label": "cow", "points": [[20, 40], [84, 72]], "shape_type": "rectangle"}


def addaxai(path, *changes):
    usual = {"absolute_path": str(path.parent), "relative_path": "site\\a.jpg", "label": "lynx"}
    usual |= {"confidence": 0.9, "bbox_left": 20, "bbox_top": 40, "bbox_right": 84}
    usual |= {"bbox_bottom": 72, "file_height": H, "file_width": W}
    usual |= {"DateTimeOriginal": "04/03/25 08:30:00", "DateTime": "09/09/25 09:00:00"}
    usual |= {"Latitude": "NA", "Longitude": "NA", "Make": "Acme"}
    rows = [usual | change for change in changes]
    write_csv(path, list(rows[0]), (list(row.values()) for row in rows))
    return path


def cvat(folder, body, meta=""):
    return write(
        folder / "annotations.xml", f"<annotations><meta>{meta}</meta>{body}</annotations>"
    )


def cvat_image(shapes, name="a.jpg", more=""):
    return f'<image id="0" name="{name}" width="{W}" height="{H}" {more}>{shapes}</image>'


def cvat_attributes(**values):
    return "".join(f'<attribute name="{k}">{escape(str(v))}</attribute>' for k, v in values.items())


def labelme(file, *shapes, image=None):
    tree = {"shapes": shapes, "imagePath": image or f"{file.stem}.jpg", "imageData": None}
    return write(file, json.dumps(tree | {"imageWidth": W, "imageHeight": H}))


def voc(file, image):
    sides = "<xmin>21</xmin><ymin>41</ymin><xmax>84</xmax><ymax>72</ymax>"
    box = f"<object><name>cow</name><bndbox>{sides}</bndbox></object>"
    return write(file, f"<annotation><filename>{image}</filename>{box}</annotation>")


def coco(folder, size, box=BOX, **more):
    image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    tree = {"images": [image], "annotations": [{"image_id": 1, "bbox": box} | more]}
    return write(folder / "coco.json", json.dumps(tree))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    photo((folder := tmp_path_factory.mktemp("tools")) / "site" / "a.jpg")
    return folder


@settings(max_examples=10)
@given(
    box=st.tuples(*[st.integers(0, 150)] * 2, *[st.integers(2, 80)] * 2),
    name=st.sampled_from(["F1", "007", "Zoë & <Bo>", "=1+1"]),
    side=st.sampled_from(["L", "Left", "left flank"]),
    time=st.datetimes().map(lambda time: time.replace(year=2024, microsecond=0, fold=0)),
    latitude=st.sampled_from([-1.5, 46.25]),
)
def test_every_tool_gives_the_same_record(home, box, name, side, time, latitude):
    x, y, right, bottom = *box[:2], box[0] + box[2], box[1] + box[3]
    typed = {"individual": name, "side": side, "sex": "f"}
    where = {"Latitude": latitude, "Longitude": 8.5}
    row = {"bbox_left": x, "bbox_top": y, "bbox_right": right, "bbox_bottom": bottom}
    row |= {"DateTimeOriginal": f"{time:%d/%m/%y %H:%M:%S}"}
    addaxai(home / "results_detections.csv", row | where | typed)
    typed |= where | {"time": time.isoformat()}
    corners = f'xtl="{x}" ytl="{y}" xbr="{right}" ybr="{bottom}"'
    shape = f'<box label="cow" {corners}>{cvat_attributes(**typed)}</box>'
    cvat(home, cvat_image(shape, "site/a.jpg"))
    shape = RECTANGLE | {"points": [[right, y], [x, bottom]], "attributes": typed}
    labelme(home / "labels" / "a.json", shape, image="..\\site\\a.jpg")
    path = str(home / "site" / "a.jpg")
    for tool in ("addaxai", "cvat", "labelme"):
        listing = read(tool, home)
        (record,) = listing.records
        assert (record.source, record.identity) == (Source(path, box), name)
        assert (record.side, record.details) == ("left", (("sex", "f"),))
        assert listing.sightings == {path: Sighting(time.isoformat(), latitude, 8.5)}


def test_addaxai_is_recognised_and_gives_only_animals_in_photos(tmp_path):
    path = photo(tmp_path / "site" / "a.jpg")
    others = {"label": "person"}, {"label": "vehicle"}, {"relative_path": "b.mp4"}, {}
    file = addaxai(tmp_path / "results_detections.csv", {"Make": "Acme\0\0"}, *others)
    file.write_bytes(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    listing = read(format_of(file), file)
    assert boxes_of(listing) == [BOX]
    assert listing.sightings[path].time == "2025-03-04T08:30:00"
    for words in ("AddaxAI", "class person", "class vehicle", "in a video", "repeat an earlier"):
        assert words in said(listing)
    assert "lynx" in said(read("addaxai", file, classes=["person"]))


def test_addaxai_keeps_checked_boxes_and_takes_no_time_of_a_later_change(tmp_path):
    photo(tmp_path / "site" / "a.jpg")
    checked = {"confidence": "NA", "DateTimeOriginal": "NA"}
    file = addaxai(tmp_path / "r.csv", {"confidence": 0.3, "bbox_left": 0}, checked)
    (record,) = read("addaxai", file, min_score=0.5).records
    assert (record.source.box, record.time) == (BOX, None)


def test_addaxais_folders_from_another_computer_stay_apart(tmp_path):
    paths = [photo(tmp_path / "Survey" / place / "site" / "a.jpg") for place in ("n", "s")]
    rows = ({"absolute_path": f"D:\\Survey\\{place}"} for place in ("n", "s"))
    listing = read("addaxai", addaxai(tmp_path / "r.csv", *rows))
    assert [record.source.path for record in listing.records] == paths
    assert len({record.camera for record in listing.records}) == 2


@pytest.mark.parametrize("name", ["cvat", "voc", "folder"])
def test_cvats_shapes_give_their_boxes(tmp_path, name):
    photo(tmp_path / "images" / "default" / "a.jpg", (W // 2, H // 2))
    shapes = (
        f'<box label="cow" {CORNERS} rotation="30">{cvat_attributes(side="__undefined__")}</box>'
        '<polygon label="cow" points="20,72;50,40;84,60"/>'
        '<ellipse label="cow" cx="52" cy="56" rx="32" ry="16"/>'
        '<mask label="cow" rle="1" left="20" top="40" width="64" height="32"/>'
        '<polygon label="cow" group_id="1" points="20,40;30,40;30,50"/>'
        '<polygon label="cow" group_id="1" points="70,60;84,72;70,72"/>'
        '<points label="cow" points="1,1"/>'
    )
    cvat(tmp_path, cvat_image(shapes, more='subset="default"'))
    listing = read(name, tmp_path)
    assert boxes_of(listing) == [(10, 20, 32, 16)] * 5
    assert [record.source.turn for record in listing.records] == [30, 0, 0, 0, 0]
    assert not listing.records[0].side and "1 box(es) drawn as points" in said(listing)


def test_any_attribute_or_the_label_can_name_the_individual(tmp_path):
    photo(tmp_path / "a.jpg")
    tag = f'<tag label="info">{cvat_attributes(Ring="A7")}</tag>'
    file = cvat(tmp_path, cvat_image(f'<box label="Bella" {CORNERS}/>{tag}'))
    assert read(format_of(file), file).records[0].details == (("Ring", "A7"),)
    for column, identity in (("ring", "A7"), ("label", "Bella")):
        assert read("cvat", file, columns={"identity": column}).records[0].identity == identity
    with pytest.raises(UserError, match="No box has the attribute 'tag'"):
        read("cvat", file, columns={"identity": "tag"})


def test_cvats_tracks_find_their_video_or_its_frames(tmp_path):
    shapes = "".join(f'<box frame="{n}" outside="{n // 2}" {CORNERS}/>' for n in range(3))
    track = f'<track id="0" label="cow">{shapes}</track>'
    cvat(tmp_path, track, "<task><mode>interpolation</mode><source>c.mp4</source></task>")
    with pytest.raises(UserError, match=r"Save images.*c\.mp4"):
        read("cvat", tmp_path)
    video(tmp_path / "c.mp4")
    assert [(r.source.frame, r.track) for r in read("cvat", tmp_path).records] == [
        (1, "0"),
        (2, "0"),
    ]
    frames = [photo(tmp_path / "images" / f"frame_00000{n}.PNG") for n in range(3)]
    assert [r.source for r in read("cvat", tmp_path).records] == [
        Source(f, BOX) for f in frames[:2]
    ]
    cvat(tmp_path, cvat_image(f'<box label="cow" {CORNERS}/>', "frame_000002"))
    assert read("cvat", tmp_path).records[0].source == Source(frames[2], BOX)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "defines entities"),
        ("<annotations><image", "not valid XML"),
        ('<annotations><image name="a.jpg"><box label="a"/></image></annotations>', "xtl"),
    ],
)
def test_damaged_xml_is_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read("cvat", write(tmp_path / "a.xml", text))


def test_labelmes_shapes_give_their_boxes(tmp_path):
    photo(tmp_path / "cam1" / "a.jpg")
    part = {"label": "cow", "group_id": 0}
    labelme(
        tmp_path / "cam1" / "a.json",
        RECTANGLE | {"points": [[84, 72], [20, 40]], "flags": {"Left": True, "Right": False}},
        part | {"points": [[20, 40], [30, 40], [30, 50]]},
        part | {"points": [[70, 60], [84, 72], [70, 72]]},
        RECTANGLE | {"shape_type": "circle", "points": [[50, 50], [56, 58]]},
        RECTANGLE
        | {"shape_type": "oriented_rectangle", "points": [[40, 10], [80, 40], [68, 56], [28, 26]]},
        RECTANGLE | {"shape_type": "line"},
        image="C:\\Users\\me\\a.jpg",
    )
    listing = read("folder", tmp_path)
    assert boxes_of(listing) == [BOX, BOX, (40, 40, 20, 20), (29, 23, 50, 20)]
    assert listing.records[3].source.turn == 36.87
    assert (listing.records[0].side, listing.records[0].camera) == ("left", "1")
    assert "LabelMe" in said(listing) and "drawn as line" in said(listing)
    assert boxes_of(read("folder", tmp_path, recognise=False)) == [None]


def test_a_few_labelme_files_do_not_take_the_place_of_a_folder(tmp_path):
    for name in "abc":
        photo(tmp_path / f"{name}.jpg")
    labelme(tmp_path / "a.json", RECTANGLE)
    listing = read("folder", tmp_path)
    assert boxes_of(listing) == [None] * 3 and "+dataset=labelme" in said(listing)
    assert "2 images without a label file" in said(read("labelme", tmp_path))


@pytest.mark.parametrize("name", ["voc", "labelme"])
def test_a_label_file_that_names_another_image(tmp_path, name):
    own = photo(tmp_path / "new.jpg")
    voc(tmp_path / "new.xml", "old.jpg")
    labelme(tmp_path / "new.json", RECTANGLE, image="old.jpg")
    assert read(name, tmp_path).records[0].source == Source(own, BOX)
    named = photo(tmp_path / "old.jpg")
    with pytest.raises(UserError, match=r"new\.jpg, but says that it is for .*old\.jpg"):
        read(name, tmp_path)
    for choice, path in ((True, named), (False, own)):
        assert read(name, tmp_path, named_image=choice).records[0].source.path == path


@pytest.mark.parametrize(
    ("stated", "box", "setting"),
    [
        ((W, H + 40), BOX, "scale_boxes"),  # The camera's bar of text was cut off.
        ((2 * H, 2 * W), BOX, "scale_boxes"),
        ((W // 2, H // 2), (200, 150, 60, 60), "scale_boxes"),  # The box is for the file.
        ((H, W), BOX, "turn_boxes"),
    ],
)
def test_a_stated_size_that_leaves_a_box_in_doubt_is_refused(tmp_path, stated, box, setting):
    photo(tmp_path / "a.jpg")
    file = coco(tmp_path, stated, box)
    with pytest.raises(UserError, match=f"dataset.{setting}=false"):
        read("coco", file, corners=False)
    assert boxes_of(read("coco", file, corners=False, **{setting: False})) == [box]


def test_boxes_are_stretched_with_their_image_where_the_user_says(tmp_path):
    photo(tmp_path / "a.jpg")
    assert boxes_of(read("coco", coco(tmp_path, (W, 2 * H)), scale_boxes=True)) == [
        (20, 20, 64, 16)
    ]
    found = [{"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.5, 0.5]}]
    tree = {"images": [{"file": "a.jpg", "width": H, "height": W, "detections": found}]}
    with pytest.raises(UserError, match="320×240 and not 240×320"):
        read("megadetector", write(tmp_path / "md.json", json.dumps(tree)))


def test_cocos_viewpoint_and_attributes(tmp_path):
    photo(tmp_path / "a.jpg")
    file = coco(tmp_path, (W, H), viewpoint="Right", attributes={"sex": "m", "occluded": False})
    (record,) = read("coco", file).records
    assert (record.side, record.details) == ("right", (("sex", "m"),))
    tree = json.loads(file.read_text())
    tree["images"].append({"id": 1, "file_name": "b.jpg"})
    with pytest.raises(UserError, match="gives the id 1 to both"):
        read("coco", write(file, json.dumps(tree)))


def times_of(listing):
    return [sighting.time for sighting in listing.sightings.values()]


def dated_coco(folder, dates, created=None, **annotation):
    images = [
        {"id": at, "file_name": photo(folder / f"{at}.jpg"), "date_captured": date}
        for at, date in enumerate(dates)
    ]
    boxes = [{"image_id": image["id"], "bbox": BOX, **annotation} for image in images]
    tree = {"info": {"date_created": created}, "images": images, "annotations": boxes}
    return write(folder / "coco.json", json.dumps(tree))


def test_the_date_of_an_export_is_no_capture_time(tmp_path):
    export, taken = "2025-09-09T10:00:00+00:00", "2025-03-01T08:30:00"
    shared = read("coco", dated_coco(tmp_path, [export, export]))
    assert times_of(shared) == ["", ""] and "was exported" in said(shared)
    assert times_of(read("coco", dated_coco(tmp_path, [export, taken], export))) == ["", taken]


def test_addaxais_dates_have_one_order(tmp_path):
    photo(tmp_path / "site" / "a.jpg")
    first = {"DateTimeOriginal": "03/04/25 08:30:00"}
    second = {"DateTimeOriginal": "03/25/25 08:30:00", "relative_path": "site/b.jpg"}
    table = tmp_path / "results_detections.csv"
    assert times_of(read("csv", addaxai(table, first))) == ["2025-04-03T08:30:00"]
    assert times_of(read("csv", table, day_first=False)) == ["2025-03-04T08:30:00"]
    assert times_of(read("csv", addaxai(table, first, second)))[0] == "2025-03-04T08:30:00"


def test_only_addaxais_workbook_is_parsed_to_recognise_it(tmp_path, monkeypatch):
    def workbook(name, *header):
        book = openpyxl.Workbook()
        book.active.append(header)
        book.save(tmp_path / name)
        return tmp_path / name

    corners = (f"bbox_{side}" for side in ("left", "top", "right", "bottom"))
    assert addaxai_reader.is_addaxai(workbook("a.xlsm", "relative_path", "label", *corners), None)
    monkeypatch.setattr(addaxai_reader, "_open", pytest.fail)
    assert not addaxai_reader.is_addaxai(workbook("b.xlsx", "path"), None)


def test_a_cvat_file_for_few_photos_hides_no_others(tmp_path):
    for name in "abc":
        photo(tmp_path / f"{name}.jpg")
    cvat(tmp_path, cvat_image(f'<box label="cow" {CORNERS}/>'))
    whole, boxed = read("folder", tmp_path), read("cvat", tmp_path)
    assert boxes_of(whole) == [None] * 3 and "+dataset=cvat" in said(whole)
    assert boxes_of(boxed) == [BOX] and "Passed over 2 images" in said(boxed)


@pytest.mark.parametrize("format", ["labelme", "cvat", "yolo"])
def test_a_patterns_time_reaches_the_sightings(tmp_path, format):
    name = "20250301_083000"
    path = photo(tmp_path / f"{name}.jpg")
    labelme(tmp_path / f"{name}.json", RECTANGLE)
    cvat(tmp_path, cvat_image(f'<box label="cow" {CORNERS}/>', f"{name}.jpg"))
    write(tmp_path / f"{name}.txt", "0 0.5 0.5 0.2 0.2")
    listing = read(format, tmp_path, pattern=r"(?P<time>\d+_\d+)")
    assert listing.sightings == {path: Sighting("2025-03-01T08:30:00")}


def test_the_attributes_of_voc_and_coco_are_accounted_for(tmp_path):
    given = {"name": "red deer", "track": "4"}
    listing = read("coco", dated_coco(tmp_path, [0], attributes=given))
    assert listing.records[0].track == "4" and "name as the identity" in said(listing)
    assert not read("coco", tmp_path / "coco.json", ignore=["name"]).records[0].identity

    pairs = (f"<attribute><name>{k}</name><value>{v}</value></attribute>" for k, v in given.items())
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>40</xmax><ymax>40</ymax></bndbox>"
    write(tmp_path / "0.xml", f"<annotation><object>{box}{''.join(pairs)}</object></annotation>")
    listing = read("voc", tmp_path)
    (record,) = listing.records
    assert (record.identity, record.track, record.details) == ("", "4", (("name", "red deer"),))
    assert "Kept as text: name" in said(listing)
    assert read("voc", tmp_path, columns={"identity": "name"}).records[0].identity == "red deer"
