import os

import pytest

from reid import UserError
from reid.data import public, walk
from reid.data.folder import read_folder
from reid.data.records import DISTRACTOR, JUNK, Record, Source, track_codes
from reid.data.splits import read_splits
from tests.helpers import settings_of


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def splits_of(name, root, *more):
    return read_splits(settings_of(f"dataset={name}", f"dataset.root={root}", *more).dataset)


def labels(records):
    return [record[1:5] for record in records]


MARKET = [
    *(
        "bounding_box_train/0002_c1s1_000451_03.jpg",
        "query/0001_c2s1_000301_00.jpg.jpg",
        "query/Thumbs.db",
    ),
    *(f"bounding_box_test/{name}_c3s1_000001_00.JPG" for name in ("-1", "0000", "0001", "._0001")),
    "gt_bbox/0001_c1s1_001051_00.jpg",
]
MSMT_LISTS = {
    "train": "0000/0000_045_12_0303morning_0006_2.jpg 0\n",
    "val": "0001/0001_001_03_0303noon_0006_2_ex.jpg 1\n",
    "query": "0000/0000_000_01_0303morning_0015_0.jpg 0\n",
    "gallery": "0000/0000_001_15_0303morning_0016_0.jpg 0\n",
}


def test_market_is_found_in_an_archive_unpacked_twice(tmp_path):
    touch(tmp_path / "Market" / "Market-1501-v15.09.15", *MARKET)
    touch(tmp_path / "Market" / "__MACOSX", *MARKET)
    touch(tmp_path / "repack", *(f"{folder}/0000_c15_0000.jpg" for folder in public.MARKET_FOLDERS))
    assert [r.identity for r in public.market(tmp_path).records] == [
        "2",
        "1",
        JUNK,
        DISTRACTOR,
        "1",
    ]
    assert [r.identity for r in splits_of("market", tmp_path).gallery] == [DISTRACTOR, "1"]
    assert labels(splits_of("msmt", tmp_path).train) == [("0", "15", "", "train")]


