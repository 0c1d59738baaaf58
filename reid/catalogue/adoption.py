"""Taking over the photos that another copy of a catalogue has, with all that it knows of them."""

from reid.catalogue import enrolment, fingerprints
from reid.catalogue.database import storable
from reid.catalogue.effort import adopt_deployments
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.settings import adopt_settings
from reid.catalogue.tracks import keep_track, tracks_of


def adopt_photos(catalogue: Catalogue, other: Catalogue) -> dict[int, int]:
    """Our id for each of their photos. Those that we lack come with their proposals."""
    theirs, first_new = other.photos(), enrolment.next_id(catalogue)
    enrolment.note_same_picture(catalogue, enrolment.first_contents(other).items())
    ids = enrolment.add(catalogue, [enrolment.Image(p.path, p.content) for p in theirs])
    our_id = {photo.id: id for photo, id in zip(theirs, ids, strict=True)}
    added = {our_id[photo.id]: photo for photo in theirs if our_id[photo.id] >= first_new}

    _adopt_numbers(catalogue, other, needed={photo.proposed for photo in added.values()})
    if first_new == 0:
        for name in ("unused", "lineage", "model"):
            catalogue.database.set_fact(name, other.database.fact(name))
    adopt_settings(catalogue, other)
    adopt_deployments(catalogue, other)
    fingerprints.adopt(catalogue, other)
    if added:
        _adopt_descriptions(catalogue, added)
        _adopt_tracks(catalogue, other, added)
        _adopt_features(catalogue, other, added)
        catalogue.propose({id: photo.proposed for id, photo in added.items()})
    return our_id


def _adopt_numbers(catalogue: Catalogue, other: Catalogue, needed: set[str | None]) -> None:
    """Their groups keep their numbers wherever we have not used those."""
    needed = needed | set(other.database.column("SELECT group_id FROM mentions"))
    known = catalogue.numbers()
    groups = [group for group in other.groups("1 ORDER BY number") if group.id not in known]
    for group in groups:
        if catalogue.is_unused(group.number):
            catalogue.number_of(group.id, wanted=group.number)
    for group in groups:
        if group.id in needed:
            catalogue.number_of(group.id)


def _adopt_descriptions(catalogue: Catalogue, added: dict[int, Photo]) -> None:
    rows = []
    for id, photo in added.items():
        texts = storable(photo.camera), storable(photo.identity)
        sighting = photo.time, photo.latitude, photo.longitude
        listed = photo.side, photo.details_json
        rows.append((*texts, *sighting, *listed, photo.considered, photo.typical, photo.batch, id))
    catalogue.database.run_many(
        """UPDATE photos SET camera = ?, identity = ?, time = ?, latitude = ?, longitude = ?,
        side = ?, details_json = ?, considered = ?, typical = ?, batch = batch + ? WHERE id = ?""",
        rows,
    )


def _adopt_tracks(catalogue: Catalogue, other: Catalogue, added: dict[int, Photo]) -> None:
    database, needed = catalogue.database, {photo.track for photo in added.values()}
    our_track = {}
    for id, track in tracks_of(other).items():
        our_track[id] = database.value("SELECT id FROM tracks WHERE key = ?", track.key)
        if our_track[id] is None and id in needed:
            our_track[id] = keep_track(catalogue, track)
    database.run_many(
        """UPDATE photos SET track = ?, first_frame = ?, last_frame = ?, first_second = ?,
        last_second = ? WHERE id = ?""",
        [
            (our_track.get(p.track), p.first_frame, p.last_frame, p.first_second, p.last_second, id)
            for id, p in added.items()
            if p.track is not None
        ],
    )
    overlaps = other.database.run("SELECT a, b FROM overlaps")
    pairs = [(our_track.get(a), our_track.get(b)) for a, b in overlaps]
    database.run_many("REPLACE INTO overlaps VALUES (?, ?)", [p for p in pairs if None not in p])


def _adopt_features(catalogue: Catalogue, other: Catalogue, added: dict[int, Photo]) -> None:
    """Features of two models must never meet."""
    if other.database.fact("model") == catalogue.database.fact("model"):
        our_id = {photo.id: id for id, photo in added.items()}
        features = other.features(our_id)
        catalogue.keep_features({our_id[id]: row for id, row in features.items()})
