"""A photo that was saved again is the same photo, and two frames of a burst are two."""

import dataclasses
import logging
import os
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from reid.app import moving
from reid.catalogue import enrolment, resaved
from reid.catalogue.answers import as_answers, take_answers
from reid.catalogue.database import FILE_NAME
from reid.catalogue.merging import merge
from reid.catalogue.opening import answers_in, new_catalogue, read_catalogue
from reid.catalogue.sheet import take_sheet, write_sheet
from reid.cli.grouping import images_in
from reid.cluster.enrolling import enrol, with_the_others
from reid.cluster.pipeline import _listed_names
from reid.constraints.answers import Answer, content_number
from reid.data.fingerprints import Header, Picture
from reid.data.records import Record, Sighting, Source
from reid.retrieval.features import Features
from reid.web.replaced import contents_of
from tests.catalogue.making import group_by

NOON, LATER = "2025:03:01 12:00:00", "2025:03:01 12:00:01"


def scene(seed=0, size=(160, 120), frame=0, noise=2.0, stamp="", mouse=None):
    """The frames of one scene differ in their noise, their stamp and where a small animal is."""
    ground = np.random.default_rng(seed).integers(40, 215, (6, 8, 3), dtype=np.uint8)
    pixels = np.asarray(Image.fromarray(ground).resize(size), float)
    pixels += np.random.default_rng([seed, frame]).normal(0, noise, (*size[::-1], 1))
    if mouse:
        pixels[mouse : mouse + 4, mouse : mouse + 6] -= 30
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    if stamp:
        ImageDraw.Draw(image).rectangle((0, 0, size[0], 15), "black")
        ImageDraw.Draw(image).text((4, 2), stamp, "white")
    return image


def save(path, image, quality=92, taken=None, orientation=1):
    tags = Image.Exif()
    tags.update({0x0112: orientation} | ({0x8769: {0x9003: taken}} if taken else {}))
    image.save(path, quality=quality, exif=tags)
    return path


def save_again(path, copy, quality=75, upright=True):
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file) if upright else file.copy()
    image.save(copy, quality=quality)
    return copy


def read(*files):
    return contents_of([Source.parse(str(file)) for file in files])


def images_of(*files, times=None):
    named = read(*files)
    records = [Record(Source.parse(image.path)) for image in named]
    data = Features.of(records, np.full((len(named), 4), 0.5, np.float32), "model")
    contents = np.array([content_number(image.content) for image in named])
    images = images_in(dataclasses.replace(data, contents=contents))
    images.sightings = {str(path): Sighting(time) for path, time in (times or {}).items()}
    return images


def add(catalogue, *files, times=None):
    return enrol(catalogue, images_of(*files, times=times))


@pytest.fixture
def catalogue():
    return new_catalogue()


@pytest.fixture
def bramble(catalogue, tmp_path):
    """The file of photo 0, which has a time and a name. Photo 1 is another."""
    first = save(tmp_path / "a.jpg", scene(), taken=NOON)
    add(catalogue, first, save(tmp_path / "b.jpg", scene(1)))
    group_by(catalogue, [0, 1])
    ((path, content),) = read(first)
    take_answers(catalogue, [(Answer(path, path, "same", "Bramble", content, content), "x")], "")
    return first


def test_random_photos_are_known_at_any_quality_once_their_originals_are_gone(catalogue, tmp_path):
    rng, originals, copies = np.random.default_rng(0), [], []
    for n in range(20):
        image = scene(n, tuple(rng.integers(24, 300, 2).tolist()), stamp="12:00" * (n % 2))
        originals.append(save(tmp_path / f"{n}.jpg", image, int(rng.integers(70, 96))))
        copies.append(save_again(originals[n], tmp_path / f"c{n}.jpg", int(rng.integers(70, 96))))
    add(catalogue, *originals)
    for original in originals:
        original.unlink()
    assert add(catalogue, *reversed(copies)) == list(range(20))[::-1]


@pytest.mark.parametrize("name", ["a.jpg", "copy.jpg"])
def test_a_copy_keeps_the_name_and_the_time(catalogue, bramble, tmp_path, name, caplog):
    copy = save_again(bramble, tmp_path / name)
    with caplog.at_level(logging.INFO, "reid"):
        assert add(catalogue, copy) == [0]
    photo = catalogue.photo(0)
    assert [(photo.path, photo.content)] == read(copy)
    assert (photo.time, catalogue.group(photo.group_id).name) == ("2025-03-01T12:00:00", "Bramble")
    assert "Recognised 1 photo that" in caplog.text
    assert add(catalogue, save_again(copy, copy, 70)) == [0]


def test_a_copy_beside_its_original_is_no_second_photo(catalogue, bramble, tmp_path):
    copy = save_again(bramble, tmp_path / "copy.jpg")
    for _ in range(2):
        images = images_of(copy, bramble, tmp_path / "b.jpg")
        assert enrol(catalogue, images) == [0, 0, 1]
    assert [os.path.basename(photo.path) for photo in catalogue.photos()] == ["a.jpg", "b.jpg"]
    assert catalogue.photo(0).time == "2025-03-01T12:00:00"
    assert with_the_others(catalogue, images, [0, 0, 1], None)[0].subjects.paths == [
        photo.path for photo in catalogue.photos()
    ]


