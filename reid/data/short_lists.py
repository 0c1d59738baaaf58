"""A list with a few known columns, such as that of the deployments or that of the clips."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from reid.data.records import Listing
from reid.support.delimited import Sheet, find_header, no_column, read_content
from reid.support.errors import require
from reid.support.rows import Worksheet
from reid.support.sheets import plain_name

# For each of our columns, the names that it may have, as `plain_name` spells them.
Names = Mapping[str, Sequence[str]]
Row = tuple[str, dict[str, str]]  # Its place, and its cells by our names for the columns.


def find_sheet(path: Path, names: Names, telling: Sequence[str], cure: str) -> Sheet:
    """The sheet with most of the `telling` columns. It must have the first of them."""

    def columns_found(sheet: Worksheet) -> int:
        return sum(
            any(find_header(path, sheet, name) for name in names[column]) for column in telling
        )

    content = read_content(path, None, columns_found, "Hide or delete all but one of them.")
    for name in names[telling[0]]:
        if sheet := find_header(path, content, name):
            return sheet
    raise no_column(path, content, telling[0], cure)


def find_columns(sheet: Sheet, names: Names) -> dict[str, int]:
    """The position of each of our columns that it has. The earliest of its names is taken."""
    path, header = sheet.path, [plain_name(name) for name in sheet.header]
    positions = {}
    for ours, accepted in names.items():
        if found := [name for name in accepted if name in header]:
            require(header.count(found[0]) == 1, f"{path} has several columns {ours}. Keep one.")
            positions[ours] = header.index(found[0])
    return positions


def rows_in(sheet: Sheet, positions: dict[str, int], subject: str, listing: Listing) -> list[Row]:
    """The other columns are noted as unread. `subject` is what a row stands for, as in "clip"."""
    if unread := [n for at, n in enumerate(sheet.header) if n and at not in positions.values()]:
        listing.notes.append(f"Did not read {', '.join(unread)} in {sheet.path}.")
    rows = [
        (place, {ours: cells[at] for ours, at in positions.items()})
        for place, cells in sheet.body()
    ]
    require(rows, f"{sheet.path} has a header but no rows. Add one for each {subject}.")
    return rows
