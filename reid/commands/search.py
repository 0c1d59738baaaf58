"""Searching a gallery: its index, each query's best matches, and whether a query is new."""

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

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
from reid.pages.matches import write_matches_csv, write_matches_page
from reid.retrieval.embedding import embed_files, list_images
from reid.retrieval.features import Features, load_features
from reid.retrieval.gallery import add_to_index, check_model, features_for_records
from reid.retrieval.marks import images_in, match_marks, why_no_marks
from reid.retrieval.matches import best_matches
from reid.retrieval.naming import has_names, with_names
from reid.retrieval.results import Result, results_of
from reid.retrieval.rule import Rule, Wishes, rule_for
from reid.retrieval.sides import side_words, sides_of
from reid.retrieval.thresholds import DEFAULT_RATE, StandIns, as_they_are, scale_of
from reid.retrieval.time import time_bonus
from reid.support.console import log
from reid.support.errors import require, within
from reid.support.files import write_json
from reid.support.runs import marks_wanted_from
from reid.support.typed import typed

MOST_MATCHES = 2000  # FAISS finds at most 2,048 neighbours on a GPU.
CONSOLE_QUERIES = 10  # The console gives the answers for so many. Chosen by hand.

_NO_RULE = f"No query is marked new; false_match_rate={DEFAULT_RATE} would ask for that."
_NO_NAMES = (
    "The gallery has no names, so candidates are called by their files. A folder for each "
    "individual would name them, and so would a pattern= or a list."
)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ImageOptions):
    """conf/search.yaml explains each."""

    query: Path | None
    gallery: Path | None
    index: Path | None
    folder_names: bool | Literal["auto"]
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
        require(
            self.gallery or self.folder_names == "auto",
            "folder_names is for reading a gallery, and an index keeps the names that it was "
            "given. To change them, give gallery=PATH too.",
        )


def options_of(config: Config) -> SearchOptions:
    wish, marks_from = auto_or_bool("marks", config["marks"]), None
    # A threshold that is given was found without marks, which change the similarities.
    if wish == "auto" and config["run"] and config["threshold"] is None:
        marks_from = marks_wanted_from(typed(Path, config["run"], "run"))
    marks = marking_of(config) if wish is True or marks_from is not None else None
    return read_options(
        SearchOptions,
        config,
        reading=reading_of(config),
        folder_names=auto_or_bool("folder_names", config["folder_names"]),
        marks=marks,
        marks_from=marks_from,
    )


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
            labelled = reader.features(options.calibration, "calibration")
            sets["calibration"] = reader.named(labelled, "calibration set")
        marks, parts = options.marks, list(sets.values())
        if options.marks_from is not None and not _suit_marks(parts, options.marks_from):
            marks = None
        stand_ins: StandIns = as_they_are
        if marked := marks and match_marks(parts, marks.cache, marks.upright):
            sets = dict(zip(sets, marked.extend(parts), strict=True))
            stand_ins = marked.as_strangers
        query, gallery = sets["query"], sets["gallery"]
        scale = scale_of(gallery, stand_ins)
        doubt = scale.doubt if scale else ""
        if doubt:
            log.warning(doubt)
        rule = _rule(options, gallery, sets.get("calibration"), stand_ins, device)
        backend = choose_backend(options.backend, device)
        time = time_bonus([query, gallery], Search(backend), device) if options.time else None
        matches = best_matches(query, gallery, options.top, backend, device, time)

    results = results_of(query, gallery, matches, rule)
    notes = reader.notes
    if not has_names(gallery) and not notes:
        log.info(_NO_NAMES)
        notes.append(_NO_NAMES)
    if time is not None:
        notes.append("Time counts in the order of the candidates, but not in their similarity.")
    if rule is None:
        notes.append(_NO_RULE)
    upright = marks.upright if marks and marked else None
    write_matches_csv(options.out / "matches.csv", results)
    write_matches_page(options.out / "matches.html", results, rule, scale, notes, upright)
    summary = {"queries": len(query), "gallery": len(gallery), **_counts(results)}
    summary |= {"marks": marked is not None, "time": time is not None}
    write_json(options.out / "search.json", summary | _rule_summary(rule))
    _tell(results, rule)
    log.info(f"Wrote matches.csv and matches.html to {options.out}")


def _counts(results: list[Result]) -> dict[str, int]:
    verdicts = Counter(result.verdict for result in results)
    counts = {"same": verdicts["same"], "no_sure_match": verdicts["no sure match"]}
    counts["new"] = verdicts["new"]
    if verdicts["new on this side"]:
        counts["new_on_this_side"] = verdicts["new on this side"]
    return counts


