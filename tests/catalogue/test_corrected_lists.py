"""Names that are corrected in a list, after a person has confirmed more photos."""

import pytest

from reid.catalogue import log
from reid.catalogue.answers import take_answers
from reid.catalogue.events import Edit
from reid.catalogue.opening import new_catalogue
from reid.catalogue.sheet import take_sheet, write_sheet
from reid.catalogue.survey import account_of_captures, counts
from reid.constraints.answers import Answer
from tests.catalogue.making import add_folder, image


def give(catalogue, names):
    """A list with one letter for each of the first photos' names."""
    answers = [Answer(image(n).path, image(n).path, "same", name) for n, name in enumerate(names)]
    return take_answers(catalogue, [(answer, answer.a) for answer in answers], "the list")


def shown(catalogue):
    groups = [catalogue.group(photo.group_id) for photo in catalogue.photos()[:6]]
    return "".join(group.name or "?" for group in groups), [group.number for group in groups]


@pytest.fixture
def catalogue():
    """The list names A, A, B and B. A person has put a fifth photo with A, and a sixth with B.

    A has the number 1, and B has 0.
    """
    add_folder(catalogue := new_catalogue(), range(7))
    give(catalogue, "AABB")
    for photo, name in ((4, "A"), (5, "B")):
        group, seen = catalogue.bearers(name)[0].id, catalogue.photo(photo).seen()
        log.append(catalogue, [Edit(id=name, group=group, photos=[seen])])
    return catalogue


@pytest.mark.parametrize(
    ("names", "expected", "numbers"),
    [
        ("CCBB", "CCBBCB", [1, 1, 0, 0, 1, 0]),
        ("BBAA", "BBAABA", [1, 1, 0, 0, 1, 0]),
        ("BABB", "BABBAB", [0, 1, 0, 0, 1, 0]),
        ("ABBB", "ABBBAB", [1, 0, 0, 0, 1, 0]),
        ("CABB", "CABBAB", [2, 1, 0, 0, 1, 0]),
    ],
)
def test_an_individual_stays_whole_and_keeps_its_number(catalogue, names, expected, numbers):
    give(catalogue, names)
    assert shown(catalogue) == (expected, numbers)
    assert give(catalogue, names) == []
    give(catalogue, "AABB")
    assert shown(catalogue) == ("AABBAB", [1, 1, 0, 0, 1, 0])


def test_photos_that_the_list_leaves_behind_are_pointed_out(catalogue):
    warnings = give(catalogue, "BBBB")
    assert shown(catalogue)[0] == "BBBB?B"
    assert any("Group 1, which was 'A'" in warning for warning in warnings)


def test_the_account_of_captures_counts_the_photos_in_no_group(catalogue):
    catalogue.database.run("UPDATE photos SET time = '2025-03-01'")
    assert "leaves out 1 that are in no group" in account_of_captures(counts(catalogue))


def test_a_side_that_is_typed_into_the_sheet_gets_a_warning(catalogue, tmp_path, messages):
    catalogue.database.run("UPDATE photos SET side = 'left'")
    write_sheet(catalogue, sheet := tmp_path / "clusters.csv")
    take_sheet(catalogue, sheet)
    assert "not read back" not in messages.text
    sheet.write_bytes(sheet.read_bytes().replace(b"left", b"right", 1))
    take_sheet(catalogue, sheet)
    assert "'right' under side" in messages.text