def test_a_copy_keeps_the_camera_and_the_identity(catalogue, tmp_path):
    def read_as(path, **labels):
        images = images_of(path)
        images.records = [images.records[0]._replace(**labels)]
        photo = catalogue.photo(*enrol(catalogue, images))
        return photo.id, photo.camera, photo.identity

    original = save(tmp_path / "a.jpg", scene())
    read_as(original, camera="ford", identity="Bo")
    copy = save_again(original, tmp_path / "copy.jpg")
    assert read_as(copy) == read_as(copy, camera="exports", identity="x") == (0, "ford", "Bo")


@pytest.mark.parametrize("upright", [True, False])
def test_a_copy_may_have_lost_its_orientation(catalogue, tmp_path, upright):
    original = save(tmp_path / "a.jpg", scene(), orientation=6)
    add(catalogue, original)
    assert add(catalogue, save_again(original, tmp_path / "b.jpg", upright=upright)) == [0]


def test_boxes_are_known_by_their_file_and_their_place_in_it(catalogue, tmp_path):
    original = save(tmp_path / "a.jpg", scene())
    add(catalogue, f"{original}#xywh=3,5,40,30", f"{original}#xywh=70,50,40,30")
    copy = save_again(original, tmp_path / "b.jpg")
    original.unlink()
    boxes = ["70,50,40,30", "3,5,40,30", "3,60,40,30"]
    assert add(catalogue, *(f"{copy}#xywh={box}" for box in boxes)) == [1, 0, 2]


@pytest.mark.parametrize("name", ["a.jpg", "next.jpg"])
@pytest.mark.parametrize("quality", [75, 92])
@pytest.mark.parametrize("change", [{"stamp": "12:00:09"}, {"mouse": 66}, {"frame": 1, "noise": 5}])
def test_the_next_frame_of_a_burst_is_another_photo(catalogue, tmp_path, change, quality, name):
    first = {"stamp": "12:00:08", "mouse": 60}
    add(catalogue, original := save(tmp_path / "a.jpg", scene(**first)))
    original.unlink()
    assert add(catalogue, save(tmp_path / name, scene(**first | change), quality)) == [1]


@pytest.mark.parametrize("change", [{"stamp": "12:00:09"}, {"mouse": 68}])
def test_a_large_frame_is_told_from_the_next_by_its_sketch(catalogue, tmp_path, change):
    first = {"size": (640, 480), "noise": 0, "stamp": "12:00:08", "mouse": 60}
    add(catalogue, original := save(tmp_path / "a.jpg", scene(**first)))
    copy = save_again(original, tmp_path / "copy.jpg")
    assert add(catalogue, save(original, scene(**first | change), 85)) == [1]
    assert add(catalogue, copy) == [0]


def test_a_plain_background_may_shift_as_a_whole(catalogue, tmp_path):
    image = Image.new("RGB", (640, 480), (92, 92, 92))
    image.paste(scene(), (40, 40))
    add(catalogue, original := save(tmp_path / "a.png", image))
    assert add(catalogue, save_again(original, tmp_path / "b.jpg", 70)) == [0]


def test_an_original_that_is_there_shows_what_its_sketch_cannot(catalogue, tmp_path):
    still = np.array(scene(size=(640, 480), noise=0))
    add(catalogue, original := save(tmp_path / "a.jpg", Image.fromarray(still)))
    still[64:72, 64:72] += 3
    faint = save(tmp_path / "b.jpg", Image.fromarray(still), 80)
    assert add(catalogue, faint, save_again(original, tmp_path / "c.jpg", 80)) == [1, 0]


def test_two_times_are_two_photos(catalogue, bramble, tmp_path):
    add(catalogue, save_again(bramble, tmp_path / "without a time.jpg", 80))
    with Image.open(bramble) as image:
        assert add(catalogue, save(tmp_path / "later.jpg", image, 85, taken=LATER)) == [2]
    copy = save_again(tmp_path / "b.jpg", tmp_path / "listed.jpg")
    add(catalogue, tmp_path / "b.jpg", times={tmp_path / "b.jpg": "2025-03-01"})
    assert add(catalogue, copy, times={copy: "2025-03-02"}) == [3]


def test_a_copy_that_fits_two_photos_is_neither_unless_it_has_the_name(catalogue, tmp_path):
    files = [save(tmp_path / f"{n}.jpg", scene(frame=n, noise=0.3), 98) for n in range(2)]
    add(catalogue, *files)
    assert add(catalogue, save_again(files[1], files[1], 70)) == [1]
    other = new_catalogue()
    add(other, files[0], save(files[1], scene(frame=1, noise=0.3), 98))
    assert add(other, save_again(files[1], tmp_path / "copy.jpg", 70)) == [2]


