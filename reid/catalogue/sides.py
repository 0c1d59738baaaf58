"""Which sides the groups show. Groups with no side in common may be one individual."""

import json
from collections import Counter

from reid.catalogue.decisions import Kind
from reid.catalogue.record import Catalogue
from reid.support.console import counted, log


def sides_in(catalogue: Catalogue, group: str | None) -> list[str]:
    sql = "SELECT DISTINCT side FROM photos WHERE group_id = ? AND side != '' ORDER BY side"
    return catalogue.database.column(sql, group)


def all_sides(catalogue: Catalogue) -> list[str]:
    sql = "SELECT DISTINCT side FROM photos WHERE side != '' ORDER BY side"
    return catalogue.database.column(sql)


def set_side(catalogue: Catalogue, photo: int, side: str) -> None:
    with catalogue.transaction():
        catalogue.database.run("UPDATE photos SET side = ? WHERE id = ?", side, photo)
        catalogue.note_change()


def forget_sides(catalogue: Catalogue) -> None:
    with catalogue.transaction():
        if all_sides(catalogue):
            catalogue.database.run("UPDATE photos SET side = '' WHERE side != ''")
            catalogue.note_change()
            log.warning("With dataset.sides=false, the catalogue forgets its photos' sides.")


def fewest_individuals(catalogue: Catalogue) -> int:
    """How many groups are left, at least, once all that show different sides have been joined."""
    return _fewest(catalogue, _shown(catalogue))


def caution_about_count(catalogue: Catalogue) -> str:
    """That the number of groups may count an individual once for each side; or ""."""
    shown, groups = _shown(catalogue), catalogue.database.fact("groups")
    fewest = _fewest(catalogue, shown)
    if fewest == groups:
        return ""
    counts = sorted(Counter(side for _, side in shown).items())
    sides = ", ".join(f"{side}: {count:,}" for side, count in counts)
    return (
        f"Two sides are never compared by looks, so an individual may have a group for each side "
        f"({sides}). The {groups:,} groups may come to as few as {fewest:,} once you have joined "
        "their sides."
    )


def caution_about_mixing(catalogue: Catalogue) -> str:
    """That some groups have a second side for which no person or track speaks; or ""."""
    tied = [photo for pair in catalogue.decisions.pairs(Kind.TIE) for photo in pair]
    sql = """SELECT group_id FROM (
            SELECT group_id, max(
                decided OR track IS NOT NULL OR id IN (SELECT value FROM json_each(?))
            ) AS is_backed
            FROM photos WHERE side != '' AND +group_id IS NOT NULL GROUP BY group_id, side
        ) GROUP BY group_id HAVING count(*) > 1 AND NOT min(is_backed)"""
    mixed = catalogue.database.column(sql, json.dumps(tied))
    if not mixed:
        return ""
    (example,) = catalogue.groups("id = ?", mixed[0])
    return (
        f"The proposals of {counted(len(mixed), 'group')}, such as {example.title}, mix two sides, "
        "as they may if they were made before the sides were known. Confirm those photos or take "
        "them out. Training on, or regroup=true, parts the groups that nobody has edited."
    )


def _shown(catalogue: Catalogue) -> list[tuple[str, str]]:
    """Each group with each of its known sides."""
    sql = "SELECT DISTINCT group_id, side FROM photos WHERE side != '' AND +group_id IS NOT NULL"
    return catalogue.database.run(sql)


def _fewest(catalogue: Catalogue, shown: list[tuple[str, str]]) -> int:
    without_side = catalogue.database.fact("groups") - len({group for group, _ in shown})
    return without_side + max(Counter(side for _, side in shown).values(), default=0)
