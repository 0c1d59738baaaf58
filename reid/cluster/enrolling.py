"""Bringing a command's images into the record, and the record's other photos to the images."""

import dataclasses
import hashlib
import os

import numpy as np

from reid.data.records import Record, Sighting, Source
from reid.data.sightings import from_exif
from reid.knowledge.answers import content_text
from reid.knowledge.record import Catalogue
from reid.knowledge.subjects import Subjects, names_of
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features
from reid.support.console import log
from reid.tracks.spans import ALWAYS


def enrol(catalogue: Catalogue, images: Images) -> tuple[list[int], np.ndarray]:
    """Each image's photo, and whether the record lacked it."""
    subjects, data, before = images.subjects, images.data, len(catalogue.photos)
    if data.paths is None:  # Rows with nothing else are known by their features.
        own = [hashlib.sha256(row.tobytes()).digest()[:8] for row in data.features]
        hashes = np.frombuffer(b"".join(own), "<i8")
        subjects.contents = np.where(subjects.contents != 0, subjects.contents, hashes)
    contents = [content_text(content) for content in subjects.contents.tolist()]
    photos = catalogue.enrol(subjects.paths, contents)
    fresh, identities = np.array(photos) >= before, names_of(images.records)
    for photo in catalogue.photos if fresh.any() else ():
        photo.new = False
    model = data.model or f"{data.features.shape[1]} numbers"
    if catalogue.model != model:
        catalogue.model, catalogue.features = model, {}
    for row, (at, record) in enumerate(zip(photos, images.records, strict=True)):
        photo, catalogue.features[at] = catalogue.photos[at], data.features[row]
        photo.path, photo.content = subjects.paths[row], contents[row] or photo.content
        photo.camera, photo.identity = record.camera, identities[row]
        photo.new = bool(photo.new or (before and at >= before))
        listed = images.sightings.get(record.source.path, Sighting())
        if photo.time is None:
            photo.time, photo.latitude, photo.longitude = from_exif(record.source.path)
        photo.time = listed.time or photo.time
        if listed.latitude is not None:
            photo.latitude, photo.longitude = listed[1:]
    return photos, fresh


def has_other_features(catalogue: Catalogue, images: Images) -> bool:
    """Whether the first images are in the record with features that are not these."""
    paths, contents = images.subjects.paths[:64], images.subjects.contents[:64].tolist()
    found = catalogue.find(paths, [content_text(content) for content in contents])
    pairs = ((catalogue.features.get(at, row), row) for at, row in zip(found, images.data.features))  # noqa: B905
    return any(old.shape != row.shape or old @ row < 0.99 for old, row in pairs)


def with_the_others(
    catalogue: Catalogue, images: Images, photos: list[int]
) -> tuple[Images, list[int]]:
    """The images, followed by those of earlier seasons that have features or can get them."""
    others = sorted(set(range(len(catalogue.photos))) - set(photos))
    _embed(catalogue, images, [at for at in others if at not in catalogue.features])
    if lost := [at for at in others if at not in catalogue.features]:
        log.warning(
            f"{len(lost):,} photos of the catalogue, such as {catalogue.photos[lost[0]].path}, "
            "are gone or have no features of this model. They keep their places, but new photos "
            "are not compared with them."
        )
    if not (others := [at for at in others if at in catalogue.features]):
        return images, photos
    old, subjects, count = [catalogue.photos[at] for at in others], images.subjects, len(others)
    records = images.records + [Record(Source.parse(p.path), p.identity, p.camera) for p in old]
    table = np.concatenate([images.data.features, [catalogue.features[at] for at in others]])
    contents = np.append(subjects.contents, [_number_of(photo.content) for photo in old])
    data = Features.of(records, table.astype(np.float32), images.data.model)
    subjects = Subjects(
        subjects.paths + [photo.path for photo in old],
        contents,
        np.append(subjects.tracks, [-1] * count),
        subjects.names + [""] * count,
        subjects.together,
        None if subjects.spans is None else np.concatenate([subjects.spans, [ALWAYS] * count]),
    )
    data = dataclasses.replace(data, contents=contents)
    return dataclasses.replace(
        images, data=data, records=records, subjects=subjects
    ), photos + others


def _embed(catalogue: Catalogue, images: Images, photos: list[int]) -> None:
    sources = {at: Source.parse(catalogue.photos[at].path) for at in photos}
    there = {str(source): at for at, source in sources.items() if os.path.exists(source.path)}
    if images.encoder and there:
        data = embed_files(images.encoder, [Record(sources[at]) for at in there.values()], 64, 1.0)
        for path, content, row in zip(data.paths, data.contents, data.features, strict=True):  # type: ignore[arg-type]
            if catalogue.photos[there[path]].content in ("", content_text(content)):
                catalogue.features[there[path]] = row


def _number_of(content: str) -> int:
    try:
        return int.from_bytes(bytes.fromhex(content[1:]), signed=True) if len(content) == 17 else 0
    except ValueError:
        return 0
