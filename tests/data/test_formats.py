"""What other tools write, made here from each format's description, and read back."""

import functools
import json
import math
import unicodedata
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from reid import UserError
from reid.data.decode import decode, open_image
from reid.data.listing import read_listing
from reid.data.records import Sighting, Source
from reid.support.sheets import read_text
from tests import helpers
from tests.data.test_boxes import write
from tests.helpers import command, read_csv, read_json, succeed

W, H = 320, 240
boxes = st.lists(
    st.tuples(*[st.integers(5, 150)] * 2, *[st.integers(10, 80)] * 2), min_size=4, max_size=6
)


settings_of = functools.cache(helpers.settings_of)  # The examples of a property share theirs.


def read(name, root, *more):
    return read_listing(settings_of(f"+dataset={name}", f"dataset.root={root}", *more).dataset)


def photo(path, size=(W, H)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "blue").save(path)


def shares(*points):
    return " ".join(f"{x / W:g} {y / H:g}" for x, y in points)


def yolo_shape(kind, x, y, w, h):
    box, corners = (
        shares((x + w / 2, y + h / 2), (w, h)),
        [(x, y), (x + w, y), (x + w, y + h), (x, y + h)],
    )
    points = [shares((x + w * (n + 1) / 6, y + h * (n % 2 + 1) / 3)) for n in range(5)]
    return {
        "box": box,
        "obb": shares(*corners),
        "outline": shares(*corners, *[(x, y + h / 2)] * (1 + x % 3)),
        "pose": f"{box} {' '.join(point + ' 0.9' for point in points)}",
        "flat": f"{box} {' '.join(points)}",
    }[kind]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    photo((folder := tmp_path_factory.mktemp("formats")) / "images" / "a_1.jpg")
    return folder


def assert_boxes(listing, drawn):
    np.testing.assert_allclose([r.source.box for r in listing.records], drawn, atol=0.02)


@given(
    boxes, st.sampled_from(["box", "obb", "outline", "pose", "flat"]), st.booleans(), st.booleans()
)
def test_every_yolo_layout_gives_its_boxes_or_names_the_setting(home, drawn, kind, scored, tracked):
    ends = [" 0.83" * scored + f" {n + 1}" * tracked for n in range(len(drawn))]
    lines = [f"0 {yolo_shape(kind, *box)}{end}" for box, end in zip(drawn, ends, strict=True)]
    write(home / "labels" / "a_1.txt", "\n".join(lines))
    try:
        listing = read("yolo", home)
    except UserError as error:
        setting = f"dataset.shape={'pose' if kind in ('pose', 'flat') else 'outline'}"
        assert setting in str(error)
        listing = read("yolo", home, setting)
    assert_boxes(listing, drawn)
    assert len({record.track for record in listing.records} - {""}) == tracked * len(drawn)


