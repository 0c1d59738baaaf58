"""Four walkers, and a tracker that swaps two of them and gives a third a new number."""

import csv
import re

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F

import reid
from reid.data.augment import MEAN, STD
from reid.data.demo import draw_figure
from reid.data.video import play
from reid.graph.assembly import Colour, assemble
from reid.graph.mending import mended_tracks
from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.tracks.footage import Footage
from reid.tracks.spans import divided
from tests.data.test_boxes import write
from tests.helpers import TINY, command, fit, read_csv, read_json, succeed


def draw_clip(home):
    """Write the frames, the true tracks and the tracker's. Returns the arguments that read them."""
    truth, tracks = [], []
    (home / "frames").mkdir()
    for frame in range(1, 61):
        scene = Image.new("RGB", (200, 280), "grey")
        for who in range(4):
            scene.paste(draw_figure(who + 1, 1, frame % 7).resize((32, 64)), (2 * frame, 70 * who))
            track = who if frame <= 30 else [1, 0, 7, 3][who]
            box = f"{2 * frame},{70 * who},32,64"
            truth.append(f"{frame},{who},{box},1")
            tracks.append(f"{frame},{track},{box},1")
        scene.save(home / "frames" / f"{frame}.png")
    write(home / "truth.txt", "\n".join(truth))
    write(home / "tracks.txt", "\n".join(tracks))
    data = f"dataset.root={home / 'frames'}", f"dataset.mot={home / 'tracks.txt'}"
    return ["+dataset=mot", *data, "dataset.stride=2"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    home = tmp_path_factory.mktemp("clip")
    return home, fit([*draw_clip(home), *TINY], home / "run")


def test_tracks_are_cut_linked_scored_drawn_and_edited(clip, tmp_path):
    pytest.importorskip("av")
    home, summary = clip
    assert summary["generations"][0]["pieces"] >= 7
    arguments = f"run={home / 'run'}", f"truth={home / 'truth.txt'}", f"out={tmp_path}"
    succeed("cluster", *arguments, "video=true")
    found = read_json(tmp_path / "summary.json")
    assert found["idf1"]["tracker"] == 0.625 and found["idf1"]["renumbered"] == 1
    assert found["switches"] == {"tracker": 3, "renumbered": 0}
    assert len(list(play(str(tmp_path / "videos" / "frames.mp4")))) == 60

    table = read_csv(tmp_path / "clusters.csv")
    last = [row for row in table if re.search(r"/5\d.png.*,210,32,64$", row["path"])]

    def with_last_as(number):
        for row in last:
            row["cluster"] = number
        with open(tmp_path / "clusters.csv", "w", newline="") as file:
            csv.writer(file).writerows([table[0], *(row.values() for row in table)])
        return command("cluster", *arguments)

    assert "share a frame" in with_last_as(table[0]["cluster"]).err
    assert with_last_as("99").status == 0
    _, edited = (row for row in read_csv(tmp_path / "pieces.csv") if row["track"] == "3")
    assert (edited["first_frame"], edited["last_frame"], edited["individual"]) == ("51", "60", "99")
    assert (tmp_path / "mot/frames.txt").read_text().count(",99,") == 10
    (visit,) = (row for row in read_csv(tmp_path / "visits.csv") if row["individual"] == "99")
    assert (visit["start"], visit["end"], visit["time_unit"]) == ("51", "60", "frames in clip")
    assert (edited["clip"], edited["camera"]) == ("frames", str(home / "frames"))


def test_the_trackers_file_is_refused_as_the_truth_before_encoding(clip, tmp_path, monkeypatch):
    home, _ = clip
    monkeypatch.setattr("reid.cluster.job.images_of", None)
    given = f"run={home / 'run'}", f"truth={home / 'tracks.txt'}", f"out={tmp_path}"
    assert "was read as the tracker's" in command("cluster", *given).err


def test_without_mending_a_swap_stays_and_without_tracks_a_warning_comes(clip, tmp_path):
    run, truth = f"run={clip[0] / 'run'}", f"truth={clip[0] / 'truth.txt'}"
    succeed("cluster", run, truth, "dataset.mend=false", f"out={tmp_path / 'a'}")
    assert read_json(tmp_path / "a/summary.json")["idf1"]["renumbered"] < 0.8
    write(tmp_path / "b/visits.csv", (tmp_path / "a/visits.csv").read_text())
    own = write(tmp_path / "b/moves.csv", "date,pasture\n")
    assert "mot/" in succeed("cluster", run, "dataset.tracks=false", f"out={tmp_path / 'b'}").err
    assert own.exists() and not (tmp_path / "b/visits.csv").exists()


def test_colour_links_what_the_features_cannot():
    """Eight walkers are seen, leave, and come back elsewhere with another look."""
    torch.manual_seed(0)
    track = np.arange(16).repeat(6)
    frames = np.tile(np.arange(6), 16) + 1000 * (track // 8)
    together = [(6 * a, 6 * b) for a in range(16) for b in range(a - a % 8, a)]
    spans, motion, no_clock = (
        np.stack([frames] * 2, 1),
        np.ones((96, 2, 5)),
        np.full((96, 2), np.nan),
    )
    footage = Footage(0 * track, track, spans, motion, together, no_clock, 0 * track)
    look, colour = (
        F.normalize(torch.randn(16, 256)[who] + 0.1 * torch.randn(96, 256))
        for who in (track, track % 8)
    )
    codes = torch.from_numpy(track)
    graph = assemble(look, 0 * codes, codes, Search(TorchBackend()), enrich=False)
    assert len(set(mended_tracks(graph, footage)[1])) == 16
    linked = mended_tracks(graph, footage, Colour(colour, 0.6))[1]
    assert len(set(linked)) == 8 and (linked[:48] == linked[48:]).all()


@given(st.lists(st.lists(st.integers(-1, 2), min_size=3, max_size=3), min_size=1, max_size=12))
def test_pieces_meet_exactly_if_they_share_a_frame(table):
    """Each frame's label for each of three tracks, which is −1 while that is lost."""
    frames, tracks = np.nonzero(np.array(table) >= 0)
    sharing = [(a, b) for a, b in np.argwhere(frames[:, None] == frames) if a < b]
    labels = np.array(table)[frames, tracks]
    pieces, pairs = divided(tracks, np.stack([frames] * 2, 1), sharing, labels)
    expected = {(pieces[a], pieces[b]) for a, b in sharing}
    assert {(pieces[a], pieces[b]) for a, b in pairs} == expected


@pytest.mark.parametrize(
    ("target", "white"), [("boxmot", None), ("ultralytics", 1), ("deepstream", 255)]
)
def test_an_export_takes_its_trackers_pixels(clip, tmp_path, target, white):
    runtime = pytest.importorskip("onnxruntime")
    cv2 = pytest.importorskip("cv2")
    run = clip[0] / "run"
    succeed("export", f"run={run}", f"target={target}", f"out={tmp_path}")
    pixels = np.random.default_rng(0).random((3, 3, 32, 16), np.float32)
    usual = ((pixels.transpose(0, 2, 3, 1) - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32)
    ours = reid.load(run).embed(torch.from_numpy(usual)).detach().numpy()
    session = runtime.InferenceSession(str(tmp_path / "model.onnx"))
    inputs = pixels * white if white else usual
    (found,) = session.run(None, {"images": inputs})
    facts = session.get_modelmeta().custom_metadata_map
    scale = float(facts["distance_scale"])
    np.testing.assert_allclose(1 - found @ found.T, scale * (1 - ours @ ours.T), atol=1e-4)
    assert "channels" not in facts
    settings = yaml.safe_load((tmp_path / f"{target}.yaml").read_text())
    assert str(tmp_path) in str(settings)
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "model.onnx"))
    net.setInput(inputs)
    np.testing.assert_allclose(net.forward(), found, atol=1e-3)
