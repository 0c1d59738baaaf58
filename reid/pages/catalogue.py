"""catalogue.html: every image in its group, to browse, merge, split and name."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from reid.data.clips import describe_track
from reid.knowledge.answers import COLUMNS, content_text
from reid.methods.groupings import Positives
from reid.pages.html import write_page
from reid.pages.pictures import pictures_of
from reid.retrieval.collection import Images

MAX_PICTURES = 30_000  # About 100 MB. Past that, the last images of large groups stand by name.
SAMPLED_SETS, SET_WIDTH = 1000, 10


def write_catalogue(
    out: Path,
    images: Images,
    members: dict[int, list[int]],
    names: dict[int, Counter[str]],
    own_names: list[str],
    summary: dict[str, Any],
) -> None:
    """`members` has each number's rows, the most typical first; −1 has the outliers."""
    noun, paths = (
        "group" if summary["reliability"] == "low" else "individual",
        images.subjects.paths,
    )
    groups = []
    for number, rows in sorted(members.items(), key=lambda item: (item[0] < 0, -len(item[1]))):
        known = names.get(number, Counter())
        tracks = sorted(
            {(r.camera, r.track) for r in (images.records[n] for n in rows) if r.track},
            key=lambda track: (track[0], images.tracking.spans.get(track, ()), track[1]),
        )
        notes = [describe_track(track, images.tracking) for track in tracks[:20]]
        notes += [f"{len(tracks) - 20} more tracks"] * (len(tracks) > 20)
        if len(known) > 1:
            notes.insert(
                0, "Mixed names: " + ", ".join(f"{n} ({c})" for n, c in known.most_common())
            )
        title = "In no group" if number < 0 else f"{noun.title()} {number}"
        name = known.most_common(1)[0][0] if known else ""
        groups.append(
            {"title": title, "name": name, "notes": notes, "rows": rows, "loose": number < 0}
        )

    depth = np.zeros(len(paths))
    for rows in members.values():
        depth[rows] = np.arange(len(rows))
    pictures = pictures_of(paths[row] for row in np.argsort(depth, kind="stable")[:MAX_PICTURES])
    tiles = [
        {
            "path": path,
            "content": content_text(content),
            "data": pictures[path]["data"] if path in pictures else "",
            "caption": name or (record.track and f"track {record.track}"),
            "named": bool(name),
        }
        for path, content, record, name in zip(
            paths, images.subjects.contents, images.records, own_names, strict=True
        )
    ]
    state = {
        "key": hashlib.sha256(ascii((paths, groups)).encode()).hexdigest()[:16],
        "columns": COLUMNS,
        "earlier": images.answers,
        "images": tiles,
        "groups": groups,
    }
    lead = f"{headline(summary)} {' '.join(summary['reliability_reasons'])}"
    write_page(out / "catalogue.html", "catalogue.html", title="Catalogue", lead=lead, state=state)


def headline(summary: dict[str, Any]) -> str:
    noun = "groups" if summary["reliability"] == "low" else "individuals"
    text = (
        f"{summary['clusters']:,} {noun} among {summary['images']:,} images, as the model labelled "
        f"them; {summary['outliers']:,} images are in none."
    )
    if span := summary.get("count_range"):
        text += f" The answers suggest {span[0]:,} to {span[1]:,} individuals in all."
    return text


def write_positives(out: Path, grouping: Positives, paths: list[str]) -> None:
    """A method without clusters has no catalogue to keep, so this shows a sample of its sets."""
    members = grouping.members()
    sample = range(0, len(members), -(-len(members) // SAMPLED_SETS))
    picture = pictures_of(paths[row] for at in sample for row in members[at][:SET_WIDTH])
    strips = [
        {
            "title": f"{grouping.title} {at}: {len(members[at])} images",
            "pictures": [picture[paths[row]] for row in members[at][:SET_WIDTH]],
        }
        for at in sample
    ]
    lead = (
        f"Sets of positives among {len(paths):,} images, as the model labelled them. This page "
        f"shows up to {SAMPLED_SETS:,}; clusters.csv has all. The default method gives groups."
    )
    write_page(out / "catalogue.html", "strips.html", title="Catalogue", lead=lead, strips=strips)
