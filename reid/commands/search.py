"""Searching a gallery: its index, each query's best matches, and whether a query is new."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from reid.cli.jobs import run_labelling
from reid.cli.launch import Config
from reid.cli.options import ImageOptions, Marking, marking_of, read_options, reading_of
from reid.data.folder import PatternMismatch
from reid.data.records import Record
from reid.graph.settings import auto_or_bool
from reid.marks.points import usual_side
from reid.model.encoder import Encoder
from reid.model.files import load_model, weights_sha256
from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from reid.pages.matches import write_matches
from reid.retrieval.embedding import embed_files, list_images
from reid.retrieval.features import Features, load_features
from reid.retrieval.gallery import add_to_index, check_model, features_for_records
from reid.retrieval.marks import images_in, why_no_marks, with_marks
from reid.retrieval.matches import best_matches
from reid.retrieval.sides import side_words, sides_of
from reid.retrieval.thresholds import DEFAULT_RATE, calibrate, calibrate_new, miss_share
from reid.retrieval.time import time_bonus
from reid.support.console import log
from reid.support.errors import require, within
from reid.support.files import write_json
from reid.support.runs import marks_wanted_from
from reid.support.typed import typed

MOST_MATCHES = 2000  # FAISS finds at most 2,048 neighbours on a GPU.


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ImageOptions):
    """conf/search.yaml explains each."""

    query: Path | None
    gallery: Path | None
    index: Path | None
    top: int
    false_match_rate: float | None
    miss_rate: float | None
    per: Literal["query", "pair"]
    calibration: Path | None
    threshold: float | None
    marks: Marking | None
    marks_from: int | None  # For marks that nobody asked for: the least usual side of the images.
    time: bool
    backend: Literal["faiss", "torch"]

    def __post_init__(self) -> None:
        super().__post_init__()
        within("top", self.top, 1, MOST_MATCHES)
        within("threshold", self.threshold, -1, 1)
        within("miss_rate", self.miss_rate, 0, 1)
        require(self.gallery or self.index, "Give gallery=PATH, or the index=FILE of one.")


def options_of(config: Config) -> SearchOptions:
    wish, marks_from = auto_or_bool("marks", config["marks"]), None
    # A threshold that is given was found without marks, which change the similarities.
    if wish == "auto" and config["run"] and config["threshold"] is None:
        marks_from = marks_wanted_from(typed(Path, config["run"], "run"))
    marks = marking_of(config) if wish is True or marks_from is not None else None
    return read_options(
        SearchOptions, config, reading=reading_of(config), marks=marks, marks_from=marks_from
    )


class Rule(NamedTuple):
    """How queries are marked as same, as new, or as no sure match."""

    threshold: float | None  # From this similarity on a query is the same; None marks no query.
    basis: str  # Where the threshold came from, in words.
    miss_share: float | None  # The share of known individuals that fall short of it, if known.
    new_below: float | None  # Below this similarity a query is new.

    @property
    def bounds(self) -> tuple[float, float] | None:
        if self.threshold is None or self.new_below is None:
            return None
        return self.threshold, self.new_below


def search(options: SearchOptions) -> None:
    with options.hardware() as device:
        reader = _Reader(options, load_model(options.run, device))
        query = reader.features(options.query, "query") if options.query else None
        gallery = reader.gallery()
        if query is None:  # The user only wanted the index.
            return
        require(len(query) and len(gallery), "No query or no gallery image is readable.")
        _warn_of_lacking_sides(query, gallery)
        sets = {"query": query, "gallery": gallery}
        if options.calibration:
            sets["calibration"] = reader.features(options.calibration, "calibration")
        marks, parts = options.marks, list(sets.values())
        if options.marks_from is not None and not _suit_marks(parts, options.marks_from):
            marks = None
        if marked := marks and with_marks(parts, marks.cache, marks.upright):
            sets = dict(zip(sets, marked, strict=True))
        query, gallery = sets["query"], sets["gallery"]
        rule = _rule(options, gallery, sets.get("calibration"), device)
        backend = choose_backend(options.backend, device)
        time = time_bonus([query, gallery], Search(backend), device) if options.time else None
        matches = best_matches(query, gallery, options.top, backend, device, time)

    upright = marks.upright if marks and marked else None
    verdicts = write_matches(options.out, query, gallery, matches, rule.bounds, rule.basis, upright)
    same, unsure, new = verdicts["same"], verdicts["no sure match"], verdicts["new"]
    counts = {"queries": len(query), "gallery": len(gallery)}
    counts |= {"same": same, "no_sure_match": unsure, "new": new}
    if new_on_this_side := verdicts["new on this side"]:
        counts["new_on_this_side"] = new_on_this_side
    counts |= {"marks": marked is not None, "time": time is not None}
    write_json(options.out / "search.json", counts | rule._asdict())
    if rule.threshold is None:
        log.info(rule.basis)
    else:
        log.info(
            f"{rule.basis} {new:,} of {len(query):,} queries are new, and {unsure:,} have no sure "
            "match."
        )
    if new_on_this_side:
        log.info(
            f"{new_on_this_side:,} more are new on their side. They may be individuals that the "
            "gallery has only from another side."
        )
    log.info(f"Wrote matches.csv and matches.html to {options.out}")


def _warn_of_lacking_sides(query: Features, gallery: Features) -> None:
    """Most often, the two sets have different words for one side."""
    sides = sides_of(query, gallery)
    if sides is None:
        return
    asked, held = sides.split([len(query), len(gallery)])
    is_lacking = ((asked >= 0) & ~torch.isin(asked, held)).numpy()
    if is_lacking.any() and (held >= 0).any():
        lacking = ", ".join(sorted(set(side_words(query)[is_lacking])))
        present = ", ".join(sorted(set(side_words(gallery)) - {""}))
        log.warning(
            f"{is_lacking.sum():,} queries show a side that the gallery lacks: {lacking}. It has "
            f"{present}. If these are the same sides, give them the same words."
        )


def _suit_marks(parts: list[Features], least_side: int) -> bool:
    """Marks that nobody asked for must not stop a search."""
    if why := why_no_marks(parts):
        log.warning(f"The run takes local marks, but this search cannot: {why}.")
        return False
    sources = (source for part in parts for source in images_in(part)[0])
    if least_side and usual_side(list(sources)) < least_side:
        return False
    log.info("Local marks count, as they do in the run's groups. marks=false is quicker.")
    return True


@dataclass
class _Reader:
    """Gets the features of what the options name. A `role` is the name of that option."""

    options: SearchOptions
    encoder: Encoder

    def features(self, path: Path, role: str) -> Features:
        """A feature file as it is, or some images embedded."""
        if _is_feature_file(path):
            return self._load(path)
        return self._embed(self._list(path, role), role, self.options.max_unreadable)

    def gallery(self) -> Features:
        """The gallery's features. Its index is written, or else brought up to date."""
        images, index = self.options.gallery, self.options.index
        if images is None:
            assert index is not None
            return self._load(index)
        if index is None:
            index, gallery = self.options.out / "index.npz", self.features(images, "gallery")
            gallery.save(index)
        else:
            gallery = add_to_index(index, self._reusing(index, images))
        log.info(
            f"The index holds {len(gallery):,} images. Reuse it, or add to it, with index={index}"
        )
        return gallery

    def _reusing(self, index: Path, images: Path) -> Features:
        """The features of the gallery's images. Only those that the index lacks are embedded."""
        if not index.exists() or _is_feature_file(images):
            return self.features(images, "gallery")

        def embed_additions(records: list[Record]) -> Features:
            # Among a few additions, one bad file would be a large share, so no limit holds.
            return self._embed(records, "gallery", max_unreadable=1.0)

        return features_for_records(
            self._load(index), self._list(images, "gallery"), embed_additions
        )

    def _load(self, path: Path) -> Features:
        features, model = load_features(path), weights_sha256(self.encoder)
        check_model(features, path, model, self.encoder.dim)
        return dataclasses.replace(features, model=model)

    def _list(self, path: Path, role: str) -> list[Record]:
        try:
            return list_images(path, **self.options.reading)
        except PatternMismatch:
            if role != "query":
                raise
        log.info("The pattern does not fit the queries, so it is read for the gallery alone.")
        return list_images(path, **self.options.reading | {"pattern": None})

    def _embed(self, records: list[Record], role: str, max_unreadable: float) -> Features:
        options = self.options
        return embed_files(
            self.encoder, records, options.batch_size, max_unreadable, options.out / role
        )