def _rule_summary(rule: Rule | None) -> dict[str, Any]:
    """What search.json says of the rule."""
    trial = rule.trial if rule else None
    return {
        "threshold": rule.threshold if rule else None,
        "basis": f"{rule.about_same} {rule.about_new}" if rule else _NO_RULE,
        "miss_share": rule.miss_share if rule else None,
        "new_below": rule.new_below if rule else None,
        "rate_is_measured": trial is not None and trial.measures_rate,
        "false_match_rate_at_most": trial.highest_rate if trial else None,
    }


def _tell(results: list[Result], rule: Rule | None) -> None:
    for result in results[:CONSOLE_QUERIES]:
        line = f"  {result.name}: {result.answer}"
        if result.matches:
            line += f" (similarity {result.matches[0].similarity:.2f})"
        if rival := result.rival:
            line += f", then {rival.name} ({rival.similarity:.2f})"
        log.info(line)
    if len(results) > CONSOLE_QUERIES:
        log.info(f"  … and {len(results) - CONSOLE_QUERIES:,} more.")
    if rule is None:
        log.info(_NO_RULE)
        return
    if rule.trial and not rule.trial.measures_rate:
        log.warning(rule.about_same)
    else:
        log.info(rule.about_same)
    log.info(rule.about_new)
    counts = _counts(results)
    log.info(
        f"{counts['new']:,} of {len(results):,} queries are new, and "
        f"{counts['no_sure_match']:,} have no sure match."
    )
    if "new_on_this_side" in counts:
        log.info(
            f"{counts['new_on_this_side']:,} more are new on their side. They may be individuals "
            "that the gallery has only from another side."
        )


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
    notes: list[str] = field(default_factory=list)  # What was made of the folders, for the page.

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
            index = self.options.out / "index.npz"
            gallery = self.named(self.features(images, "gallery"), "gallery")
            gallery.save(index)
        else:
            stored = self._load(index) if index.exists() else None
            given = self.named(self._reusing(stored, images), "gallery", stored)
            gallery = add_to_index(index, given)
        log.info(
            f"The index holds {len(gallery):,} images. Reuse it, or add to it, with index={index}"
        )
        return gallery

    def named(self, images: Features, role: str, index: Features | None = None) -> Features:
        """The images with their folders as names, where `folder_names` and the layout say so."""
        images, note = with_names(images, self.options.folder_names, role, index)
        if note:
            log.info(note)
            self.notes.append(note)
        return images

    def _reusing(self, index: Features | None, images: Path) -> Features:
        """The features of the gallery's images. Only those that the index lacks are embedded."""
        if index is None or _is_feature_file(images):
            return self.features(images, "gallery")

        def embed_additions(records: list[Record]) -> Features:
            # Among a few additions, one bad file would be a large share, so no limit holds.
            return self._embed(records, "gallery", max_unreadable=1.0)

        return features_for_records(index, self._list(images, "gallery"), embed_additions)

    def _load(self, path: Path) -> Features:
        features, model = load_features(path), weights_sha256(self.encoder)
        check_model(features, path, model, self.encoder.dim)
        return dataclasses.replace(features, model=model)

    def _list(self, path: Path, role: str) -> list[Record]:
        try:
            return list_images(path, advise=False, **self.options.reading)
        except PatternMismatch:
            if role != "query":
                raise
        log.info("The pattern does not fit the queries, so it is read for the gallery alone.")
        return list_images(path, advise=False, **self.options.reading | {"pattern": None})

    def _embed(self, records: list[Record], role: str, max_unreadable: float) -> Features:
        options = self.options
        return embed_files(
            self.encoder, records, options.batch_size, max_unreadable, options.out / role
        )


def _is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _rule(
    options: SearchOptions,
    gallery: Features,
    calibration: Features | None,
    stand_ins: StandIns,
    device: torch.device,
) -> Rule | None:
    """None if the user asked for no verdicts."""
    asked = (options.false_match_rate, options.miss_rate, options.threshold, calibration)
    if all(setting is None for setting in asked):
        return None
    wishes = Wishes(options.false_match_rate, options.miss_rate, options.threshold, options.per)
    if calibration is not None:
        return rule_for(wishes, calibration, gallery, "calibration", stand_ins)
    if options.threshold is not None or has_names(gallery):
        return rule_for(wishes, gallery, gallery, "gallery", stand_ins)
    pseudo_labels = run_labelling(gallery, ["graph.marks=false"], device)["labels"]
    grouped = dataclasses.replace(gallery, identities=pseudo_labels)
    return rule_for(wishes, grouped, grouped, "guessed", stand_ins)