def test_blank_frames_stay_apart(catalogue, tmp_path):
    add(catalogue, save(tmp_path / "a.jpg", Image.new("RGB", (64, 64), (0, 0, 0))))
    assert add(catalogue, save(tmp_path / "b.jpg", Image.new("RGB", (64, 64), (1, 1, 1)), 95)) == [
        1
    ]


def test_a_file_that_was_replaced_lends_its_photo_no_fingerprint(catalogue, tmp_path):
    stale = images_of(path := save(tmp_path / "a.jpg", scene()))
    save(path, scene(1))
    enrol(catalogue, stale)
    assert add(catalogue, path) == [1]


@pytest.mark.parametrize("with_original", [True, False])
def test_photos_of_an_earlier_release_get_fingerprints(catalogue, tmp_path, with_original):
    original = save(tmp_path / "a.jpg", scene())
    enrolment.add(catalogue, read(original))
    files = [save_again(original, tmp_path / "b.jpg"), *[original] * with_original]
    assert set(add(catalogue, *files)) == {0}


def test_old_sheets_answers_and_copies_name_a_photo_as_it_was(catalogue, bramble, tmp_path):
    write_sheet(catalogue, sheet := tmp_path / "old.csv")
    catalogue.database.save_as(tmp_path / FILE_NAME)
    old, other = read(bramble, tmp_path / "b.jpg")
    add(catalogue, save_again(bramble, tmp_path / "copy.jpg"))

    sheet.write_text(sheet.read_text("utf-8").replace(",Bramble,", ",Briar,"), "utf-8")
    take_sheet(catalogue, sheet)
    assert catalogue.group(catalogue.photo(0).group_id).name == "Briar"
    answer = Answer(old.path, other.path, "different", "", old.content, other.content)
    assert take_answers(catalogue, [(answer, "y")], "a file") == []
    colleague = read_catalogue(tmp_path / FILE_NAME)
    merge(catalogue, colleague)
    merge(colleague, catalogue)
    assert len(catalogue.photos()) == len(colleague.photos()) == 2


def test_a_colleague_adopts_the_fingerprints(catalogue, bramble, tmp_path):
    merge(colleague := new_catalogue(), catalogue)
    assert add(colleague, save_again(bramble, bramble)) == [0]


def test_training_finds_the_copies_of_answered_photos(catalogue, bramble, tmp_path):
    def named_for(image):
        catalogue.database.save_as(tmp_path / FILE_NAME)
        (answer,), _ = answers_in([tmp_path / FILE_NAME], [image])
        return answer.a, answer.a_content

    (original,) = read(bramble)
    (unseen,) = read(save_again(bramble, bramble))
    assert named_for(unseen) == unseen
    add(catalogue, bramble)
    assert as_answers(catalogue)[0].a_content == unseen.content
    assert named_for(original) == original
    (stranger,) = read(save(bramble, scene(2)))
    assert named_for(stranger) == unseen


def test_a_file_that_was_saved_again_is_not_replaced(catalogue, bramble, tmp_path):
    now = read(save_again(bramble, bramble), save(tmp_path / "b.jpg", scene(2)))
    files = [(photo, image.content) for photo, image in zip(catalogue.photos(), now, strict=True)]
    assert resaved.replaced_among(catalogue, files) == {1}
    assert [photo.content for photo in catalogue.photos()] == [now[0].content, files[1][0].content]


def test_moved_photos_may_have_been_saved_again(catalogue, bramble, tmp_path, monkeypatch):
    copy = save_again(bramble, tmp_path / "moved.jpg")
    season = SimpleNamespace(
        records=[Record(Source(str(copy)))], splits=SimpleNamespace(sightings={})
    )
    monkeypatch.setattr(moving.sources, "later_season", lambda plan, path: season)
    assert moving.find_again(catalogue, SimpleNamespace(now=None, change=dict), tmp_path) == 1
    assert [(catalogue.photo(0).path, catalogue.photo(0).content)] == read(copy)


def test_a_sketch_stays_as_catalogues_hold_it():
    means = np.arange(48 * 48, dtype=np.float32).reshape(48, 48) % 251
    cells = Picture(384, 384, means, np.zeros(48, np.uint8)).fingerprint(Header("", 0, 0, 0)).cells
    assert (len(cells), cells[:4].tolist()) == (2048, [164.34375, 158, 25, -22.65625])


def test_a_list_does_not_give_its_name_again_to_a_copy(catalogue, bramble):
    def take_list():
        enrol(catalogue, images := images_of(bramble))
        images.subjects.names = ["Bramble"]
        take_answers(catalogue, _listed_names(catalogue, images.subjects), "the list")

    take_list()
    take_answers(catalogue, [(as_answers(catalogue)[0]._replace(name="Briar"), "y")], "a file")
    save_again(bramble, bramble)
    take_list()
    assert catalogue.group(catalogue.photo(0).group_id).name == "Briar"
