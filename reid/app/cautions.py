"""What the start page warns of, in a surveyor's words. All of it is read from the catalogue."""

from reid.app.plan import Run
from reid.catalogue.record import Catalogue
from reid.catalogue.sides import caution_about_count, caution_about_mixing
from reid.catalogue.survey import Counts
from reid.support.console import counted

# These were chosen by hand. A group is huge if it has ...
HUGE_SHARE = 0.2  # ... this share of all photos as proposals ...
HUGE_TIMES = 4  # ... and so many times the mean size of the other groups.
MOST_LEFT_ALONE = 0.5  # The share of the photos that the model may leave in no group.


def about_groups(catalogue: Catalogue, counts: Counts) -> list[str]:
    """Signs that the groups are poor, or count twice. They go once a person has decided."""
    cautions = []
    for group in catalogue.groups("size > 0 ORDER BY size DESC, number LIMIT 1"):
        proposed = group.size - group.confirmed
        usual = (counts.confirmed + counts.proposed - group.size) / max(1, counts.groups - 1)
        if proposed >= HUGE_SHARE * counts.photos and proposed > max(1, HUGE_TIMES * usual):
            cautions.append(
                f"{group.title} holds {group.size:,} of the {counts.photos:,} photos, so it may "
                "mix several individuals. Look through it before you name it. Answering questions "
                "and training on can help the model to tell them apart."
            )
    if counts.unplaced > MOST_LEFT_ALONE * counts.photos:
        sql = "SELECT count(*) FROM photos WHERE group_id IS NULL AND NOT decided"
        if (alone := catalogue.database.value(sql)) > MOST_LEFT_ALONE * counts.photos:
            cautions.append(
                f"The model has found no group for {alone:,} of the {counts.photos:,} photos. That "
                "is usual early in training, and where most individuals have only a photo or two. "
                "You can place them under Check."
            )
    cautions += filter(None, [caution_about_mixing(catalogue), caution_about_count(catalogue)])
    return cautions


def about_run(catalogue: Catalogue, run: Run, is_finished: bool) -> list[str]:
    """Which of the catalogue's photos a training has not seen."""
    if run.photos is None:
        return []
    cautions = []
    if run.left_out:
        uses, missing = "used" if is_finished else "uses", len(run.left_out)
        cautions.append(
            f"This training {uses} {run.photos - missing:,} of {counted(run.photos, 'photo')}, "
            f"because {missing:,} could not be found when it began."
        )
    # The first run begins before the catalogue has its photos, which are then batch 0.
    sql = "SELECT count(*) FROM photos WHERE id >= ? AND batch > 0"
    if not is_finished and (added := catalogue.database.value(sql, run.photos)):
        cautions.append(
            f"This training does not learn from the {counted(added, 'photo')} that you have added "
            "since it began. Train on once it has ended."
        )
    return cautions
