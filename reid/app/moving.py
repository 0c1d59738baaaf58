"""Finding the catalogue's photos again after their files were moved. It needs no model."""

from pathlib import Path

from reid.app import sources
from reid.app.plan import PlanFile
from reid.catalogue import enrolment
from reid.catalogue.database import storable
from reid.catalogue.record import Catalogue
from reid.support.errors import require
from reid.web.replaced import contents_of


def find_again(catalogue: Catalogue, plans: PlanFile, path: Path, is_first: bool = False) -> int:
    """Give new paths to the photos that are under `path`, and say how many those are.

    It takes the first season's place if it `is_first`, or else if it mostly holds those photos.
    """
    season = sources.later_season(plans.now, path)
    images = contents_of([record.source for record in season.records])
    found = zip(enrolment.find(catalogue, images), images, strict=True)
    paths = {id: image.path for id, image in found if id is not None}
    require(
        paths,
        f"None of the photos in {path} is in this catalogue. If they are new, add them on the "
        "start page, or give them another out=DIR.",
    )
    with catalogue.transaction():
        rows = [(storable(name), id) for id, name in paths.items()]
        catalogue.database.run_many("UPDATE photos SET path = ?, missing = 0 WHERE id = ?", rows)
        catalogue.note_change()
    of_the_first = sum(photo.batch == 0 for photo in catalogue.photos_by_id(paths).values())
    if is_first or 2 * of_the_first > len(images):
        plans.change(photos=str(path))
    return len(paths)
