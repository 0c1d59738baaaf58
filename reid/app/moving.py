"""Finding the catalogue's photos again after their files were moved. It needs no model."""

from pathlib import Path

from reid.app import sources
from reid.app.plan import PlanFile
from reid.catalogue import enrolment, resaved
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
    resaved.recognise(catalogue, images, season.splits.sightings, keep_others=False)
    pairs = zip(enrolment.find(catalogue, images), images, strict=True)
    found = {id: image for id, image in pairs if id is not None}
    require(
        found,
        f"None of the photos in {path} is in this catalogue. If they are new, add them on the "
        "start page, or give them another out=DIR.",
    )
    with catalogue.transaction():
        rows = [(storable(path), content, id) for id, (path, content) in found.items()]
        sql = "UPDATE photos SET path = ?, content = ?, missing = 0 WHERE id = ?"
        catalogue.database.run_many(sql, rows)
        catalogue.note_change()
    of_the_first = sum(photo.batch == 0 for photo in catalogue.photos_by_id(found).values())
    if is_first or 2 * of_the_first > len(images):
        plans.change(photos=str(path))
    return len(found)
