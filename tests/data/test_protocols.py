"""CUHK03-NP, PersonX, VehicleID and VERI-Wild, as empty files in their layouts."""

import shutil

import pytest

from reid import UserError
from reid.data import public, vehicle_lists
from reid.data.records import PUBLIC
from reid.doctor.dataset import OFFICIAL_COUNTS
from tests.data.test_layouts import MARKET, labels, splits_of, touch
from tests.helpers import settings_of

VEHICLEID = {
    "train_list.txt": "0000001 5\n0000002 5\n0000003 6\n",
    "test_list_800.txt": "0000011 0\n0000012 0\n0000013 0\n0000014 8\n0000015 8\n",
    "test_list_1600.txt": "0000016 9\n0000017 9\n",
}
WILD = {
    "train_list.txt": "00001/000001\n00001/000002\n",
    "test_3000_query.txt": "00020/000003\n",
    "test_3000.txt": "00020/000004\n00021/000005\n",
    "vehicle_info.txt": "id/image;Camera ID;Time;Model;Type;Color\n"
    + "".join(
        f"{identity:05}/{at:06};{100 + at};2018-03-11 08:30:0{at};Audi;sedan;black\n"
        for at, identity in enumerate([1, 1, 20, 20, 21], 1)
    ),
}
SAVED = {
    "Windows": lambda text: text.replace("/", "\\").replace("\n", " \r\n\r\n").encode("utf-16"),
    "with a mark": lambda text: text.rstrip().encode("utf-8-sig"),
    "tabs": lambda text: text.replace(";" if ";" in text else " ", "\t").encode(),
    "commas": lambda text: text.replace(";" if ";" in text else " ", ",").encode(),
}


def write_lists(home, lists, save=str.encode):
    (home / "train_test_split").mkdir(parents=True, exist_ok=True)
    for name, text in lists.items():
        (home / "train_test_split" / name).write_bytes(save(text))
    return home


def vehicleid(home, **options):
    touch(home, *(f"image/{at:07}.jpg" for at in range(1, 18)))
    return write_lists(home, VEHICLEID, **options)


def wild(home, lists=WILD, **options):
    return write_lists(touch(home, "images/00001/000001.jpg"), lists, **options)


def in_markets_folders(home, *names):
    return touch(home, *(f"{folder}/{name}" for folder in public.MARKET_FOLDERS for name in names))


def cuhk03(home):
    in_markets_folders(home / "detected", "0001_c1_1.png", "0001_c2_6.png")
    in_markets_folders(home / "labeled", "0002_c1_1.png", "0002_c2_6.png")
    return home


def personx(home):
    return in_markets_folders(home, *(f"0000_c{c}s1_000001_00.jpg" for c in (3, 4, 8, 10, 11, 12)))


def test_each_dataset_is_told_from_the_others_under_one_root(tmp_path):
    touch(tmp_path / "Market" / "Market-1501-v15.09.15", *MARKET)
    in_markets_folders(tmp_path / "a" / "b" / "repack", "0000_c15_0000.jpg")
    cuhk03(tmp_path / "cuhk03-np"), personx(tmp_path / "PersonX")
    vehicleid(tmp_path / "VehicleID_V1.0"), wild(tmp_path / "VERI-Wild" / "VERI-Wild")
    expected = {
        "market": ("2", "1"),
        "msmt": ("0", "15"),
        "cuhk03": ("1", "1"),
        "personx": ("0", "10"),  # Its identity 0 is no distractor.
        "vehicleid": ("5", ""),
        "veri_wild": ("1", "101"),
    }
    splits = {name: splits_of(name, tmp_path) for name in expected}
    assert {name: labels(found.train)[0][:2] for name, found in splits.items()} == expected
    problems = {finding.problem for found in splits.values() for finding in found.findings}
    assert problems == {"The gallery has only one identity, so every model scores 100."}
    assert splits["personx"].train[0].time is None  # Though its names are like Market-1501's.
    assert splits_of("cuhk03", tmp_path, "dataset.variant=labeled").query[0].identity == "2"


def test_a_lookalike_is_read_only_where_it_is_named_exactly(tmp_path):
    personx(tmp_path / "PersonX"), cuhk03(tmp_path / "np")
    for read in (public.market, public.msmt):
        with pytest.raises(UserError, match="holds no"):
            read(tmp_path)
    assert "+dataset=personx" in public.market(tmp_path / "PersonX").findings[0].cure
    assert "+dataset=cuhk03" in public.msmt(tmp_path / "np" / "labeled").findings[0].cure
    other = in_markets_folders(tmp_path / "other" / "subset1", "0001_c1s1_00.jpg")
    with pytest.raises(UserError, match=r"holds no PersonX.*cameras 3, 4, 8"):
        public.personx(other.parent)
    assert "not the subset" in public.personx(other).findings[0].problem


def test_cuhk03_needs_its_variants_folder_whole(tmp_path):
    cuhk03(tmp_path)
    with pytest.raises(UserError, match=r"detected/bounding_box_train/.*dataset\.variant"):
        public.cuhk03(tmp_path / "labeled", "detected")
    shutil.rmtree(tmp_path / "labeled" / "query")
    with pytest.raises(UserError, match="no images in query/"):
        public.cuhk03(tmp_path, "labeled")


