"""Writing a catalogue's confirmed individuals into a copy of the Camtrap DP package."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from reid.catalogue import enrolment
from reid.catalogue.record import Catalogue, Photo
from reid.data.camtrap import Survey, read_survey
from reid.data.camtrap_animals import Animal
from reid.data.camtrap_copy import write_copy
from reid.data.camtrap_observations import Method, Observation
from reid.data.list_cells import label
from reid.data.placeholders import is_placeholder
from reid.data.records import DatasetConfig
from reid.support.console import counted, log
from reid.support.errors import UserError, require
from reid.support.files import CannotWrite, true_names
from reid.web.replaced import contents_of

COPY = "camtrap-dp-copy"


class _Image(NamedTuple):
    """One of the package's animals, with what the catalogue says of it."""

    animal: Animal
    name: str  # The package's, if it has one.
    is_decided: bool  # A person may also decide that it belongs to no individual.
    individual: str | None  # The id of the group in which it is confirmed.


def write_identified(
    catalogue: Catalogue, dataset: DatasetConfig, folder: Path, out: Path | None = None
) -> list[str]:
    """Write the copy into `folder`, if the dataset is a package. Returns warnings for the user.

    `out` is where the folder's files will be moved to. A package that cannot be copied gives a
    warning, since that must not cost the user the catalogue's other files.
    """
    if dataset.name != "camtrap":
        return []
    try:
        survey = read_survey(Path(dataset.root).expanduser().absolute(), dataset)
        target = (out or folder) / COPY
        require(
            not survey.package.home.resolve().is_relative_to(target.resolve()),
            f"The package is itself in {target}, and is never changed. Choose another out=DIR.",
        )
        cells, warnings = _cells_to_write(catalogue, survey, dataset.unknown)
        absent = write_copy(survey.package, _by_id(cells, survey), folder / COPY)
    except CannotWrite:
        raise
    except UserError as error:
        return [f"{COPY}/ is not written. {error}"]
    if absent:
        warnings.append(f"{COPY}/ lacks {', '.join(absent)}: no such file is inside the package.")
    log.info(
        f"{COPY}/ is the package with {counted(len(cells), 'new individualID')}. It has no "
        f"media, and their paths start from {dataset.image_folder or survey.package.home}."
    )
    return warnings


def _cells_to_write(
    catalogue: Catalogue, survey: Survey, unknown: list[str] | None
) -> tuple[dict[Observation, str], list[str]]:
    """The individualID of each observation that gets another, and warnings."""

    def name_in(cell: str) -> str:
        name = label(cell)
        is_unknown = is_placeholder(name) if unknown is None else name in unknown
        return "" if is_unknown else name

    images = []
    for animal, photo in zip(survey.animals, _photos(catalogue, survey), strict=True):
        name = name_in(animal.says("individualid"))
        if photo and photo.decided:
            images.append(_Image(animal, name, True, photo.group_id))
        else:
            images.append(_Image(animal, name, False, None))
    had = {one: name_in(one.row["individualid"]) for one in survey.observations}
    names, warnings = _individual_ids(catalogue, images, set(had.values()))

    shown_by = defaultdict(list)  # An event's row may stand for many images.
    for image in images:
        for one in _rows_for(image.animal):
            shown_by[one].append(image)
    agreed = {one: id for one, some in shown_by.items() if (id := _agreed(one, some, names))}
    cells = {one: name for one, name in agreed.items() if name != had[one]}

    if unwritten := [
        image.animal.seen
        for image in images
        if image.individual in names
        and names[image.individual] != image.name
        and image.animal.seen not in agreed
    ]:
        warnings.append(
            f"{COPY}/ lacks the individual of {counted(len(unwritten), 'confirmed photo')}, the "
            f"first at {unwritten[0].place}. That row stands for a whole event, whose other photos "
            "are not confirmed as the same animal. Confirm them, or give each photo a row."
        )
    if taken_out := [i for i in images if i.name and i.is_decided and not i.individual]:
        warnings.append(
            f"{COPY}/ keeps the individualID of {counted(len(taken_out), 'photo')} that a person "
            f"put in no group, the first at {taken_out[0].animal.seen.place}. If it is wrong, "
            "empty that cell in the package."
        )
    return cells, warnings + _of_replaced_names(had, cells)


