"""`reid.Gallery` as a user calls it: the docs' loop, its file, and bad input."""

import copy
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
import torch
from PIL import Image

import reid
from reid.data.demo import HEIGHT, WIDTH, draw_figure
from reid.support.formats import GALLERY, Format
from reid.support.runs import read_config, write_config
from reid.support.trees import save_tree
from tests.helpers import ROOT, blocks
from tests.live.saved import contents

CROPS = [np.asarray(draw_figure(identity, 1, 0)) for identity in range(6)]
BOXES = np.array([[at * WIDTH, 0, (at + 1) * WIDTH, HEIGHT] for at in range(6)], float)
GOOD = {"crops": CROPS[:2], "camera": "a", "tracks": [1, 2], "time": 2, "boxes": BOXES[:2]}


@pytest.fixture(scope="module")
def model(run):
    return reid.load(run, "cpu")


@pytest.fixture(scope="module")
def begun(model):
    gallery = reid.Gallery(model, capacity=8)
    gallery.identify(**GOOD | {"time": 1})
    return gallery


def state_of(gallery, folder):
    gallery.save(folder / "state")
    return contents(folder / "state")


def test_the_loop_in_the_docs_keeps_individuals_when_the_tracker_renumbers(
    run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "runs/clip")
    numbers = iter([np.arange(6)] * 20 + [np.arange(6) + 10] * 3)
    scope = {
        "video": [(frame / 25, np.hstack(CROPS)) for frame in range(23)],
        "tracker": lambda frame: (BOXES, next(numbers)),
    }
    (code,) = blocks(ROOT / "docs" / "live.md", "python")
    exec(code, scope)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:6] == [f"0.0 {at} {at + 1} new" for at in range(6)]
    assert lines[-6:] == [f"0.88 {at + 10} {at + 1} known" for at in range(6)]
    assert not scope["gallery"]._matcher.cameras["door"].pieces


def test_all_forms_of_a_frame_give_the_same_gallery(begun, tmp_path):
    plain, other = copy.deepcopy(begun), copy.deepcopy(begun)
    as_opencv = np.ascontiguousarray(CROPS[1][..., ::-1])
    forms = {
        "crops": iter([Image.fromarray(CROPS[0]).convert("RGBA"), as_opencv[..., ::-1]]),
        "tracks": [torch.tensor(1.0), "2"],
        "time": np.float32(2),
        "boxes": torch.from_numpy(BOXES[:2]),
    }
    assert plain.identify(**GOOD) == other.identify(**GOOD | forms) == [(1, False), (2, False)]
    assert state_of(plain, tmp_path) == state_of(other, tmp_path)
    assert plain.identify([], camera=3, tracks=[], time=0, boxes=np.empty((0, 4))) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"crops": Image.fromarray(CROPS[0])}, "Give a list"),
        ({"crops": CROPS[0]}, r"shape \(32, 3\). Give a list of crops"),
        ({"crops": [CROPS[0], CROPS[1] / 255]}, r"crops\[1\] is an array of float64"),
        ({"crops": [CROPS[0], CROPS[1][:, -3:2]]}, r"crops\[1\] has no pixels"),
        ({"crops": [CROPS[0], Image.new("I;16", (4, 4))]}, "more than 8 bits"),
        ({"crops": ["a.png", "b.png"]}, "of type str"),
        ({"camera": None}, "camera=None"),
        ({"tracks": None}, "tracks is of type NoneType"),
        ({"tracks": [1]}, r"2 crop\(s\) and 1 track"),
        ({"tracks": [1, 1]}, "Track 1 is in this frame 2 times"),
        ({"tracks": [1, -1]}, "track -1 is not"),
        ({"tracks": [1, 0.93]}, "track 0.93 is not"),
        ({"time": 1}, "time=1.0 is not after 1.0"),
        ({"time": datetime.fromtimestamp(2, UTC)}, "a datetime with a zone, but .* seconds"),
        ({"camera": "A "}, "differs from the camera 'a' only in case or spaces"),
        ({"time": float("nan")}, "time=nan"),
        ({"boxes": BOXES[:1]}, "not 2 row"),
        ({"boxes": BOXES[:2].T}, "not 2 row"),
        ({"boxes": [[0, 0, 9, 9], [50, 0, 20, 40]]}, r"boxes\[1\] .* right and bottom"),
        ({"crops": CROPS, "tracks": range(6), "boxes": None}, "capacity of at least 12"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(begun, tmp_path, change, message):
    before = state_of(begun, tmp_path)
    with pytest.raises(reid.UserError, match=message):
        begun.identify(**GOOD | change)
    assert state_of(begun, tmp_path) == before


def test_a_camera_may_have_datetimes_but_keeps_to_their_kind(begun):
    gallery, empty = copy.deepcopy(begun), {"crops": [], "camera": "b", "tracks": []}
    gallery.identify(**empty, time=datetime.fromtimestamp(2, UTC))
    assert gallery._matcher.cameras["b"].time == 2
    for time, kind in [(3, "seconds"), (datetime(2020, 1, 1), "a datetime without a zone")]:
        with pytest.raises(reid.UserError, match=f"time is {kind}, but"):
            gallery.identify(**empty, time=time)


def test_ending_the_tracks_of_an_unknown_camera_names_the_known_ones(begun):
    with pytest.raises(reid.UserError, match=r"camera 'A'.* \['a'\]"):
        begun.end_tracks("A")


@pytest.mark.parametrize("setting", [{"capacity": 0}, {"colour": 2}, {"model": None}])
def test_bad_settings_are_named(model, setting):
    with pytest.raises(reid.UserError, match=next(iter(setting))):
        reid.Gallery(**{"model": model} | setting)


def test_colour_counts_as_in_the_run(run, tmp_path):
    config = read_config(shutil.copytree(run, tmp_path / "run"))
    config["graph"] |= {"enrich": True, "colour": 0.3}
    write_config(tmp_path / "run", config)
    assert reid.Gallery(tmp_path / "run", device="cpu")._matcher.colour_share == 0.3


def test_it_says_once_that_lone_crops_cannot_be_linked(model, messages):
    gallery = reid.Gallery(model)
    for track in range(12):
        gallery.identify(CROPS[:1], camera=0, tracks=[track], time=track)
    assert messages.text.count("No frame has had two crops") == 1


def test_only_a_whole_gallery_of_the_same_model_opens(begun, model, run, tmp_path):
    begun.save(tmp_path / "saved")
    assert state_of(reid.Gallery.open(tmp_path / "saved", model), tmp_path) == state_of(
        begun, tmp_path
    )
    other = copy.deepcopy(model)
    other.neck.running_mean += 1
    with pytest.raises(reid.UserError, match="made with another model"):
        reid.Gallery.open(tmp_path / "saved", other)

    (tmp_path / "short").write_bytes((tmp_path / "saved").read_bytes()[:-9])
    save_tree(tmp_path / "later", {"x": torch.ones(1)}, Format((*GALLERY.migrations, print)))
    save_tree(tmp_path / "foreign", {"x": torch.ones(1)}, GALLERY)
    causes = {"short": "damaged", "later": "Upgrade", "foreign": "no gallery", "absent": "no file"}
    for name, cause in (causes | {run / "model.safetensors": "no gallery"}).items():
        with pytest.raises(reid.UserError, match=cause):
            reid.Gallery.open(tmp_path / name, model)
