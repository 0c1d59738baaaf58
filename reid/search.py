"""`python -m reid.search`: each query's best matches in a gallery, and whether it is new."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from reid.cli.launch import Config, launch

if TYPE_CHECKING:
    from reid.data.records import Record
    from reid.model.encoder import Encoder
    from reid.retrieval.features import Features


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import typed
    from reid.graph.backends import choose_backend
    from reid.model.files import load_model
    from reid.retrieval.matches import best_matches, write_matches
    from reid.support.console import log
    from reid.support.errors import one_of, require, within
    from reid.support.files import write_json

    out, top = inputs.out_folder(config), typed(int, config["top"], "top")
    within("top", top, 1, 2000)
    one_of("backend", config["backend"], "faiss", "torch")
    require(config["gallery"] or config["index"], "Give gallery=PATH, or the index=FILE of one.")
    with inputs.hardware(config) as device:
        encoder = load_model(inputs.path(config, "run"), device)
        query = _features(config, "query", encoder) if config["query"] else None
        gallery = _gallery(config, encoder)
        if query is None:
            return
        require(
            len(query) and len(gallery), "No query or no gallery image is readable. Check them."
        )
        threshold, basis = _threshold(config, encoder, gallery)
        found = best_matches(query, gallery, top, choose_backend(config["backend"], device), device)
    new = write_matches(out, query, gallery, found, threshold, basis)
    counts = {"queries": len(query), "gallery": len(gallery), "new": new}
    write_json(out / "search.json", {**counts, "threshold": threshold, "basis": basis})
    log.info(
        basis + (f" {new:,} of {len(query):,} queries are new." if threshold is not None else "")
    )
    log.info(f"Wrote matches.csv and matches.html to {out}")


def _features(
    config: Config, key: str, encoder: Encoder, records: list[Record] | None = None
) -> Features:
    """The features that a key names: a feature file as it is, or images once embedded."""
    from reid.cli import inputs
    from reid.cli.config import typed
    from reid.model.files import weights_sha256
    from reid.retrieval.embedding import embed_files
    from reid.retrieval.features import load_features
    from reid.retrieval.gallery import check_model

    path = inputs.path(config, key)
    if key == "index" or path.suffix.lower() == ".npz":
        features, model = load_features(path), weights_sha256(encoder)
        check_model(features, path, model, encoder.dim)
        return dataclasses.replace(features, model=model)
    limit = typed(float, config["max_unreadable"], "max_unreadable")
    listed = inputs.out_folder(config) / key
    # Among a few additions, one bad file would be a large share; the limit is for a whole set.
    limit = 1.0 if records else limit
    return embed_files(
        encoder, records or inputs.images_of(config, key), inputs.batch_size(config), limit, listed
    )


def _gallery(config: Config, encoder: Encoder) -> Features:
    """The saved index with the gallery's new images added, saved again."""
    from reid.cli import inputs
    from reid.retrieval.gallery import merged, not_yet_in
    from reid.support.console import log

    saved = (
        inputs.path(config, "index") if config["index"] else inputs.out_folder(config) / "index.npz"
    )
    if not config["gallery"]:
        return _features(config, "index", encoder)
    if config["index"] and saved.exists():
        index, fresh = _features(config, "index", encoder), None
        if not str(config["gallery"]).lower().endswith(".npz"):
            fresh = not_yet_in(index, saved, inputs.images_of(config, "gallery"))
            if not fresh:
                return index
        gallery = merged(index, _features(config, "gallery", encoder, fresh))
    else:
        gallery = _features(config, "gallery", encoder)
    gallery.save(saved)
    log.info(f"The index holds {len(gallery):,} images. Reuse it, or add to it, with index={saved}")
    return gallery


def _threshold(config: Config, encoder: Encoder, gallery: Features) -> tuple[float | None, str]:
    """The similarity below which a query is new, and a sentence on where it comes from."""
    from reid.api import pseudo_label
    from reid.cli.config import typed
    from reid.retrieval.thresholds import calibrate
    from reid.support.errors import within

    if config["threshold"] is not None:
        threshold = typed(float, config["threshold"], "threshold")
        within("threshold", threshold, -1, 1)
        return threshold, f"The threshold {threshold:.3f} was given."
    if config["false_match_rate"] is None and not config["calibration"]:
        return None, "No query is marked new; false_match_rate=0.01 would ask for that."
    given = config["false_match_rate"]
    rate = typed(float, 0.01 if given is None else given, "false_match_rate")
    if config["calibration"]:
        labelled, basis = _features(config, "calibration", encoder), "measured on labelled images"
    elif (gallery.coded("identities") >= 0).any():
        labelled, basis = gallery, "measured on the gallery's identities"
    else:
        labels = pseudo_label(gallery, device=str(config["device"]))["labels"]
        labelled = gallery = dataclasses.replace(gallery, identities=labels)
        basis = "only an estimate from the model's own pseudo-labels, since no identity is known"
    threshold = calibrate(labelled, gallery, rate, config["per"])
    return (
        threshold,
        f"The threshold {threshold:.3f} for {rate:.2%} false matches a {config['per']} is {basis}.",
    )


if __name__ == "__main__":
    launch("search", main)
