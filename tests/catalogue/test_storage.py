"""Kills, full disks and damaged files lose nothing that was confirmed, and are put into words."""

import contextlib
import itertools
import json
import os
import signal
import sqlite3
import time
from types import SimpleNamespace

import pytest

from reid.catalogue import admission, database, log, merging, opening, page_file
from reid.catalogue.database import FILE_NAME
from reid.catalogue.events import to_plain
from reid.catalogue.sheet import SHEET, take_sheet, write_sheet
from reid.support.errors import UserError
from reid.support.sheets import write_csv
from tests.catalogue import making
from tests.catalogue.making import dump, made, name, put, state


@pytest.fixture
def catalogue(tmp_path):
    made().database.save_as(tmp_path / FILE_NAME)
    with contextlib.closing((found := opening.open_in_place(tmp_path)).database):
        yield found


def edit_until_killed(folder, round: int, pipe: int) -> None:
    """In a child. It writes the id of each edit that the catalogue has confirmed."""
    try:
        catalogue = opening.open_in_place(folder)
        for step in itertools.count():
            edit = making.edit(catalogue, [step % 12, step % 5], None, name=f"{round} {step}")
            admission.submit(catalogue, edit)
            os.write(pipe, f"{edit.id}\n".encode())
    finally:
        os._exit(1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks, which saves importing torch again.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_loses_no_confirmed_event(tmp_path):
    made().database.save_as(tmp_path / FILE_NAME)
    confirmed = []
    for round in range(12):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            edit_until_killed(tmp_path, round, writer)
        os.close(writer)
        with open(reader) as ids:
            confirmed.append(ids.readline().strip())
            time.sleep(round / 1000)  # So that the kills fall at different points of an edit.
            os.kill(child, signal.SIGKILL)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            confirmed += ids.read().split()
    reopened = opening.read_catalogue(tmp_path)
    assert len(confirmed) >= 12
    assert set(confirmed) <= {found.event.id for found in log.entries(reopened)}
    making.assert_is_the_fold(reopened)


def fill_the_disk(catalogue, spare_pages=0):
    pages = catalogue.database.value("PRAGMA page_count")
    catalogue.database.run(f"PRAGMA max_page_count = {pages + spare_pages}")


@pytest.mark.parametrize("spare_pages", range(4))
def test_a_full_disk_refuses_an_edit_whole_and_takes_it_later(catalogue, tmp_path, spare_pages):
    client = making.serving(SimpleNamespace(catalogue=catalogue))
    fill_the_disk(catalogue, spare_pages)
    for step in range(200):
        before = dump(catalogue)
        edit = to_plain(making.edit(catalogue, [step % 12], None, name=f"Cow {step}"))
        if (reply := client.post("/api/events", json=edit)).status_code != 200:
            break
    assert "Free some space" in reply.json["error"]
    assert dump(catalogue) == dump(opening.read_catalogue(tmp_path)) == before
    fill_the_disk(catalogue, spare_pages=1000)
    assert client.post("/api/events", json=edit).status_code == 200
    assert len(log.entries(catalogue)) == step + 1
    making.assert_is_the_fold(catalogue)


def test_a_merge_that_fills_the_disk_changes_nothing(catalogue):
    other, before = made(), dump(catalogue)
    for step in range(40):
        put(other, [step % 12], None)
    fill_the_disk(catalogue, spare_pages=2)
    with pytest.raises(UserError, match="Free some space"):
        merging.merge(catalogue, other)
    assert dump(catalogue) == before


def test_a_bad_file_keeps_the_copies_before_it_out(catalogue, tmp_path):
    name(other := made(), 0, "Bella")
    other.database.save_as(tmp_path / "other" / FILE_NAME)
    (tmp_path / "empty").mkdir()
    before = dump(catalogue)
    with pytest.raises(UserError, match="holds no catalogue"):
        opening.take_copies(catalogue, [tmp_path / "other", tmp_path / "empty"])
    assert dump(catalogue) == before


def test_a_sheet_whose_last_edit_fails_changes_nothing(catalogue, tmp_path):
    making.share_a_frame(catalogue, 6, 9)
    write_sheet(catalogue, tmp_path / SHEET)
    making.type_into(tmp_path / SHEET, [0], cluster=50)
    making.type_into(tmp_path / SHEET, [9], cluster=2)
    before = dump(catalogue)
    with pytest.raises(UserError, match="share a frame"):
        take_sheet(catalogue, tmp_path / SHEET)
    assert dump(catalogue) == before
    assert dump(opening.read_catalogue(tmp_path / FILE_NAME)) == before  # That reads no sheet.


def running(sql):
    def damage(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.executescript(sql)

    return damage


DAMAGES = {
    "text": lambda path: path.write_text("path,cluster\n" * 100),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:-8192] + bytes(8192)),
    "another program's": running("DROP TABLE facts"),
    "no version": running("DELETE FROM facts"),
    "a table lost": running("DROP TABLE followers"),
    "version 1 in name": running("UPDATE facts SET value = 1 WHERE name = 'format_version'"),
    "an event": running("UPDATE events SET event = '{'"),
    "a circle": running(
        """INSERT INTO decisions SELECT 'merged', id, 'x' FROM groups WHERE number = 0;
        INSERT INTO decisions SELECT 'merged', 'x', id FROM groups WHERE number = 0"""
    ),
}


