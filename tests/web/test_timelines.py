"""The Catalogue page for tracks: its overview, its timelines, and their cuts and links."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from reid.catalogue import merging
from reid.catalogue.enrolment import note_same_picture
from reid.catalogue.opening import new_catalogue, take_copies
from reid.catalogue.tracks import tracks_of
from reid.cli.grouping import subjects_of
from reid.cluster.enrolling import enrol
from reid.data.dates import seconds_of
from reid.data.records import Record, Source, Tracking
from reid.retrieval.collection import Images
from reid.retrieval.features import Features
from reid.web import pieces
from reid.web.listing import Lister, Query
from reid.web.offline import catalogue_data, write_catalogue_page
from tests.catalogue.making import answer, group_by, numbers, put, state, undo
from tests.helpers import TINY, fit, read_csv, read_json, succeed
from tests.tracks.test_mending import draw_clip
from tests.web.hosting import FakeHost

# Each piece's clip, track, first and last frames, and individual. Track 25 is cut twice, and track
# 16 is lost for a while. The clip "a" comes last on the clock, and its file counts from 0.
PIECES = [
    ("a", "16", 1, 4, 0),
    ("a", "16", 9, 12, 0),
    ("b", "25", 1, 30, 0),
    ("b", "25", 31, 34, 1),
    ("b", "25", 35, 38, 0),
    ("b", "160", 1, 3, 2),
]
FIRST = [
    "Camera gate · clip b · track 25 · frames 1 to 30",
    "Camera gate · clip b · track 25 · frames 35 to 38",
    "Camera <i>yard</i> · clip a · track 16 · frames 0 to 11",
]
SUMMARY = {
    "idf1": {"tracker": 0.71, "renumbered": 0.819},
    "idf1_within": {"tracker": 0.75, "renumbered": 0.85},
    "idf1_note": "The truth may restart its numbers.",
    "switches": {"tracker": 9, "renumbered": 2},
    "idf1_clips": {
        "a": {"camera": "<i>yard</i>", "tracker": 0.5, "renumbered": 0.6},
        "b": {"camera": "gate", "tracker": 0.7, "renumbered": 0.9},
    },
    "overlapping_cameras": [["gate", "<i>yard</i>"]],
}


def tracked(folder, has_clock=True, catalogue=None):
    """A catalogue of `PIECES`, at ten frames a second."""
    a, b = (str(folder / clip) for clip in "ab")
    tracking = Tracking(files={a: folder / "a.txt", b: folder / "b.txt"}, shifts={a: 1, b: 0})
    tracking.times = dict.fromkeys([a, b], np.arange(40) / 10)
    if has_clock:
        tracking.cameras = {a: "<i>yard</i>", b: "gate"}
        tracking.starts = {a: seconds_of("2026-05-04T09:01"), b: seconds_of("2026-05-04T09:00")}
    records, labels = [], []
    for name, track, first, last, individual in PIECES:
        clip = str(folder / name)
        for frame in range(first, last + 1):
            path = folder / f"{name}{frame}.png"
            Image.new("RGB", (200, 16), (frame, 0, 0)).save(path)
            tracking.frames[str(path)] = frame
            source = Source(str(path), (int(track), 0, 8, 16))
            records.append(Record(source, camera=tracking.camera_of(clip), track=track, clip=clip))
            labels.append(individual)
    for key in {record.track_key for record in records}:
        own = [one.source for one in records if one.track_key == key]
        tracking.boxes[key] = np.array([(tracking.frame_of(one), *one.box) for one in own])
    data = Features.of(records, np.eye(3, dtype=np.float32)[labels], "model")
    dataset = SimpleNamespace(tracks_apart=True, boxes_apart=True)
    subjects = subjects_of(SimpleNamespace(labels=False, dataset=dataset), data, records, tracking)
    catalogue = catalogue or new_catalogue()
    enrol(catalogue, Images(data, records, subjects, tracking))
    group_by(catalogue, labels)
    return catalogue


@pytest.fixture
def host(tmp_path):
    return FakeHost(tracked(tmp_path), tmp_path)


def open_offline(open_tab, folder, catalogue, summary=SUMMARY):
    write_catalogue_page(folder, catalogue, summary, None)
    return open_tab((folder / "catalogue.html").as_uri())


def group(number):
    return f"section.group:has(h2:text-is('Group {number}'))"


def texts(tab, selector):
    return tab.page.locator(selector).all_text_contents()


def picture_of(frames):
    return f".tile:has(.caption:text-is('{frames}')) >> nth=0"


def stored(catalogue):
    return [(one["number"], *one["frames"]) for one in pieces.tracking(catalogue)["pieces"]]


@pytest.fixture(params=["offline", "app"])
def visit(request, open_tab, server, host, tmp_path):
    """`open` gives the Catalogue page, and `save` brings its edits to the host's catalogue."""

    def open_page():
        if request.param == "app":
            return open_tab(server.address("catalogue"))
        return open_offline(open_tab, tmp_path, host.catalogue)

    def save(tab):
        if request.param == "offline":
            take_copies(host.catalogue, [tab.save(tmp_path / "answers.csv")])

    return SimpleNamespace(open=open_page, save=save)


