"""The text files that we read: as people save them, and damaged."""

import csv
import io

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reid import UserError
from reid.catalogue.answer_files import read_answer_file
from reid.cli.arguments import quote
from reid.cli.launch import compose
from reid.data.boxes import Sieve
from reid.data.mot import _detections, mot_rows
from reid.data.mot_file import MotFile
from reid.data.public import market_record, msmt_list
from reid.data.records import Listing, Reading, Record, Source
from reid.data.spreadsheet import read_spreadsheet
from reid.support import sheets
from reid.support.runs import read_config

ROWS = [
    ["path", "identity", "camera", "split", "left", "top", "width", "height"],
    ["a b/1.jpg", "Zoë, the cat", "site; north", "train", "1.5", "2", "30", "40"],
    ["a b/2.jpg", "007", "=2", "query", "", "", "", ""],
]
MOT = "1,3,10.5,20,30,40,0.9,-1,-1,-1\n2,3,11,20,30,40,0.4,-1,-1,-1\n2,4,5,5,9,9,0,-1,-1,-1\n"
MSMT = "0000/0000_045_12_0303morning_0006_2.jpg 0\n0001/0001_001_03_0303noon_0006_2_ex.jpg 1\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "config.yaml"


def as_text(rows, delimiter=",", end="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows(rows)
    return text.getvalue()


@given(
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Survey, 2025"] + [""] * 7, []], [["sep=;"]]]),
    windows=st.booleans(),
)
def test_a_spreadsheet_reads_the_same_however_it_was_saved(
    file, delimiter, encoding, end, case, quoting, title, windows
):
    body = [
        [cell.replace("/", "\\").replace("1.5", "1,5") if windows else cell for cell in row]
        for row in ROWS[1:]
    ]
    rows = [*title, [case(name) for name in ROWS[0]], body[0], [""] * 8, body[1], []]
    file.write_bytes(as_text(rows, delimiter, end, quoting).encode(encoding))
    assert read_spreadsheet(file).records == [
        Record(
            Source(f"{file.parent}/a b/1.jpg", (1.5, 2, 30, 40)),
            "Zoë, the cat",
            "site; north",
            "",
            "train",
        ),
        Record(Source(f"{file.parent}/a b/2.jpg"), "007", "=2", "", "query"),
    ]


@pytest.mark.parametrize("encoding", sheets.ENCODINGS)
@pytest.mark.parametrize("form", ["a.jpg,{}", "path,identity\na.jpg,{}\n", "1,2,3,4,5,6\n#{}\n"])
def test_a_short_file_with_one_accent_is_decoded(file, messages, encoding, form):
    for name in ("Zoë", "É", "Ægir", "José’s", "€5", "“Bo”", "5°", "Šárka"):
        file.write_bytes(form.format(name).encode(encoding))
        assert sheets.read_text(file) == form.format(name)
    assert ("was guessed" in messages.text) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_of_many_rows_is_decoded(file, encoding):
    text = "a.jpg,Bo\n" * 100_000 + "b.jpg,Zoë\n"
    file.write_bytes(text.encode(encoding))
    assert sheets.read_text(file) == text


def test_an_empty_file_and_a_final_ctrl_z_are_text(file, messages):
    for data, text in ((b"", ""), (b"a,b\r\n\x1a", "a,b\n"), (b"BM1.jpg,2", "BM1.jpg,2")):
        file.write_bytes(data)
        assert sheets.read_text(file) == text
    assert not messages.text


@pytest.mark.parametrize("data", [b"\xff\xd8\xff\xe0\0\x10JFIF\0", b"path\na\x81b.jpg\n"])
def test_what_is_no_text_is_refused(file, data):
    file.write_bytes(data)
    with pytest.raises(UserError, match="not text in an encoding"):
        sheets.read_text(file)


def test_other_column_names_can_be_mapped_and_the_rest_is_kept(file):
    file.write_text('File Name,Individual,notes,bbox\na.jpg,x,hello,"[1, 2, 3, 4]"\n')
    listing = read_spreadsheet(file, {"path": "file_name", "identity": "individual"})
    assert (listing.records[0].identity, listing.records[0].source.box) == ("x", (1, 2, 3, 4))
    assert listing.records[0].details == (("notes", "hello"),) and "Kept notes" in listing.notes[1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file\na.jpg", "dataset.columns.path"),
        ("path\n", "no rows"),
        ("path,Path\na,b", "2 columns"),
        ("path,split\na.jpg,later", "line 2.*later"),
        ("path,identity\n,x", "line 2 has no path"),
        ("path,identity\na.jpg,x,y", "more cells"),
        ('path,identity\na.jpg,"x\nb.jpg,y\n', "quotation mark"),
        ("path,left,top\na.jpg,1,2", "part of a box"),
        ("path;x;y;w;h\na.jpg;1,234;0;5;5", "decimals or thousands"),
        ("path;x;y;w;h\na.jpg;1.200;0,5;5;5", "'1.200'.*decimals or thousands"),
        ("path;x;y;w;h\na.jpg;1.200;0;5;5", "'1.200'.*decimals or thousands"),
        ("path,x,y,w,h\na.jpg,0.1,0.1,0.5,0.5", "in pixels"),
        ("path,x,y,w,h\na.jpg,nan,0,5,5", "not a usable number"),
        ("PK\x03\x04", "CSV UTF-8"),
    ],
)
def test_a_bad_spreadsheet_gets_its_cause(file, text, words):
    file.write_text(text)
    with pytest.raises(UserError, match=words) as error:
        read_spreadsheet(file)
    assert str(file) in str(error.value)


