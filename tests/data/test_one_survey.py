"""One random survey, written in every format that can hold it, reads back the same."""

import json
import tempfile
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reid.data.capture_tags import read_capture_tags
from reid.data.records import Sighting
from reid.support.sheets import write_csv
from tests.data import test_annotation_tools as tools
from tests.data.test_boxes import write
from tests.data.test_capture_tags import TAG, tagged
from tests.data.test_photo_folders import xmp
from tests.data.tools import H, W, photo, read


class Animal(NamedTuple):
    box: tuple[int, int, int, int]
    name: str

    @property
    def corners(self):
        left, top, width, height = self.box
        return left, top, left + width, top + height

    @property
    def shares(self):
        return [number / side for number, side in zip(self.box, (W, H, W, H), strict=True)]


class Shot(NamedTuple):
    file: str
    time: datetime
    latitude: float
    longitude: float
    animals: list[Animal]


NAMES = ["F1", "007", "Zoë & <Bo>", "a,b", 'the "old" one', "985112003456789", "3-12", "雪"]


@st.composite
def surveys(draw):
    """Each photo has one or two animals, in its two halves."""
    shots = []
    for number in range(draw(st.integers(1, 3))):
        animals = []
        for half, name in enumerate(draw(st.permutations(NAMES))[: draw(st.integers(1, 2))]):
            left, top, width, height = (draw(st.integers(n, 80)) for n in (0, 0, 8, 8))
            animals.append(Animal((half * W // 2 + left, top, width, height), name))
        time = draw(st.datetimes(datetime(2001, 1, 1), datetime(2025, 1, 1)))
        latitude = draw(st.integers(-8900, 8900)) / 100
        longitude = draw(st.integers(-17900, 17900).filter(bool)) / 100
        time = time.replace(microsecond=0, fold=0)
        shots.append(Shot(f"images/{number}.jpg", time, latitude, longitude, animals))
    return shots


def each(survey):
    return [(shot, animal) for shot in survey for animal in shot.animals]


def attributes(shot, animal):
    where = {"latitude": shot.latitude, "longitude": shot.longitude}
    return {"identity": animal.name, "time": shot.time.isoformat(), **where}


HEADER = ["path", "left", "top", "width", "height", "identity", "time", "latitude", "longitude"]


def rows(survey):
    return [[s.file, *a.box, a.name, s.time, s.latitude, s.longitude] for s, a in each(survey)]


def as_list(home, survey):
    write_csv(home / "list.csv", HEADER, rows(survey))
    return read("csv", home / "list.csv")


def as_workbook(home, survey):
    book = openpyxl.Workbook()
    for row in [HEADER, *rows(survey)]:
        book.active.append(row)
    book.save(home / "list.xlsx")
    return read("csv", home / "list.xlsx")


def as_coco(home, survey):
    images = [
        {"id": s.file, "file_name": s.file, "date_captured": str(s.time)}
        | {"latitude": s.latitude, "longitude": s.longitude}
        for s in survey
    ]
    boxes = [{"image_id": s.file, "bbox": a.box, "identity": a.name} for s, a in each(survey)]
    tree = {"images": images, "annotations": boxes}
    return read("coco", write(home / "coco.json", json.dumps(tree)))


def as_camtrap(home, survey):
    deployments, media, observations = [], [], []
    for shot in survey:
        span = "2000-01-01T00:00:00Z", "2026-01-01T00:00:00Z"
        deployments.append([shot.file, *span, shot.latitude, shot.longitude])
        media.append([shot.file, shot.file, shot.time.isoformat(), shot.file])
    for number, (shot, animal) in enumerate(each(survey)):
        observations.append([number, shot.file, shot.file, "animal", animal.name, *animal.shares])
    header = ["deploymentID", "deploymentStart", "deploymentEnd", "latitude", "longitude"]
    write_csv(home / "deployments.csv", header, deployments)
    write_csv(home / "media.csv", ["mediaID", "deploymentID", "timestamp", "filePath"], media)
    header = ["observationID", "deploymentID", "mediaID", "observationType", "individualID"]
    header += ["bboxX", "bboxY", "bboxWidth", "bboxHeight"]
    write_csv(home / "observations.csv", header, observations)
    return read("camtrap", home)


def as_addaxai(home, survey):
    edges = "bbox_left", "bbox_top", "bbox_right", "bbox_bottom"
    lines = [
        {"relative_path": s.file, "individual": a.name, **dict(zip(edges, a.corners, strict=True))}
        | {"DateTimeOriginal": f"{s.time:%d/%m/%y %H:%M:%S}"}
        | {"Latitude": s.latitude, "Longitude": s.longitude}
        for s, a in each(survey)
    ]
    return read("addaxai", tools.addaxai(home / "results_detections.csv", *lines))


def as_cvat(home, survey):
    form = '<box label="lynx" xtl="{}" ytl="{}" xbr="{}" ybr="{}">{}</box>'
    images = ""
    for shot in survey:
        boxes = [
            form.format(*a.corners, tools.cvat_attributes(**attributes(shot, a)))
            for a in shot.animals
        ]
        images += tools.cvat_image("".join(boxes), shot.file)
    return read("cvat", tools.cvat(home, images))


def as_labelme(home, survey):
    for shot in survey:
        shapes = [
            tools.RECTANGLE
            | {"points": [a.corners[:2], a.corners[2:]], "attributes": attributes(shot, a)}
            for a in shot.animals
        ]
        tools.labelme((home / shot.file).with_suffix(".json"), *shapes)
    return read("labelme", home)


def as_voc(home, survey):
    form = (
        "<object><name>lynx</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
        "<ymax>{}</ymax></bndbox><attributes><attribute><name>identity</name><value>{}</value>"
        "</attribute></attributes></object>"
    )
    for shot in survey:
        path = home / shot.file
        objects = "".join(
            form.format(a.box[0] + 1, a.box[1] + 1, *a.corners[2:], escape(a.name))
            for a in shot.animals
        )
        text = f"<annotation><filename>{path.name}</filename>{objects}</annotation>"
        write(path.with_suffix(".xml"), text)
    return read("voc", home)


def as_megadetector(home, survey):
    images = []
    for shot in survey:
        found = [{"category": "1", "conf": 0.9, "bbox": a.shares} for a in shot.animals]
        when = f"{shot.time:%Y:%m:%d %H:%M:%S}"
        images.append({"file": shot.file, "datetime": when, "detections": found})
    return read("megadetector", write(home / "found.json", json.dumps({"images": images})))


def as_yolo(home, survey):
    for shot in survey:
        shares = [animal.shares for animal in shot.animals]
        lines = [f"0 {x + w / 2} {y + h / 2} {w} {h}" for x, y, w, h in shares]
        write(home / "labels" / f"{Path(shot.file).stem}.txt", "\n".join(lines))
    return read("yolo", home)


ALL = ("box", "name", "time", "place")
HOLDS = {
    **dict.fromkeys([as_list, as_workbook, as_coco, as_camtrap], ALL),
    **dict.fromkeys([as_addaxai, as_cvat, as_labelme], ALL),
    as_voc: ("box", "name"),
    as_megadetector: ("box", "time"),
    as_yolo: ("box",),
}


@pytest.mark.parametrize("written", HOLDS, ids=lambda writer: writer.__name__)
@settings(max_examples=10)
@given(survey=surveys())
def test_a_survey_reads_back_from_each_format(written, survey):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        for shot in survey:
            photo(home / shot.file)
        listing = written(home, survey)
    assert len(listing.records) == len(each(survey))
    for record, (shot, animal) in zip(listing.records, each(survey), strict=True):
        assert record.source.path == str(home / shot.file)
        time, *place = listing.sightings.get(record.source.path, Sighting())
        found = {"box": record.source.box, "name": record.identity, "time": time, "place": place}
        expected = {"box": animal.box, "name": animal.name, "time": shot.time.isoformat()}
        expected["place"] = [shot.latitude, shot.longitude]
        for part in HOLDS[written]:
            assert found[part] == expected[part]


@settings(max_examples=10)
@given(survey=surveys())
def test_a_survey_reads_back_from_its_photos_tags(survey):
    """Tags hold no boxes, so each photo has its first animal alone."""
    with tempfile.TemporaryDirectory() as folder:
        for number, shot in enumerate(survey):
            fix = {1: "NS"[shot.latitude < 0], 2: (abs(shot.latitude), 0, 0)}
            fix |= {3: "EW"[shot.longitude < 0], 4: (abs(shot.longitude), 0, 0)}
            taken = {TAG.DateTimeOriginal: f"{shot.time:%Y:%m:%d %H:%M:%S}"}
            keywords = xmp(f"Individual|{escape(shot.animals[0].name)}").encode()
            tagged(Path(folder, f"{number}.jpg"), taken, fix, keywords)
        for record, shot in zip(read("folder", folder).records, survey, strict=True):
            assert record.identity == shot.animals[0].name
            sighting = Sighting(shot.time.isoformat(), shot.latitude, shot.longitude)
            assert read_capture_tags(record.source.path).taken == sighting