def test_variants():
    assert set(OFFICIAL_COUNTS) == {
        (name, variant) for name, variants in PUBLIC.items() for variant in variants or [None]
    }
    settings = settings_of("+dataset=veri_wild")
    assert (settings.dataset.variant, settings.model.size) == ("3000", [224, 224])
    with pytest.raises(UserError, match=r"no variant 3000\. Use one of: 800, 1600, 2400"):
        settings_of("+dataset=vehicleid", "dataset.variant=3000")
    with pytest.raises(UserError, match="market has no variants"):
        settings_of("+dataset=market", "dataset.variant=labeled")


def test_vehicleid_has_one_gallery_image_for_each_identity(tmp_path):
    splits = splits_of("vehicleid", vehicleid(tmp_path))
    assert [r.identity for r in splits.gallery] == ["0", "8"] and splits.draws == 10
    assert [r.identity for r in splits.query] == ["0", "0", "8"]
    assert len({r.source for r in splits.query + splits.gallery}) == 5
    assert splits.train[2].source.path == f"{tmp_path}/image/0000003.jpg"
    assert splits_of("vehicleid", tmp_path, "dataset.variant=1600").query[0].identity == "9"


def test_vehicleids_validation_is_not_drawn_and_leaves_the_test_images_alone(tmp_path):
    train = "".join(f"{at:07} {at // 2}\n" for at in range(20, 30))
    write_lists(vehicleid(tmp_path), {"train_list.txt": train})
    splits = splits_of("vehicleid", tmp_path, "dataset.validation=true")
    assert not splits.draws and {r.split for r in splits.query + splits.gallery} == {"train"}


def test_veri_wild_has_cameras_and_times_in_either_release(tmp_path):
    records = vehicle_lists.veri_wild(wild(tmp_path), "3000").records
    assert labels(records)[1:4] == [
        ("1", "102", "", "train"),
        ("20", "103", "", "query"),
        ("20", "104", "", "gallery"),
    ]
    assert records[3].source.path == f"{tmp_path}/images/00020/000004.jpg"
    assert records[3].time - records[0].time == 3

    shutil.rmtree(tmp_path / "train_test_split")
    later = ("train_list_start0.txt", "test_3000_id_query.txt", "test_3000_id.txt")
    lists = {
        new: WILD[old].replace("\n", ".jpg 7 7\n") for new, old in zip(later, WILD, strict=False)
    }
    lists["vehicle_info.txt"] = WILD["vehicle_info.txt"].partition("\n")[2]
    assert vehicle_lists.veri_wild(wild(tmp_path, lists), "3000").records == records


@pytest.mark.parametrize("way", SAVED)
def test_lists_that_were_saved_again_read_alike(tmp_path, way):
    for write, read, size in (
        (vehicleid, vehicle_lists.vehicleid, "800"),
        (wild, vehicle_lists.veri_wild, "3000"),
    ):
        clean = read(write(tmp_path), size)
        assert read(write(tmp_path, save=SAVED[way]), size) == clean


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("test_3000.txt", "00020/000004\n000005\n", r"test_3000.txt, line 2: '000005' is not like"),
        ("test_3000.txt", "\n", "test_3000.txt is empty"),
        ("test_3000.txt", "00020/000009\n", r"no camera number for 1 .* 00020/000009"),
        ("vehicle_info.txt", WILD["vehicle_info.txt"].replace(";103;", ";?;"), "00020/000003"),
        ("vehicle_info.txt", "<html>", "vehicle_info.txt has no line like"),
        ("vehicle_info.txt", None, "has no vehicle_info.txt"),
        ("train_list.txt", None, "has no train_list.txt or train_list_start0.txt"),
        ("test_3000_query.txt", None, r"holds no VERI-Wild.*test_3000_query\.txt"),
    ],
)
def test_a_damaged_list_is_refused(tmp_path, name, text, message):
    lists = {key: value for key, value in (WILD | {name: text}).items() if value is not None}
    with pytest.raises(UserError, match=message):
        vehicle_lists.veri_wild(wild(tmp_path, lists), "3000")


def test_vehicleids_missing_folders_and_repeated_lines(tmp_path):
    with pytest.raises(UserError, match="holds no VehicleID"):
        vehicle_lists.vehicleid(wild(tmp_path / "wild"), "800")
    home = write_lists(tmp_path / "cars", VEHICLEID | {"test_list_1600.txt": "0000016 9\n" * 2})
    with pytest.raises(UserError, match=r"has no test_list_2400\.txt"):
        vehicle_lists.vehicleid(home, "2400")
    with pytest.raises(UserError, match="Unpack the images into image/"):
        vehicle_lists.vehicleid(home, "800")
    listing = vehicle_lists.vehicleid(touch(home, "image/image/0000001.jpg"), "1600")
    assert [r.source.path for r in listing.records[3:]] == [f"{home}/image/image/0000016.jpg"]
    assert "such as line 2" in listing.findings[0].problem