def confirmed(catalogue):
    return [photo.id for photo in catalogue.photos() if photo.decided]


def tick(tab, *groups):
    for number in groups:
        tab.click(f"{group(number)} [type=checkbox]")
    return tab


def test_the_page_says_what_was_done(visit):
    tab = visit.open()
    assert tab.text("#done") == (
        "3 tracks in 2 clips from 2 cameras became 3 individuals, with 2 cuts and 2 links. "
        "Of the links, 1 crosses from one camera to another."
    )
    assert texts(tab, f"{group(0)} h3") == FIRST and tab.fits()
    assert texts(tab, f"{group(0)} .time")[2] == "2026-05-04 09:01:00.0 to 09:01:01.1"
    assert texts(tab, ".step") == ["0.5 s later", "from camera gate to <i>yard</i>, 56.3 s later"]
    frames = [1, 5, 9, 13, 17, 21, 25, 30, 35, 36, 37, 38, 0, 1, 2, 3, 8, 9, 10, 11]
    assert texts(tab, f"{group(0)} .caption") == [str(frame) for frame in frames]
    assert texts(tab, f"{group(1)} .maker") == ["Cut by the model"] * 2

    assert texts(tab.search("track 16"), ".found h3") == FIRST[2:]
    assert texts(tab, ".piece h3") == FIRST[1:]  # With what it is linked to.
    assert texts(tab.click(".further"), ".piece h3") == FIRST
    assert texts(tab.click(".cut button"), ".group h2") == ["Group 0", "Group 1"]


def test_the_offline_page_adds_the_scores_and_the_overlaps(open_tab, host, tmp_path):
    tab = open_offline(open_tab, tmp_path, host.catalogue)
    assert "gate and <i>yard</i>." in tab.text("#overlapping")
    assert texts(tab, "#scores td")[2::3] == ["81.9%", "85.0%", "2"]
    assert SUMMARY["idf1_note"] in tab.text("#overview") and tab.fits()
    assert texts(tab, "#clip-scores td")[:4] == ["a", "<i>yard</i>", "50.0%", "60.0%"]
    assert not tab.page.is_visible("#outdated")
    assert tab.click(".unlink").page.is_visible("#outdated")
    assert not tab.click("#undo").page.is_visible("#outdated")

    write_catalogue_page(tmp_path, host.catalogue, {"overlapping_cameras": []}, None)
    assert tab.reload().text("#no-overlap").endswith("That does not rule it out.")


def test_an_edit_reads_only_the_shown_tracks_until_the_overview_is_in_sight(open_tab, server, host):
    listed = Lister().listing(host.catalogue, Query(search="Group 2"))["tracking"]
    assert [track["title"] for track in listed["tracks"].values()] == ["b track 160"]
    tab, asked = open_tab(server.address("catalogue")), []
    tab.page.on("request", lambda request: asked.append(request.url))
    tab.page.evaluate("document.querySelector('.unlink').scrollIntoView()")
    assert texts(tab.click(".unlink"), f"{group(3)} h3") == FIRST[1:]
    assert server.address("api/tracks") not in asked
    tab.page.evaluate("scrollTo(0, 0)")
    tab.page.wait_for_selector("#done:has-text('4 individuals, with 2 cuts and 1 link.')")


def test_an_undone_link_confirms_only_what_it_says(visit, host):
    catalogue = host.catalogue
    catalogue.database.run("UPDATE photos SET batch = 1 WHERE id < 8")  # Track 16 waits.
    start, tab = state(catalogue), visit.open()
    assert tab.text(".prospect") == (
        "Gives the 2 pieces below to a new individual, and confirms 4 shown photos of the first."
    )
    assert texts(tab.click(".unlink"), f"{group(3)} .link .maker") == ["Linked by the model"]
    assert "8 waiting" in tab.text(f"{group(3)} .tally")
    visit.save(tab)
    assert confirmed(catalogue) == [42, 43, 44, 45] and numbers(catalogue)[:8] == [3] * 8
    undo(catalogue)
    assert state(catalogue) == start
    undo(catalogue, redo=True), group_by(catalogue, [0] * 46 + [1] * 3, regroup=True)
    assert numbers(catalogue)[:8] == [3] * 8


