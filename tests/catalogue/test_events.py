"""Single cases of what events do, beside the random ones of test_machine.py."""

import pytest

from reid.catalogue import log, merging, opening
from reid.catalogue.admission import submit
from reid.catalogue.answer_files import read_answer_file
from reid.catalogue.database import FILE_NAME
from reid.catalogue.events import Edit, Refused
from reid.catalogue.sheet import SHEET, take_sheet, write_sheet
from reid.support.errors import UserError
from tests.catalogue import making
from tests.catalogue.making import LABELS, answer, made, name, numbers, put, state, type_into, undo


@pytest.fixture
def catalogue():
    return made()


@pytest.fixture
def sheet(catalogue, tmp_path):
    write_sheet(catalogue, tmp_path / SHEET)
    return tmp_path / SHEET


@pytest.fixture
def give(catalogue, tmp_path):
    """Give rows such as (0, 3, "same") and (0, "Bella") as answers.csv. Returns the warnings."""

    def give(*rows):
        lines = ["a,b,answer,name"]
        for a, *rest in rows:
            cells = ["", "", *rest] if len(rest) == 1 else [making.image(rest[0]).path, rest[1], ""]
            lines.append(",".join([making.image(a).path, *cells]))
        (tmp_path / "answers.csv").write_text("\n".join(lines))
        return " ".join(opening.take_files(catalogue, [read_answer_file(tmp_path / "answers.csv")]))

    return give


def test_a_corrected_answer_takes_back_its_merge_and_an_undo_brings_that_back(catalogue):
    name(catalogue, 0, "Bella")
    before = state(catalogue)
    answer(catalogue, 0, 3, "same")
    merged = state(catalogue)
    assert numbers(catalogue)[:6] == [0] * 6
    answer(catalogue, 0, 3, "different")
    assert state(catalogue) == before
    undo(catalogue)
    assert state(catalogue) == merged
    undo(catalogue)
    assert state(catalogue) == before


def test_correcting_one_row_of_a_file_sends_back_only_its_own_followers(catalogue, give):
    give((0, 3, "same"), (6, 9, "same"))
    assert numbers(catalogue) == [0] * 6 + [2] * 6
    give((0, 3, "different"), (6, 9, "same"))
    assert numbers(catalogue) == LABELS[:6] + [2] * 6


def test_a_correction_draws_no_group_after_a_photo_that_was_confirmed_earlier(catalogue):
    answer(catalogue, 3, 9, "different")
    put(catalogue, [3], None)
    answer(catalogue, 3, 9, "unsure")
    assert numbers(catalogue)[3:6] == [4, 1, 1]


def test_an_answer_that_would_cost_another_its_effect_is_refused(catalogue):
    answer(catalogue, 0, 1, "same"), answer(catalogue, 1, 2, "same")
    with pytest.raises(Refused, match=r"1\.jpg and 2\.jpg as the same"):
        answer(catalogue, 0, 2, "different")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("BELLA", "called Bella already"),
        ("NA", "not known"),
        ("?", "not known"),
        ("9.82E+14", "rounded"),
        ("two\nlines", "one line"),
        ("x" * 201, "at most 200"),
    ],
)
def test_a_name_that_cannot_be_is_refused_on_a_page_and_in_a_sheet(catalogue, sheet, text, words):
    name(catalogue, 0, "Bella")
    with pytest.raises(Refused, match=words):
        name(catalogue, 3, text)
    write_sheet(catalogue, sheet)
    type_into(sheet, [3], name=text)
    with pytest.raises(UserError, match="both called" if text == "BELLA" else words):
        take_sheet(catalogue, sheet)


@pytest.mark.parametrize("text", ["Nan", "Unknown 17", "گل\u200cناز"])
def test_an_unusual_name_is_taken(catalogue, text):
    name(catalogue, 0, text)
    assert state(catalogue).names == {0: text}


def test_a_file_s_placeholders_join_nobody_and_two_spellings_are_reported(catalogue, give):
    warnings = give((0, "NA"), (3, "NA"), (6, "Bob"), (9, "bob"))
    assert numbers(catalogue) == LABELS and state(catalogue).names == {2: "Bob", 3: "bob"}
    assert "2 name(s) are not used" in warnings and "'Bob' beside 'bob'" in warnings


