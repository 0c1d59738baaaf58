"""Lists in workbooks, and the user's own columns in any list."""

import csv
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reid import UserError
from reid.catalogue.sheet import HEADER
from reid.data.placeholders import filled_with_zeros, is_rounded_number
from reid.data.records import Reading
from reid.data.spreadsheet import read_spreadsheet
from reid.support.delimited import open_sheet

LIST = [["path", "identity"], ["a.jpg", "Bo"]]


def workbook(folder, rows=None, merged=(), hidden=(), **sheets):
    """A cell is a value, or a value and its format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, own in (sheets or {"Photos": rows}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for line, row in enumerate(own, 1):
            for at, cell in enumerate(row, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, None)
                stored = sheet.cell(line, at, value)
                stored.number_format = form or stored.number_format
    for area in merged:
        sheet.merge_cells(area)
    book.save(folder / "list.XLSX")
    return folder / "list.XLSX"


def rewrite(path, old, new):
    """Change a sheet's XML to what another program writes."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).replace(b" />", b"/>") for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace(b"<v></v>", b"<v/>")
    assert old in parts[sheet]
    parts[sheet] = parts[sheet].replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


def read(path, columns=None, **reading):
    return read_spreadsheet(path, columns, Reading(**reading))


def identities(path, **reading):
    return [record.identity for record in read(path, **reading).records]


def text_file(folder, text):
    (folder / "list.csv").write_text(text, "utf-8")
    return folder / "list.csv"


def test_cells_are_the_text_that_was_typed(tmp_path):
    typed = [
        (7.0, "7"),
        ((7, "000"), "007"),
        ((12345, "000"), "12345"),
        ((7, '"F"\\-000'), "F-007"),
        ((12034, "000-000"), "012-034"),
        ((7, "0.00"), "7"),
        ((985112000123456, "0.00E+00"), "985112000123456"),
        (0.1 + 0.2, "0.3"),
        ((0.5, "0%"), "50%"),
        (True, "TRUE"),
        (date(2025, 3, 4), "2025-03-04"),
        ((datetime(2025, 3, 4, 8, 30), "dd/mm/yyyy"), "2025-03-04T08:30:00"),
        (datetime(2025, 3, 4), "2025-03-04T00:00:00"),
        (time(8, 30), "08:30:00"),
        (timedelta(hours=8, minutes=30), "08:30:00"),
        ("#N/A", "#N/A"),
        ('a "torn" ear_x000D_\nas in b.jpg, left', 'a "torn" ear\nas in b.jpg, left'),
        (None, ""),
    ]
    path = workbook(tmp_path, [["path", "Note"], *(["a.jpg", cell] for cell, _ in typed)])
    assert [r.details for r in read(path).records] == [(("Note", text),) for _, text in typed]


def test_a_day_and_a_clock_in_two_columns_give_one_time(tmp_path):
    path = workbook(tmp_path, [["path", "date", "time"], ["a.jpg", datetime(2025, 3, 4), time(8)]])
    assert [one.time for one in read(path).sightings.values()] == ["2025-03-04T08:00:00"]


def test_titles_merged_cells_and_a_header_of_two_rows(tmp_path):
    rows = [
        ["Lynx survey"],
        [],
        ["path", "identity", "Box", None, None, None, "Sex"],
        [None, None, "x", "y", "w", "h"],
        ["a.jpg", "Bo", 1, 2, 30, 40.5, "F", None, "see me"],
        [],
        ["b.jpg"],
        ["c.jpg"],
        ["Total", "=COUNTA(B5:B8)"],
    ]
    listing = read(workbook(tmp_path, rows, ["A1:G1", "A3:A4", "B3:B4", "C3:F3", "B5:B7"]))
    assert [record.identity for record in listing.records] == ["Bo", "Bo", ""]
    assert listing.records[0].source.box == (1, 2, 30, 40.5)
    assert listing.records[0].details == (("Sex", "F"),)
    assert "sheet 'Photos', row 9" in str(listing.notes) and "column(s) 9" in str(listing.notes)


def test_the_sheet_that_lists_images_is_found_or_asked_for(tmp_path):
    notes, june = [["path", "the photo's file"]], [["path", "identity"], ["b.jpg", "Al"]]
    path = workbook(tmp_path, hidden=["Old"], Notes=notes, May=LIST, Old=june, Empty=[])
    assert identities(path) == ["Bo"] and "not 'Notes', 'Old'" in str(read(path).notes)
    path = workbook(tmp_path, May=LIST, June=june)
    with pytest.raises(UserError, match=r"'May', 'June'.*dataset\.worksheet"):
        read(path)
    assert identities(path, worksheet="june") == ["Al"]
    with pytest.raises(UserError, match="no sheet 'July'; it has 'May', 'June'"):
        read(path, worksheet="July")


def test_other_readers_get_workbooks_too(tmp_path):
    path = workbook(tmp_path, Photos=LIST, Cameras=[["camera", "start"], [3, date(2025, 3, 4)]])
    assert [cells for _, cells in open_sheet(path, "start", "").body()] == [["3", "2025-03-04"]]
    with pytest.raises(UserError, match="result is not stored"):
        list(open_sheet(workbook(tmp_path, [["start"], ["=TODAY()"]]), "start", "").body())


