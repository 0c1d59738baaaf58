"""What paths and lists mean, and what is said of all that is left out or looks wrong."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reid import UserError
from reid.data.decode import decode
from reid.data.folder import PatternMismatch, read_folder
from reid.data.records import Reading, Record, Source, track_codes
from reid.data.spreadsheet import read_spreadsheet
from reid.support.sheets import write_csv
from tests.data.test_layouts import MARKET, labels, splits_of, touch

LAST_FOLDER = r"(?P<identity>[^/]+)/[^/]+$"


def cameras(root, names, pattern=None, **reading):
    records = read_folder(touch(root, *names), pattern, Reading(**reading)).records
    return [record.camera for record in records]


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        (["east/cam1/a.jpg", "west/cam1/a.jpg"], None, ["east/1", "west/1"]),
        (["east/cam1/a.jpg", "west/cam2/a.jpg"], None, ["1", "2"]),
        (["test/cam1/a.jpg", "train/cam1/a.jpg"], None, ["1", "1"]),
        (["ann/cam1/a.jpg", "bo/cam1/a.jpg"], r"(?P<identity>[^/]+)/cam", ["1", "1"]),
        (["07/7_k1.jpg", "08/8_k1.jpg"], r"(?P<identity>\d)_k(?P<camera>\d)", ["1", "1"]),
        (["east/k1.jpg", "west/k1.jpg"], r"k(?P<camera>\d)", ["east/1", "west/1"]),
        (["cam_a/p1/a.jpg", "camB/p1/a.jpg"], LAST_FOLDER, ["B", "a"]),
        (["camel/a.jpg", "campus/a.jpg", "cameras/a.jpg", "CAMP/a.jpg"], None, [""] * 4),
        (["x/0001_c2s1_1.jpg"], r"(?P<track>x)", ["2"]),
    ],
)
def test_which_folders_are_cameras(tmp_path, names, pattern, expected):
    assert cameras(tmp_path, names, pattern) == expected


def test_the_user_can_say_that_names_hold_everywhere(tmp_path):
    assert cameras(tmp_path, ["may/cam1/a.jpg", "june/cam1/a.jpg"], scoped=False) == ["1", "1"]


def test_a_pattern_that_does_not_match_has_an_error_of_its_own(tmp_path):
    with pytest.raises(PatternMismatch, match=r"does not match a\.jpg"):
        cameras(tmp_path, ["a.jpg"], LAST_FOLDER)


def test_track_numbers_restart_in_each_folder(tmp_path):
    touch(tmp_path, *(f"{who}/{who}C1T1F{frame}.jpg" for who in "123" for frame in "12"))
    records = read_folder(tmp_path, r"(?P<identity>\d)C(?P<camera>\d)T(?P<track>\d)").records
    assert track_codes(records).tolist() == [0, 0, 1, 1, 2, 2]
    assert {record.camera for record in records} == {"1"}


def test_the_innermost_split_decides_unless_it_is_a_name(tmp_path):
    touch(tmp_path, "test/gallery/Bo/a.jpg", "test/query/Bo/a.jpg", "train/Val/a.jpg")
    found = read_folder(tmp_path, LAST_FOLDER).records
    assert [record.split for record in found] == ["gallery", "query", "train"]


def test_files_that_are_passed_over_are_counted_and_named(tmp_path, messages):
    touch(tmp_path, "a.jpg", "b.CR2", "c.CR2", "d.HEIC", "e.mp4", "notes.docx", "Thumbs.db")
    assert len(splits_of("folder", tmp_path).train) == 1
    for words in ("2 .CR2 file(s)", "1 .HEIC file(s)", "+dataset=mot", "notes.docx"):
        assert words in messages.text
    assert "Thumbs" not in messages.text


@pytest.mark.parametrize("suffix", ["HEIC", "avif"])
def test_phone_photos_are_read(tmp_path, suffix):
    if suffix == "HEIC":
        pytest.importorskip("pillow_heif")
    Image.new("RGB", (64, 64), (200, 40, 40)).save(tmp_path / f"a.{suffix}")
    (record,) = read_folder(tmp_path).records
    (chunk,) = decode([record.source], (4, 4))
    np.testing.assert_allclose(chunk.pixels[0, 0, 0], (200, 40, 40), atol=6)


def test_the_folder_of_a_public_dataset_is_named(tmp_path, messages):
    splits_of("market", touch(tmp_path / "deep" / "er", *MARKET).parents[1])
    assert f"read from {tmp_path / 'deep' / 'er'}" in messages.text


def test_a_validation_folder_of_single_images_gives_way_to_held_out_identities(tmp_path, messages):
    names = [f"{'train' if n else 'val'}/{who}/{n}.jpg" for who in "abcdef" for n in range(3)]
    splits = splits_of("folder", touch(tmp_path, *names), f"dataset.pattern={LAST_FOLDER}")
    assert not {r.identity for r in splits.train} & {r.identity for r in splits.gallery}
    assert len(splits.gallery) == 4 and "6 images of the validation split" in messages.text
    touch(tmp_path, "val/a/9.jpg")
    splits_of("folder", tmp_path, f"dataset.pattern={LAST_FOLDER}")
    assert "have the name of a training identity" in messages.text


@pytest.fixture
def listed(tmp_path):
    def listed(text, *settings):
        touch(tmp_path, "a.jpg").joinpath("list.csv").write_text(text, "utf-8")
        return splits_of("csv", tmp_path / "list.csv", *settings)

    return listed


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("path,width,height,xmin,ymin,xmax,ymax\na.jpg,320,240,5,6,25,46", []),
        ("path,x1,y1,x2,y2\na.jpg,5,6,25,46", []),
        ("path,l,top,r,bottom\na.jpg,5,6,25,46", ["dataset.columns={left:l,right:r}"]),
        ("path,bbox\na.jpg,5 6 25 46", ["dataset.corners=true"]),
        ('path\n"a.jpg#xywh=5,6,20,40"', []),
    ],
)
def test_boxes_as_corners(listed, text, settings):
    assert listed(text, *settings).train[0].source.box == (5, 6, 20, 40)


def test_a_list_with_its_own_folder_suffix_and_splits(listed, tmp_path):
    touch(tmp_path, "pictures/b.png")
    text = "path,split,track\nb,Fit,x"
    with pytest.raises(UserError, match=r"dataset.splits=\{Fit:train\}.*dataset.ignore"):
        listed(text)
    with pytest.raises(UserError, match=r"dataset.image_folder.*dataset.suffix"):
        listed(text, "dataset.ignore=[split]")
    place = f"dataset.image_folder={tmp_path / 'pictures'}", "dataset.suffix=png"
    (record,) = listed(text, *place, "dataset.splits={fit:train}", "dataset.ignore=[Track]").train
    assert record == Record(Source(f"{tmp_path}/pictures/b.png"), split="train")


@pytest.mark.parametrize("word", ["unknown", "Unknown male", "?", "N/A", "new_whale", "unbekannt"])
def test_a_word_for_not_known_is_no_individual(listed, word):
    splits = listed(f"path,identity,track\na.jpg,{word},1\nb.jpg,Bo,1\nc.jpg,-1,")
    assert [r[0] for r in labels(splits.train)] == ["", "Bo", ""] and not splits.findings


def test_a_numbered_unknown_is_an_individual(listed):
    assert [r[0] for r in labels(listed("path,identity\na.jpg,Unknown_017").train)] == [
        "Unknown_017"
    ]


def test_given_words_replace_the_usual_ones_and_mixed_tracks_get_a_warning(listed):
    splits = listed("path,identity,track\na.jpg,Nan,1\nb.jpg,Bo,1\nc.jpg,x,", "dataset.unknown=[x]")
    assert [r[0] for r in labels(splits.train)] == ["Nan", "Bo", ""]
    assert ["span several identities" in finding.problem for finding in splits.findings] == [True]


@pytest.mark.parametrize("other", ["big ann", "Big  Ann", "Big_Ann", "Big Ann.", "Ｂig Ann"])
def test_two_spellings_of_a_name_stay_apart_with_a_warning(listed, other):
    splits = listed(f"path,identity\na.jpg,Big Ann\nb.jpg,{other}\nc.jpg,Bo")
    assert [r[0] for r in labels(splits.train)] == ["Big Ann", other, "Bo"]
    assert [f"'Big Ann' and {other!r}" in finding.problem for finding in splits.findings] == [True]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ('a.jpg,x\nb.jpg,"5 inch\nc.jpg,y\n', 3),
        ('a.jpg,x\nb.jpg,"last', 3),
        ('a.jpg,"one\nb.jpg,x\nc.jpg,"two\n', 2),
        ('a.jpg,"one\nb.jpg,two"\n', 2),
    ],
)
def test_an_open_quote_in_any_column_names_its_line(listed, rows, line):
    with pytest.raises(UserError, match=f"line {line} has a quotation mark"):
        listed("path,notes\n" + rows)


def test_a_note_of_several_lines_is_fine(listed):
    assert len(listed('path,notes\na.jpg,"limps,\nleft leg, old"\nb.jpg,"Big" one\n').train) == 2


@given(
    st.lists(
        st.builds(
            Source,
            st.sampled_from(["/a b/é.jpg", "/x#y.png"]),
            st.none() | st.tuples(*[st.integers(2, 9999).map(lambda n: n / 2 + 1)] * 4),
            st.none() | st.integers(1, 10**6),
            st.sampled_from([0, 28.65]),
        ),
        min_size=1,
    )
)
def test_our_own_lists_read_back(tmp_path_factory, sources):
    file = tmp_path_factory.getbasetemp() / "clusters.csv"
    write_csv(file, ["path", "cluster"], [(str(s), at - 1) for at, s in enumerate(sources)])
    records = read_spreadsheet(file, {"identity": "cluster"}).records
    assert [record.source for record in records] == sources
    assert [record.identity for record in records] == ["", *map(str, range(len(sources) - 1))]