def test_labels_that_look_alike_are_alike(file):
    file.write_text("path,identity,camera\na,7.0,north\xa0gate\nb,7,north gate\nc,NA,\n", "utf-8")
    listing = read_spreadsheet(file)
    assert listing.records[0][1:5] == listing.records[1][1:5] == ("7", "north gate", "", "")


def test_too_many_rows_are_refused(file, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    file.write_text(as_text(ROWS))
    with pytest.raises(UserError, match="limit of 2 rows"):
        read_spreadsheet(file)


def parse_mot(path, min_score=None):
    file = MotFile(path)
    return _detections(file, file.lines(), Reading(), Sieve(Reading(), min_score), Listing([]))[0]


@pytest.mark.parametrize(
    "text",
    [
        MOT,
        MOT.replace(",", " "),
        MOT.replace(",", ";").replace(".", ","),
        "frame,id,x,y,w,h,score\n\n" + MOT.replace(",", ", "),
        "<frame>,<id>,<bb_left>,<bb_top>,<bb_width>,<bb_height>,<conf>,<x>,<y>,<z>\n" + MOT,
        "Tracks of the north gate on a Monday in May\n" + MOT,
        "# One line for each frame and id, with the score of each box\n" * 30 + MOT,
        "0,1,2,3,4,5,6,7,8,9\n" + MOT,
        MOT.replace("\n", ",,\n"),
        MOT.replace(",", ", ").replace("\n", " \n"),
    ],
)
def test_mot_lines(file, text):
    file.write_text(text)
    assert parse_mot(file) == [(1, 3, (10.5, 20, 30, 40)), (2, 3, (11, 20, 30, 40))]
    assert len(parse_mot(file, 0.5)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "track_id,frame,x,y,w,h\n3,1,10.5,20,30,40",
        "Video;Frame ID;Width (px);Height (px);Left;Top;Track\na.mp4;1;30;40;10,5;20;3",
        ",frame,id,left,top,width,height\n0,1,3,10.5,20,30,40",
        ",0,1,2,3,4,5\n0,1,3,10.5,20,30,40",
        "# Format: id frame x y w h\n3,1,10.5,20,30,40",
        "# id frame x y w h\n3 1 10.5 20 30 40",
        "May,,,,,\nid,frame,x,y,w,h\n3,1,10.5,20,30,40\nid,frame,x,y,w,h",
    ],
)
def test_a_mot_file_is_read_by_its_header(file, text):
    file.write_text(text)
    assert parse_mot(file) == [(1, 3, (10.5, 20, 30, 40))]
    assert [cells[:2] for _, cells in mot_rows(file)] == [["1", "3"]]


def test_a_header_tells_the_class_from_the_score(file):
    file.write_text("frame,id,x,y,w,h,class,conf\n1,3,1,2,30,40,0,0.9\n1,4,1,2,30,40,1,0.2")
    assert [detection.track for detection in parse_mot(file, 0.5)] == [3]


@pytest.mark.parametrize(
    ("header", "missing"),
    [("frame,id,u,v,w,h", "left, top"), ("Spur,Bild,links,oben,Breite,Tiefe", "frame, id")],
)
def test_a_mot_header_that_is_not_understood_is_refused(file, header, missing):
    file.write_text(f"{header}\n1,3,10,20,30,40")
    with pytest.raises(UserError, match=f"line 1: the header has no column for {missing}"):
        parse_mot(file)


@pytest.mark.parametrize(
    "text", ["Crops of may.mp4\npath;id\na.jpg;1", "Path,\npath,id\na.jpg,1", "a.jpg,path"]
)
def test_a_title_is_no_row_and_a_row_is_no_header(file, text):
    file.write_text(text)
    (record,) = read_spreadsheet(file).records
    assert record._replace(details=()) == Record(Source(f"{file.parent}/a.jpg"))


def test_a_list_without_a_header_may_start_with_an_empty_label(file):
    file.write_text("a.jpg,\nb.jpg,Bo")
    assert [r.identity for r in read_spreadsheet(file, {"identity": "2"}).records] == ["", "Bo"]


