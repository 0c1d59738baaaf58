"""From settings, through the graph, to all the files of `reid.cluster`."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid.cli import grouping, inputs
from reid.cli.config import typed
from reid.cli.launch import Config
from reid.cluster import labelling, numbers
from reid.cluster.outputs import write_targets
from reid.cluster.tracks import write_tracks
from reid.graph.view import Graph
from reid.knowledge.questions import Doubts
from reid.knowledge.subjects import Known, names_of
from reid.methods import health
from reid.methods.base import Targets
from reid.methods.constrained import build_targets
from reid.methods.groupings import Clusters
from reid.methods.reliability import judge
from reid.pages.catalogue import headline, write_catalogue
from reid.support.console import log
from reid.support.errors import require
from reid.support.files import read_json, write_json
from reid.support.runs import CONFIG, SUMMARY


def find_individuals(config: Config) -> None:
    out = inputs.out_folder(config)
    require(
        not (out / CONFIG).exists(),
        f"{out} holds a training run, whose {SUMMARY} would be lost. Choose another out=DIR.",
    )
    method, graph_config = grouping.method_of(config)
    variants = labelling.variants(method, typed(list[float], config["preview"], "preview"))
    require(
        not (config["known"] and method.per_image),
        "known= needs a method that makes clusters. Add method=camera_proxy.",
    )
    with inputs.hardware(config) as device:
        images, earlier = grouping.images_of(config, device, held_out=True), None
        if config["known"]:
            earlier = numbers.read_earlier(inputs.path(config, "known"), images.subjects)
        known = _all_that_is_known(images, earlier)
        data, began = images.data, time.perf_counter()
        graph = labelling.graph_of(
            data, graph_config, device, known.constraints, inputs.marking(config)[0]
        )
        targets = build_targets(method, graph)
        seconds = {"build": time.perf_counter() - began, "search": graph.search.seconds}
        summary: dict[str, Any] = dict(labelling.review(graph, targets, data))
        summary |= _verdict(config, summary, learned=data.model is not None)
        summary |= {"search": graph.search.backend.name, "seconds": seconds}
        summary["warnings"] = health.warnings(graph, targets) + known.warnings
        summary["preview"] = [
            {**labelling.review(graph, build_targets(variant, graph), data), **setting}
            for setting, variant in variants
        ]
        pictures = data.paths is not None and bool(config["run"] or config["catalogue"] is True)
        if isinstance(targets.grouping, Clusters):
            _write_individuals(out, graph, targets, images, known, earlier, summary, pictures)
        else:
            write_targets(out, targets, data, pictures)
    write_json(out / SUMMARY, summary)

    for warning in summary["warnings"]:
        log.warning(warning)
    for (setting, _), row in zip(variants, summary["preview"], strict=True):
        log.info("".join(f"method.{k}={v:g}: " for k, v in setting.items()) + health.describe(row))
    log.info(f"{len(data):,} images in {seconds['build']:.1f} s: {health.describe(summary)}")
    if "clusters" in summary:
        log.info(" ".join([headline(summary), *summary["reliability_reasons"]]))
    log.info(f"Wrote {out}")


def _all_that_is_known(images: grouping.Images, earlier: numbers.Earlier | None) -> Known:
    """An earlier individual brings its name along, unless one of its images has a name now."""
    subjects = images.subjects
    if earlier is None:
        return subjects.knowing(images.answers)
    known = subjects.knowing(images.answers, earlier.numbers)
    assert known.constraints is not None
    units, names = known.constraints.units.numpy(), list(subjects.names)
    taken = {unit for unit, name in zip(units.tolist(), known.names, strict=True) if name}
    for number, name in earlier.names.items():
        rows = np.flatnonzero(earlier.numbers == number)
        if len(set(units[rows])) == 1 and units[rows[0]] not in taken:
            names[rows[0]] = name
            taken.add(units[rows[0]])
    return dataclasses.replace(subjects, names=names).knowing(images.answers, earlier.numbers)


def _verdict(config: Config, found: dict[str, Any], learned: bool) -> dict[str, Any]:
    """A model has learned its run's groups, so it is no surer of those images than the run."""
    path = inputs.path(config, "run") / SUMMARY if config["run"] else None
    own = path and path.exists() and "dataset" not in config["given"]
    trained = read_json(path)["generations"][-1:] if path and own else []
    named = {"named": found.get("named", 0)}
    verdicts = [judge(found, learned), *(judge(last | named, True) for last in trained)]
    return next((v for v in verdicts if v["reliability"] == "low"), verdicts[0])


def _write_individuals(
    out: Path,
    graph: Graph,
    targets: Targets,
    images: grouping.Images,
    known: Known,
    earlier: numbers.Earlier | None,
    summary: dict[str, Any],
    pictures: bool,
) -> None:
    labels = targets.clusters
    found = numbers.numbered(labels.cpu().numpy(), earlier)
    own = [a or b for a, b in zip(known.names, names_of(images.records), strict=True)]
    names = numbers.named(found, own, earlier)
    commonest = {number: counts.most_common(1)[0][0] for number, counts in names.items()}
    renumbered = dataclasses.replace(targets, labels=torch.from_numpy(found))
    write_targets(out, renumbered, images.data, names=commonest)
    if any(record.track for record in images.records):
        write_tracks(out, images.records, found, images.tracking, earlier.unused if earlier else 0)
    if pictures or known.verdicts:
        doubts = Doubts(graph, labels)
        if span := doubts.count(known.verdicts):
            summary["count_range"] = span
        members: dict[int, list[int]] = {}
        for rows in doubts.members:
            members.setdefault(int(found[rows[0]]), []).extend(rows)
        if pictures:
            write_catalogue(out, images, members, names, own, summary)
