"""From settings, through the graph, to all the files of `reid.cluster`."""

import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import torch

from reid.cli.grouping import GroupingOptions, images_of
from reid.cluster import labelling
from reid.cluster.enrolling import enrol, has_other_features, with_the_others
from reid.cluster.making import Making
from reid.cluster.outputs import OCCASIONS, write_targets
from reid.cluster.placing import Placing
from reid.cluster.proof import scores_of, truths_of, write_videos
from reid.data.listing import cache_folder
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.knowledge.opening import take_files, to_go_on_with
from reid.knowledge.record import entry_of
from reid.knowledge.storage import RECORD
from reid.methods import health
from reid.methods.base import Method
from reid.methods.constrained import build_targets
from reid.methods.reliability import judge
from reid.pages.catalogue import PAGE, headline, write_catalogue
from reid.retrieval.collection import Images
from reid.retrieval.graphs import graph_of
from reid.support.console import log
from reid.support.errors import one_of, require
from reid.support.files import holding, read_json, staged, write_json
from reid.support.runs import CONFIG, SUMMARY

Summary = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusterOptions(GroupingOptions):
    """conf/cluster.yaml explains each."""

    known: Path | None
    regroup: bool
    occasion: str
    preview: list[float]
    catalogue: bool
    truth: Path | None
    video: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("occasion", self.occasion, *OCCASIONS)
        require(
            not (self.out / CONFIG).exists(),
            f"{self.out} holds a training run, whose {SUMMARY} would be lost. "
            "Choose another out=DIR.",
        )


def find_individuals(options: ClusterOptions) -> None:
    out, method = options.out, options.method
    with options.hardware() as device, holding(out, "writing a catalogue"):
        job = _Job(options, out, method, options.graph, device)
        summary = job.positives() if method.per_image else job.catalogue()
    for warning in summary["warnings"]:
        log.warning(warning)
    for (setting, _), row in zip(job.variants, summary["preview"], strict=True):
        log.info("".join(f"method.{k}={v:g}: " for k, v in setting.items()) + health.describe(row))
    seconds = summary["seconds"]["build"]
    log.info(f"{summary['images']:,} images in {seconds:.1f} s: {health.describe(summary)}")
    if "clusters" in summary:
        log.info(" ".join([headline(summary), *summary["reliability_reasons"]]))
    if "idf1" in summary:
        before, after = (
            f"{summary['idf1'][k]:.1%} with {summary['switches'][k]:,}" for k in summary["idf1"]
        )
        log.info(f"IDF1 went from {before} switches to {after}.")
    log.info(f"Wrote {out}")


@dataclasses.dataclass
class _Job:
    options: ClusterOptions
    out: Path
    method: Method
    graph_config: GraphConfig
    device: torch.device

    def __post_init__(self) -> None:
        self.variants = labelling.variants(self.method, self.options.preview)

    @functools.cached_property
    def images(self) -> Images:
        began = time.perf_counter()
        images = images_of(self.options, self.device, held_out=True)
        self.reading = time.perf_counter() - began
        return images

    def catalogue(self) -> Summary:
        options = self.options
        catalogue = to_go_on_with(self.out, options.known)
        answers, _ = take_files(catalogue, options.answers)
        tracked = self.images.mend, bool(self.images.subjects.together)
        recipe = entry_of("", repr([self.method, self.graph_config, *tracked]))
        # Whoever tries other settings or features on an untouched catalogue wants to see them.
        trying = catalogue.recipe not in ("", recipe) or has_other_features(catalogue, self.images)
        trying &= catalogue.is_untouched() and not (options.known or answers)
        tracking, video = self.images.tracking, options.video
        require(
            not (options.truth or video)
            or (tracking.files and self.images.subjects.tracks.max() >= 0),
            "truth= and video=true are for a tracker's clips. Give run= with +dataset=mot.",
        )
        truths = truths_of(options.truth, tracking) if options.truth else {}
        photos, fresh = enrol(catalogue, self.images)
        images, everyone = with_the_others(catalogue, self.images, photos)
        regroup, began = options.regroup or trying, time.perf_counter()
        catalogue.recipe = recipe
        if not (fresh.any() or regroup):
            log.info("No photo is new, so the model moves none. regroup=true would let it.")
        graph = self._graph(images)
        making = Making(Placing(catalogue, everyone, images.subjects, graph), images, len(photos))
        making.update(self.method, fresh, answers, regroup)
        warnings = health.warnings(graph, making.found) if making.found else []
        seconds, graph = time.perf_counter() - began, making.placing.graph_knowing([])
        summary = self._summary(making.figures(), graph, images, seconds)
        summary["warnings"] = warnings + making.placing.warnings
        with staged(self.out) as scratch:
            making.write(scratch, options.occasion)
            summary |= scores_of(scratch, truths, tracking) if truths else {}
            if video:
                write_videos(scratch, tracking)
            if self._has_page() or (self.out / PAGE).exists():
                upright = None if graph.marks is None else self.graph_config.upright
                write_catalogue(scratch, catalogue, everyone, images, graph, summary, upright)
            write_json(scratch / SUMMARY, summary)
        return summary

    def positives(self) -> Summary:
        require(
            not self.options.known and to_go_on_with(self.out, None).is_untouched(),
            f"known=, or the edited catalogue in {self.out}, needs a method that makes clusters. "
            "Add method=camera_proxy, or choose another out=DIR.",
        )
        images = self.images
        known, began = images.subjects.knowing(images.answers), time.perf_counter()
        graph = self._graph(images, known.constraints)
        targets, seconds = build_targets(self.method, graph), time.perf_counter() - began
        summary = self._summary(
            labelling.review(graph, targets, images.data), graph, images, seconds
        )
        summary["warnings"] = health.warnings(graph, targets) + known.warnings
        with staged(self.out) as scratch:
            write_targets(scratch, targets, images.data, self._has_page())
            write_json(scratch / SUMMARY, summary)
            (self.out / RECORD).unlink(missing_ok=True)
        return summary

    def _graph(self, images: Images, known: Any = None) -> Graph:
        cache = cache_folder(self.options.dataset)
        return graph_of(images.data, self.graph_config, self.device, known, cache)

    def _has_page(self) -> bool:
        wanted = self.options.run or self.options.catalogue
        return self.images.data.paths is not None and bool(wanted)

    def _summary(self, found: Summary, graph: Graph, images: Images, seconds: float) -> Summary:
        times = {"features": self.reading, "build": seconds, "search": graph.search.seconds}
        preview = [
            {**labelling.review(graph, build_targets(variant, graph), images.data), **setting}
            for setting, variant in self.variants
        ]
        facts = {"search": graph.search.backend.name, "seconds": times, "preview": preview}
        return found | self._verdict(found) | facts

    def _verdict(self, found: Summary) -> Summary:
        """A model has learned its run's groups, so it is no surer of those images than the run."""
        run, trained = self.options.run, []
        if run and self.options.trained_here and (run / SUMMARY).exists():
            trained = read_json(run / SUMMARY)["generations"][-1:]
        named, learned = {"named": found.get("named", 0)}, self.images.data.model is not None
        verdicts = [judge(found, learned), *(judge(last | named, True) for last in trained)]
        return next((v for v in verdicts if v["reliability"] == "low"), verdicts[0])
