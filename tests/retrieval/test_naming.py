"""The names in an index, as galleries are added to it."""

import zlib

import numpy as np
import pytest

from reid.retrieval.features import Features
from reid.retrieval.gallery import add_to_index
from reid.retrieval.naming import with_names

HERD = "Bella/1 Bella/2 Daisy/3"


@pytest.fixture
def add(tmp_path):
    """Add some files below known/, as a search does. Returns the index's names, and the note."""
    index = None

    def add(files, wish="auto", listed=None):
        nonlocal index
        paths = [f"{tmp_path}/known/{file}.jpg" for file in files.split()]
        # A file keeps its own name when it moves, so that stands for its content.
        contents = [zlib.crc32(path.rpartition("/")[2].encode()) for path in paths]
        images = Features(
            np.ones((len(paths), 1), np.float32),
            np.array(paths),
            identities=None if listed is None else np.array(listed.split("|")),
            contents=np.array(contents),
        )
        named, note = with_names(images, wish, "gallery", index)
        index = add_to_index(tmp_path / "index.npz", named)
        return "|".join(index.names()), note

    return add


@pytest.mark.parametrize("listed", ["B|B|D", "Bella|Bella|Daisy"])
def test_no_folder_names_drops_only_the_names_that_folders_gave(add, listed):
    add(HERD, listed=listed)
    assert add(f"{HERD} Molly/4 Rosie/5")[0] == f"{listed}|Molly|Rosie"
    add("Rosie/5")
    names, note = add(f"{HERD} Molly/4 Rosie/5", wish=False)
    assert names == f"{listed}||"
    assert "dropped: Molly, Rosie." in note and "are kept: B" in note


def test_insisting_on_the_folders_says_what_it_replaces(add):
    add(HERD, listed="B|Bella|Daisy")
    names, note = add(HERD, wish=True)
    assert names == "Bella|Bella|Daisy" and "replace the names of 1 image: B." in note


@pytest.mark.parametrize(
    "files", ["Molly/4 Molly/5", "Molly/head/4 Molly/rump/5", "Molly/Kopf/4 Molly/Hals/5"]
)
def test_an_added_individual_is_named_at_the_level_of_the_others(add, files):
    add(HERD)
    names, note = add(files)
    assert names == "Bella|Bella|Daisy|Molly|Molly" and "1 name: Molly" in note


@pytest.mark.parametrize(
    "files", ["../Molly/4 ../Molly/5", "../Molly/head/4 ../Molly/rump/5", "2025-03-01/4 misc/5"]
)
def test_images_that_get_no_name_are_not_added_in_silence(add, files):
    add(HERD)
    names, note = add(files)
    assert names == "Bella|Bella|Daisy||" and "folder_names=true" in note


def test_a_corrected_name_stays_and_new_images_are_still_named(add):
    add(HERD)
    add("Bella/2", listed="Daisy")
    names, note = add(f"{HERD} Bella/4 Molly/5")
    assert names == "Bella|Daisy|Daisy|Bella|Molly" and "for 1 image, and keeps them" in note


def test_folders_that_the_index_refutes_name_nothing(add):
    add("north/1 north/2 south/3", listed="Bella|Daisy|Molly")
    names, note = add("north/1 north/2 south/3 north/4 east/5")
    assert names == "Bella|Daisy|Molly||" and "2 images without a name" in note


def test_a_renamed_folder_renames_only_the_images_that_it_named(add):
    add(HERD)
    add("Bella/2", listed="Molly")
    assert add("Belle/1 Belle/2 Daisy/3")[0] == "Belle|Molly|Daisy"