def _photos(catalogue: Catalogue, survey: Survey) -> list[Photo | None]:
    """The catalogue's photo for each of the survey's records, if it has one.

    A photo may go by the path of a copy, so the files that no path matches are known by contents.
    """
    photos = [photo for photo in catalogue.photos() if not photo.missing]
    by_name = dict(zip(true_names([photo.path for photo in photos]), photos, strict=True))
    sources = [record.source for record in survey.listing.records]
    names = true_names([str(source) for source in sources])
    unmatched = [one for one, name in zip(sources, names, strict=True) if name not in by_name]
    ids = enrolment.look_up(catalogue, contents_of(unmatched))
    by_content = {image.path: catalogue.photo(id) for image, id in ids.items()}
    return [
        by_name.get(name) or by_content.get(str(source))
        for source, name in zip(sources, names, strict=True)
    ]


def _individual_ids(
    catalogue: Catalogue, images: list[_Image], in_package: set[str]
) -> tuple[dict[str, str], list[str]]:
    """By group, its name; or the one that its photos have in the package; or a new one."""
    listed: dict[str, set[str]] = defaultdict(set)
    for image in images:
        if image.individual:
            listed[image.individual] |= {image.name} - {""}
    bearers = Counter(name for names in listed.values() for name in names)
    groups = catalogue.groups()
    in_catalogue = {group.name for group in groups}

    ids, unclear = {}, []
    for group in groups:
        if group.id not in listed:
            continue
        name, *other_names = sorted(listed[group.id]) or [""]
        if group.name:
            ids[group.id] = group.name
        elif not name:
            ids[group.id] = _unused(f"reid-{group.number}", in_package | in_catalogue)
        elif not other_names and bearers[name] == 1 and name not in in_catalogue:
            ids[group.id] = name
        else:
            unclear.append(group)
    if not unclear:
        return ids, []
    theirs = ", ".join(sorted(listed[unclear[0].id]))
    return ids, [
        f"{COPY}/ leaves out {counted(len(unclear), 'individual')} without a name, such as "
        f"{unclear[0].title}, since the package's names ({theirs}) divide its photos in another "
        "way. Name it in the catalogue."
    ]


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:  # Another catalogue has written its numbers into this package.
        name += "b"
    return name


def _rows_for(animal: Animal) -> set[Observation]:
    """The row of its box or photo, the highest opinion, and its event. Outranked rows stay."""
    events = [one for one in animal.opinions if one.is_event]
    return {animal.seen, animal.opinions[0], *events}


def _agreed(row: Observation, images: list[_Image], names: dict[str, str]) -> str | None:
    """The one individual that a row's images are confirmed as, if no image speaks against it.

    A row has one animal, so an image that nobody has decided on objects only by another name.
    That one animal is only a guess in a machine's row, so there every image must be confirmed.
    """
    if row.method == Method.MACHINE and not all(image.is_decided for image in images):
        return None
    individuals = {image.individual for image in images if image.is_decided}
    if len(individuals) != 1:
        return None
    name = names.get(individuals.pop() or "")
    return name if all(image.is_decided or image.name in ("", name) for image in images) else None


def _of_replaced_names(had: dict[Observation, str], cells: dict[Observation, str]) -> list[str]:
    replaced = [one for one in cells if had[one]]
    if not replaced:
        return []
    first, old_names = replaced[0], {had[one] for one in replaced}
    warning = (
        f"In {COPY}/ the catalogue's names replace the individualID of "
        f"{counted(len(replaced), 'observation')}, as {cells[first]!r} replaces {had[first]!r} at "
        f"{first.place}."
    )
    if kept := [one for one, name in had.items() if name in old_names and one not in cells]:
        warning += (
            f" The old names stay in {len(kept):,} more, the first at {kept[0].place}. If you "
            "renamed an animal, rename it there too."
        )
    return [warning]


def _by_id(cells: dict[Observation, str], survey: Survey) -> dict[str, str]:
    uses = Counter(one.row["observationid"] for one in survey.observations)
    for one in cells:
        require(
            one.row["observationid"] and uses[one.row["observationid"]] == 1,
            f"{one.place} has no observationID of its own. Give each row one.",
        )
    return {one.row["observationid"]: name for one, name in cells.items()}
