"""People's edits, from a page or typed into clusters.csv. Each takes effect exactly, and once."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from reid.knowledge.answers import Answer, Saved, Shown, whole_number
from reid.knowledge.record import Catalogue, Photo, answer_key, entry_of
from reid.support import sheets
from reid.support.console import log
from reid.support.delimited import open_sheet
from reid.support.errors import require


def take_page(catalogue: Catalogue, saved: Saved, answers: list[Answer], origin: object) -> None:
    """Apply what was edited on a page. The rest of what it showed serves for photos not yet here.

    `answers` are those that its catalogue had taken already.
    """
    require(
        catalogue.lineage in ("", saved.lineage),
        f"{origin} was saved from another catalogue, whose numbers mean other individuals. Give "
        "that catalogue as known=, or write to a new out=DIR with no known=.",
    )
    pages = [what for kind, what in catalogue.log.values() if kind == "page"]
    if any(what["page"] == saved.page and what["count"] >= saved.count for what in pages):
        return
    catalogue.lineage, known = saved.lineage, len(catalogue.photos)
    catalogue.unused = max(catalogue.unused, saved.unused)
    made = sorted({row.individual for row in saved.rows if row.individual >= saved.unused})
    own = {number: catalogue.number_for(f"{saved.page} {number}", number) for number in made}
    shown = [row for row in saved.rows if row.path or row.content]
    photos = catalogue.enrol([row.path for row in shown], [row.content for row in shown])
    for row, at in zip(shown, photos, strict=True):
        photo, number = catalogue.photos[at], own.get(row.individual, row.individual)
        if row.changed or at >= known:
            photo.individual, photo.placed_by = number, row.placed_by
            photo.was = own.get(row.was, row.was)
        elif row.placed_by == "edit" and photo.individual == number:
            photo.placed_by = "edit"
        if at >= known and row.name:
            catalogue.names.setdefault(number, row.name)
    for row in saved.rows:
        if not (row.path or row.content):
            catalogue.names[own.get(row.individual, row.individual)] = row.name
    for answer in answers:
        catalogue.note("answer", answer, answer_key(answer))
    changed = [row for row in saved.rows if row.changed]
    catalogue.note("page", {"page": saved.page, "count": saved.count, "rows": changed})


def read_sheet(path: Path) -> list[tuple[str, Shown]]:
    """The rows of clusters.csv, each with its place in the file."""
    sheet = open_sheet(path, "cluster", "Restore it, or delete it to have it written again.")
    names, rows = [sheets.plain_name(name) for name in sheet.header], []
    for place, cells in sheet.body():
        row = dict(zip(names, cells, strict=True))
        number, name = whole_number(row["cluster"], place), row.get("name", "")
        shown = Shown(row.get("path", ""), row.get("content", ""), number)
        rows.append((place, shown._replace(name=unicodedata.normalize("NFC", name))))
    return rows


def from_sheet(path: Path) -> Catalogue:
    """The catalogue of a release that kept no record."""
    rows = [(place, row) for place, row in read_sheet(path) if row.path or row.content]
    require(rows, f"{path} names no image, so nothing in it can be found again. Check known=.")
    catalogue = Catalogue(unused=max(row.individual for _, row in rows) + 1)
    for place, row in rows:
        number = row.individual
        if row.name and number < 0:
            number = catalogue.number_for(f"named {row.name}")
        first = catalogue.names.setdefault(number, row.name) if row.name else ""
        require(
            first == row.name,
            f"{place} calls cluster {number} {row.name!r}, and an earlier row {first!r}. "
            "Give it one name.",
        )
        catalogue.photos.append(Photo(row.path, row.content, number))
    catalogue.lineage = entry_of("sheet", [row[:3] for _, row in rows])
    catalogue.note("sheet" if catalogue.names else "proposal", catalogue.lineage)
    return catalogue


def take_sheet(catalogue: Catalogue, path: Path) -> None:
    """Apply the cells that differ from what clusters.csv was written with."""
    rows, members = read_sheet(path), catalogue.members()
    found = catalogue.find([row.path for _, row in rows], [row.content for _, row in rows])
    moves, typed, cleared = [], defaultdict(dict), defaultdict(list)  # type: ignore[var-annotated]
    resaved: dict[str, None] = {}
    for (place, row), at in zip(rows, found, strict=True):
        require(at >= 0, f"{place} names a photo that the catalogue lacks. Restore or delete it.")
        photo = catalogue.photos[at]
        if photo.listed is None:
            continue
        if row.individual != photo.listed:
            require(
                row.individual in members or not 0 <= row.individual < catalogue.unused,
                f"{place}: the number {row.individual} is retired, and is never used again. For a "
                f"new individual, type {catalogue.unused}.",
            )
            moves.append((place, row, photo))
        elif photo.listed_name and not row.name:
            cleared[row.individual].append(place)
        elif not sheets.is_resaved(row.name, photo.listed_name):
            typed[row.individual].setdefault(row.name, (place, []))[1].append(photo)
        elif row.name != photo.listed_name:
            resaved[f"{photo.listed_name!r} to {row.name!r}"] = None
    if resaved:
        log.warning(
            f"{path} changes {len(resaved):,} name(s) as a spreadsheet does unasked, such as "
            f"{next(iter(resaved))}. The names are kept. If you meant it, rename on the page."
        )
    catalogue.unused = max([catalogue.unused, *(row.individual + 1 for _, row, _ in moves)])
    for place, row, photo in moves:
        same = sheets.is_resaved(row.name, photo.listed_name)
        came_along = same or row.name in typed[photo.listed]
        if row.name and not came_along:
            typed[row.individual].setdefault(row.name, (place, []))[1].append(photo)
        photo.was, photo.individual, photo.placed_by = photo.individual, row.individual, "edit"
    for number, places in cleared.items():
        staying = sum(catalogue.photos[at].individual == number for at in members.get(number, ()))
        require(
            len(places) >= staying or typed[number],
            f"{places[0]} has no name, but other rows of {number} do. Clear them all, or none.",
        )
        catalogue.names[number] = ""
    named = [(number, name, *how) for number, some in typed.items() for name, how in some.items()]
    _name(catalogue, named)
    for (_, row), at in zip(rows, found, strict=True):  # So that no cell is taken twice.
        catalogue.photos[at].listed, catalogue.photos[at].listed_name = row.individual, row.name
    if moves or named or cleared:
        changes = [row[:3] for _, row, _ in moves], [entry[:2] for entry in named], list(cleared)
        catalogue.note("sheet", changes, [changes, len(catalogue.log)])


def _name(catalogue: Catalogue, named: list[tuple[int, str, str, list[Photo]]]) -> None:
    """(individual, name, place, the photos whose rows have it). Loose ones become an individual."""
    given: dict[int, str] = {}
    for number, name, place, _ in named:
        require(
            number < 0 or given.setdefault(number, name) == name,
            f"{place} calls cluster {number} {name!r}, and another row {given.get(number)!r}. "
            "Give it one name, or give those rows another number.",
        )
    catalogue.names |= given
    owners = defaultdict(list)
    for number in catalogue.members():
        owners[catalogue.names.get(number)].append(number)
    for number, name, place, photos in named:
        require(
            number < 0 or len(owners[name]) < 2,
            f"{place}: clusters {' and '.join(map(str, owners[name]))} are both called {name!r}. "
            "If they are one individual, give them one number; else give them two names.",
        )
        if number < 0:
            catalogue.names[number := (owners[name] or [catalogue.number_for()])[0]] = name
        for photo in photos:
            photo.individual, photo.placed_by = number, "edit"
