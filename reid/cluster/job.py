"""From settings, through the graph, to all the files of `reid.cluster`."""

import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import torch

from reid.cli import grouping, inputs
from reid.cli.config import typed
from reid.cli.launch import Config
from reid.cluster import labelling
from reid.cluster.enrolling import enrol, has_other_features, with_the_others
from reid.cluster.making import Making
from reid.cluster.outputs import OCCASIONS, write_targets
from reid.cluster.placing import Placing
from reid.cluster.proof import scores_of, truths_of, write_videos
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


def find_individuals(config: Config) -> None:
    out = inputs.out_folder(config)
    require(
        not (out / CONFIG).exists(),
        f"{out} holds a training run, whose {SUMMARY} would be lost. Choose another out=DIR.",
    )
    one_of("occasion", config["occasion"], *OCCASIONS)
    method, graph_config = grouping.method_of(config)
    with inputs.hardware(config) as device, holding(out, "writing a catalogue"):
        job = _Job(config, out, method, graph_config, device)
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
    config: Config
    out: Path
    method: Method
    graph_config: GraphConfig
    device: torch.device

    def __post_init__(self) -> None:
        values = typed(list[float], self.config["preview"], "preview")
        self.variants = labelling.variants(self.method, values)

    @functools.cached_property
    def images(self) -> Images:
        began = time.perf_counter()
        images = grouping.images_of(self.config, self.device, held_out=True)
        self.reading = time.perf_counter() - began
        return images

    def catalogue(self) -> Summary:
        config = self.config
        catalogue = to_go_on_with(
            self.out, inputs.path(config, "known") if config["known"] else None
        )
        answers, _ = take_files(catalogue, grouping.answer_files(config))
        tracked = self.images.mend, bool(self.images.subjects.together)
        recipe = entry_of("", repr([self.method, self.graph_config, *tracked]))
        # Whoever tries other settings or features on an untouched catalogue wants to see them.
        trying = catalogue.recipe not in ("", recipe) or has_other_features(catalogue, self.images)
        trying &= catalogue.is_untouched() and not (config["known"] or answers)
        tracking, video = self.images.tracking, typed(bool, config["video"], "video")
        require(
            not (config["truth"] or video)
            or (tracking.files and self.images.subjects.tracks.max() >= 0),
            "truth= and video=true are for a tracker's clips. Give run= with +dataset=mot.",
        )
        truths = truths_of(inputs.path(config, "truth"), tracking) if config["truth"] else {}
        photos, fresh = enrol(catalogue, self.images)
        images, everyone = with_the_others(catalogue, self.images, photos)
        regroup, began = typed(bool, config["regroup"], "regroup") or trying, time.perf_counter()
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
            making.write(scratch, config["occasion"])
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
            not self.config["known"] and to_go_on_with(self.out, None).is_untouched(),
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
        cache = inputs.marking(self.config)[0]
        return graph_of(images.data, self.graph_config, self.device, known, cache)

    def _has_page(self) -> bool:
        wanted = self.config["run"] or self.config["catalogue"] is True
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
        path = inputs.path(self.config, "run") / SUMMARY if self.config["run"] else None
        own = path and path.exists() and "dataset" not in self.config["given"]
        trained = read_json(path)["generations"][-1:] if path and own else []
        named, learned = {"named": found.get("named", 0)}, self.images.data.model is not None
        verdicts = [judge(found, learned), *(judge(last | named, True) for last in trained)]
        return next((v for v in verdicts if v["reliability"] == "low"), verdicts[0])