def test_a_formula_gives_its_stored_result_or_is_refused(tmp_path):
    def stored(cell):
        path = workbook(tmp_path, [["path", "identity"], ["a.jpg", "=C2"]])
        return rewrite(path, b'<c r="B2"><f>C2</f><v/>', b'<c r="B2"' + cell)

    assert identities(stored(b' t="str"><f>C2</f><v>Bo</v>')) == ["Bo"]
    assert identities(stored(b' t="str"><f>C2</f><v></v>')) == [""]
    for cell in (b"><f>C2</f>", b"><f>C2</f><v>0</v>"):
        with pytest.raises(UserError, match="B2 is a formula whose result is not stored"):
            read(stored(cell))
    assert identities(stored(b"><f>C2</f>"), ignore=["identity"]) == [""]


def test_all_rows_are_read_whatever_size_the_sheet_states(tmp_path):
    assert identities(rewrite(workbook(tmp_path, LIST), b"A1:B2", b"A1:A1")) == ["Bo"]


def test_a_tag_that_excel_has_cut_is_refused_and_one_kept_as_text_is_read(tmp_path):
    with pytest.raises(UserError, match=r"B2 holds 9820001234567890 .*rounded.*as text"):
        read(workbook(tmp_path, [LIST[0], ["a.jpg", 9820001234567890]]))
    path = workbook(tmp_path, [LIST[0], ["a.jpg", "9820001234567891"]])
    assert identities(path) == ["9820001234567891"]


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("a.xls", b"\xd0\xcf\x11\xe0", r"saved as \.xlsx"),
        ("a.ods", b"PK\x03\x04", r"saved as \.xlsx"),
        ("a.numbers", b"PK\x03\x04", r"saved as \.xlsx"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0", "without a password"),
    ],
)
def test_other_workbooks_are_refused_with_the_cure(tmp_path, name, start, words):
    (tmp_path / name).write_bytes(start + bytes(100))
    with pytest.raises(UserError, match=words):
        read(tmp_path / name)


cells = st.text("aÉ0 7,;'\".-", max_size=6).map(str.strip)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from(["007", "7", "Zoë", ""]), cells), min_size=1, max_size=4))
def test_a_workbook_reads_as_its_csv_does(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("lists")
    rows = [["path", "identity", "Note"], *([f"{n}.jpg", *row] for n, row in enumerate(drawn))]
    with (folder / "list.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    assert read(workbook(folder, rows)).records == read(folder / "list.csv").records


def test_own_columns_travel_as_typed_but_not_those_that_are_ignored(tmp_path):
    header = "path,Sex,Age,Owner,DateTime,Note,Note"
    path = text_file(tmp_path, header + "\na.jpg,F,07.0,Al,2025-03-04,,n/a" * 2)
    first, second = read(path, ignore=["owner", "time"]).records
    assert first.details == (("Sex", "F"), ("Age", "07.0"), ("Note", ""), ("Note 2", "n/a"))
    assert first.details is second.details


def test_our_own_columns_are_no_details(tmp_path):
    sightings = ["individual", "name", "time", "camera", "latitude", "longitude", "path", "status"]
    for header in (HEADER, sightings):
        row = ["a.jpg" if name == "path" else "" for name in header]
        text = f"{','.join(header)},sex,listed name\n{','.join(row)},F,Bo"
        assert read(text_file(tmp_path, text)).records[0].details == (("sex", "F"), ("name", "Bo"))
    (record,) = read(text_file(tmp_path, "path,name,status\na.jpg,Bo,dead")).records
    assert record.details == (("name", "Bo"), ("status", "dead"))


@pytest.mark.parametrize(
    ("names", "columns", "side"),
    [
        ("Flank,x2", {}, "left"),
        ("viewpoint,side", {}, "up"),
        ("side,note", {"camera": "side"}, ""),
        ("orientation,note", {}, ""),
        ("orientation,note", {"side": "orientation"}, "left"),
    ],
)
def test_the_column_of_sides(tmp_path, names, columns, side):
    assert (
        read(text_file(tmp_path, f"path,{names}\na.jpg,Left,up"), columns).records[0].side == side
    )


def test_rounded_tags_in_every_spelling():
    spellings = ["9.85112E14", "9,85e14", "985.112E+12", "9.85E+014", "9.85 E+14", "'9.85E+14"]
    assert all(map(is_rounded_number, spellings))
    assert not any(map(is_rounded_number, ["1E14", "12E34", "1.2E3", "E+14"]))
    for tag in ["985112000000000", "985,112,000,000,000.00", "9.85112000000000E+14"]:
        assert filled_with_zeros([tag, "Bo", "985112000123456"]) == [tag]
    cut = ["9820001234567810", "9820001234567820", "9820001234567830"]
    assert filled_with_zeros(cut) == cut
    for true in (cut[:1], [*cut, "9820001234567841"], ["900000000000", "900000000001", "100000"]):
        assert not filled_with_zeros(true)