def test_proposals_that_go_along_keep_their_answers_and_their_maker(host):
    catalogue = host.catalogue
    answer(catalogue, 0, 42, "same"), answer(catalogue, 1, 8, "same")
    along = [catalogue.photo(id).seen() for id in [*range(8), 43, 44, 45]]
    put(catalogue, [42], None, along=along, apart=[[37, 42]])
    assert confirmed(catalogue) == [0, 42] and numbers(catalogue)[:9] == [3] * 8 + [0]
    first = catalogue.photo(8).proposed
    assert catalogue.photo(1).proposed != first == catalogue_data(catalogue)["origins"][1]
    assert pieces.tracking(catalogue)["pieces"][0]["proposed"] == [first, first]


def test_two_copies_that_undo_one_link_agree(tmp_path):
    ours, theirs = tracked(tmp_path), tracked(tmp_path)
    for copy in (ours, theirs):
        along = [copy.photo(id).seen() for id in range(8)]
        put(copy, range(42, 46), None, along=along, apart=[[37, 42]])
    start = state(ours)
    merging.merge(ours, theirs)
    assert state(ours) == start and not merging.conflicts(ours)


def test_a_link_between_pieces_that_the_model_never_placed_is_a_persons(open_tab, host, tmp_path):
    listed = [*range(8, 38), *range(42, 46)]
    put(host.catalogue, listed, 8)
    host.catalogue.propose(dict.fromkeys(listed))
    tab = open_offline(open_tab, tmp_path, host.catalogue)
    assert texts(tab, ".link .maker") == ["Linked by a person", "Linked by the model"]


def test_a_merge_asks_before_it_overrules_an_answer(visit, host):
    catalogue = host.catalogue
    answer(catalogue, 9, 39, "different")  # The page does not show photo 9.
    tab = tick(visit.open(), 0, 1).press("m")
    assert "answered “different”" in tab.text("dialog") and tab.fits()
    assert tab.page.locator("dialog .tile").count() == 2
    tab.press("Escape").page.wait_for_selector("#notice:has-text('Nothing was changed.')")
    visit.save(tab.settle().press("m").overrule())
    assert {9, 39} <= set(confirmed(catalogue)) and set(numbers(catalogue)[:46]) == {0}


def test_without_a_clock_pieces_go_by_clip_and_a_later_list_gives_one(open_tab, tmp_path):
    catalogue = tracked(tmp_path, has_clock=False)
    tab = open_offline(open_tab, tmp_path, catalogue, {})
    assert texts(tab, "h3")[0] == "Clip a · track 16 · frames 0 to 11"
    assert texts(tab, ".step") == ["from clip a to b", "5 frames later"]
    assert "camera" not in tab.text("#overview")
    tracks = tracks_of(tracked(tmp_path, catalogue=catalogue)).values()
    assert sorted(track.camera for track in tracks) == ["<i>yard</i>", "gate", "gate"]


def test_cuts_and_links_move_what_the_page_says(visit, host):
    catalogue, tab = host.catalogue, visit.open()

    def saved():
        visit.save(tab)
        return stored(catalogue)

    start = stored(catalogue)
    assert tab.click(".select").text("#selected") == "30 photos selected, with 22 photos not shown"
    assert not tab.click(".select").click(picture_of(1)).can_press("cut")
    tab.press("c").click(".gap >> nth=5").click(picture_of(23))
    assert tab.text("#selected") == "1 photo selected"
    assert "frames 23 to 30 of b track 25" in tab.text("#cutting")
    assert texts(tab, ".leaving .caption") == ["23", "24", "25", "30"]
    assert tab.press("x").text().endswith("to Group 3, which is new.")
    assert texts(tab, f"{group(3)} .maker") == ["Cut by a person", "Cut by the model"]
    assert saved() == [start[0], (0, 1, 22), (3, 23, 30), *start[2:]]
    assert [catalogue.photo(id).first_frame for id in confirmed(catalogue)] == [23, 24, 25, 30]

    # The picture before the cut is not among those that the chooser shows, so the page asks.
    tab.click(f"{group(3)} .select").press("p").click(".choice:has-text('Group 0')")
    tab.page.wait_for_selector("dialog:has-text('A cut or a split told them apart.')")
    tab.overrule().page.wait_for_selector(group(3), state="detached")
    assert saved() == start

    tab.page.hover(".unlink")
    assert texts(tab, ".leaving h3") == FIRST[1:]
    assert texts(tab.click(".unlink"), f"{group(4)} h3") == FIRST[1:]
    tick(tab, 0, 2)
    assert "b track 25 and b track 160 share a frame" in tab.press("m").text()
    tick(tab, 0, 4).press("m")
    makers = texts(tab, f"{group(2)} .link .maker")
    assert makers == ["Linked by a person", "Linked by the model, and confirmed"]
    assert saved() == [(2, 0, 11), (0, 1, 30), (1, 31, 34), (2, 35, 38), (2, 1, 3)]