def test_an_undo_that_would_give_a_name_twice_is_refused(catalogue):
    name(catalogue, 0, "Bella"), name(catalogue, 0, "Cleo")
    typed = Edit(id="typed", source=SHEET, group=catalogue.photo(3).group_id, name="Bella")
    log.append(catalogue, [typed])
    with pytest.raises(Refused, match="both be called Bella"):
        undo(catalogue)


def test_a_number_that_is_typed_back_restores_the_group(catalogue, sheet):
    for number in (-1, 0):
        type_into(sheet, [2], cluster=number)
        take_sheet(catalogue, sheet)
        write_sheet(catalogue, sheet)
    assert numbers(catalogue) == LABELS


def test_a_row_that_is_moved_takes_no_deleted_row_along(catalogue, sheet):
    lines = sheet.read_text().splitlines()
    sheet.write_text("\n".join(lines[:2]))
    type_into(sheet, [0], cluster=1)
    take_sheet(catalogue, sheet)
    assert numbers(catalogue) == [1, *LABELS[1:]]


def test_a_sheet_that_stays_open_adds_to_the_individual_that_it_founded(catalogue, sheet):
    for row in (7, 0):
        type_into(sheet, [row], cluster=20)
        take_sheet(catalogue, sheet)
    assert numbers(catalogue)[0] == numbers(catalogue)[7] == 20 and not merging.conflicts(catalogue)


