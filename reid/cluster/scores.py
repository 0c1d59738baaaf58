"""`truth=`: finding each clip's true boxes, and scoring the tracks before and after renumbering."""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reid.cluster.tracks import renumbered_file
from reid.data.mot import boxes_in
from reid.data.records import Finding, Tracking
from reid.support.errors import require
from reid.tracks.scoring import Score, idf1_across, idf1_within, score_clip
from reid.tracks.truth import Truths, read_truths

_ASSUMPTION = (
    "The IDF1 across clips takes a true number for one individual in all clips. If they restart "
    "in each clip, as MOT17's do, only the IDF1 within clips has a meaning."
)


def truths_of(truth: Path, tracking: Tracking, classes: Sequence[str] | None = None) -> Truths:
    """By each clip's short name. `truth` is the file of a single clip, or a folder."""
    require(
        truth.exists(), f"{truth} does not exist. truth= takes a MOT file, or a folder of them."
    )
    require(
        truth.is_dir() or len(tracking.files) == 1,
        f"There are several clips, so give a folder, not {truth}.",
    )
    files: dict[str, Path] = {}
    copies = []
    for clip, name in tracking.short_names.items():
        file = _file_of(clip, truth, tracking)
        for other, its_file in files.items():
            require(
                file != its_file,
                f"{file} could be the truth of {other} or of {name}. Put a file for each into "
                f"{truth}, as {other}.txt and {name}.txt.",
            )
        files[name] = file
        if filecmp.cmp(file, tracking.files[clip], shallow=False):
            copies.append(file)
    truths = read_truths(files, classes)
    if not copies:
        return truths
    finding = Finding(
        f"The truth of {len(copies):,} clip(s), such as {copies[0]}, is a copy of the tracker's "
        "file, so each change to its tracks counts as a mistake.",
        "Unless the tracker was faultless, give the true boxes.",
    )
    return replace(truths, findings=[*truths.findings, finding])


def _file_of(clip: str, truth: Path, tracking: Tracking) -> Path:
    """A folder may hold both the tracker's file and the truth, so the first is passed over."""
    name = tracking.short_names[clip]
    places = [f"{name}.txt", f"{name}/gt/gt.txt", f"{Path(name).name}.txt", f"{name}.csv"]
    places += ["gt/gt.txt", "gt.txt"] * (len(tracking.files) == 1)
    candidates = [truth / place for place in places] if truth.is_dir() else [truth]
    found = [file for file in candidates if file.is_file()]
    require(found, f"{truth} has no truth for {clip}. Put it there as {name}.txt.")
    others = [file for file in found if not any(map(file.samefile, tracking.files.values()))]
    require(
        others,
        f"truth= gives {found[0]}, but that file was read as the tracker's, and would score 100% "
        "against itself. If it is the truth, name the tracker's file or folder with dataset.mot=. "
        "If it is the tracker's, give the true boxes as truth=, or leave that out.",
    )
    return others[0]


def scores_of(out: Path, truths: Truths, tracking: Tracking) -> dict[str, Any]:
    """The summary's scores, of the trackers' files and of the renumbered ones in `out`."""
    scores: dict[str, list[Score]] = {"tracker": [], "renumbered": []}
    by_clip: dict[str, dict[str, str | float]] = {}
    for clip, name in tracking.short_names.items():
        if name not in truths.of_clip:  # It is of an earlier folder.
            continue
        files = {
            "tracker": tracking.files[clip],
            "renumbered": renumbered_file(out, clip, tracking),
        }
        by_clip[name] = {"camera": tracking.camera_of(clip)}
        for kind, file in files.items():
            found = boxes_in(file, tracking.corners)
            found[:, 0] += tracking.shifts[clip]
            score = score_clip(truths.of_clip[name], found)
            scores[kind].append(score)
            by_clip[name][kind] = idf1_within([score])
    return {
        "idf1": {
            "tracker": idf1_across(scores["tracker"], numbers_restart=True),
            "renumbered": idf1_across(scores["renumbered"], numbers_restart=False),
        },
        "idf1_within": {kind: idf1_within(some) for kind, some in scores.items()},
        "idf1_clips": by_clip,
        "idf1_note": f"{_ASSUMPTION} {truths.numbering}".strip() if len(by_clip) > 1 else "",
        "switches": {kind: sum(one.switches for one in some) for kind, some in scores.items()},
    }


def account_of_scores(summary: dict[str, Any]) -> list[str]:
    """What `scores_of` gave, as lines for the console."""
    before, after = summary["switches"]["tracker"], summary["switches"]["renumbered"]
    within = f"{_change(summary['idf1_within'])}, and switches from {before:,} to {after:,}."
    if len(summary["idf1_clips"]) == 1:
        return [f"IDF1 went {within}"]
    lines = []
    for name, clip in summary["idf1_clips"].items():
        title = name if clip["camera"] == name else f"{name} (camera {clip['camera']})"
        lines.append(f"{title}: IDF1 went {_change(clip)}.")
    return [
        *lines,
        f"Within clips, IDF1 went {within}",
        f"Across all clips and cameras, IDF1 went {_change(summary['idf1'])}.",
        summary["idf1_note"],
    ]


def _change(idf1: dict[str, float]) -> str:
    return f"from {idf1['tracker']:.1%} to {idf1['renumbered']:.1%}"