def _is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _rule(
    options: SearchOptions, gallery: Features, calibration: Features | None, device: torch.device
) -> Rule:
    asked = (options.false_match_rate, options.miss_rate, options.threshold, calibration)
    if all(setting is None for setting in asked):
        basis = f"No query is marked new; false_match_rate={DEFAULT_RATE} would ask for that."
        return Rule(None, basis, None, None)

    is_guess = False
    if calibration is not None:
        labelled, evidence = calibration, "measured on labelled images"
    elif options.threshold is None and not (gallery.coded("identities") >= 0).any():
        pseudo_labels = run_labelling(gallery, ["graph.marks=false"], device)["labels"]
        labelled = gallery = dataclasses.replace(gallery, identities=pseudo_labels)
        evidence = "only an estimate from the model's own pseudo-labels, since no identity is known"
        is_guess = True
    else:
        labelled, evidence = gallery, "measured on the gallery's identities"

    if options.threshold is not None:
        threshold, cure = options.threshold, "Lower it"
        basis = f"The threshold {threshold:.3f} was given."
    else:
        rate = DEFAULT_RATE if options.false_match_rate is None else options.false_match_rate
        threshold, cure = calibrate(labelled, gallery, rate, options.per), "Raise false_match_rate"
        basis = (
            f"The threshold {threshold:.3f} for {rate:.2%} false matches a {options.per} is "
            f"{evidence}."
        )

    missed = None if labelled.identities is None else miss_share(labelled, gallery, threshold)
    if missed is None:
        basis += " Its misses are not known, since no named individual has two images."
        return Rule(threshold, f"{basis} So all below it are called new.", None, threshold)
    if missed > 0.5:
        log.warning(
            f"This threshold misses most known individuals: {missed:.0%} of them. {cure}, look "
            "through each query's candidates, or improve the model with names or answers."
        )
    if is_guess:  # Pseudo-labels hold only the matches that the model finds easy.
        basis += f" It misses {missed:.0%} of the matches in those, and probably more of the true."
    else:
        basis += f" It will miss about {missed:.0%} of known individuals."

    miss_rate = options.miss_rate
    if miss_rate is None:  # A threshold that was given decides alone.
        miss_rate = DEFAULT_RATE if options.threshold is None else 1
    new_below = calibrate_new(labelled, gallery, miss_rate, threshold)
    if new_below is not None and new_below < threshold:
        basis += (
            f" A query is new below {new_below:.3f}, where about {miss_rate:.2%} of known "
            "individuals fall. Between the two it has no sure match."
        )
    return Rule(threshold, basis, missed, new_below)
