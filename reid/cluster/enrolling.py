"""Bringing a command's images into a catalogue, and the catalogue's other photos to the images."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence

import numpy as np
import torch

from reid.catalogue import enrolment, fingerprints, resaved
from reid.catalogue.database import storable
from reid.catalogue.enrolment import Image
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.tracks import Track as KeptTrack
from reid.catalogue.tracks import keep_track, subjects_of
from reid.cli.sampling import model_tag
from reid.cluster.describing import describe, read_tags, times_on_one_clock
from reid.constraints.answers import content_number, content_text
from reid.constraints.subjects import Subjects
from reid.data.records import Record, Source, Track, Tracking
from reid.model.encoder import Encoder
from reid.neighbours.sparse import renumber
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features
from reid.support.console import counted, log
from reid.support.errors import require
from reid.tracks.spans import ALWAYS

COMPARED = 64  # So many features are compared, to tell whether an untagged model is the same.
LEAST_AGREEMENT = 0.99  # Rounding to float16 keeps a feature more alike to itself than this.
_UNPROVEN = (
    "The file in features= names no model and has none of the catalogue's photos, so nothing shows "
    "that one model made its features and the catalogue's. Put a few of the catalogue's photos "
    "into the file too, or start another catalogue in a new out=DIR. Files that each name their "
    "model in an array `model` need no photo in common."
)


def enrol(catalogue: Catalogue, images: Images) -> list[int]:
    """Add the images that the catalogue lacks, and note all that is known of each. Returns ids.

    A copy that was saved again gets its photo's id, so two rows may have one id.
    """
    if images.data.paths is None:  # Rows with nothing else are known by their features.
        subjects = images.subjects
        subjects.contents = np.where(subjects.contents, subjects.contents, _hashes(images.data))
    named = _as_named(images.subjects)
    _fingerprint_the_others(catalogue, named)
    resaved.recognise(catalogue, named, images.sightings)
    copies = enrolment.spare_copies(catalogue, named)
    if not copies:
        return _enrol_each(catalogue, images)
    log.info(
        f"{counted(len(copies), 'image')}, such as {named[min(copies)].path}, only repeat another "
        "that is there too. Each photo is listed once."
    )
    rows = [row for row in range(len(named)) if row not in copies]
    id_of = dict(zip(rows, _enrol_each(catalogue, _only(images, rows)), strict=True))
    return [id_of[copies.get(row, row)] for row in range(len(named))]


def _fingerprint_the_others(catalogue: Catalogue, named: list[Image]) -> None:
    """An earlier release made no fingerprints, and these images may be copies of its photos."""
    given = {image.content for image in named}
    photos = catalogue.photos("NOT missing AND content NOT IN (SELECT content FROM fingerprints)")
    others = [Image(photo.path, photo.content) for photo in photos if photo.content not in given]
    fingerprints.keep(catalogue, fingerprints.read(others))


def _only(images: Images, rows: list[int]) -> Images:
    whole, place = images.subjects, {row: at for at, row in enumerate(rows)}
    subjects = dataclasses.replace(
        whole,
        paths=[whole.paths[row] for row in rows],
        contents=whole.contents[rows],
        tracks=renumber(torch.from_numpy(whole.tracks[rows])).numpy(),
        names=[whole.names[row] for row in rows],
        together=[(place[a], place[b]) for a, b in whole.together if a in place and b in place],
        spans=None if whole.spans is None else whole.spans[rows],
        held_out=frozenset(place[row] for row in whole.held_out if row in place),
        boxes=None,  # The pipeline takes these two from the catalogue.
        sides=None,
    )
    data, records = images.data.take(np.array(rows)), [images.records[row] for row in rows]
    colour = images.colour and images.colour._replace(rows=images.colour.rows[rows])
    return dataclasses.replace(images, data=data, records=records, subjects=subjects, colour=colour)


def _enrol_each(catalogue: Catalogue, images: Images) -> list[int]:
    named = _as_named(images.subjects)
    tags = read_tags(catalogue, images, enrolment.find(catalogue, named))  # Slow, so not locked.
    with catalogue.transaction():
        ids = enrolment.add(catalogue, named)
        _note_files(catalogue, ids, named)
        describe(catalogue, ids, images, tags)
        _note_tracks(catalogue, ids, images)
        store_features(catalogue, ids, images.data)
    return ids


def _hashes(data: Features) -> np.ndarray:
    digests = [hashlib.sha256(row.tobytes()).digest()[:8] for row in data.features]
    return np.frombuffer(b"".join(digests), "<i8")


def _as_named(subjects: Subjects) -> list[Image]:
    contents = map(content_text, subjects.contents.tolist())
    return [Image(path, content) for path, content in zip(subjects.paths, contents, strict=True)]


def _note_files(catalogue: Catalogue, ids: list[int], named: list[Image]) -> None:
    """Store where each photo's file is now, and what it holds."""
    catalogue.database.run_many(
        """UPDATE photos SET path = ?, content = coalesce(nullif(?, ''), content), missing = 0
        WHERE id = ?""",
        [(storable(path), content, id) for (path, content), id in zip(named, ids, strict=True)],
    )
    # A photo whose file now holds another picture must not be shown with that picture.
    paths, present = {image.path for image in named} - {""}, set(ids)
    replaced = [[p.id] for p in catalogue.photos() if p.path in paths and p.id not in present]
    catalogue.database.run_many("UPDATE photos SET missing = 1 WHERE id = ?", replaced)