def test_frames_that_were_saved_again_take_their_clips_listed_camera(tmp_path):
    catalogue = tracked(tmp_path, has_clock=False)
    catalogue.database.run("UPDATE photos SET content = 'h' || id")
    note_same_picture(catalogue, [("h0", "the original")])
    assert tracked(tmp_path, catalogue=catalogue).photo(0).camera == "<i>yard</i>"


def test_both_stores_give_the_same_pieces(open_tab, server, host):
    along = [host.catalogue.photo(13).seen()]
    put(host.catalogue, [12, 20], None, along=along, apart=[[12, 11]])
    divide = """async (data) => {
        const { LocalCatalogue } = await import("./static/local_catalogue.js");
        const served = await (await fetch("api/tracks")).json();
        return [await new LocalCatalogue(JSON.parse(data)).tracking(), served];
    }"""
    data = json.dumps(catalogue_data(host.catalogue))
    offline, served = open_tab(server.address("conflicts")).page.evaluate(divide, data)
    assert offline == served and len(served["pieces"]) == 9


def pieces_shown(tab):
    """Each as its individual, its track, and its first and last frames."""
    read = """(titles) => titles.map((title) =>
        `${title.closest("section").querySelector("h2").textContent} ${title.textContent}`)"""
    titles = tab.page.eval_on_selector_all(".piece h3", read)
    return {tuple(map(int, re.findall(r"\d+", title))) for title in titles}


def pieces_written(out):
    columns = "individual", "track", "first_frame", "last_frame"
    return {tuple(int(row[name]) for name in columns) for row in read_csv(out / "pieces.csv")}


def test_edits_reach_the_trackers_files_and_outlast_regrouping(open_tab, tmp_path):
    fit([*draw_clip(tmp_path), *TINY, "train.epochs=0"], tmp_path / "run")
    out = tmp_path / "out"
    arguments = f"run={tmp_path / 'run'}", f"truth={tmp_path / 'truth.txt'}", f"out={out}"
    succeed("cluster", *arguments)
    tab = open_tab((out / "catalogue.html").as_uri())
    assert tab.text("#done").startswith("5 tracks in 1 clip became")
    assert pieces_shown(tab) == pieces_written(out)
    tab.click(".unlink").search("track 3").click(picture_of("41–42")).press("x")
    number, edited = int(re.search(r"Group (\d+)", tab.text())[1]), pieces_shown(tab.search(""))
    answers = tab.save(tmp_path / "answers.csv")

    succeed("cluster", *arguments, f"answers={answers}")
    assert pieces_written(out) == edited
    succeed("cluster", *arguments, "regroup=true")
    new = {piece for piece in edited if piece[0] >= number - 1}
    assert {piece for piece in pieces_written(out) if piece[0] in (number - 1, number)} == new
    boxes = np.loadtxt(out / "mot/frames.txt", delimiter=",", dtype=int)
    own = boxes[boxes[:, 1] == number]
    assert own[:, 0].tolist() == list(range(41, 61)) and set(own[:, 3]) == {210}

    assert texts(tab.reload(), f"{group(number)} .maker") == ["Cut by a person"]
    idf1 = read_json(out / "summary.json")["idf1"]["renumbered"]
    assert texts(tab, "#scores td")[1:3] == ["62.5%", f"{idf1:.1%}"]
    assert not tab.page.is_visible("#outdated")


def test_the_pictures_that_pieces_show_first_are_spread_from_end_to_end():
    ranks = pieces.shown_first([{"photos": list(range(1, 31))}, {"photos": [40, 41]}])
    assert list(ranks) == [1, 5, 9, 13, 17, 21, 25, 30, 40, 41]
