"""From the options of `reid.cluster` to all its files."""

import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import torch

from reid.catalogue import enrolment, survey
from reid.catalogue.database import FILE_NAME
from reid.catalogue.estimate import LINKED_TRACKS, estimate_of, no_estimate
from reid.catalogue.events import id_from
from reid.catalogue.merging import conflicts
from reid.catalogue.opening import conflict_warnings, take_copies, to_go_on_with
from reid.catalogue.record import Catalogue
from reid.catalogue.settings import keep_settings, keep_visit_gap
from reid.cli.grouping import GroupingOptions, images_of, read_answers
from reid.cli.sampling import links_tracks
from reid.cluster import footage, labelling, mending, overlaps, pipeline
from reid.cluster.enrolling import has_other_features
from reid.cluster.identified import write_identified
from reid.cluster.outputs import write_tables, write_targets
from reid.cluster.scores import account_of_scores, scores_of, truths_of
from reid.cluster.videos import write_videos
from reid.cluster.visits import earlier_tables
from reid.data.clip_facts import some
from reid.data.listing import cache_folder, read_listing
from reid.data.records import DatasetConfig
from reid.graph.view import Graph
from reid.methods import health
from reid.methods.base import Method, makes_clusters
from reid.methods.constrained import build_targets
from reid.methods.reliability import LEAST_NAMED, judge
from reid.retrieval.collection import Images
from reid.retrieval.graphs import graph_of
from reid.support.console import counted, log
from reid.support.errors import one_of, require, within
from reid.support.files import holding, read_json, staged, write_json
from reid.support.runs import CONFIG, SUMMARY, read_config
from reid.support.typed import typed
from reid.tracks.truth import Truths
from reid.training.settings import Settings
from reid.web.offline import CATALOGUE_PAGE, write_catalogue_page
from reid.web.replaced import note_replaced

Summary = dict[str, Any]
_NEEDS_CLIPS = "truth= and video=true are for a tracker's clips. Give run= with +dataset=mot."
_LINKS_ARE_UNCHECKED = "The model cannot check its own cuts and links, so look at the timelines."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusterOptions(GroupingOptions):
    """conf/cluster.yaml explains each."""

    known: Path | None
    regroup: bool
    occasion: str
    preview: list[float]
    catalogue: bool
    truth: Path | None
    truth_classes: list[str] | None
    visit_gap: float | None
    video: bool
    given: list[str]  # The keys that the user set.

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("occasion", self.occasion, *survey.OCCASIONS)
        within("visit_gap", self.visit_gap, 0)
        require(
            self.truth or not self.truth_classes,
            "truth_classes chooses among the true boxes. Give truth= too, or leave it out.",
        )
        require(
            not (self.out / CONFIG).exists(),
            f"{self.out} holds a training run, whose {SUMMARY} would be lost. "
            "Choose another out=DIR.",
        )

    @functools.cached_property
    def variants(self) -> list[tuple[dict[str, float], Method]]:
        """The method at each value of `preview`, with that setting."""
        return labelling.variants(self.method, self.preview)


def find_individuals(options: ClusterOptions) -> None:
    variants = options.variants  # First, since it may refuse `preview`.
    with options.hardware() as device, holding(options.out, "writing a catalogue"):
        write = _write_catalogue if makes_clusters(options.method) else _write_positives
        summary = write(options, device)
    for warning in summary["warnings"]:
        log.warning(warning)
    for (setting, _), row in zip(variants, summary["preview"], strict=True):
        log.info("".join(f"method.{k}={v:g}: " for k, v in setting.items()) + health.describe(row))
    seconds = summary["seconds"]["build"]
    done = health.describe(summary)
    if mending.KEY in summary:  # The method's figures did not make these groups.
        done = mending.describe(summary[mending.KEY])
    log.info(f"{summary['images']:,} images in {seconds:.1f} s: {done}")
    if "status" in summary:
        log.info(" ".join([_headline(summary), *summary["reliability_reasons"]]))
        log.info(summary["estimate_note"])
    for one, other in summary.get(overlaps.KEY, []):
        log.info(f"The views of {one} and {other} overlap, so both may see one individual at once.")
    if "idf1" in summary:
        for line in account_of_scores(summary):
            log.info(line)
    log.info(f"Wrote {options.out}")