@pytest.mark.parametrize("form", ["```csv\n{}```\n", "{}Total,1.125,2,30,40\n"])
def test_a_fence_or_a_row_of_totals_is_no_image(file, form):
    file.write_text(form.format("path,x,y,w,h\na.jpg,1.125,2,30,40\n"))
    (record,) = read_spreadsheet(file).records
    assert record.source == Source(f"{file.parent}/a.jpg", (1.125, 2, 30, 40))


@pytest.mark.parametrize("word", ["Same", "same.", "ｓａｍｅ"])
def test_an_answer_is_read_however_it_is_typed(file, word):
    file.write_text(f"```\nAnswer;B;A\n{word};2.jpg;1.jpg\n```", "utf-8")
    read = read_answer_file(file)
    ((answer, _),), problems = read.answers, read.warnings
    assert answer[:3] == (f"{file.parent}/1.jpg", f"{file.parent}/2.jpg", "same") and not problems


def test_a_point_among_semicolons_is_decimal_unless_it_may_group_thousands(file):
    file.write_text("1;3;1.125;20.5;30;40;1.000")
    assert parse_mot(file) == [(1, 3, (1.125, 20.5, 30, 40))]
    file.write_text("1;3;1.125;20;30;40;1")
    with pytest.raises(UserError, match=r"'1\.125'.*decimals or thousands"):
        parse_mot(file)


def test_mot_frames_are_not_negative(file):
    file.write_text(MOT + "-" + MOT)
    with pytest.raises(UserError, match=r"line 4.*count from 0 or 1"):
        parse_mot(file)


@st.composite
def damaged(draw, text):
    data = bytearray(text.encode())
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        junk = st.binary(max_size=3) | st.sampled_from(
            [b'"', b",", b"\n", b"-", b"e999", b"nan", "²".encode(), b"9" * 5000]
        )
        data[at : at + draw(st.sampled_from([0, 1, 5, 500]))] = draw(junk)
    return bytes(data)


@settings(max_examples=300)
@given(data=damaged(as_text(ROWS)))
def test_a_damaged_spreadsheet_gives_sound_rows_or_a_clear_error(file, data):
    file.write_bytes(data)
    try:
        records = read_spreadsheet(file).records
    except UserError as error:
        assert str(file) in str(error)
    else:
        assert all(
            r.split in ("", "train", "query") and (not r.source.box or min(r.source.box[2:]) > 1)
            for r in records
        )
        if data.startswith(as_text(ROWS[:2]).encode()) and "�" not in data.decode(errors="replace"):
            assert records[0].identity == "Zoë, the cat"


@settings(max_examples=300)
@given(data=damaged(MOT))
def test_a_damaged_mot_file_gives_sound_boxes_or_a_clear_error(file, data):
    file.write_bytes(data)
    try:
        boxes = parse_mot(file)
    except UserError as error:
        assert str(file) in str(error)
    else:
        assert all(frame >= 1 and 1 < min(box[2:]) < 1e9 for frame, _, box in boxes)


@settings(max_examples=300)
@given(data=damaged(MSMT))
def test_a_damaged_msmt_list_gives_sound_rows_or_a_clear_error(file, data):
    file.write_bytes(data)
    try:
        records = msmt_list(file, file.parent, "train")
    except UserError as error:
        assert str(file) in str(error)
    else:
        assert all(
            int(r.camera) == int(r.source.path.rpartition("/")[2].split("_")[2]) for r in records
        )


@settings(max_examples=200)
@given(data=damaged("format_version: 1\ndataset: {name: demo}\nmethod: {eps: 1}\nrefresh: {}\n"))
def test_a_damaged_config_gives_its_sections_or_a_clear_error(file, data):
    file.write_bytes(data)
    try:
        assert isinstance(read_config(file.parent)["method"], dict)
    except UserError as error:
        assert str(file) in str(error)


@given(data=damaged("0002_c1s1_000451_03.jpg"))
def test_a_damaged_name_is_read_or_passed_over(data):
    record = market_record(data.decode(errors="replace"), "train")
    assert record is None or record.camera.isdecimal()


@given(
    names=st.lists(
        st.text("=+-@'\"<>,; \tabé猫", min_size=1).map(str.strip).filter(bool),
        min_size=1,
        max_size=5,
    )
)
def test_our_csv_holds_no_formula_and_reads_back_unchanged(file, names):
    sheets.write_csv(file, ["path", "identity"], [("a.jpg", name) for name in names])
    with file.open(encoding="utf-8-sig", newline="") as written:
        assert not any(cell[0] in "=+-@" for row in csv.reader(written) for cell in row)
    assert [record.identity for record in read_spreadsheet(file).records] == names


@given(st.text("\\'\"${}[](),=:*? aé猫", min_size=1))
@example("C:\\data\\")
@example("${oc.env:HOME}")
def test_any_path_survives_hydras_grammar(path):
    assert compose("export", [f"run={quote(path)}"])["run"] == path