@given(
    boxes,
    st.sampled_from(["coco", "megadetector", "speciesnet", "voc", "camtrap"]),
    st.integers(1, 2),
)
def test_every_other_format_gives_its_boxes(home, drawn, kind, times):
    """The file may describe images that were `times` as large."""
    parts = [[x / W, y / H, w / W, h / H] for x, y, w, h in drawn]
    large, found = (
        (np.array(drawn) * times).tolist(),
        [{"category": "1", "conf": 0.9, "bbox": b} for b in parts],
    )
    image = {"id": 1, "file_name": "..\\server\\a_1.jpg", "width": W * times, "height": H * times}
    trees = {
        "coco": {"images": [image], "annotations": [{"image_id": 1, "bbox": b} for b in large]},
        "megadetector": {"images": [{"file": "images/a_1.jpg", "detections": found}]},
        "speciesnet": {"predictions": [{"filepath": "images/a_1.jpg", "detections": found}]},
    }
    if kind in trees:
        return assert_boxes(read("coco", write(home / "b.json", json.dumps(trees[kind]))), drawn)
    side = "".join(f"<{name}>{{}}</{name}>" for name in ("xmin", "ymin", "xmax", "ymax"))
    side = f"<object><bndbox>{side}</bndbox></object>"
    objects = "".join(side.format(x + 1, y + 1, x + w, y + h) for x, y, w, h in large)
    size = f"<size><width>{W * times}</width><height>{H * times}</height></size>"
    write(
        home / "Annotations/a.xml",
        f"<annotation><filename>a_1.jpg</filename>{size}{objects}</annotation>",
    )
    write(home / "deployments.csv", "deploymentID,locationID,latitude,longitude\nd,ford,51.5,4.7")
    write(
        home / "media.csv",
        "mediaID,deploymentID,timestamp,filePath\nm,d,2025-03-01T08:00:00,images/a_1.jpg",
    )
    rows = "".join(f"\no,d,m,animal,{','.join(map(str, part))}" for part in parts)
    header = "observationID,deploymentID,mediaID,observationType,bboxX,bboxY,bboxWidth,bboxHeight"
    write(home / "observations.csv", header + rows)
    if kind == "camtrap":  # Two rows with one box are two opinions on one animal.
        drawn = list(dict.fromkeys(drawn))
    assert_boxes(listing := read(kind, home), drawn)
    if kind == "camtrap":
        assert [*listing.sightings.values()] == [Sighting("2025-03-01T08:00:00", 51.5, 4.7)]
        assert all(record.time for record in listing.records)


def test_a_camera_traps_events_find_their_photos_in_any_time_zone(tmp_path):
    for number in range(5):
        Image.new("RGB", (W, H)).save(tmp_path / f"{number}.png")
    write(tmp_path / "deployments.csv", "deploymentID\nd")
    media = [f"{n},d,2025-03-01T10:0{n}:00+02:00,{n}.png" for n in (3, 0, 1, 4, 2)]
    write(tmp_path / "media.csv", "\n".join(["mediaID,deploymentID,timestamp,filePath", *media]))
    header = "observationID,deploymentID,observationType,individualID,mediaID,eventStart,eventEnd"
    events = [("Bo", "", 0, 2), ("Al", "2", 2, 2), ("Cy", "", 3, 3), ("Di", "", 3, 4)]
    rows = [
        f"{name},d,animal,{name},{photo},2025-03-01T08:0{start}:00Z,2025-03-01T08:0{end}:00Z"
        for name, photo, start, end in [*events, ("Ed", "", 8, 9)]
    ]
    write(tmp_path / "observations.csv", "\n".join([header, *rows]))
    listing = read("camtrap", tmp_path)
    found = {Path(record.source.path).stem: record.identity for record in listing.records}
    assert found == {"0": "Bo", "1": "Bo", "2": "Al", "4": "Di"}
    assert all(words in str(listing.findings) for words in ("no photo", "2 box(es) that a photo"))
    write(tmp_path / "observations.csv", f"{header},count\n{rows[1]},1.00\n{rows[2]},2")
    assert [record.identity for record in read("camtrap", tmp_path).records] == ["Al"]
    write(tmp_path / "observations.csv", f"{header}\nBo,d,animal,Bo,,1/3/25 8:00,1/3/25 8:01")
    with pytest.raises(UserError, match="line 2: eventStart must be like"):
        read("camtrap", tmp_path)


@pytest.mark.parametrize("key", ["rotation", "theta", "obb"])
def test_a_turned_box_is_cut_along_its_sides(tmp_path, key):
    spin = complex(math.cos(0.5), math.sin(0.5))
    corners = [160 + 120j + spin * z for z in (-80 - 15j, 80 - 15j, 80 + 15j, -80 + 15j)]
    image, points = Image.new("RGB", (W, H), "blue"), [(z.real, z.imag) for z in corners]
    ImageDraw.Draw(image).polygon(points, "red")
    image.save(tmp_path / "a.png")
    note = {"image_id": 1, "bbox": [80, 105, 160, 30], key: 0.5 if key == "theta" else 28.65}
    write(
        tmp_path / "c.json",
        json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": [note]}),
    )
    write(tmp_path / "a.txt", f"0 {shares(*points)}")
    (record,) = (
        read("yolo", tmp_path) if key == "obb" else read("coco", tmp_path / "c.json")
    ).records
    assert next(decode([Source.parse(str(record.source))], (16, 16))).pixels[..., 0].mean() > 235