def _write_catalogue(options: ClusterOptions, device: torch.device) -> Summary:
    """All is done on a copy in memory, and the folder's files are replaced together at the end."""
    catalogue = to_go_on_with(options.out, options.known)
    keep_settings(catalogue, options.dataset)
    keep_visit_gap(catalogue, options.visit_gap)
    files = take_copies(catalogue, options.answers)
    options, earlier = _with_earlier_clips(options, catalogue)
    truths = _read_truths(options)
    began = time.perf_counter()
    images = images_of(options, device, earlier)
    footage.remember(catalogue, images, options.given)
    seconds = {"features": time.perf_counter() - began}
    tracking = images.tracking
    if options.truth or options.video:
        require(tracking.files and images.subjects.tracks.max() >= 0, _NEEDS_CLIPS)
    if not options.labels and any(record.identity for record in images.records):
        log.info("The data's identities are only shown and scored. labels=true makes them names.")

    regroup = _is_trying_settings(options, catalogue, images) or options.regroup
    first_new_id, began = enrolment.next_id(catalogue), time.perf_counter()
    grouper = pipeline.Grouper(options.method, options.graph, device, cache_folder(options.dataset))
    analysis = pipeline.update(catalogue, images, grouper, regroup=regroup, files=files)
    seconds["build"] = time.perf_counter() - began
    counts, remarks = survey.counts_and_remarks(catalogue, options.occasion)
    if max(analysis.ids) < first_new_id and not regroup:
        log.info("No photo is new, so the model moves none. regroup=true would let it.")
    if counts.captures_undated < counts.confirmed + counts.proposed:
        log.info(survey.account_of_captures(counts))

    graph, unsettled = analysis.constrained(), conflicts(catalogue)
    summary = _summary(options, analysis.figures(graph, counts), graph, analysis.images, seconds)
    summary |= _estimate(options, analysis) | overlaps.figures(catalogue)
    if links_tracks(images):
        summary[mending.KEY] = mending.figures(catalogue)
    summary["conflicts"] = [{"theirs": one.theirs, "ours": one.ours} for one in unsettled]
    summary["warnings"] = analysis.warnings + conflict_warnings(unsettled) + remarks
    if any(record.track for record in images.records):
        summary["warnings"] += footage.warnings_of_unread_clips(catalogue, images)
    with staged(options.out) as scratch:
        write_tables(scratch, analysis, images, options.occasion)
        summary["warnings"] += write_identified(catalogue, options.dataset, scratch, options.out)
        if truths:
            summary |= scores_of(scratch, truths, tracking)
            summary["warnings"] += [" ".join(finding) for finding in truths.findings]
        if options.video:
            write_videos(scratch, tracking)
        if _wants_page(options, images) or (options.out / CATALOGUE_PAGE).exists():
            just_read = set(analysis.given)
            note_replaced(catalogue, [p for p in catalogue.photos() if p.id not in just_read])
            write_catalogue_page(scratch, catalogue, summary, analysis.upright)
        write_json(scratch / SUMMARY, summary)
        catalogue.database.save_as(scratch / FILE_NAME)
        optional = [*survey.OPTIONAL, *earlier_tables(options.out)]
        outdated = [name for name in optional if not (scratch / name).exists()]
    _remove(options.out, outdated)
    return summary


def _with_earlier_clips(
    options: ClusterOptions, catalogue: Catalogue
) -> tuple[ClusterOptions, list[DatasetConfig]]:
    """The options with what the catalogue remembers, and its other folders of clips."""
    if options.run is None:
        return options, []
    dataset = footage.as_before(catalogue, options.dataset, options.given)
    keep_settings(catalogue, dataset)  # Again, since it may now have a remembered time zone.
    earlier, trained_here = footage.other_folders(catalogue, dataset), options.trained_here
    if earlier and not trained_here:  # The run's own clips may be among them.
        trained = typed(Settings, read_config(options.run))
        trained_here = trained if footage.is_among(trained.dataset, earlier) else None
    return dataclasses.replace(options, dataset=dataset, trained_here=trained_here), earlier


def _remove(out: Path, names: list[str]) -> None:
    """Files of an earlier command, which would contradict the new ones."""
    for name in names:
        if (out / name).exists():
            (out / name).unlink()
            log.info(f"Removed the earlier {name}, since the data and settings now give none.")


def _read_truths(options: ClusterOptions) -> Truths | None:
    """The clips are listed once more for this, so that a wrong truth is refused before encoding."""
    if options.truth is None:
        return None
    require(options.run, _NEEDS_CLIPS)
    tracking = read_listing(dataclasses.replace(options.dataset, clips=False)).tracking
    require(tracking.files, _NEEDS_CLIPS)
    truths = truths_of(options.truth, tracking, options.truth_classes)
    for note in truths.notes:
        log.info(note)
    return truths