def test_two_names_can_be_swapped_in_a_sheet(catalogue, sheet):
    name(catalogue, 0, "Bella"), name(catalogue, 3, "Cleo")
    write_sheet(catalogue, sheet)
    type_into(sheet, [0], name="Cleo"), type_into(sheet, [3], name="Bella")
    take_sheet(catalogue, sheet)
    assert state(catalogue).names == {0: "Cleo", 1: "Bella"}


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"status": "ok"}, "Type confirmed"),
        ({"cluster": 1.5}, "no whole number"),
        ({"shown": "r1n99|77|m|"}, "another catalogue"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(catalogue, sheet, cells, words):
    type_into(sheet, [0], **cells)
    with pytest.raises(UserError, match=f"line 2.*{words}"):
        take_sheet(catalogue, sheet)


def test_a_stale_sheet_s_move_waits_where_a_page_has_moved_the_photo(catalogue, sheet):
    put(catalogue, [0, 3], 3)
    type_into(sheet, [0, 1], cluster=2)
    take_sheet(catalogue, sheet)
    assert numbers(catalogue)[:2] == [1, 2]
    assert [(one.ours, one.theirs) for one in merging.conflicts(catalogue)] == [
        ("0.jpg belongs to Group 1.", "0.jpg belongs to Group 2.")
    ]


class TestTracksThatShareAFrame:
    @pytest.fixture(autouse=True)
    def tracks(self, catalogue):
        making.share_a_frame(catalogue, 0, 3)

    def test_a_page_cannot_join_them(self, catalogue):
        answer(catalogue, 3, 6, "same")
        for join in (lambda: put(catalogue, [3], 0), lambda: answer(catalogue, 0, 6, "same")):
            with pytest.raises(Refused, match="share a frame"):
                join()
        with pytest.raises(Refused, match="share a frame"):
            put(catalogue, [0, 6], None)  # The answer would take photo 3 along.

    @pytest.mark.parametrize("rows", [[(0, 3, "same")], [(0, "Bella"), (3, "Bella")]])
    def test_a_file_cannot(self, catalogue, give, rows):
        assert "share a frame" in give(*rows) and numbers(catalogue) == LABELS

    def test_an_answer_on_others_does_not(self, catalogue):
        answer(catalogue, 1, 4, "same")
        found = numbers(catalogue)
        assert found[1] == found[4] and found[0] != found[3]

    def test_the_model_cannot(self, catalogue):
        making.group_by(catalogue, [0] * 12, regroup=True)
        assert numbers(catalogue)[0] != numbers(catalogue)[3]

    def test_an_undo_cannot(self, catalogue, sheet):
        put(catalogue, [0, 1], 0), put(catalogue, [0], None)
        write_sheet(catalogue, sheet)
        type_into(sheet, [3], cluster=0)
        take_sheet(catalogue, sheet)
        with pytest.raises(Refused, match="share a frame"):
            undo(catalogue)

    def test_another_copy_s_edit_waits_and_its_other_work_comes(self, catalogue):
        put(other := made(), [0, 3], 0), name(other, 6, "Cleo")
        merging.merge(catalogue, other)
        assert numbers(catalogue) == LABELS and state(catalogue).names == {2: "Cleo"}
        (conflict,) = merging.conflicts(catalogue)
        with pytest.raises(Refused, match="share a frame"):
            merging.settle(catalogue, conflict.event.id, take_theirs=True)

    def test_they_come_along_with_their_photos(self, catalogue):
        merging.merge(fresh := opening.new_catalogue(), catalogue)
        with pytest.raises(Refused, match="share a frame"):
            put(fresh, [3], 0)


class TestTwoCopies:
    def test_work_on_different_matters_and_the_same_work_make_no_conflict(self, catalogue):
        other = made()
        for copy in (catalogue, other):
            put(copy, [1, 2], None, name="Bella"), answer(copy, 6, 9, "different")
        name(catalogue, 3, "Cleo"), name(other, 6, "Dot")
        merging.merge(catalogue, other), merging.merge(other, catalogue)
        for copy in (catalogue, other):
            assert sorted(state(copy).names.values()) == ["Bella", "Cleo", "Dot"]
            assert not merging.conflicts(copy)

    @pytest.mark.parametrize("take_theirs", [False, True])
    @pytest.mark.parametrize(
        "work",
        [
            lambda copy, side: name(copy, 0, ["Bella", "Cleo"][side]),
            lambda copy, side: put(copy, [0], [3, 6][side]),
            lambda copy, side: answer(copy, 0, 3, ["same", "different"][side]),
        ],
    )
    def test_a_conflict_is_settled_once_though_the_other_works_on(self, work, take_theirs):
        copies = ours, theirs = made(), made()
        work(ours, 0), work(theirs, 1)
        wanted = state(copies[take_theirs])
        merging.merge(ours, theirs)
        (conflict,) = merging.conflicts(ours)
        merging.settle(ours, conflict.event.id, take_theirs)
        answer(theirs, 10, 11, "unsure")
        merging.merge(theirs, ours)
        assert state(ours) == state(theirs) == wanted and not merging.conflicts(theirs)

    def test_an_answer_that_cannot_hold_here_is_listed_until_they_undo_it(self, catalogue):
        name(catalogue, 0, "Bella"), name(catalogue, 3, "Cleo")
        answer(other := made(), 0, 3, "same")
        merging.merge(catalogue, other)
        assert [one.ours for one in merging.conflicts(catalogue)] == [
            "0.jpg and 3.jpg show two individuals."
        ]
        undo(other)
        merging.merge(catalogue, other)
        assert not merging.conflicts(catalogue)

    def test_their_listed_name_for_our_named_individual_is_listed(self, catalogue, give):
        give((0, "Bella"))
        name(ours := made(), 0, "Cleo")
        merging.merge(ours, catalogue)
        (conflict,) = merging.conflicts(ours)
        merging.settle(ours, conflict.event.id, take_theirs=True)
        assert ours.group(ours.photo(0).group_id).name == "Bella"


def test_an_edit_must_say_what_it_saw(catalogue):
    blind = Edit(id="blind", group=catalogue.photo(0).group_id, name="Bella")
    with pytest.raises(Refused, match="how it saw"):
        submit(catalogue, blind)


def test_another_copys_undo_offers_no_redo_that_the_next_undo_would_pass_over(catalogue, tmp_path):
    name(catalogue, 0, "Bella")
    catalogue.database.save_as(tmp_path / FILE_NAME)
    other = opening.open_in_place(tmp_path)
    undo(other)
    name(catalogue, 3, "Cleo")
    merging.merge(catalogue, other)
    other.database.close()
    assert list(state(catalogue).names.values()) == ["Cleo"]
    assert log.to_redo(catalogue) is None