def film(path, codec="mjpeg", pause=0):
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as file:
        file.metadata["title"] = "TITLE"
        stream = file.add_stream(codec, rate=10)
        stream.width, stream.height, stream.pix_fmt = (
            W,
            H,
            "yuvj420p" if codec == "mjpeg" else "yuv420p",
        )
        for n in range(10):
            frame = av.VideoFrame.from_image(Image.new("RGB", (W, H), (25 * n,) * 3))
            frame.pts, frame.time_base = n + pause * (n >= 5), Fraction(1, 10)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"TITLE", b"T\xe9\xff\xfeE"))
    with av.open(str(path), metadata_errors="ignore") as file:
        return [bytes(packet) for packet in file.demux(video=0)]


def frames_in(listing):
    (chunk,) = decode([record.source for record in listing.records], (4, 4))
    found = zip(chunk.pixels, chunk.problems, strict=True)
    return [None if why else round(pixels.mean() / 25) for pixels, why in found]


def test_a_damaged_frame_moves_no_later_one_in_any_format(tmp_path):
    lost = film(clip := tmp_path / "clip.avi")[4]
    clip.write_bytes(clip.read_bytes().replace(lost, bytes(len(lost)), 1))
    for n in (3, 4, 7):
        write(tmp_path / "labels" / f"clip_{n + 1}.txt", "0 0.5 0.5 0.2 0.2 1")
    found = [
        {"category": "1", "conf": 1, "bbox": [0, 0, 0.5, 0.5], "frame_number": n} for n in (3, 4, 7)
    ]
    write(tmp_path / "md.json", json.dumps({"images": [{"file": "clip.avi", "detections": found}]}))
    for listing in (read("yolo", tmp_path), read("megadetector", tmp_path / "md.json")):
        assert frames_in(listing) == [3, None, 7]
    with pytest.raises(UserError, match=r"Give \+dataset=yolo"):
        read("mot", clip)


def test_times_follow_a_varying_rate(tmp_path):
    film(clip := tmp_path / "clip.mp4", "mpeg4", pause=600)
    write(tmp_path / "clip.txt", "7,1,5,5,20,20,1\n10,1,5,5,20,20,1")
    assert read("mot", clip).tracking.seconds(str(clip), [7, 10]) == pytest.approx(
        [61, 61], abs=0.5
    )


def test_a_species_is_chosen_as_the_warning_says(home):
    found = [
        {
            "category": "1",
            "conf": 1,
            "bbox": [0, 0, 0.5, 0.5],
            "classifications": [[kind, 0.9], ["2", 0.1]],
        }
        for kind in "112"
    ]
    names = {"1": "id;mammalia;carnivora;felidae;lynx;lynx;eurasian lynx", "2": "deer"}
    tree = {
        "classification_categories": names,
        "images": [{"file": "a_1.jpg", "detections": found}],
    }
    (finding,) = read("megadetector", file := write(home / "s.json", json.dumps(tree))).findings
    for setting in (finding.cure.split('"')[1], "dataset.classes=['Lynx lynx']"):
        assert len(read("megadetector", file, setting).records) == 2


def test_lists_in_two_columns_without_a_header_and_in_another_code_page(home, messages):
    timelapse = "File,RelativePath,DateTime,Lat,Lon\na_1.jpg,images,2025-03-01 08:00:00,-25.5,31"
    listing = read("csv", write(home / "t.csv", timelapse))
    assert listing.sightings == {str(home / "images/a_1.jpg"): ("2025-03-01T08:00:00", -25.5, 31)}
    with pytest.raises(UserError, match="year first"):
        read("csv", write(home / "t.csv", "path,date\nimages/a_1.jpg,1/3/25"))
    (home / "bare.csv").write_bytes("images/a_1.jpg,Zoë\n".encode("cp1252"))
    cure = read("csv", home / "bare.csv").notes[-1].split()[-1].rstrip(".")
    assert read("csv", home / "bare.csv", cure).records[0].identity == "Zoë"
    assert "encoding was guessed" in messages.text


