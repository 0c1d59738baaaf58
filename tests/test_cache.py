"""The cache keeps under its limit, and never loses what is in use."""

import errno
import gc
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reid.data.records import Source
from reid.data.store import open_store
from reid.marks import cache as marks_cache
from reid.neighbours.sparse import Sparse
from reid.support.cache import Entry, make_room
from reid.support.errors import UserError
from tests.helpers import ROOT

SIZE = (100, 100)
STORE_BYTES = 31_000  # One image of that size, with its index.


def limit(monkeypatch, size):
    monkeypatch.setenv("REID_CACHE_GIB", f"{size / 2**30:.20f}")


def put(cache, number, size, used, folder="stores"):
    entry = Entry(cache / folder, f"{number:024x}")
    entry.folder.mkdir(exist_ok=True)
    entry.file("safetensors").write_bytes(bytes(size))
    os.utime(entry.file("safetensors"), (used, used))
    return entry


def is_kept(entry):
    return entry.file("safetensors").exists()


@pytest.fixture
def opened(tmp_path):
    """Opens the store of one grey image."""

    def open_one(shade):
        path = tmp_path / f"{shade}.png"
        if not path.exists():
            Image.new("L", SIZE, shade).save(path)
        return open_store([Source(str(path))], SIZE, tmp_path / "cache")

    return open_one


def shades_in(cache):
    return sorted(int(np.fromfile(file, np.uint8)[0]) for file in cache.glob("stores/*.uint8"))


def test_the_store_used_least_lately_goes_first(opened, tmp_path, monkeypatch):
    limit(monkeypatch, 2 * STORE_BYTES)
    opened(1), opened(2)
    opened(1), opened(3)
    assert shades_in(tmp_path / "cache") == [1, 3]


def test_an_open_store_stays_even_over_the_limit_and_goes_once_closed(
    opened, tmp_path, monkeypatch
):
    limit(monkeypatch, 0)
    first, second = opened(1), opened(2)
    assert shades_in(tmp_path / "cache") == [1, 2] and first.pixels.max() == 1
    del first
    gc.collect()
    opened(2)
    assert shades_in(tmp_path / "cache") == [2] and second.pixels.max() == 2


def test_another_process_protects_an_entry_until_it_is_killed(tmp_path, monkeypatch):
    limit(monkeypatch, 0)
    entry = put(tmp_path, 1, 10, used=1)
    code = (
        "import sys, pathlib; from reid.support.cache import Entry; "
        "entry = Entry(pathlib.Path(sys.argv[1]), sys.argv[2]); "
        "entry.lease_to(sys); print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, entry.folder, entry.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as user:
        user.stdout.readline()
        make_room(tmp_path, 0)
        assert is_kept(entry)
        user.kill()
    make_room(tmp_path, 0)
    assert not is_kept(entry) and not list(tmp_path.glob("stores/*.lease"))


def test_an_entry_that_is_being_built_and_other_files_stay(tmp_path, monkeypatch):
    limit(monkeypatch, 0)
    entry = put(tmp_path, 1, 10, used=1)
    (entry.folder / "mine.safetensors").write_text("A user's own file.")
    with entry.lock():
        make_room(tmp_path, 0)
    assert is_kept(entry) and (entry.folder / "mine.safetensors").exists()


def test_a_short_disk_is_freed_only_if_that_is_enough(tmp_path):
    old, new = put(tmp_path, 1, 100, used=1), put(tmp_path, 2, 100, used=2)
    make_room(tmp_path, 500, free=50)
    assert is_kept(old) and is_kept(new)
    make_room(tmp_path, 120, free=50)
    assert not is_kept(old) and is_kept(new)


@given(st.lists(st.integers(1, 100), max_size=8), st.integers(0, 400), st.integers(0, 100))
def test_the_newest_entries_that_fit_are_kept(tmp_path_factory, sizes, most, needed):
    cache, folders = tmp_path_factory.mktemp("cache"), ("stores", "marks")
    entries = [put(cache, at, size, at + 1, folders[at % 2]) for at, size in enumerate(sizes)]
    with pytest.MonkeyPatch.context() as patch:
        limit(patch, most + 0.5)
        make_room(cache, needed)
    fits = [sum(sizes[at:]) + needed <= most for at in range(len(sizes))]
    assert [is_kept(entry) for entry in entries] == fits


def test_a_limit_that_is_no_number_is_refused(opened, monkeypatch):
    monkeypatch.setenv("REID_CACHE_GIB", "lots")
    with pytest.raises(UserError, match="REID_CACHE_GIB=lots is not a size"):
        opened(1)


def test_nothing_is_deleted_for_a_store_that_the_disk_cannot_hold(tmp_path, monkeypatch):
    idle, in_use = put(tmp_path, 1, 100, used=1), put(tmp_path, 2, 100, used=2)
    with in_use.lock():
        make_room(tmp_path, 200, free=50)
    assert is_kept(idle)
    limit(monkeypatch, 300)
    make_room(tmp_path, 500, free=50)
    assert is_kept(idle) and is_kept(in_use)


def test_a_store_is_reused_where_the_disk_takes_no_new_file(opened, tmp_path, monkeypatch):
    def lock_on_a_full_disk(path, **options):
        lock = FileLock(path, **options)
        if not path.exists():
            lock.acquire = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
        return lock

    opened(1)
    other = put(tmp_path / "cache", 2, 10, used=1, folder="marks")
    limit(monkeypatch, STORE_BYTES / 2)
    monkeypatch.setattr("reid.support.cache.FileLock", lock_on_a_full_disk)
    assert opened(1).pixels.max() == 1
    assert shades_in(tmp_path / "cache") == [1] and is_kept(other)


@pytest.fixture
def kept_marks(tmp_path, monkeypatch):
    """Finds a made-up match between two images with these contents, and lists what is kept."""
    one_match = Sparse(torch.tensor([0]), torch.tensor([1]), torch.ones(1), 2)
    monkeypatch.setattr(marks_cache, "obstacle", lambda images: "")
    monkeypatch.setattr(marks_cache, "find_points", lambda *arguments: None)
    monkeypatch.setattr(marks_cache, "match", lambda points: one_match)
    Image.new("L", SIZE).save(tmp_path / "image.png")
    sources = [Source(str(tmp_path / "image.png"))] * 2

    def find(contents):
        marks_cache.marks_of(sources, np.array(contents), tmp_path, upright=True)
        return list(tmp_path.glob("marks/*.safetensors"))

    return find


def test_marks_are_not_evicted_while_they_are_written(kept_marks, tmp_path, monkeypatch):
    limit(monkeypatch, 0)
    monkeypatch.setattr(os, "fsync", lambda file: make_room(tmp_path, 0))  # Just before the rename.
    assert kept_marks([1, 2])


def test_marks_that_could_not_be_found_again_are_not_kept(kept_marks):
    assert not kept_marks([0, 0])