def _note_tracks(catalogue: Catalogue, ids: list[int], images: Images) -> None:
    """Store each photo's track and frames, and which tracks share a frame."""
    database, tracking, photos = catalogue.database, images.tracking, catalogue.photos_by_id(ids)
    tracks = [record.track_key for record in images.records]
    if not any(name for _, name in tracks) and (images.dataset is None or images.dataset.tracks):
        return  # These images say nothing of tracks, as a list of dates does not.
    first_batch: dict[Track, int] = {}  # Another season's tracker may use the same numbers again.
    for track, id in zip(tracks, ids, strict=True):
        if track[1]:
            first_batch[track] = min(photos[id].batch, first_batch.get(track, photos[id].batch))
    a_record_of = dict(zip(tracks, images.records, strict=True))
    id_of = {
        track: keep_track(catalogue, _as_kept(a_record_of[track], batch, tracking))
        for track, batch in first_batch.items()
    }

    rows = []
    for row, track in enumerate(tracks):
        span = ALWAYS if images.subjects.spans is None else images.subjects.spans[row].tolist()
        is_timed = track in id_of and tuple(span) != ALWAYS
        frames = span if is_timed else (None, None)
        seconds = (is_timed and tracking.seconds(track[0], span)) or (None, None)
        rows.append((id_of.get(track), *frames, *seconds, ids[row]))
    database.run_many(
        """UPDATE photos SET track = ?, first_frame = ?, last_frame = ?, first_second = ?,
        last_second = ? WHERE id = ?""",
        rows,
    )
    database.run_many("DELETE FROM overlaps WHERE a = ?", [[id] for id in id_of.values()])
    overlaps = [(id_of[tracks[a]], id_of[tracks[b]]) for a, b in images.subjects.together]
    database.run_many("REPLACE INTO overlaps VALUES (?, ?)", overlaps)


def _as_kept(record: Record, batch: int, tracking: Tracking) -> KeptTrack:
    """A record's track. Its clip is in its key, so it stays the same if its camera is corrected."""
    key, clip = ascii((batch, *record.track_key)), record.clip
    if not clip:
        return KeptTrack(key, record.track, camera=record.camera)
    return KeptTrack(
        key,
        record.track,
        clip=tracking.short_names.get(clip, clip),
        camera=tracking.cameras.get(clip, ""),
        start=tracking.start_of(clip),
        shift=tracking.shifts.get(clip, 0),
    )


def store_features(catalogue: Catalogue, ids: Sequence[int], data: Features) -> None:
    """Keep the features of these photos. Those of any other model are dropped.

    Features that name no model count as the catalogue's only where photos that both have show it.
    """
    model = model_tag(data)
    with catalogue.transaction():
        is_named_alike = model == catalogue.database.fact("model")
        agreements = _agreements(catalogue, ids, data)
        if is_named_alike and not data.model and not agreements:
            require(not catalogue.database.value("SELECT 1 FROM features LIMIT 1"), _UNPROVEN)
        if not (is_named_alike and all(agreements)):
            catalogue.database.run("DELETE FROM features")
            catalogue.database.set_fact("model", model)
        catalogue.keep_features(dict(zip(ids, data.features, strict=True)))


def has_other_features(catalogue: Catalogue, images: Images) -> bool:
    """Whether the catalogue has some of these images, with features that are not these."""
    ids = enrolment.find(catalogue, _as_named(images.subjects))
    return not all(_agreements(catalogue, ids, images.data))


def known_photos(catalogue: Catalogue, images: Images) -> dict[int, Photo]:
    """By row, the photos that the catalogue has already."""
    ids = enrolment.find(catalogue, _as_named(images.subjects))
    photos = catalogue.photos_by_id([id for id in ids if id is not None])
    return {row: photos[id] for row, id in enumerate(ids) if id is not None}


def _agreements(catalogue: Catalogue, ids: Sequence[int | None], data: Features) -> list[bool]:
    """For some of the photos that have a stored feature, whether the new one is the same."""
    have_one = set(catalogue.database.column("SELECT photo FROM features"))
    shared = [(id, row) for row, id in enumerate(ids) if id is not None and id in have_one]
    row_of, agreements = dict(shared[:COMPARED]), []
    for id, old in catalogue.features(row_of).items():
        new = data.features[row_of[id]]
        if old.shape != new.shape:
            agreements.append(False)
        elif np.isfinite(old @ new):  # A broken feature shows nothing.
            agreements.append(bool(old @ new >= LEAST_AGREEMENT * new @ new))
    return agreements


