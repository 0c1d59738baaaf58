"""catalogue.html: every photo in its group, to browse, merge, split and name."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid.data.clips import describe_track, short_name
from reid.graph.view import Graph
from reid.knowledge.answers import PAGE_COLUMNS
from reid.knowledge.record import Catalogue, entry_of
from reid.methods.groupings import Positives
from reid.neighbours.sparse import dot_lists, mean_rows, renumber
from reid.pages.html import counted, write_page
from reid.pages.pictures import pictures_of, rings_of
from reid.retrieval.collection import Images
from reid.support.formats import CATALOGUE
from reid.tracks.spans import ALWAYS

PAGE = "catalogue.html"
MAX_PICTURES = 30_000  # About 100 MB. Past that, the last photos of large groups stand by name.
SAMPLED_SETS, SET_WIDTH = 1000, 10
LIKELIEST, FIRST_SCREEN = 5, 400


def write_catalogue(
    out: Path,
    catalogue: Catalogue,
    photos: list[int],
    images: Images,
    graph: Graph,
    summary: dict[str, Any],
    upright: bool | None,
) -> None:
    """Row n of `images` and `graph` is `photos[n]`. The first screen's pictures come first."""
    state = state_of(
        catalogue, summary, likeness(catalogue, photos, graph), tracked(images, photos)
    )
    firsts = {group["number"]: catalogue.photos[group["rows"][0]].path for group in state["groups"]}
    pairs = [(g["number"], other) for g in state["groups"] for other in g["like"][:2]]
    rings = rings_of([(firsts[a], firsts[b]) for a, b in pairs], upright)
    state["rings"] = {
        f"{a} {b}": ring for (a, b), ring in zip(pairs, rings, strict=True) if ring[0]
    }
    depths = [(n // 12, at) for group in state["groups"] for n, at in enumerate(group["rows"])]
    order = [at for _, at in sorted(depths, key=lambda item: item[0])[:MAX_PICTURES]]
    tall = int(np.clip(96 * (MAX_PICTURES / 3 / len(order)) ** 0.5, 96, 320))
    found = pictures_of((catalogue.photos[at].path for at in order), tall)
    data = [(at, found[catalogue.photos[at].path]["data"]) for at in order]
    for at, picture in data:
        if picture and os.path.isfile(path := catalogue.photos[at].path):
            state["photos"][at]["original"] = Path(path).as_uri()
    chunks = [dict(data[n : n + FIRST_SCREEN]) for n in range(0, len(data), FIRST_SCREEN)]
    lead = " ".join([headline(summary), *summary["reliability_reasons"]])
    write_page(out / PAGE, PAGE, title="Catalogue", lead=lead, state=state, pictures=chunks)


def likeness(catalogue: Catalogue, photos: list[int], graph: Graph) -> dict[str, Any]:
    """How `typical` each photo is of its individual, and which individuals each is most `like`."""
    numbers = torch.from_numpy(catalogue.numbers(photos)).to(graph.features.device)
    if numbers.max() < 0:
        return {"typical": {}, "like": {}}
    labels, live = renumber(numbers), numbers[numbers >= 0].unique()
    means = mean_rows(graph.features, labels)
    typical = dot_lists(graph.features, means, labels.clamp(min=0)[:, None])[:, 0]
    lists = graph.search.nearest(means, min(LIKELIEST + 1, len(live))).indices[:, 1:]
    return {
        "typical": dict(zip(photos, typical.tolist(), strict=True)),
        "like": dict(zip(live.tolist(), live[lists].tolist(), strict=True)),
    }


def tracked(images: Images, photos: list[int]) -> dict[str, Any]:
    """Each tracked photo's track and frames; each track's words; the tracks that share a frame."""
    tracks, places, facts = dict[tuple[str, str], int](), {}, []
    for row, record in enumerate(images.records):
        if record.track:
            track = tracks.setdefault((record.camera, record.track), len(tracks))
            span = ALWAYS if images.subjects.spans is None else images.subjects.spans[row].tolist()
            places[photos[row]] = {"track": track, "span": span}
            if seconds := images.tracking.seconds(record.camera, span):
                places[photos[row]]["seconds"] = seconds
    for camera, name in tracks:
        title = f"{short_name(camera, images.tracking)} track {name}".strip()
        facts.append({"title": title, "whole": describe_track((camera, name), images.tracking)})
    together = [[places[photos[row]]["track"] for row in pair] for pair in images.subjects.together]
    return {"places": places, "tracks": facts, "together": together}


def state_of(
    catalogue: Catalogue, summary: dict[str, Any], alike: dict[str, Any], tracking: dict[str, Any]
) -> dict[str, Any]:
    """What the page's script starts from."""
    groups, members = [], catalogue.members()
    for number in sorted(members, key=lambda number: (number < 0, number)):
        rows = sorted(members[number], key=lambda at: -alike["typical"].get(at, -1))
        like = [other for other in alike["like"].get(number, []) if other in members]
        name = catalogue.names.get(number, "")
        groups += [{"number": number, "name": name, "rows": rows, "like": like}]
    photos = [
        {"path": p.path, "content": p.content, "by": p.placed_by, "was": p.was}
        | {key: value for key in ("new", "identity", "time") if (value := getattr(p, key))}
        | tracking["places"].get(at, {})
        for at, p in enumerate(catalogue.photos)
    ]
    return {
        "key": entry_of("page", [catalogue.lineage, list(catalogue.log), groups]),
        "version": f"v{CATALOGUE.version}/{catalogue.lineage}",
        "unused": catalogue.unused,
        "noun": "Individual" if summary.get("reliability") == "high" else "Group",
        "columns": PAGE_COLUMNS,
        "earlier": catalogue.answers(),
        "photos": photos,
        "groups": groups,
        "rings": {},
        **{key: tracking[key] for key in ("tracks", "together")},
    }


def headline(summary: dict[str, Any]) -> str:
    noun = "group" if summary["reliability"] == "low" else "individual"
    text = f"{counted(summary['clusters'], noun)} among {counted(summary['images'], 'image')}"
    text += f", with {summary['outliers']:,} in none."
    if summary.get("new_photos"):
        new = counted(summary["new_photos"], "photo"), counted(summary["new_individuals"], noun)
        text += f" New: {new[0]} and {new[1]}."
    return text


def write_positives(out: Path, grouping: Positives, paths: list[str]) -> None:
    """A method without clusters has no catalogue to keep, so this shows a sample of its sets."""
    members = grouping.members()
    sample = range(0, len(members), -(-len(members) // SAMPLED_SETS))
    picture = pictures_of(paths[row] for at in sample for row in members[at][:SET_WIDTH])
    strips = [
        {
            "title": f"{grouping.title} {at}: {counted(len(members[at]), 'image')}",
            "pictures": [picture[paths[row]] for row in members[at][:SET_WIDTH]],
        }
        for at in sample
    ]
    lead = (
        f"Sets of positives among {len(paths):,} images, as the model labelled them. This page "
        f"shows up to {SAMPLED_SETS:,}; clusters.csv has all. The default method gives groups."
    )
    write_page(out / "catalogue.html", "strips.html", title="Catalogue", lead=lead, strips=strips)
