"""What a folder of photos says beside its pixels: keywords, sides, and files in the cloud."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from reid import UserError
from reid.app.sources import Season
from reid.data import cloud, photo_tags
from reid.data.records import Listing, Reading, Record, Source
from reid.data.sides import settle_sides, side_codes, side_of
from reid.doctor.dataset import check_dataset
from tests.data.test_boxes import write
from tests.data.tools import dataset, photo, read, said
from tests.helpers import read_csv

PROPERTIES = {
    "lr:hierarchicalSubject": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam:TagsList": "http://www.digikam.org/ns/1.0/",
    "dc:subject": "http://purl.org/dc/elements/1.1/",
}


def xmp(*words, name="lr:hierarchicalSubject"):
    items = "".join(f"<rdf:li>{word}</rdf:li>" for word in words)
    return (
        '<?xpacket begin="\ufeff"?><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:{name.partition(":")[0]}="{PROPERTIES[name]}">'
        f"<{name}><rdf:Bag>{items}</rdf:Bag></{name}></rdf:Description></rdf:RDF>"
        '<?xpacket end="w"?>'
    )


def tagged(path, *words, **options):
    return photo(path, (8, 8), xmp=xmp(*words, **options).encode())


def names(listing):
    return [record.identity for record in listing.records]


def test_names_come_from_keywords_in_files_and_in_sidecars(tmp_path):
    tagged(tmp_path / "a.jpg", "Individual|Zoë", "Species|Lynx", "Flank|L")
    tagged(tmp_path / "b.webp", "Cats/individual/F2/right", name="digiKam:TagsList")
    for name, sidecar in (("c.jpg", "c.jpg.xmp"), ("d.png", "d.xmp")):
        photo(tmp_path / name, (8, 8))
        write(tmp_path / sidecar, xmp("Individuals|females", "Individuals|females|F3"))
    tagged(tmp_path / "e.jpg", "Individual|unknown")
    listing = read("folder", tmp_path)
    assert names(listing) == ["Zoë", "F2", "F3", "F3", ""]
    assert [record.side for record in listing.records[:3]] == ["left", "right", ""]
    assert listing.records[0].details == (("Species", "Lynx"),)
    assert not any(names(read("folder", tmp_path, recognise=False)))
    assert Season.read(dataset("folder", tmp_path, holdout=0)).named == 4


def test_a_name_that_may_be_of_either_animal_is_not_read(tmp_path):
    tagged(tmp_path / "a.jpg", "Individual|F1", "Individual|F2")
    tagged(tmp_path / "b.jpg", "Individual|F1")
    write(tmp_path / "b.jpg.xmp", xmp("Individual|F2"))
    for name in "cd":
        tagged(tmp_path / f"{name}.jpg", "Individual|F1")
    write(tmp_path / "d.xmp", "<damaged")
    rows = "path,x,y,w,h\na.jpg,,,,\nb.jpg,,,,\nc.jpg,0,0,4,4\nc.jpg,4,4,3,3\nd.jpg,,,,"
    listing = read("csv", write(tmp_path / "list.csv", rows))
    assert not any(names(listing))
    assert "3 photo(s) have several names" in said(listing) and "not valid XML" in said(listing)


def test_other_keywords_are_told_of_until_one_is_chosen(tmp_path):
    tagged(tmp_path / "a.jpg", "Luchse|Nord|1")
    tagged(tmp_path / "b.jpg", "Luchse|Süd|1")
    assert "['Luchse']" in said(read("folder", tmp_path))
    assert names(read("folder", tmp_path, keyword="luchse")) == ["Nord/1", "Süd/1"]
    assert names(read("folder", tmp_path, keyword="Luchse|Nord")) == ["1", ""]
    assert "No photo has an XMP keyword under 'Lynx'" in said(
        read("folder", tmp_path, keyword="Lynx")
    )


def test_a_photo_is_opened_again_only_when_it_or_its_sidecar_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(photo_tags, "_LEAST_CACHED", 1)
    root, cache = tmp_path / "photos", str(tmp_path / "cache")
    photo(root / "a.jpg", (8, 8))
    tagged(root / "b.jpg", "Individual|F2")
    read("folder", root, cache=cache)
    with monkeypatch.context() as patch:
        patch.setattr(photo_tags, "read_metadata", pytest.fail)
        assert names(read("folder", root, cache=cache)) == ["", "F2"]
    for name in ("F1", "F10"):
        write(root / "a.xmp", xmp(f"Individual|{name}"))
        assert names(read("folder", root, cache=cache)) == [name, "F2"]


def test_the_id_of_a_station_names_no_individual(tmp_path):
    tagged(tmp_path / "a.jpg", "Station|ID|S3", "Species|Name|Lynx")
    tagged(tmp_path / "b.jpg", "ID|7")
    assert names(read("folder", tmp_path)) == ["", "7"]
    tagged(tmp_path / "c.jpg", "Station|ID|S3", "Name|Ann", "Individual|F12")
    assert names(read("folder", tmp_path)) == ["", "", "F12"]


def test_keywords_give_sides_where_nobody_is_named(tmp_path):
    for name, keyword in zip("abc", ("Side|left", "Flank|R", "Road|Side|north"), strict=True):
        tagged(tmp_path / f"{name}.jpg", keyword)
    assert [record.side for record in read("folder", tmp_path).records] == ["left", "right", ""]


@pytest.mark.parametrize(
    ("texts", "sides", "warns"),
    [
        (["A", "B"], ["a", "b"], True),
        (["L", "R", "B"], ["left", "right", ""], False),
        (["front left", "frontleft", "Left-Front"], ["frontleft"] * 3, False),
        (["Lft", "left (partial)"], ["left"] * 2, False),
        (["left", "leftt"], ["left", "leftt"], True),
        ([str(angle) for angle in range(0, 360, 12)], [""] * 30, False),
        (["L", *(f"hill {at}" for at in range(30))], ["left"] + [""] * 30, True),
    ],
)
def test_a_column_of_sides(texts, sides, warns):
    listing = Listing([Record(Source("a.jpg"), side=text) for text in texts])
    settle_sides(listing, Reading())
    assert [record.side for record in listing.records] == sides
    assert bool(listing.findings) == warns
    assert (side_codes(sides) is None) == (len(set(sides) - {""}) < 2)


def test_names_that_only_look_like_markets_are_nobodys_word(tmp_path):
    photo(tmp_path / "0002_c1s1_000451_03.jpg", (8, 8))
    assert Season.read(dataset("folder", tmp_path)).named == 0
    assert Season.read(dataset("folder", tmp_path, pattern=r"(?P<identity>\d+)_c")).named == 1


@pytest.mark.parametrize(
    ("side", "spellings"),
    [
        ("left", ["L", "l.", "Left", "left flank", "LEFT_SIDE", "left-hand side", "links"]),
        ("right", ["R", "Right ", "flank right", "RHS"]),
        ("front", ["Front", "frontal view"]),
        ("frontleft", ["frontleft"]),
        ("", ["", "?", "unknown", "N/A", "both", "Both sides", "L+R", "left/right", "1.57"]),
    ],
)
def test_sides_are_spelled_alike(side, spellings):
    assert set(map(side_of, spellings)) == {side}


def test_a_pattern_gives_sides_which_are_counted(tmp_path):
    for name in ("a_L", "b_left", "c_R", "d_both"):
        photo(tmp_path / f"{name}.jpg", (8, 8))
    listing = read("folder", tmp_path, pattern=r"_(?P<side>\w+)\.jpg")
    assert [record.side for record in listing.records] == ["left", "left", "right", ""]
    assert "left 2, right 1, not known 1" in said(listing)
    ignoring = read("folder", tmp_path, pattern=r"_(?P<side>\w+)\.jpg", ignore=["side"])
    assert not any(record.side for record in ignoring.records)


def test_iclouds_stubs_are_counted_and_named(tmp_path):
    root = tmp_path / "photos"
    write(root / "may" / ".b.JPG.icloud", "stub")
    for name, path in (("folder", root), ("csv", write(tmp_path / "l.csv", "photos/may/b.JPG"))):
        with pytest.raises(UserError, match=r"1 file\(s\) are only in iCloud.*may/b\.JPG"):
            read(name, path)
    photo(root / "a.jpg", (8, 8))
    listed = write(tmp_path / "l.csv", "photos/a.jpg\nphotos/may/b.JPG")
    for name, path in (("folder", root), ("csv", listed)):
        config = dataset(name, path, cache=str(tmp_path / "cache"))
        facts, findings = check_dataset(config, (8, 8), tmp_path / "out")
        assert facts["in_cloud"] == 1 and "only in iCloud" in findings[0].problem
        assert read_csv(tmp_path / "out" / "in_cloud.csv") == [{"path": f"{root}/may/b.JPG"}]
    assert "only in the cloud" in read_csv(tmp_path / "out" / "unreadable.csv")[0]["problem"]


@pytest.mark.parametrize("flags", [{"st_flags": 0x40000000}, {"st_file_attributes": 0x400020}])
def test_files_that_are_downloaded_on_demand_are_counted(tmp_path, monkeypatch, flags):
    def stat(path):
        return SimpleNamespace(**flags) if Path(path).name == "b.jpg" else os.stat(path)

    monkeypatch.setattr(cloud, "os", SimpleNamespace(stat=stat, path=os.path))
    paths = [photo(tmp_path / name, (8, 8)) for name in ("a.jpg", "b.jpg")]
    listing = read("folder", tmp_path)
    assert len(listing.records) == 2
    assert f"1 file(s) are only in the cloud: {paths[1]}." in said(listing)


def test_rounded_tags_are_refused_in_keywords_too(tmp_path):
    tagged(tmp_path / "a.jpg", "Individual|9.85E+14")
    with pytest.raises(UserError, match=r"9\.85E\+14"):
        read("folder", tmp_path)
    tagged(tmp_path / "a.jpg", "Individual|985112000000000")
    tagged(tmp_path / "b.jpg", "Individual|unknown")
    with pytest.raises(UserError, match=r"rounded.*dataset\.unknown=\['unknown'\]"):
        read("folder", tmp_path)
    assert names(read("folder", tmp_path, unknown=["unknown"])) == ["985112000000000", ""]