@pytest.mark.parametrize("folders", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_msmt_lists_also_after_windows(tmp_path, folders, encoding):
    for name, text in MSMT_LISTS.items():
        text = text if encoding == "utf-8" else text.replace("/", "\\").replace("\n", " \r\n\r\n")
        (tmp_path / f"list_{name}.txt").write_bytes(text.encode(encoding))
    with pytest.raises(UserError, match="Unpack the images beside the lists"):
        public.msmt(tmp_path)
    touch(tmp_path, *(f"{folder}/x" for folder in folders))
    splits = splits_of("msmt", tmp_path)
    assert labels(splits.train) == [("0", "12", "", "train"), ("1", "3", "", "train")]
    assert (
        splits.gallery[0].source.path
        == f"{tmp_path / folders[1]}/{MSMT_LISTS['gallery'].split()[0]}"
    )


def test_veri(tmp_path):
    touch(
        tmp_path / "VeRi", *(f"{folder}/0001_c020_00016450_0.jpg" for folder in public.VERI_FOLDERS)
    )
    assert labels(splits_of("veri", tmp_path).query) == [("1", "20", "", "query")]
    assert settings_of("+dataset=veri").model.size == [224, 224]


def test_two_copies_or_none_are_an_error(tmp_path):
    with pytest.raises(UserError, match=r"holds no Market-1501.*dataset\.root"):
        public.market(tmp_path)
    touch(tmp_path / "a", *MARKET), touch(tmp_path / "b", *MARKET)
    with pytest.raises(UserError, match="one of them"):
        public.market(tmp_path)


def test_camstyle_copies_belong_to_their_original(tmp_path):
    touch(
        tmp_path,
        *MARKET,
        *(f"bounding_box_train_camstyle/0002_c1s1_000451_03_fake_1to{k}.jpg" for k in (2, 3)),
    )
    splits = splits_of("market", tmp_path, "dataset.camstyle=true")
    assert (
        len(splits.copies[splits.train[0].source]) == 2 and not splits_of("market", tmp_path).copies
    )


def test_every_nth_identity_and_a_validation_split_from_training_identities(market):
    def identities(records):
        return sorted({int(record.identity) for record in records})

    mini = splits_of("market", market, "dataset.every=5", "dataset.offset=1")
    assert (identities(mini.train), identities(mini.query)) == ([2, 7, 12], [14])
    tuning = splits_of("market", market, "dataset.every=5", "dataset.validation=true")
    assert (identities(tuning.train), identities(tuning.gallery)) == ([1, 6, 11], [2, 7, 12])
    whole = splits_of("market", market, "dataset.validation=true")
    assert sorted(identities(whole.train) + identities(whole.query)) == list(range(1, 13))


@pytest.mark.parametrize(
    ("names", "first", "note"),
    [
        (["x.png", "y.webp"], ("", "", "", ""), "no identities"),
        (["0007_c2_1.jpg", "0008_c1_1.jpg"], ("7", "2", "", ""), "Market-style"),
        (["0007_c2_1.jpg", "holiday.jpg"], ("", "", "", ""), "Only 1 of 2"),
        (["cam1/a.jpg", "Camera 2/a.jpg"], ("", "2", "", ""), "give the camera"),
        (["anna/a.jpg", "bert/a.jpg"], ("", "", "", ""), "could be identities, cameras or tracks"),
        (["bus/a.jpg", "ferry/a.jpg", "train/a.jpg"], ("", "", "", ""), "dataset.train_alone"),
        (["a.jpg", "b.jpg", "train/a.jpg"], ("", "", "", ""), "dataset.train_alone"),
        (["cover.jpg", "train/a.jpg"], ("", "", "", "train"), "Left out 1"),
        (["train/a.jpg", "test/a.jpg", "other/a.jpg"], ("", "", "", "test"), "Left out 1"),
    ],
)
def test_a_folder_says_what_it_inferred(tmp_path, names, first, note):
    listing = read_folder(touch(tmp_path, *names))
    assert labels(listing.records)[0] == first and note in " ".join(listing.notes)


def test_a_pattern_says_what_is_known(tmp_path):
    touch(tmp_path, "Zoë 猫/site A/t7_1.jpg")
    pattern = r"(?P<identity>[^/]+)/(?P<camera>[^/]+)/t(?P<track>\d{1,3})"
    assert labels(splits_of("folder", tmp_path, f"dataset.pattern={pattern}").train) == [
        ("Zoë 猫", "site A", "7", "")
    ]
    for bad, words in [
        ("(", "no regular expression"),
        ("(?P<name>.)", "named groups"),
        ("(?P<track>q)", "does not match"),
    ]:
        with pytest.raises(UserError, match=words):
            read_folder(tmp_path, bad)


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.jpg", "root/b.jpg", "root/.DS_Store", "root/._b.jpg")
    for link, target in [("linked", "../elsewhere"), ("circle", "."), ("itself", "itself")]:
        os.symlink(target, tmp_path / "root" / link)
    assert walk.image_files(tmp_path / "root") == ["b.jpg", "linked/a.jpg"]


def test_limits_on_depth_and_count(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="32 folders deep"):
        walk.image_files(touch(tmp_path / "deep", "d/" * 34 + "a.jpg"))
    monkeypatch.setattr(walk, "MAX_ROWS", 1)
    with pytest.raises(UserError, match="limit"):
        walk.image_files(touch(tmp_path / "wide", "a.jpg", "b.jpg"))


def test_tracks_restart_in_each_camera():
    records = [
        Record(Source("x"), "", camera, track) for camera, track in ["a1", "b1", "a1", ("a", "")]
    ]
    assert track_codes(records).tolist() == [0, 1, 0, -1]


@pytest.mark.parametrize(
    "source",
    [Source("a#b.jpg"), Source("a.jpg", (1.5, 2, 30, 40)), Source("v.mp4", (0, 0, 9, 9), 12)],
)
def test_a_source_reads_back_from_its_name(source):
    assert Source.parse(str(source)) == source