def _estimate(options: ClusterOptions, analysis: pipeline.Analysis) -> Summary:
    if links_tracks(analysis.images):
        return no_estimate(LINKED_TRACKS)
    figures = estimate_of(analysis.sample(options.method))
    if figures["answers_needed"] and len(set(analysis.given)) < len(analysis.ids):
        figures["estimate_note"] += (
            " Use the app's Review, since reid.review does not see the catalogue's earlier photos."
        )
    return figures


def _is_trying_settings(options: ClusterOptions, catalogue: Catalogue, images: Images) -> bool:
    """Whoever gives other settings or features to an untouched catalogue wants to see their groups.

    The settings are noted for the next time.
    """
    tracked = images.mend, bool(images.subjects.together)
    settings: list[object] = [options.method, options.graph, *tracked]
    if images.subjects.boxes and len(images.subjects.boxes.rows):
        settings.append("boxes apart")
    if any(record.side for record in images.records):
        settings.append("sides")
    recipe = id_from(repr(settings))
    is_other = catalogue.database.fact("recipe", recipe) != recipe
    catalogue.database.set_fact("recipe", recipe)
    if retimed := footage.retimed_clips(catalogue, images):
        log.info(f"The camera or the start of {some(retimed)} is not what the catalogue had.")
    if options.known or options.answers or not catalogue.is_untouched:
        return False
    if not (is_other or retimed or has_other_features(catalogue, images)):
        return False
    log.info(
        "The settings, clocks or features have changed, and nobody has edited the catalogue. So "
        "all is grouped anew, and earlier numbers may change."
    )
    return True


def _write_positives(options: ClusterOptions, device: torch.device) -> Summary:
    require(
        not options.known and to_go_on_with(options.out, None).is_untouched,
        f"known=, or the edited catalogue in {options.out}, needs a method that makes clusters. "
        "Add method=camera_proxy, or choose another out=DIR.",
    )
    (answers, _), began = read_answers(options.answers), time.perf_counter()
    images = images_of(options, device)
    seconds = {"features": time.perf_counter() - began}
    known, began = images.subjects.knowing(answers), time.perf_counter()
    cache = cache_folder(options.dataset)
    graph = graph_of(images.data, options.graph, device, known.constraints, cache)
    targets = build_targets(options.method, graph)
    seconds["build"] = time.perf_counter() - began

    figures = labelling.review(graph, targets, images.data)
    summary = _summary(options, figures, graph, images, seconds)
    summary |= no_estimate("this method makes no groups")
    summary["warnings"] = health.warnings(graph, targets) + known.warnings
    if options.truth or options.video:
        summary["warnings"].append(
            "This method makes no groups, so truth= and video=true do nothing. "
            "Add method=camera_proxy."
        )
    with staged(options.out) as scratch:
        write_targets(scratch, targets, images.data, _wants_page(options, images))
        write_json(scratch / SUMMARY, summary)
        _remove(options.out, [FILE_NAME, *earlier_tables(options.out)])
    return summary


def _wants_page(options: ClusterOptions, images: Images) -> bool:
    return images.data.paths is not None and bool(options.run or options.catalogue)


def _summary(
    options: ClusterOptions,
    figures: Summary,
    graph: Graph,
    images: Images,
    seconds: dict[str, float],
) -> Summary:
    seconds = seconds | {"search": graph.search.seconds}
    preview = [
        {**labelling.review(graph, build_targets(variant, graph), images.data), **setting}
        for setting, variant in options.variants
    ]
    facts = {"search": graph.search.backend.name, "seconds": seconds, "preview": preview}
    return figures | _reliability(options, figures, images) | facts


def _reliability(options: ClusterOptions, figures: Summary, images: Images) -> Summary:
    """A model has learned its run's groups, so it is no surer of those images than the run was."""
    if links_tracks(images) and figures.get("named", 0) < LEAST_NAMED * figures["images"]:
        return {"reliability": "low", "reliability_reasons": [_LINKS_ARE_UNCHECKED]}
    verdict = judge(figures, learned=images.data.model is not None)
    run = options.run if options.trained_here else None
    if verdict["reliability"] == "low" or run is None or not (run / SUMMARY).exists():
        return verdict
    generations = read_json(run / SUMMARY)["generations"]
    if not generations:
        return verdict
    return judge(generations[-1] | {"named": figures.get("named", 0)}, learned=True)


def _headline(summary: Summary) -> str:
    status = summary["status"]
    text = (
        f"{counted(summary['clusters'], 'group')} among {counted(summary['images'], 'image')}: "
        f"{status['confirmed']:,} confirmed, {status['proposed']:,} proposed, and "
        f"{status['unplaced']:,} in none."
    )
    if summary["new_photos"]:
        text += f" {summary['new_photos']:,} new ones wait for a check."
    return text
