import re
import shutil
import socket
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from PIL import Image

from reid.cli import launch
from reid.cli.config import create_method
from reid.cli.defaults import CONF
from reid.cli.launch import compose
from reid.data.decode import decode
from reid.data.splits import read_splits
from reid.support.runs import flatten
from reid.training.folder import MAY_CHANGE
from reid.training.trainer import Trainer
from tests.helpers import (
    SMALL_VIT,
    TINY,
    command,
    fit,
    market_rows,
    read_csv,
    read_json,
    settings_of,
    succeed,
)

PUBLISHED = ["gsmlp", "mmcl", "ssml", "cluster_contrast", "ca_jaccard", "cap", "o2cap"]
PUBLISHED += ["spcl", "ice", "pplr"]


def test_the_demo_learns_with_asynchronous_refreshes(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "reid.train", "train.epochs=4"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    (summary,) = map(read_json, tmp_path.glob("runs/*/summary.json"))
    assert summary["final"]["mAP"] >= summary["initial"]["mAP"] + 0.25
    first, *lags = (g["installed_step"] - g["requested_step"] for g in summary["generations"])
    assert first == 0 and lags == [lags[0]] * 3 and 0 < lags[0] < 20
    assert (
        "synthetic" in done.stdout
        and done.stdout.count("\nGeneration ") == 4
        and "\r" not in done.stdout
    )


def test_a_run_leaves_the_fixed_files(run):
    summary = read_json(run / "summary.json")
    assert {"steps", "weights_sha256", "images_per_second", "peak_memory_bytes", "final"} <= set(
        summary
    )
    assert summary["stall_share"] == summary["seconds"]["stalled"] / summary["seconds"]["training"]
    assert (
        summary["seconds"]["first_step"] + summary["seconds"]["training"]
        < summary["seconds"]["total"]
    )
    assert {"metrics.jsonl", "config.yaml", "model.safetensors", "checkpoints", "report.html"} <= {
        p.name for p in run.iterdir()
    }


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("+dataset=market", "dataset.root"),
        ("dataset=msmt dataset.root=.", "Unpack MSMT17"),
        ("+dataset=duke", "Use one of: addaxai, camtrap, coco, csv, cuhk03"),
        ("train.epoch=3", "Did you mean train.epochs?"),
        ("+train.epoch=3", "Use one of: epochs"),
        ("train.epochs=many", "whole number"),
        ("train.epochs", "key=value"),
        ("optim.lr=nan", "out of range"),
        ("refresh.lag=41", "from 0 to 40"),
        ("refresh.encode_every=2", "raise refresh.every"),
        ("model.bn_group=24", "Use a divisor"),
        ("train.accumulate=3", "multiple of 3"),
        ("model.backbone=resnet51x", "timm name"),
        ("model.weights=missing.pth", "Check the path"),
        ("device=cuda:99", "device=cpu"),
        ("preset=fish", "people"),
        ("train.compile=maybe", "auto, true, false"),
        ("model=osnet", "model.weights=FILE"),
        ("model.mean=[128,128,128]", "from 0 to 1"),
        ("resume=nowhere", "reid.train wrote"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cure(tmp_path, monkeypatch, arguments, cure):
    monkeypatch.chdir(tmp_path)
    result = command("train", "out=run", *arguments.split())
    assert result.status == 2 and cure in result.err
    assert "Traceback" not in result.err and len(result.err.splitlines()) <= 4
    assert not (
        tmp_path / "run" / "config.yaml"
    ).exists()  # So the corrected command can use the folder.


def test_unreachable_weights_exit_with_2_and_the_cure(tmp_path, monkeypatch):
    with socket.socket() as closed:  # A hub of our own that refuses every connection.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE")
        done = subprocess.run(
            [sys.executable, "-m", "reid.train", "+experiment=cpu"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert (
        done.returncode == 2
        and "model.weights=FILE" in done.stderr
        and "Traceback" not in done.stderr
    )


@pytest.mark.parametrize("name", [path.stem for path in sorted(CONF.glob("experiment/[!_]*.yaml"))])
def test_every_experiment_trains(tiny, tmp_path, name):
    own_model = SMALL_VIT if name == "vit" else []
    summary = fit(
        [f"+experiment={name}", *tiny, *own_model], tmp_path, "train.steps=2", "dataset.every=2"
    )
    assert (summary["steps"], summary["skipped_steps"]) == (6, 0)


@pytest.mark.parametrize("choice", ["+experiment=vit", "model=dinov2_small"])
def test_a_transformer_follows_the_preset_and_has_its_own_optimiser(choice):
    people, animals = (settings_of(choice, f"preset={name}") for name in ("people", "animals"))
    assert (people.model.size, animals.model.size) == ([224, 112], [224, 224])
    assert (people.optim.name, people.optim.backbone_lr_scale) == ("adamw", 0.15)


@pytest.mark.parametrize(
    ("preset", "size", "stripes", "frozen", "scale"),
    [
        ("people", [112, 56], [0, 0, 0, 4], 2, 0.4),
        ("overhead", [84, 84], [0, 0, 1, 0], 1, 0.4),
        ("animals", [84, 84], [4, 4, 4, 0], 1, 0.1),
        ("objects", [84, 84], [4, 4, 4, 0], 1, 0.1),
    ],
)
def test_the_cpu_overlay_makes_a_transformer_small(preset, size, stripes, frozen, scale):
    settings = settings_of("+experiment=[cpu,vit]", f"preset={preset}")
    model = settings.model
    assert settings.optim.backbone_lr_scale == scale
    assert (model.size, model.stripes, model.frozen) == (size, stripes, frozen)
    assert settings_of("+experiment=vit").model.stripes is None


@pytest.mark.parametrize("name", PUBLISHED)
def test_no_default_reaches_a_published_recipe(name, tmp_path, monkeypatch):
    """Every number and switch among the defaults is changed, in a copy of conf/."""

    def learning():
        settings = flatten(compose("train", ["dataset=market", f"experiment={name}"]))
        sections = ("model.", "augment.", "method.", "graph.", "train.", "optim.", "refresh.")
        neutral = (*MAY_CHANGE, "refresh.mode", "graph.search", "graph.recall")
        return {
            k: v
            for k, v in settings.items()
            if k.startswith(sections) and not k.startswith(neutral)
        }

    expected, copy = learning(), shutil.copytree(CONF, tmp_path / "conf")
    for path in (copy / "train.yaml", copy / "_graph.yaml", *copy.glob("method/*.yaml")):
        text = re.sub(r"(?m)^(  \w+:) (?![{| ]).*$", r"\1 changed", path.read_text("utf-8"))
        path.write_text(text, "utf-8")
    monkeypatch.setattr(launch, "CONF", copy)
    assert compose("train", ["dataset=market"])["optim"]["lr"] == "changed"
    assert learning() == expected


def test_experiments_and_presets_set_what_they_say():
    gsmlp = settings_of("+dataset=msmt", "+experiment=[gsmlp,cpu]")
    assert (
        gsmlp.method["tau"],
        gsmlp.refresh.encode_every,
        gsmlp.dataset.camstyle,
        gsmlp.model.backbone,
    ) == (0.6, 5, True, "resnet18")
    assert create_method(settings_of("+experiment=o2cap").method).online
    assert not settings_of("+experiment=cap").graph.enrich and settings_of().graph.enrich
    default, animals = (
        settings_of("dataset=market"),
        settings_of("+dataset=folder", "preset=animals"),
    )
    assert (default.model.backbone, default.model.size) == ("resnet50", [256, 128])
    assert (animals.model.size, animals.augment.flip) == ([224, 224], False)


def test_a_sweep_leaves_no_thread_and_no_trainer_behind(tiny, tmp_path, monkeypatch):
    steps, trainers, seen = Trainer.steps, weakref.WeakSet(), []

    def watched(self):
        trainers.add(self)
        seen.append((threading.active_count(), len(trainers)))
        return steps(self)

    monkeypatch.setattr(Trainer, "steps", watched)
    succeed(
        "train",
        *tiny,
        "-m",
        "train.epochs=1",
        "dataset.every=3",
        "seed=range(2)",
        "method=knn,camera_proxy",
        f"out={tmp_path}",
    )
    summaries = (read_json(tmp_path / str(job) / "summary.json") for job in range(4))
    assert len({summary["weights_sha256"] for summary in summaries}) == 4
    assert set(seen) == {(seen[0][0], 1)}


def flat_folder(market, folder, count):
    folder.mkdir()
    for at, file in enumerate(sorted(market.glob("bounding_box_train/*"))[:count]):
        shutil.copy(file, folder / f"Bild {at * 7919 % 1000} é.PNG")
    return ["+dataset=folder", f"dataset.root={folder}", *TINY]


@pytest.mark.parametrize("method", ["camera_proxy", "gsmlp"])
@pytest.mark.parametrize("count", [2, 10, 129])  # 129 leaves a last slice of one.
def test_a_flat_folder_trains_and_reports_its_health(market, tmp_path, count, method):
    result = succeed(
        "train",
        *flat_folder(market, tmp_path / "mes (photos), 猫", count),
        f"method={method}",
        f"out={tmp_path / 'run'}",
    )
    summary = read_json(tmp_path / "run" / "summary.json")
    assert "final" not in summary and summary["skipped_steps"] == 0
    assert "no identities" in result.out and "agreement" in summary["generations"][-1]
    assert command("evaluate", f"run={tmp_path / 'run'}").status == 2


def test_unreadable_files_are_skipped_and_listed_up_to_a_share(market, tmp_path):
    arguments = flat_folder(market, tmp_path / "images", 20)
    for name in ("=a.jpg", "b.jpg"):
        (tmp_path / "images" / name).touch()
    assert (
        "2 of 22 images are unreadable" in succeed("train", *arguments, f"out={tmp_path / 'a'}").err
    )
    assert [row["path"][-5:] for row in read_csv(tmp_path / "a" / "unreadable.csv")] == [
        "a.jpg",
        "b.jpg",
    ]
    result = command("train", *arguments, "dataset.max_unreadable=0.05", f"out={tmp_path / 'b'}")
    assert (
        result.status == 2
        and "Generation" not in result.out
        and (tmp_path / "b" / "unreadable.csv").exists()
    )


def test_a_spreadsheet_from_excel_trains_as_the_dataset_does(market, run, tmp_path):
    lines = [
        "My survey;;;",
        "File;Identity;Camera;Split",
        *(";".join(row).replace("/", "\\") for row in market_rows(market)),
    ]
    (tmp_path / "list.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    summary = fit(
        [
            "+dataset=csv",
            f"dataset.root={tmp_path / 'list.csv'}",
            "dataset.columns.path=File",
            *TINY,
        ],
        tmp_path / "run",
    )
    expected = read_json(run / "summary.json")
    assert (summary["weights_sha256"], summary["final"]) == (
        expected["weights_sha256"],
        pytest.approx(expected["final"]),
    )


def test_one_camera_with_identities_holds_some_out(market, tmp_path, messages):
    rows = [
        f"{path},{identity}" for path, identity, camera, _ in market_rows(market) if camera == "1"
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,identity", *rows]))
    summary = fit(
        ["+dataset=csv", f"dataset.root={tmp_path / 'list.csv'}", *TINY], tmp_path / "run"
    )
    assert "4 held-out identities" in messages.text and "own image" in summary["final"]["rule"]
    assert summary["generations"][0]["images"] == 42 and summary["final"]["queries"] == 12


@pytest.mark.parametrize("kind", ["frames", "video"])
def test_a_tracker_file_with_frames_or_a_video(tmp_path, kind):
    frames, lines = np.zeros((12, 64, 160, 3), np.uint8), []
    for frame in range(12):
        for track in range(4):
            frames[frame, :, 40 * track : 40 * track + 40] = (20 * frame, 60 * track, 128)
            lines.append(f"{frame + 1},{track},{40 * track + 8},4,24,50,1,-1,-1,-1")
    clip = tmp_path / ("clip.mp4" if kind == "video" else "clip")
    (tmp_path / "clip.txt").write_text("\n".join(lines))
    if kind == "video":
        av = pytest.importorskip("av")
        with av.open(str(clip), "w") as container:
            stream = container.add_stream("mpeg4", 10, width=160, height=64, bit_rate=10**7)
            for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                container.mux(stream.encode(frame))
    else:
        clip.mkdir()
        for at, frame in enumerate(frames, 1):
            Image.fromarray(frame).save(clip / f"frame{at}.png")
    arguments = ["+dataset=mot", f"dataset.root={clip}", "dataset.stride=2", *TINY]
    records = read_splits(settings_of(*arguments).dataset).train
    colours = np.concatenate(
        [chunk.pixels for chunk in decode([r.source for r in records], (8, 4))]
    ).mean((1, 2))
    assert sorted((round(red / 20), round(green / 60)) for red, green, _ in colours) == [
        (f, t) for f in range(0, 12, 2) for t in range(4)
    ]
    assert [round(green / 60) for green in colours[:, 1]] == [
        int(record.track) for record in records
    ]
    assert fit(arguments, tmp_path / "run")["generations"][-1]["outliers"] == 0