def with_the_others(
    catalogue: Catalogue, images: Images | None, ids: list[int], encoder: Encoder | None
) -> tuple[Images, list[int]]:
    """The images, followed by the catalogue's other photos that have features or can get them.

    Each photo has one row, so a copy beside its original has none. Returns the id of each row's
    photo too. `encoder` must be the model of the catalogue's features.
    """
    given = set(ids)
    if images and len(given) < len(ids):
        rows = own_rows(catalogue, images, ids)
        images, ids = _only(images, rows), [ids[row] for row in rows]
    others = [photo for photo in catalogue.photos() if photo.id not in given]
    features = catalogue.features(photo.id for photo in others)
    if encoder:
        features |= _embed(catalogue, encoder, [p for p in others if p.id not in features])
    if lost := [photo for photo in others if photo.id not in features]:
        log.warning(
            f"{len(lost):,} photos of the catalogue, such as {lost[0].path}, are gone or have no "
            "features of this model. They keep their places, but are compared with no other."
        )
    others = [photo for photo in others if photo.id in features]
    if images and not others:
        return images, ids
    rest = _from_catalogue(catalogue, others, np.array([features[photo.id] for photo in others]))
    whole, ids = _joined(images, rest) if images else rest, ids + [photo.id for photo in others]
    times = times_on_one_clock(catalogue, ids, images.data.times if images else None)
    return dataclasses.replace(whole, data=dataclasses.replace(whole.data, times=times)), ids


def own_rows(catalogue: Catalogue, images: Images, ids: list[int]) -> list[int]:
    """The rows of enrolled images, without those that are only a copy of another row's photo."""
    photos, row_of = catalogue.photos_by_id(ids), dict[int, int]()
    for row, (id, path) in enumerate(zip(ids, images.subjects.paths, strict=True)):
        if id not in row_of or path == photos[id].path:
            row_of[id] = row
    return sorted(row_of.values())


def _embed(catalogue: Catalogue, encoder: Encoder, photos: list[Photo]) -> dict[int, np.ndarray]:
    """Make and store the features of those photos whose files still show them."""
    by_name = {str(Source.parse(photo.path)): photo for photo in photos if not photo.missing}
    sources = [source for source in map(Source.parse, by_name) if os.path.exists(source.path)]
    if not sources:
        return {}
    data = embed_files(encoder, [Record(source) for source in sources], max_unreadable=1.0)
    assert data.paths is not None and data.contents is not None
    read = [by_name[path] for path in data.paths]
    files = list(zip(read, map(content_text, data.contents), strict=True))
    replaced = resaved.replaced_among(catalogue, files)
    found = {p.id: row for p, row in zip(read, data.features, strict=True) if p.id not in replaced}
    with catalogue.transaction():
        catalogue.keep_features(found)
        sql = "UPDATE photos SET missing = 1 WHERE id = ?"
        catalogue.database.run_many(sql, [[id] for id in replaced])
        catalogue.note_change()
    return found


def _from_catalogue(catalogue: Catalogue, photos: list[Photo], features: np.ndarray) -> Images:
    subjects = subjects_of(catalogue, photos)
    subjects.contents = np.array([content_number(photo.content) for photo in photos], np.int64)
    records = [
        Record(
            Source.parse(p.path),
            p.identity,
            p.camera,
            "" if p.track is None else f"#{p.track}",
            side=p.side,
        )
        for p in photos
    ]
    data = Features.of(records, features, catalogue.database.fact("model"))
    data = dataclasses.replace(data, contents=subjects.contents)
    return Images(data, records, subjects, Tracking())


def _joined(first: Images, rest: Images) -> Images:
    """The rows of `rest` after those of `first`. Only `first` has clips whose tracks are mended."""
    count, a, b = len(first.records), first.subjects, rest.subjects
    if first.mend:
        rest.records = [record._replace(track="") for record in rest.records]
        b = dataclasses.replace(b, tracks=np.full(len(b.paths), -1), together=[])
    spans = [np.tile(ALWAYS, (len(s.paths), 1)) if s.spans is None else s.spans for s in (a, b)]
    subjects = Subjects(
        paths=a.paths + b.paths,
        contents=np.append(a.contents, b.contents),
        tracks=np.append(a.tracks, np.where(b.tracks < 0, -1, b.tracks + a.tracks.max() + 1)),
        names=a.names + b.names,
        together=a.together + [(one + count, other + count) for one, other in b.together],
        spans=np.concatenate(spans),
    )
    records = first.records + rest.records
    table = np.concatenate([first.data.features, rest.data.features])
    data = Features.of(records, table, first.data.model)
    data = dataclasses.replace(data, contents=subjects.contents)
    return dataclasses.replace(first, data=data, records=records, subjects=subjects)
