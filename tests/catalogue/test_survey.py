"""From times, places and deployments to the files that an ecologist publishes from."""

import csv
import math
from types import SimpleNamespace

import numpy as np
import pytest

from reid.app import exports
from reid.catalogue import survey
from reid.catalogue.effort import deployments_of, keep_deployments
from reid.catalogue.history import history_of
from reid.catalogue.history_files import metres_from
from reid.catalogue.local_days import keep_time_zone
from reid.catalogue.merging import merge
from reid.catalogue.opening import new_catalogue
from reid.catalogue.settings import keep_settings
from reid.cli.grouping import images_in
from reid.cluster.enrolling import enrol
from reid.data.records import Deployment, Record, Sighting, Source
from reid.data.sightings import UNREAD
from reid.retrieval.features import Features
from reid.support.errors import UserError
from reid.web import views
from tests.data.test_capture_tags import FIX, ISO, TAG, TAKEN, tagged


def images_of(records, sightings=()):
    data = Features.of(records, np.ones((len(records), 1), np.float32), "model")
    images = images_in(Features(**vars(data) | {"contents": np.arange(len(records)) + 1}))
    images.records = records
    images.sightings = {r.source.path: one for r, one in zip(records, sightings, strict=False)}
    return images


def seen(*sightings, cameras=None, deployments=(), details=()):
    """A catalogue of one individual."""
    records = [
        Record(Source(f"/photos/{at}.jpg"), camera=camera, details=details)
        for at, camera in enumerate(cameras or [""] * len(sightings))
    ]
    sightings = [Sighting(one) if isinstance(one, str) else one for one in sightings]
    catalogue, images = new_catalogue(), images_of(records, sightings)
    images.deployments = list(deployments)
    catalogue.propose(dict.fromkeys(enrol(catalogue, images), "g"))
    return catalogue


def table(catalogue, name, occasion="day"):
    text = exports.survey_file(catalogue, name, occasion).decode("utf-8-sig")
    return list(csv.DictReader(text.splitlines()))


def history(catalogue, occasion="day"):
    found = history_of(catalogue, occasion, catalogue.photos())
    return dict(zip(found.occasions.names, found.row((0, "")), strict=True))


def days_seen(catalogue):
    return [day for day, cell in history(catalogue).items() if cell]


def remarks(catalogue):
    return " ".join(exports.survey_offer(catalogue)["remarks"])


def test_every_occasion_has_a_column():
    catalogue = seen("2024-12-30T08:00:00", "2025-02-01")
    assert list(history(catalogue).values()) == [1, *[0] * 32, 1]
    (row,) = table(catalogue, survey.CAPTURES, "month")
    assert row == {"individual": "0", "name": "", "2024-12": "1", "2025-01": "0", "2025-02": "1"}
    assert history(catalogue, "year") == {"2024": 1, "2025": 1}
    lines = exports.survey_file(catalogue, "captures.inp", "month").decode().splitlines()
    assert lines[1:] == ["/* 0 */ 101 1;"] and "2024-12 to 2025-02" in lines[0]


def test_a_date_far_from_all_others_is_named_and_adds_no_columns():
    for wrong in ("1970-01-02", "2020-01-01", "2052-03-01"):
        catalogue = seen(wrong, *["2025-03-01"] * 11)
        assert history(catalogue) == {"2025-03-01": 1}
        assert f"1 photo, such as /photos/0.jpg of {wrong}" in remarks(catalogue)
        assert len(history(catalogue, "year")) == (6 if wrong == "2020-01-01" else 1)
        summary = exports.summary_of(catalogue, {}, "day")
        assert (summary["captures"]["proposed"], summary["captures"]["left_out_far_off"]) == (11, 1)
        assert wrong in summary["warnings"][0]
        assert "and 11 of the first" in exports.account_at(catalogue, catalogue.revision)
        assert wrong in exports.summary_of(catalogue, {}, "year")["warnings"][0]
    assert days_seen(seen("2020-01-01", "2025-03-01")) == ["2020-01-01", "2025-03-01"]


def test_a_small_season_in_its_own_deployment_is_kept():
    days = ["2021-03-01", *["2025-03-01"] * 11]
    spans = [Deployment("a", day, day) for day in days[:2]]
    catalogue = seen(*days, cameras="a" * 12, deployments=spans)
    assert days_seen(catalogue) == days[:2] and "years" not in remarks(catalogue)
    assert days_seen(seen(*days, cameras="b" + "a" * 11, deployments=spans)) == days[1:2]


def test_an_unchecked_folder_pushes_no_season_out():
    catalogue = seen("2021-03-01")
    later = [Record(Source(f"/photos/{at}.jpg")) for at in range(20)]
    ids = enrol(catalogue, images_of(later, [Sighting(), *[Sighting("2025-03-01")] * 19]))
    catalogue.propose(dict.fromkeys(ids, "g"))
    assert history(catalogue) == {"2021-03-01": 1}


