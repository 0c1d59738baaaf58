"""The Python API. `reid` itself offers these names; docs/using.md shows them at work."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reid.cli.arguments import quote
from reid.cli.jobs import run_labelling, run_training
from reid.cli.launch import compose
from reid.graph.settings import GraphConfig
from reid.live.gallery import Gallery as Gallery
from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.model.files import load_model
from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from reid.refresh.refresher import Refresher as Refresher
from reid.refresh.schedule import Schedule as Schedule
from reid.retrieval import metrics
from reid.retrieval.embedding import embed_files, list_files, list_images
from reid.retrieval.features import Features as Features
from reid.retrieval.features import as_features, load_features
from reid.retrieval.matches import best_matches
from reid.retrieval.sides import may_be_known_by_another_side
from reid.retrieval.thresholds import DEFAULT_RATE, calibrate, calibrate_new
from reid.retrieval.verdicts import verdicts_of
from reid.support.devices import pick_device
from reid.support.errors import UserError as UserError
from reid.support.errors import require
from reid.support.typed import typed

PathName = str | PathLike[str]


def fit(
    *overrides: str, out: PathName | None = None, method: Method | None = None
) -> dict[str, Any]:
    """Train as `python -m reid.train` does with these arguments, and return the summary.

    The summary's `out` is the run's folder. `method` is an object to use in place of `method=`.
    """
    arguments = list(overrides)
    if out:
        arguments.append(f"out={quote(out)}")
    return run_training(compose("train", arguments), method)


def load(run: PathName, device: str = "auto") -> Encoder:
    """A finished run's encoder: a `torch.nn.Module` whose `embed` gives unit features."""
    return load_model(Path(run).expanduser(), pick_device(device))


def extract(
    model: Encoder | PathName, images: PathName | Iterable[PathName], batch_size: int = 64
) -> Features:
    """Features for a folder, a spreadsheet or a list of files. An unreadable image is an error."""
    encoder = model if isinstance(model, Encoder) else load(model)
    if isinstance(images, str | PathLike):
        records = list_images(Path(images))
    else:
        records = list_files([str(path) for path in images])
    return embed_files(encoder, records, batch_size)


def score(
    features: Features | PathName | ArrayLike,
    identities: ArrayLike | None = None,
    cameras: ArrayLike | None = None,
    split: Sequence[str] | np.ndarray | None = None,
    *,
    sides: ArrayLike | None = None,
    rerank: bool = False,
    draws: int = 0,
    device: str = "auto",
) -> dict[str, Any]:
    """mAP, rank-k and mINP. Without a `split`, each row is a query against all the others."""
    data = _features(features, identities=identities, cameras=cameras, split=split, sides=sides)
    place = pick_device(device)
    graph = typed(GraphConfig, compose("evaluate", [])["graph"], "graph")
    search = Search.configured(graph, place) if rerank else None
    return metrics.score(data, place, search, draws=draws)


def pseudo_label(
    features: Features | PathName | ArrayLike,
    *overrides: str,
    cameras: ArrayLike | None = None,
    sides: ArrayLike | None = None,
    device: str = "auto",
) -> dict[str, np.ndarray]:
    """The arrays of targets.npz, as `python -m reid.cluster` gives them with these arguments."""
    data = _features(features, cameras=cameras, sides=sides)
    return run_labelling(data, list(overrides), pick_device(device))


def same_or_new(
    query: Features | PathName,
    gallery: Features | PathName,
    false_match_rate: float = DEFAULT_RATE,
    miss_rate: float = DEFAULT_RATE,
    *,
    device: str = "auto",
) -> dict[str, Any]:
    """Each query's `verdict`, with the `row` and the `similarity` of its best match.

    The gallery's identities set `threshold` and `new_below`, as in `python -m reid.search`.
    """
    asked, known = _features(query), _features(gallery)
    require(
        asked.paths is not None and known.paths is not None and known.coded("identities").max() > 0,
        "Both sets need `paths`, and the gallery two identities. Make them with reid.extract.",
    )
    require(
        asked.features.shape[1] == known.features.shape[1]
        and len({asked.model, known.model} - {None}) < 2,
        "The queries' features are of another model than the gallery's. Extract both with one.",
    )
    threshold = calibrate(known, known, false_match_rate)
    new_below, place = calibrate_new(known, known, miss_rate, threshold), pick_device(device)
    similarities, rows = best_matches(asked, known, 1, choose_backend("torch", place), place)
    other_sides = may_be_known_by_another_side(asked, known)
    return {
        "verdict": np.array(verdicts_of((similarities, rows), threshold, new_below, other_sides)),
        "row": rows[:, 0],
        "similarity": similarities[:, 0],
        "threshold": threshold,
        "new_below": new_below,
    }


def _features(features: Any, **columns: Any) -> Features:
    """A file, an array, a tensor or `Features`, with the `columns` that are not None put in."""
    if isinstance(features, str | PathLike):
        features = load_features(Path(features).expanduser())
    given = {name: column for name, column in columns.items() if column is not None}
    if not isinstance(features, Features):
        rows = features.detach().float().cpu() if hasattr(features, "detach") else features
        return as_features("The array", np.asarray(rows).copy(), **given)
    require(len(features), "There are no features. Give at least one image.")
    known = {name: value for name, value in vars(features).items() if name != "model"}
    return as_features("The features", **{**known, **given}) if given else features
