"""Which sides the groups show. Groups with no side in common may be one individual."""

from collections import Counter

from reid.catalogue.record import Catalogue


def sides_in(catalogue: Catalogue, group: str | None) -> list[str]:
    sql = "SELECT DISTINCT side FROM photos WHERE group_id = ? AND side != '' ORDER BY side"
    return catalogue.database.column(sql, group)


def all_sides(catalogue: Catalogue) -> list[str]:
    sql = "SELECT DISTINCT side FROM photos WHERE side != '' ORDER BY side"
    return catalogue.database.column(sql)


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


def _shown(catalogue: Catalogue) -> list[tuple[str, str]]:
    """Each group with each of its known sides."""
    sql = "SELECT DISTINCT group_id, side FROM photos WHERE side != '' AND +group_id IS NOT NULL"
    return catalogue.database.run(sql)


def _fewest(catalogue: Catalogue, shown: list[tuple[str, str]]) -> int:
    without_side = catalogue.database.fact("groups") - len({group for group, _ in shown})
    return without_side + max(Counter(side for _, side in shown).values(), default=0)