def test_a_page_shows_the_day_that_the_history_counts():
    catalogue = seen("2025-03-05T06:00:00+10:00", "2025-03-04T20:00:01+00:00")
    assert [one["day"] for one in views.with_days(catalogue, [catalogue.photo(1)])] == [
        "2025-03-05"
    ]


def test_occasions_are_local_days():
    for other in ("2025-03-04T20:00:01+00:00", "2025-03-04T15:00:01-05:00", "2025-03-05T06:00:01"):
        assert days_seen(seen("2025-03-05T06:00:00+10:00", other)) == ["2025-03-05"]
    winter_and_summer = seen("2025-01-01T23:30:00+00:00", "2025-07-01T00:30:00+01:00")
    assert days_seen(winter_and_summer) == ["2025-01-01", "2025-07-01"]

    only_utc = seen(Sighting("2025-03-04T20:00:00+00:00", -27.5, 150))
    assert days_seen(only_utc) == ["2025-03-05"] and "UTC+10:00" in remarks(only_utc)
    keep_time_zone(only_utc, "Africa/Nairobi")
    assert days_seen(only_utc) == ["2025-03-04"] and not remarks(only_utc)
    assert table(only_utc, survey.SIGHTINGS)[0]["time"] == "2025-03-04T23:00:00+03:00"


def test_idle_days_and_the_files_for_secr():
    catalogue = seen(
        *("2025-03-02T08:00:00", "2025-03-02T09:00:00", "2025-03-05", "2025-03-03"),
        cameras=["the ford"] * 4,
        deployments=[
            Deployment("the ford", "2025-03-01", "2025-03-02", 0, 36),
            Deployment("the ford", "2025-03-05", "2025-03-05", 0.01, 36),
            Deployment("#hill", "2025-03-02T12:00:00+03:00", "2025-03-04T00:00:00+03:00", 0, 36.01),
        ],
    )
    assert list(history(catalogue).values()) == [0, 1, 1, 0, 1]
    effort = [list(row.values()) for row in table(catalogue, survey.EFFORT)]
    assert effort == [["#hill", *"01100"], ["the ford", *"11001"]]

    def lines(name, occasion="day"):
        text = exports.survey_file(catalogue, name, occasion).decode()
        return [line for line in text.splitlines() if not line.startswith("#")]

    assert lines("secr_traps.txt") == [
        "hill 1113.2 0.0 0 1 1 0 0",
        "the_ford 0.0 0.0 1 1 0 0 0",
        "the_ford_2 0.0 1105.7 0 0 0 0 1",
    ]
    assert [line.split()[3:] for line in lines("secr_traps.txt", "month")] == [["2"], ["2"], ["1"]]
    assert lines("secr_captures.txt") == ["survey 0 2 the_ford", "survey 0 5 the_ford_2"]
    assert "No deployment covers 1 photo" in remarks(catalogue)
    assert "No camera ran on 1 occasion" in remarks(catalogue)


def test_metres_are_right_far_north_and_across_the_date_line():
    # On WGS 84 at 60°, a degree is 55,800 m to the east and 111,412 m to the north.
    assert math.hypot(*metres_from((60, 179.95), (60, -179.95))) == pytest.approx(5580, abs=0.5)
    assert metres_from((60, 10), (60.1, 10)) == pytest.approx((0, 11_141.2), abs=0.5)


def test_a_file_with_nothing_to_say_is_refused_and_not_left_behind(tmp_path):
    catalogue = seen("2025-03-01")
    with pytest.raises(UserError, match="places are known"):
        exports.survey_file(catalogue, "secr_traps.txt", "day")
    (tmp_path / survey.EFFORT).write_text("stale")
    survey.write_survey(catalogue, tmp_path, "day")
    assert not (tmp_path / survey.EFFORT).exists()


def test_a_corrected_deployment_replaces_the_old_and_a_later_one_joins_it():
    catalogue = seen("2025-03-02", deployments=[Deployment("a", "2025-02-01", "2025-03-09")])
    corrected = Deployment("a", "2025-03-01", "2025-03-09")
    later = Deployment("a", "2025-03-09", "2025-04-01")
    keep_deployments(catalogue, [corrected])
    keep_deployments(catalogue, [later])
    assert deployments_of(catalogue) == [corrected, later]


def test_a_file_that_is_read_again_replaces_its_deployments():
    catalogue = seen("2025-03-02", "2024-03-02", cameras=["a", "2024/a"])
    right, earlier, elsewhere = (
        Deployment(c, "2025-03-01", "2025-03-09") for c in ("a", "2024/a", "b")
    )
    mistyped = [Deployment("a", "2052-03-01", "2052-03-09"), right._replace(camera="aa")]
    keep_deployments(catalogue, [elsewhere], "other.csv")
    keep_deployments(catalogue, [*mistyped, earlier], "cameras.csv")
    keep_deployments(catalogue, [right], "cameras.csv", cameras=["a"])
    assert deployments_of(catalogue) == [earlier, right, elsewhere]