@pytest.mark.parametrize("opener", [opening.open_in_place, opening.read_catalogue])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path, damage, opener):
    name(catalogue := made(), 0, "Bella")
    catalogue.database.save_as(path := tmp_path / FILE_NAME)
    DAMAGES[damage](path)
    damaged = path.read_bytes()
    with pytest.raises(UserError, match=f"{FILE_NAME} is damaged, or is no catalogue"):
        opened = opener(tmp_path)
        log.history(opened, opened.photo(0).group_id)
    assert path.read_bytes() == damaged


def test_a_later_release_s_file_asks_for_an_upgrade(catalogue, tmp_path):
    catalogue.database.set_fact("format_version", opening.CATALOGUE.version + 1)
    with pytest.raises(UserError, match="Upgrade reid"):
        opening.open_in_place(tmp_path)


def test_a_file_that_another_program_has_locked_is_given_up(catalogue, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "SECONDS_TO_WAIT", 0)
    catalogue.database.run("BEGIN EXCLUSIVE")
    with pytest.raises(UserError, match="Close the other program"):
        opening.read_catalogue(tmp_path)


def saved_by_a_page(catalogue, path, alter=lambda copy: None):
    alter(copy := page_file.copy_for_page(catalogue))
    rows = [["", "", "page", f"<{json.dumps(copy)}>"], ["", "", "end", "v2/1"]]
    write_csv(path, ["a", "b", "answer", "event"], rows)
    return path


def test_a_page_s_file_gives_what_the_page_showed_with_or_without_its_catalogue(tmp_path):
    page = made()
    name(page, 0, "Bella"), put(page, [4, 5], None, apart=[[4, 3]]), put(page, [9], 6)
    making.undo(page)
    for catalogue in (made(), opening.new_catalogue()):
        opening.take_copies(catalogue, [saved_by_a_page(page, tmp_path / "answers.csv")])
        assert state(catalogue) == state(page)


@pytest.mark.parametrize(
    "alter",
    [
        lambda copy: copy["photos"].pop(0),
        lambda copy: copy["photos"].append(copy["photos"][0]),
        lambda copy: copy["photos"][5].update(id=2**70),
        lambda copy: copy["events"][0].update(kind="other"),
        lambda copy: copy.update(numbers=[1]),
        lambda copy: copy["numbers"].update(twice=0),
    ],
)
def test_a_page_s_file_that_was_altered_is_named(tmp_path, alter):
    name(page := made(), 0, "Bella")
    with pytest.raises(UserError, match=r"answers\.csv"):
        opening.take_copies(made(), [saved_by_a_page(page, tmp_path / "answers.csv", alter)])
