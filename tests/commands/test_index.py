"""The search index loses nothing, and follows its gallery."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import reid
from reid.retrieval.features import load_features
from tests.helpers import command, read_csv, succeed

WRITER = """
import os, sys, numpy as np
from pathlib import Path
from reid.retrieval.features import Features
from reid.retrieval.gallery import add_to_index
index, name = Path(sys.argv[1]), sys.argv[2]
print(flush=True), input()
for turn in range(20):
    if name == "killed" and turn == 3:  # With the lock held, and the new file not yet in place.
        os.fsync = lambda file: os.kill(os.getpid(), 9)
    add_to_index(index, Features(np.eye(2, dtype="float32")[:1], np.array([f"/{name}/{turn}"])))
"""


@pytest.fixture
def desk(market, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(market / "query", "known")

    def search(*arguments):
        succeed("search", f"run={run}", f"index={tmp_path / 'i.npz'}", "out=found", *arguments)
        return load_features(tmp_path / "i.npz")

    return search


def test_four_writers_with_one_killed_lose_no_row(tmp_path):
    names, pipe = ["a", "b", "c", "killed"], subprocess.PIPE
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path / "i.npz", name], stdin=pipe, stdout=pipe
        )
        for name in names
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:  # All start together.
        writer.stdin.write(b"\n"), writer.stdin.flush()
    assert [writer.communicate() and writer.returncode for writer in writers] == [0, 0, 0, -9]
    expected = {f"/{n}/{turn}" for n in names for turn in range(3 if n == "killed" else 20)}
    assert set(load_features(tmp_path / "i.npz").paths) == expected


def test_changed_images_and_corrected_names_reach_it(desk, market, run, tmp_path):
    files = sorted(tmp_path.glob("known/*"))

    def listed(name):
        (tmp_path / "k.csv").write_text("path,identity\n" + "".join(f"{f},{name}\n" for f in files))

    listed("Wrong")
    desk("gallery=k.csv")
    shutil.copy(files[-1], files[0]), listed("Right")
    desk(f"gallery={market / 'bounding_box_test'}")
    index = desk("gallery=k.csv")
    assert len(index) == 72 and set(index.identities[:24]) == {"Right"}
    np.testing.assert_allclose(index.features[:24], reid.extract(run, files).features, atol=1e-5)
    written = (tmp_path / "i.npz").stat().st_mtime_ns
    assert len(desk("gallery=k.csv")) == 72 and (tmp_path / "i.npz").stat().st_mtime_ns == written
    assert desk(f"gallery={files[3]}").identities[3] == "Right"  # A bare path erases no name.


@pytest.mark.parametrize("first_release", [False, True])
def test_an_image_is_itself_by_any_path_and_after_a_move(desk, tmp_path, first_release):
    def best():
        return max(float(row["similarity"]) for row in read_csv("found/matches.csv"))

    index = desk("gallery=known")
    if first_release:
        np.savez("i.npz", features=index.features, paths=index.paths, model=index.model)
    (tmp_path / "link").symlink_to("known")
    desk("query=known/../link")
    assert best() < 0.99999
    shutil.move("known", "moved")
    desk("query=moved")
    assert best() < 0.99999
    assert {path.split("/")[-2] for path in desk("gallery=moved").paths} == {"moved"}
    assert len(desk(f"gallery={shutil.copytree('moved', 'copy')}")) == 48


def test_extending_a_feature_file_drops_no_column(desk, market, run, tmp_path):
    pattern = r"pattern=(?P<track>\d+)_c"
    succeed("embed", f"run={run}", f"images={market}", pattern, "out=.")
    before = load_features((tmp_path / "features.npz").rename("i.npz"))
    after = desk("gallery=known", pattern)
    assert np.array_equal(after.split[: len(before)], before.split)
    assert len(set(after.tracks)) == len(set(before.tracks)) + 24
    np.savez("i.npz", features=before.features, paths=before.paths, ages=np.arange(len(before)))
    assert "also holds ages" in command("search", f"run={run}", "gallery=known", "index=i.npz").err
