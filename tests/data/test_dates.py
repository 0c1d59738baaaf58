"""Dates, places and deployments as people type them."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reid.data.date_column import read_dates
from reid.data.dates import time_of
from reid.data.deployments import read_deployments
from reid.data.folder import read_folder
from reid.data.places import place_of
from reid.data.records import Deployment, Listing, Reading, Record, Source
from reid.data.sightings import UNREAD
from reid.data.spreadsheet import read_spreadsheet
from reid.support.errors import UserError
from tests.data.test_times import photo


def column(*texts, day_first=None):
    cells = [(f"line {at}", text) for at, text in enumerate(texts, 1)]
    return read_dates(cells, day_first, Listing([]))


def listed(tmp_path, header, *rows, **reading):
    lines = [f"path;{header}", *(f"{at}.jpg;{row}" for at, row in enumerate(rows))]
    (tmp_path / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    return read_spreadsheet(tmp_path / "list.csv", reading=Reading(**reading))


def test_dates_in_many_spellings():
    spellings = {
        "2025-03-14": "14.3.25|3/14/2025|14-Mar-25|14MAR2025|March 14th, 2025|14. März 2025"
        "|Friday, 14 March 2025|14 de marzo de 2025|2025年3月14日|2025:03:14   :  :  |20250314",
        "2025-03-14T20:05:00": "14/03/2025 20:05|3/14/25 8:05 PM|Fri Mar 14 20:05:00 2025"
        "|14 mars 2025 20h05|14.03.2025 20.05|2025-03-14 20:05:00 CET|2025:03:14 20:05:00"
        "|14-03-2025_20-05-00|20250314 20:05|2025-03-14 20.05",
        "2025-03-14T20:05:00+00:00": "2025-03-14T20:05Z|2025-03-14 20:05 UTC|20250314T200500Z",
        "2025-03-14T20:05:00-03:30": "2025-03-14 20:05 -0330|14 Mar 2025 8:05 pm GMT-3:30",
        "2025-03-14T20:05:00+10:00": "2025-03-14 20:05:00+10|2025-03-14 20:05 UTC+10",
        "": "04/03/2025|31/02/2025|March 2025|14-Mar|14 jui 2025|0001-01-01T00:00:00Z|08:30"
        "|0000:00:00 00:00:00|2025-03-14 25:00|14/03/2025?|14-15/03/2025|2025-03-14 08:30-09:00pm",
    }
    for expected, texts in spellings.items():
        found = {text: time_of(text) for text in texts.split("|")}
        assert found == dict.fromkeys(found, expected)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%d %b %Y", "%Y/%m/%d"]),
    st.sampled_from(["%H:%M:%S", "%I:%M:%S %p"]),
)
def test_a_column_is_read_right_or_asked_about(moments, day, clock):
    texts = [moment.strftime(f"{day} {clock}") for moment in moments]
    expected = [moment.replace(microsecond=0).isoformat() for moment in moments]
    assert column(*texts, day_first=day.startswith("%d")) == expected
    try:
        assert column(*texts) == expected
    except UserError as question:
        assert "dataset.day_first" in str(question)


def test_the_column_decides_the_order_or_the_user_is_asked():
    assert column("04/03/2025", "25/03/2025") == ["2025-03-04", "2025-03-25"]
    assert column("04/03/2025", "03/25/2025") == ["2025-04-03", "2025-03-25"]
    assert column("03/03/2025") == ["2025-03-03"]
    assert column("04/03/2025", "2025-03-05", day_first="skip") == ["", "2025-03-05"]
    for texts in (["4/3/25"], ["4/3/25", "25/3/25", "3/25/25"], ["25/03/01", "25/03/02"]):
        with pytest.raises(UserError, match=r"line 1: .*dataset\.day_first"):
            column(*texts)
    with pytest.raises(UserError, match=r"line 2: .* does not fit"):
        column("04/03/2025", "03/25/2025", day_first=True)


def test_a_date_and_a_time_in_two_columns(tmp_path):
    rows = ["45730;0.354166667", "2025-03-14T00:00:00;08:30:00", "14/3/25;0830", "45730,35416667;"]
    rows += ["14/3/25;8.30", "2025-03-14;1899-12-30T08:30:00", "14/3/25;14/3/25 8:30 AM"]
    listing = listed(tmp_path, "date;time", *rows)
    assert {one.time for one in listing.sightings.values()} == {"2025-03-14T08:30:00"}
    assert not listing.findings

    listing = listed(tmp_path, "date;time", "14/3/25;dusk", "spring;", "n/a;", "0000-00-00;")
    assert [one.time for one in listing.sightings.values()] == ["2025-03-14", UNREAD, "", ""]
    assert "'spring'" in listing.findings[0].problem and "'dusk'" in listing.findings[1].problem
    listing = listed(tmp_path, "time", UNREAD)
    assert [one.time for one in listing.sightings.values()] == [UNREAD] and not listing.findings


def test_the_surveys_zone_is_applied_and_checked(tmp_path):
    (one,) = listed(tmp_path, "time", "2025-03-04T22:00Z", time_zone="+03:00").sightings.values()
    assert one.time == "2025-03-05T01:00:00+03:00"
    with pytest.raises(UserError, match="time_zone=Nairobi"):
        listed(tmp_path, "time", "2025-03-04", time_zone="Nairobi")


def test_a_patterns_dates_are_sightings(tmp_path):
    path = photo(tmp_path / "20250314_083000.jpg")
    listing = read_folder(tmp_path, r"(?P<time>\d+_\d+)", Reading())
    assert listing.sightings[str(path)].time == "2025-03-14T08:30:00"


def test_places(tmp_path):
    for latitude in ("-25.5", "−25,5", "25.5 S", "S25.5°", "25°30'S", "25° 30′ 0″ s", "-25 30"):
        assert place_of(latitude, "31°15'W") == (-25.5, -31.25), latitude
    assert place_of("0", "3.1E+01") == (0, 31)
    void = ["0;0", "nan;31", ";31", "91;31", "25;181", "25 E;31 N", "-25 N;31", "25°70';31"]
    listing = listed(tmp_path, "latitude;longitude", *void, "NA;NA")
    assert set(listing.sightings.values()) == {("", None, None)}
    assert f"{len(void)} image(s)" in listing.findings[0].problem


def deployments(tmp_path, *lines):
    cameras = ["north/Cam 1", "north/007", "south/007", "ford"]
    listing = Listing([Record(Source("a.jpg"), camera=camera) for camera in cameras])
    (tmp_path / "d.csv").write_text("\n".join(lines))
    read_deployments(listing, Reading(deployments=str(tmp_path / "d.csv")))
    return listing


def test_a_list_of_deployments(tmp_path):
    header = "Station;Setup_date;Retrieval_date;Lat;Lon"
    listing = deployments(tmp_path, header, "cam_1;1/3/25;25/3/25;-1,5;36", "hill;45717;45718;;")
    assert listing.deployments == [
        Deployment("north/Cam 1", "2025-03-01", "2025-03-25", -1.5, 36),
        Deployment("hill", "2025-03-01", "2025-03-02"),
    ]
    assert "no row for 3 camera(s)" in listing.findings[0].problem
    for row, words in {
        "ford;2025-03-02;2025-03-01": "ends before",
        "ford;2025-03-02;": "last check",
        "7;2025-03-01;2025-03-02": "any of",
        "ford;2025-03-01;2025-03-02;512000;9800000": "as a place",
    }.items():
        with pytest.raises(UserError, match=f"line 2.*{words}"):
            deployments(tmp_path, header, row)


def test_iso_8601_in_all_its_forms():
    for text in ("2025-03-01T083000Z", "20250301T083000+03:00", "20250301T083000.5"):
        assert time_of(text) == datetime.fromisoformat(text).isoformat()
    assert time_of("2025-03-01 08") == "2025-03-01T08:00:00"
    assert time_of("2025-03-01T08:30-09:00") == "2025-03-01T08:30:00-09:00"
    assert time_of("2025-03-01 08:30-09:00") == ""


@pytest.mark.parametrize(
    ("texts", "clocks"),
    [
        (["0.25", "0.75", "0"], ["T06:00:00", "T18:00:00", "T00:00:00"]),
        (["0.25", "8.30", "0.3"], ["T00:25:00", "T08:30:00", ""]),
        (["0.25"], [""]),
        (["08:30-09:00", "23:30-01:00", "08:30:00-09:00"], ["", "", "T08:30:00-09:00"]),
    ],
)
def test_a_column_of_clocks(tmp_path, texts, clocks):
    listing = listed(tmp_path, "date;time", *(f"2025-03-14;{text}" for text in texts))
    assert [one.time for one in listing.sightings.values()] == [f"2025-03-14{c}" for c in clocks]
    assert bool(listing.findings) == ("" in clocks)


def test_dates_that_may_be_misread_are_told_of(tmp_path):
    assert "as 2014-03-25" in " ".join(listed(tmp_path, "date", "25/03/14").notes)
    swapped = "2025-11-03", "25/03/2025"
    with pytest.raises(UserError, match=r"line 1: .*swapped"):
        column(*swapped)
    assert column(*swapped, day_first="skip") == ["", "2025-03-25"]
    assert "swapped" in listed(tmp_path, "date", *swapped, day_first=True).findings[0].problem
    assert column("2025-03-11", "25/03/2025") == ["2025-03-11", "2025-03-25"]


def test_camtrapr_idle_spells_are_no_effort(tmp_path):
    header = "Station,Setup_date,Retrieval_date,Problem1_from,Problem1_to,Problem2_from,Problem2_to"
    ford = "ford,1/3/25,31/3/25,20/3/25,31/3/25,5/3/25,9/3/25"
    listing = deployments(tmp_path, header, ford, "hill,1/3/25,2/3/25,NA,NA,,")
    assert listing.deployments == [
        Deployment("ford", "2025-03-01", "2025-03-04"),
        Deployment("ford", "2025-03-10", "2025-03-19"),
        Deployment("hill", "2025-03-01", "2025-03-02"),
    ]
    with pytest.raises(UserError, match=r"line 2.*a first and a last day"):
        deployments(tmp_path, header, "ford,1/3/25,31/3/25,20/3/25,,,")
