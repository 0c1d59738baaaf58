"""A catalogue of version 2 opens whole. A release wrote the stored one, of two clips and a list."""

import contextlib
import shutil
import sqlite3

import pytest

from reid.catalogue import merging, opening
from reid.catalogue.database import FILE_NAME
from reid.catalogue.events import Refused
from reid.catalogue.tracks import Track, keep_track, tracks_of
from reid.support.errors import UserError
from reid.web.listing import Lister, Query
from tests.catalogue import making
from tests.catalogue.test_version1 import STORED

TRACKS = {
    1: Track("(0, '/tmp/clips/gate', '16')", "16", clip="gate"),
    2: Track("(0, '/tmp/clips/gate', '7')", "7", clip="gate"),
    3: Track("(0, '/tmp/clips/yard', '16')", "16", clip="yard"),
    4: Track("(0, 'pond', 'track b')", "track b", camera="pond"),
}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED / "185af05", tmp_path / "old")


def test_its_tracks_keep_their_ids_keys_and_titles(old):
    for _ in range(2):
        with contextlib.closing((catalogue := opening.open_in_place(old)).database):
            assert tracks_of(catalogue) == TRACKS
            assert keep_track(catalogue, TRACKS[3]) == 3
            (found,) = Lister().listing(catalogue, Query(search="yard track 16"))["groups"]
            assert (found["name"], found["confirmed"], found["found"]) == ("Bella", 4, [4, 5])
            with pytest.raises(Refused, match="gate track 16 and gate track 7 share a frame"):
                making.put(catalogue, [2, 3], 0)
            making.assert_is_the_fold(catalogue)


def test_another_catalogue_takes_it_in_and_leaves_its_file(old):
    merging.merge(ours := opening.new_catalogue(), opening.read_catalogue(old))
    assert tracks_of(ours) == TRACKS and making.state(ours).names == {0: "Bella"}
    assert (old / FILE_NAME).read_bytes() == (STORED / "185af05" / FILE_NAME).read_bytes()


def test_a_broken_key_is_damage(old):
    with contextlib.closing(sqlite3.connect(old / FILE_NAME)) as connection, connection:
        connection.execute("UPDATE tracks SET key = '(' WHERE id = 1")
    with pytest.raises(UserError, match="not as version 2 wrote them"):
        opening.open_in_place(old)
