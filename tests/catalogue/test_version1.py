"""Catalogues and pages' files of version 1 open whole. A release wrote the stored ones."""

import contextlib
import shutil
import sqlite3

import pytest

from reid.catalogue import log, merging, opening
from reid.catalogue.database import FILE_NAME
from reid.catalogue.sheet import SHEET, write_sheet
from tests.catalogue import making
from tests.helpers import ROOT, read_csv

STORED = ROOT / "tests" / "stored" / "catalogues"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED / "25e7aca", tmp_path / "old")


def listed(sheet):
    return {r["content"]: (r["cluster"], r["name"], r["placed_by"]) for r in read_csv(sheet)}


def shown(catalogue, folder):
    write_sheet(catalogue, folder / "now.csv")
    return listed(folder / "now.csv")


def give(catalogue, file):
    opening.take_files(catalogue, opening.take_copies(catalogue, [file]))


def test_a_catalogue_is_migrated_in_place_once(old):
    for _ in range(2):
        with contextlib.closing((catalogue := opening.open_in_place(old)).database):
            assert shown(catalogue, old) == listed(old / SHEET)
            assert len(catalogue.features()) == len(catalogue.photos())
            assert log.to_undo(catalogue) is None
            making.assert_is_the_fold(catalogue)


def test_reading_it_leaves_its_file_for_the_earlier_release(old):
    opening.answers_in([old])
    assert (old / FILE_NAME).read_bytes() == (STORED / "25e7aca" / FILE_NAME).read_bytes()


@pytest.mark.parametrize("has_catalogue", [True, False])
def test_its_page_s_file_counts_once(old, has_catalogue):
    catalogue = opening.read_catalogue(old) if has_catalogue else opening.new_catalogue()
    give(catalogue, old / "answers.csv")
    assert shown(catalogue, old) == listed(old / "after_answers.csv")
    making.put(catalogue, range(20), None)
    edited = making.state(catalogue)
    give(catalogue, old / "answers.csv")
    assert making.state(catalogue) == edited


def test_two_copies_that_were_migrated_apart_merge(old):
    ours, theirs = opening.read_catalogue(old), opening.read_catalogue(old)
    making.put(ours, [0], None, name="Ours"), making.put(theirs, [50], None, name="Theirs")
    assert merging.merge(ours, theirs) == 1 and not merging.conflicts(ours)
    assert {"Ours", "Theirs"} <= set(making.state(ours).names.values())


def test_what_was_typed_into_its_sheet_is_taken_even_on_a_confirmed_photo(old):
    row = read_csv(old / SHEET)[1]
    assert (row["name"], row["placed_by"]) == ("Bella", "person")
    making.type_into(old / SHEET, [1], cluster=-1)
    assert shown(opening.read_catalogue(old), old)[row["content"]] == ("-1", "", "person")


def test_waiting_answers_and_the_numbers_of_tracks_come_along(old):
    a, b = read_csv(old / SHEET)[-2:]
    answer = f'["{a["path"]}", "{b["path"]}", "different", "", "{a["content"]}", "{b["content"]}"]'
    with contextlib.closing(sqlite3.connect(old / FILE_NAME)) as connection, connection:
        connection.execute("INSERT INTO edits VALUES (999, 'entry', 'waiting', ?)", [answer])
        connection.execute("INSERT INTO origins VALUES ('a track', 40)")
        connection.execute("UPDATE facts SET value = 45 WHERE name = 'unused'")
    catalogue = opening.read_catalogue(old)
    now = shown(catalogue, old)
    assert a["cluster"] == b["cluster"] and now[a["content"]][0] != now[b["content"]][0]
    assert catalogue.number_for("a track") == 40 and catalogue.unused_number >= 45
