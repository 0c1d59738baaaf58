"""Small things that many tests need."""

import contextlib
import csv
import functools
import io
import json
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch.nn import functional as F

import reid
from reid.cli.config import create_method, training_settings
from reid.cli.launch import compose
from reid.data.images import training_images
from reid.data.labelled import read_labelled
from reid.data.splits import read_splits
from reid.graph.view import Graph, repair
from reid.model.files import place
from reid.model.pretrained import create_encoder
from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from reid.support.devices import CPU
from reid.telemetry.timeline import Timeline
from reid.training.distributed import World
from reid.training.trainer import Trainer
from reid.training.whitening import drop_stale_whitening

ROOT = Path(__file__).parents[1]
METHODS = ["camera_proxy", "cluster_contrast", "gsmlp", "mmcl", "ssml", "knn", "threshold"]
RECENT_METHODS = ["spcl", "ice", "pplr"]  # These are left out of the slower tests of all methods.
BACKENDS = ["faiss", "torch"]
MARKUP = "<img src=x onerror=console.error(1)>\"'&"
TINY = [
    *("model=tiny", "model.size=[32,16]", "device=cpu", "threads=1", "train.precision=fp32"),
    *("train.epochs=3", "train.steps=4", "train.batch_size=16", "eval.initial=false"),
    "train.compile=false",
]
SMALL_VIT = ["model.backbone=vit_for_tests", "model.size=[32,16]", "model.pooling=token"]


# timm looks here for the record of a model that this module registers.
default_cfgs = {"vit_for_tests": {"fixed_input_size": True, "mean": (0.5,) * 3, "std": (0.5,) * 3}}


@timm.models.register_model
def vit_for_tests(pretrained=False, **options):
    options = {key: value for key, value in options.items() if "pretrained" not in key}
    options.pop("cache_dir", None)
    return VisionTransformer(patch_size=8, embed_dim=32, depth=4, num_heads=2, **options)


def blocks(page, language):
    """The code blocks of one language in a Markdown file."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def fit(arguments, out, *more, **options):
    return reid.fit(*arguments, *more, out=out, **options)


def settings_of(*overrides):
    return training_settings(compose("train", list(overrides)))


@functools.cache  # Composing takes longer than most examples of a property.
def _method_config(*overrides):
    return compose("cluster", list(overrides))["method"]


def method_of(name, **changes):
    overrides = [f"method.{key}={value}" for key, value in changes.items()]
    return create_method(dict(_method_config(f"method={name}", *overrides)))


def trainer_of(*overrides, device=CPU):
    """The trainer of a run with these arguments, with no folder, logs or evaluation."""
    settings = settings_of(*overrides)
    encoder = place(create_encoder(settings.model, settings.seed), device)
    drop_stale_whitening(encoder, settings)
    images = training_images(read_splits(settings.dataset), encoder.size, settings.dataset)
    sets = [read_labelled(source, encoder.size) for source in settings.sources]
    method = create_method(settings.method)
    return Trainer(settings, method, images, encoder, World(), Timeline(), labelled_sets=sets)


def clustered(seed, count=160, dim=24, identities=12, cameras=3, noise=0.6):
    """Unit features around some centres, with their identities and cameras."""
    rng = np.random.default_rng(seed)
    identity, camera = rng.integers(identities, size=count), rng.integers(cameras, size=count)
    centres, shifts = rng.normal(size=(identities, dim)), rng.normal(size=(cameras, dim))
    points = centres[identity] + 0.3 * shifts[camera]
    points += noise * rng.normal(size=points.shape)
    return F.normalize(torch.tensor(points).float()), torch.tensor(identity), torch.tensor(camera)


def search_of(backend="torch", mode="exact", device=CPU, **options):
    return Search(choose_backend(backend, device), mode, **options)


def graph_of(features, cameras=None, backend="torch", tracks=None):
    """A graph of a copy of the features. Without cameras there is one; without tracks, none."""
    features, device = features.clone(), features.device
    if cameras is None:
        cameras = torch.full((len(features),), 0, device=device)
    if tracks is None:
        tracks = torch.full((len(features),), -1, device=device)
    return Graph(features, cameras, tracks, repair(features), search_of(backend, device=device))


def sets(lists):
    """Each row of neighbours as a set, without the padding."""
    return [set(row) - {-1} for row in lists.tolist()]


def command(name, *arguments):
    """Run `python -m reid.<name>` in this process, which saves importing torch again."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", [name, *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            runpy.run_module(f"reid.{name}", run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def succeed(name, *arguments):
    result = command(name, *arguments)
    assert result.status == 0, result.err
    return result


def read_json(path):
    """One of our JSON files, which must have its version and hold no NaN or infinity."""

    def refuse(constant):
        raise AssertionError(f"{path} holds {constant}")

    record = json.loads(Path(path).read_text(), parse_constant=refuse)
    assert record["format_version"] == 1
    return record


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def market_rows(market):
    """(path, identity, camera, split) for each image of the `market` fixture."""
    splits = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
    rows = []
    for path in sorted(market.glob("*/*.png")):
        identity, camera = re.match(r"(.{4})_c(\d)", path.name).groups()
        rows.append((str(path), identity, camera, splits[path.parent.name]))
    return rows