def test_a_merge_brings_settings_and_no_deployment_that_was_corrected():
    wrong, other = (Deployment(camera, "2025-02-01", "2025-03-09") for camera in "ab")
    theirs, ours = seen("2025-03-02", deployments=[wrong, other]), new_catalogue()
    keep_settings(theirs, SimpleNamespace(time_zone="+03:00", boxes_apart=False))
    corrected = wrong._replace(start="2025-03-01")
    keep_deployments(ours, [corrected])
    merge(ours, theirs)
    assert deployments_of(ours) == [corrected, other]
    assert [ours.database.fact(name) for name in ("time_zone", "boxes_apart")] == ["+03:00", False]


def test_a_list_of_dates_takes_nothing_away_but_an_emptied_side_goes():
    catalogue, bare = new_catalogue(), [Record(Source(f"/{at}.jpg")) for at in range(2)]
    full = [one._replace(identity="Bo", camera="a", track="7", side="left") for one in bare]

    def after(records, dataset=None):
        images = images_of(records)
        images.dataset = dataset
        photo = catalogue.photo(enrol(catalogue, images)[0])
        return photo.identity, photo.camera, photo.track, photo.side

    assert after(full) == after(bare) == ("Bo", "a", 1, "left")
    assert after([full[0]._replace(side=""), full[1]]) == ("Bo", "a", 1, "")
    after(full)
    assert after(bare, SimpleNamespace(name="csv", sides=False, tracks=False)) == (
        "Bo",
        "a",
        None,
        "",
    )


def test_a_column_name_is_no_formula():
    (row,) = table(seen("2025-03-01", details=(("=1+1", "x"),)), "sightings.csv")
    assert row["'=1+1"] == "x"


def test_sightings_have_the_users_own_columns_as_text():
    (row,) = table(seen("2025-03-01", details=(("sex", "=F"), ("status", "ill"))), "sightings.csv")
    assert (row["sex"], row["status"], row["listed status"]) == ("'=F", "proposed", "ill")


def read_again(catalogue, path, *listed):
    (id,) = enrol(catalogue, images_of([Record(Source(str(path)))], listed))
    photo = catalogue.photo(id)
    return photo.time, photo.latitude, photo.longitude


def test_a_corrected_clock_reaches_the_catalogue(tmp_path):
    catalogue, path, reset = new_catalogue(), tmp_path / "a.jpg", "2017:01:01 00:00:09"
    tagged(path, {TAG.DateTimeOriginal: reset})
    assert read_again(catalogue, path) == ("2017-01-01T00:00:09", None, None)
    assert read_again(catalogue, path, Sighting(UNREAD))[0] == ""
    tagged(path, {TAG.DateTimeOriginal: TAKEN}, FIX)
    assert read_again(catalogue, path) == (ISO, -25.5, 31)
    tagged(path)  # A copy without tags takes nothing away, and nor does a day without its time.
    assert read_again(catalogue, path, Sighting("2025-03-14")) == (ISO, -25.5, 31)
    tagged(path, {TAG.DateTimeOriginal: "2025:03:14 09:30:05"})
    assert read_again(catalogue, path) == ("2025-03-14T09:30:05", -25.5, 31)

    assert read_again(catalogue, path, Sighting("2025-04-01", 1, 2)) == ("2025-04-01", 1, 2)
    tagged(path, {TAG.DateTimeOriginal: reset}, FIX)
    assert read_again(catalogue, path) == ("2025-04-01", 1, 2)


@pytest.mark.parametrize(
    ("stored", "exif", "expected"),
    [
        ("2025-11-20T21:00:00", {}, ""),
        ("2025-11-20T21:00:00", {TAG.DateTimeDigitized: TAKEN}, ISO),
        ("2025-04-01", {TAG.DateTimeOriginal: TAKEN}, "2025-04-01"),
    ],
    ids=["an export's time", "beside a true one", "a list's date"],
)
def test_what_an_earlier_release_stored_is_put_right(tmp_path, caplog, stored, exif, expected):
    catalogue, path = new_catalogue(), tmp_path / "a.jpg"
    read_again(catalogue, path, Sighting(stored, -25.5, 31))  # No tags are noted without a file.
    tagged(path, exif, FIX | {9: "V"})
    with caplog.at_level("INFO", "reid"):
        assert read_again(catalogue, path) == (expected, None, None)
    assert ("no time of capture for 1 of" in caplog.text) == (not expected)
    assert ("unlike those in their files" in caplog.text) == (expected == stored)
