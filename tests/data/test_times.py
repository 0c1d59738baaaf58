"""When each image was taken, from every source that can tell."""

from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import ExifTags, Image

from reid.data import photo_tags, times
from reid.data.images import training_images
from reid.data.listing import read_listing
from reid.data.public import times_in_names
from reid.data.splits import read_splits
from reid.data.video import frame_rate
from reid.retrieval.embedding import list_images
from tests import helpers
from tests.data.test_boxes import video

MORNING = datetime(2025, 3, 1, 8, 30, tzinfo=UTC).timestamp()


def photo(path, taken=None, shade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = Image.Exif()
    if taken:
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    Image.new("L", (16, 16), shade).save(path, exif=tags.tobytes())
    return path


def dataset(name, root):
    return helpers.settings_of(f"+dataset={name}", f"dataset.root={root}").dataset


def times_at(path, **reading):
    return [record.time for record in list_images(path, **reading)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["0002_c1s1_000451_03.jpg", "-1_c2s3_000010_00.jpg.jpg"], [451, 163_691 + 164_727 + 10]),
        ([f"0002_{clip}_000451_03.jpg" for clip in ("c9s1", "c1s1", "c2s4")], [451, 451, None]),
        (["0001_c001_00016450_0.jpg"] * 2 + ["cover.jpg"], [16_450, 16_450, None]),
        (["0001_c001_00016450_0.jpg", "0002_c1s1_000451_03.jpg"], []),
        (["0000_c1_0000.jpg"], []),
    ],
)
def test_names_give_times_if_most_are_of_one_dataset(names, expected):
    assert times_in_names(names) == expected


def test_the_recordings_of_msmt_lie_far_apart():
    ends = ["0303morning_0006_2", "0303morning_0306_0_ex", "0303noon_0006_2", "0114noon_0006_2"]
    first, later, noon, january = times_in_names([f"0000_045_12_{end}.jpg" for end in ends])
    assert later - first == 300 and min(noon - later, first - january) > 90_000


def test_an_image_has_one_time_however_it_is_read(tmp_path):
    names = ["bounding_box_train/0001_c1s2_000007_00", "bounding_box_train/0002_c1s1_000009_00"]
    names += ["query/0003_c1s2_000008_00", "bounding_box_test/0003_c2s1_000001_00"]
    files = [photo(tmp_path / f"{name}.jpg", shade=50 * at) for at, name in enumerate(names)]
    config = dataset("market", tmp_path)
    splits = read_splits(config)
    assert [splits.query[0].time] == times_at(tmp_path / "query") == times_at(files[2]) == [72_689]
    images = training_images(splits, (16, 16), config)
    found = {source.path: time for source, time in zip(images.sources, images.times, strict=True)}
    assert found == {str(files[0]): 72_688, str(files[1]): 9} and images.times.dtype == np.float64


@pytest.mark.parametrize(
    ("cells", "expected", "unread"),
    [
        (["2025-03-01 8:30 AM", "2025-03-01T09:30:01+01:00"], [MORNING, MORNING + 1], 0),
        (["20250301083000", "2025-03-01_08-30-02", "n/a"], [MORNING, MORNING + 2, None], 0),
        (["12.5", "0", "20250301", "", "-1"], [12.5, 0, 20_250_301, None, None], 0),
        (["2025-03-01 08:30", "2025-03-01 08:30", "7"], [MORNING, MORNING, None], 1),
        (["31/02/2025", "08:30", "inf"], [None] * 3, 3),
    ],
)
def test_a_list_gives_dates_or_numbers_and_counts_the_rest(tmp_path, cells, expected, unread):
    photo(tmp_path / "a.jpg")
    (tmp_path / "list.csv").write_text("path,time\n" + "".join(f"a.jpg,{c}\n" for c in cells))
    listing = read_listing(dataset("csv", tmp_path / "list.csv"))
    assert [record.time for record in listing.records] == expected
    assert len(listing.findings) == bool(unread)
    assert all(f"{unread} image(s)" in finding.problem for finding in listing.findings)


def test_a_pattern_outranks_exif_and_is_not_mixed_with_it(tmp_path):
    for name in ("a_12.jpg", "b_.png"):
        photo(tmp_path / name, "2025:03:01 08:30:00")
    assert times_at(tmp_path) == [MORNING, MORNING]
    assert times_at(tmp_path, pattern=r"_(?P<time>\d*)") == [12, None]


def test_only_new_and_changed_photos_are_opened_for_their_times(tmp_path, monkeypatch):
    opened, read = [], photo_tags._read
    monkeypatch.setattr(photo_tags, "_read", lambda *files: opened.append(files[0]) or read(*files))
    monkeypatch.setattr(photo_tags, "_LEAST_CACHED", 1)
    photo(tmp_path / "a.jpg", "2025:03:01 08:30:00")
    photo(tmp_path / "b.jpg")
    assert times_at(tmp_path) == times_at(tmp_path) == [MORNING, None] and len(opened) == 2
    changed = photo(tmp_path / "b.jpg", "2025:03:01 08:30:05")
    assert times_at(tmp_path) == [MORNING, MORNING + 5] and opened[2:] == [str(changed)]


def test_clips_lie_far_apart_and_keep_their_times_when_read_alone(tmp_path):
    for shade, clip in enumerate("ab"):
        for frame in (1, 2, 3):
            photo(tmp_path / clip / f"{frame}.bmp", shade=shade)
        (tmp_path / f"{clip}.txt").write_text("1,1,9,9,4,4,1\n3,2,9,9,4,4,1\n")
    found = times_at(tmp_path, format="mot")
    assert found[1] - found[0] == 2 and abs(found[2] - found[0]) >= times.CLIP_SPACING
    assert times_at(tmp_path / "b", format="mot") == found[2:]


def test_a_video_gives_seconds_whichever_list_cuts_it(tmp_path):
    video(tmp_path / "gate.mp4")
    (tmp_path / "gate.txt").write_text("1,1,9,9,4,4,1\n3,2,9,9,4,4,1\n")
    (tmp_path / "list.csv").write_text("path\ngate.mp4#frame=1\ngate.mp4#frame=3\n")
    first, third = times_at(tmp_path / "gate.mp4")
    assert third - first == pytest.approx(2 / frame_rate(f"{tmp_path}/gate.mp4"), abs=1e-3)
    assert times_at(tmp_path / "list.csv") == pytest.approx([first, third], rel=0, abs=1e-3)


def test_a_clock_that_was_corrected_in_a_sidecar_counts(tmp_path):
    path = str(photo(tmp_path / "a.jpg", "2025:03:01 08:30:00"))
    stamps = {photo_tags.stamp_of_tags(path)}
    for stated, seconds in (("2025-03-01", MORNING), ("2025-03-01T09:30:00", MORNING + 3600)):
        (tmp_path / "a.xmp").write_text(
            '<RDF xmlns:e="http://ns.adobe.com/exif/1.0/">'
            f'<Description e:DateTimeOriginal="{stated}"/></RDF>'
        )
        assert times_at(tmp_path) == [seconds]
        stamps.add(photo_tags.stamp_of_tags(path))
    assert len(stamps) == 3