@pytest.mark.parametrize("kind", ["csv", "coco"])
@pytest.mark.parametrize(
    ("cells", "expected", "warnings"),
    [
        (["2025/3/1 8:05", "-25.5", "31"], ("2025-03-01T08:05:00", -25.5, 31), 0),
        (["2025-03-01T08:05:00.5", "", ""], ("2025-03-01T08:05:00.500000", None, None), 0),
        (["30/2/25", "25°70S", "31"], ("unread", None, None), 2),
    ],
)
def test_a_time_or_a_place_is_read_or_reported(home, kind, cells, expected, warnings):
    image = dict(zip(["datetime", "latitude", "longitude"], cells, strict=True))
    tree = {
        "images": [{"id": 1, "file_name": "images/a_1.jpg", **image}],
        "annotations": [{"image_id": 1, "bbox": [5, 5, 50, 50]}],
    }
    sheet = f"path,{','.join(image)}\nimages/a_1.jpg,{','.join(cells)}"
    listing = read(kind, write(home / "list", sheet if kind == "csv" else json.dumps(tree)))
    assert [*listing.sightings.values()] == [expected] and len(listing.findings) == warnings


def test_names_clutter_and_two_kinds_of_queries(tmp_path):
    zoe = [unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD")]
    folders = [f"train/{name}" for name in (*zoe, "Unknown male", "x/@eaDir/a.jpg", "#recycle")]
    for folder in [
        *folders,
        *(f"{a}/{b}/Bo" for a in ("val", "test") for b in ("query", "gallery")),
    ]:
        photo(tmp_path / folder / "1.jpg", (8, 8))
    pattern = "dataset.pattern=(?P<identity>[^/]+)/[^/]+$"
    listing = read("folder", tmp_path, pattern)
    (note,) = (note for note in listing.notes if "not known" in note)
    as_a_name = read("folder", tmp_path, pattern, note.split('"')[-2])
    assert "Unknown male" in {record.identity for record in as_a_name.records}
    assert {record.identity for record in listing.records} == {"", "Bo", zoe[0]}
    assert [r.split for r in listing.records if r.identity == "Bo"] == [
        "gallery",
        "query",
        *["validation"] * 2,
    ]


def test_the_doctor_keeps_thermal_images_and_originals(tmp_path):
    rng, data = np.random.default_rng(0), tmp_path / "data"
    data.mkdir()
    for n in range(6):
        Image.fromarray(rng.integers(51250, 51450, (16, 16), np.uint16)).save(data / f"{n}.png")
    assert np.ptp(open_image(str(data / "0.png"))) == 255
    (data / "0 (copy).png").write_bytes((data / "0.png").read_bytes())
    (data / "bad.png").touch()
    arguments = "+dataset=folder", f"dataset.root={data}", "+experiment=cpu", "model=tiny"
    told = succeed("doctor", *arguments, f"out={tmp_path}").out
    assert "bad.png" in told and "Add +experiment" not in told and "Delete" not in told
    assert [Path(row["path"]).name for row in read_csv(tmp_path / "duplicates.csv")] == [
        "0 (copy).png"
    ]
    cure = next(word for word in told.split() if "max_unreadable" in word).rstrip(".")
    training = *arguments, "train.epochs=0", f"out={tmp_path / 'run'}"
    assert command("train", *training).status == 2 and succeed("train", *training, cure)
    (data / "0 (copy).png").unlink(), (data / "bad.png").unlink()
    succeed("doctor", *arguments, f"out={tmp_path}")
    assert not list(tmp_path.glob("*.csv")) and not read_json(tmp_path / "doctor.json")["findings"]


def test_utf_8_is_never_taken_for_another_encoding(tmp_path):
    text = "File,Latitude,identity\np_1.jpg,−25.5,Zoë\np_1.jpg,−25.75,Bo\n"
    (tmp_path / "list.csv").write_text(text, "utf-8")
    assert read_text(tmp_path / "list.csv") == text
