"""Three walkers before two cameras, through `reid.cluster`: lists that change, and later clips."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image

from reid.app import exports
from reid.app.plan import Plan
from reid.catalogue.opening import read_catalogue
from reid.cli import grouping
from reid.cluster import pipeline
from reid.data.demo import draw_figure
from reid.data.listing import read_listing
from tests.data.test_boxes import write
from tests.helpers import TINY, command, fit, read_csv, read_json, settings_of, succeed

FRAMES = 6  # Of each clip, at five a second.


def draw(folder, name, first=0):
    """The walkers from the moment `first` on. The clip b has another scene and light."""
    (folder / name).mkdir(parents=True)
    lines = []
    for frame in range(1, FRAMES + 1):
        scene, left = Image.new("RGB", (48, 100), "grey"), first + frame
        for who in range(3):
            figure = draw_figure(who + 1, 1 + (name == "b"), 0).resize((16, 32))
            scene.paste(figure, (left, 33 * who))
            scene.putpixel((left, 33 * who), (ord(name), 20 * left, 0))  # No two crops are equal.
            lines.append(f"{frame},{who},{left},{33 * who},16,32,1")
        scene.save(folder / name / f"{frame}.png")
    write(folder / f"{name}.txt", "\n".join(lines))


def listed(path, **clips):
    """Each clip has its camera, and its start in seconds after nine."""
    rows = [f"{clip},{camera},2026-05-04 09:00:{s:04.1f},5" for clip, (camera, s) in clips.items()]
    return write(path, "\n".join(["clip,camera,start,fps", *rows]))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The clips a and b, a run that was given no list, and the later clip c that goes on from a."""
    home = tmp_path_factory.mktemp("cameras")
    draw(home / "first", "a")
    draw(home / "first", "b")
    draw(home / "later", "c", first=FRAMES)
    data = "+dataset=mot", f"dataset.root={home / 'first'}", "dataset.stride=2"
    fit([*data, *TINY, "train.epochs=0"], home / "run")
    return home


@pytest.fixture
def starts(monkeypatch):
    """Has an entry for each time that the run's starting weights are asked for."""
    asked = []
    monkeypatch.setattr(grouping, "_starting_model", lambda _, model: asked.append(1) or model)
    return asked


def test_a_list_is_remembered_and_its_changes_reach_all_files(home, tmp_path, monkeypatch, starts):
    # Three walkers are too few for linking to be sure that the views overlap.
    mend = pipeline.mended_tracks
    monkeypatch.setattr(
        pipeline, "mended_tracks", lambda *given: mend(*given)._replace(overlapping=[(0, 1)])
    )
    out = tmp_path / "out"

    def cluster(*more):
        said = succeed("cluster", f"run={home / 'run'}", f"out={out}", *more).out
        return said, read_json(out / "summary.json")

    clips = listed(tmp_path / "clips.csv", a=("Hall", 0), b=("Lobby", 0))
    said, summary = cluster(f"dataset.clips={clips}", "visit_gap=0.5")
    assert starts and summary["overlapping_cameras"] == [["Hall", "Lobby"]]
    mending = summary["mending"]
    assert mending["tracks"] == 6 and mending["individuals"] == summary["clusters"]
    assert mending["individuals"] == 6 + mending["cuts"] - mending["links"]
    assert "6 tracks became" in said and "give the date of 18 of 18" in said
    assert not any(noise in said for noise in ("nats", "train:", "no time of capture", "anew"))
    times = {row["time"] for row in read_csv(out / "sightings.csv")}
    assert times == {f"2026-05-04T09:00:00{part}" for part in (".000", ".400", ".800")}

    listed(clips, a=("Hall", 0), b=("Porch", 0))
    said, summary = cluster()
    assert summary["overlapping_cameras"] == [["Hall", "Porch"]] and (out / "moves.csv").exists()
    assert "start of b is not" in said and "grouped anew" in said and "over 0.5 s" in said

    clips.unlink()
    assert "which is gone" in command("cluster", f"run={home / 'run'}", f"out={out}").err
    said, summary = cluster("dataset.clips=false")
    assert "overlapping_cameras" not in summary and "Removed the earlier moves.csv" in said
    assert "18 of 18 images have a time only within their clip" in said
    assert not any(row["time"] for row in read_csv(out / "sightings.csv"))


def test_later_clips_join_the_earlier_ones(home, tmp_path, monkeypatch, starts):
    run, out = f"run={home / 'run'}", tmp_path / "out"
    clips = listed(tmp_path / "clips.csv", a=("Hall", 0), b=("Lobby", 30), c=("Hall", 1.2))
    succeed("cluster", run, f"dataset.clips={clips}", "visit_gap=0.5", f"out={out}")
    before = {name: (out / f"mot/{name}.txt").read_text() for name in "ab"}

    later = "+dataset=mot", f"dataset.root={home / 'later'}", "dataset.stride=2"
    truth = shutil.copy(home / "later/c.txt", tmp_path)
    said = succeed("cluster", run, *later, f"truth={truth}", f"out={out}")
    assert len(starts) == 2 and "misspelled" not in said.err and "anew" not in said.out
    assert {name: (out / f"mot/{name}.txt").read_text() for name in "ab"} == before
    visits = [(row["first_clip"], row["last_clip"]) for row in read_csv(out / "visits.csv")]
    assert sorted(visits) == [("a", "c")] * 3 + [("b", "b")] * 3
    assert list(read_json(out / "summary.json")["idf1_clips"]) == ["c"]

    gaps = []  # With the number of clips that have a start.
    monkeypatch.setattr(
        "reid.cluster.tracks.write_visits",
        lambda *given: gaps.append((len(given[2].starts), given[-1])),
    )
    (tmp_path / "export").mkdir()
    plan = Plan(photos=str(home / "first"), format="mot")
    (warning,) = exports._write_tables(tmp_path / "export", read_catalogue(out), plan, "day")
    assert (
        gaps == [(2, 0.5)] and "leave out 1 clip of the catalogue" in warning and ": c." in warning
    )


def test_folders_keep_their_own_lists_and_clips_their_own_names(home, tmp_path):
    draw(tmp_path / "new", "a", first=FRAMES)
    shutil.copytree(home / "first/b", tmp_path / "new/b")
    shutil.copy(home / "first/b.txt", tmp_path / "new")
    old = listed(tmp_path / "old.csv", a=("Hall", 0), b=("Lobby", 0))
    new = listed(tmp_path / "new.csv", a=("Hall", 20), b=("Porch", 0))
    first = settings_of("+dataset=mot", f"dataset.root={home / 'first'}", f"dataset.clips={old}")
    now = replace(first.dataset, root=str(tmp_path / "new"), clips=str(new))
    broken = replace(first.dataset, root=str(tmp_path / "nowhere"))

    listing = read_listing(now, [first.dataset, broken])
    tracking = listing.tracking
    assert {
        name: (tracking.cameras[clip], tracking.date_of(tracking.starts[clip])[-2:])
        for clip, name in tracking.short_names.items()
    } == {"a": ("Hall", "20"), "b": ("Porch", "00"), "first/a": ("Hall", "00")}
    (finding,) = listing.findings
    assert "nowhere are not read again" in finding.problem
