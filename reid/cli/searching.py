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
from reid.retrieval.gallery import add_to_index, check_model, listed_in
from reid.retrieval.thresholds import USUAL_RATE, calibrate, miss_share
from reid.support.console import log
from reid.support.errors import within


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
    """The saved index with the gallery's new images, changes and names, saved again."""
    if not config["gallery"]:
        return features_of(config, "index", encoder)
    saved = (
        inputs.path(config, "index") if config["index"] else inputs.out_folder(config) / "index.npz"
    )
    if config["index"] and saved.exists() and not _is_feature_file(config, "gallery"):
        index, records = features_of(config, "index", encoder), inputs.images_of(config, "gallery")
        gallery = listed_in(
            index, records, lambda new: features_of(config, "gallery", encoder, new)
        )
    else:
        gallery = features_of(config, "gallery", encoder)
    if config["index"]:
        gallery = add_to_index(saved, gallery)
    else:
        gallery.save(saved)
    log.info(f"The index holds {len(gallery):,} images. Reuse it, or add to it, with index={saved}")
    return gallery


def rule_of(
    config: Config, encoder: Encoder, gallery: Features, calibration: Features | None = None
) -> tuple[float | None, str, float | None]:
    """The similarity below which a query is new, words on it, and the known ones that it misses."""
    given, per = config["false_match_rate"], config["per"]
    if given is None and config["threshold"] is None and not config["calibration"]:
        return (
            None,
            f"No query is marked new; false_match_rate={USUAL_RATE} would ask for that.",
            None,
        )
    labelled, basis = gallery, "measured on the gallery's identities"
    if config["calibration"]:
        labelled = calibration or features_of(config, "calibration", encoder)
        basis = "measured on labelled images"
    elif config["threshold"] is None and not (gallery.coded("identities") >= 0).any():
        labels = run_labelling(gallery, ["graph.marks=false"], encoder.device)["labels"]
        labelled = gallery = dataclasses.replace(gallery, identities=labels)
        basis = "only an estimate from the model's own pseudo-labels, since no identity is known"
    if config["threshold"] is not None:
        threshold = typed(float, config["threshold"], "threshold")
        within("threshold", threshold, -1, 1)
        text, cure = f"The threshold {threshold:.3f} was given.", "Lower it"
    else:
        rate = typed(float, USUAL_RATE if given is None else given, "false_match_rate")
        threshold, cure = calibrate(labelled, gallery, rate, per), "Raise false_match_rate"
        text = f"The threshold {threshold:.3f} for {rate:.2%} false matches a {per} is {basis}."
    missed = None if labelled.identities is None else miss_share(labelled, gallery, threshold)
    if missed is None:
        return (
            threshold,
            f"{text} Its misses are not known, since no named individual has two images.",
            None,
        )
    if missed > 0.5:
        log.warning(
            f"This threshold calls most known individuals new: {missed:.0%} of them. {cure}, look "
            "through each query's candidates, or improve the model with names or answers."
        )
    return threshold, f"{text} It will miss about {missed:.0%} of known individuals.", missed


def _is_feature_file(config: Config, key: str) -> bool:
    return key == "index" or inputs.path(config, key).suffix.lower() == ".npz"
