"""From the settings of `reid.search` to its features, its index and its threshold."""

import dataclasses

from reid.cli import inputs
from reid.cli.config import typed
from reid.cli.jobs import run_labelling
from reid.cli.launch import Config
from reid.data.records import Record
from reid.model.encoder import Encoder
from reid.model.files import weights_sha256
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features, load_features
from reid.retrieval.gallery import check_model, merged, not_yet_in
from reid.retrieval.thresholds import calibrate
from reid.support.console import log
from reid.support.errors import within

USUAL_RATE = 0.01


def features_of(
    config: Config, key: str, encoder: Encoder, only: list[Record] | None = None
) -> Features:
    """What a key names: a feature file as it is, or its images (or `only` some) embedded."""
    if _is_feature_file(config, key):
        features, model = load_features(inputs.path(config, key)), weights_sha256(encoder)
        check_model(features, inputs.path(config, key), model, encoder.dim)
        return dataclasses.replace(features, model=model)
    # Among a few additions, one bad file would be a large share; the limit is for a whole set.
    limit = 1.0 if only else typed(float, config["max_unreadable"], "max_unreadable")
    records, listed = only or inputs.images_of(config, key), inputs.out_folder(config) / key
    return embed_files(encoder, records, inputs.batch_size(config), limit, listed)


def gallery_of(config: Config, encoder: Encoder) -> Features:
    """The saved index with the gallery's new images added, saved again."""
    if not config["gallery"]:
        return features_of(config, "index", encoder)
    saved = (
        inputs.path(config, "index") if config["index"] else inputs.out_folder(config) / "index.npz"
    )
    if config["index"] and saved.exists():
        index, fresh = features_of(config, "index", encoder), None
        if not _is_feature_file(config, "gallery"):
            fresh = not_yet_in(index, saved, inputs.images_of(config, "gallery"))
            if not fresh:
                return index
        gallery = merged(index, features_of(config, "gallery", encoder, fresh))
    else:
        gallery = features_of(config, "gallery", encoder)
    gallery.save(saved)
    log.info(f"The index holds {len(gallery):,} images. Reuse it, or add to it, with index={saved}")
    return gallery


def threshold_of(config: Config, encoder: Encoder, gallery: Features) -> tuple[float | None, str]:
    """The similarity below which a query is new, and a sentence on where it comes from."""
    if config["threshold"] is not None:
        threshold = typed(float, config["threshold"], "threshold")
        within("threshold", threshold, -1, 1)
        return threshold, f"The threshold {threshold:.3f} was given."
    given = config["false_match_rate"]
    if given is None and not config["calibration"]:
        return None, f"No query is marked new; false_match_rate={USUAL_RATE} would ask for that."
    rate = typed(float, USUAL_RATE if given is None else given, "false_match_rate")
    if config["calibration"]:
        labelled, basis = features_of(config, "calibration", encoder), "measured on labelled images"
    elif (gallery.coded("identities") >= 0).any():
        labelled, basis = gallery, "measured on the gallery's identities"
    else:
        labels = run_labelling(gallery, [], encoder.device)["labels"]
        labelled = gallery = dataclasses.replace(gallery, identities=labels)
        basis = "only an estimate from the model's own pseudo-labels, since no identity is known"
    threshold, per = calibrate(labelled, gallery, rate, config["per"]), config["per"]
    return (
        threshold,
        f"The threshold {threshold:.3f} for {rate:.2%} false matches a {per} is {basis}.",
    )


def _is_feature_file(config: Config, key: str) -> bool:
    return key == "index" or inputs.path(config, key).suffix.lower() == ".npz"
